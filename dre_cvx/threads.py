"""One BLAS thread for small problems.

NumPy and SciPy each keep a pool of spinning threads. On a busy machine, handing them a 100×100 product makes
a fit tens of times slower.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

from .problems import Problem

_WORTH_THREADS = 20_000_000  # entries of P and Q

_controller = cache(ThreadpoolController)
_lock, _limit, _users = Lock(), ExitStack(), 0


@contextmanager
def blas_threads_for(problem: Problem) -> Iterator[None]:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""
    global _users
    if problem.P.size + problem.Q.size >= _WORTH_THREADS:
        yield
        return
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
