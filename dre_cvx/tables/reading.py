"""From two tables to `Samples`, in two steps: the columns are encoded, and then expanded by any basis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils import Array, Mask, as_number, is_matrix, require_room, require_working_room
from ..features import SHORT_NAMES, Expansion, standard_units
from ..objective import Sample
from .beside import as_names, require_found, set_apart, weighted
from .design import Design
from .encoding import fit_encoder, matched
from .frames import index_of, read_any, series_of
from .samples import Decay, LeftOut, Reason, Samples, look_like_counts
from .transformers import fit_user_features

MAX_FEATURE_BYTES = 2e9


@dataclass(frozen=True)
class Reading:
    """What `fit` may do to the tables, beyond what a problem class does; see its arguments."""

    limit: float = MAX_FEATURE_BYTES
    allow_missing: bool = False
    counted: bool | None = False
    blind: bool = False  # whether features are learnt without knowing which sample a row is in
    drop_empty: bool = True  # rows and columns that have no value
    ignore: Any = None


def read_samples(
    X_p: Any, X_q: Any, features: Any, weight_p: Any, weight_q: Any, reading: Reading
) -> Samples:
    """Check both tables, pass them through the user's own `features`, if any, and encode them as new matrices."""
    limit = as_number(reading.limit, "max_feature_bytes", "a number of bytes > 0", lambda v: v > 0)
    features, allow_missing = resolve_features(features), reading.allow_missing
    given = {str(label): label for label in getattr(X_p, "columns", ())}
    apart = [*as_names(reading.ignore), *(name for name in (weight_p, weight_q) if isinstance(name, str))]
    X_p, weight_p, aside_p = set_apart(X_p, weight_p, apart, "p")
    X_q, weight_q, aside_q = set_apart(X_q, weight_q, apart, "q")
    require_found(apart, aside_p, aside_q)
    top, bottom = matched(X_p, X_q, limit)
    indexes = index_of(X_p), index_of(X_q)
    p = weighted(top, weight_p, reading.counted, indexes[0], "p")
    q = weighted(bottom, weight_q, reading.counted, indexes[1], "q")
    user, names, inputs = None, None, None if features is None else _plottable(top, bottom)
    if not isinstance(features, Expansion | None):
        labels = [given.get(name, name) for name in getattr(top, "columns", ())]
        live, n = np.append(p.masses, q.masses) > 0, len(top)
        user, image, names = fit_user_features(features, top, bottom, labels, live, limit, reading.blind)
        # A NaN that the function makes of a whole row, as a logarithm may, is its fault and not a missing value.
        if allow_missing and (lacking := _incomplete(image)).any():
            allow_missing = all(np.append(_incomplete(top), _incomplete(bottom))[lacking])
        top, bottom = image[:n], image[n:]
    rules = allow_missing, reading.drop_empty, bool(reading.counted or look_like_counts(p, q))
    encoder, P, Q, empty = fit_encoder(top, bottom, p.masses, q.masses, limit, *rules)
    if user is None or encoder.layout.named:
        names = encoder.names
    else:
        own = dict(zip(encoder.layout.columns, names or (f"f{j}" for j in range(top.shape[1])), strict=True))
        names = tuple(own[column] + (f"={level}" if level else "") for column, level in encoder.features)
    design = Design(names, user, encoder, None, indexes, inputs, aside=(aside_p, aside_q))
    samples = Samples(replace(p, rows=P), replace(q, rows=Q), design)
    return samples.without(*(LeftOut.of(k, rows, Reason.EMPTY) for k, rows in enumerate(empty) if rows.any()))


def expanded(samples: Samples, features: Any, blind: bool = False, together: bool = False) -> Samples:
    """Under a built-in basis, if `features` is one. A solver may need room to work on all of it `together`."""
    design, features = samples.design, resolve_features(features)
    if isinstance(features, Expansion) and (numbers := ~design.encoder.indicators).any():
        count, size = len(samples.P) + len(samples.Q), features.size(int(numbers.sum()))
        require_room(count, size, design.limit, f"{features}")
        if together:
            require_working_room(min(count, size), size, design.limit)
        p, q = (Sample(np.asarray(each.rows[:, numbers]), each.masses).live for each in samples.undecayed)
        rows = np.vstack([p.rows, q.rows]) if blind else q.rows
        masses = np.full(len(rows), 1 / len(rows)) if blind else q.masses
        labels = np.array(design.names, dtype=object)
        units = standard_units(rows, masses, beside=(p.rows, p.masses))
        basis = features.basis(rows, masses, list(labels[numbers]), units)
        design = replace(design, names=(*basis.names, *labels[~numbers]), basis=basis)
    if len(set(names := design.names)) < len(names):
        raise ValueError(f"Two features are both named {max(names, key=names.count)!r}; rename a column.")
    P, Q = design.expanded(samples.P, "X_p"), design.expanded(samples.Q, "X_q")
    p, q = (replace(samples.p, rows=P), replace(samples.q, rows=Q)) if design.basis else samples.pair
    return samples.changed(design=design, p=p, q=q)


def decayed(samples: Samples) -> Samples:
    """With each row's ω, and the rows on which it is 0 left out."""
    p, q = (each.live.rows for each in samples.pair)
    numbers = np.flatnonzero(~samples.design.encoder.indicators)
    measured = [k for k in numbers if len(np.union1d(p[:, k], q[:, k])) > 2]  # not indicators by hand
    decay, groups = Decay.of(samples.p, samples.q, np.array(measured, dtype=int)), []
    omega = decay.weights(samples.P), decay.weights(samples.Q)
    for k, sample in enumerate(samples.pair):
        if not sample.masses @ omega[k]:
            raise ValueError("decay=True leaves a sample no weight, as they do not overlap. Fit without it.")
        faded = (sample.masses > 0) & (omega[k] == 0)
        farthest = decay.farthest(sample.rows) if faded.any() else np.full(len(faded), -1)
        for column in np.unique(farthest[faded]):
            rows, name = faded & (farthest == column), samples.design.names[column]
            groups.append(LeftOut.of(k, rows, Reason.FADED, name, decay if k else None))
    left_out = (*samples.support.left_out, *groups)
    support = replace(samples.support, left_out=left_out, decay=decay, omega=omega)
    return samples.on_support(support.measured(*samples.given))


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


def _incomplete(table: Any) -> Mask:
    if is_matrix(table):
        return np.isnan(table.min(axis=1))
    columns = [series_of(table, name) for name in table.columns]
    nans = [np.isnan(each.to_numpy().astype(float)) for each in columns if each.dtype.is_float()]
    return np.any([each.is_null().to_numpy() for each in columns] + nans, axis=0)


def _plottable(p: Any, q: Any) -> tuple[Array, Array] | None:
    """The tables as numbers, if they are one or two columns of them with none missing."""
    columns = [read_any(X, j) for X in (p, q) for j in range(p.shape[1])] if p.shape[1] <= 2 else []
    if not columns or any(each.kind != "numbers" or each.missing.any() for each in columns):
        return None
    values = [each.values for each in columns]
    return np.column_stack(values[: p.shape[1]]), np.column_stack(values[p.shape[1] :])
