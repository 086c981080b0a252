"""The outer loop over the weights, around the cvxpy δ-subproblem.

"Solve for δ, re-sort the weights" is best response in a max-min game, and it cycles. The cure is memory: a row
whose weight has ever changed is *contested*, and later δ-steps treat it as (8) does. The contested set only
grows, so the loop ends, and it ends with the two bounds equal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import formulations
from .._utils import Array, Mask, with_progress
from ..problems import Program, kept_weights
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
    weights: Array
    upper: float


class _Loop:
    """What both loops share: the conditioned problem, the δ-step and the record."""

    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.conditioned = standardise(program)
        self.standard = standard = self.conditioned.program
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
        return kept_weights(self.standard.P @ beta, self.standard.a, self.standard.rules[0].nu)

    def step(self, setup: Setup, weights: Array, contested: Mask) -> _Step:
        model = formulations.delta_step(self.standard, weights, contested)
        status = setup.run(model)
        beta = value_of(model.var_dict["delta"].value, status)
        upper = float(model.value) if beta is not None else np.inf
        if beta is None:  # these weights may be at fault rather than the problem, as with far outliers
            beta = setup.run_in_box(model, _BOX)
        weights = weights.copy()
        if beta is not None:
            if contested.any():
                weights[contested] = model.constraint_dict["hinge"].dual_value
            delta, full = self.conditioned.to_user(beta), on_all_rows(weights, self.program.a)
            self.rounds.append(Round(delta, self.program.at(delta).value, upper, full, int(contested.sum())))
        return _Step(status, beta, weights, upper)

    def candidate(self, setup: Setup, step: _Step, detail: str = "", cycle: int | None = None) -> Candidate:
        record = {"detail": detail, "rounds": list(self.rounds), "cycle": cycle}
        if step.beta is None:
            return setup.candidate(None, step.status, **record)
        return setup.candidate(
            self.rounds[-1].delta, step.status, weights=[self.rounds[-1].weights], **record
        )

    def out_of_rounds(self, setup: Setup, step: _Step) -> Candidate:
        stopped = replace(step, status=Status.OUT_OF_STEPS)
        return self.candidate(setup, stopped, f"stopped after max_iter={self.limit} rounds")


def alternation(program: Program, options: Options) -> Iterator[Candidate]:
    loop = _Loop(program, options)
    weights, masses = loop.first_weights, loop.standard.a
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
