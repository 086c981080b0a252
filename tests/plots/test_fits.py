import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import dre_cvx as dre
from tests.plots.reading import assert_histogram, bars, exact_delta, legend, line, log_ratio

NAMES = ["$a_$", "<b>x</b>"]


@pytest.fixture(scope="module")
def solution():
    data = dre.datasets.cube(n=200, d=2, outlier_share=0.05)
    X_p, X_q = (pd.DataFrame(X, columns=NAMES) for X in (data.X_p, data.X_q))
    return dre.fit(X_p, X_q, "auto", dre.L2("auto"), features="quadratic", method="alternation")


@pytest.fixture(params=["equal", "unequal"])
def weights(request):
    """Each sample's weights, which sum to 1."""
    drawn = np.random.default_rng(1).uniform(0.2, 2, (2, 200))
    return (
        drawn / drawn.sum(axis=1, keepdims=True) if request.param == "unequal" else np.full((2, 200), 0.005)
    )


def weighted_fit(X_p, X_q, nu, weights, penalty=None):
    return dre.fit(X_p, X_q, nu, penalty, sample_weight_p=weights[0], sample_weight_q=weights[1])


def lowest_share(scores, a, nu):
    """The weights `a`, cut down to the share ν with the lowest scores."""
    below = np.array([a[scores < score].sum() for score in scores])
    return np.clip(nu - below, 0, a)


def ticks(axis):
    return {
        tick: text.get_text() for tick, text in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    }


@pytest.mark.parametrize(
    "name", ["ratio", "scores", "balance", "edges", "bounds", "nu_curve", "cv_curve", "path"]
)
def test_each_plot_draws_on_the_given_axes_with_labels(name, solution):
    ax = plt.subplots()[1]
    subject = dre.path(solution.problem, points=3) if name == "path" else solution
    assert getattr(dre.plots, name)(subject, ax=ax) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    ax.figure.canvas.draw()  # "$a_$" is not valid mathtext, so this fails unless it is escaped


@pytest.mark.parametrize(
    ("name", "remedy"), [("ratio", "plots.scores"), ("nu_curve", "auto"), ("cv_curve", "auto")]
)
def test_a_plot_that_does_not_apply_says_what_does(name, remedy, samples):
    with pytest.raises(ValueError, match=remedy):
        getattr(dre.plots, name)(dre.fit(*samples, 0.9))


@pytest.mark.parametrize("name", dre.plots.__all__[: dre.plots.__all__.index("influence")])
def test_a_problem_is_refused_with_the_call_that_gives_a_result(name, solution):
    with pytest.raises(TypeError, match=r"the result of dre\..*, not TrimmedProblem"):
        getattr(dre.plots, name)(solution.problem)


