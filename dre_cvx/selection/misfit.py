"""Both samples' scores along one direction: whether they show outliers, and how well each ν would fit."""

import numpy as np
from scipy.special import expit, ndtri_exp

from .._utils import Array, reach
from ..objective import Sample
from ..tuning import BINS, CUTS, FALSE_ALARM, FAR, SAMPLED
from .far_rows import Tally

_TIED = 1e-9  # scores this close, in standard deviations, differ by rounding
_NEWTON_STEPS, _SETTLED = 25, 1e-2  # the latter in deviance


class _Sorted:
    """One sample's scores in rising order, with running sums of their mass, their value and their noise."""

    def __init__(self, scores: Array, masses: Array, counts: Array) -> None:
        if masses.min() == 0:
            scores, masses, counts = (values[masses > 0] for values in (scores, masses, counts))
        if np.ptp(masses) == np.ptp(counts) == 0:  # then sorting the scores alone is many times faster
            scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            scores, masses, counts = scores[order], masses[order], counts[order]
        self.scores, self.counts = scores, counts
        self.sums = np.zeros((3, len(scores) + 1))
        for row, values in zip(self.sums, (masses, masses * scores, masses**2 / counts), strict=True):
            np.cumsum(values, out=row[1:])

    def quantiles(self, shares: Array) -> Array:
        return self.scores[np.searchsorted(self.sums[0, 1:-1], shares - _TIED)]

    def thinned(self) -> tuple[Array, Array]:
        """Scores and counts in which a long sample's highest rows stay single, and lower ones stand for more."""
        if len(self.scores) <= SAMPLED:
            return self.scores, self.counts
        starts = np.unique(len(self.scores) - np.geomspace(1, len(self.scores), SAMPLED).round().astype(int))
        return self.scores[starts], np.add.reduceat(self.counts, starts)

    def binned(self, tops: Array) -> Array:
        """The three sums within each bin."""
        return np.diff(self.sums[:, np.searchsorted(self.scores, tops + _TIED, side="right")], prepend=0)


