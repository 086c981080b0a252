"""Seeded Monte Carlo through joblib."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .display import with_progress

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
    from joblib import delayed

    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    streams = [np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, k)) for k in range(runs)]
    calls = [delayed(task)(np.random.default_rng(stream)) for stream in streams]
    return list(with_progress(_in_order(calls, n_jobs), label, total=runs, show=show))


def _in_order(calls: list[Any], n_jobs: int | None) -> Iterator[Any]:
    """Yield results while later calls are still running, so that a progress bar moves."""
    from joblib import Parallel, effective_n_jobs
    from joblib.parallel import get_active_backend

    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator")(calls)
        return
    with Parallel(n_jobs) as parallel:  # this back end returns only whole lists, so hand it short ones
        size = max(4 * effective_n_jobs(n_jobs), len(calls) // 20)
        for start in range(0, len(calls), size):
            yield from parallel(calls[start : start + size])