def test_the_curve_is_the_closed_form():
    ax = dre.plots.ratio(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    x, y = line(ax, "estimated ratio").T
    assert_allclose(y, 3**x / 2, rtol=1e-5)
    assert (x[0], x[-1]) == ax.get_xlim()
    assert x[0] < 0 < 1 < x[-1]
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize("features", [None, "quadratic"])
def test_the_curve_lies_over_the_histograms_of_the_rows_as_given(samples, weights, features):
    (p, q), (a, b) = (X[:, 0] + 10 for X in samples), weights
    solution = dre.fit(p, q, 0.9, dre.L2(0.1), features=features, sample_weight_p=a, sample_weight_q=b)
    ax = dre.plots.ratio(solution)
    x, y = line(ax, "estimated ratio").T
    assert_allclose(y, solution.ratio(x))
    assert_histogram(bars(ax, "denominator"), q, b)
    assert_histogram(bars(ax, "numerator, kept"), p, solution.weights)
    assert_histogram(bars(ax, "numerator, trimmed"), p, a)
    assert_array_equal(bars(ax, "numerator, trimmed").baseline, bars(ax, "numerator, kept").values)


def test_a_sentinel_is_drawn_at_the_edge_and_does_not_squash_the_curve(samples):
    p, q = (X[:, 0] for X in samples)
    p[0] = 99999
    ax = dre.plots.ratio(dre.fit(p, q, 0.9))
    x, y = line(ax, "estimated ratio").T
    assert_allclose(np.log(y), log_ratio(x[:, None], [exact_delta(p, q, 0.9)], q[:, None]), atol=1e-5)
    assert np.sort(p)[-2] < ax.get_xlim()[1] < 30
    assert_histogram(bars(ax, "numerator, trimmed"), p, 1 / 200)
    assert "numerator, trimmed (1 far out, drawn at the edge)" in legend(ax)


def test_timestamps_are_drawn_where_they_are(samples):
    p, q = (X[:, 0] + 1.7e9 for X in samples)
    ax = dre.plots.ratio(dre.fit(p, q, 0.9))
    assert_histogram(bars(ax, "denominator"), q, 1 / 200)
    assert ax.get_xlim()[0] < q.min() < q.max() < ax.get_xlim()[1]


def test_nothing_is_drawn_as_trimmed_when_every_row_is_kept(samples):
    ax = dre.plots.ratio(dre.fit(*(X[:, 0] for X in samples), 1))
    assert legend(ax) == ["denominator", "numerator, kept", "estimated ratio"]


def test_the_map_has_the_log_ratio_at_the_centre_of_each_pixel(samples):
    X_p, X_q = (X[:, :2] + [10, -3] for X in samples)
    solution = dre.fit(X_p, X_q, 0.9)
    ax = dre.plots.ratio(solution)
    (image,), limit = ax.images, np.quantile(np.abs(log_ratio(X_q, solution.delta, X_q)), 0.99)
    assert_allclose(image.get_clim(), [-limit, limit])
    assert_allclose(image.get_extent(), [*ax.get_xlim(), *ax.get_ylim()])
    assert image.origin == "lower"
    x, y = (np.linspace(*span, 97)[1::2] for span in (ax.get_xlim(), ax.get_ylim()))
    expected = log_ratio(np.stack(np.meshgrid(x, y), axis=-1), solution.delta, X_q)
    assert_allclose(image.get_array(), expected.clip(-limit, limit), atol=1e-9)


def test_the_map_shows_each_row_and_a_sentinel_at_its_edge(samples):
    X_p, X_q = (X[:, :2] + [10, -3] for X in samples)
    X_p[0, 0] = 99999
    solution = dre.fit(*(pd.DataFrame(X, columns=["u", "v"]) for X in (X_p, X_q)), 0.9)
    ax = dre.plots.ratio(solution)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
    assert_allclose(line(ax, "denominator"), X_q)
    assert_allclose(line(ax, "numerator, kept"), X_p[~solution.trimmed])
    X_p[0, 0] = ax.get_xlim()[1]
    assert_allclose(line(ax, "numerator, trimmed (1 far out"), X_p[solution.trimmed])


def test_the_map_thins_a_large_sample_evenly():
    data = dre.datasets.cube(n=5000, d=2)
    ax = dre.plots.ratio(dre.fit(data.X_p, data.X_q, data.nu))
    assert_allclose(line(ax, "denominator"), data.X_q[::6], atol=1e-12)


def test_the_scores_are_the_histograms_of_the_log_ratios(samples, weights):
    (X_p, X_q), (a, b) = samples, weights
    solution = weighted_fit(X_p, X_q, 0.9025, weights)
    ax = dre.plots.scores(solution)
    z_p, z_q = (log_ratio(X, solution.delta, X_q, b) for X in samples)
    outline = bars(ax, "denominator")._replace(values=line(ax, "denominator ×")[::2, 1])
    assert_histogram(outline, z_q, 0.9025 * b * np.exp(z_q))
    assert_histogram(bars(ax, "denominator"), z_q, b)
    assert_histogram(bars(ax, "numerator, kept"), z_p, solution.weights)
    assert_histogram(bars(ax, "numerator, trimmed"), z_p, a)
    assert_array_equal(bars(ax, "numerator, trimmed").baseline, bars(ax, "numerator, kept").values)
    threshold = z_p[lowest_share(z_p, a, 0.9025) > 0].max()
    assert_allclose(line(ax, f"threshold, {threshold:.3g}")[:, 0], threshold)


@pytest.mark.parametrize(("t0", "label"), [(1, "threshold, 1"), (100, "threshold, 100 (off the scale)")])
def test_the_scores_mark_a_fixed_threshold(samples, t0, label):
    ax = dre.plots.scores(dre.solve(dre.ThresholdProblem(*samples, t0, dre.L2(0.5))))
    assert label in legend(ax)
    assert_array_equal(line(ax, label)[:, 0], t0)


def test_the_balance_is_the_standardised_difference_of_means(samples, weights):
    (X_p, X_q), (a, b) = (X * [1, 5, 0.2] for X in samples), weights
    solution = weighted_fit(X_p, X_q, 0.9, weights, dre.L2(0.3))  # the penalty leaves some imbalance
    ax = dre.plots.balance(solution)
    sd, u = np.sqrt(b @ (X_q - b @ X_q) ** 2), softmax(X_q @ solution.delta + np.log(b))
    before, after = (a @ X_p - b @ X_q) / sd, (solution.weights @ X_p / 0.9 - u @ X_q) / sd
    order = np.argsort(np.abs(before))
    given, reweighted = (np.column_stack([values[order], range(3)]) for values in (before, after))
    assert ticks(ax.yaxis) == {row: f"x{j}" for row, j in enumerate(order)}
    assert_allclose(line(ax, "as given"), given)
    assert_allclose(line(ax, "under the fit's weights"), reweighted)
    assert_allclose(ax.collections[0].get_segments(), np.stack([given, reweighted], axis=1))


def test_the_balance_keeps_the_40_largest_differences_and_says_so_and_has_room_for_long_names(rng):
    X_p, X_q = rng.normal(size=(2, 100, 45))
    names = [f"{'a long name ' * 8}{j:02}" for j in range(45)]
    solution = dre.fit(*(dict(zip(names, X.T, strict=True)) for X in (X_p, X_q)), 1, dre.L2(1))
    (ax := dre.plots.balance(solution)).figure.draw_without_rendering()
    before = (X_p.mean(axis=0) - X_q.mean(axis=0)) / X_q.std(axis=0)
    sizes = np.maximum(np.abs(before), np.abs([*solution.summary().balance_after.values()]))
    shown = [int(name[-2:]) for name in ticks(ax.yaxis).values()]
    assert sorted(shown) == sorted(np.argsort(sizes)[5:])
    assert_allclose(line(ax, "as given")[:, 0], before[shown])
    assert ax.get_ylabel() == "the 40 most marked of 45 features"
    assert ax.get_position().width > 0.5


def test_the_edges_are_the_log_ratios_coefficients_of_the_products(samples):
    solution = dre.fit(*samples, 0.9, dre.L2(0.1), features="pairwise")
    ax, unit, f = dre.plots.edges(solution), np.eye(3), solution.log_ratio
    # Second differences of a quadratic are exact. They give twice the coefficient of a square.
    second = np.array([f(unit + e) - f(unit) - f([e]) + f([0 * e]) for e in unit])
    expected, (image,) = second / (1 + unit), ax.images
    assert_allclose(image.get_array(), expected)
    assert_allclose(image.get_clim(), np.abs(expected).max() * np.array([-1, 1]))
    assert ticks(ax.xaxis) == ticks(ax.yaxis) == {0: "x0", 1: "x1", 2: "x2"}


def test_the_edges_of_quadratic_features_leave_out_the_linear_terms(samples):
    solution = dre.fit(*(X[:, :2] for X in samples), 0.9, dre.L2(0.1), features="quadratic")
    expected = [
        [solution.coefficients[name] for name in row] for row in [("x0^2", "x0*x1"), ("x0*x1", "x1^2")]
    ]
    assert_array_equal(dre.plots.edges(solution).images[0].get_array(), expected)


def test_the_bounds_are_each_rounds_objective_and_close_on_the_optimum(samples):
    X_p, X_q = samples
    solution = dre.fit(X_p, X_q, 0.8, method="alternation")
    ax = dre.plots.bounds(solution)
    (rounds, upper), (same, lower) = line(ax, "upper").T, line(ax, "lower").T
    assert len(rounds) > 1
    assert list(rounds) == list(same) == list(range(1, len(solution.history) + 1))
    objectives = [np.sort(log_ratio(X_p, delta, X_q))[:160].sum() / 200 for delta in solution.history.delta]
    assert_allclose(lower, objectives)
    assert_array_equal(upper, solution.history.upper)
    assert_allclose([lower[-1], upper[-1]], dre.fit(X_p, X_q, 0.8).objective, atol=1e-6)


def test_a_method_with_no_upper_bound_draws_only_its_objective():
    ax = dre.plots.bounds(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8, method="structured"))
    (lower,) = ax.lines
    assert lower.get_ydata()[-1] == pytest.approx((3 * np.log(3) - 4 * np.log(2)) / 5, abs=1e-6)


