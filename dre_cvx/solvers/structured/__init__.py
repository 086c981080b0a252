"""Newton's method for the trimmed problem, on NumPy and BLAS. See docs/structured-solver.md.

`newton` is the outer loop, `objective` makes the passes over the data, `groups` shrinks the numerator to the
rows near the threshold, `model` writes down the small problem that is left, and `hinge_qp` solves it.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...history import Round
from ...problems import TrimmedProblem
from .. import Candidate, Options
from ..conditioning import on_all_rows, reduce
from .newton import maximise


def structured(problem: TrimmedProblem, options: Options) -> Iterator[Candidate]:
    reduced = reduce(problem)
    starts = [None] if options.start is None else [reduced.from_user(options.start), None]
    for start in starts:
        result = maximise(reduced.problem, start, options.max_iter or 300, options.progress)
        weights = on_all_rows(result.weights, problem.a)
        rounds = [Round(reduced.to_user(beta), value) for beta, value in result.trace]
        yield Candidate(rounds[-1].delta, result.status, weights, exact_weights=True, rounds=rounds)
