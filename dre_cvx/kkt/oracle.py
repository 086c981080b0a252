"""Judge a candidate: the KKT conditions, and then the proof that its log-ratios are near a maximiser's."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils import Array, SparseRows
from ..conic import Witness
from ..errors import TooLargeError
from .arithmetic import Position, Scored, Statement, position
from .bound import Bound, Inequality
from .certificate import ACCURACY, Certificate, rounded_up
from .losses import Exponential
from .rays import find_ray
from .weights import NARROW_TIE, WIDE_TIE, search_weights

_TOO_WIDE = 1000  # columns, for a bound to be sought for a δ that already fails
_DENSE = 3e7  # entries, for sparse rows to be examined again as dense ones
_TIGHT = 1e-5  # a quick bound that is not worth improving
_CARRIED = 1e-13  # the rounding in carrying a bound from one δ to another
_MANY_ENTRIES = 5000  # for a pass over them to be worth saving
_FAR, _LIGHT = 1e4, 1e-7  # spreads, and a weight: a row that is both is a sentinel, and carries no weight
_LIGHT_SHARE = 1e-3  # of an even weight; in a large sample, this is the lower limit


@dataclass(frozen=True)
class Errors:
    """What is proved of one δ."""

    gap: float
    delta: Array
    log_ratio: float  # the largest over the rows that carry weight, null directions apart
    relative: float  # the same, with each row's error divided by its log-ratio where that exceeds 1
    carried: float  # the part of `relative` that is the distance to where the bound was proved
    ratios_fixed: bool  # False if a null direction moves such a row


@np.errstate(all="ignore")  # an absurd δ gives NaN residuals, which fail
def examine(
    stated: Statement,
    delta: Array,
    given: list[Array] | None,
    tol: float,
    witness: Witness | None = None,
    x: Array | None = None,
) -> Certificate:
    """The certificate of δ with the `given` weights, one array for each side, or with the best ones.

    The bound is proved at the `witness`, if there is one, and carried over. Custom terms need a witness, and `x`:
    their conic form's variables at δ, or at the nearest point that satisfies the constraints.
    Rows of sample weight 0 are left out until the certificate is written.
    """
    here = there = position(stated, delta, tol, x, witness.y if witness else None)
    if witness is not None and not np.array_equal(witness.x, here.x):
        there = position(stated, witness.x[: len(delta)], tol, witness.x, witness.y)
    residuals: dict[str, Any] = {}
    unchecked = [stated.unknown] if stated.unknown else []
    if here.conic and there.conic:
        moved = np.abs(here.x[: len(delta)] - delta) * stated.spread / (1 + np.abs(delta) * stated.spread)
        residuals["constraints"] = max(moved.max(), here.conic.violation, there.conic.violation)
    elif stated.custom is not None:
        unchecked.append("the custom terms, for which the solver found no multipliers")

    # (18)-(20). Neither a trimmed row nor a constant in the objective has a say in their size.
    weights = search_weights(here) if given is None else _live(given, stated)
    reported = given or [_scatter(w, a, 0.0) for w, a in zip(weights, stated.masses, strict=True)]
    log_ratios = (np.abs(point.margins + point.threshold) for point in here.points)
    size = here.mass + sum(map(np.dot, weights, log_ratios))
    if any(side.nu for side in stated.sides):
        residuals["mass"] = max(map(Scored.lost_mass, here.points, reported))
    outside = (np.abs(w - w.clip(0, a)).sum() for w, a in zip(reported, stated.masses, strict=True))
    residuals["bounds"] = float(max(outside)) / here.mass
    residuals["complementarity"] = sum(map(Scored.misplacement, here.points, weights)) / size

    # Stationarity, and the bound.
    errors, worst = None, 0
    if not unchecked:
        stationarity = here.stationarity(weights)
        residuals["stationarity"], worst, estimate = stationarity.max(), int(stationarity.argmax()), np.inf
        if _all_within(residuals, tol) or len(delta) <= _TOO_WIDE:
            errors, estimate = _prove(here, there, _live(witness.weights, stated) if witness else weights)
        residuals["gap"] = (errors.gap if errors else estimate) / size
    if errors and errors.relative > ACCURACY and _is_held_by_a_curved_cone(here, weights):
        errors = replace(errors, relative=errors.carried, ratios_fixed=False)

    # With every residual small, there may still be no maximiser, or δ may be far from it.
    ray = None
    if _all_within(residuals, tol) and not unchecked:
        if errors is None or not errors.ratios_fixed:
            ray = find_ray(stated, [delta], weights)
        unchecked = [] if ray else _doubts(errors)
        if (
            unchecked
            and stated.is_sparse
            and len(delta) * sum(map(len, (*weights, here.points[0].u))) < _DENSE
        ):
            with suppress(TooLargeError):  # dense rows keep twice the digits, so they may prove more
                dense = replace(stated, sides=[side.mapped(np.asarray) for side in stated.sides])
                return examine(dense, delta, given, tol, witness, x)

    first, two_sided = here.points[0], len(here.points) == 2
    places = [
        _scatter(_places(point, w, tol), masses, 2)
        for point, w, masses in zip(here.points, weights, stated.masses, strict=True)
    ]
    return Certificate(
        tol=tol,
        _residuals={name: abs(float(value)) for name, value in residuals.items()},
        unchecked=tuple(unchecked),
        objective=here.value - (stated.custom.offset if stated.custom else 0),
        threshold=first.threshold,
        weights=reported[0],
        weights_q=reported[1] if two_sided else None,
        places=places[0],
        places_q=places[1] if two_sided else None,
        threshold_q=here.points[1].threshold if two_sided else None,
        log_normaliser=first.log_normaliser,
        intercept=None if isinstance(first.side.normaliser, Exponential) else first.intercept,
        is_smooth=any(side.trimming for side in stated.sides),
        worst_feature=stated.names[worst],
        ray=ray,
        **_proved(stated, None if ray else errors, feasible=residuals.get("constraints", 0) <= tol),
    )


def _all_within(residuals: dict[str, Any], tol: float) -> bool:
    return all(value <= tol for value in residuals.values())


def _live(weights: list[Array], stated: Statement) -> list[Array]:
    return [w.clip(0, a)[a > 0] for w, a in zip(weights, stated.masses, strict=True)]


def _scatter(values: np.ndarray, masses: Array, fill: float) -> np.ndarray:
    """The live rows' values among all the rows."""
    if len(values) == len(masses):
        return values
    full = np.full(len(masses), fill, dtype=values.dtype)
    full[masses > 0] = values
    return full


