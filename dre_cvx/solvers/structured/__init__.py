"""Newton's method for the trimmed problem, on NumPy and BLAS. See docs/structured-solver.md.

`newton` is the outer loop, `passes` makes the passes over the data, `groups` shrinks the numerator to the
rows near the threshold, `model` writes down the small problem that is left, and `hinge_qp` solves it.
"""

from collections.abc import Iterator

from ...problems import Program, TrimmedProblem
from .. import Candidate, Options
from ..conditioning import on_all_rows, reduce
from ..history import Round
from ..proposals import Status
from .newton import MOST_STEPS, maximise


def structured(program: Program, options: Options) -> Iterator[Candidate]:
    reduced = reduce(program)
    starts = [None] if options.start is None else [reduced.from_user(options.start), None]
    for start in starts:
        result = maximise(reduced.program, start, options.max_iter or MOST_STEPS, options.progress)
        weights = [on_all_rows(result.weights, program.a)]
        rounds = [Round(reduced.to_user(beta), value) for beta, value in result.trace]
        detail = f"stopped after {len(rounds) - 1} steps" if result.status is Status.OUT_OF_STEPS else ""
        yield Candidate(rounds[-1].delta, result.status, detail, weights, exact_weights=True, rounds=rounds)
