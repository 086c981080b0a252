"""One BLAS thread for small problems.

NumPy and SciPy each keep a pool of spinning threads. On a busy machine, handing them a 100×100 product makes
a fit tens of times slower.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 20_000_000  # entries of the data

_controller = cache(ThreadpoolController)
_limiting = Lock()


@contextmanager
def blas_threads_for(entries: int) -> Iterator[None]:
    """The limit is the whole process's, and only the thread that set it can lift it: so one call holds it."""
    if entries >= _WORTH_THREADS or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()
