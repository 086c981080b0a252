"""Choose ν: fit, read the best ν off that fit's scores, and repeat until it stays put.

The trimmed objective cannot choose ν, since it only ever prefers the outliers. Goodness of fit can.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from .._utils import Array, Mask
from ..errors import DREError, UnboundedError
from ..problems import TrimmedProblem, tilt
from ..results import MISFIT_LIMIT, NuCurve, Solution
from ..solvers import Options
from ..solving import certified
from ..tables import FAR_OUT
from .cross_validation import held_out_scores
from .misfit import Misfit
from .overlap import on_shared_face

LEAST_NU = 0.2
_MOST_FITS = 8
_MANY_ROWS, _STRIDE = 200_000, 17
_MOST_ROWS, _MOST_FEATURES = 5000, 30  # for the check of single features
_ROWS_A_COLUMN, _LEAST_ROWS = 10, 15  # for scores to be taken out of sample
_SETTLED = 0.003  # a change in ν that is not worth another fit
_ROUNDING = 1e-10  # in a sum of masses
_NU_STEPS = 1e9  # ν is a multiple of 1/this: coarser than that rounding, and finer than a row's mass
_NO_WEIGHT = 1e-12  # relative to the largest
_ON_THE_EDGE = 1e-9  # a lead over the denominator, in spreads
_CAUTIOUS_FITS = 3
_PRICE = 10.0  # in misfit, of trimming everything; in a small sample the curve alone is too flat to trust
_EVIDENCE, _EVIDENCE_A_SHARE = (
    1.5,
    60,
)  # the fall in misfit that refutes the untrimmed fit; more, to trim more
_AMPLE = 5.5  # for any share
_COLLAPSED = 6  # a ratio of effective sample sizes
_MENDS = 20  # the factor by which trimming has to cut a misfit that it cannot remove
_WORTH_TRIMMING = 0.3  # the fall in misfit that justifies trimming rows that the denominator covers


def choose_nu(problem: TrimmedProblem, partial_overlap: bool = False, flexible: bool = False) -> Solution:
    """The fit at the chosen ν, with its curve; with `partial_overlap`, on any face that the samples share.

    `flexible` says that a basis is going to be fitted to the rows that are kept.
    """
    return _Search(problem, partial_overlap, flexible).on_evidence()


def _checked(solution: Solution) -> Solution:
    curve = cast(NuCurve, solution.nu_curve)
    shrunk_basis = solution.problem.design.basis is not None and solution.problem.penalty is not None
    if curve.fits and not shrunk_basis and (feature := _unmatched_feature(solution)):
        return replace(solution, nu_curve=replace(curve, fits=False, unmatched=feature))
    return solution


def as_trimming(solution: Solution) -> Solution:
    """If trimming would remove all the gross errors that were screened out, let it: the proof then covers that too."""
    problem, curve = cast(TrimmedProblem, solution.problem), solution.nu_curve
    far = [group for group in problem.design.support.left_out if group.reason == FAR_OUT]
    if not far or any(group.sample for group in far) or problem.design.support.regions or curve is None:
        return solution
    rows = np.concatenate([group.rows for group in far])
    if (
        not solution.delta.any()
        or (problem.P[rows] @ solution.delta).min()
        <= solution.threshold + solution.certificate.log_normaliser
    ):
        return solution
    whole = problem.with_far_rows()
    share = float(whole.a[problem.a > 0].sum())
    nu = _rounded_down(problem.nu * share)
    try:
        trimmed = certified(whole.replace(nu=nu), options=Options(start=solution.delta, progress=False))
    except DREError:
        return solution
    if not trimmed.trimmed[rows].all():  # a penalty weighs more against a smaller share
        return solution
    read = _Search(whole).read(solution.delta, share)[0]
    return replace(trimmed, nu_curve=replace(read, chosen=nu, fits=curve.fits, unmatched=curve.unmatched))


def _unmatched_feature(solution: Solution) -> str | None:
    """A feature whose distribution reweighting fails to match. The scores hide it if its δ is near 0."""
    problem, u = solution.problem, tilt(solution.problem.Q @ solution.delta, solution.problem.b)[1]
    p, q = (np.flatnonzero(w > _NO_WEIGHT * w.max()) for w in (solution.weights, u))
    p, q = p[:: len(p) // _MOST_ROWS + 1], q[:: len(q) // _MOST_ROWS + 1]
    a, b = solution.weights[p] / solution.weights[p].sum(), u[q] / u[q].sum()
    counts, misfits = [k[rows] for k, rows in zip(problem.counts, (p, q), strict=True)], []
    P, Q = (np.asarray(X[rows][:, :_MOST_FEATURES]) for X, rows in [(problem.P, p), (problem.Q, q)])
    for j in range(P.shape[1]):
        top, bottom = P[:, j], Q[:, j]
        sign = 1 if a @ top >= b @ bottom else -1  # Misfit tilts upwards only
        misfits.append(Misfit(sign * top, sign * bottom, a, b, counts)(np.ones(1))[0])
    return problem.feature_names[int(np.argmax(misfits))] if max(misfits) > 3 * MISFIT_LIMIT else None


class _Search:
    """The fits so far, by their ν."""

    def __init__(
        self, problem: TrimmedProblem, partial_overlap: bool = False, flexible: bool = False
    ) -> None:
        # A basis bends towards any row beyond the denominator's reach, and a better fit there is no evidence.
        self.flexible = flexible or problem.design.basis is not None
        self.original = problem if partial_overlap else None
        self.problem, self.counts = problem, problem.counts
        self.fits: dict[float, Solution] = {}
        self.connected = 1.0  # of the untrimmed fit

    def on_evidence(self) -> Solution:
        """Keep everything, unless that is refuted and trimming mends it."""
        best = _checked(self._settle())
        whole, curve = self.fits.get(1.0), cast(NuCurve, best.nu_curve)
        if whole is None or curve.chosen == 1:
            return best
        untrimmed = cast(NuCurve, whole.nu_curve)
        mended = curve.fits or untrimmed.misfit[-1] > _MENDS * max(curve.least_misfit, MISFIT_LIMIT)
        gain = untrimmed.misfit[-1] - np.interp(curve.chosen, curve.nu, curve.misfit)
        refuted = gain > min(_EVIDENCE + _EVIDENCE_A_SHARE * (1 - curve.chosen), _AMPLE)
        # A fit that rests on a few denominator rows is too noisy to be refuted.
        collapsed = self._worth(best) > _COLLAPSED * self._worth(whole)
        if (
            self.connected < 1
            or (self.flexible and untrimmed.covered < 1)
            or collapsed
            or (mended and refuted)
        ):
            return best
        return _checked(replace(whole, nu_curve=replace(untrimmed, fits=untrimmed.fits or curve.fits)))

    def _settle(self) -> Solution:
        """Alternate between a fit and the ν that it points to. If that never settles, take the least misfit."""
        problem, fits = self.problem, self.fits
        beyond = np.zeros(len(problem.a), dtype=bool)  # rows past the denominator along some ray
        direction = problem.a @ problem.P - problem.b @ problem.Q
        (nu, start), ceiling = self._first_guess(), 1.0
        misfits: dict[float, float] = {}
        while len(fits) < _MOST_FITS and nu not in fits:
            try:
                solution = certified(
                    self.problem.replace(nu=nu), options=Options(start=start, progress=False)
                )
            except UnboundedError as error:
                if self.original and (shared := on_shared_face(problem, self.original, error.direction)):
                    self.problem, self.counts, self.fits, self.connected = shared, shared.counts, {}, 1.0
                    return self._settle()
                beyond |= _escaping_rows(problem, error.direction, beyond)
                ceiling = float(problem.a[~beyond].sum())
                if not _is_lower(ceiling, nu):
                    raise
                nu = _rounded_down(ceiling)
                continue
            start = solution.delta if nu < 1 else None  # outliers may have thrown the untrimmed fit far off
            if solution.delta.any():
                direction = solution.delta
            curve, misfit = self.read(direction, ceiling, _honest_scores(solution))
            fits[nu] = replace(solution, nu_curve=replace(curve, chosen=nu))
            if nu == 1:
                self.connected = misfit.connected
                if not self._calls_for_trimming(fits[nu], curve, misfit):
                    return fits[nu]
            # Stop only at or below the reading: one far outlier too many spoils a fit, one row too few does not.
            if -_ROUNDING <= curve.chosen - nu <= _SETTLED:
                return fits[nu]
            misfits[nu] = misfit(np.array([nu]))[0] if nu <= curve.covered + _ROUNDING else np.inf
            # A fit that kept rows beyond the denominator points at them, and says little about the other rows.
            # So drop the isolated ones first, then the rest of them, before trusting the curve.
            cautious = [share for share in (misfit.connected, curve.covered) if _is_lower(share, nu)]
            nu = _rounded_down(cautious[0] if cautious and len(fits) <= _CAUTIOUS_FITS else curve.chosen)
        return fits[min(reversed(misfits), key=misfits.__getitem__)]

    def _calls_for_trimming(self, whole: Solution, curve: NuCurve, misfit: Misfit) -> bool:
        """Whether the untrimmed fit is in doubt, and trimming would move it by more than its noise."""
        if self.flexible and curve.covered < 1:
            return True
        gain = curve.misfit[-1] - misfit(np.array([curve.chosen]))[0]
        strained = curve.covered < 1 and self._worth(whole) < self.counts[1].sum() / _COLLAPSED
        return bool(
            misfit.change(curve.chosen) > 1 and (gain > _EVIDENCE or misfit.connected < 1 or strained)
        )

    def _worth(self, fit: Solution) -> float:
        return self.problem.effective_rows(self.problem.tilted(fit.delta)[1], 1)

    def _first_guess(self) -> tuple[float, Array | None]:
        """ν and δ from a part of a long table, if even that calls for trimming."""
        problem = self.problem
        if min(len(problem.a), len(problem.b)) >= _MANY_ROWS and not (
            problem.design.counted or problem.program.is_sparse
        ):
            with suppress(DREError):
                part = _Search(
                    problem.on_rows(*(np.arange(len(w)) % _STRIDE == 0 for w in (problem.a, problem.b)))
                )
                if (found := part.on_evidence()).problem.program.trims:
                    return _rounded_down(self.read(found.delta, 1.0)[0].chosen), found.delta
        return 1.0, None

    def read(
        self, direction: Array, ceiling: float, scores: tuple[Array, Array] | None = None
    ) -> tuple[NuCurve, Misfit]:
        problem = self.problem
        p, q = scores or (problem.P @ direction, problem.Q @ direction)
        misfit = Misfit(p, q, problem.a, problem.b, self.counts)
        covered = min(misfit.covered, ceiling)
        if covered < LEAST_NU:  # the samples hardly overlap, so there is nothing to compare
            grid = np.linspace(LEAST_NU, 1, 81)
            return NuCurve(grid, misfit(grid), ceiling, ceiling, fits=False), misfit
        coarse = np.linspace(max(covered / 2, LEAST_NU), covered, 51)
        fine = coarse[misfit(coarse).argmin()] + np.linspace(-0.01, 0.01, 21)
        above = np.linspace(covered, 1, int(100 * (1 - covered)) + 2)
        grid = np.unique(np.concatenate([coarse, fine[fine < covered], above]))
        values = misfit(grid)
        allowed = values[grid <= covered]
        fits = bool(allowed.min() <= MISFIT_LIMIT)
        # If nothing fits, the model is at fault, and a small gain is no reason to throw rows away.
        best = np.argmin(allowed - _PRICE * grid[: len(allowed)] / covered)
        enough = allowed[best] + _WORTH_TRIMMING if fits else 2 * allowed[best]
        chosen = covered if allowed[-1] <= enough else float(grid[best])
        return NuCurve(grid, values, covered, chosen, fits), misfit


def _honest_scores(solution: Solution) -> tuple[Array, Array] | None:
    """With few rows for the columns, a fit pushes its own rows apart, and the numerator's then look like outliers."""
    problem, design = solution.problem, solution.problem.design
    rows = min(problem.counts[0] @ (solution.weights > 0), problem.counts[1].sum())
    columns = len(design.encoder.indicators) - len(design.categories)  # before any basis
    is_wide = _LEAST_ROWS <= rows < _ROWS_A_COLUMN * (columns - 1)
    if is_wide and problem.penalty is not None and solution.delta.any():
        with suppress(DREError):
            return held_out_scores(solution)
    return None


def _is_lower(share: float, nu: float) -> bool:
    return LEAST_NU <= share < nu - _ROUNDING


def _escaping_rows(problem: TrimmedProblem, ray: Array, known: Mask) -> Mask:
    """The rows past every denominator row along a ray; only the isolated ones, if there are new such."""
    reach = (problem.Q @ ray)[problem.b > 0]
    lead = problem.P @ ray - reach.max() - _ON_THE_EDGE * np.abs(ray) @ problem.spread
    isolated = (lead > np.ptp(reach)) & (problem.a > 0)
    return isolated if (isolated & ~known).any() else lead > 0


def _rounded_down(nu: float) -> float:
    """So that the rounding in a sum of masses keeps no sliver of an outlier."""
    return math.floor(nu * _NU_STEPS + 0.01) / _NU_STEPS
