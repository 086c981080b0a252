"""The oracle's cones, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr

from dre_cvx.conic import Cone
from dre_cvx.kkt.cones import conic_subgradient, contains, holding, inside_dual, lifted
from tests.kkt.planted import array, form

pytestmark = pytest.mark.filterwarnings("ignore:overflow")  # the oracle runs with such warnings off

ROOT = np.sqrt(2)
CONES = {  # the size, the powers, and how far a point is outside
    "nonneg": (3, (), lambda s: -s.min()),
    "soc": (4, (), lambda s: np.linalg.norm(s[1:]) - s[0]),
    "psd": (3, (), lambda s: np.hypot(s[0] - s[2], ROOT * s[1]) - s[0] - s[2]),
    "exp": (3, (), lambda s: s[0] + rel_entr(s[1], s[2])),
    "pow": (3, (0.3, 0.7), lambda s: max(-s[:2].min(), abs(s[2]) - np.prod(abs(s[:2]) ** [0.3, 0.7]))),
}


@pytest.fixture(params=CONES)
def case(request, rng):
    size, powers, outside = CONES[request.param]
    return Cone(request.param, slice(0, size), powers), outside, rng.normal(size=(50, size))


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


T = np.r_[-np.geomspace(3, 1e-8, 30), 0, np.geomspace(1e-8, 3, 30)]
EDGES = {  # the powers, the cone's extreme rays, and a multiplier that touches the middle one
    "soc": ((), np.c_[1 + 0 * T, np.cos(T), np.sin(T)], [2, -2, 0]),
    "psd": ((), np.c_[(1 + T) ** 2, ROOT * (1 - T**2), (1 - T) ** 2], [2, -2 * ROOT, 2]),
    "exp": ((), np.c_[T + 1, 1 + 0 * T, np.exp(T + 1)], [-2 * np.e, 0, 2]),
    "pow": ((0.3, 0.7), np.c_[np.exp(0.7 * T), np.exp(-0.3 * T), 1 + 0 * T], [0.6, 1.4, -2]),
}


@pytest.mark.parametrize("kind", EDGES)
def test_a_multiplier_on_the_edge_goes_strictly_inside(kind):
    powers, rays, y = EDGES[kind]
    moved = inside_dual(Cone(kind, slice(0, 3), powers), array(y))
    assert 1e-14 < (rays @ moved).min() < 1e-11


@pytest.mark.parametrize("depth", [1e-12, 1e-6, 1e-2, 1])
@pytest.mark.parametrize("kind", EDGES)
def test_the_hold_along_the_edge_is_true_and_not_far_from_the_most(kind, depth):
    """A multiplier that is `depth` inside holds a step along the edge by about √depth."""
    powers, rays, y = EDGES[kind]
    y = y + depth * {"exp": array([-1, 1, 1]), "psd": array([1, 0, 1])}.get(kind, array([1, 0, 0]))
    D = holding(Cone(kind, slice(0, 3), powers), y, rays[30])
    shares = np.linalg.norm(rays @ D.T, axis=1) / (rays @ y)
    assert 0.7 < shares.max() <= 1 + 1e-15 / depth
    assert np.linalg.svd(D)[1][1] > 0.02 * np.sqrt(depth)


@pytest.mark.parametrize(
    ("kind", "s", "inside"),
    [
        ("nonneg", [-1e-13, 0, 1], True),
        ("nonneg", [-2e-12, 0, 1], False),
        ("soc", [1, -1 - 1e-13, 0], True),
        ("soc", [1, -1 - 1e-11, 0], False),
        ("soc", [5 + 2e-12, 3, 4], False),
        ("soc", [5 + 1e-11, 3, 4], True),
        ("psd", [1 + 1e-12, 0, 2e-12], False),
        ("psd", [1, 0, 1e-11], True),
        ("psd", [0, 0, 0], True),
        ("exp", [0, 1, 1 + 2e-12], False),
        ("exp", [0, 1, 1 + 1e-11], True),
        ("exp", [1, 1, np.e + 4e-12], False),
        ("exp", [0, 0, 1], True),
        ("exp", [1, 0, 1], False),
        ("exp", [-1, -1, 1], False),
        ("pow", [1, 1, -1 + 2e-12], False),
        ("pow", [1, 1, 1 - 2e-12], False),
        ("pow", [1, 1, 1 - 1e-11], True),
    ],
)
def test_rounding_counts_for_a_flat_face_and_against_a_curved_one(kind, s, inside):
    assert contains(Cone(kind, slice(0, 3), (0.3, 0.7)), array(s), np.full(3, 1e-12)) == inside


def test_what_multipliers_prove_of_a_form():
    """The rows are x₁ = 1, x₀ ≤ 3 and ‖(x₀, x₁)‖ ≤ 4.5, at x = (−3, −4)."""
    A, b = [[0, 2], [1, 0], [0, 0], [-1, 0], [0, -1]], [2, 3, 4.5, 0, 0]
    custom, x = (
        form([1, -2], A, b, [("zero", 1), ("nonneg", 1), ("soc", 3)], [[2, -1], [-1, 2]]),
        array([-3, -4]),
    )
    found = conic_subgradient(custom, x, array([-0.5, 0.25, 1, 0.6, 0.8]), array([2]))
    assert_allclose(found.slope, [-2 + 1 + 0.25 - 0.6, -5 - 2 - 1 - 0.8])
    assert_allclose(found.sizes, [10 + 1 + 0.25 + 0.6, 11 + 2 + 1 + 0.8])
    assert found.violation == pytest.approx(10 / (2 * 5 + 2))
    assert found.violation_cost == pytest.approx(0.5 * 10 + 0.5)
    assert found.gap == pytest.approx(0.25 * 6 + found.violation_cost)
    assert_allclose(found.curves.T @ found.curves, custom.P / 2)
    assert_allclose(found.kinks[:2], [[0, 1], [0.25, 0]])
    assert found.is_curved
    idle = conic_subgradient(custom, array([-9, 1]), array([0, 1, 0, 0, 0]), array([2]))
    assert idle.violation == pytest.approx((np.sqrt(82) - 4.5) / 9.5)
    assert_allclose(idle.kinks[0], [0, 2 / 6])
    assert not idle.is_curved


@pytest.mark.parametrize("sign", [1, -1])
def test_a_point_on_its_constraints_still_pays_for_their_rounding(sign):
    line = form([0, 0], [[sign * 2, -1]], [-7 * sign], [("zero", 1)])
    found = conic_subgradient(line, array([-2, 3 * sign]), array([-5]), np.ones(2))
    assert found.gap == pytest.approx(5 * 14 * 2.0**-52, rel=1e-9, abs=0)


def test_a_violation_is_priced_whatever_the_multipliers_signs():
    ball = form([0, 0], [[0, 0], [-1, 0], [0, -1]], [-1, 0, 0], [("pow", 3, (0.5, 0.5))])
    found = conic_subgradient(ball, array([0, 2]), array([1, 1, -2]), np.ones(2))
    assert found.violation_cost == pytest.approx(1 * 1 + 2 * 2)
    at_least = conic_subgradient(form([0], [-1], [-4], [("nonneg", 1)]), array([1]), array([1]), np.ones(1))
    assert at_least.violation == pytest.approx(3 / (1 + 1 + 4))


def test_a_square_that_is_rounding_curves_nothing():
    found = conic_subgradient(
        form([0, 0], P=[[2, 2 - 4e-12], [2 - 4e-12, 2]]), np.zeros(2), np.zeros(0), np.ones(2)
    )
    assert len(found.curves) == 1


@pytest.mark.parametrize(("s", "near"), [([1, -1, -1], [0, 0, 0]), ([-0.1, -1, 0.5], [-0.1, 0, 0.5])])
def test_below_the_exponential_cone_lies_its_flat_face(s, near):
    assert list(lifted(Cone("exp", slice(0, 3)), array(s))) == near
