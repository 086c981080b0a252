import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from tests.plots.reading import legend, line

TOY = dre.TrimmedProblem(np.eye(2), [[0, 0]], nu=0.5, penalty=dre.L2(0.25))  # ½ min(δ₁, δ₂) − ¼‖δ‖²


def vertices(paths):
    return np.vstack([path.vertices for path in paths])


def test_the_contours_the_kink_and_the_maximum_are_the_closed_forms():
    ax = dre.plots.surface(dre.solve(TOY))
    _, contours, *kinks = ax.collections
    for level, path in zip(contours.levels[1:-1], contours.get_paths()[1:-1], strict=True):
        assert_allclose(
            path.vertices.min(axis=1) / 2 - np.square(path.vertices).sum(axis=1) / 4, level, atol=1e-3
        )
    assert kinks
    for kink in kinks:
        assert_allclose(*vertices(kink.get_paths()).T, atol=1e-9)
    assert_allclose(np.ravel(line(ax, "the maximum")), 0.5)
    assert "the loop's steps" not in legend(ax)


def test_a_cycle_is_drawn_closed():
    with pytest.warns(dre.NotCertifiedWarning):
        ax = dre.plots.surface(dre.solve(TOY, "plain_alternation", start=[0.1, 0.3]))
    arrows = [[*arrow.xyann, *arrow.xy] for arrow in ax.texts]
    assert_allclose(arrows, [[1, 0, 0, 1], [0, 1, 1, 0]], atol=1e-5)
    assert_allclose(np.ravel(line(ax, "the maximum")), 0.5)


def test_it_needs_two_features():
    with pytest.raises(ValueError, match="two features, not 1"):
        dre.plots.surface(dre.fit([0, 1, 1], [0, 1], 1))
