"""Hostile problems under the other losses, judged in MPFR with none of the package's arithmetic.

A certificate says that no point is better than δ by over its gap. Its proof shows that none outside its bounds is as
good as the solver's proposal, which is δ before any entry was rounded to 0. So any such point refutes it.
The rivals come from probing, and from a solve at a tighter tolerance.
"""

import warnings

import gmpy2
import numpy as np
from gmpy2 import mpfr

import dre_cvx as dre
from dre_cvx.losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Hinge, Soft
from dre_cvx.methods import Options
from dre_cvx.methods.structured import structured
from tests.kkt import exact as hinged
from tests.kkt.exact import exact
from tests.kkt.hostile import hostile_case
from tests.kkt.trials import FAULTS, answer

LOSSES = {
    "χ²": (ChiSquared(), Hinge()),
    "empirical likelihood": (EmpiricalLikelihood(), Hinge()),
    "bounded": (Bounded(0.2, 4), Hinge()),
    "soft": (KL(), Soft(0.25)),
    "χ², soft": (ChiSquared(), Soft(0.05)),
    "capped, soft": (Bounded(0, 8), Soft(1)),
}
INFINITY = mpfr("inf")


def softplus(x):
    return max(x, 0) + (gmpy2.log1p(gmpy2.exp(-abs(x))) if abs(x) < 1e4 else 0)


def logistic(x):
    return 1 / (1 + gmpy2.exp(-x)) if abs(x) < 1e4 else mpfr(x > 0)


def conjugate(divergence):
    """f*, its slope and its curvature at one score."""
    if isinstance(divergence, ChiSquared):
        return lambda s: ((max(1 + s, 0) ** 2 - 1) / 2, max(1 + s, 0), int(s > -1))
    if isinstance(divergence, EmpiricalLikelihood):
        return lambda s: (-gmpy2.log(1 - s), 1 / (1 - s), 1 / (1 - s) ** 2) if s < 1 else (INFINITY,) * 3
    L, U = mpfr(str(divergence.low)), mpfr(str(divergence.high))
    k, o = (U - L) / ((1 - L) * (U - 1)), gmpy2.log((1 - L) / (U - 1))
    return lambda s: (
        L * s + (U - L) / k * (softplus(k * s + o) - softplus(o)),
        L + (U - L) * (share := logistic(k * s + o)),
        (U - L) * k * share * (1 - share),
    )


def least(curve, scores, masses, total, x):
    """min_x Σ masses·g(scores + x) − total·x and its x, by Newton's method within a bracket."""
    low, high, each = -INFINITY, INFINITY, np.frompyfunc(curve, 1, 3)
    for step in range(2000):
        value, slope, curvature = (masses @ part for part in each(scores + x))
        low, high = (x, high) if slope < total else (low, x)
        if abs(slope - total) < 1e-32:
            return value - total * x, x
        ahead = x - (slope - total) / curvature if 0 < curvature < INFINITY and step % 8 < 7 else INFINITY
        reach = 2 * abs(gmpy2.asinh(x)) + 2
        if not low < ahead < high or abs(gmpy2.asinh(ahead)) > reach:
            ahead = gmpy2.sinh((max(gmpy2.asinh(low), -reach) + min(gmpy2.asinh(high), reach)) / 2)
        x = ahead
    raise ArithmeticError("no root was found")


