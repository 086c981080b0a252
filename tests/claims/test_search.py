import numpy as np
import pytest

import dre_cvx as dre
from benchmarks import false_claims
from benchmarks.false_claims import FALSE, problems
from dre_cvx import claims
from dre_cvx.claims import at_most, claim, counterexample, given, rate
from dre_cvx.claims.on_problems import ON_PROBLEMS
from dre_cvx.claims.suite import CHECKS

UNHURRIED = {"seconds": 1e4, "progress": False}  # only the number of tries limits a test


@pytest.mark.parametrize("false", FALSE, ids=lambda false: false.__name__)
def test_a_false_statement_is_refuted_by_a_few_round_rows_whose_code_runs(false):
    search = counterexample(false, **UNHURRIED)
    assert search.found
    exec(search.code, names := {"dre": dre, **vars(false_claims)})
    rows = np.vstack([names["problem"].P, names["problem"].Q])
    assert len(rows) <= 12
    assert np.array_equal(rows, rows.round(1))
    assert false(names["problem"]).verdict == "failed"
    assert search.code in repr(search)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, (check, _) in CHECKS.items() if check.claim.deterministic])
def test_the_papers_claims_are_not(name):
    search = counterexample(name, tries=80, **UNHURRIED)
    assert not search, search
    assert search.applicable >= 10
    assert "Of 80 small problems" in repr(search)
    assert "At the nearest" in repr(search)


def test_every_deterministic_claim_can_be_searched_and_no_other():
    assert {check.claim.steps for check, _ in CHECKS.values() if check.claim.deterministic} == set(
        ON_PROBLEMS
    )

    @claim("A rate", cases=problems)
    def a_rate(problem):
        yield rate("n", np.ones((2, 2)), [1, 2], 0)

    for probable in (claims.theorem_2, "Lemma 4", a_rate):
        with pytest.raises(ValueError, match="no single problem can refute"):
            counterexample(probable)


def test_a_violation_counts_only_under_the_hypotheses_and_beyond_the_error_bounds():
    @claim("Within the bound", cases=problems)
    def within(problem):
        solution = dre.solve(problem)
        yield at_most("δ", solution.delta + solution.certificate.delta_error / 2, solution.delta)

    @claim("Never applies", cases=problems)
    def never(problem):
        yield at_most("one", 1, 0)
        yield given("ν > 1", problem.nu > 1)

    search = counterexample(within, tries=30)
    assert not search
    assert 0 < search.test.excess <= search.test.allowance
    assert "nothing could be tested" in repr(counterexample(never, tries=5))


def test_it_climbs_to_a_counterexample_that_no_draw_would_give():
    @claim("The mean is below 8", cases=problems)
    def mean(problem):
        yield at_most("the mean", problem.P[:, 0].mean(), 8)

    assert counterexample(mean, tries=2000, **UNHURRIED).problem.P.mean() > 8


def test_it_reads_on_past_a_control_and_keeps_sample_weights():
    def weighted(rng):
        return problems(rng).replace(sample_weight_p=rng.uniform(1, 3, 20))

    @claim("Equal weights", cases=weighted)
    def even(problem):
        yield at_most("x", 0, 1)
        yield claims.control("c", at_most("x", 1, 0))
        yield at_most("their range", np.ptp(problem.a), 1e-9)

    search = counterexample(even, tries=5)
    assert search.found
    assert "sample_weight_p=" in search.code
