"""A reweighted mean or an effect within one part of a population, with its noise.

Balanced means remove bias only from a linear outcome. A regression on curves of each column removes the rest.
"""

from dataclasses import replace
from typing import NamedTuple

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
_TIES = "Many rows tie on the threshold, and share their weight evenly here; other shares fit as well."
_UNBALANCED = "A penalty leaves the features unbalanced, and the interval ignores the bias from that."


class Mean(NamedTuple):
    """Its variance is that of the units' `totals`, and an `allowance` for a bias."""

    value: float
    totals: Array
    allowance: float = 0.0
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # which call for a warning too

    def error(self, sampling: Sampling) -> float:
        return float(np.sqrt(sampling.variance(self.totals) + self.allowance))


def part_mean(part: Part, y_p: Array, y_q: Array, sampling: Sampling, by_shape: bool) -> Mean:
    """The kept rows' mean of `y_p` less the reweighted mean of `y_q`; corrected `by_shape` if that matters."""
    y_p, y_q = y_p[part.rows[0]], y_q[part.rows[1]]
    if part.fit is None:
        value = float(part.p.masses @ y_p - part.q.masses @ y_q)
        return Mean(value, sampling.totals(_moves(part.p, y_p), -_moves(part.q, y_q)))
    at = Influence(part.fit, sampling)
    if not at.weights[0].any():
        raise ValueError("Every numerator row is trimmed, so there is no mean to take. Raise t0.")
    kept = at.problem.support.undecayed(at.weights[0], 0)
    value = float(kept @ y_p / kept.sum() - part.q.masses @ y_q)
    slope, totals = at.of_outcomes(_centred(at, 0, y_p), _centred(at, 1, y_q))
    notes, doubts = [_TIES] * bool(at.has_atom and y_p.any()), at.doubts() if part.share > _MINOR else []
    bias, allowance = float(slope @ at.step), np.nan if at.is_stuck else 0.0
    if at.undoes_ridge:
        notes.append("A regression on the features corrects it for the imbalance that a ridge leaves.")
        value += bias
    elif at.problem.penalty is not None:
        if bias**2 > sampling.variance(totals) / 4:
            doubts.append(f"{_UNBALANCED} Without it the estimate would be about {value + bias:.4g}.")
        else:
            notes.append(_UNBALANCED)
        by_shape = False
    if by_shape and (new := _corrected(part, y_p, y_q, sampling)):
        change, noise = new.value - value, sampling.variance(new.totals - totals)
        if change**2 > NOISE**2 * noise + _ROUNDING * part.q.masses @ y_q**2:
            notes.append("The weights leave some columns' shapes unbalanced, so a regression corrects it.")
            value, totals = new.value, new.totals
        else:  # it is within its noise, so the weighted mean stands, with an interval that allows for it
            allowance += max(sampling.variance(new.totals) - sampling.variance(totals), 0)
            allowance += max(change**2 - noise, 0)
        allowance += new.allowance
    return Mean(value, totals, allowance, tuple(notes), tuple(doubts))


def _moves(sample: Sample, y: Array) -> Array:
    """Each row's part of the error of its mean."""
    bessel = max(1 - 1 / sample.effective_size(), 0.5)
    return sample.masses * (y - sample.masses @ y) / np.sqrt(bessel)


def _centred(at: Influence, k: int, y: Array) -> Array:
    """About its weighted mean. The fit's weights include any ω, so that is divided out."""
    w, masses = at.sides[0].u if k else at.weights[0], at.problem.pair[k].masses
    undoing = np.divide(at.problem.undecayed[k].masses, masses, out=0 * masses, where=masses > 0)
    undoing *= w.sum() / (w @ undoing)
    return (y - np.average(y, weights=w * undoing)) * undoing


def _corrected(part: Part, y_p: Array, y: Array, sampling: Sampling) -> Mean | None:
    """With y − m(x) for each outcome, where m is a regression. None if no column has a shape, or rows for one."""
    assert part.fit is not None
    problem, b = part.fit.problem, part.fit.problem.undecayed[1].masses
    p, q, d = part.p.live, replace(part.q, masses=b).live, len(problem.spread)
    room = problem.design.limit / _BYTES_A_CURVE / (len(p.rows) + len(q.rows))
    if (curves := _curves(p, q, min(q.size / ROWS_A_COEFFICIENT - d, MOST_COLUMNS, room))) is None:
        return None
    P, Q = joined([p.rows, curves[: len(p.rows)]], axis=1), joined([q.rows, curves[len(p.rows) :]], axis=1)
    a, u, y, y_p = p.masses, part.q.masses[b > 0], y[b > 0], y_p[part.p.masses > 0]
    w = (u + q.masses) / 2  # half of it as given, since the reweighted denominator may be worth few rows
    mean, usual = w @ Q, np.append(problem.spread**2, np.full(curves.shape[1], _TINY))
    covariance, pull = scatter(Q, w, mean), w * (y - w @ y) @ Q
    line, root = (inverse_root(covariance[own, own], usual[own])[0] for own in (slice(d), slice(None)))
    slope, tilt = root @ (pull @ root), root @ ((a @ P - u @ Q) @ root)
    weights, residuals = u + w * (Q @ tilt - mean @ tilt), y - w @ y - Q @ slope + mean @ slope
    # A fit hides the noise of its heaviest rows, so they get back their leverage's worth of the typical noise.
    leverage = w / q.counts * (1 + squared_lengths(Q, mean, root))
    typical = q.counts @ residuals**2 / (q.counts @ (1 - leverage))
    residuals = np.copysign(np.sqrt(residuals**2 + leverage * typical), residuals)
    moves = _moves(p, y_p - P @ slope), -weights * residuals
    # The numerator's rows past the denominator's range may be off by the outcome's spread about a line.
    low, high = q.rows.min(axis=0), q.rows.max(axis=0)
    passed = np.flatnonzero((p.rows.min(axis=0) < low) | (p.rows.max(axis=0) > high))
    outside = max((a @ ((p.rows[:, k] < low[k]) | (p.rows[:, k] > high[k])) for k in passed), default=0)
    doubt = outside**2 * max(w @ (y - w @ y) ** 2 - np.sum((pull[:d] @ line) ** 2), 0)
    return Mean(float(a @ y_p - weights @ y), sampling.take((part.p.masses > 0, b > 0)).totals(*moves), doubt)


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
