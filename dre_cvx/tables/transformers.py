"""A user's own callable or scikit-learn transformer, applied to both samples at once."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Mask, SparseRows, is_matrix, require_room
from .encoding import Layout
from .frames import as_frame
from .matrices import as_rows

_PROBE_ROWS = 3
# Loose enough for a map that computes in float32, where a batch's size changes the rounding.
_RTOL, _ATOL = 1e-4, 1e-7


@dataclass(frozen=True)
class UserFeatures:
    """The function sees what the user gave: a frame of their library, or a float matrix."""

    layout: Layout
    function: Any
    backend: Any  # the frame library, if there is one

    def __call__(self, X: Any) -> Any:
        table = self.layout.align(X)
        table = np.asarray(table) if isinstance(table, SparseRows) else table
        if self.backend is not None and isinstance(table, np.ndarray):
            import narwhals as nw

            table = nw.from_numpy(table, schema=list(self.layout.columns), backend=self.backend)
        return _native(self.apply(table))

    def raw(self, table: Any) -> Any:
        return self.function(table.copy() if isinstance(table, np.ndarray) else table.clone().to_native())

    def apply(self, table: Any) -> Any:
        """A narwhals frame or a matrix, with one row for each of `table`'s."""
        frame = as_frame(result := self.raw(table), "features")
        if frame is None:
            frame = as_rows(result, "What features returns", self.layout.limit)
        if len(frame) != len(table):
            raise ValueError(
                f"features must return one row for each row, but gave {len(frame)} for {len(table)}."
            )
        return frame


def fit_user_features(
    features: Any, p: Any, q: Any, live: Mask, limit: float, blind: bool
) -> tuple[UserFeatures, Any, Any, Any]:
    """Fit on the stacked `matched` samples. Return the map, both images, and the features' names if known."""
    layout, names, backend = Layout.of(p, limit), None, None
    if layout.named:
        import narwhals as nw

        if p.implementation != q.implementation:
            q = nw.from_dict({c: q[c].to_list() for c in q.columns}, backend=p.implementation)
        backend, stacked = p.implementation, _stack_frames(p, q)
    else:
        stacked = np.vstack([p, q])
    if hasattr(features, "fit") and hasattr(features, "transform"):
        from sklearn.base import clone

        transformer = clone(features, safe=False)
        rows = np.flatnonzero(live)
        transformer.fit(
            _native(stacked[rows]), np.arange(len(rows)) % 2 if blind else (rows < len(p)).astype(int)
        )
        features = transformer.transform
        with suppress(AttributeError):  # also what a pipeline raises if one of its steps has no names
            names = tuple(map(str, transformer.get_feature_names_out()))

    mapping = UserFeatures(layout, features, backend)
    probe = mapping.apply(stacked[:_PROBE_ROWS])
    if not sparse.issparse(mapping.raw(stacked[:1])):
        require_room(len(stacked), probe.shape[1], limit, "The features")
    image = mapping.apply(stacked)
    alone = [slice(k, k + 1) for k in {1, len(p) // 2, len(p) - 1, len(stacked) - 1}]
    probe_agrees = _agree(probe, image[:_PROBE_ROWS])
    if not (probe_agrees and all(_agree(mapping.apply(stacked[k]), image[k]) for k in alone)):
        raise ValueError(
            "features gives a row different values depending on the other rows, so it cannot be applied to new "
            "points. For anything that is learnt from the data, such as scaling, use a scikit-learn transformer."
        )
    return mapping, image[: len(p)], image[len(p) :], names


def _stack_frames(p: Any, q: Any) -> Any:
    import narwhals as nw

    for name in p.columns:
        first, second = p.schema[name], q.schema[name]
        if first != second and not p.implementation.is_pandas_like():  # pandas finds a common type itself
            common = nw.Float64 if first.is_numeric() and second.is_numeric() else nw.String
            p, q = (frame.with_columns(nw.col(name).cast(common)) for frame in (p, q))
    return nw.maybe_reset_index(nw.concat([p, q]))


def _native(table: Any) -> Any:
    return table if is_matrix(table) else table.to_native()


def _agree(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    if not is_matrix(first):
        numeric = [name for name, dtype in first.schema.items() if dtype.is_numeric()]
        if not numeric:
            return True
        first, second = (np.asarray(t.select(numeric).to_numpy(), dtype=float) for t in (first, second))
    size = np.abs(np.nan_to_num(second, posinf=0, neginf=0)).max()
    return bool(np.allclose(first, second, rtol=_RTOL, atol=_ATOL * size, equal_nan=True))
