"""Each loss against reference values, closed forms, other libraries and the other methods."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import dre_cvx as dre
from dre_cvx.losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Hinge, Soft
from tests.kkt.trials import FAULTS
from tests.losses.exact import LOSSES, trial

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
every_loss = pytest.mark.parametrize(
    "loss", [dict(zip(("divergence", "trimming"), pair, strict=True)) for pair in LOSSES.values()], ids=LOSSES
)
PROBLEMS = [
    (dre.TrimmedProblem, [0.85]),
    (dre.ThresholdProblem, [0.6]),
    (dre.SymmetricProblem, [0.7]),
    (dre.TwoSidedProblem, [0.85, 0.9]),
]
every_problem = pytest.mark.parametrize(("build", "levels"), PROBLEMS)


def samples(n=60, shift=0.6):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)) + np.array([shift, shift / 2]), rng.normal(size=(n + 20, 2))


@pytest.mark.parametrize(
    ("divergence", "trimming", "expected"),
    [
        (KL(), Hinge(), [0.136716, 0.49812, 0.22816, 0.04558]),
        (ChiSquared(), Hinge(), [0.135804, 0.50721, 0.22278, 0.05318]),
        (EmpiricalLikelihood(), Hinge(), [0.123715, 0.40065, 0.19680, 0.03910]),
        (Bounded(0.2, 4), Hinge(), [0.144713, 0.56205, 0.25250, 0.04987]),
        (KL(), Soft(0.25), [0.124662, 0.51810, 0.23615, 0.04116]),
        (ChiSquared(), Soft(0.25), [0.123875, 0.52976, 0.23190, 0.04905]),
        (EmpiricalLikelihood(), Soft(0.25), [0.109283, 0.41294, 0.20302, 0.03890]),
        (Bounded(0.2, 4), Soft(0.25), [0.133877, 0.58564, 0.26180, 0.04603]),
    ],
    ids=repr,
)
def test_the_reference_values(divergence, trimming, expected):
    rng = np.random.default_rng(0)
    P = rng.normal(size=(300, 3)) + np.array([0.6, 0.3, 0])
    P[:20] += 6
    Q = rng.normal(size=(400, 3))
    solution = dre.fit(P, Q, 0.9, dre.L2(0.02), divergence=divergence, trimming=trimming)
    assert_allclose([solution.objective, *solution.delta], expected, atol=1e-5, rtol=0)
    assert pickle.loads(pickle.dumps(solution)).ratio(Q).mean() == pytest.approx(1, abs=1e-12)
    assert not dre.certify(solution.problem, 1.001 * solution.delta).ok


@pytest.mark.slow
@every_loss
@every_problem
def test_the_methods_agree(build, levels, loss):
    weights = np.arange(80) % 3  # with rows of weight 0
    problem = build(*samples(), *levels, dre.ElasticNet(0.02), sample_weight_q=weights, **loss)
    first, *others = (dre.solve(problem, name) for name in ("structured", "primal", "dual", "alternation"))
    for other in others:
        assert other.certificate.ok
        assert other.objective == pytest.approx(first.objective, abs=1e-7)
        assert_allclose(other.delta, first.delta, atol=1e-4)
    for formulation, sign in [(dre.formulations.primal, -1), (dre.formulations.dual, 1)]:
        assert sign * dre.solve_model(formulation(problem)).value == pytest.approx(first.objective, abs=1e-5)


@every_loss
@pytest.mark.parametrize(
    "terms",
    [
        {"penalty": dre.GroupL1(0.05, [[0, 1]])},
        {"penalty": lambda delta: 0.1 * cp.norm(delta, 3)},
        {"constraints": lambda delta: [cp.sum(delta) <= 0.1]},
    ],
    ids=["group", "own", "constraint"],
)
def test_every_kind_of_term(loss, terms):
    problem = dre.TrimmedProblem(*samples(), 0.9, **terms, **loss)
    value = dre.formulations.primal(problem).solve(solver="CLARABEL")
    assert dre.solve(problem, "structured").objective == pytest.approx(-value, abs=1e-6)


def test_least_squares_has_a_closed_form_while_no_ratio_is_zero():
    P, Q = map(np.tanh, samples(shift=0.2))
    slope = np.linalg.solve(np.cov(Q.T, ddof=0), P.mean(axis=0) - Q.mean(axis=0))
    assert_allclose(dre.fit(P, Q, 1, divergence=ChiSquared()).ratio(Q), 1 + (Q - Q.mean(axis=0)) @ slope)


def test_least_squares_has_the_weights_of_least_variance():
    P, Q = samples(shift=1)
    r = cp.Variable(len(Q), nonneg=True)
    cp.Problem(cp.Minimize(cp.sum_squares(r)), [cp.mean(r) == 1, r @ Q / len(Q) == P.mean(axis=0)]).solve(
        "OSQP"
    )
    weights = dre.balancing_weights(dre.fit(P, Q, 1, divergence=ChiSquared()))
    assert (weights == 0).any()
    assert_allclose(weights, r.value, atol=1e-6)


def test_empirical_likelihood_is_owens():
    p, q = (X[:, 0] for X in samples())
    gaps = q - p.mean()
    price = brentq(lambda t: np.sum(gaps / (1 + t * gaps)), -0.999 / gaps.max(), 0, xtol=1e-15)
    solution = dre.fit(p, q, 1, divergence=EmpiricalLikelihood())
    assert_allclose(solution.ratio(q), 1 / (1 + price * gaps), rtol=1e-7)
    past_the_pole = p.mean() - 1.001 / price
    assert solution.ratio([past_the_pole]) == np.inf
    assert not solution.supported([past_the_pole])


def test_a_bounded_ratio_to_the_pooled_rows_is_logistic_regression():
    P, Q = samples()
    pooled, share = np.vstack([P, Q]), len(P) / (len(P) + len(Q))
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(pooled, np.arange(140) < 60)
    solution = dre.fit(P, pooled, 1, divergence=Bounded(0, 1 / share))
    assert_allclose(share * solution.ratio(pooled), peer.predict_proba(pooled)[:, 1], rtol=1e-7)


@pytest.mark.parametrize("width", [1, 1e-2, 1e-4])
def test_soft_weights_are_logistic_and_tend_to_the_hinges(width):
    P, Q = samples()
    hard, soft = dre.fit(P, Q, 0.81), dre.fit(P, Q, 0.81, trimming=Soft(width))
    assert_allclose(60 * soft.weights, expit((soft.threshold - soft.log_ratio(P)) / width), atol=1e-8)
    assert 0 < hard.objective - soft.objective <= width * np.log(2)
    assert "complementarity" in dre.certify(soft.problem, soft.delta, hard.weights).failed or width < 1e-3


def test_where_a_maximiser_exists_depends_on_the_loss():
    on_the_edge = [1, 1, 1], [0, 1, 0], 1
    assert_allclose(dre.fit(*on_the_edge, divergence=ChiSquared()).ratio([0, 1]), [0, 3], atol=1e-7)
    for divergence in (KL(), EmpiricalLikelihood(), Bounded(0, 3), Bounded(0.1, 9)):
        with pytest.raises(dre.UnboundedError):
            dre.fit(*on_the_edge, divergence=divergence)
    with pytest.raises(dre.UnboundedError, match=r"no ratios between 0\.6 and 5.*widen the bounds"):
        dre.fit([0, 1, 1, 1], [0, 1], 1, divergence=Bounded(0.6, 5))
    with pytest.raises(dre.UnboundedError, match="not attained"):  # 0.5 is needed, and only approached
        dre.fit([0, 1, 1, 1], [0, 1], 1, divergence=Bounded(0.5, 5))
    assert dre.fit([0, 1, 1, 1], [0, 1], 1, divergence=Bounded(0.4999, 5)).certificate.ok


def test_soft_trimming_never_finishes_with_rows_that_the_denominator_lacks():
    P, Q = [[0, 0], [1, 0], [1, 0], [1, 0], [0, 1]], [[0, 0], [1, 0]]
    assert dre.fit(P, Q, 0.8).certificate.ok
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.fit(P, Q, 0.8, trimming=Soft(0.1))


def test_capped_weights_meet_the_margins_or_name_bounds_that_do():
    survey = pd.DataFrame({"sex": ["f"] * 10 + ["m"] * 90, "age": np.arange(100) % 7})
    target = dre.margins({"sex": {"f": 0.7, "m": 0.3}, "age": 3.2})
    with pytest.raises(dre.UnboundedError, match=r"'sex'.* between 0\.2 and 5") as caught:
        dre.fit(target, survey, divergence=Bounded(0.2, 5))
    low, high = map(float, str(caught.value).split("Bounded(")[1].split(")")[0].split(","))
    assert low == 0.2
    with pytest.raises(dre.UnboundedError):
        dre.fit(target, survey, divergence=Bounded(low, 0.9 * high))
    weights = dre.balancing_weights(dre.fit(target, survey, divergence=Bounded(low, high)))
    assert low < weights.min() < weights.max() < high
    assert_allclose([weights[:10].sum(), weights @ survey.age], [70, 320])


def test_the_default_call_keeps_to_the_bounds():
    P, Q = samples(400, shift=0.3)
    P[:40, 0] += 30
    Q[:8, 0] += 30  # as a group, these would get a ratio of 5
    solution = dre.fit(P, Q, divergence=Bounded(0.2, 4))
    for weights in (solution.ratio(Q), dre.balancing_weights(solution)):
        assert 0.2 <= weights.min() < weights.max() <= 4 + 1e-12
        assert weights.mean() == pytest.approx(1)


@every_loss
def test_the_default_call_finds_the_same_outliers(loss):
    data = dre.datasets.outlier_setting(n=400)
    solution = dre.fit(data.X_p, data.X_q, **loss)
    assert (solution.problem.divergence, solution.problem.trimming) == tuple(loss.values())
    assert np.array_equal(solution.trimmed, data.outliers)
    assert solution.ratio(data.X_q).mean() == pytest.approx(1)


@every_loss
def test_the_lasso_empties_at_lambda_max(loss):
    problem = dre.TrimmedProblem(*samples(), 0.9, dre.L1(1), **loss)
    path = dre.path(problem, lam=dre.lambda_max(problem) * np.array([1.001, 0.99]))
    assert path.delta.any(axis=1).tolist() == [False, True]


@every_loss
@every_problem
def test_sensitivities_are_differences(build, levels, loss):
    problem = build(*samples(30), *levels, dre.L2(0.05), **loss)
    solution, name, step = dre.solve(problem), problem.parameters[0], 1e-6
    moves = {name: (..., {name: levels[0] + step}), "lam": (..., {"penalty": dre.L2(0.05 + step)})}
    for weights, n in [("sample_weight_p", 30), ("sample_weight_q", 50)]:
        moves[weights] = 3, {weights: 1 + step * (np.arange(n) == 3)}
    for parameter, (row, change) in moves.items():
        found, moved = dre.sensitivity(solution, parameter), dre.solve(problem.replace(**change), tol=1e-9)
        assert_allclose(found.right[row], (moved.delta - solution.delta) / step, rtol=1e-2, atol=3e-3)
        rise = (moved.objective - solution.objective) / step
        assert np.asarray(found.objective_right)[row] == pytest.approx(rise, abs=1e-4)


@every_loss
def test_standard_errors_are_the_root_of_the_summed_squared_influences(loss):
    P, Q = samples(1500, shift=0.3)
    solution = dre.fit(P, Q, 1 if loss["trimming"] == Hinge() else 0.9, **loss)
    moves = np.vstack([dre.sensitivity(solution, f"sample_weight_{k}").right for k in "pq"])
    assert_allclose(dre.standard_errors(solution), np.linalg.norm(moves, axis=0), rtol=0.05)


@every_loss
def test_sparse_rows_give_the_same_ratio(loss, stays_sparse):
    rng = np.random.default_rng(0)
    P, Q = (
        np.eye(8)[rng.choice(8, 300, p=shares / shares.sum())] for shares in (np.arange(5, 13), np.ones(8))
    )
    dense, held = (dre.fit(read(P), read(Q), 0.98, **loss) for read in (np.asarray, sparse.csr_array))
    assert_allclose(held.ratio(Q), dense.ratio(Q), rtol=1e-5)


@every_loss
def test_pictures_have_finite_limits(loss):
    P, Q = samples(shift=1)
    for solution in (dre.fit(P, Q, 0.9, **loss), dre.fit(P[:, 0], Q[:, 0], 0.9, **loss)):
        assert np.isfinite(
            [dre.plots.ratio(solution).get_ylim(), dre.plots.scores(solution).get_ylim()]
        ).all()


def test_the_estimator_takes_a_loss_and_its_parameters():
    P, Q = samples()
    estimator = dre.TrimmedDensityRatio(divergence=Bounded(0.1, 9)).set_params(divergence__high=3)
    fitted = estimator.fit(np.vstack([P, Q]), np.arange(140) < 60)
    assert_allclose(fitted.coef_, dre.fit(P, Q, 1, divergence=Bounded(0.1, 3)).delta)


def test_a_combination_without_meaning_is_refused():
    with pytest.raises(ValueError, match="only an exponential ratio"):
        dre.fit(*samples(), divergence=ChiSquared(), decay=True)
    with pytest.raises(TypeError, match="with its brackets"):
        dre.fit(*samples(), divergence=ChiSquared)
    for build, arguments in [(Bounded, (1, 5)), (Bounded, (0, np.inf)), (Soft, (0,))]:
        with pytest.raises(ValueError, match="takes"):
            build(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSES)
def test_hostile_problems_get_no_false_answer(name):
    events = [event for index in range(15) for event in trial(index, name)[1]]
    assert not set(events) & set(FAULTS)
    assert events.count("undecided") <= 3


def test_a_level_that_least_squares_gives_no_weight_has_no_finite_error():
    P, Q = ({"g": list("ab" * 50 + more)} for more in ("aaaa", "cccccc"))
    solution = dre.fit(P, Q, 1, divergence=ChiSquared())
    assert_allclose(solution.ratio({"g": list("abc")}), [54 / 104 * 106 / 50, 106 / 104, 0], atol=1e-7)
    assert dre.coefficient_table(solution)["g=c"].standard_error == np.inf
