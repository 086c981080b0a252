"""Seeded Monte Carlo through joblib."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .display import progress

T = TypeVar("T")


def monte_carlo(
    task: Callable[[np.random.Generator], T],
    runs: int,
    seed: int | np.random.SeedSequence,
    n_jobs: int | None = None,
    label: str = "Monte Carlo",
    show: bool = True,
) -> list[T]:
    """Call `task` `runs` times. Run k has its own random stream, so the number of workers does not matter.

    `n_jobs=None` follows ``joblib.parallel_config``, which is also how a Dask cluster is chosen.
    """
    from joblib import Parallel, delayed

    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    streams = [np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, k)) for k in range(runs)]
    results = Parallel(n_jobs, return_as="generator")(
        delayed(task)(np.random.default_rng(s)) for s in streams
    )
    return list(progress(results, label, total=runs, show=show))
