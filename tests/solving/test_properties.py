"""Invariances of the problem, on seeded random instances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


@st.composite
def instances(draw):
    """A ridge term keeps the maximiser unique, so that coefficients can be compared."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_p, n_q, d = draw(st.integers(1, 250)), draw(st.integers(1, 80)), draw(st.integers(1, 5))
    X_p, X_q = rng.standard_t(4, (n_p, d)) + 0.8, rng.normal(size=(n_q, d))
    if draw(st.booleans()):
        X_p, X_q = X_p.round(), X_q.round()
    penalty = dre.ElasticNet(draw(st.floats(0.02, 0.5)), l1_ratio=draw(st.sampled_from([0, 0.5])))
    return X_p, X_q, {"nu": draw(st.floats(0.3, 1)), "penalty": penalty}, rng


def assert_same_fit(first, second, atol=1e-7):
    assert_allclose(first.delta, second.delta, atol=atol)
    assert first.objective == pytest.approx(second.objective, abs=atol)


@given(instances())
def test_row_order(instance):
    X_p, X_q, settings, rng = instance
    order = rng.permutation(len(X_p))
    straight, shuffled = dre.fit(X_p, X_q, **settings), dre.fit(X_p[order], rng.permutation(X_q), **settings)
    assert_same_fit(straight, shuffled)
    assert (straight.trimmed[order] == shuffled.trimmed).all()


@pytest.mark.parametrize("laid_out", [np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2]])
@pytest.mark.parametrize("nu", [0.8, "auto"])
def test_memory_layout_changes_nothing_and_the_input_is_left_alone(laid_out, nu, rng):
    X_p, X_q = rng.normal(size=(2, 400, 3))
    X_p[:20] += 6
    given_p, given_q = laid_out(X_p), laid_out(X_q)
    assert_same_fit(dre.fit(X_p, X_q, nu=nu), dre.fit(given_p, given_q, nu=nu))
    assert (given_p == X_p).all()
    assert given_p.flags.writeable


@given(instances(), st.floats(-1e4, 1e4))
def test_translation(instance, shift):
    X_p, X_q, settings, _ = instance
    here, there = dre.fit(X_p, X_q, **settings), dre.fit(X_p + shift, X_q + shift, **settings)
    assert_same_fit(here, there)
    assert_allclose(here.log_ratio(X_q), there.log_ratio(X_q + shift), atol=1e-6)


@given(instances())
def test_weights_are_repeated_rows(instance):
    X_p, X_q, settings, rng = instance
    k_p, k_q = rng.integers(1, 4, len(X_p)), rng.integers(1, 4, len(X_q))
    weighted = dre.fit(X_p, X_q, sample_weight_p=k_p, sample_weight_q=k_q, **settings)
    assert_same_fit(weighted, dre.fit(X_p.repeat(k_p, axis=0), X_q.repeat(k_q, axis=0), **settings))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["primal", "dual", "alternation"])
@given(instance=instances())
def test_methods_agree(method, instance):
    X_p, X_q, settings, _ = instance
    conic = dre.fit(X_p, X_q, method=method, **settings)
    assert_same_fit(conic, dre.fit(X_p, X_q, method="structured", **settings), atol=1e-4)


@given(instances())
def test_the_ratio_averages_one_and_no_neighbour_is_better(instance):
    X_p, X_q, settings, rng = instance
    solution = dre.fit(X_p, X_q, **settings)
    assert solution.ratio(X_q).mean() == pytest.approx(1)
    for step in rng.normal(scale=1e-3, size=(5, X_p.shape[1])):
        assert solution.problem.objective(solution.delta + step) < solution.objective
