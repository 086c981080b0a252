import numpy as np
import pytest
from matplotlib.colors import same_color
from numpy.testing import assert_allclose, assert_array_equal

import dre_cvx as dre
from tests.plots.reading import exact_delta, labelled, legend, line


def named_lines(ax):
    """Each legend entry's points, found as a reader finds them: by colour."""
    return {
        name: next(drawn for drawn in ax.lines if same_color(drawn.get_color(), key.get_color())).get_xydata()
        for name, key in zip(legend(ax), ax.get_legend().get_lines(), strict=True)
    }


def test_the_nu_curve_marks_the_share_fitted_and_the_rows_beyond_the_denominator():
    data = dre.datasets.outlier_setting(n=500)
    solution = dre.fit(data.X_p, data.X_q, "auto")
    ax, curve, nu = dre.plots.nu_curve(solution), solution.nu_curve, solution.problem.nu
    assert_array_equal(ax.lines[0].get_data(), [curve.nu, curve.misfit])
    assert_array_equal(line(ax, f"chosen: {nu:.3f}")[:, 0], nu)
    assert_array_equal(line(ax, "the model fits")[:, 1], 4)
    shade = labelled(ax.patches, "keeps rows beyond")
    x = shade.get_patch_transform().transform(shade.get_path().vertices)[:, 0]
    assert_allclose([x.min(), x.max()], [curve.covered, 1])


def test_the_nu_curve_shades_nothing_where_the_denominator_covers_every_row(rng):
    q = rng.normal(size=200)
    assert not dre.plots.nu_curve(dre.fit(np.sort(q)[1:-1], q, "auto")).patches


@pytest.mark.parametrize("features", [None, pytest.param("auto", marks=pytest.mark.slow)])
def test_the_cv_curve_has_each_set_of_features_and_marks_the_lambda_fitted(samples, features):
    X_p, X_q = (X[:, :1] for X in samples)
    solution = dre.fit(1.5 * X_p, X_q, 0.9, dre.L2("auto"), features=features, folds=2)
    ax, curve = dre.plots.cv_curve(solution), solution.cv_curve
    drawn = [line(ax, label) for label in curve.features] if features else [ax.lines[0].get_xydata()]
    assert_array_equal(drawn, np.stack([curve.lam, curve.score], axis=-1))
    point, _, (bar,) = labelled(ax.containers, "chosen")
    lam, score, error = solution.problem.penalty.lam, curve.score[curve.chosen], curve.error[curve.chosen]
    assert_allclose(point.get_xydata(), [[lam, score]])
    assert_allclose(bar.get_segments(), [[[lam, score - error], [lam, score + error]]])
    assert ax.get_ylim()[0] <= score - error < score + error <= ax.get_ylim()[1]
    assert ax.get_xscale() == "log"


def test_a_path_over_nu_is_the_closed_form_in_ascending_order(samples):
    p, q = (X[:, 0] for X in samples)
    ax = dre.plots.path(dre.path(dre.TrimmedProblem(p, q, 1), nu=[0.9, 0.7, 1, 0.8]))
    expected = [(nu, exact_delta(p, q, nu)) for nu in (0.7, 0.8, 0.9, 1)]
    assert_allclose(named_lines(ax)["x0"], expected, atol=1e-5)
    assert ax.get_xscale() == "linear"


def test_a_path_crosses_the_points_with_no_maximiser():
    # Keeping the 5 puts the numerator's mean beyond the denominator's rows.
    ax = dre.plots.path(dre.path(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], 1), nu=[1, 0.6, 0.9, 0.8]))
    drawn = named_lines(ax)
    assert_allclose(drawn["x0"].T, [[0.6, 0.8, 0.9, 1], [np.log(2), np.log(3), np.nan, np.nan]], atol=1e-5)
    assert sorted(drawn["no maximiser"][:, 0]) == [0.9, 1]


def test_a_path_over_lambda_names_the_largest_coefficients_and_leaves_out_those_always_zero(rng):
    X_p, X_q = rng.normal(size=(2, 300, 10))
    X_p += [0.3, -0.5, 0.2, 0, 0.6, -0.25, 0.4, -0.35, 0.45, 0.55]
    X_p[:, 3], X_q[:, 3] = 1e-3 * X_p[:, 3], 1e-3 * X_q[:, 3]  # too narrow to be worth any of these λ
    lam = [0.01, 0.05, 0.2]
    ax = dre.plots.path(dre.path(dre.TrimmedProblem(X_p, X_q, 1, dre.L1(1)), lam=lam[::-1]))
    delta = np.array([dre.fit(X_p, X_q, 1, dre.L1(value)).delta for value in lam])
    ranked, named = np.argsort(-np.abs(delta).sum(axis=0)), named_lines(ax)
    assert list(named) == [f"x{j}" for j in ranked[:7]]
    assert_allclose(
        [points.T for points in named.values()], [[lam, delta[:, j]] for j in ranked[:7]], atol=1e-5
    )
    unnamed = [drawn.get_data() for drawn in ax.lines[:-7]]
    assert_allclose(unnamed, [[lam, delta[:, j]] for j in ranked[7:9]], atol=1e-5)
    assert ax.get_xscale() == "log"


def test_a_choice_off_the_least_misfit_has_its_reason():
    data = dre.datasets.outlier_setting()
    solution = dre.fit(data.X_p, data.X_q, "auto")
    curve, label = solution.nu_curve, dre.plots.nu_curve(solution).lines[-1].get_label()
    assert curve.chosen > curve.nu[curve.misfit.argmin()] + 0.001
    assert "more trimming gains too little" in label
