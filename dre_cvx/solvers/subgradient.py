"""Algorithm 1: sort, then take one proximal subgradient step in δ, with a diminishing step size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..display import progress
from ..history import Round
from ..problems import TrimmedProblem
from ..trimming import kept_weights, tilt, trimmed_sum
from . import Candidate, Options
from .conditioning import standardise


def subgradient(problem: TrimmedProblem, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(problem)
    data = conditioned.problem
    P, Q, a, b, nu, l1, l2 = data.P, data.Q, data.a, data.b, data.nu, data._l1, data._l2
    beta = np.zeros(len(l1)) if options.start is None else conditioned.from_user(options.start)
    steps, rounds = options.max_iter or 2000, []
    for k in progress(range(1, steps + 1), "Algorithm 1", show=options.progress):
        scores = P @ beta
        kept, threshold = trimmed_sum(scores, a, nu)
        log_normaliser, u = tilt(Q @ beta, b)
        value = kept - nu * log_normaliser - l1 @ np.abs(beta) - l2 @ beta**2
        rounds.append(Round(conditioned.to_user(beta), float(value)))

        gradient = kept_weights(scores, a, nu, threshold) @ P - nu * (u @ Q)
        # A far outlier must not throw δ away, so a long gradient is cut to length 1.
        rate = (options.step_size or 0.5) / np.sqrt(k) / max(nu, np.linalg.norm(gradient))
        beta = beta + rate * gradient
        beta = np.sign(beta) * np.maximum(np.abs(beta) - rate * l1, 0) / (1 + 2 * rate * l2)
    best = max(rounds, key=lambda r: r.lower)  # the steps are not all ascents
    yield Candidate(best.delta, f"ran {steps} steps", rounds=rounds)
