"""Choose ν. Trim only on evidence of outliers; then fit, read the best ν off that fit, and repeat until it stays.

The trimmed objective cannot choose ν, since it only ever prefers the outliers. Goodness of fit can.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._utils import Array, Mask, sampled_rows
from ..errors import DREError, UnboundedError
from ..methods import Options
from ..objective import Sample
from ..problems import TrimmedProblem
from ..results import NuCurve, Outliers, Solution
from ..solving import certified
from ..tables import Reason
from ..tuning import (
    BINS,
    EVIDENCE,
    FEW,
    LEAST_SHARE,
    MISFIT_LIMIT,
    MOST_FITS,
    PRICE,
    ROWS_A_COEFFICIENT,
    SAMPLED,
)
from .cross_validation import held_out_scores, pilot, rough_fit
from .misfit import Comparison
from .overlap import on_shared_rows

_NU_STEPS = 1e9  # ν is a multiple of 1/this: coarser than the rounding in a sum, and finer than a row's mass


class Trimming(NamedTuple):
    """The fit at the chosen ν, the evidence, and the outliers that nothing can be reweighted to."""

    fit: Solution
    outliers: Outliers
    curve: NuCurve
    beyond: Mask


def choose_nu(
    problem: TrimmedProblem, partial_overlap: bool = False, known: Trimming | None = None
) -> Trimming:
    """With `partial_overlap`, on any face that the samples share. Outliers may be `known` from simpler features."""
    problem, whole = on_shared_rows(problem.replace(nu=1.0), partial_overlap)
    direction = whole.delta if isinstance(whole, Solution) else rough_fit(pilot(problem))
    scores, outliers = _evidence(problem, direction)
    untrimmed, nobody = _curve(scores), np.zeros(len(problem.a), dtype=bool)
    nu = _best(untrimmed) if outliers.found else 1.0
    if known and known.curve.chosen < 1:  # a flexible fit bends towards outliers, which hides them
        outliers, nu = known.outliers, known.curve.chosen
    if nu < 1:
        fit, scores = _settled(problem, nu, scores)
        curve = replace(_curve(scores), chosen=fit.problem.rules[0].nu)
        outliers = outliers._replace(mends=curve.fits or untrimmed.misfit[-1] > PRICE * curve.least_misfit)
        if outliers.found and curve.chosen < 1:
            # A few rows past the denominator are only its sample's tail, if weights can still reach their mean.
            apart = 1 - curve.covered > (1 - curve.chosen) / 2 or isinstance(whole, UnboundedError)
            return Trimming(fit, outliers, _checked(fit, curve), scores.beyond & fit.trimmed & apart)
    if isinstance(whole, UnboundedError):
        raise whole
    return Trimming(whole, outliers._replace(mends=False), _checked(whole, untrimmed), nobody)


def _evidence(problem: TrimmedProblem, delta: Array) -> tuple[Comparison, Outliers]:
    """A fit pushes down the denominator's highest rows. Unless it rests on very many, folds have to confirm it."""
    worth, plenty = problem.q.effective_size(problem.tilted(delta).u), ROWS_A_COEFFICIENT**2
    for kept in (None, problem.a):
        scores = _compared(problem, delta, kept)
        outliers = Outliers(scores.has_gap(), scores.excess(), scores.shortfall())
        if not (outliers.found and _are_few(worth, plenty, problem)):
            break
    return scores, outliers


def _are_few(rows: float, each: int, problem: TrimmedProblem) -> bool:
    return rows < each * (len(problem.design.encoder.indicators) - 1)  # the columns, before any basis


def _settled(problem: TrimmedProblem, nu: float, scores: Comparison) -> tuple[Solution, Comparison]:
    """Alternate between a fit and the ν that it points to. If that never settles, take the least misfit."""
    tried: dict[float, tuple[float, Solution, Comparison]] = {}
    start = _from_a_part(problem, nu, scores)
    if start is not None and start.any():
        nu = _best(_curve(scores := _compared(problem, start, None)))
    is_wide = _are_few(min(problem.p.size, problem.q.size), ROWS_A_COEFFICIENT, problem)
    for _ in range(MOST_FITS):
        try:
            fit = certified(problem.replace(nu=nu), options=Options(start=start, progress=False))
        except UnboundedError as error:  # some outliers are still in, and its direction points at them
            covered = _compared(problem, error.direction, None).covered
            if (nu := _rounded_down(min(nu - 1 / BINS, covered))) < LEAST_SHARE:
                raise
            continue
        if (start := fit.delta).any():
            scores = _compared(problem, fit.delta, fit.weights if is_wide else None)
        best = _best(_curve(scores))
        # Stop only at or below the reading: one far outlier too many spoils a fit, one row too few does not.
        if 0 <= best - nu < 1 / BINS / 2:
            return fit, scores
        tried[nu] = scores.misfit(np.array([nu]))[0] if nu <= scores.covered else np.inf, fit, scores
        if (nu := best) in tried:
            break
    if not tried:
        return certified(problem.replace(nu=nu)), scores
    return min(reversed(tried.values()), key=lambda each: each[0])[1:]


