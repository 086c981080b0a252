"""What the problems with two sides promise, and their results for both samples."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dre_cvx as dre


@pytest.fixture
def dirty(rng):
    """δ* = 1. Each sample has far rows on its own side."""
    p, q = rng.normal(1, size=1000), rng.normal(size=1000)
    p[:100], q[:50] = rng.normal(15, size=100), rng.normal(-15, size=50)
    return p, q


@pytest.mark.parametrize("penalty", [None, dre.L1(0.05), dre.GroupL1(0.05, [[0, 2]])])
def test_swapping_the_samples_and_the_shares_negates_delta(penalty, samples):
    one = dre.solve(dre.TwoSidedProblem(*samples, 0.83, 0.94, penalty))
    other = dre.solve(dre.TwoSidedProblem(*samples[::-1], 0.94, 0.83, penalty))
    assert np.abs(one.delta).max() > 0.3
    assert_allclose(one.delta, -other.delta, atol=1e-8)
    assert_allclose(one.weights_q, other.weights, atol=1e-8)
    assert_array_equal(one.trimmed_q, other.trimmed)
    assert one.threshold_q == pytest.approx(other.threshold)


def test_whole_shares_are_13(samples):
    whole, untrimmed = dre.TwoSidedProblem(*samples, 1, 1), dre.SymmetricProblem(*samples, None)
    assert_allclose(dre.solve(whole).delta, dre.solve(untrimmed, "primal").delta, atol=1e-6)


def test_it_resists_far_rows_on_their_own_side_only(dirty):
    p, q = dirty
    solution = dre.solve(dre.TwoSidedProblem(p, q, 0.9, 0.95))
    assert_allclose(solution.delta, dre.solve(dre.SymmetricProblem(p[100:], q[50:], None)).delta, atol=0.01)
    assert list(solution.trimmed_index) == list(range(100))
    assert list(solution.trimmed_index_q) == list(range(50))
    assert solution.weights_q.sum() == pytest.approx(0.95)
    q[:50] *= -1
    assert abs(dre.solve(dre.TwoSidedProblem(p, q, 0.9, 0.95)).delta[0]) < 0.2


def test_the_denominators_trimmed_rows_are_named_everywhere(dirty):
    p, q = (
        pd.Series(x, index=[f"{name}{k}" for k in range(1000)]) for name, x in zip("pq", dirty, strict=True)
    )
    solution = dre.solve(dre.TwoSidedProblem(p, q, 0.9, 0.95))
    assert list(solution.summary().trimmed_index_q) == list(solution.trimmed_index_q) == list(q.index[:50])
    for shown in (repr(solution), repr(solution.summary()), solution._repr_html_()):
        assert "trimmed 50 of 1000 denominator rows: q0, q1" in shown
    assert "949, 1, 50" in repr(solution.certificate)


def test_one_side_trims_no_denominator_row(samples, rng):
    weights = rng.integers(0, 3, 200)
    solution = dre.fit(*samples, 0.9, sample_weight_q=weights)
    assert_allclose(solution.weights_q, weights / weights.sum())
    assert (solution.trimmed_q.sum(), len(solution.trimmed_index_q), solution.threshold_q) == (0, 0, None)


def test_a_solution_stored_without_side_qs_places_still_has_them(samples):
    solution = dre.solve(dre.SymmetricProblem(*samples, (1, 0.5)))
    bare = replace(solution.certificate, places_q=None, threshold_q=None)
    stored = pickle.loads(pickle.dumps(replace(solution, certificate=bare)))
    y = -samples[1] @ solution.delta - np.log(np.mean(np.exp(-samples[0] @ solution.delta)))
    for found in (solution, stored):
        assert_array_equal(found.trimmed_q, y > 0.5 + 1e-9)
        assert found.threshold_q == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("t0", "words"), [(0, "δ = 0"), ((-1, 0), "δ = 0"), (5.3, "vacuous"), ((6, 9), "vacuous")]
)
def test_an_idle_threshold_is_named_at_construction(t0, words, samples):
    with pytest.warns(dre.DataWarning, match=words):
        dre.SymmetricProblem(*samples, t0)


@pytest.mark.filterwarnings("error")
def test_a_working_threshold_is_not_and_one_that_no_row_reaches_is_noted(samples):
    for t0 in (1, 5.2, (0, 1), (1, 9), None):
        problem = dre.SymmetricProblem(*samples, t0, dre.L2(3))
    assert dre.solve(problem.replace(t0=0.1)).notes == ()
    unreached = dre.solve(problem.replace(t0=5))
    assert "untrimmed" in unreached.notes[0]
    assert_allclose(unreached.delta, dre.solve(problem).delta)


@pytest.mark.parametrize("bad", [0, 1.2, -1, np.nan, "auto", None, True, [0.5]])
@pytest.mark.parametrize("name", ["nu_p", "nu_q"])
def test_a_bad_share_is_named(name, bad, samples):
    with pytest.raises(ValueError, match=f"^{name} takes the share"):
        dre.TwoSidedProblem(*samples, **{"nu_p": 1, "nu_q": 1, name: bad})


@pytest.mark.parametrize("bad", [np.nan, np.inf, "1", (1,), (1, 2, 3), (1, None), (1, np.nan), [[1, 2], [3]]])
def test_a_bad_threshold_is_named(bad, samples):
    for build in (dre.SymmetricProblem, dre.ThresholdProblem):
        with pytest.raises(ValueError, match=r"^t0 takes a finite threshold"):
            build(*samples, bad)


def test_delta_0_is_explained(samples):
    assert "larger share" in dre.solve(dre.TwoSidedProblem(*(X[:, 2] for X in samples), 0.5, 0.5)).notes[0]


def test_the_bootstrap_holds_each_samples_outliers(dirty):
    solution = dre.solve(dre.TwoSidedProblem(*dirty, 0.9, 0.95))
    found = dre.bootstrap(solution, 60)
    assert (found.held.sum(), found.held_q.sum()) == (100, 50)
    ((low, high),) = found.delta_interval()
    clean = dre.bootstrap(dre.solve(dre.SymmetricProblem(dirty[0][100:], dirty[1][50:], None)), 60)
    assert low < solution.delta[0] < high
    assert found.delta.std() == pytest.approx(clean.delta.std(), rel=0.4)  # three standard errors


@pytest.mark.parametrize("build", [dre.ThresholdProblem, dre.SymmetricProblem])
@pytest.mark.slow
def test_the_bootstrap_has_the_spread_of_fresh_samples(build, rng):
    fits = [dre.solve(build(rng.normal(1, size=400), rng.normal(size=400), 1.5)) for _ in range(80)]
    spread = np.mean([dre.bootstrap(fit, 30).delta.std() for fit in fits[:4]])
    assert spread == pytest.approx(np.std([fit.delta for fit in fits]), rel=0.3)
