"""Algorithm 1: sort, then take one proximal subgradient step in δ, with a diminishing step size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils import counted, with_progress
from ..conic import Status
from ..objective import Program
from .conditioning import standardise
from .history import Round
from .proposals import Candidate, Options


def subgradient(program: Program, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(program)
    standard: Any = conditioned.program
    beta = 0 * standard.spread if options.start is None else conditioned.from_user(options.start)
    steps, rounds = options.max_iter or 2000, []
    for k in with_progress(range(1, steps + 1), "Algorithm 1", show=options.progress):
        point = standard.at(beta)
        rounds.append(Round(conditioned.to_user(beta), point.value))
        gradient = point.gradient()
        # A far outlier must not throw δ away, so a long gradient is cut to length 1.
        rate = (options.step_size or 0.5) / np.sqrt(k) / max(program.nominal_mass, np.linalg.norm(gradient))
        beta = standard.R.prox(beta + rate * gradient, rate)
    best = max(rounds, key=lambda r: r.lower)  # the steps are not all ascents
    yield Candidate(best.delta, Status.OUT_OF_STEPS, f"ran {counted(steps, 'step')}", rounds=rounds)
