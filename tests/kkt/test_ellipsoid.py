"""The ellipsoid's bounds and the null space, against the inverse of the whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dre_cvx._utils import SparseRows
from dre_cvx.kkt.ellipsoid import ellipsoid, null_space
from tests.kkt.planted import AXES, array


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def held_as(request, stays_sparse):
    return (lambda X: SparseRows(X, 1e9)) if request.param else np.asarray


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("lone_columns", [0, 1, 27, 30])
@pytest.mark.parametrize("stiffness", [1e-2, 1e3])
def test_the_reach_covers_the_exact_one(lone_columns, stiffness, thorough, held_as, rng):
    rows, lone = rng.normal(size=(8, 30)), np.arange(30) < lone_columns
    diagonal = 10 ** rng.uniform(-1, 0, 30) * np.where(lone, stiffness, 0.1)
    shape = ellipsoid(held_as(rows), diagonal, lone, np.eye(30 - lone_columns) if thorough else None)
    forms, centre = np.vstack([rows, np.eye(30), rng.normal(size=(20, 30))]), rng.normal(size=30)
    inverse = np.linalg.inv(rows.T @ rows + np.diag(diagonal**2))
    for middle in (0 * centre, centre):
        exact, reach = (
            np.sqrt(np.diag((forms - middle) @ inverse @ (forms - middle).T)),
            shape.reach(held_as(forms), middle),
        )
        assert (exact <= reach * (1 + 1e-9)).all()
        if not lone_columns and held_as is np.asarray:
            assert_allclose(reach, AXES * exact)
        elif held_as is np.asarray and (thorough or stiffness > 1):
            assert (reach <= 1.5 * exact).all()
    assert (np.sqrt(inverse.diagonal()) <= shape.widths * (1 + 1e-9)).all()
    assert lone_columns or shape.widths == pytest.approx(AXES * np.sqrt(inverse.diagonal()))


def test_a_lone_column_may_cancel_another(held_as):
    """With |v₀ + 3v₁| ≤ 1 and |2v₁| ≤ 1, v₀ is within 1 + 3/2."""
    shape = ellipsoid(held_as(array([[1, 3]])), array([0, 2]), np.array([False, True]), None)
    assert_allclose(shape.widths, [AXES * 2.5, 0.5])
    assert_allclose(shape.reach(held_as(array([[0, 3], [2, 0]])), array([0, -1])), [2, AXES * 5 + 0.5])
    assert_allclose(shape.reach(array([[3]]), array([1])), AXES * 5)


@pytest.mark.parametrize("unit", [1e-160, 1, 1e160])
@pytest.mark.parametrize("power", [10, 20, 30, 40, 46, 60])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nearly_singular_matrix_is_bounded_truly_or_not_at_all(power, unit, held_as):
    small = 2.0**-power
    rows = array(
        [[1, 1 + small, 0], [-1, small - 1, 0], [0, 0, 1]]
    )  # the second coordinate is within 1/(√2 small)
    shape = ellipsoid(held_as(rows * unit), np.zeros(3), np.zeros(3, dtype=bool), None)
    assert (shape is not None) == (power <= 40 if held_as is np.asarray else power == 10 and unit == 1)
    assert shape is None or 1 <= shape.widths[1] * unit * np.sqrt(2) * small <= 1.02


@pytest.mark.parametrize(
    "rows", [[[1, 2], [2, 4], [3, 6]], [[1, 2]], [[1, 0], [2, 0]], [[1, np.inf], [1, 0]]]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_singular_matrix_has_none(rows, held_as):
    assert ellipsoid(held_as(array(rows)), np.zeros(2), np.zeros(2, dtype=bool), None) is None


@pytest.mark.parametrize(("noise", "collinear"), [(0, True), (1e-14, True), (1e-10, False)])
@pytest.mark.parametrize("row_sizes", [1, 10.0 ** np.arange(-150, 151, 50)[:, None]])
@pytest.mark.parametrize("units", [np.ones(6), 10.0 ** array([-40, 3, 0, 50, 0, 0])])
def test_no_size_or_unit_has_a_say_in_the_null_space(units, row_sizes, noise, collinear, rng):
    x, y, z = rng.normal(size=(3, 7))
    rows = np.c_[x, y, 0 * x, 2 * x + noise * z, x, 0 * x] * units
    held = np.arange(6) >= 4
    null = null_space(np.r_[rows * row_sizes, np.zeros((1, 6))], held, np.arange(6) == 5, 3 * units**0.8)
    assert list(null.free) == [collinear, False, True, collinear, False, False]
    assert null.basis.shape == (5, 4 - collinear)
    assert not null.parts(rows).any()
    assert null.parts(rows * [1 + 1e-8, 1, 1, 1, 1, 1]).any() == collinear


@pytest.mark.parametrize(("centre", "is_seen"), [(0, True), (1e5, True), (1e8, False)])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_subtracted_centres_rounding_is_no_part_along_a_null_direction(unit, centre, is_seen):
    null = null_space(
        array([[5, 5]]) * unit, np.zeros(2, dtype=bool), np.zeros(2, dtype=bool), np.full(2, float(unit))
    )
    assert null.parts(unit * array([[1e-6, 0]]), unit * array([centre, -centre])).any() == is_seen


def test_a_column_whose_squares_underflow_is_not_trusted(held_as):
    shape = ellipsoid(held_as(array([[1, 0], [0, 3e-162]])), np.zeros(2), np.zeros(2, dtype=bool), None)
    assert shape is None or shape.widths == pytest.approx([AXES, AXES / 3e-162])


def test_only_the_columns_of_a_null_direction_can_hide_a_part_along_it():
    null = null_space(
        array([[5, 5, 0], [0, 0, 1]]), np.zeros(3, dtype=bool), np.zeros(3, dtype=bool), np.ones(3)
    )
    assert null.parts(array([[1e-6, 0, 1e20]])).any()
    assert not null.parts(array([[1 + 1e-11, 1, 0]])).any()


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(("small", "trusted"), [(2e-5, False), (3e-5, True)])
def test_a_gram_matrix_is_trusted_to_a_condition_number_of_ten_digits(small, trusted, unit):
    """Its trace is 3, and its inverse's about 2/small²."""
    rows = SparseRows(unit * array([[1, 1, 0], [0, small, 0], [0, 0, 1]]), 1e9)
    assert (ellipsoid(rows, np.zeros(3), np.zeros(3, dtype=bool), None) is not None) == trusted


