"""Each check passes where it should, refuses where it should, and notices a planted mistake."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

import dre_cvx as dre
from dre_cvx import claims
from dre_cvx.claims import common, curvature, duality, samples, steps, svm, trimming
from dre_cvx.claims.suite import CHECKS, STEPS
from dre_cvx.datasets import diabetes, outlier_setting, truncated_cube
from dre_cvx.formulations import Model, criterion, dual
from dre_cvx.objective import Pieces


def table_d():
    rng = np.random.default_rng(0)
    X_p = rng.normal(size=(300, 3)) + np.array([1, 0.5, 0])
    X_p[:20] += 6
    return dre.TrimmedProblem(X_p, rng.normal(size=(300, 3)), 0.9)


def normal(n=80, d=3, shift=0.8, seed=0):
    X_p, X_q = np.random.default_rng(seed).normal(size=(2, n, d))
    return X_p + shift, X_q


@pytest.fixture(autouse=True)
def _no_search(monkeypatch):
    """A claim's search is the same whatever its samples, and `test_search.py` runs it."""
    monkeypatch.setattr(samples, "searched", lambda report, *_: report)


# The two rates take seconds each, and lesson 7 asserts their verdicts.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name.startswith(("Lemma", "Proof", "(18)")) else [pytest.mark.slow])
        for name in CHECKS
        if not name.startswith("Rate")
    ],
)
def test_every_claim_is_verified_and_drawn(name):
    report = claims.verify(name, quick=True, progress=False)[name]
    assert all(report.step(label).ok for label in STEPS if STEPS[label] == name)
    assert (report.claim, report.verdict) == (name, "verified"), report
    ax = Figure().subplots()
    assert report.plot(ax=ax) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert name == "Theorem 1" or any(
        text.get_text().startswith("control") for text in ax.get_legend().get_texts()
    )


@pytest.mark.slow
class TestOwnSamples:
    @pytest.mark.parametrize("check", [claims.proposition_1, claims.kkt_conditions, claims.footnote])
    def test_real_data_with_outliers(self, check):
        data = diabetes()
        assert check(data.X_p, data.X_q, nu=data.nu).ok

    @pytest.mark.parametrize("check", [claims.proposition_1, claims.kkt_conditions])
    @pytest.mark.parametrize("penalty", [None, dre.ElasticNet(0.05)])
    def test_penalties_and_awkward_units(self, check, penalty):
        X_p, X_q = (X * [1e-4, 1, 1e5] + [0, 1e6, 0] for X in normal())
        assert check(X_p, X_q, nu=0.9, penalty=penalty).ok

    def test_proposition_1_under_a_penalty_of_ones_own(self):
        assert claims.proposition_1(*normal(), nu=0.9, penalty=lambda d: 0.05 * cp.norm(d)).ok

    def test_a_light_penalty_gets_a_control_that_moves_the_svm(self):
        problem = table_d()
        report = claims.proposition_2(problem.P, problem.Q, lam=1e-3)
        assert report.ok
        assert "2C" not in report.controls[0].text

    def test_separated_samples_under_a_ridge(self):
        assert claims.proposition_1(*normal(40, 2, shift=9), nu=0.9, penalty=dre.L2(0.05)).ok

    def test_only_the_exact_form_takes_samples_of_unequal_size(self):
        X_p, X_q = normal()
        assert claims.proposition_2(X_p, X_q).ok
        assert claims.proposition_2(X_p[:50], X_q).verdict == "does not apply"
        assert claims.proposition_2_exact(X_p[:50], X_q).ok

    def test_claims_that_need_the_truth(self):
        data = outlier_setting(b=6)
        assert claims.theorem_1(data.X_p, data.X_q, delta=data.delta, nu=data.nu).ok
        assert claims.lemma_2(data.X_p, data.X_q, delta=data.delta, outliers=data.outliers).ok
        data = truncated_cube(20_000, 3, leak=0.02)
        assert claims.lemma_3(data.X_p, delta=data.delta, nu=data.nu).ok
        assert claims.lemma_4(data.X_p, data.X_q, delta=data.delta, nu=data.nu).ok

    def test_too_few_rows_for_the_control_is_inconclusive(self):
        assert claims.lemma_3(n=50).verdict == "inconclusive"

    def test_a_flat_objective_is_undecided_rather_than_failed(self):
        flat, steep = (common.same_delta("δ", 0.01, excess) for excess in (1e-9, 1e-3))
        assert (flat.holds, flat.fails, steep.fails) == (False, False, True)


