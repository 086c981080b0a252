"""From two tables to `Samples`, in two steps: the columns are encoded, and then expanded by any basis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils import (
    Array,
    as_masses,
    as_number,
    as_vector,
    is_matrix,
    listing,
    require_room,
    require_working_room,
)
from ..features import SHORT_NAMES, Expansion, standard_units
from ..objective import Sample
from .design import Design
from .encoding import fit_encoder, matched
from .frames import as_frame, as_matrix, has_nan, incomplete_rows, index_of, read_column
from .samples import Decay, LeftOut, Reason, Samples
from .transformers import fit_user_features

MAX_FEATURE_BYTES = 2e9
WHICH_WEIGHTS = (
    "They are whole numbers, but each row was taken as one observation. Pass frequency_weights=True to dre.fit if a "
    "weight of k stands for k of them, or frequency_weights=False if it does not."
)


@dataclass(frozen=True)
class Reading:
    """What `fit` may do to the tables, beyond what a problem class does; see its arguments."""

    limit: float = MAX_FEATURE_BYTES
    allow_missing: bool = False
    counted: bool | None = False
    blind: bool = False  # whether features are learnt without knowing which sample a row is in
    drop_empty: bool = True  # rows and columns that have no value


def read_samples(
    X_p: Any, X_q: Any, features: Any, weight_p: Any, weight_q: Any, reading: Reading
) -> Samples:
    """Check both tables, pass them through the user's own `features`, if any, and encode them as new matrices."""
    limit = as_number(reading.limit, "max_feature_bytes", "a number of bytes > 0", lambda v: v > 0)
    features, allow_missing = resolve_features(features), reading.allow_missing
    given = {str(label): label for label in getattr(X_p, "columns", ())}
    X_p, X_q, weight_p, weight_q = without_weight_columns(X_p, X_q, weight_p, weight_q)
    top, bottom = matched(X_p, X_q, limit)
    indexes = index_of(X_p), index_of(X_q)
    p = weighted(top, weight_p, reading.counted, indexes[0], "p")
    q = weighted(bottom, weight_q, reading.counted, indexes[1], "q")
    user, names, inputs = None, None, None if features is None else _plottable(top, bottom)
    if not isinstance(features, Expansion | None):
        labels = [given.get(name, name) for name in getattr(top, "columns", ())]
        live = np.append(p.masses, q.masses) > 0
        was_complete = ~np.append(incomplete_rows(top), incomplete_rows(bottom))
        user, top, bottom, names = fit_user_features(
            features, top, bottom, labels, live, limit, reading.blind
        )
        # A NaN that the function makes of a whole row, as a logarithm may, is its fault and not a missing value.
        allow_missing &= not np.append(incomplete_rows(top), incomplete_rows(bottom))[was_complete].any()
    encoder, P, Q, empty = fit_encoder(
        top, bottom, p.masses, q.masses, limit, allow_missing, reading.drop_empty
    )
    if user is None or encoder.layout.named:
        names = encoder.names
    else:
        own = dict(zip(encoder.layout.columns, names or (f"f{j}" for j in range(top.shape[1])), strict=True))
        names = tuple(own[column] + (f"={level}" if level else "") for column, level in encoder.features)
    design = Design(names, user, encoder, None, indexes, inputs)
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
    return samples.changed(design=design, p=replace(samples.p, rows=P), q=replace(samples.q, rows=Q))


def decayed(samples: Samples) -> Samples:
    """With each row's ω, and the rows on which it is 0 left out."""
    p, q = (each.live.rows for each in samples.pair)
    numbers = np.flatnonzero(~samples.design.encoder.indicators)
    measured = [k for k in numbers if len(np.union1d(p[:, k], q[:, k])) > 2]  # not indicators by hand
    decay, groups = Decay.of(samples.p, samples.q, np.array(measured, dtype=int)), []
    omega = decay.weights(samples.P), decay.weights(samples.Q)
    for k, sample in enumerate(samples.pair):
        if not sample.masses @ omega[k]:
            raise ValueError(
                "decay=True leaves one sample no weight, as the two do not overlap. Fit without it."
            )
        faded, farthest = (sample.masses > 0) & (omega[k] == 0), np.full(len(sample.rows), -1)
        if faded.any():
            farthest[faded] = decay.farthest(sample.rows[faded])
        for column in np.unique(farthest[faded]):
            group = LeftOut.of(k, farthest == column, Reason.FADED, samples.design.names[column])
            groups.append(replace(group, region=decay) if k else group)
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


