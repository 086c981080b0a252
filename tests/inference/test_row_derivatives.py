"""The derivatives in the rows themselves, against differences of fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Hinge, Soft

KINDS = {
    "trimmed": lambda P, Q, **k: dre.TrimmedProblem(P, Q, 0.77, dre.L2(0.05), **k),
    "whole rows": lambda P, Q, **k: dre.TrimmedProblem(P, Q, 0.8, dre.ElasticNet(0.1), **k),
    "untrimmed": lambda P, Q, **k: dre.TrimmedProblem(P, Q, 1, dre.L2(0.1), **k),
    "threshold": lambda P, Q, **k: dre.ThresholdProblem(P, Q, 0.4, dre.L2(0.05), **k),
    "symmetric": lambda P, Q, **k: dre.SymmetricProblem(P, Q, 0.5, dre.L2(0.05), **k),
    "two-sided": lambda P, Q, **k: dre.TwoSidedProblem(P, Q, 0.77, 0.85, dre.L2(0.05), **k),
}
LOSSES = [(KL(), Hinge()), (KL(), Soft(0.3)), (ChiSquared(), Hinge())]
LOSSES += [(EmpiricalLikelihood(), Soft(0.3)), (Bounded(0.2, 5), Hinge())]
STEP = 1e-5


@pytest.mark.parametrize(("divergence", "trimming"), LOSSES, ids=repr)
@pytest.mark.parametrize("kind", KINDS)
def test_they_agree_with_differences(kind, divergence, trimming):
    rng = np.random.default_rng(0)
    rows = {"P": rng.normal([1, -0.7], size=(20, 2)), "Q": rng.normal(size=(25, 2))}

    def solved(**changed):
        return dre.solve(KINDS[kind](**rows | changed, divergence=divergence, trimming=trimming), tol=1e-9)

    fit = solved()
    for name, X in rows.items():
        slopes, move = dre.sensitivity(fit, name), rng.normal(size=X.shape)  # every row at once, tied or not
        after, before = (solved(**{name: X + sign * STEP * move}) for sign in (1, -1))
        expected = (after.delta - before.delta) / (2 * STEP)
        assert_allclose(np.einsum("ikj,ik->j", slopes.delta, move), expected, atol=1e-4)
        value = (after.objective - before.objective) / (2 * STEP)
        assert np.sum(slopes.objective_right * move) == pytest.approx(value, abs=1e-5)
        assert f"The rows of {name}" in repr(slopes)


def test_where_rows_share_their_weight_or_columns_are_collinear_there_is_no_number():
    slopes = dre.sensitivity(dre.fit([0, 1, 2, 2, 2], [0, 1, -1, 2], nu=0.7), "P").delta
    assert np.isnan(slopes).ravel().tolist() == [False, False, True, True, True]
    twice = [np.outer(x, [1, 1]) for x in ([0, 1, 1, 1], [0, 1])]
    with pytest.raises(ValueError, match="Collinear"):
        dre.sensitivity(dre.solve(dre.TrimmedProblem(*twice, 1)), "Q")
