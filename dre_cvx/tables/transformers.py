"""A user's own callable or scikit-learn transformer, applied to both samples at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Mask, SparseRows, is_matrix, joined, require_room, spaced_rows
from ..storage import Stored
from .encoding import Layout
from .frames import as_frame, as_rows

_PROBE_ROWS, _COMPARED_ROWS = 3, 50
# Loose enough for a map that computes in float32, where a batch's size changes the rounding.
_RTOL, _ATOL = 1e-4, 1e-7


@dataclass(frozen=True)
class UserFeatures(Stored):
    """The function sees what the user gave: a frame of their library, or a float matrix."""

    layout: Layout
    function: Any
    backend: Any  # the frame library, if there is one
    types: Mapping[str, Any] | None = None  # of the columns that it was fitted on
    labels: tuple[Any, ...] | None = None  # pandas' own for the columns, if they are not text
    cross_fitted: bool = False  # whether the fitted rows' features came from a fit_transform that differs

    def __call__(self, X: Any) -> Any:
        table = self.layout.align(X)
        table = np.asarray(table) if isinstance(table, SparseRows) else table
        if self.backend is not None:
            import narwhals as nw

            from .stacking import conformed

            if isinstance(table, np.ndarray):
                table = nw.from_numpy(table, schema=list(self.layout.columns), backend=self.backend)
            table = conformed(table, self.backend, self.types or {}, ("the fitted samples", "X"))
        return _native(self.apply(table))

    def given(self, table: Any) -> Any:
        """A copy, as the function gets it."""
        if isinstance(table, np.ndarray):
            return table.copy()
        native = table.clone().to_native()
        return native if self.labels is None else native.set_axis(list(self.labels), axis=1)

    def raw(self, table: Any) -> Any:
        return self.function(self.given(table))

    def apply(self, table: Any) -> Any:
        return self.read(self.raw(table), len(table))

    def read(self, result: Any, rows: int) -> Any:
        """What the function returned, as a narwhals frame or a matrix."""
        if (frame := as_frame(result, "features")) is None:
            frame = as_rows(result, "What features returns", self.layout.limit)
        if len(frame) != rows:
            raise ValueError(f"features must return one row for each row, but gave {len(frame)} for {rows}.")
        return frame


class Mapped(NamedTuple):
    mapping: UserFeatures
    p: Any
    q: Any
    names: tuple[str, ...] | None


def fit_user_features(
    features: Any, p: Any, q: Any, labels: Sequence[Any], live: Mask, limit: float, blind: bool
) -> Mapped:
    """Fit on the stacked `matched` samples, whose columns the user knows by `labels`."""
    mapping = UserFeatures(Layout.of(p, limit), features, None)
    if mapping.layout.named:
        from .stacking import stack, types_of

        stacked = stack(p, q)
        mapping = replace(mapping, backend=p.implementation, types=types_of(stacked))
    else:
        stacked = np.vstack([p, q])
    rows = np.flatnonzero(live)
    y = np.arange(len(rows)) % 2 if blind else (rows < len(p)).astype(int)
    learns = hasattr(features, "fit") and hasattr(features, "transform")
    # scikit-learn wants text for names, and a function the labels that its author sees. Either may want the other.
    spellings = [None] if all(isinstance(label, str) for label in labels) else [tuple(labels), None]
    for spelling in (spellings := spellings[::-1] if learns else spellings):
        mapping = replace(mapping, labels=spelling)
        try:
            if learns:
                from sklearn.base import clone

                transformer = clone(features, safe=False)
                transformer.fit(mapping.given(stacked[rows]), y)
                mapping = replace(mapping, function=transformer.transform)
            first = mapping.raw(stacked[:1])
            break
        except (KeyError, AttributeError):
            if spelling is spellings[-1]:
                raise
    if not sparse.issparse(first):
        require_room(len(stacked), mapping.apply(stacked[:_PROBE_ROWS]).shape[1], limit, "The features")

    crossed, names = None, None
    if learns:
        if _has_own_fit_transform(transformer):
            crossed = mapping.read(transformer.fit_transform(mapping.given(stacked[rows]), y), len(rows))
        with suppress(AttributeError):  # also what a pipeline raises if one of its steps has no names
            names = tuple(map(str, transformer.get_feature_names_out()))
    image = mapping.apply(stacked)
    _require_rowwise(mapping, stacked, image, len(p))
    some = spaced_rows(np.ones(len(rows)), _COMPARED_ROWS)
    if crossed is not None and not _agree(crossed[some], image[rows[some]]):
        order = np.where(live, np.cumsum(live) - 1, len(rows) + np.arange(len(live)))
        image, mapping = _joined(crossed, image)[order], replace(mapping, cross_fitted=True)
    return Mapped(mapping, image[: len(p)], image[len(p) :], names)


def _has_own_fit_transform(transformer: Any) -> bool:
    """It may cross-fit, so that a row's features do not give away which sample it is in."""
    from sklearn.base import TransformerMixin

    return getattr(type(transformer), "fit_transform", None) not in (None, TransformerMixin.fit_transform)


def _require_rowwise(mapping: UserFeatures, stacked: Any, image: Any, n_p: int) -> None:
    parts = [slice(_PROBE_ROWS), *(slice(k, k + 1) for k in {1, n_p // 2, n_p - 1, len(stacked) - 1})]
    if not all(_agree(mapping.apply(stacked[part]), image[part]) for part in parts):
        raise ValueError(
            "features gives a row different values depending on the other rows, so it cannot be applied to new "
            "points. For anything that is learnt from the data, such as scaling, use a scikit-learn transformer."
        )


def _joined(first: Any, second: Any) -> Any:
    if is_matrix(first):
        return joined([first, second], axis=0)
    from .stacking import stack

    return stack(first, second)


def _native(table: Any) -> Any:
    return table if is_matrix(table) else table.to_native()


def _agree(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    if not is_matrix(first):
        numeric = [name for name, dtype in first.schema.items() if dtype.is_numeric()]
        if not numeric:
            return True
        first, second = (np.asarray(t[:, numeric].to_numpy(), dtype=float) for t in (first, second))
    size = np.abs(np.nan_to_num(second, posinf=0, neginf=0)).max()
    return bool(np.allclose(first, second, rtol=_RTOL, atol=_ATOL * size, equal_nan=True))
