"""A reweighted mean or an effect within one stratum, with its variance.

Balanced means remove bias only from a linear outcome. A regression on curves of each column removes the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils import Array
from ..tuning import MOST_COLUMNS, ROWS_A_COEFFICIENT
from .influence import Influence
from .population import Stratum

NOISE = 2  # standard errors
_MINOR = 0.1  # a share of the population whose poor approximation the rest hides
_ROUNDING = 1e-12  # in a squared mean, of the outcome's mean square
_KNOTS = (0, -1.5, 1.5, -0.75, 0.75)  # in normal scores, the most useful first
_NULL = 1e-10  # an eigenvalue, over the largest


class Mean(NamedTuple):
    value: float
    variance: float
    notes: list[str]
    doubts: list[str]  # which call for a warning too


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
    at, mean = Influence(stratum.fit, caller), float(stratum.q.masses @ y_q)
    _, u, h, _ = at.problem.tilted(stratum.fit.delta)
    centre = h @ y_q / h.sum()
    own = u * (y_q - centre) - at.problem.undecayed[1].masses * (mean - centre)
    kept, sign = (_Term(0, 0 * at.gradient, [0, 0]), 1) if y_p is None else (_kept(at, y_p), -1)
    value, slope = kept.value + sign * mean, kept.slope + sign * (h * (y_q - centre)) @ at.problem.Q
    moves = at.moves(slope, [kept.moves[0], kept.moves[1] + sign * own])
    doubts = at.doubts() if stratum.share > _MINOR else []
    found = Mean(value, np.nan if at.is_stuck else _squares(moves), [], doubts)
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
    if not (by_shape and (better := _corrected(stratum, y_q))):
        return found
    new = [kept.moves[0] + sign * better.moves[0], sign * better.moves[1]]
    new = [new[k] / np.sqrt(at.problem.pair[k].counts.clip(1)) for k in (0, 1)]
    change = kept.value + sign * better.mean - found.value
    noise = _squares([after - before for after, before in zip(new, moves, strict=True)])
    if change**2 > NOISE**2 * noise + _ROUNDING * stratum.q.masses @ y_q**2:
        note = "The weights leave some columns' shapes unbalanced, so a regression corrects it."
        return Mean(found.value + change, _squares(new) + better.doubt**2, [*found.notes, note], doubts)
    # The correction is within its noise, so the weighted mean stands. Its interval allows for the correction too.
    variance = max(found.variance, _squares(new)) + max(change**2 - noise, 0) + better.doubt**2
    return found._replace(variance=variance)


def _squares(moves: list[Array]) -> float:
    return float(sum(each @ each for each in moves))


def _with_penalty_named(found: Mean, bias: float) -> Mean:
    note = "A penalty leaves the features unbalanced, and the interval ignores the bias from that."
    if abs(bias) > np.sqrt(found.variance) / 2:
        note += f" Without it the estimate would be about {found.value + bias:.4g}."
        return found._replace(doubts=[*found.doubts, note])
    return found._replace(notes=[*found.notes, note])


def _flat(stratum: Stratum, y_p: Array | None, y_q: Array) -> Mean:
    means, variance = [], 0.0
    for sample, y in [(stratum.p, y_p), (stratum.q, y_q)]:
        if y is not None:
            means.append(float(sample.masses @ y))
            bessel = max(1 - 1 / sample.effective_size(), 0.5)
            variance += float(sample.squares(sample.masses) @ (y - means[-1]) ** 2) / bessel
    return Mean(means[0] if y_p is None else means[0] - means[1], variance, [], [])


def _kept(at: Influence, y: Array) -> _Term:
    """The kept rows' mean. The denominator's rows move it through a fixed threshold."""
    problem, scores, edge = at.problem, at.sides[0], at.edges[0]
    a = problem.undecayed[0].masses
    w = np.divide(at.weights[0] * a, problem.a, out=0 * a, where=a > 0)
    if not (mass := w.sum()):
        raise ValueError("Every numerator row is trimmed, so there is no mean to take. Raise t0.")
    mean = centre = float(w @ y / mass)
    slope, by_threshold = np.zeros(len(problem.spread)), 0 * scores.u
    if edge is not None:
        y_there, y_rest = edge.at_threshold(y[edge.rows])
        x_there, x_rest = edge.at_threshold(problem.P[edge.rows])
        slope = -edge.density * y_rest @ x_rest
        if scores.side.t0 is None:
            centre = mean if at.follows_the_rows else y_there
        else:
            slope -= edge.density * (y_there - mean) * (x_there - scores.mean)
            by_threshold = edge.density * (y_there - mean) * scores.normaliser_moves()
    own = w * (y - centre) - a * mass * (mean - centre)
    return _Term(mean, slope / mass, [own / mass, by_threshold / mass])


class _Corrected(NamedTuple):
    mean: float
    moves: list[Array]  # each row's part of its error
    doubt: float  # the error if the rows past the denominator's range were off by the outcome's spread about a line


def _corrected(stratum: Stratum, y: Array) -> _Corrected | None:
    """Σ u_j (y_j − m(q_j)) + Σ a_i m(p_i), for a regression m. None if no column has a shape, or rows for one."""
    assert stratum.fit is not None
    problem, a, u = stratum.fit.problem, stratum.p.masses, stratum.q.masses
    b, d = problem.undecayed[1].masses, len(problem.spread)
    curves = _curves(problem.P, problem.Q, a, b, min(problem.q.size / ROWS_A_COEFFICIENT, MOST_COLUMNS) - d)
    if curves is None:
        return None
    P, Q = np.hstack([problem.P[a > 0], curves[0]]), np.hstack([problem.Q[b > 0], curves[1]])
    rows, bottom = (a > 0, b > 0), 1 / problem.q.counts[b > 0]
    a, u, y = a[rows[0]], u[rows[1]], y[rows[1]]
    w = (u + b[rows[1]]) / 2  # half of it as given, since the reweighted denominator may be worth few rows
    outside = a @ ((P[:, :d] < Q[:, :d].min(axis=0)) | (P[:, :d] > Q[:, :d].max(axis=0)))
    P, Q, centred = P - w @ Q, Q - w @ Q, y - w @ y
    covariance = Q.T * w @ Q
    line = Q[:, :d] @ _inverse_root(covariance[:d, :d])
    doubt = outside.max() * np.sqrt(w @ (centred - line @ (w * centred @ line)) ** 2)
    P, Q = P @ (root := _inverse_root(covariance)), Q @ root
    slope, weights = w * centred @ Q, u + w * (Q @ (a @ P - u @ Q))
    # A fit hides the noise of its heaviest rows, so they get back their leverage's worth of the usual noise.
    residuals, leverage = centred - Q @ slope, w * bottom * (1 + np.sum(Q**2, axis=1))
    usual = np.sum(residuals**2 / bottom) / np.sum((1 - leverage) / bottom)
    residuals = np.copysign(np.sqrt(residuals**2 + leverage * usual), residuals)
    moves = [np.zeros(len(own)) for own in rows]
    moves[0][rows[0]], moves[1][rows[1]] = a * (P @ slope - a @ P @ slope), weights * residuals
    return _Corrected(float(weights @ y), moves, float(doubt))


def _curves(P: Array, Q: Array, a: Array, b: Array, most: float) -> tuple[Array, Array] | None:
    """Each column's square, and a broken line in its normal scores, which far values cannot stretch; `most` in all."""
    masses, found = np.append(a, b) / 2, []
    live = masses > 0
    for k in range(P.shape[1]) if most >= 1 else ():
        values, which = np.unique(np.append(P[:, k], Q[:, k])[live], return_inverse=True)
        if len(values) > 2:
            shares = np.bincount(which, masses[live])
            z = ndtri((np.cumsum(shares) - shares / 2).clip(_NULL, 1 - _NULL))
            square = ((values - shares @ values) / np.ptp(values)) ** 2
            found.append((np.column_stack([square, z, *(np.maximum(z - knot, 0) for knot in _KNOTS)]), which))
    if not found or most < len(found):
        return None
    curves = np.hstack([terms[which, : int(most / len(found))] for terms, which in found])
    return curves[: np.count_nonzero(a)], curves[np.count_nonzero(a) :]


def _inverse_root(covariance: Array) -> Array:
    scale = np.sqrt(covariance.diagonal())
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    seen = values > _NULL * values.max()
    return vectors[:, seen] / np.sqrt(values[seen]) / scale[:, None]
