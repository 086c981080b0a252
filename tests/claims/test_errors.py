"""A quantity is allowed its own error alone, and a test within that error is undecided."""

from fractions import Fraction
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse

import dre_cvx as dre
from dre_cvx.claims import at_most, claim, control, equal, given
from dre_cvx.claims.trial import moved

BREAKS = control("1 ≤ 0", at_most("1", 1, 0))


def mixing(flatness):
    return np.array([[1, 1], [0, flatness]])


def collinear(flatness=1e-6, seed=0):
    """Mixing the columns changes neither the objective nor a ratio, and maps δ by the inverse."""
    P, Q = np.random.default_rng(seed).normal(size=(2, 40, 2))
    return dre.TrimmedProblem((P + 0.6) @ mixing(flatness), Q @ mixing(flatness), 0.9)


def judged(test, case, **options):
    @claim("Mine", **options)
    def mine(problem):
        yield test(problem)
        yield BREAKS

    return mine(case)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cases": collinear}], ids=["no cases", "cases"])
@pytest.mark.parametrize(
    "quantity",
    [
        lambda fit: fit.objective,
        lambda fit: fit.problem.objective(fit.delta),
        lambda fit: fit.log_ratio(fit.problem.Q[:3]),
        lambda fit: fit.threshold,
        lambda fit: fit.weights,
    ],
)
def test_the_error_in_delta_neither_excuses_nor_clouds_another_quantity(quantity, options):
    assert dre.solve(collinear()).certificate.delta_error.min() > 1e-2
    truth = quantity(dre.solve(collinear(1)))

    def off_by(margin):
        return judged(
            lambda p: equal("x", quantity(dre.solve(p)), truth + margin, tol=1e-4), collinear(), **options
        )

    assert (off_by(0).verdict, off_by(3e-4).verdict) == ("verified", "failed")


def test_an_objective_is_not_itself_plus_a_little():
    def test(problem):
        value = dre.solve(problem).objective
        return equal("objective", value, value + 1e-4)

    assert judged(test, collinear(), cases=collinear).verdict == "failed"


@pytest.mark.parametrize("margin", [-1e-4, 1e-4])
@pytest.mark.parametrize(("flatness", "factor"), [(1e-6, 1), (1, 1e9)])
def test_a_margin_within_the_quantitys_error_decides_nothing(flatness, factor, margin):
    bound = factor * dre.solve(collinear(flatness)).delta[0] + margin
    report = judged(lambda p: at_most("δ", factor * dre.solve(p).delta[0], bound), collinear(flatness))
    assert report.verdict == "inconclusive"
    assert "loosen the bound" in report.reason


def test_the_remedy_works():
    bound = dre.solve(collinear()).delta[0]
    error = judged(lambda p: at_most("δ", dre.solve(p).delta[0], bound), collinear()).tests[0].allowance
    assert judged(lambda p: at_most("δ", dre.solve(p).delta[0], bound + 2 * error), collinear()).ok


def test_each_entry_has_its_own_error():
    """The entry that is nearest to its bound is exact, and the other is not."""
    bounds = [1 + 1e-9, abs(dre.solve(collinear()).delta[0]) + 1e-2]
    report = judged(lambda p: at_most("x", [1, abs(dre.solve(p).delta[0])], bounds), collinear())
    assert report.verdict == "inconclusive"


def test_an_error_does_not_break_a_control():
    @claim("Mine")
    def mine(problem):
        yield at_most("0", 0, 1)
        yield control(
            "another method", equal("δ", dre.solve(problem).delta, dre.solve(problem, "dual").delta)
        )

    report = mine(collinear())
    assert report.controls[0].tests[0].excess > 0
    assert report.verdict == "inconclusive"