def _atom():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    return claims.lemma_3(X.round(), delta=[1, 0], nu=0.5)


def _wrong_delta():
    data = truncated_cube(20_000, 2)
    return claims.lemma_4(data.X_p, data.X_q, delta=3 * data.delta, nu=data.nu)


@pytest.mark.parametrize(
    ("check", "hypothesis"),
    [
        (lambda: claims.proposition_1(*normal(shift=9), nu=0.9), "a maximiser exists"),
        (lambda: claims.proposition_1(*(X[:, [0, 0]] for X in normal()), nu=0.9), "positive definite"),
        (lambda: claims.kkt_conditions(*normal(shift=9), nu=0.9), "a maximiser exists"),
        (lambda: claims.kkt_conditions(n=100, penalty=dre.L1(10)), "t > 0"),
        (lambda: claims.footnote(n=100, nu=1), "ν < 1"),
        (lambda: claims.footnote(*normal(shift=0), nu=0.3), "λ_max > 0"),
        (lambda: claims.proposition_2_exact([1] * 9, [0] * 99 + [5], lam=1e-3), "g_q > 0"),
        (lambda: claims.lemma_1(np.ones((5, 2))), "positive definite"),
        (lambda: claims.theorem_1(lam=1e-3, n=500, d=5), "λ ≥ 2"),
        (lambda: claims.lemma_2(*normal(), delta=[1, 0, 0], outliers=np.arange(80) < 8), "clear"),
        (lambda: claims.proposition_1(n=50, penalty=lambda d: cp.norm(d - 1)), "R(0) = 0"),
        (lambda: claims.proposition_1(n=50, penalty=lambda d: cp.sum_squares(d) + d[0]), "R(0) = 0"),
        (_atom, "no atom"),
        (_wrong_delta, "true ratio"),
    ],
)
def test_a_broken_hypothesis_is_never_a_pass(check, hypothesis):
    report = check()
    assert report.verdict == "does not apply"
    assert not report.tests
    assert any(hypothesis in h.text for h in report.hypotheses if not h.met)


def _reweighted(problem):
    return criterion(problem.replace(nu=0.99 * problem.nu))


def _rewarding_t(problem):
    model = criterion(problem)
    return Model(cp.Minimize(model.objective.expr - 0.1 * model.var_dict["t"]), model.constraint_dict)


def _with_a_ridge(model):
    return common.solved(model.with_term(0.1 * cp.sum_squares(model.var_dict["delta"])))


def _wrong_g(rows, delta, tangent=svm._tangent):
    return tangent(rows, delta)[0], 1.0


def _keeps_the_top(problem, delta, at=dre.TrimmedProblem.at):
    return at(problem, -delta)


def _jumpy(problem, delta, at=dre.TrimmedProblem.at):
    return at(problem, np.sign(delta))


def _without_the_price(problem):
    """The dual with t0 left out of a threshold's cost."""
    model = dual(problem)
    return model.with_term(problem.t0 * model.var_dict["m"]) if "m" in model.var_dict else model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "module", "name", "mistake"),
    [
        (claims.proposition_1, duality, "dual", lambda problem: dual(problem.replace(nu=0.99 * problem.nu))),
        (claims.kkt_conditions, duality, "criterion", _reweighted),
        (claims.kkt_conditions, duality, "criterion", _rewarding_t),
        (claims.footnote, duality, "lambda_max", lambda *a: 0.9 * dre.lambda_max(*a)),
        (claims.proposition_2, svm, "solved", _with_a_ridge),
        (claims.proposition_2_exact, svm, "_tangent", _wrong_g),
        (claims.lemma_1, curvature, "log_ratios", lambda Q, delta: 0 * Q @ delta),
        (claims.theorem_1, curvature, "fitted", lambda problem, *_: steps.fitted(problem.replace(nu=1))),
        (claims.lemma_2, dre.TrimmedProblem, "at", _keeps_the_top),
        (claims.lemma_3, dre.TrimmedProblem, "at", _jumpy),
        (claims.lemma_4, Pieces, "gradient", property(lambda at, old=Pieces.gradient: old.fget(at) + 0.05)),
        (claims.no_duality_gap, duality, "dual", _without_the_price),
    ],
)
def test_a_planted_mistake_fails_the_claim(monkeypatch, check, module, name, mistake):
    monkeypatch.setattr(module, name, mistake)
    assert check(**{"n": 100} if module in (duality, svm) else {}).verdict == "failed"


