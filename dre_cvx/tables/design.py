"""The map from users' tables to the feature matrices P and Q, fitted once for both samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._utils import Array, as_masses, as_number
from ..features import SHORT_NAMES, Basis, Expansion
from .encoding import Encoder, matched
from .frames import index_of, rows_with_gaps
from .learning import fit_encoder
from .matrices import has_nan, require_finite, require_room
from .support import LeftOut, Support
from .transformers import UserFeatures, fit_user_features

MAX_FEATURE_BYTES = 2e9
_WHOLE = Support()


@dataclass(frozen=True)
class Design:
    """A table passes through the user's function, if any; the encoder; and a built-in basis, if any."""

    names: tuple[str, ...]
    user: UserFeatures | None
    encoder: Encoder
    basis: Basis | None
    indexes: tuple[Any, Any]  # each sample's row labels, if it had any
    inputs: tuple[Array, Array] | None  # samples of one or two numeric columns before expansion, for plots
    support: Support = _WHOLE
    remarks: tuple[str, ...] = ()  # what was done to the tables, for the user

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.user or self.encoder).layout.columns

    @cached_property
    def sources(self) -> dict[str, str]:
        """Each feature's name, and the column that it comes from. One made of several columns is its own source."""
        columns = self.encoder.layout.columns if self.encoder.layout.named else self.columns
        known = {f"{column}={level}": column for column, level in self.encoder.features if level is not None}
        known |= {f"{column}^2": column for column in columns} | {column: column for column in columns}
        transformed = self.user is not None and not self.encoder.layout.named
        return {name: _source(name, known, transformed) for name in self.names}

    def transform(self, X: Any, lenient: bool = False) -> Array:
        """Return the features of new rows, as a new array. If `lenient`, those with an unknown level are NaN."""
        matrix = self.encoder.transform(self.user(X) if self.user else X, lenient)
        if not (unknown := np.isnan(matrix[:, :1])).any():
            return self.expanded(matrix, "X")
        return np.where(unknown, np.nan, self.expanded(np.where(unknown, 0, matrix), "X"))

    def require_known_levels(self, rows: Array, masses: Array, sample: int) -> None:
        """A level that only rows of weight 0 had was given no indicator, so those rows cannot come back."""
        if masses[self.support.mask(sample, len(masses))].any():
            raise ValueError("These weights restore rows that dre.fit set aside; give those 0, or fit again.")
        mask = self.encoder.indicators
        if categories := sum(levels is not None for levels in self.encoder.levels):
            indicators = rows[:, mask] if self.basis is None else rows[:, -mask.sum() :]
            indicators = indicators[
                :,
                [
                    c not in (self.encoder.fills or ())
                    for c, level in self.encoder.features
                    if level is not None
                ],
            ]
            if (indicators[masses > 0].sum(axis=1) < categories).any():
                raise ValueError("These weights restore rows with a level that is new; build a new problem.")

    def expanded(self, matrix: Array, name: str) -> Array:
        if self.basis is None:
            return matrix
        require_room(len(matrix), len(self.names), self.encoder.layout.limit, "The features")
        indicators = self.encoder.indicators
        with np.errstate(over="ignore", invalid="ignore"):
            expanded = self.basis.expand(matrix[:, ~indicators])
        require_finite(expanded, name, self.names)
        if indicators.any():
            return np.hstack([expanded, matrix[:, indicators]])
        return np.ascontiguousarray(expanded)


