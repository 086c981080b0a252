"""Choose ν. Trim only on evidence of outliers; then fit, read the best ν off that fit, and repeat until it stays.

The trimmed objective cannot choose ν, since it only ever prefers the outliers. Goodness of fit can.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.special import ndtri_exp

from .. import tuning
from .._utils import Array, reach, with_progress
from ..errors import DREError, UnboundedError
from ..losses.curves import logistic, softplus
from ..methods import Options
from ..objective import Sample
from ..problems import TrimmedProblem
from ..results import Decisions, NuCurve, Outliers, Solution
from ..solving import certified
from ..tables import LeftOut, Reason
from .cross_validation import pilot, rough_fit
from .regions import Tally, in_order, on_shared_rows

_TIED = 1e-9  # scores this close, in standard deviations, differ by rounding
_NEWTON_STEPS, _SETTLED = 25, 1e-2  # the latter in deviance
_SLOPES = np.append(0, np.geomspace(0.01, 30, tuning.BINS))  # of a tilt, whose mean is interpolated
_EVEN = np.linspace(0, 1, tuning.BINS // 2)
_NU_STEPS = 1e9  # ν is a multiple of 1/this: coarser than the rounding in a sum, and finer than a row's mass


class _Sorted:
    """One sample's scores in rising order, with running sums of their mass, their value and their noise."""

    def __init__(self, scores: Array, masses: Array, counts: Array) -> None:
        scores, masses, counts = in_order(scores, masses, counts)
        self.scores, self.counts = scores, counts
        self.sums = np.zeros((3, len(scores) + 1))
        for row, values in zip(self.sums, (masses, masses * scores, masses**2 / counts), strict=True):
            np.cumsum(values, out=row[1:])

    def quantiles(self, shares: Array) -> Array:
        return self.scores[np.searchsorted(self.sums[0, 1:-1], shares - _TIED)]

    def thinned(self) -> tuple[Array, Array]:
        """Scores and counts in which a long sample's highest rows stay single, and lower ones stand for more."""
        if (n := len(self.scores)) <= tuning.SAMPLED:
            return self.scores, self.counts
        starts = np.unique(n - np.geomspace(1, n, tuning.SAMPLED).round().astype(int))
        return self.scores[starts], np.add.reduceat(self.counts, starts)

    def binned(self, tops: Array) -> Array:
        """The three sums within each bin."""
        return np.diff(self.sums[:, np.searchsorted(self.scores, tops + _TIED, side="right")], prepend=0)