def test_the_exact_radius_by_hand():
    radius, direction = trimming._exact_radius(
        np.array([[3.0, 4]]), np.array([[0.0, 0], [-9, 4]]), np.array([1, 0])
    )
    assert radius == pytest.approx(3 / 5)
    assert direction == pytest.approx([-0.6, -0.8])


def test_each_control_of_theorem_1_breaks_the_step_that_it_should():
    small, untrimmed = claims.theorem_1().controls[-2:]
    assert small.tests[1].quantity.startswith("cone")
    assert small.tests[1].fails
    assert untrimmed.tests[0].quantity.startswith("(26)")
    assert untrimmed.tests[0].fails


@pytest.mark.slow
def test_the_control_of_proposition_1_changes_delta_and_only_through_the_sign_of_t(monkeypatch):
    assert all(test.fails for test in claims.proposition_1(n=100).controls[0].tests)

    def free_t(problem):
        model = criterion(problem)
        return Model(model.objective, {name: model.constraint_dict[name] for name in ("hinge", "slack")})

    monkeypatch.setattr(duality, "criterion", free_t)
    assert all(test.holds for test in claims.proposition_1(n=100).controls[0].tests)


def test_the_seed_decides_the_data():
    first, again, other = (repr(claims.lemma_4(n=2000, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: claims.proposition_1([1, 2]), "X_q is missing"),
        (lambda: claims.proposition_1([1, 2], [0, 3], nu=2), "nu takes"),
        (lambda: claims.footnote(seed=-1), "seed takes"),
        (lambda: claims.proposition_1(penalty="L1"), "penalty takes"),
        (lambda: claims.proposition_2(lam=0), "lam takes"),
        (lambda: claims.lemma_1([1, np.nan]), "X_q .* holds nan"),
        (lambda: claims.theorem_1([1, 2], [0, 3], nu=0.5), "delta is missing"),
        (lambda: claims.theorem_1([1, 2], [0, 3], nu=0.5, delta=[1, 2]), "delta must have shape"),
        (lambda: claims.lemma_2([1, 2], [0, 3], delta=[1], outliers=[0, 1]), "booleans"),
        (lambda: claims.lemma_3(d=1), "d takes"),
        (lambda: claims.theorem_2(n=100), "n takes"),
        (lambda: claims.theorem_3(runs=1), "runs takes"),
        (lambda: claims.verify("Lemma 5"), "The claims are 'Proposition 1'"),
        (lambda: claims.verify(seed=-1), "seed takes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_solver_that_gives_up_is_an_error_and_not_a_verdict(monkeypatch):
    with pytest.raises(dre.DREError, match="did not converge"):
        claims.proposition_2(*(X + 1e6 for X in normal(10, 2)))
    monkeypatch.setattr(common, "GAP", 1e-30)
    with pytest.raises(dre.NotCertifiedError, match="KKT conditions"):
        claims.proposition_1(n=50)


def test_a_summary_is_indexed_by_any_spelling_and_runs_each_claim_once():
    summary = claims.verify("lemma_2", "LEMMA-2", "kkt_conditions", quick=True)
    assert [report.claim for report in summary] == ["Lemma 2", "(18)-(20)"]
    assert summary["18-20"] is summary.reports[1]
    assert summary.ok
    assert repr(summary).startswith("2 of 2 claims verified")


def test_condition_11_needs_no_slack_even_where_the_weights_move():
    data = truncated_cube(4000, 5)
    report = claims.theorem_1(data.X_p, data.X_q, delta=data.delta, nu=data.nu)
    assert report.ok
    assert report.step("(11)").tests[0].measured < -1e-6
