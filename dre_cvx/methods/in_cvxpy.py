"""The methods that hand cvxpy the rows: one solve of the slack form or of the dual, or a loop of δ-steps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from .. import equations
from .._utils import Array, Mask, with_progress
from ..conic import Setup, Status, setups
from ..equations import SUFFIXES, Named
from ..objective import Program
from .conditioning import Conditioned, standardise
from .history import Round
from .proposals import Candidate, Options

_BOUNDS_MEET = 1e-9  # about the accuracy of a conic solve
_MOVED = 1e-9  # of a row's mass; a smaller change in its weight is rounding
_CLIP = 3  # spreads
_STEP_BOX, _WIDE_BOX = 10.0, 1e4  # standardised: far enough to show which way an unbounded model runs
_MOST_ROUNDS = 50


def primal(program: Program, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(program)
    model = equations.slack_form(conditioned.program)
    for setup in setups(options.solver, options.solver_options):
        status = setup.run(model)
        beta = _usable(model.var_dict["delta"].value, status)
        if status is Status.UNBOUNDED and not hasattr(program.R, "far_slope"):
            beta = _best_in_box(model, setup, _WIDE_BOX)  # shows the oracle which way to look
        yield _proposed(conditioned, beta, status, setup)


def dual(program: Program, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(program)
    model = equations.dual(conditioned.program)
    for setup in setups(options.solver, options.solver_options):
        status = setup.run(model)
        beta = _usable(model.constraint_dict["moments"].dual_value, status)
        yield _proposed(conditioned, beta, status, setup, np.inf if beta is None else model.solution.opt_val)


def _proposed(
    conditioned: Conditioned, beta: Array | None, status: Status, setup: Setup, upper: float = np.inf
) -> Candidate:
    if beta is None:
        return Candidate(None, status, setup=setup)
    delta = conditioned.to_user(beta)
    only = Round(delta, conditioned.original.at(delta).value, float(upper))
    return Candidate(delta, status, setup=setup, rounds=[only])


def alternation(program: Program, options: Options) -> Iterator[Candidate]:
    """Best response in a max-min game cycles, as `plain_alternation` shows. The cure is memory.

    A row whose weight has ever changed is *contested*, and later δ-steps treat it as (8) does. The contested set only
    grows, so the loop ends, and it ends with the two bounds equal.
    """
    loop = _Loop(program, options)
    weights, contested = loop.sort(), np.zeros(len(loop.masses), dtype=bool)
    for setup in setups(options.solver, options.solver_options):
        for _ in loop.counter():
            if (step := loop.step(setup, weights, contested)).delta is None:
                break
            resorted, last = loop.sort(), step.rounds[-1]
            changed = ~contested & (np.abs(resorted - weights) > _MOVED * loop.masses)
            if not changed.any() or abs(last.upper - last.lower) <= _BOUNDS_MEET:
                break
            weights, contested = resorted, contested | changed
        else:
            yield loop.out_of_rounds(step)
            return
        yield step


def plain_alternation(program: Program, options: Options) -> Iterator[Candidate]:
    """Solve for δ, re-sort the weights, and stop when they repeat."""
    loop = _Loop(program, options)
    seen, nobody = [loop.sort()], np.zeros(len(loop.masses), dtype=bool)
    for _ in loop.counter():
        for setup in setups(options.solver, options.solver_options):
            if (step := loop.step(setup, seen[-1], nobody)).delta is not None:
                break
        else:
            yield step
            return
        weights = loop.sort()
        if periods := [k for k, old in enumerate(reversed(seen), start=1) if np.array_equal(old, weights)]:
            cycle = periods[0] if periods[0] > 1 else None
            detail = f"the weights repeat in a cycle of length {cycle}" if cycle else "the weights settled"
            yield replace(step, detail=detail, cycle=cycle)
            return
        seen.append(weights)
    yield loop.out_of_rounds(step)


class _Loop:
    """What both loops share: the latest standardised δ, called β, and the record. Side p's rows come first."""

    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.conditioned = program, standardise(program)
        self.standard = standard = self.conditioned.program
        self.masses = np.concatenate([side.masses for side in standard.sides])
        self.limit, self.show = options.max_iter or _MOST_ROUNDS, options.progress
        self.rounds: list[Round] = []
        if options.start is None:  # a difference of means that far outliers cannot turn
            P, Q = (rows.clip(-_CLIP, _CLIP) for rows in (standard.P, standard.Q))
            self.beta = standard.a @ P - standard.b @ Q
        else:
            self.beta = self.conditioned.from_user(options.start)

    def counter(self) -> Iterable[int]:
        return with_progress(iter(range(self.limit)), "alternation rounds", show=self.show)

    def sort(self) -> Array:
        """The best weights at β."""
        return np.concatenate([scores.weights() for scores in self.standard.at(self.beta).sides])

    def step(self, setup: Setup, weights: Array, contested: Mask) -> Candidate:
        """Move β to the best for these weights."""
        held, free = self._by_side(weights.copy()), self._by_side(contested)
        model = equations.delta_step(self.standard, held, free)
        status = setup.run(model)
        beta = _usable(model.var_dict["delta"].value, status)
        upper = np.inf if beta is None else float(model.value)
        if beta is None:  # these weights may be at fault rather than the problem, as with far outliers
            beta = _best_in_box(model, setup, _STEP_BOX)
        if beta is None:
            return Candidate(None, status, setup=setup)
        for w, rows, suffix in zip(held, free, SUFFIXES, strict=False):
            if rows.any():
                w[rows] = model.constraint_dict[f"hinge{suffix}"].dual_value
        self.beta, delta, held = beta, self.conditioned.to_user(beta), self.conditioned.on_all_rows(held)
        lower = self.program.at(delta).value
        self.rounds.append(Round(delta, lower, upper, held[0], int(contested.sum()), *held[1:]))
        return Candidate(delta, status, setup=setup, rounds=list(self.rounds))

    def out_of_rounds(self, last: Candidate) -> Candidate:
        return replace(last, status=Status.OUT_OF_STEPS, detail=f"stopped at round max_iter={self.limit}")

    def _by_side(self, values: Any) -> list[Any]:
        return np.split(values, [len(self.standard.a)])[: len(self.standard.sides)]


def _best_in_box(model: Named, setup: Setup, radius: float) -> Array | None:
    """The best δ with no entry above `radius`, for a model that is unbounded without that."""
    delta = model.var_dict["delta"]
    status = setup.run(Named(model.objective, model.constraint_dict | {"box": cp.abs(delta) <= radius}))
    return _usable(delta.value, status)


def _usable(value: Any, status: Status) -> Array | None:
    """A variable's or multiplier's value, if the solver left a finite one."""
    usable = status in cp.settings.SOLUTION_PRESENT and value is not None and np.isfinite(value).all()
    return np.atleast_1d(np.asarray(value, dtype=float)) if usable else None