def _places(point: Scored, weights: Array, tol: float) -> np.ndarray:
    """−1, 0 or 1 for each row. Close to the threshold, a weight that (20) allows only on it marks a tie too."""
    margins = point.margins
    places = (margins > NARROW_TIE * tol).astype(np.int8) - (margins < -NARROW_TIE * tol)
    close = np.flatnonzero((np.abs(margins) <= WIDE_TIE * tol) & (point.side.trimming is None))
    shares = weights[close] / point.side.masses[close]
    places[close[np.abs(shares - (margins[close] < 0)) > 1e-3]] = 0
    return places


def _is_held_by_a_curved_cone(at: Position, weights: list[Array]) -> bool:
    """Whether δ is stationary against the terms' own sizes, with a curved cone among those terms.

    No conic solver resolves such a cone well enough for a bound, if the data add no curvature of their own.
    """
    if at.conic is None or not at.conic.is_curved:
        return False
    sizes = at.term_sizes(weights) + at.conic.sizes[: len(at.delta)]
    return bool((at.penalty.distance(at.gradient(weights)) <= at.tol * sizes).all())


def _doubts(errors: Errors | None) -> list[str]:
    if errors is None:
        return ["that a maximiser exists"]
    if errors.relative <= ACCURACY:
        return []
    flat = f"the objective is so flat that the log-ratios may be off by {rounded_up(errors.log_ratio)}"
    return [f"that δ is near the maximiser: {flat}"]


def _proved(stated: Statement, errors: Errors | None, feasible: bool) -> dict[str, Any]:
    """The certificate's bounds."""
    if errors is None:
        return {"gap": np.inf, "delta_error": np.full(len(stated.spread), np.inf)}
    return {
        "gap": float(errors.gap) if feasible else np.inf,
        "delta_error": errors.delta,
        "log_ratio_error": errors.log_ratio if errors.ratios_fixed else np.inf,
        "relative_error": errors.relative if errors.ratios_fixed else np.inf,
        "free": tuple(stated.names[k] for k in np.flatnonzero(np.isinf(errors.delta))),
    }


def _prove(here: Position, there: Position, weights: list[Array]) -> tuple[Errors | None, float]:
    """The errors `here`, by a bound at `there` with its `weights`; and an estimate of the gap, should that fail."""
    same, errors = here is there, None
    behind = 0.0 if same else (1 + _CARRIED) * max(there.value - here.value, 0) + there.doubt + here.doubt
    weights = list(map(Scored.with_exact_mass, there.points, weights))
    for quick in (False,) if there.stated.is_collinear else (True, False):
        if not quick:
            there = there.centred()
            here = there if same else here.centred()
        inequality = Inequality(there, weights, quick)
        if (bound := inequality.bound()) is not None:
            errors = _errors(bound, inequality, here, behind)
            if min(errors.log_ratio, errors.relative) <= _TIGHT and errors.relative <= ACCURACY:
                break
    return errors, float(inequality.estimate if same else behind)


