"""Sections 8.5 and 8.7: the gradient at δ* is noise, with the tails that Assumptions 6 and 7 give it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logsumexp

from .._utils import Array
from .._utils.parallel import monte_carlo
from ..datasets import Dataset, cube, truncated_cube
from ..problems import TrimmedProblem
from .common import directions, log_ratios
from .report import Comparison
from .stating import claim
from .steps import Steps, at_most, control

Draw = Callable[..., Dataset]
_RADIUS = 0.25  # of the ball about δ*


@claim("Assumptions 6 and 7", "On the cube, ∇²L is bounded and r is sub-Gaussian.", deterministic=False)
def assumptions(n: int = 20_000, d: int = 5, seed: int = 0) -> Steps:
    """With r ≤ C_r, the Hessian is at most ν C_r cov(Q), and Hoeffding's lemma gives K = C_r²/8.

    The controls keep the cube's constants on other rows. Gaussians, as in section 9, have no such K at all.
    """
    data = cube(n, d, seed=(rng := np.random.default_rng(seed)))
    deltas = data.delta + np.vstack([np.zeros(d), _RADIUS * directions(rng, 10, d)])
    a = np.geomspace(0.01, 10, 12)
    C_r = np.exp(max(log_ratios(data.X_q, delta).max() for delta in deltas))

    def bounded(Q: Array) -> Comparison:
        problem = TrimmedProblem(data.X_p, Q, data.nu)
        norms = [np.linalg.norm(problem.at(delta).hessian, 2) for delta in deltas]
        bound = data.nu * C_r * np.linalg.norm(np.cov(data.X_q.T, ddof=0), 2)
        return at_most("Assumption 6: ‖∇²L‖ against λ_max", norms, bound)

    def smooth(Q: Array) -> Comparison:
        exponents = (np.outer([*-a, *a], np.expm1(log_ratios(Q, delta))) for delta in deltas)
        logs = [logsumexp(each, axis=1) - np.log(n) for each in exponents]
        return at_most("Assumption 7: log E exp(a(r − 1)) against Ka²", logs, C_r**2 / 8 * np.tile(a, 2) ** 2)

    yield from (bounded(data.X_q), smooth(data.X_q))
    far = 100 * np.outer(np.arange(n) < n / 100, np.eye(d)[-1])
    yield control("1% of the rows at 100", bounded(data.X_q + far))
    yield control("Gaussian rows", smooth(rng.normal(size=(n, d))))


@claim("The gradient's tails", "P(‖∇L(δ*, w*)‖∞ ≥ λ) ≤ 2d exp(−nλ²/2σ²).", deterministic=False)
def tails(n: int = 1600, d: int = 8, runs: int = 400, seed: int = 0, n_jobs: int | None = None) -> Steps:
    """(29) and (31), at the λ for which that bound is 0.9 and 0.2. σ²/n is the largest variance of an entry of ∇L.

    As printed, the bound exp(−cn) is false at a λ of that order. It is the control, with the largest c that n/16
    rows allow.
    """
    bounds, draws = np.array([0.9, 0.2]), dict[str, Draw]({"(29)": cube, "(31)": truncated_cube})
    for label, draw in draws.items():
        tasks = (partial(gradient_at_truth, draw, rows, d) for rows in (n // 16, n))
        few, many = (np.array([g for g, _ in monte_carlo(task, runs, seed, n_jobs, label)]) for task in tasks)
        lam = np.sqrt(2 * np.log(2 * d / bounds[:, None])) * many.std(axis=0).max()
        before, after = (np.mean(np.abs(g).max(axis=1) >= lam, axis=1) for g in (few / 4, many))
        name, doubt = f"{label} the share of draws with ‖∇L‖∞ ≥ λ", 2 * np.sqrt(after[0] / runs)
        yield at_most(name, after, bounds, uncertainty=doubt)
        yield control(f"{label} as printed, exp(−cn)", at_most(name, after, before**16, uncertainty=doubt))
        yield {f"{name}, at n = {n // 16}": before[0], f"{name}, at n = {n}": after[0]}


def gradient_at_truth(draw: Draw, n: int, d: int, rng: np.random.Generator) -> tuple[Array, float]:
    """∇L(δ*, w*) on a new sample, and its ν."""
    data = draw(n, d, seed=rng)
    return TrimmedProblem(data.X_p, data.X_q, data.nu).at(data.delta).gradient, data.nu