def _plottable(p: Any, q: Any) -> tuple[Array, Array] | None:
    """The tables as numbers, if they are one or two columns of them with none missing."""
    if p.shape[1] > 2:
        return None
    if not is_matrix(p):
        import narwhals as nw

        if not all(dtype.is_numeric() for frame in (p, q) for dtype in frame.schema.values()):
            return None
        p, q = (np.array(frame.select(nw.all().cast(nw.Float64)).to_numpy()) for frame in (p, q))
    return None if has_nan(p) or has_nan(q) else (np.asarray(p), np.asarray(q))


def without_weight_columns(X_p: Any, X_q: Any, weight_p: Any, weight_q: Any) -> tuple[Any, Any, Any, Any]:
    """Read the weights that are given as a column's name. Such a column is a feature of neither table."""
    tables, weights = [X_p, X_q], [weight_p, weight_q]
    if not (names := {name for name in weights if isinstance(name, str)}):
        return X_p, X_q, weight_p, weight_q
    for k, sample in enumerate("pq"):
        frame = as_frame(tables[k], f"X_{sample}")
        if isinstance(name := weights[k], str):
            if frame is None or name not in frame.columns:
                found = "has no column names" if frame is None else f"has {listing(frame.columns)}"
                raise ValueError(f"sample_weight_{sample} names the column {name!r}, but X_{sample} {found}.")
            column = read_column(frame, [name], 0, f"X_{sample}", allow_missing=False)
            if column.kind != "numbers":
                raise ValueError(
                    f"sample_weight_{sample} takes numbers, but column {name!r} holds {column.kind}."
                )
            weights[k] = column.values
        if frame is not None:
            tables[k] = frame.drop(names & set(frame.columns)).to_native()
    return tables[0], tables[1], weights[0], weights[1]


def weighted(rows: Any, weights: Any, counted: bool | None, index: Any, sample: str) -> Sample:
    """The sample "p" or "q", whose rows have this `index`, under a user's weights."""
    _require_aligned(weights, index, len(rows), name := f"sample_weight_{sample}")
    given = None if weights is None else as_vector(weights, len(rows), name)
    if counted and given is not None and len(broken := np.flatnonzero(given % 1)):
        raise ValueError(
            f"With frequency_weights=True, {name} takes whole numbers, but row {broken[0]} has "
            f"{given[broken[0]]}. For weights of any other kind, pass frequency_weights=False."
        )
    return Sample(rows, as_masses(given, len(rows), name), given, counted)


def read_outcome(y: Any, own: Any, masses: Array, sample: str) -> Array:
    """An outcome for each row. Rows of weight 0 need none, and get 0."""
    _require_aligned(y, own, len(masses), name := f"y_{sample}")
    if isinstance(y, str):
        raise ValueError(f"{name} takes the outcome's values, such as table[{y!r}], and not a column's name.")
    table = as_matrix(y, name) if (frame := as_frame(y, name)) is None else frame
    if table.shape != (len(masses), 1):
        raise ValueError(
            f"{name} takes one number for each of X_{sample}'s {len(masses)} rows, but has shape {np.shape(y)}."
        )
    column = read_column(table, getattr(table, "columns", [name]), 0, name, allow_missing=True)
    if column.kind not in ("numbers", "nothing"):
        raise ValueError(f"{name} takes numbers, but holds {column.kind}.")
    if len(missing := np.flatnonzero(column.missing & (masses > 0))):
        raise ValueError(
            f"{name} has {len(missing)} missing values, first at row {missing[0]}. Fill them, or fit without them."
        )
    return np.where(masses > 0, column.values, 0.0)


def _require_aligned(values: Any, own: Any, rows: int, name: str) -> None:
    given = index_of(values)
    if own is not None and given is not None and len(given) == rows and not own.equals(given):
        raise ValueError(
            f"{name} and X_{name[-1]} have different indexes. Reindex it, or pass an array to match them by position."
        )
