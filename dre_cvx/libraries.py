"""Libraries that are slow to import, and that most fits never need. SciPy defers its own parts in the same way."""

from importlib import import_module
from typing import Any


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


cp, clarabel, ecos, nw, pd = map(_OnFirstUse, ["cvxpy", "clarabel", "ecos", "narwhals", "pandas"])
