"""Sections 8.6 to 8.8, the truncated setting: Q covers only the share ν of P that has the lowest ratio."""

from functools import partial
from typing import Any

import numpy as np

from .._utils import Array, as_count, as_vector, quantile
from ..datasets import cube, truncated_cube
from ..losses import KL
from ..problems import TrimmedProblem
from .common import directions, log_ratios, own, sup
from .curvature import kappa
from .rates import Sweep, checked_sample, rates
from .report import ROUNDING
from .stating import claim
from .steps import Steps, at_most, control, equal, given, plot

_SIGMAS = 5  # a normal error exceeds this many standard errors with probability 6e-7


@claim("Lemma 3", "At δ* + e, w_fit and w* give gradients within A‖e‖ + B/√n.", deterministic=False)
def lemma_3(
    X_p: Any = None, *, delta: Any = None, nu: float | None = None, n: int = 20_000, d: int = 2, seed: int = 0
) -> Steps:
    """Lemma 3: moving δ by e changes the weights, and through them the gradient, only a little. ::

        ‖∇L(δ* + e, w_fit) − ∇L(δ* + e, w*)‖∞  ≤  2 C_CDF C_lip C_p ‖e‖ + C_p / √n

    C_lip and C_p are the largest 2-norm and ∞-norm of a centred row. C_CDF is the least constant for which
    the share of rows within h of the threshold is at most C_CDF·h + 1/√n. Q cancels. The control
    moves the nearest 40% of the rows onto the threshold, and keeps the constants.

    Parameters
    ----------
    X_p, delta, nu : optional
        Your own numerator sample, its δ* and the share kept: all three or none. The default is N(0, I),
        δ* = (0.5, 0, …) and ν = 0.5. There the mismatch along the second axis is φ(0)‖e‖/‖δ* + e‖, a slope of
        φ(0)/0.5 at first, and that is tested too.
    n, d : int
        The rows and columns of the generated sample.
    seed : int
        For that sample, and for the directions of e.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.lemma_3().verdict
    'verified'
    """
    rng, generated = np.random.default_rng(seed), not own(X_p=X_p, delta=delta, nu=nu)
    if generated:
        X_p, nu = rng.normal(size=(as_count(n, "n"), as_count(d, "d", least=2))), 0.5
        delta = 0.5 * np.eye(d)[0]
    problem = TrimmedProblem(X_p, X_p, nu)  # type: ignore[arg-type]
    P, (n, d) = problem.P - problem.P.mean(axis=0), problem.P.shape
    truth = as_vector(delta, d, "delta")
    margins = P @ truth - quantile(P @ truth, problem.a, problem.nu)
    widths, excess = np.sort(np.abs(margins)), np.arange(1, n + 1) / n - 1 / np.sqrt(n)
    atom = np.mean(widths <= ROUNDING * widths[-1])
    yield given("δ*·x has no atom at its ν-quantile", atom < 1 / n**0.5, f"{atom:.2%} of the rows lie on it")
    can_move = d > 1 and problem.nu < 1
    yield given("d ≥ 2 and ν < 1, so that e can move weight", can_move, f"d = {d}, ν = {nu:.4g}")
    C_cdf = np.max(excess[excess > 0] / widths[excess > 0])
    C_lip, C_p = np.linalg.norm(P, axis=1).max(), sup(P)
    A, sizes = float(2 * C_cdf * C_lip * C_p), np.linalg.norm(truth) * np.geomspace(1e-5, 0.3, 10)
    bounds, towards = A * sizes + C_p / np.sqrt(n), directions(rng, 10, d)

    def mismatches(P: Array) -> Array:
        moved = TrimmedProblem(P, P, problem.nu)  # the weights do not depend on the denominator
        w = moved.at(truth).weights
        shifts = [[sup((moved.at(truth + s * v).weights - w) @ P) for v in towards] for s in sizes]
        return np.max(shifts, axis=1)

    nearest = np.abs(margins) <= widths[int(0.4 * n)]
    found, piled = mismatches(P), mismatches(P - np.outer(margins * nearest, truth) / (truth @ truth))
    quantity, atomic = "mismatch against A‖e‖ + B/√n", "a 40% atom at the quantile"
    yield at_most(quantity, found, bounds)
    yield {"A": A, "B": C_p, "largest mismatch / ‖e‖": float(found[-1] / sizes[-1])}
    if generated:
        terms = n * (problem.at(truth + 0.1 * np.eye(d)[1]).weights - problem.at(truth).weights) * P[:, 1]
        exact, noise = 0.1 / np.hypot(0.5, 0.1) / np.sqrt(2 * np.pi), _SIGMAS * terms.std() / n**0.5
        yield equal("distance from the closed form at ‖e‖ = 0.1", -terms.mean(), exact, tol=noise)
        yield {"slope along the second axis": float(-terms.mean() / 0.1)}
    yield control(atomic, at_most(quantity, piled, bounds))
    moves = found > ROUNDING * C_p  # a log axis cannot show zeros
    yield plot(
        "‖e‖",
        "‖∇L(δ* + e, w_fit) − ∇L(δ* + e, w*)‖∞",
        ("measured", "the worst of 10 directions", sizes[moves], found[moves], "-"),
        ("bound", "A‖e‖ + B/√n", sizes, bounds),
        ("control", atomic, sizes, piled, "-"),
        xscale="log",
        yscale="log",
    )


