"""Sections 8.5 and 8.7: the gradient at δ* is noise, and so Theorems 2 and 3 give ‖e‖ = O(√(k log d / n))."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._utils import Array, as_count
from .._utils.parallel import monte_carlo
from ..datasets import Dataset, cube, truncated_cube
from ..penalties import L1
from ..problems import TrimmedProblem
from .common import directions, log_ratios
from .report import Comparison
from .stating import claim
from .steps import Steps, at_most, control, fitted, given, plot, rate
from .trimming import clearance

Draw = Callable[..., Dataset]
_RADIUS = 0.25  # of the ball about δ*
_ORDER = "At λ = √(ν log d/n) the error has Theorem {}'s order, √(k log d/n). The theorem itself needs {}."
# Each exponent with its margin. For n that shuts out the classical rate n^(−1/3). The ranges of k and log d
# are short and the constants depend on k, so theirs only have to be nearer to ½ than to 0 or 1.
_EXPONENTS = {"n": (-0.5, 0.15), "k": (0.5, 0.25), "log d": (0.5, 0.25)}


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
def tails(
    n: int = 1600, d: int = 8, runs: int = 400, seed: int = 0, n_jobs: Any = None, progress: bool = True
) -> Steps:
    """(29) and (31), at the λ for which that bound is 0.9 and 0.2. σ²/n is the largest variance of an entry of ∇L.

    As printed, the bound exp(−cn) is false at a λ of that order. It is the control, with the largest c that n/16
    rows allow.
    """
    bounds, draws = np.array([0.9, 0.2]), dict[str, Draw]({"(29)": cube, "(31)": truncated_cube})
    for label, draw in draws.items():
        tasks = (partial(gradient_at_truth, draw, rows, d) for rows in (n // 16, n))
        few, many = (np.array(monte_carlo(task, runs, seed, n_jobs, label, progress)) for task in tasks)
        lam = np.sqrt(2 * np.log(2 * d / bounds[:, None])) * many.std(axis=0).max()
        before, after = (np.mean(np.abs(g).max(axis=1) >= lam, axis=1) for g in (few / 4, many))
        name, doubt = f"{label} the share of draws with ‖∇L‖∞ ≥ λ", 2 * np.sqrt(after[0] / runs)
        yield at_most(name, after, bounds, uncertainty=doubt)
        yield control(f"{label} as printed, exp(−cn)", at_most(name, after, before**16, uncertainty=doubt))
        yield {f"{name}, at n = {n // 16}": before[0], f"{name}, at n = {n}": after[0]}


def gradient_at_truth(draw: Draw, n: int, d: int, rng: np.random.Generator) -> Array:
    """∇L(δ*, w*) on a new sample."""
    data = draw(n, d, seed=rng)
    return TrimmedProblem(data.X_p, data.X_q, data.nu).at(data.delta).gradient


@claim("Rate with outliers", _ORDER.format(2, "a larger λ"), deterministic=False)
def theorem_2(
    *,
    n: int = 8000,
    d: int = 8,
    runs: int = 48,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Steps:
    """The rate of Theorem 2: with outliers that clear the good rows G, ‖δ_fit − δ*‖ = O(√(k log d / n)).

    This is no check of the theorem, which needs λ ≥ 2‖∇L(δ*, w*)‖∞: at this λ that is seldom met.

    The data are `datasets.cube`, with ``ν = |G|/n`` and ``λ = ν √(log d / |G|)``. The exponents of n, k and log d are
    fitted, and each 95% confidence interval must lie within a margin of ∓½: 0.15 for n, and 0.25 for the
    others. The controls are ν = 0.7 and ν = 0.9, where the error stalls, and λ = 0, where it grows like √d.

    Parameters
    ----------
    n : int
        The most rows; at least 2000. The sweep over n starts at n/16; those over k and d use n/2 and n/8.
    d : int
        The columns in the sweeps over n and k; at least 8.
    runs : int
        Independent repeats of every sweep; the controls get a quarter as many. Too few leave the intervals
        wider than the margins, and the verdict inconclusive.
    seed : int
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    progress : bool, default True

    Examples
    --------
    >>> import dre_cvx as dre
    >>> report = dre.claims.theorem_2(n=4000, runs=3)
    >>> report.measurements["exponent of n"] < -0.25 < report.measurements["exponent of n with ν = 0.9"]
    True
    """
    data = _checked_sample(cube, n, d, runs, seed)
    yield clearance(data.X_p, data.delta, data.outliers)[0]
    wrong = {f"ν = {nu}": partial(_errors, cube, nu=nu) for nu in (0.7, 0.9)}
    yield from _rates(cube, wrong, n, d, runs, seed, n_jobs=n_jobs, show=progress)


@claim("Rate under truncation", _ORDER.format(3, "a larger λ, and κ₁ > κ₂"), deterministic=False)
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

    This is no check of the theorem, which needs λ ≥ 2‖∇L(δ*, w*)‖∞ and κ₁ > κ₂. Neither is imposed.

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
    data = _checked_sample(truncated_cube, n, d, runs, seed)
    leak = np.isnan(data.log_ratio(data.X_q)).mean()
    yield given("Q does not leak past the cut", leak == 0, f"{leak:.0%} of its rows do")
    uncut = partial(_errors, partial(cube, outlier_share=0), nu=data.nu)
    yield from _rates(truncated_cube, {"an uncut Q": uncut}, n, d, runs, seed, n_jobs=n_jobs, show=progress)


def penalty_strength(n: int, d: int, nu: float) -> float:
    """λ = ν √(log d / n_kept)."""
    return float(nu * np.sqrt(np.log(d) / (nu * n)))


def _checked_sample(draw: Draw, n: int, d: int, runs: int, seed: int) -> Dataset:
    """Check a theorem's arguments, and draw the sample on which its setting is judged."""
    as_count(n, "n", least=2000)  # the smallest fits have n/16 rows, and n/8 rows for 128 columns
    as_count(d, "d", least=8)  # the largest k
    as_count(runs, "runs", least=2)
    return draw(n, d, seed=as_count(seed, "seed", least=0))


