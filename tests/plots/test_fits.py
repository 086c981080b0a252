import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

NAMES = ["$a_$", "<b>x</b>"]


@pytest.fixture
def solution(samples):
    X_p, X_q = (pd.DataFrame(X[:, :2], columns=NAMES) for X in samples)
    return dre.fit(X_p, X_q, "auto", dre.L2("auto"), features="quadratic", method="alternation")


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


def test_the_curve_is_the_fitted_ratio_and_a_sentinel_does_not_squash_it(samples):
    X_p, X_q = (X[:, 0] for X in samples)
    X_p[0] = 99999
    solution = dre.fit(X_p, X_q, 0.9)
    ax = dre.plots.ratio(solution)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, solution.ratio(x))
    assert ax.get_xlim()[1] < 30


def test_the_bounds_are_the_historys(solution):
    upper, lower = (line.get_ydata() for line in dre.plots.bounds(solution).lines)
    assert np.array_equal(upper, solution.history.upper)
    assert np.array_equal(lower, solution.history.lower)


@pytest.mark.parametrize(
    ("name", "remedy"), [("ratio", "plots.scores"), ("nu_curve", "auto"), ("cv_curve", "auto")]
)
def test_a_plot_that_does_not_apply_says_what_does(name, remedy, samples):
    with pytest.raises(ValueError, match=remedy):
        getattr(dre.plots, name)(dre.fit(*samples, 0.9))
