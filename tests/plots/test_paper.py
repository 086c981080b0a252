import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import dre_cvx as dre
from dre_cvx.plots import paper


def drawn(function, *arguments, **options):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax, **options) is ax
    return ax


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata()


def log_slope(points):
    return np.polyfit(points[:, 0], np.log(points[:, 1]), 1)[0]


@pytest.mark.parametrize("name", paper.__all__)
def test_every_figure_makes_its_own_labelled_axes(name):
    ax = getattr(paper, name)(n=200, seed=1)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert ax.get_title()
    assert ax.get_legend().get_texts()


def test_figure_4_splits_the_denominator_at_the_cut():
    ax = drawn(paper.figure_4)
    G, B = line(ax, "G") @ [1, -1], line(ax, "B") @ [1, -1]
    assert len(G) + len(B) == 400
    assert G.max() <= np.median(line(ax, "numerator") @ [1, -1]) < B.min()


def test_figure_5_shows_each_row_once_with_the_doubtful_ones_in_the_zone():
    ax = drawn(paper.figure_5)
    kept, trimmed, moved, border = (line(ax, label) for label in ("kept", "trimmed", "M", "on"))
    assert len(kept) + len(trimmed) + len(moved) + len(border) == 200
    zone, doubtful = ax.collections[0].get_paths()[0].vertices @ [1, -1], np.vstack([moved, border]) @ [1, -1]
    assert zone.min() - 1e-12 <= doubtful.min() <= doubtful.max() <= zone.max() + 1e-12


@pytest.mark.parametrize("nu", [1, 0.8])
def test_figure_6_draws_the_fits_and_dots_the_truth(nu):
    *fits, truth = drawn(paper.figure_6, nu).lines
    assert truth.get_linestyle() == ":"
    assert log_slope(truth.get_xydata()) == pytest.approx(0.75)
    assert len({fit.get_color() for fit in fits}) == 7
    for b, fit in enumerate(fits):
        data = dre.datasets.outlier_setting(b)
        assert log_slope(fit.get_xydata()) == pytest.approx(dre.fit(data.X_p, data.X_q, nu=nu).delta[0])


def test_figure_7_draws_the_fit_on_the_scale_of_the_truth():
    ax, data = drawn(paper.figure_7), dre.datasets.truncated_setting()
    (x, fit), (_, truth) = line(ax, "fitted").T, line(ax, "true").T
    assert fit / truth == pytest.approx(dre.fit(data.X_p, data.X_q, nu=0.5).ratio(x) / data.ratio(x))


def test_the_fits_lie_on_the_closed_forms():
    ax = drawn(paper.delta_against_b)
    b, fits = line(ax, "trimmed, ν").T
    # The sampling standard deviation is about 0.03.
    assert fits == pytest.approx(np.interp(b, *line(ax, "trimmed, closed").T), abs=0.1)
    b, limit = line(ax, "KLIEP, closed").T
    assert limit == pytest.approx(0.75 + 0.2 * b)


def test_the_circles_of_the_markov_change_sit_on_its_strongest_entries():
    ax = drawn(paper.markov_change)
    change, (j, i) = ax.images[0].get_array(), line(ax, "true change").T.astype(int)
    assert len(i) == np.count_nonzero(dre.datasets.markov_network().delta)
    assert change[i, j].min() == change.min()
    assert change[i, j].sum() < 0.9 * change[change < 0].sum()


@pytest.mark.slow
def test_the_outlier_spoils_the_roc_curve_of_kliep_only():
    ax = drawn(paper.markov_roc)

    def power(label):
        points = line(ax, label)
        return points[points[:, 0] <= 0.1, 1].max()

    assert power("KLIEP (") < 0.75 < min(power("trimmed"), power("KLIEP without"))
