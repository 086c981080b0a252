"""A reweighted mean or an effect within one part of a population, with its noise.

Balanced means remove bias only from a linear outcome. A regression on curves of each column removes the rest.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils import Array, inverse_root, joined, scatter, squared_lengths, with_progress
from ..objective import Sample
from ..selection import two_valued
from ..tuning import MOST_COLUMNS, ROWS_A_COEFFICIENT
from .influence import Influence
from .population import Part
from .sampling import Sampling

NOISE = 2  # standard errors
_MINOR = 0.1  # a share of the population whose poor approximation the rest hides
_ROUNDING = 1e-12  # in a squared mean, of the outcome's mean square
_KNOTS = (0, -1.5, 1.5, -0.75, 0.75)  # in normal scores, the most useful first
_BYTES_A_CURVE = 32  # for each row, with its copies
_TINY = 1e-10  # a share


class Mean(NamedTuple):
    """Its variance is that of the units' `totals`, and an `allowance` for a bias."""

    value: float
    totals: Array
    allowance: float = 0.0
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # which call for a warning too

    def error(self, sampling: Sampling) -> float:
        return float(np.sqrt(sampling.variance(self.totals) + self.allowance))


class _Term(NamedTuple):
    """A mean, its slope in δ, and how each sample's rows move it directly."""

    value: float
    slope: Array
    moves: list[Any]


def part_mean(part: Part, y_p: Array | None, y_q: Array, sampling: Sampling, by_shape: bool) -> Mean:
    """The reweighted mean of `y_q`, or the kept rows' mean of `y_p` less that; corrected `by_shape` if it matters."""
    y_p, y_q, sign = None if y_p is None else y_p[part.rows[0]], y_q[part.rows[1]], 1 if y_p is None else -1
    if part.fit is None:
        (top, by_p), (bottom, by_q) = (0, 0) if y_p is None else _plain(part.p, y_p), _plain(part.q, y_q)
        return Mean(top + sign * bottom, sampling.totals(by_p, sign * by_q))
    at, mean = Influence(part.fit, sampling), float(part.q.masses @ y_q)
    _, u, h, _ = at.problem.tilted(part.fit.delta)
    centre = h @ y_q / h.sum()
    own = u * (y_q - centre) - at.problem.undecayed[1].masses * (mean - centre)
    kept = _Term(0, 0 * at.gradient, [0, 0]) if y_p is None else _kept(at, y_p)
    value, slope = kept.value + sign * mean, kept.slope + sign * (h * (y_q - centre)) @ at.problem.Q
    totals = at.totals(slope, [kept.moves[0], kept.moves[1] + sign * own])
    allowance, notes, doubts = np.nan if at.is_stuck else 0.0, [], at.doubts() if part.share > _MINOR else []
    if y_p is not None and at.has_atom:
        notes.append(
            "Many rows tie on the threshold, and share their weight evenly here; other shares fit as well."
        )
    if at.undoes_ridge:
        notes.append("A regression on the features corrects it for the imbalance that a ridge leaves.")
        value += float(slope @ at.step)
    elif at.problem.penalty is not None:
        note, bias = (
            "A penalty leaves the features unbalanced, and the interval ignores the bias from that.",
            slope @ at.step,
        )
        if bias**2 > sampling.variance(totals) / 4:
            doubts.append(f"{note} Without it the estimate would be about {value + bias:.4g}.")
        else:
            notes.append(note)
    if by_shape and (at.undoes_ridge or at.problem.penalty is None) and (better := _corrected(part, y_q)):
        new = sampling.totals(kept.moves[0] + sign * better.moves[0], sign * better.moves[1])
        change, noise = kept.value + sign * better.mean - value, sampling.variance(new - totals)
        if change**2 > NOISE**2 * noise + _ROUNDING * part.q.masses @ y_q**2:
            notes.append("The weights leave some columns' shapes unbalanced, so a regression corrects it.")
            value, totals = value + change, new
        else:  # it is within its noise, so the weighted mean stands, with an interval that allows for it
            allowance += max(sampling.variance(new) - sampling.variance(totals), 0) + max(
                change**2 - noise, 0
            )
        allowance += better.doubt**2
    return Mean(value, totals, allowance, tuple(notes), tuple(doubts))


