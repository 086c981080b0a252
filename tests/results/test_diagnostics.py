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