@claim("Lemma 4", "‖∇L(δ*, w*)‖∞ ≤ sampling error + 2C_r²C_q × Q's share past the cut.", deterministic=False)
def lemma_4(
    X_p: Any = None,
    X_q: Any = None,
    *,
    delta: Any = None,
    nu: float | None = None,
    n: int = 20_000,
    d: int = 1,
    seed: int = 0,
) -> Steps:
    """Lemma 4: the gradient at δ* is sampling error, plus a term in Q's rows B that leak past the cut. ::

        ‖∇L(δ*, w*)‖∞  ≤  a + 2 C_r² C_q |B| / n_q

    The cut is the numerator's ν-quantile of δ*·x. C_r bounds r and 1/r on X_q, and C_q its centred entries.
    The lemma leaves the constant in its sampling term a open; here a is five standard errors. The control
    omits the leak term.

    Parameters
    ----------
    X_p, X_q, delta, nu : optional
        Your own samples, their δ* and the share kept: all four or none. The control then adds the trimmed
        rows of X_p to X_q. The default is `datasets.truncated_cube` with k = 1 and leaks of 0 to 20%.
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.lemma_4().verdict
    'verified'
    """
    if own(X_p=X_p, X_q=X_q, delta=delta, nu=nu):
        problem = TrimmedProblem(X_p, X_q, nu)  # type: ignore[arg-type]
        truth = as_vector(delta, problem.P.shape[1], "delta")
        Q = np.vstack([problem.Q, problem.P[problem.at(truth).weights == 0]])
        problems = [problem, TrimmedProblem(problem.P, Q, problem.nu)]
        # The lemma is about the true δ*, under which the gradient without the leak is only noise.
        size, error = _sampling_error(problem, truth)
        yield given("δ* is the true ratio below the cut", size <= error, f"∇L = {size:.3g}, a = {error:.3g}")
    else:
        samples = [truncated_cube(n, d, k=1, leak=leak, seed=seed) for leak in (0, 0.01, 0.05, 0.2)]
        problems, truth = [TrimmedProblem(data.X_p, data.X_q, data.nu) for data in samples], samples[0].delta
    leaks, sizes, errors, terms = np.transpose([_leak(problem, truth) for problem in problems])
    names = [f"‖∇L(δ*, w*)‖∞ at a leak of {leak:.1%}" for leak in leaks]
    yield from map(at_most, names, sizes, errors + terms)
    yield control("the leak term omitted", at_most(names[-1], sizes[-1], errors[-1]))
    yield plot(
        "share of Q past the cut, %",
        "‖∇L(δ*, w*)‖∞",
        ("measured", "the gradient", 100 * leaks, sizes, "-"),
        ("bound", "sampling error and the leak term", 100 * leaks, errors + terms),
        ("control", "the bound without the leak term", 100 * leaks, errors, "-"),
        yscale="log",
    )


