import re

import numpy as np
import pytest

import dre_cvx as dre


def test_the_summary_against_direct_averages(samples):
    X_p, X_q = samples
    solution = dre.fit(X_p, X_q, 0.95, dre.L1(0.1))
    summary, r, sd = solution.summary(), solution.ratio(X_q), X_q.std(axis=0)
    after = np.average(X_p, 0, solution.weights) - np.average(X_q, 0, r)
    assert list(summary.balance_before.values()) == pytest.approx((X_p.mean(axis=0) - X_q.mean(axis=0)) / sd)
    assert list(summary.balance_after.values()) == pytest.approx(after / sd)
    assert summary.balance_after["x0"] == pytest.approx(0.1 / 0.95 / sd[0])  # L1 leaves λ/ν unbalanced
    assert summary.effective_sample_size == pytest.approx(r.sum() ** 2 / (r @ r))
    assert list(summary.trimmed_index) == list(range(10))


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
def test_no_display_has_a_p_value_of_0_or_a_plural_of_one():
    p, q = [0] * 2000 + [1] * 18_000, [0] * 18_000 + [1] * 2000
    one = dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    for shown in (dre.two_sample_test(p, q), dre.coefficient_table(dre.fit(p, q))):
        assert "< 1e-300" in repr(shown)
    for shown in (one.set_aside, dre.bootstrap(one, 30), dre.fit([1], [1], 1).summary()):
        assert re.search(r"\b1 (\w+ )?row\b", repr(shown))
        assert not re.search(r"\b1 (\w+ )?rows", repr(shown))
