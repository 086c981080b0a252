"""From two tables to weighted rows, in two steps: the columns are encoded, and then expanded by any basis."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import Array, as_masses, as_number, is_matrix, require_room, require_working_room
from ..features import SHORT_NAMES, Expansion, standard_units
from .decay import Decay
from .design import Design
from .encoding import matched
from .frames import index_of, rows_with_gaps
from .learning import fit_encoder
from .matrices import has_nan
from .support import LeftOut, Reason
from .transformers import fit_user_features
from .weights import as_given, row_masses, without_weight_columns

MAX_FEATURE_BYTES = 2e9


@dataclass(frozen=True)
class Reading:
    """What `fit` may do to the tables, beyond what a problem class does; see its arguments."""

    limit: float = MAX_FEATURE_BYTES
    gaps: bool = False
    counted: bool | None = False
    blind: bool = False  # whether features are learnt without knowing which sample a row is in
    drop_empty: bool = True  # rows and columns that have no value


class Samples(NamedTuple):
    """The rows P and Q, their masses a and b, and the design that made them."""

    design: Design
    P: Array
    Q: Array
    a: Array
    b: Array

    def without(self, *groups: LeftOut) -> Self:
        if not groups:
            return self
        design = self.design.without(groups, self.a, self.b)
        a, b = design.support.masses()
        return self._replace(design=design, a=a, b=b)

    def decayed(self) -> Self:
        """With each row's ω, and the rows on which it is 0 left out."""
        design, P, Q, a, b = self
        numbers = np.flatnonzero(~design.encoder.indicators)
        measured = [
            k for k in numbers if len(np.union1d(P[a > 0, k], Q[b > 0, k])) > 2
        ]  # not indicators by hand
        decay, groups = Decay.of(P, Q, a, b, np.array(measured, dtype=int)), []
        omega = decay.weights(P), decay.weights(Q)
        for k, (X, masses) in enumerate([(P, a), (Q, b)]):
            if not masses @ omega[k]:
                raise ValueError(
                    "decay=True leaves one sample no weight, as the two do not overlap. Fit without it."
                )
            faded, farthest = (masses > 0) & (omega[k] == 0), np.full(len(X), -1)
            if faded.any():
                farthest[faded] = decay.farthest(X[faded])
            for column in np.unique(farthest[faded]):
                group = LeftOut.of(k, farthest == column, Reason.FADED, design.names[column])
                groups.append(replace(group, region=decay) if k else group)
        design = replace(design, support=replace(design.support, decay=decay, omega=omega))
        design = design.without(groups, a, b)
        return type(self)(design, P, Q, *design.support.masses())

    def expanded(self, features: Any, blind: bool = False, together: bool = False) -> Self:
        """Under a built-in basis, if `features` is one. A solver may need room to work on all of it `together`."""
        design, P, Q, a, b = self
        features, indicators = resolve_features(features), design.encoder.indicators
        if isinstance(features, Expansion) and not indicators.all():
            count, size = len(P) + len(Q), features.size(int(np.sum(~indicators)))
            require_room(count, size, design.limit, f"{features}")
            if together:
                require_working_room(min(count, size), size, design.limit)
            labels = np.array(design.names, dtype=object)
            a, b = (design.support.undecayed(w, k) for k, w in enumerate((a, b)))
            top, bottom = (np.asarray(X[:, ~indicators])[w > 0] for X, w in ((P, a), (Q, b)))
            rows = np.vstack([top, bottom]) if blind else bottom
            masses = as_masses(None, len(rows), "") if blind else b[b > 0]
            units = standard_units(rows, masses, beside=(top, a[a > 0]))
            basis = features.basis(rows, masses, list(labels[~indicators]), units)
            design = replace(design, names=(*basis.names, *labels[indicators]), basis=basis)
        if len(set(names := design.names)) < len(names):
            raise ValueError(f"Two features are both named {max(names, key=names.count)!r}; rename a column.")
        return self._replace(design=design, P=design.expanded(P, "X_p"), Q=design.expanded(Q, "X_q"))


def fit_design(X_p: Any, X_q: Any, features: Any, weight_p: Any, weight_q: Any, limit: float) -> Samples:
    """Both steps, as a problem class takes them."""
    return read_samples(X_p, X_q, features, weight_p, weight_q, Reading(limit)).expanded(features)


def read_samples(
    X_p: Any, X_q: Any, features: Any, weight_p: Any, weight_q: Any, reading: Reading
) -> Samples:
    """Check both tables, pass them through the user's own `features`, if any, and encode them as new matrices."""
    limit = as_number(reading.limit, "max_feature_bytes", "a number of bytes > 0", lambda v: v > 0)
    features, gaps = resolve_features(features), reading.gaps
    given = {str(label): label for label in getattr(X_p, "columns", ())}
    X_p, X_q, weight_p, weight_q = without_weight_columns(X_p, X_q, weight_p, weight_q)
    p, q = matched(X_p, X_q, limit)
    indexes = index_of(X_p), index_of(X_q)
    a, b = row_masses(weight_p, indexes[0], len(p), "p"), row_masses(weight_q, indexes[1], len(q), "q")
    weights = (
        as_given(weight_p, len(p), "p", reading.counted),
        as_given(weight_q, len(q), "q", reading.counted),
    )
    user, names = None, None
    inputs = _plottable(p, q) if features is not None else None
    inputs = None if inputs and any(map(has_nan, inputs)) else inputs
    if not isinstance(features, Expansion | None):
        own_labels = [given.get(name, name) for name in getattr(p, "columns", ())]
        before = np.append(rows_with_gaps(p), rows_with_gaps(q))
        user, p, q, names = fit_user_features(
            features, p, q, own_labels, np.concatenate([a, b]) > 0, limit, reading.blind
        )
        # A NaN that the function makes of a whole row, as a logarithm may, is its fault and not a gap.
        gaps &= not (np.append(rows_with_gaps(p), rows_with_gaps(q)) & ~before).any()
    encoder, P, Q, empty = fit_encoder(p, q, a, b, limit, gaps, reading.drop_empty)
    if user is None or encoder.layout.named:
        names = encoder.names
    else:
        own = dict(zip(encoder.layout.columns, names or (f"f{j}" for j in range(p.shape[1])), strict=True))
        names = tuple(own[column] + (f"={level}" if level else "") for column, level in encoder.features)
    design = Design(names, user, encoder, None, indexes, inputs, weights=weights, counted=reading.counted)
    groups = [LeftOut.of(k, rows, Reason.EMPTY) for k, rows in enumerate(empty) if rows.any()]
    return Samples(design, P, Q, a, b).without(*groups)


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
