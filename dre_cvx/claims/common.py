"""What the paper's checks share: their steps, hypotheses, tolerances and bare conic solves."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._utils import Array
from ..datasets import Dataset, cube
from ..model import Model, solve_model
from ..problems import Problem
from ..results import ModelSolution, Solution
from ..watching import Watcher, watching
from .report import Comparison, Control, Hypothesis
from .steps import at_most, control, equal, given

Step = tuple[Comparison, Control]
Tests = list[Comparison]
# A conic solver closes the gap to GAP or better, and δ is only as accurate as the gap's square root.
GAP, VALUE_TOL, DELTA_TOL = 1e-9, 1e-6, 1e-4
_RANK_TOL = 1e-7  # for singular values; its square, an eigenvalue of the covariance, is near rounding


def identity(quantity: str, left: Any, right: Any, mistake: str, wrong: Any, tol: float = VALUE_TOL) -> Step:
    """The step left = right, and its control: the right side is `wrong` after that `mistake`."""
    return equal(quantity, left, right, tol=tol), control(mistake, equal(quantity, left, wrong, tol=tol))


def inequality(quantity: str, measured: Any, bound: Any, mistake: str, wrong: Any) -> Step:
    """The step measured ≤ bound, likewise."""
    return at_most(quantity, measured, bound), control(mistake, at_most(quantity, measured, wrong))


def any_cube(n: int, d: int, **options: Any) -> Dataset:
    """`datasets.cube`, even with one column."""
    return cube(n, d, k=1 if d == 1 else 2, **options)


def has_full_rank(Q: Array) -> Hypothesis:
    varying = Q[:, np.ptp(Q, axis=0) > 0]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    rank = int(np.linalg.matrix_rank(scaled, rtol=_RANK_TOL)) if varying.size else 0
    return given("cov(X_q) is positive definite", rank == Q.shape[1], f"rank {rank} of {Q.shape[1]}")


def tilted(rows: Array, delta: Array) -> tuple[float, Array]:
    """log N(δ) over equally weighted rows, and their weights u ∝ exp(δ·x)."""
    total = logsumexp(scores := rows @ delta)
    return float(total - np.log(len(rows))), np.exp(scores - total)


def log_ratios(Q: Array, delta: Array, rows: Array | None = None) -> Array:
    """log r(x; δ) for each of the rows, which by default are the denominator's."""
    return (Q if rows is None else rows) @ delta - tilted(Q, delta)[0]


def sup(values: Any) -> float:
    """The ∞-norm."""
    return float(np.max(np.abs(values)))


def directions(rng: np.random.Generator, count: int, d: int) -> Array:
    """Random unit vectors, as rows."""
    vectors = rng.normal(size=(count, d))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def solved(model: Model) -> ModelSolution:
    """Solve a model as it is written. Without its problem, the oracle has no say in the answer."""
    with watching(Watcher()):  # a control's model is meant to be amiss
        return solve_model(Model(model.objective, model.constraint_dict), tol=10 * GAP)


def same_delta(quantity: str, distance: Any, excess: float) -> Comparison:
    """Two solvers' δs agree. If they differ but their objectives, `excess` apart, do not, that is undecided:
    along so flat a direction neither solver can place δ."""
    flat = sup(distance) > DELTA_TOL and abs(excess) <= VALUE_TOL
    return at_most(quantity, distance, DELTA_TOL, uncertainty=sup(distance) if flat else 0.0)


def same_answer(label: str, problem: Problem, found: ModelSolution, best: ModelSolution | Solution) -> Tests:
    """A minimised model against the maximum. The threshold t is among the terms that cancel in its value."""
    delta, value = best.delta, best.objective if isinstance(best, Solution) else best.value
    apart = np.abs(found.delta - delta) / max(1, sup(found.delta))
    excess = problem.objective(found.delta) - problem.objective(delta)
    size = max(1, abs(value), sup(found.variables.get("t", 0)))
    return [
        same_delta(f"{label}, relative difference in δ", apart, excess),
        equal(f"{label}, in value", -found.value / size, value / size, tol=VALUE_TOL),
    ]
