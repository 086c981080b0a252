import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dre_cvx as dre


@pytest.mark.parametrize("nu", [0.8, "auto"])
@pytest.mark.parametrize("family", [dre.L1, dre.L2])
def test_the_chosen_lambda_beats_both_ends_of_its_grid(nu, family):
    data = dre.datasets.cube(n=500, d=40)
    solution = dre.fit(data.X_p, data.X_q, nu, family("auto"))
    curve, problem = solution.cv_curve, solution.problem
    assert problem.penalty == family(curve.lam[curve.chosen])
    assert solution.trimmed[data.outliers].all()
    for lam in curve.lam[0, [0, -1]]:
        rival = dre.solve(problem.replace(penalty=family(lam)))
        assert np.linalg.norm(solution.delta - data.delta) < np.linalg.norm(rival.delta - data.delta)


def test_folds_follow_their_seed(samples):
    first, again, other = (
        dre.fit(*samples, 0.9, dre.L2("auto"), seed=seed).cv_curve.score for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other, equal_nan=True)


@pytest.mark.slow
def test_the_kernel_width_follows_the_truth(rng):
    widths = []
    for frequency in (1, 6):
        pool, X_q = rng.normal(size=20_000), rng.normal(size=1000)
        X_p = pool[rng.random(20_000) < np.exp(np.sin(frequency * pool) - 1)][:1000]
        curve = dre.fit(X_p, X_q, 1, dre.L2("auto"), features="gaussian").cv_curve
        widths.append(float(curve.features[curve.chosen[0]].split()[-1]))
    assert widths[0] > widths[1]


@pytest.mark.slow
@pytest.mark.parametrize(("sd", "linear"), [(1, True), (0.5, False)])
def test_features_are_only_as_rich_as_the_data_need(sd, linear, rng):
    X_p = np.append(rng.normal(0.5, sd, 990), rng.normal(6, 0.3, 10))
    solution = dre.fit(X_p, rng.normal(size=1000), features="auto")
    assert solution.trimmed[990:].all()  # whichever features win
    assert (len(solution.delta) == 1) == linear
    assert solution.nu_curve.fits


def test_too_few_rows_and_an_auto_penalty_outside_fit_are_named():
    with pytest.raises(ValueError, match="folds=5"):
        dre.fit([0, 1, 1], [0, 1, 2], 1, dre.L2("auto"))
    with pytest.raises(ValueError, match=r"dre\.fit"):
        dre.TrimmedProblem([0], [0], 1, dre.L2("auto"))


@pytest.mark.parametrize("family", [dre.L1, dre.L2])
def test_a_wide_idle_column_does_not_hide_a_narrow_one(family, rng):
    X_p, X_q = rng.normal(size=(2, 1000, 2)) * [1.5e4, 0.1]
    X_p[:, 1] += 0.075
    assert dre.fit(X_p, X_q, "auto", family("auto")).delta[1] == pytest.approx(7.5, rel=0.25)


@pytest.mark.slow
def test_features_are_compared_on_a_part_of_a_long_table_and_fitted_to_all_of_it(rng):
    X_p, X_q = rng.normal(0.3, 0.7, 25_000), rng.normal(size=25_000)
    solution, x = dre.fit(X_p, X_q, features="auto", progress=False), np.linspace(-1, 1.5, 6)
    assert len(solution.weights) == 25_000
    assert solution.problem.penalty.lam == solution.cv_curve.lam[solution.cv_curve.chosen]
    truth = x**2 / 2 - ((x - 0.3) / 0.7) ** 2 / 2 - np.log(0.7)
    assert solution.log_ratio(x) == pytest.approx(truth, abs=0.05)