def _from_a_part(problem: TrimmedProblem, nu: float, scores: Comparison) -> Array | None:
    """δ as it settles on a part of a very long table, which saves most of the fits to the whole."""
    size = FEW * SAMPLED
    if min(np.count_nonzero(problem.a), np.count_nonzero(problem.b)) > FEW * size:
        part = problem.reordered(*(sampled_rows(each.rows, each.masses, size) for each in problem.pair))
        with suppress(DREError):
            return _settled(part, nu, scores)[0].delta
    return None


def _compared(problem: TrimmedProblem, delta: Array, kept: Array | None) -> Comparison:
    """Out of sample, if the rows to train on are given as `kept`, and are enough to fold."""
    scores = problem.P @ delta, problem.Q @ delta
    if kept is not None and min(np.count_nonzero(kept), np.count_nonzero(problem.b)) >= ROWS_A_COEFFICIENT:
        with suppress(DREError):
            scores = held_out_scores(problem, delta, kept)
    return Comparison(replace(problem.p, rows=scores[0]), replace(problem.q, rows=scores[1]))


def _curve(scores: Comparison) -> NuCurve:
    """The misfit from half of what the denominator covers up to 1, and more finely around its least."""
    covered = max(scores.covered, LEAST_SHARE)
    coarse = np.linspace(max(covered / 2, LEAST_SHARE), covered, BINS // 2 + 1)
    fine = coarse[scores.misfit(coarse).argmin()] + np.linspace(-1, 1, BINS // 5 + 1) / BINS
    above = np.linspace(covered, 1, int(BINS * (1 - covered)) + 2)
    grid = np.unique(np.concatenate([coarse, fine[fine < covered], above]))
    curve = NuCurve(grid, scores.misfit(grid), scores.covered, chosen=1.0, fits=False)
    return replace(curve, fits=scores.covered >= LEAST_SHARE and curve.least_misfit <= MISFIT_LIMIT)


def _best(curve: NuCurve) -> float:
    """Among the shares that the denominator covers. If it hardly covers any, there is nothing to compare."""
    if curve.covered < LEAST_SHARE:
        return 1.0
    costs = curve.misfit / max(curve.least_misfit, 1) - PRICE * curve.nu / curve.covered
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
    for j in np.argsort(-np.abs(np.log(of_p / of_q)))[:FEW]:
        sign = (
            1 if p.masses @ p.rows[:, j] >= q.masses @ q.rows[:, j] else -1
        )  # a comparison tilts upwards only
        alone = Comparison(*(replace(each, rows=sign * each.rows[:, j]) for each in (p, q)))
        if alone.misfit(np.ones(1))[0] > EVIDENCE * MISFIT_LIMIT:
            return replace(curve, fits=False, unmatched=problem.feature_names[j])
    return curve


def _heavy_part(sample: Sample, weights: Array) -> Sample:
    heavy = weights * (weights > weights.max() / _NU_STEPS)
    return sample.reweighted(weights).take(sampled_rows(sample.rows, heavy, SAMPLED))


def as_trimming(chosen: Trimming) -> Trimming:
    """If trimming would remove all the far rows, let it: the problem is then the paper's, and the proof covers that."""
    fit = chosen.fit
    problem, support = cast(TrimmedProblem, fit.problem), fit.problem.support
    far = support.mask(0, len(problem.a), Reason.FAR)
    others = tuple(group for group in support.left_out if group.reason is not Reason.FAR)
    if not far.any() or support.mask(1, len(problem.b), Reason.FAR).any() or not fit.delta.any():
        return chosen
    if (problem.P[far] @ fit.delta).min() <= fit.threshold + fit.certificate.log_normaliser:
        return chosen
    whole = problem.on_support(replace(support, left_out=others))
    nu = _rounded_down(problem.nu * float(whole.a[~far].sum()))
    with suppress(DREError):
        trimmed = certified(whole.replace(nu=nu), options=Options(start=fit.delta, progress=False))
        if trimmed.trimmed[far].all():  # a penalty weighs more against a smaller share
            curve = _curve(_compared(whole, fit.delta, None))
            curve = replace(curve, chosen=nu, fits=chosen.curve.fits, unmatched=chosen.curve.unmatched)
            return chosen._replace(fit=trimmed, curve=curve)
    return chosen


def _rounded_down(nu: float) -> float:
    """So that the rounding in a sum of masses keeps no sliver of an outlier."""
    return math.floor(nu * _NU_STEPS + 0.01) / _NU_STEPS
