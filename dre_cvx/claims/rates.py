"""Theorems 2 and 3 promise ‖δ_fit − δ*‖ = O(√(k log d / n)). This measures the exponents, at a smaller λ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from .._utils import Array, as_count
from .._utils.parallel import monte_carlo
from ..datasets import Dataset
from ..penalties import L1
from ..problems import TrimmedProblem
from .common import sup
from .steps import Steps, control, fitted, plot, rate

Draw = Callable[..., Dataset]
Axis = Literal["n", "k", "log d"]

# Each exponent with its margin. For n that shuts out the classical rate n^(−1/3). The ranges of k and log d
# are short and the constants depend on k, so theirs only have to be nearer to ½ than to 0 or 1.
_EXPONENTS: dict[Axis, tuple[float, float]] = {"n": (-0.5, 0.15), "k": (0.5, 0.25), "log d": (0.5, 0.25)}


@dataclass(frozen=True)
class Sweep:
    """Fits along one axis: in the theorem's setting, or with one thing broken if `control` says what."""

    axis: Axis
    draw: Draw
    control: str = ""
    nu: float | None = None
    penalised: bool = True

    def sizes(self, n: int, d: int) -> list[tuple[int, int, int]]:
        """(n, d, k) at each point."""
        if self.axis == "n":
            return [(n // share, d, 2) for share in (16, 8, 4, 2, 1)]
        if self.axis == "k":
            return [(n // 2, d, k) for k in (1, 2, 4, 8)]
        # With no penalty the idle columns carry the error only once there are many of them.
        return [(n // 8, columns, 2) for columns in ((4, 16, 128) if self.penalised else (32, 128))]

    def errors(self, n: int, d: int, rng: np.random.Generator) -> Array:
        """One run. Along k and d its points share their random numbers, which steadies the slope."""
        sizes, seed = self.sizes(n, d), rng.integers(2**63)
        if self.axis == "log d":
            data = self.draw(n=sizes[-1][0], d=sizes[-1][1], seed=seed)
            return np.array([self._error(data, d) for _, d, _ in sizes])
        return np.array([self._error(self.draw(n=n, d=d, k=k, seed=seed), d) for n, d, k in sizes])

    def _error(self, data: Dataset, d: int) -> float:
        """‖δ_fit − δ*‖ for the first d columns."""
        penalty = L1(penalty_strength(len(data.X_p), d, data.nu)) if self.penalised else None
        estimate = fitted(TrimmedProblem(data.X_p[:, :d], data.X_q[:, :d], self.nu or data.nu, penalty))
        return np.inf if estimate is None else float(np.linalg.norm(estimate - data.delta[:d]))


def penalty_strength(n: int, d: int, nu: float) -> float:
    """λ = ν √(log d / n_kept)."""
    return float(nu * np.sqrt(np.log(d) / (nu * n)))


def checked_sample(draw: Draw, n: int, d: int, runs: int, seed: int) -> Dataset:
    """Check a theorem's arguments, and draw the sample on which its setting is judged."""
    as_count(n, "n", least=2000)  # the smallest fits have n/16 rows, and n/8 rows for 128 columns
    as_count(d, "d", least=8)  # the largest k
    as_count(runs, "runs", least=2)
    return draw(n, d, seed=as_count(seed, "seed", least=0))


def rates(draw: Draw, controls: list[Sweep], n: int, d: int, runs: int, seed: int, **how: Any) -> Steps:
    """Test the three exponents on the data of `draw`. Beside the theorem's own `controls` there is λ = 0."""
    for rows in (n // 16, n):
        noise = np.array(monte_carlo(partial(_noise, draw, rows, d), 2 * runs, seed, label="λ", **how))
        yield {f"share of {2 * runs} draws with λ ≥ 2‖∇L(δ*, w*)‖∞, at n = {rows}": np.mean(noise <= 0.5)}
        yield {f"(29), (31) share with ‖∇L(δ*, w*)‖∞ ≥ λ, at n = {rows}": np.mean(noise >= 1)}
    tests = [Sweep(axis, draw) for axis in _EXPONENTS]
    controls, series = [*controls, Sweep("log d", draw, "λ = 0", penalised=False)], []
    # The controls miss by so much that a quarter of the runs shows it.
    for group, count, role in [(tests, runs, "measured"), (controls, max(runs // 4, 2), "control")]:
        stream = np.random.SeedSequence([seed, group is controls])
        results = monte_carlo(partial(_run, group, n, d), count, stream, label=f"rates, {role}", **how)
        for sweep, errors in zip(group, zip(*results, strict=True), strict=True):
            (rows, columns, k), (exponent, margin) = np.transpose(sweep.sizes(n, d)), _EXPONENTS[sweep.axis]
            sizes = {"n": rows, "k": k, "log d": np.log(columns)}[sweep.axis]
            test = rate(sweep.axis, errors, sizes, exponent, margin=margin)
            name = f"exponent of {sweep.axis}" + f" with {sweep.control}" * bool(sweep.control)
            assert test.rate is not None
            yield control(sweep.control, test) if sweep.control else test
            yield {name: test.rate.slope}
            x, fit = np.sqrt(k * np.log(columns) / rows), f"{test.rate.slope:+.2f} ± {test.uncertainty:.2f}"
            series.append((role, f"{name}: {fit}", x, test.rate.errors, "-"))
    x, y = series[0][2:4]
    series.append(("bound", "proportional to √(k log d / n)", x, x * np.exp(np.log(y / x).mean()), "-"))
    yield plot("√(k log d / n)", "root mean square of ‖δ_fit − δ*‖", *series, xscale="log", yscale="log")


def _run(sweeps: list[Sweep], n: int, d: int, rng: np.random.Generator) -> list[Array]:
    return [sweep.errors(n, d, rng) for sweep in sweeps]


def _noise(draw: Draw, n: int, d: int, rng: np.random.Generator) -> float:
    """‖∇L(δ*, w*)‖∞ / λ, which the theorems need to be at most ½."""
    data = draw(n, d, seed=rng)
    gradient = TrimmedProblem(data.X_p, data.X_q, data.nu).at(data.delta).gradient
    return sup(gradient) / penalty_strength(n, d, data.nu)