def test_the_denominators_trimmed_rows_and_threshold_are_drawn(samples):
    X_p, X_q = (X[:, :2] for X in samples)
    solution = dre.solve(dre.TwoSidedProblem(X_p, X_q, 0.9, 0.8))
    z_q, ax = log_ratio(X_q, solution.delta, X_q), dre.plots.scores(solution)
    assert_histogram(bars(ax, "denominator, kept"), z_q, solution.weights_q)
    assert_histogram(bars(ax, "denominator, trimmed"), z_q, 1 / 200)
    assert line(ax, "threshold on q/p")[0, 0] == pytest.approx(np.sort(z_q)[40])
    assert_allclose(
        line(dre.plots.ratio(solution), "denominator, trimmed"), X_q[solution.weights_q < 1 / 400]
    )


def test_a_far_group_is_drawn_with_its_share_and_no_curve_joins_it_to_the_bulk(rng):
    p, q = (np.append(rng.normal(size=1000 - far), rng.normal(12, 0.3, far)) for far in (200, 100))
    ax = dre.plots.ratio(dre.fit(p, q))
    x, curve = ax.lines[0].get_data()
    assert np.isnan(curve[(x > 5) & (x < 10)]).all()
    assert np.interp(12, x, curve) == pytest.approx(2, rel=0.2)
    tops, edges, feet = bars(ax, "numerator, set aside")
    assert (tops - feet) @ np.diff(edges) == pytest.approx(0.2)
