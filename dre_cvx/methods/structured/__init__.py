"""Newton's method for every problem, on NumPy and BLAS. See docs/structured-solver.md.

`newton` is the outer loop, `passes` makes the passes over the data, and `sides` and `groups` shrink each side to the
rows near its threshold. `model` writes down the small problem that is left, and `hinge_qp` solves it, with
`norms` for a group lasso and `wide` for a wide elastic net; `terms` does so for users' cvxpy terms.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...objective import Program
from ...penalties import split
from ..conditioning import on_all_rows, reduce
from ..history import Round
from ..proposals import Candidate, Options, Status
from .newton import MOST_STEPS, STATIONARY, cleared, maximise

_MOST_CONIC_STEPS = 40  # after which the whole conic model is the better bet


def structured(program: Program, options: Options, stationary: float = STATIONARY) -> Iterator[Candidate]:
    reduced = reduce(program)
    built_in, custom = split(reduced.program.R, len(reduced.program.spread))
    form = None if custom is None else custom.form
    if custom and not form:
        yield Candidate(None, Status.FAILED, "the custom terms are too large")
        return
    steps = options.max_iter or (MOST_STEPS if form is None else _MOST_CONIC_STEPS)
    for start in [None] if options.start is None else [reduced.from_user(options.start), None]:
        result = maximise(
            replace(reduced.program, R=built_in), start, steps, options.progress, form, stationary
        )
        if form is None and program.rules[0].t0 is not None:
            result = cleared(reduced.program, result)
        if not result.trace:
            yield Candidate(None, result.status)
            return
        weights = [on_all_rows(w, side.masses) for w, side in zip(result.weights, program.sides, strict=True)]
        rounds = [Round(reduced.to_user(beta), value) for beta, value in result.trace]
        detail = f"stopped after {len(rounds) - 1} steps" if result.status is Status.OUT_OF_STEPS else ""
        witness = result.witness and replace(result.witness, weights=weights)
        yield Candidate(rounds[-1].delta, result.status, detail, weights, True, witness, rounds=rounds)