def fit_design(
    X_p: Any,
    X_q: Any,
    features: Any,
    sample_weight_p: Any,
    sample_weight_q: Any,
    limit: float,
    gaps: bool = False,
) -> tuple[Design, Array, Array, Array, Array]:
    """Check both samples. Return the design, new feature matrices P and Q, and masses a and b.

    Missing values are an error, unless `gaps` are allowed.
    """
    limit = as_number(limit, "max_feature_bytes", "a number of bytes > 0", lambda v: v > 0)
    features = resolve_features(features)
    p, q = matched(X_p, X_q, limit)
    indexes = index_of(X_p), index_of(X_q)
    a = row_masses(sample_weight_p, indexes[0], len(p), "p")
    b = row_masses(sample_weight_q, indexes[1], len(q), "q")
    user, basis, names = None, None, None
    inputs = _plottable(p, q) if features is not None else None
    inputs = None if inputs and any(map(has_nan, inputs)) else inputs
    if not isinstance(features, Expansion | None):
        before = np.append(rows_with_gaps(p), rows_with_gaps(q))
        user, p, q, names = fit_user_features(features, p, q, np.concatenate([a, b]) > 0, limit)
        # A NaN that the function makes of a whole row, as a logarithm may, is its fault and not a gap.
        gaps &= not (np.append(rows_with_gaps(p), rows_with_gaps(q)) & ~before).any()
    encoder, P, Q, empty, remarks = fit_encoder(p, q, a, b, limit, gaps)
    left_out = [
        LeftOut(k, np.flatnonzero(rows & (w > 0)), "empty")
        for k, (rows, w) in enumerate(zip(empty, (a, b), strict=True))
    ]
    a, b = (
        as_masses(w * ~rows, len(w), "weights") if rows.any() else w
        for w, rows in zip((a, b), empty, strict=True)
    )
    if user is None or encoder.layout.named:
        names = encoder.names
    else:
        own = dict(zip(encoder.layout.columns, names or (f"f{j}" for j in range(p.shape[1])), strict=True))
        names = tuple(own[column] + (f"={level}" if level else "") for column, level in encoder.features)
    if isinstance(features, Expansion) and not (indicators := encoder.indicators).all():
        require_room(len(P) + len(Q), features.size(int((~indicators).sum())), limit, f"{features}")
        labels = np.array(names, dtype=object)
        basis = features.basis(Q[b > 0][:, ~indicators], b[b > 0], list(labels[~indicators]))
        names = (*basis.names, *labels[indicators])
    if len(set(names)) < len(names):
        raise ValueError(f"Two features are both named {max(names, key=names.count)!r}; rename a column.")
    design = Design(
        names,
        user,
        encoder,
        basis,
        indexes,
        inputs,
        Support(tuple(group for group in left_out if len(group.rows))),
        remarks,
    )
    return design, design.expanded(P, "X_p"), design.expanded(Q, "X_q"), a, b


def _source(name: str, known: dict[str, str], transformed: bool) -> str:
    """Splines are named "spline0(column)", and a scikit-learn transformer's features "step__column_detail"."""
    stems = [name]
    if transformed:
        stems.append(name.split("__", 1)[-1])
        while "_" in stems[-1]:
            stems.append(stems[-1].rpartition("_")[0])
    elif name.startswith("spline"):
        stems.append(name.partition("(")[2][:-1])
    return next((known[stem] for stem in stems if stem in known), name)


def resolve_features(features: Any) -> Any:
    """Turn a short name into its expansion."""
    if isinstance(features, str) and features in SHORT_NAMES:
        return SHORT_NAMES[features]
    usable = isinstance(features, Expansion | None) or callable(features) or hasattr(features, "fit")
    if isinstance(features, type) or not usable:
        raise ValueError(
            f"features takes one of {list(SHORT_NAMES)} (dre.fit also takes 'auto'), an instance from "
            f"dre.features, a function or a scikit-learn transformer, not {features!r}."
        )
    return features


def row_masses(weights: Any, own: Any, rows: int, sample: str) -> Array:
    """`as_masses` for the sample "p" or "q", whose index is `own`."""
    given = index_of(weights)
    if own is not None and given is not None and len(given) == rows and not own.equals(given):
        raise ValueError(
            f"sample_weight_{sample} and X_{sample} have different indexes. Reindex the weights, or pass an "
            "array to match them by position."
        )
    return as_masses(weights, rows, f"sample_weight_{sample}")


def _plottable(p: Any, q: Any) -> tuple[Array, Array] | None:
    if p.shape[1] > 2:
        return None
    if isinstance(p, np.ndarray):
        return p, q
    if not all(dtype.is_numeric() for frame in (p, q) for dtype in frame.schema.values()):
        return None
    import narwhals as nw

    first, second = (np.array(frame.select(nw.all().cast(nw.Float64)).to_numpy()) for frame in (p, q))
    return first, second
