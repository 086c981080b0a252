"""The outer loop over the weights, around the cvxpy δ-subproblem.

"Solve for δ, re-sort the weights" is best response in a max-min game, and it cycles. The cure is memory: a row
whose weight has ever changed is *contested*, and later δ-steps treat it as (8) does. The contested set only
grows, so the loop ends, and it ends with the two bounds equal.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import formulations
from ..display import progress
from ..history import Round
from ..problems import TrimmedProblem
from ..samples import Array, Mask
from ..trimming import kept_weights
from . import Candidate, Options
from .conditioning import on_all_rows, standardise
from .conic import Rung, ladder, value_of

_BOUNDS_MEET = 1e-9
_BOX = 10.0  # in standardised units: far enough to show which way an unbounded step runs


@dataclass(frozen=True)
class _Step:
    status: str
    beta: Array | None
    weights: Array
    upper: float


class _Loop:
    """What both loops share: the conditioned problem, the δ-step and the record."""

    def __init__(self, problem: TrimmedProblem, options: Options) -> None:
        self.problem, self.conditioned = problem, standardise(problem)
        self.standard = standard = self.conditioned.problem
        self.rounds: list[Round] = []
        if options.start is None:  # a difference of means that far outliers cannot turn
            start = standard.a @ np.clip(standard.P, -3, 3) - standard.b @ np.clip(standard.Q, -3, 3)
        else:
            start = self.conditioned.from_user(options.start)
        self.first_weights = self.sort(start)
        self.limit, self.show = options.max_iter or 50, options.progress

    def counter(self) -> Iterator[int]:
        return iter(progress(iter(range(self.limit)), "alternation rounds", show=self.show))

    def sort(self, beta: Array) -> Array:
        return kept_weights(self.standard.P @ beta, self.standard.a, self.standard.nu)

    def step(self, rung: Rung, weights: Array, contested: Mask) -> _Step:
        model = formulations.delta_step(self.standard, weights, contested)
        status = rung.run(model)
        beta = value_of(model.var_dict["delta"].value, status)
        upper = float(model.value) if beta is not None else np.inf
        if beta is None:  # these weights may be at fault rather than the problem, as with far outliers
            beta = rung.run_in_box(model, _BOX)
        weights = weights.copy()
        if beta is not None:
            if contested.any():
                weights[contested] = model.constraint_dict["hinge"].dual_value
            delta, full = self.conditioned.to_user(beta), on_all_rows(weights, self.problem.a)
            self.rounds.append(Round(delta, self.problem.objective(delta), upper, full, int(contested.sum())))
        return _Step(status, beta, weights, upper)

    def candidate(
        self, rung: Rung, step: _Step, status: str | None = None, cycle: int | None = None
    ) -> Candidate:
        last = None if step.beta is None else self.rounds[-1]
        return rung.candidate(
            last.delta if last else None,
            status or step.status,
            weights=last.weights if last else None,
            rounds=list(self.rounds),
            cycle=cycle,
        )


def alternation(problem: TrimmedProblem, options: Options) -> Iterator[Candidate]:
    loop = _Loop(problem, options)
    weights, masses = loop.first_weights, loop.standard.a
    contested = np.zeros(len(weights), dtype=bool)
    for rung in ladder(options):
        status = None
        for _ in loop.counter():
            step = loop.step(rung, weights, contested)
            if step.beta is None:
                break
            changed = ~contested & (np.abs(loop.sort(step.beta) - weights) > 1e-9 * masses)
            if not changed.any() or abs(step.upper - loop.rounds[-1].lower) <= _BOUNDS_MEET:
                break
            weights, contested = loop.sort(step.beta), contested | changed
        else:
            status = f"stopped after max_iter={loop.limit} rounds"
        yield loop.candidate(rung, step, status)
        if status:
            return


def plain_alternation(problem: TrimmedProblem, options: Options) -> Iterator[Candidate]:
    loop, rungs = _Loop(problem, options), ladder(options)
    seen, nobody = [loop.first_weights], np.zeros(len(loop.first_weights), dtype=bool)
    status, cycle = f"stopped after max_iter={loop.limit} rounds", None
    for _ in loop.counter():
        for rung in rungs:
            if (step := loop.step(rung, seen[-1], nobody)).beta is not None:
                break
        if step.beta is None:
            status = step.status
            break
        weights = loop.sort(step.beta)
        if periods := [k for k, old in enumerate(reversed(seen), start=1) if np.array_equal(old, weights)]:
            cycle = periods[0] if periods[0] > 1 else None
            status = f"the weights repeat in a cycle of length {cycle}" if cycle else "the weights settled"
            break
        seen.append(weights)
    yield loop.candidate(rung, step, status, cycle)
