"""Other libraries' objects as plain data, since none of them promises that its pickles will open later."""

from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

from ..libraries import nw, pd


def described(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The kind and the fields from which one of `BUILDERS` makes the value again; None for any other value."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if isinstance(value, sparse.csr_array):
        return "sparse rows", {"parts": (value.data, value.indices, value.indptr), "shape": value.shape}
    if library == "narwhals" and name == "Implementation":
        return "frame library", {"name": value.value}
    if library == "narwhals":
        settings = {setting: getattr(value, setting) for setting in signature(type(value)).parameters}
        return "column type", {"name": name, "settings": settings}
    if library != "pandas":
        return None
    if isinstance(value, pd.api.extensions.ExtensionDtype):
        return "pandas type", {"labels": pd.Index([], dtype=value)}
    if isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period | pd.Interval):
        return "label", {"labels": pd.Index([value])}
    if isinstance(value, pd.Index):
        is_regular = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) and value.freq is not None
        return "labels", _of_index(value) | {"names": list(value.names), "is_regular": is_regular}
    return None


def _of_index(index: Any) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"form": "range", "parts": [index.start, index.stop, index.step]}
    if isinstance(index, pd.MultiIndex):
        return {"form": "levels", "parts": [list(index.levels), list(map(np.array, index.codes))]}
    if isinstance(index, pd.CategoricalIndex):
        return {"form": "categories", "parts": [index.codes, index.categories, index.ordered]}
    if isinstance(index, pd.IntervalIndex):
        return {"form": "intervals", "parts": [index.left, index.right, index.closed]}
    if isinstance(index, pd.PeriodIndex):
        return {"form": "periods", "parts": [index.asi8, index.freqstr]}
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return {"form": "moments", "parts": [index.tz_convert(None).to_numpy(), index.tz]}
    is_numpy = not isinstance(index.dtype, pd.api.extensions.ExtensionDtype)
    values = index.to_numpy() if is_numpy else index.to_numpy(object, na_value=None).tolist()
    return {"form": "values", "parts": [values, str(index.dtype)]}


def _index(form: str, parts: list[Any], names: list[Any], is_regular: bool) -> Any:
    build: Any = {
        "range": pd.RangeIndex,
        "levels": pd.MultiIndex,
        "categories": lambda *parts: pd.Index(pd.Categorical.from_codes(*parts)),
        "intervals": pd.IntervalIndex.from_arrays,
        "periods": lambda ordinals, step: pd.PeriodIndex.from_ordinals(ordinals, freq=step),
        "moments": lambda values, zone: pd.DatetimeIndex(values, tz="UTC").tz_convert(zone),
        "values": lambda values, dtype: pd.Index(values, dtype=dtype, tupleize_cols=False),
    }[form]
    index = build(*parts).set_names(names)
    return type(index)(index, freq="infer") if is_regular else index


BUILDERS: dict[Any, Any] = {
    "sparse rows": lambda parts, shape: sparse.csr_array(parts, shape),
    "frame library": lambda name: nw.Implementation(name),
    "column type": lambda name, settings: getattr(nw, name)(**settings),
    "pandas type": lambda labels: labels.dtype,
    "label": lambda labels: labels[0],
    "labels": _index,
}
