"""Words for the two answers that surprise people: δ = 0, and no maximiser."""

from collections.abc import Iterable

import numpy as np

from .._utils import Array, listing
from ..errors import UnboundedError
from ..kkt import Ray
from ..methods import zero
from ..objective import Side, trimmed_sum
from ..penalties import Separable
from ..problems import Problem
from .words import on_levels

_NEGLIGIBLE = 1e-9  # in spreads: a difference of means, or a lead, that is 0


def why_zero(problem: Problem) -> str:
    """Say why δ = 0 is optimal, and which share, threshold or λ would change that."""
    opening, program, R = "δ = 0, so the ratio is 1 everywhere", problem.program, problem.program.R
    if not isinstance(R, Separable):
        return (
            f"{opening}: no direction that the custom penalty and constraints allow improves the objective."
        )
    nu, by_share, lam = program.share, program.rules[0].t0 is None, getattr(problem.penalty, "lam", 1.0)
    pull = len(program.sides) * (program.p.mean - program.q.mean)  # the slope, if nothing is trimmed
    if (np.abs(pull) <= _NEGLIGIBLE * problem.spread).all():
        level = "ν" if by_share else "t0"
        return f"{opening}: the samples have the same feature means, so no {level} or λ would change that."
    remedies = []
    if R.kinks.any() and (limit := lam * zero.lambda_max(program, R)) > 0:
        reason = "the L1 penalty outweighs the difference between the samples' means"
        remedies.append(f"λ below λ_max = {limit:.4g}")
    elif nu is not None:
        reason = f"a share ν = {nu:.4g} of the numerator can be chosen to match the denominator's means"
    elif all(t0 is not None and t0 <= 0 for _, t0 in program.rules):
        reason = "it already puts every score at or above t0"
    else:
        reason = "the rows to keep can be chosen to offset the difference between the samples' means"
    untrimmed = "larger share (a ν of 1 on both sides)" if by_share else "t0 above 0"
    untrimmed = "ν of 1" if nu else untrimmed
    if (R.distance(pull, 0 * pull) > _NEGLIGIBLE * problem.spread).any():
        largest = "1" if nu is None else f"{zero.nu_max(program, R):.4g}"
        remedies.append(untrimmed if largest == "1" else f"ν above {largest}")
    elif not remedies:
        limit = lam * R.norms(pull / np.where(R.kinks > 0, R.kinks, np.inf)).max()
        remedies.append(f"{untrimmed} together with a λ below {limit:.4g}")
    return f"{opening}: {reason}. A {' or a '.join(remedies)} would change that."


def no_maximiser(problem: Problem, ray: Ray) -> UnboundedError:
    """The error for a checked ray: the cause, the columns at fault and the remedies."""
    sizes = np.abs(ray.direction) * problem.spread
    columns = sorted(problem.moved_by(ray.direction).tolist(), key=lambda j: -sizes[j])
    names = listing([f"{problem.feature_names[j]!r} ({ray.direction[j]:+.3g})" for j in columns])
    sides = problem.program.without_weightless_rows().sides
    leads = [_leads(side, ray.direction, _NEGLIGIBLE * sizes.max()) for side in sides]
    kept = [trimmed_sum(lead, side.masses, side.nu)[0] for side, lead in zip(sides, leads, strict=True)]
    ahead, behind = ("numerator", "denominator")[:: sides[np.argmax(kept)].sign]
    is_bounded, is_soft = (
        problem.divergence.is_bounded,
        any(side.trims and not side.is_kinked for side in sides),
    )
    if is_bounded and max(kept) >= -_NEGLIGIBLE * sizes.max():
        low, high = problem.divergence.limits
        cause = f"no ratios between {low:g} and {high:g} bring the {behind}'s mean to that of the {ahead}'s kept rows"
    elif ray.slope == 0 and is_soft and max(map(np.max, leads)) > 0:
        cause = f"soft trimming never takes all the weight of the rows that lie beyond every {behind} row"
    elif max(kept) > _NEGLIGIBLE * sizes.max():
        cause = f"the {ahead}'s kept rows lie, on average, beyond every {behind} row"
    elif max(kept) >= -_NEGLIGIBLE * sizes.max():
        cause = f"the {ahead}'s kept rows lie, on average, at the very edge of the {behind}'s rows"
    else:
        cause = "the penalty falls at least as fast as the fit worsens"
    closers = _lower_share(problem, sides[0], leads[0], price=kept[0] - ray.slope)
    closers += ["widen the bounds"] * is_bounded + ["drop those columns"] * (len(columns) < len(sizes))
    alone = separating_column(problem, columns) or separating_column(problem, range(len(sizes)))
    sentences = [
        "No maximiser exists.",
        "The problem is unbounded:" if ray.slope > 0 else "The supremum is not attained:",
        f"{cause} along {names}, so the objective rises for ever in that direction.",
        alone and f"Column {alone!r} alone separates the samples; if it labels or numbers the rows, drop it.",
        *on_levels(problem),
        f"Remedies: {_firmer_penalty(problem.program.R)}.",
        f"To close just this direction, {'; or '.join(closers)}." * bool(closers),
    ]
    error = UnboundedError(" ".join(filter(None, sentences)), ray.direction, ray.slope)
    error.add_note("The error's .direction holds that direction.")
    return error


def _leads(side: Side, direction: Array, rounding: float) -> Array:
    """How far each row lies past the farthest that the reweighted reference rows can reach."""
    v = side.sign * direction
    leads = side.rows @ v - side.divergence.far_slope(side.reference.rows @ v, side.reference.masses)
    return np.where(np.abs(leads) > rounding, leads, 0)


def _lower_share(problem: Problem, side: Side, leads: Array, price: float) -> list[str]:
    """It helps only if some row lies behind the front, or the penalty charges a `price` for the direction."""
    condition, behind = "if the rows out there are outliers", leads.min() < 0
    if problem.program.share is None:
        return [f"lower nu_p and nu_q, {condition}"] if behind and "nu_p" in problem.parameters else []
    price *= abs(price) > _NEGLIGIBLE * np.abs(leads).max()
    if not (price > 0 or (price == 0 and behind)):
        return []
    limit = zero.largest_share(leads, side.masses, price)
    return [f"lower nu from {side.nu:.4g} to below {limit:.4g}, {condition}"]


def _firmer_penalty(R: object) -> str:
    """A change of the penalty that is sure to give a maximiser."""
    ridge = "add an L2 penalty, as in penalty=dre.L2(0.01), which always gives a maximiser"
    if isinstance(R, Separable) and R.rotatable()[0].any() and not R.rotatable()[0].all():
        stronger = ", and raise λ if need be" if R.kinks.any() else ""
        return f"give every column a positive penalty factor{stronger}"
    return f"{ridge}; or raise λ" if isinstance(R, Separable) and R.kinks.all() else ridge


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
