"""Long work: its progress bar, its BLAS threads, and seeded Monte Carlo through joblib."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cache
from threading import Lock, RLock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ..errors import warn

T = TypeVar("T")
_WORTH_THREADS = 20_000_000  # entries of the data
_PATIENCE = 2  # seconds
_BUFFER = 256  # entries; NumPy copies any shorter column into a buffer before it broadcasts

_limiting = Lock()


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def tuned_for(entries: float) -> Iterator[None]:
    """NumPy's and BLAS's settings for work on so many entries. They change only its time and its rounding.

    A small problem gets one thread: on a busy machine, a pool of spinning ones makes it tens of times slower. That
    limit is the whole process's, and only the thread that set it can lift it: so one call holds it.
    """
    is_limited = entries < _WORTH_THREADS and _limiting.acquire(blocking=False)
    threads = [(library, library.num_threads) for library in _blas()] if is_limited else []
    buffer = np.setbufsize(_BUFFER)
    try:
        for library, _ in threads:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in threads:
            library.set_num_threads(count)
        np.setbufsize(buffer)
        if is_limited:
            _limiting.release()


def with_progress(items: Iterable[T], label: str, total: int | None = None, show: bool = True) -> Iterator[T]:
    """Iterate, with a bar that is made once the work has taken two seconds. Making one costs more than most loops."""
    total, rest, began = len(items) if isinstance(items, Sized) else total, iter(items), time.monotonic()
    for done, item in enumerate(rest, 1):
        yield item
        if show and time.monotonic() > began + _PATIENCE:
            in_jupyter = type(sys.stdout).__module__.startswith("ipykernel")  # which paints stderr red
            stream = sys.stdout if in_jupyter else sys.stderr
            yield from _bar()(rest, label, total, False, stream, initial=done) if stream else rest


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
