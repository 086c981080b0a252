"""Long work: its progress bar, its BLAS threads, and seeded Monte Carlo through joblib."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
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
    from joblib import Parallel, delayed

    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    streams = (np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, k)) for k in range(runs))
    handed_out = with_progress(streams, label, runs, show)  # only a few ahead of the workers
    found = Parallel(n_jobs)(delayed(_with_warnings)(task, stream, os.getpid()) for stream in handed_out)
    for warning in dict.fromkeys(each for _, caught in found for each in caught):
        warn(*warning)
    return [result for result, _ in found]


def _with_warnings(
    task: Callable[[np.random.Generator], T], stream: np.random.SeedSequence, home: int
) -> tuple[T, list[tuple[str, type[Warning]]]]:
    """A run's result, and the warnings that the caller would otherwise miss, being in another process."""
    if os.getpid() == home:
        return task(np.random.default_rng(stream)), []
    with warnings.catch_warnings(record=True) as caught:
        result = task(np.random.default_rng(stream))
    return result, [(str(each.message), each.category) for each in caught]
