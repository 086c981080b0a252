import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import dre_cvx as dre
from dre_cvx.plots import paper
from tests.plots.reading import assert_histogram, bars, exact_delta, labelled, legend, line, log_ratio


def drawn(function, *arguments, **options):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax, **options) is ax
    return ax


def assert_cut(ax, label, delta, X):
    """The line is the one on which δ·x is its median over the rows."""
    cut = labelled(ax.lines, label)
    assert cut.get_xy1() != cut.get_xy2()
    assert_allclose(np.array([cut.get_xy1(), cut.get_xy2()]) @ delta, np.median(X @ delta), atol=1e-5)


def assert_whole_histogram(drawn, rows, mass):
    assert_histogram(drawn, rows, mass)
    assert_array_equal(drawn.edges[[0, -1]], [rows.min(), rows.max()])


@pytest.mark.parametrize(
    "name", [name for name in dre.plots.__all__ if name.startswith(("figure", "delta", "markov_change"))]
)
def test_every_figure_makes_its_own_labelled_axes(name):
    ax = getattr(paper, name)(n=200, seed=1)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert ax.get_title()
    assert ax.get_legend().get_texts()
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


def test_figure_4_splits_the_denominator_at_the_cut():
    ax, data = drawn(paper.figure_4, n=300, seed=1), dre.datasets.truncated_cube(300, 2, leak=0.03, seed=1)
    past = data.X_q @ [1, -1] > np.median(data.X_p @ [1, -1])
    assert past.any()
    assert_array_equal(line(ax, "numerator"), data.X_p)
    assert_array_equal(line(ax, "G"), data.X_q[~past])
    assert_array_equal(line(ax, "B"), data.X_q[past])
    assert_cut(ax, "the cut at δ*", [1, -1], data.X_p)


@pytest.mark.parametrize("seed", range(3))
def test_figure_5_sorts_the_rows_by_both_cuts_with_the_doubtful_ones_in_the_zone(seed):
    ax, data = drawn(paper.figure_5, seed=seed), dre.datasets.truncated_cube(200, 2, seed=seed)
    X, delta = data.X_p, dre.fit(data.X_p, data.X_q, 0.5).delta
    true, fitted = X @ [1, -1] - np.median(X @ [1, -1]), X @ delta - np.sort(X @ delta)[99]
    on = np.abs(fitted) < 1e-6
    moved = ((true > 0) != (fitted > 0)) & ~on
    assert_array_equal(line(ax, "on"), X[on])
    assert_array_equal(line(ax, "M"), X[moved])
    assert_array_equal(line(ax, "kept"), X[(true < 0) & (fitted < 0) & ~on])
    assert_array_equal(line(ax, "trimmed"), X[(true > 0) & (fitted > 0) & ~on])
    assert_cut(ax, "the cut at δ*", [1, -1], X)
    assert_cut(ax, "the fitted cut", delta, X)
    zone = labelled(ax.collections, "the zone").get_paths()[0].vertices @ [1, -1] - np.median(X @ [1, -1])
    assert_allclose([-zone.min(), zone.max()], np.abs(true[moved | on]).max())


@pytest.mark.parametrize("nu", [1, 0.8])
def test_figure_6_draws_the_fit_and_the_outliers_of_each_b_and_dots_the_truth(nu):
    ax = drawn(paper.figure_6, nu, n=1000, seed=1)
    (*fits, truth), (*outliers, good) = ax.lines, ax.patches
    x, heights = truth.get_data()
    assert (truth.get_linestyle(), ax.get_yscale()) == (":", "log")
    assert_allclose(heights, norm.pdf(x) / norm.pdf(x, -0.75))
    for b, fit, patch in zip((0, 3, 6), fits, outliers, strict=True):
        data = dre.datasets.outlier_setting(b, n=1000, seed=1)
        delta = exact_delta(data.X_p, data.X_q, nu)
        assert_allclose(np.log(fit.get_ydata()), log_ratio(x[:, None], [delta], data.X_q), atol=1e-5)
        assert fit.get_label() == f"b = {b}: δ = {delta:.2f}"
        assert_whole_histogram(patch.get_data(), data.X_p[800:], 1 / 2000)
        assert same_color(patch.get_edgecolor(), fit.get_color())
    assert_whole_histogram(good.get_data(), data.X_p[:800], 1 / 2000)


@pytest.mark.parametrize("nu", [0.5, 0.7])
def test_figure_7_draws_the_fit_and_the_truth_over_the_rows_kept_and_trimmed(nu):
    ax, data = drawn(paper.figure_7, nu, n=1000, seed=1), dre.datasets.truncated_setting(nu, n=1000, seed=1)
    delta, kept = exact_delta(data.X_p, data.X_q, nu), np.sort(data.X_p[:, 0])[: round(1000 * nu)]
    x, fit = line(ax, f"fitted ratio, δ = {delta:.3f}").T
    assert_allclose(np.log(fit), log_ratio(x[:, None], [delta], data.X_q), atol=1e-5)
    x, truth = line(ax, "true").T
    assert_allclose(truth, norm.pdf(x) / (nu * norm.pdf(x, -0.5) / norm.cdf(norm.ppf(nu), -0.5)))
    assert (x[-1], ax.get_yscale()) == (data.X_q.max(), "log")
    assert_histogram(bars(ax, "denominator"), data.X_q, 1 / 1000)
    assert_histogram(bars(ax, "numerator, kept"), kept, 1 / 1000)
    assert_histogram(bars(ax, "numerator, trimmed"), data.X_p, 1 / 1000)


