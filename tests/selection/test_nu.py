import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest

import dre_cvx as dre
from tests.selection.settings import SHAPES, contaminated, truncated

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")

SETTINGS = {
    shape: partial(contaminated, shape=shape, share=0.15, n_p=2000, n_q=3000, d=2) for shape in SHAPES
}
SETTINGS["truncated"] = partial(truncated, n=2000)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.slow
def test_the_error_is_close_to_that_at_the_true_nu(name, rng):
    errors = []
    for _ in range(25):
        X_p, X_q, delta, nu = SETTINGS[name](rng)
        errors.append([np.sum((dre.fit(X_p, X_q, share).delta - delta) ** 2) for share in ("auto", nu)])
    auto, known = np.sqrt(np.mean(errors, axis=0))
    assert auto <= 1.3 * known


@pytest.mark.parametrize("share", [0, 0.1])
def test_a_table_so_long_that_a_part_points_the_way(share, rng):
    X_p, X_q, delta, nu = contaminated(rng, "near cluster", share, n_p=260_000, n_q=260_000)
    solution = dre.fit(X_p, X_q, progress=False)
    assert len(solution.weights) == 260_000
    assert solution.kept == pytest.approx(nu, abs=0.003)
    assert solution.delta == pytest.approx(delta, abs=0.015)


@pytest.mark.parametrize("shift", [0, 0.75])
@pytest.mark.parametrize("convert", [np.asarray, np.round, np.sign])
def test_clean_data_keep_everything(shift, convert, rng):
    X_p, X_q, *_ = contaminated(rng, share=0, shift=shift, d=3)
    assert dre.fit(convert(X_p), convert(X_q)).kept == 1


def test_identical_samples_keep_everything(samples):
    solution = dre.fit(samples[1], samples[1])
    assert solution.problem.nu == 1
    assert not solution.delta.any()


@pytest.mark.parametrize("penalty", [None, dre.L2(0.01), dre.L1("auto")])
def test_sentinels_in_many_columns_are_all_found(penalty, rng):
    X_p, X_q = rng.normal(size=(2, 2000, 6))
    X_p += 0.3
    X_p[np.arange(60), np.arange(60) % 6] = 99999
    solution = dre.fit(X_p, X_q, "auto", penalty)
    assert list(solution.trimmed_index) == list(range(60))
    assert solution.delta == pytest.approx(
        dre.fit(X_p[60:], X_q, 1, solution.problem.penalty).delta, abs=0.002
    )


def test_a_wrong_model_is_reported_and_a_right_one_is_not(rng):
    X_p, X_q = rng.normal(0.3, 0.5, 3000), rng.normal(size=3000)
    with pytest.warns(dre.DataWarning, match="No ν makes the model fit"):
        assert not dre.fit(X_p, X_q).nu_curve.fits
    assert dre.fit(X_p, X_q, features="quadratic").nu_curve.fits


def test_low_sentinels_that_flatten_one_coefficient_are_reported(rng):
    X_p, X_q = rng.normal(size=(2, 2000, 3))
    X_p += 0.5
    X_p[:20, 1] = -9999
    with pytest.warns(dre.DataWarning, match="'x1' stays unmatched.*decay=True"):
        dre.fit(X_p, X_q, screen=False)
    assert dre.fit(X_p, X_q, screen=False, decay=True).delta == pytest.approx(0.5, abs=0.12)


def test_separated_samples_stay_unbounded():
    with pytest.raises(dre.UnboundedError):
        dre.fit([5, 6, 7], [0, 1, 2])


def test_decay_mends_outliers_in_both_samples(rng):
    X_p, X_q = rng.normal(size=20_000), rng.normal(-0.75, size=20_000)
    X_p[:2000], X_q[:2000] = rng.normal(-8, 0.3, 2000), rng.normal(8, 0.3, 2000)
    assert dre.fit(X_p, X_q, 0.9).delta <= 0
    assert dre.fit(X_p, X_q, 1, decay=True).delta == pytest.approx(0.75, abs=0.05)


def test_a_normaliser_that_rests_on_a_few_rows_is_reported(rng):
    X_p, X_q = rng.normal(4.5, size=500), rng.normal(size=500)
    X_q[17] = 6
    with pytest.warns(dre.DataWarning, match=r"position 17.*of the normaliser"):
        dre.fit(X_p, X_q, 1)


def test_four_typos_in_a_small_real_table_are_found():
    data = dre.datasets.diabetes(corrupted=4)
    solution = dre.fit(data.X_p, data.X_q)
    assert solution.trimmed[:4].all()
    assert solution.nu_curve.fits


def test_three_rows_a_side_keep_a_row_and_get_the_conic_models_answer(rng):
    pairs = [(rng.standard_cauchy((3, 2)), rng.normal(size=(3, 2))) for _ in range(20)]
    with pytest.warns(dre.DataWarning, match="hardly overlap|least misfit|unmatched"):
        solutions = [dre.fit(*pair, penalty=dre.L2(1)) for pair in pairs]
    for solution in solutions:
        assert not solution.trimmed.all()
        model = dre.formulations.primal(solution.problem)
        assert -model.solve(solver="CLARABEL") == pytest.approx(solution.objective, abs=1e-6)


def test_decay_reports_itself_and_keeps_the_levels_of_faded_rows(rng):
    X_p, X_q = (
        pd.DataFrame({"x": rng.normal(m, size=300), "g": rng.choice(["a", "b"], 300)}) for m in (0.5, 0)
    )
    X_p.loc[0] = X_q.loc[0] = [999, "unknown"]
    solution = dre.fit(X_p, X_q, 1, decay=True)
    assert list(solution.ratio(X_q) > 0) == list(~solution.trimmed_q) == [False, *[True] * 299]
    assert "decay=True left" in repr(solution.summary())


@pytest.mark.parametrize("features", ["splines", "auto"])
@pytest.mark.slow
def test_a_basis_does_not_chase_the_few_rows_beyond_the_denominator(features):
    rng = np.random.default_rng(0)
    X_p, X_q = rng.normal(0.75, size=1000), rng.normal(size=3000)
    X_p, X_q = np.append(X_p[X_p < 2.5], np.linspace(2.8, 3.5, 10)), X_q[X_q < 2.5]
    solution = dre.fit(X_p, X_q, features=features, progress=False)
    assert abs(solution.log_ratio([3.0])[0] - (0.75 * 3 - 0.75**2 / 2)) < 1.5


@pytest.mark.parametrize("cycle", [(0.79, 0.6), (0.6, 0.79)])
def test_a_search_that_goes_in_a_circle_ends_on_its_best_fit(cycle, monkeypatch):
    shares = itertools.cycle(cycle)
    monkeypatch.setattr("dre_cvx.selection.nu._best", lambda curve: next(shares))
    data = dre.datasets.outlier_setting(b=6)  # a fifth of the numerator is outliers
    assert dre.fit(data.X_p, data.X_q, screen=False).problem.nu == max(cycle)
