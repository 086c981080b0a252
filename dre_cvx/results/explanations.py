"""Words for the two answers that surprise people: δ = 0, and no maximiser."""

from collections.abc import Iterable

import numpy as np

from .._utils import listing
from ..errors import UnboundedError
from ..kkt import Ray
from ..penalties import Separable
from ..problems import Problem
from ..solvers.structured import zero
from .words import on_levels

_NEGLIGIBLE = 1e-9  # relative: a λ_max that is 0, or a ν that is 1
_INVOLVED = 1e-6  # of a ray's largest entry, for a column to be named


def why_zero(problem: Problem) -> str:
    """Say why δ = 0 is optimal, and which share, threshold or λ would change that."""
    opening, program, R = "δ = 0, so the ratio is 1 everywhere", problem.program, problem.program.R
    if not isinstance(R, Separable):
        return (
            f"{opening}: no direction that the custom penalty and constraints allow improves the objective."
        )
    if all(rule.t0 is not None and rule.t0 <= 0 for rule in program.rules):
        return f"{opening}: it already puts every score at or above t0. A t0 above 0 would change that."
    remedies, lam, nu = [], getattr(problem.penalty, "lam", 1.0), program.share
    if R.kinks.any() and (limit := lam * zero.lambda_max_by_ascent(program, R)) > _NEGLIGIBLE * lam:
        remedies.append(f"λ below λ_max = {limit:.4g}")
        reason = "the L1 penalty outweighs the difference between the samples' means"
    elif nu is not None:
        reason = f"a share ν = {nu:.4g} of the numerator can be chosen to match the denominator's means"
    elif (np.abs(problem.a @ problem.P - problem.b @ problem.Q) > _NEGLIGIBLE * problem.spread).any():
        remedies.append("larger share")
        reason = "each sample's kept share can be chosen to offset the difference between their means"
    if nu is not None and (largest := zero.nu_max(program, R)) < 1 - _NEGLIGIBLE:
        remedies.append(f"ν above {largest:.4g}")
    if not remedies:
        level = "ν" if program.rules[0].t0 is None else "t0"
        return f"{opening}: the samples have the same feature means, so no {level} or λ would change that."
    return f"{opening}: {reason}. A {' or a '.join(remedies)} would change that."


def no_maximiser(problem: Problem, ray: Ray) -> UnboundedError:
    """The error for a checked ray: the cause, the columns at fault and the remedies."""
    sizes = np.abs(ray.direction) * problem.spread
    columns = [j for j in np.argsort(-sizes) if sizes[j] > _INVOLVED * sizes.max()]
    names = listing([f"{problem.feature_names[j]!r} ({ray.direction[j]:+.3g})" for j in columns])
    if ray.slope > 0:
        cause = "The problem is unbounded: the numerator's kept rows lie, on average, beyond every denominator row"
    else:
        cause = (
            "The supremum is not attained: the numerator's kept rows lie, on average, at the very edge of the "
            "denominator's rows"
        )
    remedies = ["add an L2 penalty, as in penalty=dre.L2(0.01), which always gives a maximiser"]
    R = problem.program.R
    by_kink, by_curvature = R.strengths(problem.spread) if hasattr(R, "strengths") else ([], [])
    if len(by_curvature):
        remedies = ["give those columns a positive penalty factor"]
    elif len(by_kink):
        remedies.append("raise λ")
    if problem.program.share is not None:
        remedies.append(f"lower nu from {problem.program.share:.4g}, if the rows out there are outliers")
    elif problem.rules[0].t0 is None and "nu_p" in problem.levels:
        remedies.append("lower nu_p or nu_q, if the rows out there are outliers")
    remedies.append("drop or merge those columns")
    alone = separating_column(problem, columns) or separating_column(problem, range(len(sizes)))
    notes = (
        f"Column {alone!r} alone separates the samples; if it labels or numbers the rows, drop it. "
        * bool(alone)
    )
    notes += "".join(f"{note} " for note in on_levels(problem))
    error = UnboundedError(
        f"No maximiser exists. {cause} along {names}, so the objective rises for ever in that direction. "
        f"{notes}Remedies: {'; or '.join(remedies)}.",
        ray.direction,
        ray.slope,
    )
    error.add_note("The error's .direction holds that direction.")
    return error


def separating_column(problem: Problem, features: Iterable[int]) -> str | None:
    """A source of one of these features that tells every row's sample by itself."""
    live, sources = problem.program.without_weightless_rows(), np.array(list(problem.design.sources.values()))
    (p_low, p_high), (q_low, q_high) = ((X.min(axis=0), X.max(axis=0)) for X in (live.P, live.Q))
    apart, shared = (
        (p_low > q_high) | (p_high < q_low),
        ((p_low != 0) | (p_high != 0)) & ((q_low != 0) | (q_high != 0)),
    )
    names, which, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    separates = (np.bincount(which, apart) > 0) | ((sizes > 1) & (np.bincount(which, shared) == 0))
    return min((str(names[k]) for k in which[list(features)] if separates[k]), default=None)
