from contextlib import ExitStack, suppress

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from dre_cvx._utils import tuned_for


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_only_small_work_is_held_to_one_thread():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with tuned_for(100):
            assert min(blas_threads()) == 1
        with tuned_for(10**9):
            assert blas_threads() == before


def test_overlapping_work_leaves_the_limit_as_it_was():
    """As on a pool of threads, the first to start is the first to end."""
    with np.errstate(), threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        before = blas_threads()
        for stack in (first, second):
            stack.enter_context(tuned_for(100))
        for stack in (first, second):
            stack.close()
        assert blas_threads() == before


def test_numpys_buffer_is_put_back_after_an_error():
    before = np.getbufsize()
    with suppress(KeyError), tuned_for(100):
        inside = np.getbufsize()
        raise KeyError
    assert inside < before == np.getbufsize()
