import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx import claims
from dre_cvx.claims import at_most, claim, counterexample, curvature, given, rate
from dre_cvx.claims.suite import CHECKS
from tests.claims import statements
from tests.claims.statements import FALSE, growth, problems

UNHURRIED = {"seconds": 1e4, "progress": False}  # only the number of tries limits a test


@pytest.mark.slow
@pytest.mark.parametrize("false", FALSE, ids=lambda false: false.__name__)
def test_a_false_statement_is_refuted_by_a_few_round_rows_whose_code_runs(false):
    search = counterexample(false, **UNHURRIED)
    assert search.found
    exec(search.code, names := {"dre": dre, **vars(statements)})
    rows = np.vstack([names["problem"].P, names["problem"].Q])
    assert len(rows) <= 12
    assert np.array_equal(rows, rows.round(1))
    assert false(names["problem"]).verdict == "failed"
    assert search.code in repr(search)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, (check, _) in CHECKS.items() if check.claim.deterministic])
def test_the_papers_claims_are_not(name):
    tries = 3 if name == "Each loss's dual" else 16  # which takes sixteen conic solves a case
    search = counterexample(name, tries=tries, **UNHURRIED)
    assert not search, search
    assert search.applicable >= tries / 4
    assert " cases in " in repr(search)
    assert "At the nearest" in repr(search)


def test_every_deterministic_claim_can_be_searched_and_no_other():
    assert all(check.claim.cases for check, _ in CHECKS.values() if check.claim.deterministic)

    @claim("A rate", cases=problems)
    def a_rate(problem):
        yield rate("n", np.ones((2, 2)), [1, 2], 0)

    for probable in (claims.theorem_2, "Lemma 4", a_rate):
        with pytest.raises(ValueError, match="no single problem can refute"):
            counterexample(probable)


@pytest.mark.slow
def test_a_violation_counts_only_under_the_hypotheses_and_beyond_the_error_bounds():
    @claim("Within the bound", cases=problems, runs=3, tries=0)
    def within(problem):
        yield at_most("δ", dre.solve(problem, "primal").delta, dre.solve(problem).delta)

    @claim("Never applies", cases=problems)
    def never(problem):
        yield at_most("one", 1, 0)
        yield given("ν > 1", problem.nu > 1)

    assert any(test.excess > 0 for test in within(runs=3).tests)
    assert not counterexample(within, tries=5)
    assert "nothing could be tested" in repr(counterexample(never, tries=5))


def test_it_climbs_to_a_counterexample_that_no_draw_would_give():
    @claim("The mean is below 8", cases=problems)
    def mean(problem):
        yield at_most("the mean", problem.P[:, 0].mean(), 8)

    assert counterexample(mean, tries=2000, **UNHURRIED).problem.P.mean() > 8


def test_it_reads_on_past_a_control_and_keeps_the_sample_weights_that_it_needs():
    def weighted(rng):
        return problems(rng).replace(sample_weight_p=rng.uniform(1, 3, 20))

    @claim("Equal weights", cases=weighted)
    def even(problem):
        yield at_most("x", 0, 1)
        yield claims.control("c", at_most("x", 1, 0))
        yield at_most("their range", np.ptp(problem.a), 1e-9)

    exec(counterexample(even, tries=5).code, names := {"np": np, "even": even})
    assert np.ptp(names["problem"].a) > 0


def _quadratic(rng):
    return dre.TrimmedProblem(*rng.normal(size=(2, 9, 2)), 1, features="quadratic")


def _large(rng):
    return dre.TrimmedProblem(rng.normal(size=200), rng.normal(size=200), 0.9)


@pytest.mark.parametrize(
    ("cases", "measure"),
    [
        (_large, lambda problem: len(problem.P) / 40),  # no small problem breaks it
        (_large, lambda problem: 2 * (problem.P % 0.01 > 0.009).sum() * (len(problem.P) == 200)),
        (lambda rng: rng.spawn(1)[0].normal(size=5), np.max),  # not a problem
        (_quadratic, lambda problem: problem.P.shape[1]),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_it_finds_whatever_the_claims_own_run_finds(cases, measure, seed):
    @claim("At most 1", cases=cases)
    def mine(case):
        yield at_most("x", measure(case), 1)

    assert mine(seed=seed).verdict == "failed"
    search = counterexample(mine, seed=seed, tries=1, seconds=1e-9)
    assert search.found
    exec(search.code, names := {"dre": dre, "np": np, "mine": mine})
    assert measure(names["problem"]) == measure(search.problem) == search.test.measured > 1


@pytest.mark.slow
def test_a_false_claim_that_survives_its_cases_does_not_survive_its_search():
    unsearched = claim("Growth", cases=problems, deterministic=False)(growth.claim.steps)()
    assert unsearched.shown == "not refuted in 20 cases"
    report = growth()
    assert report.verdict == "failed"
    assert report.counterexample in repr(report)
    exec(report.counterexample, names := {"dre": dre})
    less, more = (dre.solve(p, "dual").delta for p in (names["problem"], names["problem"].replace(nu=1)))
    assert np.linalg.norm(less) > np.linalg.norm(more)


def test_a_longer_search_begins_as_the_claims_own_does():
    @claim("The mean is below 3", cases=problems, runs=2)
    def mean(problem):
        yield at_most("the mean", problem.P[:, 0].mean(), 3)
        yield claims.control("c", at_most("x", 1, 0))

    assert counterexample(mean, seconds=1e-9).code == mean().counterexample != ""


def test_a_large_case_is_shrunk():
    @claim("Few rows", cases=_large)
    def few(problem):
        yield at_most("rows", len(problem.P), 12)

    assert "refuted by 14 rows" in repr(counterexample(few, **UNHURRIED))


def test_a_claim_that_no_small_problem_suits_is_searched_on_its_own_cases():
    @claim("Under 3.5", cases=_large, runs=2)
    def mine(problem):
        yield given("many rows", len(problem.P) > 100)
        yield at_most("the largest", problem.P.max(), 3.5)
        yield claims.control("c", at_most("x", 1, 0))

    exec(mine().counterexample, names := {"np": np, "mine": mine})
    assert names["problem"].P.max() > 3.5


@pytest.mark.parametrize(("wrong_on", "found_by_search"), [(range(7), True), (range(1000, 1001), False)])
def test_a_built_in_claim_is_searched_too(monkeypatch, wrong_on, found_by_search):
    assert claims.lemma_1().searched > 0
    right = curvature.log_ratios
    monkeypatch.setattr(curvature, "log_ratios", lambda Q, delta: right(Q, delta) + 5 * (len(Q) in wrong_on))
    report = claims.lemma_1()
    assert (report.verdict, bool(report.counterexample)) == ("failed", found_by_search)
    assert counterexample("Lemma 1", tries=10)


def test_a_searched_problem_keeps_its_loss():
    loss = {"divergence": dre.losses.Bounded(0.2, 5), "trimming": dre.losses.Soft(0.5)}

    @claim("Few rows", cases=lambda rng: problems(rng).replace(**loss), runs=1)
    def few(problem):
        yield at_most("rows", len(problem.P), 1)

    exec(counterexample(few, **UNHURRIED).code, names := {"dre": dre})
    assert (len(names["problem"].P), names["problem"].divergence, names["problem"].trimming) == (
        2,
        *loss.values(),
    )