class Side(hinged.Side):
    def __init__(self, case, k):
        super().__init__(case, k)
        self.divergence, self.trimming = case.problem.divergence, case.problem.trimming

    def normaliser(self, delta):
        """A(δ), and the intercept."""
        scores = self.Y @ delta
        if isinstance(self.divergence, KL):
            log_N = scores[0] - super().at(delta)[1][0]
            return log_N, -log_N
        return least(conjugate(self.divergence), scores, self.b, 1, -np.sort(scores)[len(scores) // 2])

    def value(self, delta):
        z = self.X @ delta - self.normaliser(delta)[0]
        if isinstance(self.trimming, Hinge) or self.nu == 1:
            return self.trimmed_sum(z) if self.t0 is None else self.a @ np.minimum(z - self.t0, 0)
        width = mpfr(self.trimming.width)

        def lost(x):
            return width * softplus(x / width), (share := logistic(x / width)), share * (1 - share) / width

        if self.t0 is None:
            return -least(lost, -z, self.a, self.nu - mpfr(10) ** -31, min(z))[0]
        return -self.a @ np.frompyfunc(lost, 1, 3)(self.t0 - z)[0]

    def far(self, v):
        """The most that the reweighted reference rows' mean can be along v."""
        scores, (low, high) = self.Y @ v, self.divergence.limits
        if high == np.inf:
            return max(scores)
        low, high = mpfr(str(low)), mpfr(str(high))
        total, left = low * self.b @ scores, 1 - low
        for score, mass in sorted(zip(scores, self.b, strict=True), reverse=True):
            total, left = total + min((high - low) * mass, left) * score, max(left - (high - low) * mass, 0)
        return total


def is_ray(case, sides, direction):
    """Whether the slope far along it is positive; or 0, where the objective rises all the way."""
    v, rounding = exact(direction), 1e-12 * (np.count_nonzero(direction) > 1)
    if case.l2[direction != 0].any() or min(case.box, case.ball) < np.inf:
        return False
    for allowed in (0, rounding):
        slope, rises = -hinged.lasso(case, v)[0] @ v, False
        for side in sides:
            front = side.Y[np.argmax(side.Y @ v)]
            lead = side.X @ v - side.far(v)
            lead[abs(lead) <= allowed * (abs(side.X) + abs(front)) @ abs(v)] = 0
            slope += side.trimmed_sum(lead) if side.t0 is None else min(min(lead), 0)
            is_soft = isinstance(side.trimming, Soft) and side.nu != 1
            rises |= (
                not isinstance(side.divergence, ChiSquared)
                and np.ptp(side.Y @ v) > 0
                and (is_soft or side.t0 is None)
            )
            rises |= is_soft and max(lead) > (min(lead) if side.t0 is None else 0)
        if slope > 1e-100 or (slope >= -1e-100 and rises):
            return True
    return False


def refutes(case, sides, delta, certificate, rival, value, best):
    """Whether the rival beats δ's `value` by over the gap; or, outside the bounds, the `best` that the solver saw."""
    if np.abs(rival).max() > case.box or np.linalg.norm(rival) > case.ball or not np.isfinite(rival).all():
        return False
    lead = hinged.objective(case, sides, exact(rival)) - value
    return bool(
        lead > certificate.gap + 1e-28
        or (lead > best - value + 1e-28 and (abs(rival - delta) > certificate.delta_error).any())
    )


def rivals(case, delta, certificate, rng):
    """Points just outside the bounds, in each column and in some mixed directions; and a better solve."""
    errors = np.where(np.isfinite(certificate.delta_error), 1.01 * certificate.delta_error, 0)
    for k in np.flatnonzero(errors)[:2]:
        yield delta + rng.choice([-1, 1]) * errors * np.where(
            np.arange(len(delta)) == k, 1, rng.choice([0, 0.5])
        )
    yield delta * (1 + 10 ** rng.uniform(-6, 0))
    try:
        yield dre.solve(case.problem, "structured", tol=1e-12, start=delta * 1.001).delta
    except dre.NotCertifiedError as error:
        yield delta if error.solution is None else error.solution.delta
    except dre.UnboundedError as error:
        yield delta + error.direction / np.abs(error.direction * case.problem.spread).max()


def unrounded(problem, delta):
    """What Newton's method proposed, if δ is that with some entries set to 0."""
    proposed = delta if delta.all() else next(structured(problem.program, Options(progress=False))).delta
    return proposed if proposed is not None and not delta[proposed != delta].any() else delta


def trial(index, name):
    """The case's labels, what became of it, and the bound on its scores. A wrong δ is offered too."""
    case, rng = hostile_case(index), np.random.default_rng(index)
    case.problem = case.problem.replace(divergence=LOSSES[name][0], trimming=LOSSES[name][1])
    labels, bound = [case.kind, case.penalty, *case.traits], np.nan
    with warnings.catch_warnings(action="ignore"), hinged.digits_for(case):
        found, sides = answer(case.problem), [Side(case, k) for k in range(len(case.rules))]
        if found is None:
            return labels, ["undecided"], bound
        if isinstance(found, dre.UnboundedError):
            return labels, ["unbounded"] + [FAULTS[1]] * (not is_ray(case, sides, found.direction)), bound
        delta, certificate, events = found.delta, found.certificate, ["certified"]
        value = hinged.objective(case, sides, exact(delta))
        best = max(value, hinged.objective(case, sides, exact(unrounded(case.problem, delta))))
        is_feasible = np.abs(delta).max() <= case.box and np.linalg.norm(delta) <= case.ball
        if any(
            refutes(case, sides, delta, certificate, each, value, best)
            for each in rivals(case, delta, certificate, rng)
        ):
            events += [FAULTS[0]] * bool(is_feasible)
        wrong = delta + rng.normal(size=len(delta)) * 10 ** rng.uniform(-9, -1) * (
            np.abs(delta) + 1 / case.problem.spread
        )
        try:
            offered = dre.certify(case.problem, wrong)
        except ValueError:  # the scores overflow
            offered = None
        if (
            offered is not None
            and offered.gap < np.inf
            and max(case.box, case.ball) == min(case.box, case.ball)
        ):
            events.append("candidate with a bound")
            is_outside = (
                np.abs(wrong - delta) > (offered.delta_error + certificate.delta_error) * (1 + 1e-15)
            ).any()
            events += [FAULTS[2]] * bool(
                is_outside or value - hinged.objective(case, sides, exact(wrong)) > offered.gap
            )
    return (
        labels,
        events + ["no bound"] * (certificate.log_ratio_error == np.inf),
        certificate.log_ratio_error,
    )