def test_many_nearly_equal_columns_are_measured_again():
    small = 2.0**-16
    shape = ellipsoid(1 + small * np.eye(60), np.zeros(60), np.zeros(60, dtype=bool), None)
    assert_allclose(shape.widths, AXES * np.sqrt(59 / 60) / small, 1e-6)


def test_a_large_unit_in_some_rows_hides_nothing_else_in_them():
    nothing, rows = np.zeros(3, dtype=bool), array([[1e40, 1, 0], [1e40, -1, 0], [0, 1, 1]])
    assert not null_space(rows, nothing, nothing, array([1e40, 1, 1])).free.any()


@pytest.mark.parametrize("units", [np.ones(4), array([1e-6, 1e3, 1, 1e5])])
def test_a_sparse_null_direction_is_found_in_any_units(units, rng, stays_sparse):
    (x, y, z), nothing = rng.normal(size=(3, 7)), np.zeros(4, dtype=bool)
    rows = np.c_[x, y, z, 2 * x - 300 * z] * units
    null = null_space(SparseRows(rows, 1e9), nothing, nothing, units**0.8)
    assert list(null.free) == [True, False, True, True]
    assert not null.parts(rows).any()
    assert null.parts(rows * [1 + 1e-4, 1, 1, 1]).any()


def test_sparse_columns_that_are_only_nearly_collinear_leave_it_in_doubt(stays_sparse):
    rows, nothing = array([[1, 1, 0], [1, 1 + 1e-7, 0], [0, 0, 1]]), np.zeros(3, dtype=bool)
    assert null_space(SparseRows(rows, 1e9), nothing, nothing, np.ones(3)) is None