def test_a_free_coefficient_is_unknown_but_its_ratio_is_not():
    once = dre.solve(dre.TrimmedProblem([0, 1, 1, 1], [0, 1], 1))
    twice = dre.TrimmedProblem([[0, 0], [1, 1], [1, 1], [1, 1]], [[0, 0], [1, 1]], 1)
    assert judged(lambda p: at_most("δ", dre.solve(p).delta[0], 100), twice).verdict == "inconclusive"
    assert judged(lambda p: equal("r", dre.solve(p).ratio([[1, 1]]), once.ratio([1])), twice).ok


def test_exact_zeros_stay_exact():
    problem = collinear(1).replace(penalty=dre.L1(1, factors=[0.01, 10]))
    assert judged(lambda p: equal("count", np.count_nonzero(dre.solve(p).delta), 1), problem).ok
    assert judged(lambda p: at_most("δ", dre.solve(p).delta, 0), problem.replace(penalty=dre.L1(10))).ok


@pytest.mark.parametrize(
    "problem",
    [
        dre.TrimmedProblem([-1e-12, (1 + 1e-10) * 1e-12], [-1e-12, 1e-12], 1),  # δ = 50
        dre.TrimmedProblem([-1e-12, 1.5e-12], [-1e-12, 1e-12], 1, dre.L1(0.25e-12 * (1 - 1e-11))),  # δ = 2.5
    ],
    ids=["smooth", "just past a kink"],
)
def test_a_zero_that_is_negligible_only_in_log_ratio_is_not_believed(problem):
    assert not judged(lambda p: at_most("δ", dre.solve(p).delta, 1e-3), problem).ok


@pytest.mark.parametrize("read", [lambda fit: fit.objective, lambda fit: fit.problem.objective(fit.delta)])
def test_a_large_quantity_is_allowed_its_own_rounding(read):
    """Floats near 1e9 are 1e-7 apart, which hides any move of the fit within its bounds."""
    problem = collinear(1).replace(penalty=lambda delta: 0.1 * cp.sum_squares(delta) + 1e9)
    value = read(dre.solve(problem))
    exact = Fraction(dre.solve(problem.replace(penalty=dre.L2(0.1))).objective) - 10**9
    assert abs(exact - Fraction(value)) > 1e-8

    def verdict(tol):
        return judged(lambda p: equal("objective", read(dre.solve(p)), value, tol=tol), problem).verdict

    assert (verdict(1e-8), verdict(1e-4)) == ("inconclusive", "verified")


def test_a_number_that_no_fit_moves_may_equal_its_bound():
    kept = dre.solve(collinear(1)).certificate.below
    assert judged(lambda p: at_most("w", dre.solve(p).weights[kept], p.a[kept]), collinear(1)).ok


def test_a_fit_in_the_cases_has_its_error_too():
    bound = dre.solve(collinear()).delta[0] + 1e-4

    @claim("Mine", cases=lambda rng: dre.solve(collinear()), runs=1)
    def mine(fit):
        yield at_most("δ", fit.delta[0], bound)
        yield BREAKS

    assert mine().verdict == "inconclusive"


def test_an_unknown_error_is_undecided():
    remembered = cache(dre.solve)

    @claim("On the edge")
    def edge(problem, least):
        delta = dre.solve(problem).delta[0]
        yield given("δ is large", delta >= least)
        yield at_most("δ", delta, 1e9)
        yield BREAKS

    with pytest.warns(dre.NotCertifiedWarning):
        uncertified = judged(lambda p: at_most("δ", dre.solve(p).delta[0], 1e99), collinear(1e-10))
    for report in (
        uncertified,
        judged(lambda p: at_most("δ", remembered(p).delta[0], 1e9), collinear()),
        edge(collinear(), dre.solve(collinear()).delta[0]),
    ):
        assert report.verdict == "inconclusive"
        assert "its error is unknown" in report.reason


def test_an_approximate_method_is_judged_as_it_stands():
    def test(problem):
        return equal("δ", dre.solve(problem, "subgradient", max_iter=2).delta, dre.solve(problem).delta)

    assert judged(test, collinear(1), cases=collinear).verdict == "failed"


