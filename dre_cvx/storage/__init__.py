"""The stored format. A pickle holds each object as a call ``load(format, kind, fields)`` on plain data.

So it names no other module of ours, and no class of another library. Only a user's own objects are pickled as they are.
"""

import sys
from enum import Enum
from functools import partial
from typing import Any, TypeVar

from ..errors import DREError
from . import foreign, migrations

FORMAT = 2
T = TypeVar("T", bound=type)

_PACKAGE = __name__.partition(".")[0]
_LOADED_ON_USE = ("datasets", "TrimmedDensityRatio", "claims")
_CLASSES: dict[str, Any] = {}  # by kind


def load(version: int, kind: str | type, fields: Any) -> Any:
    """Make a stored object. Pickles name this function, so it never moves."""
    if version > FORMAT:
        raise DREError(
            f"This object was stored in format {version} by a newer dre_cvx, and this one reads formats up to "
            f"{FORMAT}. Upgrade dre_cvx to open it."
        )
    if kind in foreign.BUILDERS:
        return foreign.BUILDERS[kind](**fields)
    cls = _class_of(kind) if isinstance(kind, str) else kind
    if not issubclass(cls, Stored):
        return cls(**fields) if isinstance(fields, dict) else cls(fields)
    found = object.__new__(cls)
    found.__setstate__(fields | {"_format": version})
    return found


def stored(cls: T) -> T:
    """Store an enum, a tuple or a `Stored` class under its name, which has to be unique and to stay."""
    _CLASSES[cls.__name__] = cls
    for name, method in [("__reduce_ex__", _reduced), ("__copy__", _copied)]:
        setattr(cls, name, method)
    return cls


class Stored:
    """Base of the objects whose attributes are stored. A user's subclass is its own kind."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.partition(".")[0] == _PACKAGE:
            stored(cls)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, kinds = dict(state), [cls.__name__ for cls in type(self).__mro__]
        if (version := state.pop("_format", 0)) < FORMAT:
            state = migrations.migrated(version, kinds, state, partial(load, FORMAT))
        vars(self).update(state)


def _class_of(kind: str) -> Any:
    for name in _LOADED_ON_USE:
        if kind not in _CLASSES:
            getattr(sys.modules[_PACKAGE], name)
    return _CLASSES[kind]


def _described(value: Any) -> tuple[str | type, Any]:
    """Its kind and its fields."""
    cls = type(value)
    kind = cls.__name__ if _CLASSES.get(cls.__name__) is cls else cls
    if isinstance(value, Stored):
        return kind, value.__getstate__()
    if isinstance(value, Enum):
        return kind, value.value
    return kind, dict(zip(cls._fields, value, strict=True)) if hasattr(cls, "_fields") else tuple(value)


def _copied(value: Any) -> Any:
    return load(FORMAT, *_described(value))


def _reduced(value: Any, protocol: int) -> tuple[Any, ...]:
    return _Record(*_described(value)).__reduce__()


class _Record:
    """Stands in a pickle for the object of this kind, with these fields."""

    def __init__(self, kind: str | type, fields: Any) -> None:
        self.kind, self.fields = kind, fields

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (FORMAT, self.kind, _plain(self.fields))


def _plain(value: Any) -> Any:
    """With a record in place of each object of another library."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    description = foreign.described(value)
    return value if description is None else _Record(*description)


migrations.stand_in_for_former_modules(_PACKAGE, _class_of)
