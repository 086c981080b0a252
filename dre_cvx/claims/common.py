"""What the paper's checks share: their search, common hypotheses, tolerances and bare conic solves."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import signature
from itertools import takewhile
from typing import Any

import numpy as np

from .._utils import Array
from ..losses import KL
from ..model import Model, solve_model
from ..penalties import L1, L2
from ..problems import TrimmedProblem
from ..results import ModelSolution
from ..watching import Watcher, watching
from .report import Comparison, Control, Hypothesis, Report
from .stating import claim, searched
from .steps import Steps, at_most, given

# A conic solver closes the gap to GAP or better, and δ is only as accurate as the gap's square root.
GAP, VALUE_TOL, DELTA_TOL = 1e-9, 1e-6, 1e-4
_TRIES = 6  # in the search, as each takes several conic solves
_RANK_TOL = 1e-7  # for singular values; its square, an eigenvalue of the covariance, is near rounding


def general_claim(name: str, statement: str) -> Callable[[Callable[..., Steps]], Callable[..., Report]]:
    """`claim`, with a search on small problems. Its arguments are named as in `_arguments`; its controls come last."""

    def decorate(steps: Callable[..., Steps]) -> Callable[..., Report]:
        check = claim(name, statement)(steps)

        @wraps(steps)
        def on_problem(problem: TrimmedProblem) -> Steps:
            taken = {k: v for k, v in _arguments(problem).items() if k in signature(steps).parameters}
            return takewhile(lambda step: not isinstance(step, Control), steps(**taken))

        general = replace(vars(check)["claim"], steps=on_problem, cases=_problems, runs=0, tries=_TRIES)

        @wraps(check)
        def searching(*args: Any, **kwargs: Any) -> Report:
            return searched(check(*args, **kwargs), general, kwargs.get("seed", 0))

        vars(searching).update(claim=general)
        return searching

    return decorate


def _problems(rng: np.random.Generator) -> TrimmedProblem:
    P, Q = 2 * rng.normal(size=(2, 20, rng.integers(1, 4)))
    penalty = [None, L1(0.1), L2(0.1), L2(1)][rng.integers(4)]
    return TrimmedProblem(P + rng.uniform(0, 2), Q, rng.choice([0.5, 0.75, 0.9]), penalty)


def _arguments(problem: TrimmedProblem) -> dict[str, Any]:
    """Theorem 1 and Lemma 2 hold for any δ* that meets their hypotheses, so the first axis will do."""
    P, Q = problem.P, problem.Q
    truth = {"delta": np.eye(P.shape[1])[0], "outliers": np.arange(len(P)) == P[:, 0].argmax()}
    return {"X_p": P, "X_q": Q, "nu": problem.nu, "penalty": problem.penalty, **truth}


def has_full_rank(Q: Array) -> Hypothesis:
    varying = Q[:, np.ptp(Q, axis=0) > 0]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    rank = int(np.linalg.matrix_rank(scaled, rtol=_RANK_TOL)) if varying.size else 0
    return given("cov(X_q) is positive definite", rank == Q.shape[1], f"rank {rank} of {Q.shape[1]}")


def own(**arguments: Any) -> bool:
    """Whether the user brought these, which only make sense together."""
    missing = [name for name, value in arguments.items() if value is None]
    if 0 < len(missing) < len(arguments):
        remedy = f"To check your own samples pass {', '.join(arguments)}; for generated ones pass none."
        raise ValueError(f"{missing[0]} is missing. {remedy}")
    return not missing


def tilted(rows: Array, delta: Array) -> tuple[float, Array]:
    """log N(δ) over equally weighted rows, and their weights u ∝ exp(δ·x)."""
    return KL().tilt(rows @ delta, np.full(len(rows), 1 / len(rows)))[:2]


def log_ratios(Q: Array, delta: Array) -> Array:
    """log r(q_j; δ) for each row of the denominator."""
    return Q @ delta - tilted(Q, delta)[0]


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
