"""From a bound on δ to a bound on each log-ratio."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from .._utils import Array
from .bound import Bound, Inequality
from .position import Position
from .scores import EPSILON, Scored
from .statement import Statement
from .ties import with_exact_mass

_TIGHT = 1e-5  # a quick bound that is not worth improving
_CARRIED = 1e-13  # the rounding in carrying a bound from one δ to another
_MANY_ENTRIES = 50_000  # for a pass over them to be worth saving
_LIGHT_SHARE = 1e-3  # of an even weight; in a large sample, this is the lower limit
_FAR, _LIGHT = 1e4, 1e-7  # spreads, and a weight: a row that is both is a sentinel, and carries no weight


@dataclass(frozen=True)
class Errors:
    """What is proved of one δ."""

    gap: float
    delta: Array
    log_ratio: float  # the largest over the rows that carry weight, null directions apart
    relative: float  # the same, with each row's error divided by its log-ratio where that exceeds 1
    carried: float  # the part of `relative` that is the distance to where the bound was proved
    ratios_fixed: bool  # False if a null direction moves such a row


def prove(
    stated: Statement, here: Position, there: Position, weights: list[Array]
) -> tuple[Errors | None, float]:
    """The errors `here`, by a bound at `there` with its `weights`; and an estimate of the gap, should that fail."""
    behind = 0.0
    if here is not there:
        behind = (1 + _CARRIED) * max(there.value - here.value, 0) + there.doubt + here.doubt
    weights = [with_exact_mass(point, w) for point, w in zip(there.points, weights, strict=True)]
    errors = None
    for quick in (True, False):
        if not quick:
            here, there = [here.centred()] * 2 if here is there else (here.centred(), there.centred())
        inequality = Inequality(stated, there, weights, quick)
        if (bound := inequality.bound()) is not None:
            errors = _errors(bound, inequality, here.points[0], here.delta - there.delta)
            errors = replace(errors, gap=errors.gap + behind)
            if errors.relative <= _TIGHT:
                break
    return errors, float(inequality.estimate if here is there else behind)


def _errors(bound: Bound, at: Inequality, candidate: Scored, offset: Array) -> Errors:
    """The errors of a δ that is `offset` away from where `bound` was proved, and has the scores `candidate`."""
    point = at.points[0]
    samples, moves = (point.side.rows, point.side.reference.rows), _moves(bound, at)
    drift = _normaliser_drift(bound, at, moves[1])
    log_ratios = np.abs(candidate.margins + candidate.threshold), np.abs(candidate.log_ratios)
    kept = log_ratios[0][at.weights[0] > 0]
    worst = relative = carried = 0.0
    fixed = True
    for rows, errors, z, weights in zip(
        samples, moves, log_ratios, _row_weights(at, candidate, offset), strict=True
    ):
        counted, sizes = weights > 0, np.maximum(z, 1)
        if len(light := np.flatnonzero(counted & (weights < min(_LIGHT, _LIGHT_SHARE / len(rows))))):
            counted[light] = np.abs((rows[light] - point.mean) / at.stated.spread).max(axis=1) < _FAR
            # Where the samples lie far apart, a ratio of nearly 0 needs no more digits than the kept rows' have.
            sizes[light] = np.maximum(
                sizes[light], np.median(kept) if len(kept) and rows is samples[1] else 0
            )
        errors += drift
        if offset.any():
            distances = _distances(rows, point, candidate, offset)
            carried = np.max(distances / sizes, where=counted, initial=carried)
            errors += distances
        worst = np.max(errors, where=counted, initial=worst)
        relative = np.max(errors / sizes, where=counted, initial=relative)
        fixed &= not (counted & bound.is_free(rows, point.mean)).any()
    delta_errors = bound.delta_errors(len(offset)) + (1 + _CARRIED) * np.abs(offset)
    return Errors(bound.gap, delta_errors, float(worst), float(relative), carried, fixed)


def _row_weights(at: Inequality, candidate: Scored, offset: Array) -> tuple[Array, Array]:
    """Each numerator and denominator row's weight, in a sum or a normaliser. In a normaliser it is never 0."""
    p, q = at.weights[0], at.points[0].u + np.finfo(float).tiny
    for other, weights in zip(at.points[1:], at.weights[1:], strict=True):
        p, q = p + other.u + np.finfo(float).tiny, q + weights
    if offset.any():
        p, q = np.maximum(p, candidate.side.masses * (candidate.margins < 0)), np.maximum(q, candidate.u)
    return p, q


def _normaliser_drift(bound: Bound, at: Inequality, moves: Array) -> float:
    """log N moves by mean·v, which the rows' moves include, and by log Σ u exp(move)."""
    point, mass = at.points[0], at.terms[0].mass
    drift = bound.gap / mass if mass else np.inf
    if drift <= moves.min():
        return drift
    return min(
        drift, logsumexp(point.log_ratios + moves, b=point.side.reference.masses) + 4 * EPSILON * moves.any()
    )


def _distances(rows: Array, point: Scored, candidate: Scored, offset: Array) -> Array:
    """How far the rows' log-ratios are apart at the two δs, measured from the row that has the least rounding."""
    top = point.u.argmax()
    differences, at_top = (
        rows - point.side.reference.rows[top],
        candidate.log_ratios[top] - point.log_ratios[top],
    )
    rounding = _CARRIED * (np.abs(differences) @ np.abs(offset) + abs(at_top) + 1)
    return np.abs(differences @ offset + at_top) + rounding


def _moves(bound: Bound, at: Inequality) -> list[Array]:
    """How far each row's score can move against the mean, for the numerator and then the denominator."""
    point, spread = at.points[0], at.stated.spread
    if point.side.rows.size > _MANY_ENTRIES:  # a bound column by column needs no further pass over the rows
        per_spread = bound.radius * np.max(bound.shape.widths[: len(spread)] * spread)
        rough = [per_spread * (far + np.abs(point.mean) @ (1 / spread)) for far in at.terms[0].distances]
        if max(map(np.max, rough)) <= _TIGHT / 10:
            return rough
    return [bound.score_errors(rows, point.mean) for rows in (point.side.rows, point.side.reference.rows)]
