import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx._utils import SD_PER_MAD
from tests.plots.reading import exact_delta, legend, line

p, q = np.random.default_rng(0).normal([[0.8], [0]], size=(2, 39))


def test_the_influence_curve_is_the_closed_form_with_that_row_added():
    problem = dre.TrimmedProblem(p, q, 0.9)
    ax, sd = dre.plots.influence(problem), SD_PER_MAD * problem.spread[0]
    for name, nu in [("KLIEP", 1), ("trimmed", 0.9)]:
        near = [(x, delta) for x, delta in line(ax, name) if abs(x) < 20]
        assert_allclose(
            [d for _, d in near],
            [exact_delta([*p, np.median(p) + x * sd], q, nu) for x, _ in near],
            atol=1e-5,
        )
    assert np.ptp(line(ax, "trimmed")[-5:, 1]) < 1e-6


def test_the_trimmed_fit_breaks_down_only_past_its_share():
    ax = dre.plots.breakdown(dre.fit(-p, -q, 0.8), distance=1000)
    (shares, trimmed), kliep = line(ax, "trimmed").T, line(ax, "KLIEP")[:, 1]
    assert (np.isfinite(trimmed) == (shares < 0.201)).all()
    assert trimmed[10] == pytest.approx(-exact_delta(p, q, 1), abs=1e-5)  # just the outliers are trimmed
    assert np.isnan(kliep[1:]).all()
    assert "KLIEP: no maximiser" in legend(ax)


@pytest.mark.slow
@pytest.mark.parametrize("divergence", [dre.losses.ChiSquared(), dre.losses.Bounded(0.2, 5)])
def test_any_problem_keeps_its_loss_its_terms_and_its_weights(divergence):
    terms = {"divergence": divergence, "trimming": dre.losses.Soft(0.3), "sample_weight_q": 1 + np.arange(39)}
    problem = dre.TwoSidedProblem(p, q, 0.9, 0.8, dre.L2(0.1), features="quadratic", **terms)
    ax, name = dre.plots.breakdown(problem, problem.feature_names[1]), problem.feature_names[1]
    assert line(ax, "trimmed")[0, 1] == pytest.approx(dre.solve(problem).coefficients[name], abs=1e-5)
    assert "untrimmed" in legend(ax)


def test_bad_input():
    with pytest.raises(ValueError, match="feature takes one of x0"):
        dre.plots.influence(dre.TrimmedProblem(p, q, 0.9), "age")
    with pytest.raises(TypeError, match="a problem or a solution"):
        dre.plots.breakdown(p)
