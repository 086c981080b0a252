"""A reweighted mean or an effect within one stratum, with its variance."""

from typing import Any, NamedTuple

import numpy as np

from .._utils import Array
from ..errors import DataWarning, warn
from .influence import Influence
from .population import Stratum
from .shapes import corrected

NOISE = 2  # standard errors
_MINOR = 0.1  # a share of the population whose poor approximation the rest hides
_ROUNDING = 1e-12  # in a squared mean, of the outcome's mean square


class Mean(NamedTuple):
    value: float
    variance: float
    notes: list[str]


class _Term(NamedTuple):
    """A mean, its slope in δ, and how each sample's rows move it directly."""

    value: float
    slope: Array
    moves: list[Any]


def stratum_mean(stratum: Stratum, y_p: Array | None, y_q: Array, caller: str, by_shape: bool) -> Mean:
    """The reweighted mean of `y_q`, or the kept rows' mean of `y_p` less that; corrected `by_shape` if it matters."""
    y_p, y_q = None if y_p is None else y_p[stratum.rows[0]], y_q[stratum.rows[1]]
    if stratum.fit is None:
        return _flat(stratum, y_p, y_q)
    at, mean = Influence(stratum.fit, caller), float(stratum.u @ y_q)
    own = stratum.u * (y_q - mean)
    kept, sign = (_Term(0, 0 * at.gradient, [0, 0]), 1) if y_p is None else (_kept(at, y_p), -1)
    value, slope = kept.value + sign * mean, kept.slope + sign * own @ at.problem.Q
    moves = at.moves(slope, [kept.moves[0], kept.moves[1] + sign * own])
    found = Mean(
        value, np.nan if at.is_stuck else _squares(moves), at.doubts() if stratum.share > _MINOR else []
    )
    if y_p is not None and at.has_atom:
        found.notes.append(
            "Many rows tie on the threshold, and share their weight evenly here; other shares fit as well."
        )
    if at.undoes_ridge:
        found.notes.append(
            "A regression on the features corrects it for the imbalance that dre.fit's ridge leaves."
        )
        found = found._replace(value=value + float(slope @ at.step))
    elif at.problem.penalty is not None:
        return _with_penalty_named(found, float(slope @ at.step))
    if not (by_shape and (better := corrected(stratum, y_q))):
        return found
    new = [kept.moves[0] + sign * better.moves[0], sign * better.moves[1]]
    new = [each / np.sqrt(np.maximum(counts, 1)) for each, counts in zip(new, at.problem.counts, strict=True)]
    change = kept.value + sign * better.mean - found.value
    noise = _squares([after - before for after, before in zip(new, moves, strict=True)])
    if change**2 > NOISE**2 * noise + _ROUNDING * stratum.u @ y_q**2:
        note = "The weights leave some columns' shapes unbalanced, so a regression corrects it."
        return Mean(found.value + change, _squares(new) + better.doubt**2, [*found.notes, note])
    # The correction is within its noise, so the weighted mean stands. Its interval allows for the correction too.
    variance = max(found.variance, _squares(new)) + max(change**2 - noise, 0) + better.doubt**2
    return found._replace(variance=variance)


def _squares(moves: list[Array]) -> float:
    return float(sum(each @ each for each in moves))


def _with_penalty_named(found: Mean, bias: float) -> Mean:
    note = "A penalty leaves the features unbalanced, and the interval ignores the bias from that."
    if abs(bias) > np.sqrt(found.variance) / 2:
        note += f" Without it the estimate would be about {found.value + bias:.4g}."
        warn(note, DataWarning)
    return found._replace(notes=[*found.notes, note])


def _flat(stratum: Stratum, y_p: Array | None, y_q: Array) -> Mean:
    means, variance = [], 0.0
    for k, (w, y) in enumerate([(stratum.a, y_p), (stratum.u, y_q)]):
        if y is not None:
            means.append(float(w @ y))
            each = stratum.design.per_observation(w, k)
            bessel = max(1 - float(w @ each), 0.5)
            variance += float(np.sum(w * each * (y - means[-1]) ** 2)) / bessel
    return Mean(means[0] if y_p is None else means[0] - means[1], variance, [])


def _kept(at: Influence, y: Array) -> _Term:
    """The kept rows' mean. The denominator's rows move it through a fixed threshold."""
    problem, scores, edge = at.problem, at.sides[0], at.edges[0]
    a = problem.design.support.undecayed(problem.a, 0)
    w = np.divide(at.weights[0] * a, problem.a, out=0 * a, where=a > 0)
    if not (mass := w.sum()):
        raise ValueError("Every numerator row is trimmed, so there is no mean to take. Raise t0.")
    mean = centre = float(w @ y / mass)
    slope, by_threshold = np.zeros(len(problem.spread)), 0 * scores.u
    if edge is not None:
        (y_there, y_rest), (x_there, x_rest) = (
            edge.at_threshold(values[edge.rows]) for values in (y, problem.P)
        )
        slope = -edge.density * y_rest @ x_rest
        if scores.side.t0 is None:
            centre = mean if at.follows_the_rows else y_there
        else:
            slope -= edge.density * (y_there - mean) * (x_there - scores.mean)
            by_threshold = edge.density * (y_there - mean) * (scores.u - problem.b)
    own = w * (y - centre) - a * mass * (mean - centre)
    return _Term(mean, slope / mass, [own / mass, by_threshold / mass])
