"""Words for the two answers that surprise people: δ = 0, and no maximiser."""

from __future__ import annotations

import numpy as np

from . import kkt
from .display import listing
from .errors import UnboundedError
from .kkt import Ray
from .penalties import Penalty
from .problems import Problem, TrimmedProblem
from .samples import Array
from .solvers.structured import zero


def lambda_max(problem: Problem, factors: Array, held: Array | None = None) -> float:
    """The least λ at which λ Σ f_j|δ_j| zeroes every penalised coefficient; see `kkt.lambda_max`."""
    if isinstance(problem, TrimmedProblem) and factors.all():
        return zero.lambda_max(problem, factors)
    return kkt.lambda_max(problem, factors, held)


def why_zero(problem: Problem) -> str:
    """Say why δ = 0 is optimal, and which ν or λ would change that."""
    opening = "δ = 0, so the ratio is 1 everywhere"
    if problem._custom is not None:
        return (
            f"{opening}: no direction that the custom penalty and constraints allow improves the objective."
        )
    remedies = []
    if isinstance(problem.penalty, Penalty) and problem._l1.any():
        limit = lambda_max(problem, problem._l1 / float(problem.penalty.lam))
        if limit > 1e-9 * float(problem.penalty.lam):
            remedies.append(f"λ below λ_max = {limit:.4g}")
    if remedies:
        reason = "the L1 penalty outweighs the difference between the samples' means"
    elif not isinstance(problem, TrimmedProblem):
        t0 = getattr(problem, "t0", None)
        if t0 is not None and t0 <= 0:
            return f"{opening}: it already puts every score at or above t0. A t0 above 0 would change that."
        return f"{opening}: the samples have the same feature means, so no t0 or λ would change that."
    else:
        reason = (
            f"a share ν = {problem.nu:.4g} of the numerator can be chosen to match the denominator's means"
        )
    if isinstance(problem, TrimmedProblem) and (largest := zero.nu_max(problem)) < 1 - 1e-9:
        remedies.append(f"ν above {largest:.4g}")
    if not remedies:
        return f"{opening}: the samples have the same feature means, so no ν or λ would change that."
    return f"{opening}: {reason}. A {' or a '.join(remedies)} would change that."


def no_maximiser(problem: Problem, ray: Ray) -> UnboundedError:
    """The error for a checked ray: the cause, the columns at fault and the remedies."""
    sizes = np.abs(ray.direction) * problem._spread
    columns = [j for j in np.argsort(-sizes) if sizes[j] > 1e-6 * sizes.max()]
    names = listing([f"{problem.feature_names[j]!r} ({ray.direction[j]:+.3g})" for j in columns])
    if ray.slope > 0:
        cause = "The problem is unbounded: the numerator's kept rows lie, on average, beyond every denominator row"
    else:
        cause = (
            "The supremum is not attained: the numerator's kept rows lie, on average, at the very edge of the "
            "denominator's rows"
        )
    remedies = ["add an L2 penalty, as in penalty=dre.L2(0.01), which always gives a maximiser"]
    if problem._l2.any():
        remedies = ["give those columns a positive penalty factor"]
    elif problem._l1.any():
        remedies.append("raise λ")
    if isinstance(problem, TrimmedProblem):
        remedies.append(f"lower nu from {problem.nu:.4g}, if the rows out there are outliers")
    remedies.append("drop or merge those columns")
    notes = "".join(f"{note} " for note in problem._design.encoder.notes)
    return UnboundedError(
        f"No maximiser exists. {cause} along {names}, so the objective rises for ever in that direction "
        f"(the error's .direction). {notes}Remedies: {'; or '.join(remedies)}.",
        ray.direction,
        ray.slope,
    )
