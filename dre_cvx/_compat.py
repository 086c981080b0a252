"""Where the modules of earlier releases went, and how their pickles are brought up to date."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .errors import DREError

FORMAT = 2  # of stored state. Release 0.1.0 wrote none, which counts as 0.

# Format 0's attributes that lost their underscore, and those that are now derived when needed.
_RENAMED = {"_design", "_spread", "_places", "_log_normaliser", "_ray", "_worst_feature", "_remarks"}
_DERIVED = {"_l1", "_l2", "_custom", "_notes"}

# Each former module, and where its names are now.
MOVED = {
    "api": "solving",
    "paths": "results solving",
    "solution": "results",
    "diagnostics": "results.diagnostics",
    "custom": "penalties",
    "history": "solvers",
    "curves": "results",
    "estimator": "fitting.estimator",
    "design": "tables.design",
    "encoding": "tables.encoding",
    "transformers": "tables.transformers",
}
_FORMER_NAMES = {"Summary": "FitSummary"}


class _Format(int):
    """Unpickling checks it before it reads the rest of an object, whose classes may be unknown here."""

    def __reduce__(self) -> tuple[Any, ...]:
        return require_format, (int(self),)


def require_format(version: int) -> int:
    """Refuse a later release's pickle. Pickles name this function, so it stays where it is."""
    if version > FORMAT:
        raise DREError(
            f"This object was stored in format {version} by a newer dre_cvx, and this one reads formats up to "
            f"{FORMAT}. Upgrade dre_cvx to open it."
        )
    return version


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """An object's state as it is stored."""
    return {"_format": _Format(FORMAT), **state}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Stored state of any format so far, as today's attributes."""
    state = dict(stored)
    if require_format(state.pop("_format", 0)) == 0:
        state = {k[1:] if k in _RENAMED else k: value for k, value in state.items() if k not in _DERIVED}
    return state


class _FormerModules(MetaPathFinder, Loader):
    """Makes a former module when it is imported, so that none of them slows ``import dre_cvx``."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, former = name.rpartition(".")
        return ModuleSpec(name, self) if package == __package__ and former in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.rpartition(".")[2]].split():
            names = {k: v for k, v in vars(import_module(f".{home}", __package__)).items() if k[:2] != "__"}
            vars(module).update(
                names, **{old: names[new] for old, new in _FORMER_NAMES.items() if new in names}
            )


sys.meta_path.append(_FormerModules())