class _Comparison:
    """Two samples of scores, in standard units of the denominator's.

    `beyond` marks the numerator's rows that score above all of those, and `covered` is the share within their `reach`.
    """

    def __init__(self, top: Sample, bottom: Sample) -> None:
        p_scores, a, b = top.rows, top.masses, bottom.masses
        q_scores = np.where(b > 0, bottom.rows, 0)  # a row that is left out may overflow
        centre = b @ q_scores
        unit = np.sqrt(b @ (q_scores - centre) ** 2) or np.abs(p_scores[a > 0] - centre).max() or 1.0
        p_scores = (p_scores - centre) / unit
        self._p = p = _Sorted(p_scores, a, top.counts)
        self._q = q = _Sorted((q_scores - centre) / unit, b, bottom.counts)
        self._reach = reach(q.scores, q.counts) + _TIED
        self.covered = 1.0 if p.scores[-1] <= self._reach else float(a @ (p_scores <= self._reach))
        self.beyond = (a > 0) & (p_scores > q.scores[-1] + _TIED)

        # The denominator in bins that narrow to single rows at the top, where the ratio is large.
        narrowing = bottom.size ** (_EVEN - 1)
        tops = _distinct(q.quantiles(1 - np.append(narrowing, _EVEN)))
        self._q_mass, total, self._q_square = q.binned(tops)
        self._q_mean, self._p_below = total / self._q_mass, np.cumsum(p.binned(tops)[0])
        self._tilted_means = self._tilted(_SLOPES) @ self._q_mean

    def misfit(self, nu: Array) -> Array:
        """For each ν, the Anderson-Darling distance from the kept rows to the denominator, tilted to their mean.

        It is in units of its sampling variance, so it is below about 1 where the model holds.
        """
        mass, total, square = self._p.sums
        mean, kept_square = np.interp(nu, mass, total) / nu, (np.interp(nu, mass, square) / nu**2)[:, None]
        u = self._tilted(np.interp(mean, self._tilted_means, _SLOPES))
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

    def has_gap(self, least: float) -> bool:
        """Whether a gap sets apart some of the numerator's highest scores, with none of the denominator's."""
        p, q = self._p, self._q
        if p.scores[-1] <= q.scores[-1]:
            return False
        scores, counts = map(np.append, p.thinned(), q.thinned())
        tally = Tally(np.round(scores / _TIED) * _TIED, counts)
        gaps = tally.gaps(tuning.FALSE_ALARM / 2, least) if len(tally.values) > 2 else ()
        return any(sign > 0 and cut > q.scores[-1] for sign, cut, _ in gaps)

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
        p, q, shares = self._p, self._q, np.linspace(0, 1, tuning.BINS + 1)[1:]
        tops = _distinct(np.append(p.quantiles(shares), q.quantiles(shares)))
        # Scaled to its effective size, a weighted sample counts like a plain one.
        of_p, of_q = (each.binned(tops) / each.sums[2, -1] ** np.array([[1], [1], [2]]) for each in (p, q))
        (rows, totals, squares), seen = of_p + of_q, of_q[0]
        scores = (totals / rows).clip(-tuning.BINS, tuning.BINS)
        above = tops > np.append(p.quantiles(1 - np.array(tuning.CUTS)), q.scores[-1])[:, None] + _TIED
        terms = np.vstack([0 * scores, scores**2, above])
        deviances, slopes = _logistic(np.stack(np.broadcast_arrays(1, scores, terms), axis=2), seen, rows)
        (line, bend), steps = deviances[:2], deviances[2:]
        dispersion = (above @ squares + _TIED) / (above @ rows + _TIED)
        gains = (line - steps) / dispersion
        return float(np.sqrt(np.max(gains, where=(slopes[2:, 2] < 0) & (steps < bend), initial=0)))


def _distinct(scores: Array) -> Array:
    scores = np.sort(scores)
    return scores[np.diff(scores, append=np.inf) > 2 * _TIED]


def _logistic(designs: Array, seen: Array, rows: Array) -> tuple[Array, Array]:
    """The deviance and the coefficients of each design, for `seen` out of `rows` in every bin."""
    coefficients, across = np.zeros((len(designs), designs.shape[2], 1)), designs.transpose(0, 2, 1)
    for _ in range(_NEWTON_STEPS):
        chance = logistic(designs @ coefficients)
        gram = across @ (rows[:, None] * chance * (1 - chance) * designs)
        gram += _SETTLED**2 * np.eye(designs.shape[2])
        gradient = across @ (seen[:, None] - rows[:, None] * chance)
        step = np.linalg.solve(gram, gradient)
        coefficients += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        if np.sum(step * gradient, axis=1).max() < _SETTLED:
            break
    logits = (designs @ coefficients)[..., 0]
    return 2 * (softplus(logits) @ rows - logits @ seen), coefficients[..., 0]


def choose_nu(
    problem: TrimmedProblem, show: bool, partial_overlap: bool = False, known: Solution | None = None
) -> Solution:
    """With `partial_overlap`, on any face that the samples share. Outliers may be `known` from simpler features."""
    problem, size, start = problem.replace(nu=1.0), tuning.FEW * tuning.SAMPLED, None
    if min(np.count_nonzero(problem.a), np.count_nonzero(problem.b)) > tuning.FEW * size:
        # A part of a very long table points the way, which saves all fits to the whole but one.
        part = problem.reordered(*problem.sampled(size))
        with suppress(DREError):
            look = choose_nu(part, False, known=known)
            if look.problem.program.trims and (fit := _along(problem, look.delta, show, known)[0]):
                return fit
            start = look.delta
    problem, whole = on_shared_rows(problem, partial_overlap, start, show)
    direction = whole.delta if isinstance(whole, Solution) else rough_fit(pilot(problem))
    fit, outliers, curve = _along(problem, direction, show, known, isinstance(whole, UnboundedError))
    if fit:
        return fit
    if isinstance(whole, UnboundedError):
        raise whole
    return _decided(whole, outliers._replace(mends=False), curve, problem)


