"""The map from users' tables to the feature matrices P and Q, fitted once for both samples."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from .._utils import (
    Array,
    Indices,
    as_masses,
    as_number,
    is_matrix,
    joined,
    require_room,
    require_working_room,
)
from ..features import SHORT_NAMES, Basis, Expansion, standard_units
from .dirt import decayed, screened
from .encoding import IDENTIFIES, Encoder, matched
from .frames import index_of, rows_with_gaps
from .learning import fit_encoder
from .matrices import has_nan, require_finite
from .support import LeftOut, Support
from .transformers import UserFeatures, fit_user_features
from .weights import as_given, row_masses, without_weight_columns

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
    weights: tuple[Array | None, Array | None] = (None, None)  # as they were given
    counted: bool | None = False  # whether a weight of k is k rows; None if the user did not say
    exact_target: bool = False  # whether the numerator stands for known margins, and so has no noise

    @property
    def may_be_counted(self) -> bool:
        """Whether the weights look like counts, and the user has not said what they are."""
        given = [w for w in self.weights if w is not None]
        return (
            self.counted is None and any(w.max() > 1 for w in given) and not any((w % 1).any() for w in given)
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.user or self.encoder).layout.columns

    @cached_property
    def categories(self) -> list[Indices]:
        """The features of each category's levels."""
        encoder, where = self.encoder, defaultdict(list)
        places = (
            np.flatnonzero(encoder.indicators)
            if self.basis is None
            else range(len(self.basis.names), len(self.names))
        )
        for k, (column, _) in zip(places, compress(encoder.features, encoder.indicators), strict=True):
            where[column].append(k)
        return [np.array(own) for column, own in where.items() if column not in (encoder.fills or ())]

    @property
    def free_coefficients(self) -> int:
        """The normaliser cancels one indicator of each category."""
        return len(self.names) - len(self.categories)

    def counts(self, a: Array, b: Array) -> list[Array]:
        """How many observations each row stands for, under these masses."""
        return [
            np.where(masses > 0, given if self.counted and given is not None else 1.0, 0.0)
            for masses, given in zip((a, b), self.weights, strict=True)
        ]

    @cached_property
    def sources(self) -> dict[str, str]:
        """Each feature's name, and the column that it comes from. One made of several columns is its own source."""
        columns = self.encoder.layout.columns if self.encoder.layout.named else self.columns
        known = {f"{column}={level}": column for column, level in self.encoder.features if level is not None}
        known |= {f"{column}^2": column for column in columns} | {column: column for column in columns}
        transformed = self.user is not None and not self.encoder.layout.named
        return {name: _source(name, known, transformed) for name in self.names}

    def encoded(self, X: Any, lenient: bool = False) -> Array:
        """New rows before any basis, as a new array. If `lenient`, those with an unknown level are NaN."""
        return self.encoder.transform(self.user(X) if self.user else X, lenient)

    def features(self, matrix: Array) -> Array:
        """The features of `encoded` rows."""
        if self.basis is None or not (unknown := np.isnan(matrix[:, :1])).any():
            return self.expanded(matrix, "X")
        return np.where(unknown, np.nan, self.expanded(np.where(unknown, 0, matrix), "X"))

    def require_no_identifier(self) -> None:
        if identifiers := [note for note in self.encoder.notes if IDENTIFIES in note]:
            raise ValueError(" ".join(identifiers))

    def require_known_levels(self, rows: Array, masses: Array, sample: int) -> None:
        """A level that only rows of weight 0 had was given no indicator, so those rows cannot come back."""
        if masses[self.support.mask(sample, len(masses))].any():
            raise ValueError("These weights restore rows that dre.fit set aside; give those 0, or fit again.")
        if any(masses @ (rows[:, own].sum(axis=1) == 0) for own in self.categories):
            raise ValueError("These weights restore rows with a level that is new; build a new problem.")

    def expanded(self, matrix: Array, name: str) -> Array:
        if self.basis is None:
            return matrix
        require_room(len(matrix), len(self.basis.names), self.encoder.layout.limit, "The features")
        indicators = self.encoder.indicators
        with np.errstate(over="ignore", invalid="ignore"):
            expanded = self.basis.expand(np.asarray(matrix[:, ~indicators]))
        require_finite(expanded, name, self.names)
        if indicators.any():
            return joined([expanded, matrix[:, indicators]], axis=1)
        return np.ascontiguousarray(expanded)


@dataclass(frozen=True)
class Reading:
    """What `fit` may do to the tables, beyond what a problem class does; see its arguments."""

    gaps: bool = False
    screen: bool = False
    decay: bool = False
    counted: bool | None = False
    blind: bool = False  # whether features are learnt without knowing which sample a row is in
    together: bool = False  # whether a solver will work on all the features at once, and needs room for that
    drop_empty: bool = True  # rows and columns that have no value


