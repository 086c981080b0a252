"""Long work: its progress bar, its BLAS threads, and seeded Monte Carlo through joblib."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from threading import Lock, RLock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ..errors import warn

T = TypeVar("T")
_WORTH_THREADS = 20_000_000  # entries of the data

_controller = cache(ThreadpoolController)
_limiting = Lock()


@contextmanager
def blas_threads_for(entries: int) -> Iterator[None]:
    """One thread for a small problem: on a busy machine, a pool of spinning ones makes it tens of times slower.

    The limit is the whole process's, and only the thread that set it can lift it: so one call holds it.
    """
    if entries >= _WORTH_THREADS or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


def with_progress(items: Iterable[T], label: str, total: int | None = None, show: bool = True) -> Iterable[T]:
    """Iterate with a bar that appears once the work has taken two seconds."""
    in_jupyter = type(sys.stdout).__module__.startswith("ipykernel")  # which paints stderr red
    stream = sys.stdout if in_jupyter else sys.stderr
    if not show or stream is None:
        return items
    return _bar()(items, desc=label, total=total, delay=2, leave=False, file=stream)


@cache
def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # no thread that outlives it
        _lock = RLock()  # tqdm's own is a multiprocessing lock, which fixes the process's start method

    return Bar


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
    streams = (np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, k)) for k in range(runs))
    calls = (delayed(_with_warnings)(task, stream, os.getpid()) for stream in streams)
    results, seen = [], set()
    for result, caught in with_progress(_in_order(calls, runs, n_jobs), label, total=runs, show=show):
        results.append(result)
        for each in caught:
            if each not in seen:
                seen.add(each)
                warn(*each)
    return results


def _with_warnings(
    task: Callable[[np.random.Generator], T], stream: np.random.SeedSequence, home: int
) -> tuple[T, list[tuple[str, type[Warning]]]]:
    """A run's result, and the warnings that the caller would otherwise miss, being in another process."""
    if os.getpid() == home:
        return task(np.random.default_rng(stream)), []
    with warnings.catch_warnings(record=True) as caught:
        result = task(np.random.default_rng(stream))
    return result, [(str(each.message), each.category) for each in caught]


def _in_order(calls: Iterator[Any], count: int, n_jobs: int | None) -> Iterator[Any]:
    """Yield results while later calls are still running, so that a progress bar moves."""
    from joblib import Parallel, effective_n_jobs
    from joblib.parallel import get_active_backend

    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator")(calls)
        return
    with Parallel(n_jobs) as parallel:  # this back end returns only whole lists, so hand it short ones
        size = max(4 * effective_n_jobs(n_jobs), min(count // 20, 1000))
        while batch := list(islice(calls, size)):
            yield from parallel(batch)
