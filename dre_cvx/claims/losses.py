"""The other losses, which are not in the paper: their duals, and what they come to in special cases."""

from functools import partial
from itertools import product

import numpy as np

from ..formulations import dual, primal
from ..losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Hinge, Soft
from ..penalties import L2
from ..problems import TrimmedProblem
from ..solving import certified
from .common import DELTA_TOL, has_full_rank, identity, same_answer, solved
from .stating import claim
from .steps import Steps, control, given, given_maximiser, rate


def _problems(rng: np.random.Generator, n: int = 60) -> TrimmedProblem:
    return TrimmedProblem(rng.uniform(-0.9, 1.2, (n, 2)), rng.uniform(-1, 1, (n + 10, 2)), 0.875, L2(0.05))


@claim("Each loss's dual", "It has no gap, for any built-in loss.", cases=_problems, runs=1, tries=2)
def each_loss_has_no_gap(problem: TrimmedProblem) -> Steps:
    """The primal and the dual are solved apart in cvxpy. Each control is the dual of another of the losses."""
    yield given("R = λ‖δ‖² with λ > 0", isinstance(problem.penalty, L2) and problem.penalty.lam != 0)
    losses = product([Hinge(), Soft(0.25)], [KL(), ChiSquared(), EmpiricalLikelihood(), Bounded(0.2, 4)])
    problems = {f"{f} with {psi}": problem.replace(divergence=f, trimming=psi) for psi, f in losses}
    duals = [solved(dual(each)) for each in problems.values()]
    for k, (name, each) in enumerate(problems.items()):
        against = partial(same_answer, name, each, solved(primal(each)))
        yield from against(duals[k])
        yield control(f"{name}: the other trimming's dual", *against(duals[k - 4]))


@claim("Soft trimming", "Its value tends to the hinge's as τ², for its width τ.", deterministic=False)
def soft_trimming(n: int = 4000, runs: int = 12, seed: int = 0) -> Steps:
    """That holds while τ spans many rows, and is small beside the scores' range. The control has another ν."""
    rng, widths, name = np.random.default_rng(seed), [0.002, 0.004, 0.008], "the distance in value"

    def distances(nu: float) -> list[float]:
        hinge = certified(_problems(rng, n))
        softs = (certified(hinge.problem.replace(nu=nu, trimming=Soft(width))) for width in widths)
        return [hinge.objective - soft.objective for soft in softs]

    yield rate(name, [distances(0.875) for _ in range(runs)], widths, 2)
    yield control("ν = 0.8", rate(name, [distances(0.8) for _ in range(3)], widths, 2))


@claim("Logistic regression", "It is Bounded(0, 1/α) over the pooled rows.", cases=_problems, runs=3, tries=9)
def logistic_regression(problem: TrimmedProblem) -> Steps:
    """With α the numerator's share of the pooled rows, scikit-learn's slope is δ/(1 − α), and its probability is αr."""
    from sklearn.linear_model import LogisticRegression

    P, X = np.asarray(problem.P), np.vstack([problem.P, problem.Q])
    pooled = TrimmedProblem(P, X, 1, divergence=Bounded(0, 1 / (alpha := len(P) / len(X))))
    yield from (has_full_rank(X), given_maximiser(pooled))
    fit, theirs = certified(pooled), LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    slope = theirs.fit(X, np.arange(len(X)) < len(P)).coef_[0]
    yield identity("the slope", slope, fit.delta / (1 - alpha), "δ itself", fit.delta, DELTA_TOL)
    kliep = certified(pooled.replace(divergence=KL()))
    chances = theirs.predict_proba(X)[:, 1]
    yield identity("the probability", chances, alpha * fit.ratio(X), "KL", alpha * kliep.ratio(X))


@claim("Least squares", "With no ratio at 0, χ² has a closed form.", cases=_problems, runs=3, tries=9)
def least_squares(problem: TrimmedProblem) -> Steps:
    """δ = cov(Q)⁻¹ (mean P − mean Q), as long as each 1 + δ·(q − mean Q) is positive."""
    P, Q = (np.asarray(X) - problem.Q.mean(axis=0) for X in (problem.P, problem.Q))
    yield has_full_rank(Q)
    delta = np.linalg.solve(Q.T @ Q / len(Q), P.mean(axis=0))
    yield given("no ratio is 0", (Q @ delta).min() > DELTA_TOL - 1)
    squares, kliep = (certified(TrimmedProblem(P, Q, 1, divergence=f)).delta for f in (ChiSquared(), KL()))
    yield identity("δ against the closed form", delta, squares, "KL for χ²", kliep)
