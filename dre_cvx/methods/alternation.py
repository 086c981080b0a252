"""The outer loop over the weights, around the cvxpy δ-subproblem.

"Solve for δ, re-sort the weights" is best response in a max-min game, and it cycles. The cure is memory: a row
whose weight has ever changed is *contested*, and later δ-steps treat it as (8) does. The contested set only
grows, so the loop ends, and it ends with the two bounds equal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import formulations
from .._utils import Array, Mask, with_progress
from ..objective import Program
from . import Candidate, Options
from .conditioning import on_all_rows, standardise
from .conic import Setup, setups, value_of
from .history import Round
from .proposals import Status

_BOUNDS_MEET = 1e-9  # about the accuracy of a conic solve
_MOVED = 1e-9  # of a row's mass; a smaller change in its weight is rounding
_CLIP = 3  # spreads
_BOX = 10.0  # in standardised units: far enough to show which way an unbounded step runs


@dataclass(frozen=True)
class _Step:
    status: Status
    beta: Array | None
    upper: float


class _Loop:
    """What both loops share: the conditioned problem, the δ-step and the record.

    The sides' rows are counted as one list, side p's first.
    """

    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.conditioned = standardise(program)
        self.standard = standard = self.conditioned.program
        self.masses = np.concatenate([side.masses for side in standard.sides])
        self.rounds: list[Round] = []
        if options.start is None:  # a difference of means that far outliers cannot turn
            start = standard.a @ np.clip(standard.P, -_CLIP, _CLIP) - standard.b @ np.clip(
                standard.Q, -_CLIP, _CLIP
            )
        else:
            start = self.conditioned.from_user(options.start)
        self.first_weights = self.sort(start)
        self.limit, self.show = options.max_iter or 50, options.progress

    def counter(self) -> Iterator[int]:
        return iter(with_progress(iter(range(self.limit)), "alternation rounds", show=self.show))

    def sort(self, beta: Array) -> Array:
        return np.concatenate([scores.weights() for scores in self.standard.at(beta).sides])

    def by_side(self, values: Any) -> list[Any]:
        return np.split(values, [len(self.standard.a)])[: len(self.standard.sides)]

    def step(self, setup: Setup, weights: Array, contested: Mask) -> _Step:
        held, free = self.by_side(weights.copy()), self.by_side(contested)
        model = formulations.delta_step(self.standard, *((held, free) if len(held) == 2 else (*held, *free)))
        status = setup.run(model)
        beta = value_of(model.var_dict["delta"].value, status)
        upper = float(model.value) if beta is not None else np.inf
        if beta is None:  # these weights may be at fault rather than the problem, as with far outliers
            beta = setup.run_in_box(model, _BOX)
        if beta is not None:
            for w, rows, suffix in zip(held, free, formulations.SUFFIXES, strict=False):
                if rows.any():
                    w[rows] = model.constraint_dict[f"hinge{suffix}"].dual_value
            w, *others = (
                on_all_rows(w, side.masses) for w, side in zip(held, self.program.sides, strict=True)
            )
            delta = self.conditioned.to_user(beta)
            self.rounds.append(
                Round(delta, self.program.at(delta).value, upper, w, int(contested.sum()), *others)
            )
        return _Step(status, beta, upper)

    def candidate(self, setup: Setup, step: _Step, detail: str = "", cycle: int | None = None) -> Candidate:
        record = {"detail": detail, "rounds": list(self.rounds), "cycle": cycle}
        if step.beta is None:
            return setup.candidate(None, step.status, **record)
        last = self.rounds[-1]
        weights = [last.weights, last.weights_q][: len(self.program.sides)]
        return setup.candidate(last.delta, step.status, weights=weights, **record)

    def out_of_rounds(self, setup: Setup, step: _Step) -> Candidate:
        stopped = replace(step, status=Status.OUT_OF_STEPS)
        return self.candidate(setup, stopped, f"stopped after max_iter={self.limit} rounds")


def alternation(program: Program, options: Options) -> Iterator[Candidate]:
    loop = _Loop(program, options)
    weights, masses = loop.first_weights, loop.masses
    contested = np.zeros(len(weights), dtype=bool)
    for setup in setups(options):
        for _ in loop.counter():
            step = loop.step(setup, weights, contested)
            if step.beta is None:
                break
            changed = ~contested & (np.abs(loop.sort(step.beta) - weights) > _MOVED * masses)
            if not changed.any() or abs(step.upper - loop.rounds[-1].lower) <= _BOUNDS_MEET:
                break
            weights, contested = loop.sort(step.beta), contested | changed
        else:
            yield loop.out_of_rounds(setup, step)
            return
        yield loop.candidate(setup, step)


def plain_alternation(program: Program, options: Options) -> Iterator[Candidate]:
    loop = _Loop(program, options)
    seen, nobody = [loop.first_weights], np.zeros(len(loop.first_weights), dtype=bool)
    for _ in loop.counter():
        for setup in setups(options):
            if (step := loop.step(setup, seen[-1], nobody)).beta is not None:
                break
        if step.beta is None:
            yield loop.candidate(setup, step)
            return
        weights = loop.sort(step.beta)
        if periods := [k for k, old in enumerate(reversed(seen), start=1) if np.array_equal(old, weights)]:
            cycle = periods[0] if periods[0] > 1 else None
            detail = f"the weights repeat in a cycle of length {cycle}" if cycle else "the weights settled"
            yield loop.candidate(setup, step, detail, cycle)
            return
        seen.append(weights)
    yield loop.out_of_rounds(setup, step)
