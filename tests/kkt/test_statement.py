"""The oracle passes only mathematics that it knows."""

import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.kkt import find_ray, statement_of
from dre_cvx.objective import Rule
from tests.kkt.planted import judged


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


@pytest.mark.parametrize("name", ["objective", "program"])
def test_the_oracle_alone_sees_what_a_subclass_redefines(name):
    changed = type("Changed", (dre.TrimmedProblem,), {name: getattr(dre.TrimmedProblem, name)})
    assert judged(dre.TrimmedProblem([0, 1], [0, 1], 1), [0])
    assert f"Changed redefines {name}" in judged(changed([0, 1], [0, 1], 1), [0]).verdict
    assert find_ray(statement_of(changed([5, 6], [0, 1], 1)), []) is None


def test_custom_terms_without_a_conic_form_are_not_left_out(monkeypatch):
    monkeypatch.setattr("dre_cvx.conic.form.MOST_VARIABLES", 0)
    found = judged(dre.TrimmedProblem([0, 1], [0, 1], 1, constraints=lambda d: [d >= 1]), [0])
    assert "could not check the custom terms, whose conic form has over" in found.verdict
