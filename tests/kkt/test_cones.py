"""The oracle's cones, against cvxpy's."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dre_cvx.conic import Cone
from dre_cvx.kkt.cones import contains, holding, inside_dual, lifted

pytestmark = pytest.mark.filterwarnings("ignore:overflow")  # the oracle runs with such warnings off

ROOT = np.sqrt(2)
CONES = {  # the size, the powers, and how far a point is outside
    "nonneg": (3, (), lambda s: -s.min()),
    "soc": (4, (), lambda s: cp.norm(s[1:]).value - s[0]),
    "psd": (3, (), lambda s: -cp.lambda_min(np.array([[s[0], s[1] / ROOT], [s[1] / ROOT, s[2]]])).value),
    "exp": (3, (), lambda s: s[0] + cp.rel_entr(s[1], s[2]).value),
    "pow": (3, (0.3, 0.7), lambda s: max(-s[:2].min(), abs(s[2]) - np.prod(abs(s[:2]) ** [0.3, 0.7]))),
}


@pytest.fixture(params=CONES)
def case(request, rng):
    size, powers, outside = CONES[request.param]
    return Cone(request.param, slice(0, size), powers), outside, rng.normal(size=(200, size))


def test_lifting_moves_only_the_points_outside_and_puts_them_inside(case):
    cone, outside, points = case
    inside = [outside(s) <= 0 for s in points]
    assert 0 < sum(inside) < len(points)
    for s, was_inside in zip(points, inside, strict=True):
        assert contains(cone, s, 0 * s) == was_inside
        assert outside(lifted(cone, s)) <= 1e-12
        if was_inside:
            assert_allclose(lifted(cone, s), s)


def test_multipliers_bound_how_far_any_point_of_the_cone_can_lie(case):
    cone, _, points = case
    members = np.array([lifted(cone, s) for s in points])
    for raw, near in zip(points[::-5], members, strict=False):
        y = inside_dual(cone, raw)
        assert (np.linalg.norm(members @ holding(cone, y, near).T, axis=1) <= members @ y + 1e-12).all()


def test_multipliers_that_are_in_the_dual_cone_stay_where_they_are(case):
    cone, _, points = case
    for y in (inside_dual(cone, raw) for raw in points):
        assert_allclose(inside_dual(cone, y), y, atol=1e-9 * abs(y).max())
