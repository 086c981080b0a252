"""Frames for a user's feature map, in which each column has one type: at the fit, and for new rows."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import pandas as pd

from .columns import require_same_kind
from .frames import series_of
from .levels import label_of

_UNITS = ("s", "ms", "us", "ns")
_CATEGORIES = (nw.Categorical, nw.Enum)


def stack(p: Any, q: Any) -> Any:
    """One frame of `p`'s library. No column loses its meaning, as it may in a plain concatenation."""
    q = conformed(q, p.implementation, types_of(p), ("X_p", "X_q"))
    p = conformed(p, p.implementation, types_of(q), ("X_q", "X_p"))
    return nw.maybe_reset_index(nw.concat([p, q]))


def types_of(frame: Any) -> dict[str, Any]:
    return dict(frame.to_native().dtypes if frame.implementation.is_pandas_like() else frame.schema)


def conformed(frame: Any, backend: Any, types: Mapping[str, Any], sources: tuple[str, str]) -> Any:
    """`frame` in that library and those types, each widened as far as its values need."""
    if frame.implementation != backend:
        columns = {name: _moved(series_of(frame, name), backend).to_native() for name in frame.columns}
        frame = nw.from_dict(columns, backend=backend)
    own = types_of(frame)
    differing = [name for name in types if _differ(types[name], own[name])]
    for name in differing:
        if None not in (kinds := [_kind_of_dates(each[name]) for each in (types, own)]):
            require_same_kind(name, kinds[0], kinds[1], *sources)
    if backend.is_pandas_like():
        native = frame.to_native()
        wanted = {name: _pandas_type(types[name], native[name]) for name in differing}
        recoded = {name: object for name in wanted if isinstance(own[name], pd.CategoricalDtype)}
        return nw.from_native(native.astype(recoded).astype(wanted))
    return frame.with_columns(*(_cast(series_of(frame, name), types[name]).alias(name) for name in differing))


def _differ(first: Any, second: Any) -> bool:
    """pandas calls two categories equal even if their codes differ."""
    return type(first) is not type(second) or first != second or isinstance(first, pd.CategoricalDtype)


def _kind_of_dates(dtype: Any) -> Any:
    if isinstance(dtype, nw.Date | nw.Datetime) or getattr(dtype, "kind", None) == "M":
        zoned = getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None)
        return "dates with a time zone" if zoned else "dates"
    return None


def _moved(series: Any, backend: Any) -> Any:
    known, declared = ~series.is_null().to_numpy(), series.dtype in _CATEGORIES
    values = series.to_list()
    if declared and not backend.is_pandas_like():
        values = list(map(label_of, values))
    cells = [value if is_known else None for value, is_known in zip(values, known, strict=True)]
    moved = nw.new_series(series.name, cells, backend=backend)
    return moved.cast(nw.Categorical) if declared else moved


def _pandas_type(first: Any, column: Any) -> Any:
    second = column.dtype
    if isinstance(first, pd.CategoricalDtype):
        own = column.astype("category").cat.categories
        if not len(extra := own.difference(first.categories, sort=False)):
            return first
        if getattr(second, "ordered", False) and first.categories.isin(own).all():
            return second
        return pd.CategoricalDtype(first.categories.append(extra))
    if isinstance(second, pd.CategoricalDtype):
        return second
    if column.isna().all() and first.kind in "mM":
        return first
    if isinstance(first, pd.DatetimeTZDtype) and isinstance(second, pd.DatetimeTZDtype):
        return pd.DatetimeTZDtype(max(first.unit, second.unit, key=_UNITS.index), first.tz)
    return float if second.kind == "b" and first.kind in "iuf" else second


def _cast(series: Any, first: Any) -> Any:
    second = series.dtype
    if first == nw.Unknown:  # it holds only nulls
        return series
    if series.is_null().all():
        return series.cast(first)
    if isinstance(first, nw.Enum):
        own = getattr(second, "categories", None) or series.drop_nulls().cast(nw.String).unique().sort()
        return series.cast(nw.String).cast(nw.Enum(dict.fromkeys([*first.categories, *own])))
    if first in _CATEGORIES or second in _CATEGORIES:
        return series.cast(nw.String).cast(nw.Categorical)
    if all(each.is_numeric() or each == nw.Boolean for each in (first, second)):
        return series.cast(nw.Float64)
    if first.is_temporal() and second.is_temporal() and (first == nw.Duration) == (second == nw.Duration):
        unit: Any = max((getattr(each, "time_unit", "ms") for each in (first, second)), key=_UNITS.index)
        zone = getattr(first, "time_zone", None)
        return series.cast(nw.Duration(unit) if first == nw.Duration else nw.Datetime(unit, zone))
    return series.cast(nw.String)