class Comparison:
    """Two samples of scores, in standard units of the denominator's.

    `beyond` marks the numerator's rows that score above all of those, and `covered` is the share within their `reach`.
    """

    def __init__(self, top: Sample, bottom: Sample) -> None:
        p_scores, a, b = top.rows, top.masses, bottom.masses
        q_scores = np.where(b > 0, bottom.rows, 0)  # a row that is left out may overflow
        centre = b @ q_scores
        unit = np.sqrt(b @ (q_scores - centre) ** 2) or np.abs(p_scores[a > 0] - centre).max() or 1.0
        self._p = p = _Sorted((p_scores - centre) / unit, a, top.counts)
        self._q = q = _Sorted((q_scores - centre) / unit, b, bottom.counts)
        self._reach = reach(q.scores, q.counts) + _TIED
        within = (p_scores - centre) / unit <= self._reach
        self.covered = 1.0 if within[a > 0].all() else float(a @ within)
        self.beyond = (a > 0) & ((p_scores - centre) / unit > q.scores[-1] + _TIED)

        # The denominator in bins that narrow to single rows at the top, where the ratio is large.
        above = np.append(np.geomspace(1 / q.counts.sum(), 1, BINS // 2), np.linspace(0, 1, BINS // 2))
        tops = _distinct(q.quantiles(1 - above))
        self._q_mass, total, self._q_square = q.binned(tops)
        self._q_mean, self._p_below = total / self._q_mass, np.cumsum(p.binned(tops)[0])

    def misfit(self, nu: Array) -> Array:
        """For each ν, the Anderson-Darling distance from the kept rows to the denominator, tilted to their mean.

        It is in units of its sampling variance, so it is below about 1 where the model holds.
        """
        mass, total, square = self._p.sums
        mean, kept_square = np.interp(nu, mass, total) / nu, (np.interp(nu, mass, square) / nu**2)[:, None]
        slopes = np.append(0, np.geomspace(0.01, 30, BINS))
        u = self._tilted(np.interp(mean, self._tilted(slopes) @ self._q_mean, slopes))
        model, kept = np.cumsum(u, axis=1), np.minimum(self._p_below / nu[:, None], 1)
        pooled = (model + kept) / 2
        squares = np.cumsum(u**2 * (self._q_square / self._q_mass**2), axis=1)
        variance = pooled * (1 - pooled) * kept_square
        variance += squares * (1 - pooled) ** 2 + (squares[:, -1:] - squares) * pooled**2
        variance += kept_square**2 + self._q_square.sum() ** 2  # one row's worth, where nothing else varies
        steps = np.diff(pooled, axis=1, prepend=0, append=1)
        return np.sum((kept - model) ** 2 / variance * (steps[:, :-1] + steps[:, 1:]) / 2, axis=1)

    def _tilted(self, slopes: Array) -> Array:
        u = self._q_mass * np.exp(np.outer(slopes, self._q_mean - self._q_mean[-1]))
        return u / u.sum(axis=1, keepdims=True)

    def has_gap(self) -> bool:
        """Whether a gap sets apart some of the numerator's highest scores, with none of the denominator's."""
        p, q = self._p, self._q
        if p.scores[-1] <= q.scores[-1]:
            return False
        scores, counts = map(np.append, p.thinned(), q.thinned())
        tally = Tally(np.round(scores / _TIED) * _TIED, counts)
        # A narrower one will do, in the one place that is looked at.
        gaps = tally.gaps(FALSE_ALARM / 2, np.sqrt(FAR))
        return any(gap.sign > 0 and gap.cut > q.scores[-1] for gap in gaps)

    def excess(self) -> float:
        """How unlikely it is, in standard errors, that so many of the numerator's rows pass the denominator's reach.

        Little overlap moves or stretches a sample as a whole. So the reach is moved and stretched with the
        numerator's lower half, and each row still beyond it would have to be the numerator's by chance.
        """
        p, q = self._p, self._q
        (p_low, p_middle), (q_low, q_middle) = (each.quantiles(np.array([0.1, 0.5])) for each in (p, q))
        if min(p_middle - p_low, q_middle - q_low) <= _TIED:
            return 0.0
        cut = p_middle + (self._reach - q_middle) * (p_middle - p_low) / (q_middle - q_low)
        mass, _, square = p.binned(np.array([max(cut, self._reach), np.inf]))[:, 1]
        if mass <= _TIED:
            return 0.0
        chance = 1 / (1 + square / mass / q.sums[2, -1])  # that a pooled row is the numerator's
        return float(max(-ndtri_exp(mass**2 / square * np.log(chance)), 0))

    def shortfall(self) -> float:
        """By how many standard errors the denominator is short of rows above a cut, at the cut where it is most.

        Under the model, the chance that a pooled row is the denominator's is logistic in its score, however little
        the samples overlap. Outliers put a step in that curve, and this is the root of the likelihood ratio for one.
        It counts only if a step fits better than a bend, which is what a change of spread would give.
        """
        p, q, shares = self._p, self._q, np.linspace(0, 1, BINS + 1)[1:]
        tops = _distinct(np.append(p.quantiles(shares), q.quantiles(shares)))
        # Scaled to their effective sizes, weighted samples count like plain ones.
        sizes = [1 / each.sums[2, -1] for each in (p, q)]
        (top, top_sum, top_square), (seen, seen_sum, seen_square) = (
            each.binned(tops) * np.array([[n], [n], [n**2]]) for each, n in zip((p, q), sizes, strict=True)
        )
        rows = top + seen
        scores = ((top_sum + seen_sum) / rows).clip(-BINS, BINS)
        above = tops > np.append(p.quantiles(1 - np.array(CUTS)), q.scores[-1])[:, None] + _TIED
        terms = np.vstack([0 * scores, scores**2, above])
        deviances, slopes = _logistic(np.stack(np.broadcast_arrays(1, scores, terms), axis=2), seen, rows)
        (line, bend), steps = deviances[:2], deviances[2:]
        dispersion = (above @ (top_square + seen_square) + _TIED) / (above @ rows + _TIED)
        gains = (line - steps) / dispersion
        return float(np.sqrt(np.max(gains, where=(slopes[2:, 2] < 0) & (steps < bend), initial=0)))


def _distinct(scores: Array) -> Array:
    scores = np.sort(scores)
    return scores[np.diff(scores, append=np.inf) > 2 * _TIED]


def _logistic(designs: Array, seen: Array, rows: Array) -> tuple[Array, Array]:
    """The deviance and the coefficients of each design, for `seen` out of `rows` in every bin."""
    coefficients, across = np.zeros((len(designs), designs.shape[2], 1)), designs.transpose(0, 2, 1)
    for _ in range(_NEWTON_STEPS):
        chance = expit(designs @ coefficients)
        gram = across @ (rows[:, None] * chance * (1 - chance) * designs)
        gram += _SETTLED**2 * np.eye(designs.shape[2])
        gradient = across @ (seen[:, None] - rows[:, None] * chance)
        step = np.linalg.solve(gram, gradient)
        coefficients += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        if np.sum(step * gradient, axis=1).max() < _SETTLED:
            break
    logits = (designs @ coefficients)[..., 0]
    return 2 * (np.logaddexp(0, logits) @ rows - logits @ seen), coefficients[..., 0]