def test_an_approximate_method_does_not_excuse_another_fits_doubt():
    def test(problem):
        dre.solve(collinear(1), "subgradient", max_iter=2)
        return at_most("δ", dre.solve(problem).delta[0], 1e99)

    assert "its error is unknown" in judged(test, collinear(1e-10), cases=collinear).reason


def test_rounding_neither_fails_nor_passes_a_test():
    for measured, bound in [(0.1 + 0.2, 0.3), (1e12 + 0.5, 1e12)]:
        assert judged(lambda x, bound=bound: at_most("x", x, bound), measured).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("as_rows", [np.asarray, scipy.sparse.csr_array])
def test_with_many_columns_a_few_random_moves_serve(as_rows):
    rng = np.random.default_rng(0)
    P, Q = (as_rows(rng.normal(mean, size=(60, 50)) * (rng.random((60, 50)) < 0.1)) for mean in (1, 0))
    problem = dre.TrimmedProblem(P, Q, 0.9, dre.L2(0.01))
    size = np.linalg.norm(dre.solve(problem).delta)

    def verdict(margin):
        return judged(
            lambda p: at_most("‖δ‖", np.linalg.norm(dre.solve(p).delta), size + margin), problem
        ).verdict

    assert [*map(verdict, [-1e-3, 1e-13, 1e-3])] == ["failed", "inconclusive", "verified"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["structured", "dual"])
def test_the_maximiser_is_among_the_moves(seed, method):
    fit = dre.solve(collinear(1e-5, seed), method)
    truth = np.linalg.solve(mixing(1e-5), mixing(1) @ dre.solve(collinear(1, seed)).delta)
    axes = np.transpose([moved(fit, amounts).delta - fit.delta for amounts in np.eye(3)[:2]])
    assert np.abs(np.linalg.solve(axes, truth - fit.delta)).max() <= 1


def test_fits_outside_a_claim_are_left_alone():
    before = dre.solve(collinear()).delta
    judged(lambda p: at_most("δ", dre.solve(p).delta[0], 1e9), collinear())
    assert np.array_equal(dre.solve(collinear()).delta, before)


@pytest.mark.parametrize("seed", range(8))
def test_the_digits_that_a_huge_delta_costs_are_allowed_for(seed):
    """The objective is flat in δ there, so its error is all in the cancellation within the scores."""
    problem = collinear(1e-8, seed)
    delta = dre.solve(problem).delta
    fractions = np.frompyfunc(Fraction, 1, 1)
    scores = ((fractions(X) @ fractions(delta)).astype(float) for X in (problem.P, problem.Q))
    exact = dre.TrimmedProblem(*scores, 0.9).objective([1])
    (test,) = judged(lambda p: at_most("objective", p.objective(dre.solve(p).delta), exact), problem).tests
    assert abs(test.excess) < test.allowance < 1e-4


@pytest.mark.parametrize(
    ("margin", "verdict"), [(1e-3, "verified"), (1e-9, "inconclusive"), (-1e-3, "failed")]
)
def test_a_models_answer_has_an_error_too(margin, verdict):
    @dre.claims.claim("δ is log 3")
    def near():
        model = dre.formulations.dual(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
        yield dre.claims.at_most("δ", dre.solve_model(model).delta[0], np.log(3) + margin)
        yield dre.claims.control("one that breaks", dre.claims.at_most("1", 1, 0))

    assert near().verdict == verdict


@pytest.mark.parametrize("share", [0.8, 0.9])
def test_a_move_that_overshoots_the_other_side_of_an_equality_counts_in_full(share):
    def distance(problem):
        return np.linalg.norm(dre.solve(problem).delta - fit.delta)

    fit = dre.solve(collinear())
    reach = max(np.linalg.norm(moved(fit, move).delta - fit.delta) for move in np.eye(3))
    report = judged(lambda problem: equal("distance", distance(problem), share * reach, tol=0), collinear())
    assert report.verdict == "inconclusive"