def _along(
    problem: TrimmedProblem, direction: Array, show: bool, known: Solution | None, unbounded: bool = False
) -> tuple[Solution | None, Outliers, NuCurve]:
    """The trimmed fit, if the scores along this direction call for one; and their evidence and their curve."""
    scores, outliers = _evidence(problem, direction)
    first = _curve(scores)
    nu = _best(first) if outliers.found else 1.0
    if known and known.problem.program.trims:  # a flexible fit bends towards outliers, which hides them
        outliers, nu = known.decisions.outliers or outliers, known.problem.rules[0].nu
    if nu == 1:
        return None, outliers, first
    fit, scores, curve = _settled(problem, nu, direction, show)
    outliers = outliers._replace(mends=curve.fits or first.misfit[-1] > tuning.PRICE * curve.least_misfit)
    if not outliers.found or curve.chosen == 1:
        return None, outliers, first
    # A few rows past the denominator are only its sample's tail, if weights can still reach their mean.
    are_apart = unbounded or 1 - curve.covered > (1 - curve.chosen) / 2
    if are_apart and (beyond := scores.beyond & fit.trimmed).any():
        problem = problem.without(LeftOut.of(0, beyond, Reason.BEYOND))
    return _decided(fit, outliers, curve, problem), outliers, first


def _decided(fit: Solution, outliers: Outliers, curve: NuCurve, bulk: TrimmedProblem) -> Solution:
    return replace(fit, decisions=Decisions(outliers, nu_curve=_checked(fit, curve), support=bulk.support))


def _evidence(problem: TrimmedProblem, delta: Array) -> tuple[_Comparison, Outliers]:
    """Each coefficient after the first can push one of the denominator's highest rows down, which fakes some."""
    worth, scores = problem.q.effective_size(problem.tilted(delta).u), _compared(problem, delta)
    faked = (len(problem.design.encoder.indicators) - 1) / np.sqrt(worth)
    excess, shortfall = (float(max(each - faked, 0)) for each in (scores.excess(), scores.shortfall()))
    # In the one place that is looked at, a narrower gap will do than in a column; unless the fit could make it.
    return scores, Outliers(scores.has_gap(max(np.sqrt(tuning.FAR), faked)), excess, shortfall)


def _settled(
    problem: TrimmedProblem, nu: float, delta: Array, show: bool
) -> tuple[Solution, _Comparison, NuCurve]:
    """Alternate between a fit and the ν that it points to. If that never settles, take the least misfit."""
    tried: dict[float, tuple[float, Solution, _Comparison, NuCurve]] = {}
    for left in with_progress(reversed(range(tuning.MOST_FITS)), "choosing ν", show=show):
        try:
            fit = certified(problem.replace(nu=nu), options=Options(start=delta, progress=show))
        except UnboundedError as error:  # its direction points at any outliers that are still in
            covered = _compared(problem, error.direction).covered
            nu = _rounded_down(min(nu - 1 / tuning.BINS, covered))
            if covered == 1 or nu < tuning.LEAST_SHARE or not (left or tried):
                raise
            continue
        delta = fit.delta if fit.delta.any() else delta
        curve = replace(_curve(scores := _compared(problem, delta)), chosen=nu)
        # One row too many does no harm, unless it lies beyond the denominator's reach.
        is_covered, best = nu <= scores.covered + _TIED / 100, _best(curve)
        if is_covered and abs(best - nu) < 1 / tuning.BINS / 2:
            return fit, scores, curve
        tried[nu] = scores.misfit(np.array([nu]))[0] if is_covered else np.inf, fit, scores, curve
        if (nu := best) in tried:
            break
    return min(reversed(tried.values()), key=lambda each: each[0])[1:]


def _compared(problem: TrimmedProblem, delta: Array) -> _Comparison:
    return _Comparison(*(replace(each, rows=each.rows @ delta) for each in problem.pair))