def _errors(bound: Bound, proof: Inequality, here: Position, behind: float) -> Errors:
    """The errors of a δ whose objective is `behind` that of the δ where `bound` was proved."""
    point, candidate, offset = proof.at.points[0], here.points[0], here.delta - proof.at.delta
    samples, moves = (point.side.rows, point.side.reference.rows), _moves(bound, proof)
    curve, mass = point.side.normaliser, proof.sides[0].mass
    most = bound.gap / mass if mass else np.inf
    drift = curve.drift(point.points, point.side.reference.masses, moves[1], most)
    log_ratios = np.abs(candidate.margins + candidate.threshold), np.abs(candidate.points)
    kept, row_weights = log_ratios[0][proof.sides[0].weights > 0], _row_weights(proof, candidate, offset)
    worst, relative, carried, ratios_fixed = 0.0, 0.0, 0.0, True
    for rows, errors, z, weights in zip(samples, moves, log_ratios, row_weights, strict=True):
        counted, sizes = weights > 0, np.maximum(z, 1)
        light = np.flatnonzero(counted & (weights < min(_LIGHT, _LIGHT_SHARE / len(rows))))
        if len(light):
            counted[light] = _spreads_out(rows[light], point.mean, here.stated.spread) < _FAR
        if len(light) and len(kept) and z is log_ratios[1]:
            # Where the samples lie far apart, a ratio of nearly 0 needs no more digits than the kept rows' have.
            sizes[light] = np.maximum(sizes[light], np.median(kept))
        errors += drift
        if offset.any():
            distances = _distances(rows, point, candidate, offset)
            carried = np.where(counted, distances / sizes, 0).max(initial=carried)
            errors += distances
        worst = np.where(counted, errors, 0).max(initial=worst)
        errors = curve.in_ratio(candidate.points, errors) if z is log_ratios[1] else errors
        relative = np.where(counted, errors / sizes, 0).max(initial=relative)
        ratios_fixed &= not (counted & bound.is_free(rows, point.mean)).any()
    delta_errors = bound.delta_errors(len(offset)) + (1 + _CARRIED) * np.abs(offset)
    return Errors(bound.gap + behind, delta_errors, float(worst), float(relative), carried, ratios_fixed)


def _spreads_out(rows: Array, mean: Array, spread: Array) -> Array:
    """At least how far each row is from the mean."""
    if isinstance(rows, SparseRows):
        return abs(rows / spread).max(axis=1) - np.abs(mean / spread).max()
    return np.abs((rows - mean) / spread).max(axis=1)


def _moves(bound: Bound, proof: Inequality) -> list[Array]:
    """How far each row's score can move against the mean, for the numerator and then the denominator."""
    point, spread, shape = proof.at.points[0], proof.at.stated.spread, bound.shape
    samples = point.side.rows, point.side.reference.rows
    if point.side.rows.size > _MANY_ENTRIES:  # a bound column by column needs no further pass over the rows
        widths = shape.lone if shape.lone.any() else shape.widths
        per_spread = bound.radius * (widths[: len(spread)] * spread).max()
        mean_length = np.abs(point.mean) @ (1 / spread)
        rough = [per_spread * (lengths + mean_length) for lengths in proof.sides[0].lengths]
        if max(map(np.max, rough)) <= _TIGHT / 10:
            others = replace(bound, shape=replace(shape, lone=0 * shape.lone))
            for moves, rows in zip(rough, samples, strict=True) if shape.lone.any() else ():
                moves += others.score_errors(rows, point.mean)
            return rough
    return [bound.score_errors(rows, point.mean) for rows in samples]


def _row_weights(proof: Inequality, candidate: Scored, offset: Array) -> tuple[Array, Array]:
    """Each numerator and denominator row's weight, in a sum or a normaliser. In the latter, 0 may be underflow."""
    first = proof.sides[0]
    tiny = 0 if first.point.side.normaliser.stops else np.finfo(float).tiny
    p, q = first.weights, first.point.u + tiny
    for second in proof.sides[1:]:
        p, q = p + second.point.u + tiny, q + second.weights
    if offset.any():
        p, q = np.maximum(p, candidate.side.masses * (candidate.margins < 0)), np.maximum(q, candidate.u)
    return p, q


def _distances(rows: Array, point: Scored, candidate: Scored, offset: Array) -> Array:
    """How far the rows' log-ratios are apart at the two δs, measured from the row that has the least rounding."""
    top = point.u.argmax()
    differences = rows - point.side.reference.rows[top]
    at_top = candidate.points[top] - point.points[top]
    rounding = _CARRIED * (np.abs(differences) @ np.abs(offset) + abs(at_top) + 1)
    return np.abs(differences @ offset + at_top) + rounding
