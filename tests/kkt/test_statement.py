"""The oracle passes only mathematics that it knows."""

import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.objective import Rule


def test_a_redefined_objective_is_never_certified(samples):
    changed = type("Changed", (dre.TrimmedProblem,), {"objective": lambda self, delta: -sum(delta)})
    with pytest.warns(dre.NotCertifiedWarning, match="Changed redefines objective"):
        assert not dre.solve(changed(*samples, 0.8)).certificate.ok
    with pytest.raises(dre.NotCertifiedError):  # nor does a ray of the unchanged problem count
        dre.solve(changed([5, 6], [0, 1], 1))


def test_new_rules_are_a_problem_that_it_knows(samples):
    class BothShares(dre.TrimmedProblem):
        @property
        def rules(self):
            return Rule(nu=self.nu), Rule(nu=self.nu)

    X_p, X_q = samples
    forward, backward = dre.solve(BothShares(X_p, X_q, 0.9)), dre.solve(BothShares(X_q, X_p, 0.9))
    assert forward.certificate.ok
    assert abs(forward.delta).max() > 0.1
    assert_allclose(forward.delta, -backward.delta, atol=1e-5)
    assert not dre.certify(forward.problem, dre.fit(X_p, X_q, 0.9).delta).ok
