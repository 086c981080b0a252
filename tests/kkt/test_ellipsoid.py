"""The ellipsoid's bounds, against the inverse of the whole matrix."""

import numpy as np
import pytest

from dre_cvx.kkt.ellipsoid import ellipsoid


@pytest.mark.parametrize(
    ("lone_columns", "thorough", "slack"), [(0, False, 1.02), (27, False, np.inf), (27, True, 1.5)]
)
def test_the_reach_covers_the_exact_one(lone_columns, thorough, slack, rng):
    rows, diagonal = rng.normal(size=(8, 30)), 10 ** rng.uniform(-3, -1, 30)
    lone = np.arange(30) < lone_columns
    shape = ellipsoid(rows, diagonal, lone, np.eye(30 - lone_columns) if thorough else None)
    forms, centre = np.vstack([rows, np.eye(30), rng.normal(size=(20, 30))]), 1e-3 * rng.normal(size=30)
    inverse = np.linalg.inv(rows.T @ rows + np.diag(diagonal**2))
    exact = np.sqrt(np.einsum("ij,jk,ik->i", forms - centre, inverse, forms - centre))
    assert (exact <= shape.reach(forms, centre)).all()
    assert (shape.reach(forms, centre) <= slack * exact).all()
    assert (np.sqrt(inverse.diagonal()) <= shape.widths).all()


def test_a_singular_matrix_has_none(rng):
    rows = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 3))
    assert ellipsoid(rows, np.zeros(3), np.zeros(3, dtype=bool), None) is None