@pytest.mark.parametrize(("name", "nu"), [("KLIEP", 1), ("trimmed", 0.8)])
def test_each_point_against_b_is_the_exact_fit_to_its_sample(name, nu):
    positions, fits = line(drawn(paper.delta_against_b, n=500, seed=1), f"{name}, ν").T
    samples = [dre.datasets.outlier_setting(b, n=500, seed=1) for b in positions]
    assert_allclose(fits, [exact_delta(data.X_p, data.X_q, nu) for data in samples], atol=1e-5)


def test_the_fits_lie_on_the_closed_forms():
    ax = drawn(paper.delta_against_b)
    b, fits = line(ax, "trimmed, ν").T
    # The sampling standard deviation is about 0.03.
    assert fits == pytest.approx(np.interp(b, *line(ax, "trimmed, closed").T), abs=0.1)
    b, limit = line(ax, "KLIEP, closed").T
    assert limit == pytest.approx(0.75 + 0.2 * b)
    assert_array_equal(line(ax, "δ*")[:, 1], 0.75)


def test_the_circles_of_the_markov_change_sit_on_its_strongest_entries():
    ax = drawn(paper.markov_change)
    change, (j, i) = ax.images[0].get_array(), line(ax, "true change").T.astype(int)
    assert len(i) == 2 * np.count_nonzero(dre.datasets.markov_network().delta)
    assert change[i, j].min() == change.min()
    assert change[i, j].sum() < 0.9 * change[change < 0].sum()


def test_the_markov_change_is_the_fit_by_pair_of_nodes():
    ax, data = drawn(paper.markov_change, n=300, seed=1), dre.datasets.markov_network(n=300, seed=1)
    fit = dre.fit(data.X_p, data.X_q, data.nu, dre.L1(0.7 * np.log(20) / np.sqrt(300)), features="pairwise")
    (image,), pairs = ax.images, [(i, j) for i in range(20) for j in range(i, 20)]
    assert fit.delta.any()
    assert_allclose([image.get_array()[pair] for pair in pairs], fit.delta, atol=1e-5)
    changed = [(j, i) for (i, j), delta in zip(pairs, data.delta, strict=True) if delta]
    assert_array_equal(line(ax, "true change"), changed + [pair[::-1] for pair in changed])


@pytest.mark.slow
def test_the_roc_curves_count_the_pairs_that_separate_fits_report():
    ax, data = drawn(paper.markov_roc, n=100, seed=1), dre.datasets.markov_network(n=100, seed=1)
    changed, (i, j) = data.delta != 0, np.triu_indices(20)
    trimmed, kliep, clean, chance = (curve.get_xydata() for curve in ax.lines)
    assert [name.partition(" (")[0] for name in legend(ax)] == [
        "trimmed",
        "KLIEP",
        "KLIEP without the outlier",
        "chance",
    ]
    assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_title()])
    assert_array_equal(chance, [[0, 0], [1, 1]])
    for points, X_p, nu in [(trimmed, data.X_p, data.nu), (kliep, data.X_p, 1), (clean, data.X_p[:-1], 1)]:
        problem = dre.TrimmedProblem(X_p, data.X_q, nu, dre.L1(1), features="pairwise")
        grid = dre.path(problem, points=1).values[0] * np.geomspace(0.98, 0.01, 50)
        assert_array_equal(points[0], [0, 0])
        for k in (len(points) // 2, len(points) - 1):
            reported = dre.solve(problem.replace(penalty=dre.L1(grid[k - 1]))).delta != 0
            assert_allclose(points[k], [reported[(i < j) & ~changed].mean(), reported[changed].mean()])
        with pytest.raises(
            dre.UnboundedError
        ):  # 100 rows cannot bound 210 coefficients, so the curve ends early
            dre.solve(problem.replace(penalty=dre.L1(grid[len(points) - 1])))


@pytest.mark.slow
def test_the_outlier_spoils_the_roc_curve_of_kliep_only():
    ax = drawn(paper.markov_roc)

    def power(label):
        points = line(ax, label)
        return points[points[:, 0] <= 0.1, 1].max()

    assert power("KLIEP (") < 0.75 < min(power("trimmed"), power("KLIEP without"))


def test_figure_6_takes_the_positions_and_no_line_is_as_wide_as_one_below_it():
    *fits, _ = drawn(paper.figure_6, b=[4, 5, 9], n=300).lines
    assert [fit.get_label()[:5] for fit in fits] == ["b = 4", "b = 5", "b = 9"]
    assert (np.diff([fit.get_linewidth() for fit in fits]) < -2).all()
    with pytest.raises(ValueError, match="b takes"):
        paper.figure_6(b=[])
