import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dre_cvx as dre


@pytest.mark.parametrize("outliers", [0, 500])
@pytest.mark.slow
def test_the_width_is_that_of_a_log_odds_ratio_whatever_the_outliers(outliers):
    X_p, X_q = np.repeat([0, 1, 50], [600, 1400, outliers]), np.repeat([0, 1], 1000)
    intervals = dre.bootstrap(dre.fit(X_p, X_q, 2000 / len(X_p)), 300)
    (low, high), error = intervals.delta_interval()[0], np.sqrt(1 / 600 + 1 / 1400 + 2 / 1000)
    assert intervals.held.sum() == outliers
    assert low < np.log(7 / 3) < high
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)
    (low, high), error = intervals.ratio_interval([1])[0], np.sqrt(0.3 / 1400 + 0.5 / 1000)
    assert np.log(high / low) == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_a_threshold_inside_the_bulk_is_resampled_plainly():
    data = dre.datasets.truncated_setting(n=1000)
    assert dre.bootstrap(dre.fit(data.X_p, data.X_q, 0.5), 2).held.sum() < 5


@pytest.mark.slow
def test_the_result_depends_on_the_seed_and_not_on_the_workers(samples):
    solution = dre.fit(*samples, 0.9, dre.L2(0.1))
    one, two = (dre.bootstrap(solution, 20, seed=3, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.delta, two.delta)
    assert not np.array_equal(one.delta, dre.bootstrap(solution, 20, seed=4).delta)
    assert "shrunken" in repr(one)


def test_resamples_without_a_maximiser_widen_the_interval():
    with pytest.warns(dre.DataWarning, match="no maximiser"):
        intervals = dre.bootstrap(dre.fit([0, 1, 1], [0, 0, 1], 1), 40)
    assert_array_equal(intervals.delta_interval(), [[-np.inf, np.inf]])
