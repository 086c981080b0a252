"""The built-in deterministic claims, each as a claim about any problem, for the search for a counterexample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..penalties import L1, L2
from ..problems import TrimmedProblem
from .curvature import lemma_1, theorem_1
from .duality import footnote, kkt_conditions, no_duality_gap, proposition_1
from .outliers import lemma_2
from .stating import Claim, Steps
from .svm import proposition_2, proposition_2_exact


def _problems(rng: np.random.Generator) -> TrimmedProblem:
    P, Q = 2 * rng.normal(size=(2, 20, rng.integers(1, 4)))
    penalty = [None, L1(0.1), L2(0.1), L2(1)][rng.integers(4)]
    return TrimmedProblem(P + rng.uniform(0, 2), Q, rng.choice([0.5, 0.75, 0.9]), penalty)


def _both(problem: TrimmedProblem, **more: Any) -> dict[str, Any]:
    return {"X_p": problem.P, "X_q": problem.Q, **more}


def _first_axis(problem: TrimmedProblem) -> Any:
    """Theorem 1 and Lemma 2 hold for any δ* that meets their hypotheses."""
    return np.eye(problem.P.shape[1])[0]


_ARGUMENTS: dict[Any, Callable[[TrimmedProblem], dict[str, Any]]] = {
    proposition_1: lambda p: _both(p, nu=p.nu, penalty=p.penalty),
    kkt_conditions: lambda p: _both(p, nu=p.nu, penalty=p.penalty),
    footnote: lambda p: _both(p, nu=p.nu),
    no_duality_gap: lambda p: _both(p, nu=p.nu),
    proposition_2: lambda p: {"X_p": p.P[: len(p.Q)], "X_q": p.Q[: len(p.P)]},
    proposition_2_exact: _both,
    lemma_1: lambda p: {"X_q": p.Q},
    theorem_1: lambda p: _both(p, nu=p.nu, delta=_first_axis(p)),
    lemma_2: lambda p: _both(p, delta=_first_axis(p), outliers=np.arange(len(p.P)) == p.P[:, 0].argmax()),
}


def _on_problem(check: Any, problem: TrimmedProblem) -> Steps:
    return check.claim.steps(**_ARGUMENTS[check](problem))


ON_PROBLEMS: dict[Any, Claim] = {
    check.claim.steps: replace(check.claim, steps=partial(_on_problem, check), cases=_problems)
    for check in _ARGUMENTS
}
