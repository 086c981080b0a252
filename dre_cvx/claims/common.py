"""What the paper's checks share: their search, steps, hypotheses, tolerances and bare conic solves."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import signature
from itertools import takewhile
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._utils import Array
from ..model import Model, solve_model
from ..penalties import L1, L2
from ..problems import Problem, TrimmedProblem
from ..results import ModelSolution, Solution
from ..watching import Watcher, watching
from .report import Comparison, Control, Hypothesis, Report
from .stating import claim, searched
from .steps import Steps, at_most, control, equal, given

Check = Callable[..., Report]
Step = tuple[Comparison, Control]
Tests = list[Comparison]
# A conic solver closes the gap to GAP or better, and δ is only as accurate as the gap's square root.
GAP, VALUE_TOL, DELTA_TOL = 1e-9, 1e-6, 1e-4
_TRIES = 6  # in the search, as each takes several conic solves
_RANK_TOL = 1e-7  # for singular values; its square, an eigenvalue of the covariance, is near rounding


def paper_claim(name: str, statement: str, deterministic: bool = True) -> Callable[..., Check]:
    """`claim`, for a function of X_p, X_q, nu or penalty. It then takes a problem in their place.

    A deterministic one is searched on small problems, as far as its first control that stands alone.
    """

    def decorate(steps: Callable[..., Steps]) -> Callable[..., Report]:
        @wraps(steps)
        def on_anything(*args: Any, **kwargs: Any) -> Steps:
            if args and isinstance(problem := args[0], Problem):
                is_plain = not (problem.constraints or np.ptp(problem.a) or np.ptp(problem.b))
                yield given("the loss is KL with the hinge", problem.has_the_papers_loss, repr(problem))
                yield given("the problem is (9)", isinstance(problem, TrimmedProblem), type(problem).__name__)
                yield given("its rows weigh alike, and it has no constraints", is_plain)
                P, Q = (np.asarray(X) + problem.origin for X in (problem.P, problem.Q))
                known = taken(steps, X_p=P, X_q=Q, nu=args[0].nu, penalty=problem.penalty)
                args, kwargs = args[1:], known | kwargs
            yield from steps(*args, **kwargs)

        @wraps(steps)
        def on_problem(problem: TrimmedProblem) -> Steps:
            """Theorem 1 and Lemma 2 hold for any δ* that meets their hypotheses, so the first axis will do."""
            P = problem.P
            truth = taken(steps, delta=np.eye(P.shape[1])[0], outliers=np.arange(len(P)) == P[:, 0].argmax())
            yield from takewhile(lambda step: not isinstance(step, Control), on_anything(problem, **truth))

        check = claim(name, statement, deterministic=deterministic)(on_anything)
        general = replace(vars(check)["claim"], steps=on_problem, cases=_problems, runs=0, tries=_TRIES)

        @wraps(check)
        def searching(*args: Any, **kwargs: Any) -> Report:
            return searched(check(*args, **kwargs), general, kwargs.get("seed", 0))

        vars(searching).update(claim=general)
        return searching

    return decorate


def identity(quantity: str, left: Any, right: Any, mistake: str, wrong: Any, tol: float = VALUE_TOL) -> Step:
    """The step left = right, and its control: the right side is `wrong` after that `mistake`."""
    return equal(quantity, left, right, tol=tol), control(mistake, equal(quantity, left, wrong, tol=tol))


def inequality(quantity: str, measured: Any, bound: Any, mistake: str, wrong: Any) -> Step:
    """The step measured ≤ bound, likewise."""
    return at_most(quantity, measured, bound), control(mistake, at_most(quantity, measured, wrong))


def _problems(rng: np.random.Generator) -> TrimmedProblem:
    P, Q = 2 * rng.normal(size=(2, 20, rng.integers(1, 4)))
    penalty = [None, L1(0.1), L2(0.1), L2(1)][rng.integers(4)]
    return TrimmedProblem(P + rng.uniform(0, 2), Q, rng.choice([0.5, 0.75, 0.9]), penalty)


def taken(function: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """Those of the arguments that the function has."""
    return {name: value for name, value in arguments.items() if name in signature(function).parameters}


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
