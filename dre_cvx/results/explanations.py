"""Words for the two answers that surprise people: δ = 0, and no maximiser."""

from collections.abc import Iterable

import numpy as np

from .._utils import Array, listing
from ..errors import UnboundedError
from ..kkt import Ray
from ..methods import zero
from ..objective import kept_weights
from ..penalties import Separable
from ..problems import Problem
from .words import SAMPLES, on_levels

_NEGLIGIBLE = 1e-9  # in spreads: a difference of means, or a lead, that is 0


def why_zero(problem: Problem) -> str:
    """Say why δ = 0 is optimal, and which share, threshold or λ would change that."""
    opening, program, R = "δ = 0, so the ratio is 1 everywhere", problem.program, problem.program.R
    if not isinstance(R, Separable):
        return f"{opening}: no direction that your penalty and constraints allow improves the objective."
    if (np.abs(program.p.mean - program.q.mean) <= _NEGLIGIBLE * problem.spread).all():
        return f"{opening}: the samples have the same feature means, so no trimming or λ would change that."
    if R.kinks.any() and (multiple := zero.lambda_max(program, R, held=0 * R.kinks)):
        limit = multiple * getattr(problem.penalty, "lam", 1.0)
        reason = "the L1 penalty outweighs the difference between the samples' means"
        return f"{opening}: {reason}. A λ below λ_max = {limit:.4g} would change that."
    if (nu := program.share) is not None:
        reason = f"a share ν = {nu:.4g} of the numerator can be chosen to match the denominator's means"
        largest = f"{zero.nu_max(program):.4g}"
        remedy = "ν of 1" if largest == "1" else f"ν above {largest}"
    else:
        reason = "the rows to keep can be chosen to offset the difference between the samples' means"
        remedy = "larger share (a ν of 1 on both sides)" if program.rules[0].t0 is None else "t0 above 0"
    proviso = ", under a small enough λ," if R.kinks.any() else ""
    return f"{opening}: {reason}. A {remedy}{proviso} would change that."


def no_maximiser(problem: Problem, ray: Ray) -> UnboundedError:
    """The error for a checked ray: the cause, the columns at fault and the remedies."""
    R, sizes = problem.program.R, np.abs(ray.direction) * problem.spread
    columns = sorted(problem.moved_by(ray.direction).tolist(), key=lambda j: -sizes[j])
    names = listing([f"{problem.feature_names[j]!r} ({ray.direction[j]:+.3g})" for j in columns])
    cause, closers = _cause(problem, ray.direction, rounding=_NEGLIGIBLE * sizes.max())
    closers += ["drop those columns"] * (len(columns) < len(sizes))
    alone = separating_column(problem, columns) or separating_column(problem, range(len(sizes)))
    sentences = [
        "No maximiser exists.",
        "The problem is unbounded:" if ray.slope > 0 else "The supremum is not attained:",
        f"{cause} along {names}, so the objective rises for ever in that direction.",
        alone and f"Column {alone!r} alone separates the samples; if it labels or numbers the rows, drop it.",
        *on_levels(problem),
        "An L2 penalty on every column, as in penalty=dre.L2(0.01), always gives a maximiser.",
        "Or raise λ." if isinstance(R, Separable) and R.kinks.all() else "",
        f"To close just this direction, {'; or '.join(closers)}." * bool(closers),
    ]
    error = UnboundedError(" ".join(filter(None, sentences)), ray.direction, ray.slope)
    error.add_note("The error's .direction holds that direction.")
    return error


def _cause(problem: Problem, direction: Array, rounding: float) -> tuple[str, list[str]]:
    """Why the objective rises along the direction, and what would stop that.

    A row's lead is how far it lies past the farthest that the other sample's reweighted mean can reach.
    """
    leads, lowest = [], []
    for side in problem.program.without_weightless_rows().sides:
        v, other = side.sign * direction, side.reference
        own = side.rows @ v - side.divergence.far_slope(other.rows @ v, other.masses)
        leads.append(kept_weights(own, side.masses, side.nu) @ own)
        lowest.append(own.min())
    shares = " and ".join(name for name in problem.parameters if name.startswith("nu"))
    may_trim = bool(shares) and lowest[0] < -rounding
    closers = [f"lower {shares}, if the rows out there are outliers"] * bool(may_trim)
    ahead, behind = SAMPLES[::-1] if np.argmax(leads) else SAMPLES
    if max(leads) < -rounding:
        return "the penalty falls at least as fast as the fit worsens", closers
    if problem.divergence.is_bounded:
        limits = "between {:g} and {:g}".format(*problem.divergence.limits)
        cause = f"no ratios {limits} bring the {behind}'s mean to that of the {ahead}'s kept rows"
        return cause, [*closers, "widen the bounds"]
    where = "beyond all" if max(leads) > rounding else "at the very edge"
    return f"the {ahead}'s kept rows lie, on average, {where} of the {behind}'s rows", closers


def separating_column(problem: Problem, features: Iterable[int]) -> str | None:
    """A source of one of these features that tells every row's sample by itself."""
    live, sources = problem.program.without_weightless_rows(), np.array(list(problem.design.sources.values()))
    (p_low, p_high), (q_low, q_high) = ((X.min(axis=0), X.max(axis=0)) for X in (live.P, live.Q))
    apart = (p_low > q_high) | (p_high < q_low)
    shared = ((p_low != 0) | (p_high != 0)) & ((q_low != 0) | (q_high != 0))
    names, which, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    separates = np.bincount(which, apart) > 0
    for k in np.flatnonzero((sizes > 1) & (np.bincount(which, shared) == 0) & ~separates):
        # No feature is used by both samples, so only rows of zeros could be in either.
        separates[k] = any((np.abs(X[:, which == k]) @ np.ones(sizes[k])).all() for X in (live.P, live.Q))
    return min((str(names[k]) for k in which[list(features)] if separates[k]), default=None)
