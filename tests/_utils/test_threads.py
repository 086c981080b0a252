from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dre_cvx as dre
from dre_cvx._utils import blas_threads_for


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_only_small_work_is_held_to_one_thread():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with blas_threads_for(100):
            assert min(blas_threads()) == 1
        with blas_threads_for(10**9):
            assert blas_threads() == before


@pytest.mark.slow
def test_fits_on_a_pool_of_threads_leave_the_limit_as_it_was(rng):
    X_p, X_q = rng.normal(size=(2, 3000, 5))
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: dre.fit(X_p + 0.5, X_q, 0.9), range(200)))
        assert blas_threads() == before
