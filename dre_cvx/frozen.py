"""Immutability that extends to arrays, and survives pickling."""

from __future__ import annotations

from dataclasses import FrozenInstanceError
from typing import Any

import numpy as np


class Frozen:
    """Base of objects whose attributes cannot be set and whose arrays cannot be written to."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable; cannot set {name!r}.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable; cannot delete {name!r}.")