def _curve(scores: _Comparison) -> NuCurve:
    """The misfit from half of what the denominator covers up to 1, and more finely around its least."""
    covered = max(scores.covered, tuning.LEAST_SHARE)
    coarse = np.linspace(max(covered / 2, tuning.LEAST_SHARE), covered, tuning.BINS // 2 + 1)
    fine = coarse[scores.misfit(coarse).argmin()] + np.linspace(-1, 1, tuning.BINS // 5 + 1) / tuning.BINS
    above = np.linspace(covered, 1, int(tuning.BINS * (1 - covered)) + 2)
    grid = np.unique(np.concatenate([coarse, fine[fine < covered], above]))
    curve = NuCurve(grid, scores.misfit(grid), scores.covered, chosen=1.0, fits=False)
    return replace(curve, fits=covered == scores.covered and curve.least_misfit <= tuning.MISFIT_LIMIT)


def _best(curve: NuCurve) -> float:
    """Among the shares that the denominator covers. If it hardly covers any, there is nothing to compare."""
    if curve.covered < tuning.LEAST_SHARE:
        return 1.0
    costs = curve.misfit / max(curve.least_misfit, 1) - tuning.PRICE * curve.nu / curve.covered
    return _rounded_down(curve.nu[costs[curve.nu <= curve.covered].argmin()])


def _checked(fit: Solution, curve: NuCurve) -> NuCurve:
    """With any feature whose distribution reweighting fails to match. The scores hide it if its δ is near 0."""
    problem = fit.problem
    if not curve.fits or (problem.design.basis is not None and problem.penalty is not None):
        return curve
    p, q = _heavy_part(problem.p, fit.weights), _heavy_part(problem.q, problem.tilted(fit.delta).u)
    with np.errstate(over="ignore"):
        of_p, of_q = (each.variances + problem.spread**2 / _NU_STEPS for each in (p, q))
    # Their means are matched, so those whose variances differ most are the suspects.
    for j in np.argsort(-np.abs(np.log(of_p / of_q)))[:2]:
        # A comparison tilts upwards only.
        sign = 1 if p.masses @ p.rows[:, j] >= q.masses @ q.rows[:, j] else -1
        alone = _Comparison(*(replace(each, rows=sign * each.rows[:, j]) for each in (p, q)))
        if alone.misfit(np.ones(1))[0] > tuning.EVIDENCE * tuning.MISFIT_LIMIT:
            return replace(curve, fits=False, unmatched=problem.feature_names[j])
    return curve


def _heavy_part(sample: Sample, weights: Array) -> Sample:
    heavy = weights > weights.max() / _NU_STEPS
    return sample.reweighted(weights).take(sample.sampled(tuning.SAMPLED, heavy))


def as_trimming(fit: Solution) -> Solution:
    """If trimming would remove all the far rows, let it: the problem is then the paper's, and the proof covers that."""
    problem, support = cast(TrimmedProblem, fit.problem), fit.problem.support
    far = support.mask(0, len(problem.a), Reason.FAR)
    others = tuple(group for group in support.left_out if group.reason is not Reason.FAR)
    if not far.any() or support.mask(1, len(problem.b), Reason.FAR).any() or not fit.delta.any():
        return fit
    if (problem.P[far] @ fit.delta).min() <= fit.threshold + fit.certificate.log_normaliser:
        return fit
    whole = problem.on_support(replace(support, left_out=others))
    nu = _rounded_down(problem.nu * float(whole.a[~far].sum()))
    with suppress(DREError):
        trimmed = certified(whole.replace(nu=nu), options=Options(start=fit.delta, progress=False))
        if trimmed.trimmed[far].all():  # a penalty weighs more against a smaller share
            was, curve = cast(NuCurve, fit.nu_curve), _curve(_compared(whole, fit.delta))
            curve = replace(curve, chosen=nu, fits=was.fits, unmatched=was.unmatched)
            return replace(trimmed, decisions=replace(fit.decisions, nu_curve=curve))
    return fit


def _rounded_down(nu: float) -> float:
    """So that the rounding in a sum of masses keeps no sliver of an outlier."""
    return math.floor(nu * _NU_STEPS + 0.01) / _NU_STEPS
