import numpy as np
import pytest
from scipy.optimize import linprog

from tests.solving.awkward import draw, study


def is_on_the_edge(point, rows):
    """Whether it is a mixture of the rows, but only of mixtures that leave some row out."""
    n = len(rows)
    mixes = np.vstack([rows.T, np.ones(n)])
    least = linprog(-np.eye(n + 1)[n], A_eq=np.c_[mixes, mixes.sum(axis=1)], b_eq=[*point, 1])
    return least.success and least.x[n] < 1e-12


@pytest.mark.parametrize(
    "seed", [seed if seed < 7 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(70)]
)
def test_small_awkward_problems_are_decided_whatever_their_units_order_and_repeats(seed):
    _, ends, changed = study(seed)
    _, name, X_p, X_q, *_ = draw(seed)
    assert not changed
    # On the hull's edge, a transformer's rounding decides whether there is a maximiser.
    assert not ends["not certified"] or (name == "a transformer" and is_on_the_edge(X_p.mean(axis=0), X_q))
