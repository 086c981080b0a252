"""Ordinary requests finish, and the others are refused before their memory is taken."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.solving import paths

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


def D(n, d):
    X_p, X_q = np.random.default_rng(0).normal(size=(2, n, d))
    return X_p + 0.1, X_q


def test_a_wide_elastic_net_needs_no_conic_solver():
    problem = dre.TrimmedProblem(*D(50, 1000), 0.9, dre.ElasticNet(0.01))
    solution = dre.solve(problem)
    assert [attempt.method for attempt in solution.attempts] == ["structured"]
    assert solution.certificate.ok
    narrower = dre.TrimmedProblem(*D(15, 200), 0.9, dre.ElasticNet(0.01))
    assert_allclose(dre.solve(narrower).delta, dre.solve(narrower, "primal").delta, atol=1e-4)


@pytest.mark.slow
def test_automatic_features_on_wide_data():
    assert dre.fit(*D(50, 300), features="auto").certificate.ok


def test_a_kernel_over_one_row_has_no_maximiser():
    X_p = np.random.default_rng(0).normal(size=(5, 2)) + np.array([38, 0])
    with pytest.raises(dre.UnboundedError):
        dre.fit(X_p, [[0, 0]], 1, features="gaussian")


def test_the_effective_size_under_decay_is_that_of_the_ratio():
    X_p, X_q = np.exp(D(200, 3))
    solution = dre.fit(X_p * 1.5, X_q, 1, decay=True)
    ratio = solution.ratio(X_q)
    assert_allclose(solution.summary().effective_sample_size, ratio.sum() ** 2 / (ratio @ ratio), rtol=1e-6)


def lognormal(seed):
    X_p, X_q = np.exp(2 * np.random.default_rng(seed).normal([[[0.5]], [[0]]], size=(2, 40, 3)))
    return dre.TrimmedProblem(X_p, X_q, 0.9, dre.L2(0.01), features="quadratic")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dre_cvx.NotCertifiedWarning")
@pytest.mark.parametrize("seed", range(3))
def test_extreme_features_keep_most_of_a_path_and_a_bootstrap(seed):
    assert dre.path(lognormal(seed), nu=np.linspace(0.5, 1, 6)).failed.mean() < 0.5
    assert dre.bootstrap(dre.solve(lognormal(seed)), 8).failed.mean() < 0.5


def test_a_point_that_cannot_be_certified_is_reported_and_the_rest_are_kept(monkeypatch):
    def certified(problem, real=paths.certified, **options):
        if problem.nu == 0.9:
            raise dre.NotCertifiedError("no")
        return real(problem, **options)

    monkeypatch.setattr(paths, "certified", certified)
    problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(1e-9))
    with pytest.warns(dre.NotCertifiedWarning, match="1 of 3 points"):
        result = dre.path(problem, nu=[0.9, 1, 0.8])
    assert (result.failed.tolist(), result.unbounded.tolist()) == ([True, False, False], [False, True, False])
    assert_allclose(result.delta[2], np.log(3), rtol=1e-6)
    assert "not certified" in repr(result)
    with pytest.warns(dre.NotCertifiedWarning, match="2 of 4 points"):
        grid = dre.grid(problem, nu=[0.9, 0.8], lam=[0.1, 1])
    assert grid.failed.tolist() == [[True, True], [False, False]]
    for ax, unbounded in [(dre.plots.path(result), True), (dre.plots.grid(grid), False)]:
        labels = [text.get_text() for text in ax.get_legend().get_texts()]
        assert ("not certified" in labels, "no maximiser" in labels) == (True, unbounded)


@pytest.mark.parametrize("penalty", [dre.L2(0.01), dre.ElasticNet(0.01)])
def test_the_advice_is_not_to_add_a_penalty_that_is_there(penalty):
    with pytest.raises(dre.NotCertifiedError, match="raise λ") as caught:
        dre.solve(lognormal(0).replace(penalty=penalty), max_iter=1)
    assert "add an L2" not in str(caught.value)


def small():
    return dre.fit(*D(30, 1), 0.9, dre.L2(0.1))


@pytest.mark.parametrize(
    ("request_", "remedy"),
    [
        (lambda: dre.fit(*D(2000, 200), features="pairwise"), "an L1 penalty"),
        (lambda: dre.fit(*D(2000, 200), 0.9, dre.L2(1), features="pairwise"), "an L1 penalty"),
        (lambda: dre.fit(*D(5, 6000), 1, features="pairwise"), "fewer rows or columns"),
        (lambda: dre.bootstrap(small(), 10**9), "fewer resamples"),
        (lambda: dre.path(small().problem, points=10**7), "fewer points"),
        (lambda: dre.grid(small().problem, points=10**4), "fewer points"),
    ],
)
def test_too_much_is_refused_before_it_is_allocated(request_, remedy):
    tracemalloc.start()
    try:
        with pytest.raises(dre.TooLargeError, match=remedy):
            request_()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
