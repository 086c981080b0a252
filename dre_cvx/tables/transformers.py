"""A user's own callable or scikit-learn transformer, applied to both samples at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Mask, is_matrix, joined, require_room, spaced_rows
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
        if self.backend is not None:
            from .stacking import conformed

            if is_matrix(table):
                table = as_frame(dict(zip(self.layout.columns, np.asarray(table).T, strict=True)), "X")
            table = conformed(table, self.backend, self.types or {}, ("the fitted samples", "X"))
        image = self.apply(table)
        return image if is_matrix(image) else image.to_native()

    def given(self, table: Any) -> Any:
        """A copy, as the function gets it."""
        if is_matrix(table):
            return np.array(table)
        native = table.clone().to_native()
        return native if self.labels is None else native.set_axis(list(self.labels), axis=1)

    def apply(self, table: Any) -> Any:
        return self.read(self.function(self.given(table)), len(table))

    def read(self, result: Any, rows: int) -> Any:
        """What the function returned, as a narwhals frame or a matrix."""
        if (frame := as_frame(result, "features")) is None:
            frame = as_rows(result, "What features returns", self.layout.limit)
        if len(frame) != rows:
            raise ValueError(f"features must return one row for each row, but gave {len(frame)} for {rows}.")
        return frame


def fit_user_features(
    features: Any, p: Any, q: Any, labels: Sequence[Any], live: Mask, limit: float, blind: bool
) -> tuple[UserFeatures, Any, tuple[str, ...] | None]:
    """Fit on `matched` samples, whose columns the user knows by `labels`. Also their stacked image, and its names."""
    mapping, stacked = UserFeatures(Layout.of(p, limit), features, None), _joined(p, q)
    if mapping.layout.named:
        from .stacking import types_of

        mapping = replace(mapping, backend=p.implementation, types=types_of(stacked))
    rows, crossed, names = np.flatnonzero(live), None, None
    y = np.arange(len(rows)) % 2 if blind else (rows < len(p)).astype(int)
    learns = hasattr(features, "fit") and hasattr(features, "transform")
    # scikit-learn wants text for names, and a function the labels that its author sees. Either may want the other.
    spellings = [None] if all(isinstance(label, str) for label in labels) else [tuple(labels), None]
    for spelling in (spellings := spellings[::-1] if learns else spellings):
        with suppress(*() if spelling is spellings[-1] else (KeyError, AttributeError)):
            mapping = replace(mapping, labels=spelling)
            if learns:
                from sklearn.base import TransformerMixin, clone

                (transformer := clone(features, safe=False)).fit(mapping.given(stacked[rows]), y)
                mapping = replace(mapping, function=transformer.transform)
                with suppress(AttributeError):  # also what a pipeline raises if one of its steps has no names
                    names = tuple(map(str, transformer.get_feature_names_out()))
            probe = mapping.function(mapping.given(stacked[:_PROBE_ROWS]))
            break
    if not sparse.issparse(probe):
        width = mapping.read(probe, len(stacked[:_PROBE_ROWS])).shape[1]
        require_room(len(stacked), width, limit, "The features")
    # A fit_transform of its own may cross-fit, so that a row's features do not give away which sample it is in.
    own_way = getattr(type(features), "fit_transform", None)
    if learns and own_way not in (None, TransformerMixin.fit_transform):
        crossed = mapping.read(transformer.fit_transform(mapping.given(stacked[rows]), y), len(rows))
    image, some = mapping.apply(stacked), spaced_rows(np.ones(len(rows)), _COMPARED_ROWS)
    _require_rowwise(mapping, stacked, image, len(p))
    if crossed is not None and not _agree(crossed[some], image[rows[some]]):
        order = np.where(live, np.cumsum(live) - 1, len(rows) + np.arange(len(live)))
        image, mapping = _joined(crossed, image)[order], replace(mapping, cross_fitted=True)
    return mapping, image, names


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