def _plain(sample: Sample, y: Array) -> tuple[float, Array]:
    mean, bessel = float(sample.masses @ y), max(1 - 1 / sample.effective_size(), 0.5)
    return mean, sample.masses * (y - mean) / np.sqrt(bessel)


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


def _corrected(part: Part, y: Array) -> _Corrected | None:
    """Σ u_j (y_j − m(q_j)) + Σ a_i m(p_i), for a regression m. None if no column has a shape, or rows for one."""
    assert part.fit is not None
    problem, b = part.fit.problem, part.fit.problem.undecayed[1].masses
    p, q, d = part.p.live, replace(part.q, masses=b).live, len(problem.spread)
    room = problem.design.limit / _BYTES_A_CURVE / (len(p.rows) + len(q.rows))
    if (curves := _curves(p, q, min(q.size / ROWS_A_COEFFICIENT - d, MOST_COLUMNS, room))) is None:
        return None
    P, Q = joined([p.rows, curves[: len(p.rows)]], axis=1), joined([q.rows, curves[len(p.rows) :]], axis=1)
    a, u, y = p.masses, part.q.masses[b > 0], y[b > 0]
    w = (u + q.masses) / 2  # half of it as given, since the reweighted denominator may be worth few rows
    mean, centred, usual = w @ Q, y - w @ y, np.append(problem.spread**2, np.full(curves.shape[1], _TINY))
    covariance, pull = scatter(Q, w, mean), w * centred @ Q
    line, root = (inverse_root(covariance[own, own], usual[own])[0] for own in (slice(d), slice(None)))
    about_a_line = np.sqrt(max(w @ centred**2 - np.sum((pull[:d] @ line) ** 2), 0))
    slope, tilt = root @ (pull @ root), root @ ((a @ P - u @ Q) @ root)
    weights, residuals = u + w * (Q @ tilt - mean @ tilt), centred - Q @ slope + mean @ slope
    # A fit hides the noise of its heaviest rows, so they get back their leverage's worth of the typical noise.
    leverage = w / q.counts * (1 + squared_lengths(Q, mean, root))
    typical = q.counts @ residuals**2 / (q.counts @ (1 - leverage))
    moves = [0 * part.p.masses, 0 * b]
    moves[0][part.p.masses > 0] = a * (P @ slope - a @ P @ slope)
    moves[1][b > 0] = weights * np.copysign(np.sqrt(residuals**2 + leverage * typical), residuals)
    return _Corrected(float(weights @ y), moves, _outside(p, q) * about_a_line)


def _outside(p: Sample, q: Sample) -> float:
    """The largest share of the numerator that lies past the denominator's range in one feature."""
    low, high = q.rows.min(axis=0), q.rows.max(axis=0)
    passed = np.flatnonzero((p.rows.min(axis=0) < low) | (p.rows.max(axis=0) > high))
    return max((p.masses @ ((p.rows[:, k] < low[k]) | (p.rows[:, k] > high[k])) for k in passed), default=0.0)


def _curves(p: Sample, q: Sample, most: float) -> Array | None:
    """Each column's square, and a broken line in its normal scores, which far values cannot stretch; `most` in all."""
    masses, found = np.append(p.masses, q.masses) / 2, []
    shaped = np.flatnonzero(~two_valued(p.rows, q.rows)[0])
    for k in with_progress(shaped if len(shaped) <= most else [], "shapes"):
        values, which = np.unique(np.append(p.rows[:, k], q.rows[:, k]), return_inverse=True)
        shares = np.bincount(which, masses)
        z = ndtri((np.cumsum(shares) - shares / 2).clip(_TINY, 1 - _TINY))
        square = ((values - shares @ values) / np.ptp(values)) ** 2
        terms = [square, z, *(np.maximum(z - knot, 0) for knot in _KNOTS)]
        found += [term[which] for term in terms[: int(most / len(shaped))]]
    return np.column_stack(found) if found else None
