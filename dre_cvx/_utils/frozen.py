"""Immutability that extends to arrays, and survives pickling."""

from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import Any

import numpy as np

from ..storage import Stored


class Frozen(Stored):
    """Base of objects whose attributes cannot be set and whose arrays cannot be written to."""

    def _set(self, **state: Any) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __post_init__(self) -> None:
        self._set(**vars(self))

    def __getstate__(self) -> dict[str, Any]:
        cached = {k for k in vars(self) if isinstance(getattr(type(self), k, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._set(**vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable; cannot set {name!r}.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable; cannot delete {name!r}.")
