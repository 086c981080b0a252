"""The pooled linear programme, against the whole one."""

import numpy as np
import pytest
from scipy.optimize import linprog

from dre_cvx.kkt import weights
from dre_cvx.kkt.weights import Weighable, weigh_rows


@pytest.mark.parametrize(("pools", "columns"), [(400, 60), (6, 60), (400, 2)])
def test_pools_and_columns_that_join_late_give_the_whole_programmes_answer(pools, columns, rng, monkeypatch):
    monkeypatch.setattr(weights, "_FIRST_POOLS", pools)
    monkeypatch.setattr(weights, "_FIRST_COLUMNS", columns)
    rows, (centre, offset), masses = (
        rng.normal(2, 1, (12, 3)),
        rng.normal(size=(2, 3)),
        rng.uniform(0.1, 0.2, 12),
    )
    halfwidth, scale = rng.uniform(0.2, 0.5, (2, 3))
    found = weigh_rows(
        [Weighable(rows, centre, -1, masses, total=0.9, cost=0.5)],
        offset,
        halfwidth,
        scale,
        -np.inf,
        t_cost=3,
    )
    A, give = (centre - rows).T, -scale[:, None]
    limits, bounds = np.r_[halfwidth - offset, halfwidth + offset], [*((0, m) for m in masses), (0, None)]
    whole = linprog(
        [0.5] * 12 + [3], np.block([[A, give], [-A, give]]), limits, [[1] * 12 + [0]], [0.9], bounds
    )
    assert (found.value, found.t) == pytest.approx((whole.fun, whole.x[-1]))
    assert found.weights[0] == pytest.approx(whole.x[:-1])
    assert found.direction == pytest.approx(np.diff(whole.ineqlin.marginals.reshape(2, 3), axis=0)[0])