@claim(
    "Rate under truncation",
    "At λ = √(ν log d/n) the error has Theorem 3's order, √(k log d/n). The theorem needs a larger λ, and κ₁ > κ₂.",
    deterministic=False,
)
def theorem_3(
    *,
    n: int = 16_000,
    d: int = 8,
    runs: int = 48,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Steps:
    """The rate of Theorem 3: if Q is cut at P's ν-quantile of δ*·x, ‖δ_fit − δ*‖ = O(√(k log d / n)).

    This is no check of the theorem, which needs λ ≥ 2‖∇L(δ*, w*)‖∞ and κ₁ > κ₂: the report measures both.

    The data are `datasets.truncated_cube`, with ν = 0.5 and λ = ν √(log d / (νn)). The exponents are fitted
    and judged as in `theorem_2`. The controls are an uncut Q, where the error stays at ‖δ*‖, and λ = 0.

    Parameters
    ----------
    n, d, runs, seed, n_jobs, progress
        As for `theorem_2`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> report = dre.claims.theorem_3(n=8000, runs=3)
    >>> report.measurements["exponent of n"] < -0.25 < report.measurements["exponent of n with an uncut Q"]
    True
    """
    data = checked_sample(truncated_cube, n, d, runs, seed)
    leak = np.isnan(data.log_ratio(data.X_q)).mean()
    yield given("Q does not leak past the cut", leak == 0, f"{leak:.0%} of its rows do")
    A = lemma_3(data.X_p, delta=data.delta, nu=data.nu, seed=seed).measurements.get("A", np.nan)
    floor, _ = kappa(TrimmedProblem(data.X_p, data.X_q, data.nu), data.delta, data.delta)
    yield {"κ₁, Lemma 1's floor": floor, "κ₂ = √k A, from Lemma 3": np.count_nonzero(data.delta) ** 0.5 * A}
    uncut = Sweep("n", partial(cube, outlier_share=0), "an uncut Q", nu=data.nu)
    yield from rates(truncated_cube, [uncut], n, d, runs, seed, n_jobs=n_jobs, show=progress)


def _past_the_cut(problem: TrimmedProblem, truth: Array) -> Any:
    return problem.Q @ truth > quantile(problem.P @ truth, problem.a, problem.nu)


def _sampling_error(problem: TrimmedProblem, truth: Array) -> tuple[float, float]:
    """‖∇L(δ*, w*)‖∞ without the rows that leak, and five standard errors of it."""
    P, Q, w = problem.P, problem.Q[~_past_the_cut(problem, truth)], problem.at(truth).weights
    if len(Q) == 0:
        return np.inf, 0.0
    u = problem.nu * KL().tilt(Q @ truth, np.ones(len(Q)))[1]
    variance = sum(mass**2 @ (rows - mass @ rows / problem.nu) ** 2 for mass, rows in [(w, P), (u, Q)])
    return sup(w @ P - u @ Q), float(_SIGMAS * np.sqrt(np.max(variance)))


def _leak(problem: TrimmedProblem, truth: Array) -> tuple[float, float, float, float]:
    """The share of Q past the cut, the gradient's size, and the two terms of its bound."""
    share, size = _past_the_cut(problem, truth).mean(), sup(problem.at(truth).gradient)
    with np.errstate(over="ignore"):
        C_r, C_q = np.exp(sup(log_ratios(problem.Q, truth))), sup(problem.Q - problem.Q.mean(axis=0))
        return share, size, _sampling_error(problem, truth)[1], 2 * C_r**2 * C_q * share if share else 0.0
