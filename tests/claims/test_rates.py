import joblib
import numpy as np
import pytest
from scipy.special import softmax

from dre_cvx import claims
from dre_cvx.claims import rates, steps
from dre_cvx.datasets import cube, truncated_cube
from tests.plots.reading import legend

X = np.array([1.0, 2, 4, 8])


def test_an_exact_power_law_is_recovered():
    assert steps.fitted_exponent(X, np.outer([1, 2, 5], X**-0.5)) == pytest.approx((-0.5, 0), abs=1e-12)


def test_the_interval_covers_the_true_exponent_95_times_in_100():
    rng = np.random.default_rng(0)
    fits = [steps.fitted_exponent(X, np.sqrt(rng.chisquare(2, (48, 4)) / X)) for _ in range(2000)]
    assert np.mean([abs(slope + 0.5) <= halfwidth for slope, halfwidth in fits]) == pytest.approx(
        0.95, abs=0.02
    )


def test_a_fit_with_no_maximiser_gives_no_exponent():
    assert np.isnan(steps.fitted_exponent(X, np.array([[1, 1, 1, np.inf], [1, 1, 1, 1]]))).all()


@pytest.mark.slow
@pytest.mark.parametrize("check", [claims.theorem_2, claims.theorem_3])
def test_a_penalty_that_does_not_shrink_with_n_fails_the_theorem(monkeypatch, check):
    monkeypatch.setattr(rates, "penalty_strength", lambda n, d, nu: 0.1 * nu)
    report = check(n=4000, runs=8, progress=False)
    assert report.verdict == "failed"
    assert report.tests[0].fails


@pytest.mark.slow
def test_workers_and_a_dask_cluster_give_the_same_report():
    distributed = pytest.importorskip("distributed")

    def measure(n_jobs=None):
        return claims.theorem_3(n=8000, runs=2, n_jobs=n_jobs).measurements

    alone = pytest.approx(measure(1), abs=1e-6)  # the tolerance of a fit, as BLAS may sum in another order
    assert measure(2) == alone
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        assert measure() == alone


@pytest.mark.slow
@pytest.mark.parametrize(("check", "draw"), [(claims.theorem_2, cube), (claims.theorem_3, truncated_cube)])
def test_a_rate_is_not_called_a_theorem_whose_conditions_it_does_not_meet(check, draw):
    summary = claims.Summary((report := check(n=2000, runs=2, progress=False),))
    assert report.claim.startswith("Rate")
    assert report.verdict == "inconclusive"  # two runs are too few to say
    assert any(label.startswith("control") for label in legend(report.plot()))
    assert summary[check.__name__] is summary[check.__name__.replace("theorem_", "Theorem ")] is report
    data = draw(16_000, 8, seed=0)
    kept = data.X_p[np.argsort(data.X_p @ data.delta)[: round(16_000 * data.nu)]]
    gradient = data.nu * (kept.mean(axis=0) - softmax(data.X_q @ data.delta) @ data.X_q)
    assert rates.penalty_strength(16_000, 8, data.nu) < 2 * np.abs(gradient).max()