def _rates(draw: Draw, wrong: dict[str, Any], n: int, d: int, runs: int, seed: int, **how: Any) -> Steps:
    """Test the three exponents on the data of `draw`. The controls are the `wrong` fits along n, and λ = 0."""
    along = {
        "n": [(n // share, d, 2) for share in (16, 8, 4, 2, 1)],
        "k": [(n // 2, d, k) for k in (1, 2, 4, 8)],
        "log d": [(n // 8, columns, 2) for columns in (4, 16, 128)],
    }
    sweeps = [("", axis, points, partial(_errors, draw)) for axis, points in along.items()]
    sweeps += [(mistake, "n", along["n"], errors) for mistake, errors in wrong.items()]
    # With no penalty the idle columns carry the error only once there are many of them.
    wide = [(n // 8, 32, 2), (n // 8, 128, 2)]
    sweeps += [("λ = 0", "log d", wide, partial(_errors, draw, penalised=False))]
    series: list[Any] = []
    for mistake, axis, points, errors in sweeps:
        name = f"exponent of {axis}" + (f" with {mistake}" if mistake else "")
        count = max(runs // 4, 2) if mistake else runs  # a control misses by so much that this shows it
        found = monte_carlo(partial(errors, points), count, seed, label=name, **how)
        (rows, columns, k), (exponent, margin) = np.transpose(points), _EXPONENTS[axis]
        sizes = {"n": rows, "k": k, "log d": np.log(columns)}[axis]
        test: Any = rate(axis, found, sizes, exponent, margin=margin)
        yield control(mistake, test) if mistake else test
        yield {name: test.rate.slope}
        x, fit = np.sqrt(k * np.log(columns) / rows), f"{test.rate.slope:+.2f} ± {test.uncertainty:.2f}"
        series.append(("control" if mistake else "measured", f"{name}: {fit}", x, test.rate.errors, "-"))
    x, y = series[0][2:4]
    series.append(("bound", "proportional to √(k log d / n)", x, x * np.exp(np.log(y / x).mean()), "-"))
    yield plot("√(k log d / n)", "root mean square of ‖δ_fit − δ*‖", *series, xscale="log", yscale="log")


def _errors(draw: Draw, points: Any, rng: Any, nu: float = 0, penalised: bool = True) -> Array:
    """‖e‖ at each (n, d, k). Along k and d the points share their random numbers, which steadies the slope."""
    seed, errors = rng.integers(2**63), []
    for rows, columns, k in points:
        data = draw(n=rows, d=points[-1][1], k=k, seed=seed)
        penalty = L1(penalty_strength(rows, columns, data.nu)) if penalised else None
        X_p, X_q, truth = (each[..., :columns] for each in (data.X_p, data.X_q, data.delta))
        estimate = fitted(TrimmedProblem(X_p, X_q, nu or data.nu, penalty))
        errors.append(np.inf if estimate is None else np.linalg.norm(estimate - truth))
    return np.array(errors)