_STRICT = Reading()


def fit_design(
    X_p: Any,
    X_q: Any,
    features: Any,
    sample_weight_p: Any,
    sample_weight_q: Any,
    limit: float,
    reading: Reading = _STRICT,
) -> tuple[Design, Array, Array, Array, Array]:
    """Check both samples. Return the design, new feature matrices P and Q, and masses a and b."""
    limit = as_number(limit, "max_feature_bytes", "a number of bytes > 0", lambda v: v > 0)
    features, gaps = resolve_features(features), reading.gaps
    given = {str(label): label for label in getattr(X_p, "columns", ())}
    X_p, X_q, weight_p, weight_q = without_weight_columns(X_p, X_q, sample_weight_p, sample_weight_q)
    p, q = matched(X_p, X_q, limit)
    indexes = index_of(X_p), index_of(X_q)
    a, b = row_masses(weight_p, indexes[0], len(p), "p"), row_masses(weight_q, indexes[1], len(q), "q")
    weights = (
        as_given(weight_p, len(p), "p", reading.counted),
        as_given(weight_q, len(q), "q", reading.counted),
    )
    user, basis, names = None, None, None
    mapped: tuple[str, ...] = ()
    inputs = _plottable(p, q) if features is not None else None
    inputs = None if inputs and any(map(has_nan, inputs)) else inputs
    if not isinstance(features, Expansion | None):
        own_labels = [given.get(name, name) for name in getattr(p, "columns", ())]
        before = np.append(rows_with_gaps(p), rows_with_gaps(q))
        user, p, q, names, mapped = fit_user_features(
            features, p, q, own_labels, np.concatenate([a, b]) > 0, limit, reading.blind
        )
        # A NaN that the function makes of a whole row, as a logarithm may, is its fault and not a gap.
        gaps &= not (np.append(rows_with_gaps(p), rows_with_gaps(q)) & ~before).any()
    encoder, P, Q, empty, remarks = fit_encoder(p, q, a, b, limit, gaps, reading.drop_empty)
    if user is None or encoder.layout.named:
        names = encoder.names
    else:
        own = dict(zip(encoder.layout.columns, names or (f"f{j}" for j in range(p.shape[1])), strict=True))
        names = tuple(own[column] + (f"={level}" if level else "") for column, level in encoder.features)
    design = Design(
        names, user, encoder, None, indexes, inputs, _WHOLE, mapped + remarks, weights, reading.counted
    )

    if expands := isinstance(features, Expansion) and not (indicators := encoder.indicators).all():
        _require_room(features, len(P) + len(Q), int((~indicators).sum()), limit, reading.together)

    groups = (LeftOut(k, np.flatnonzero(empty[k] & (w > 0)), "empty") for k, w in enumerate((a, b)))
    support = Support(tuple(group for group in groups if len(group.rows)))
    if reading.screen:
        support = screened(support, names, ~encoder.indicators, P, Q, design.counts(*support.masses(a, b)))
    a, b = support.masses(a, b)
    if expands:
        labels = np.array(names, dtype=object)
        top, bottom = (np.asarray(X[:, ~indicators])[w > 0] for X, w in ((P, a), (Q, b)))
        rows = np.vstack([top, bottom]) if reading.blind else bottom
        masses = as_masses(None, len(rows), "") if reading.blind else b[b > 0]
        units = standard_units(rows, masses, beside=(top, a[a > 0]))
        basis = features.basis(rows, masses, list(labels[~indicators]), units)
        names = (*basis.names, *labels[indicators])
    if len(set(names)) < len(names):
        raise ValueError(f"Two features are both named {max(names, key=names.count)!r}; rename a column.")
    if reading.decay:
        support = decayed(support, design.names, ~encoder.indicators, P, Q, a, b)
        a, b = support.masses(a, b)
    design = replace(design, names=names, basis=basis, support=support)
    return design, design.expanded(P, "X_p"), design.expanded(Q, "X_q"), a, b


def _require_room(features: Expansion, rows: int, columns: int, limit: float, together: bool) -> None:
    d = features.size(columns)
    require_room(rows, d, limit, f"{features}")
    if together:
        require_working_room(min(rows, d), d, limit)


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


def _plottable(p: Any, q: Any) -> tuple[Array, Array] | None:
    if p.shape[1] > 2:
        return None
    if is_matrix(p):
        return np.asarray(p), np.asarray(q)
    if not all(dtype.is_numeric() for frame in (p, q) for dtype in frame.schema.values()):
        return None
    import narwhals as nw

    first, second = (np.array(frame.select(nw.all().cast(nw.Float64)).to_numpy()) for frame in (p, q))
    return first, second
