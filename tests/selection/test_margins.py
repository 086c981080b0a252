"""Margins as they are published, against iterative proportional fitting."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
DIVERGENCES = [
    dre.losses.KL(),
    dre.losses.ChiSquared(),
    dre.losses.EmpiricalLikelihood(),
    dre.losses.Bounded(0.2, 5),
]
JOINT = pd.Series(
    [1410, 1730, 1990, 1520, 1750, 1600],
    pd.MultiIndex.from_product([[*"fm"], [1, 2, 3]], names=["sex", "band"]),
    name="n",
)
AREA = pd.Series([2500, 7500], pd.Index(["north", "south"], name="area"), name="n")


@pytest.fixture
def survey(rng):
    levels = {"sex": [*"fm"], "band": [1, 2, 3], "area": ["north", "south"]}
    columns = {name: rng.choice(values, 600) for name, values in levels.items()}
    return pd.DataFrame(columns | {"age": rng.normal(40, 9, 600), "design": rng.uniform(1, 3, 600)})


def weights(targets, survey, **options):
    return dre.balancing_weights(dre.fit(targets, survey, **options))


@pytest.mark.parametrize(
    "given",
    [
        lambda: [JOINT, AREA],
        lambda: [JOINT.reset_index(), pl.DataFrame(AREA.reset_index().to_dict("list"))],
        lambda: [{("sex", "band"): JOINT / 100, "area": (AREA / 1e4).to_dict()}],
        lambda: [JOINT, JOINT.groupby("sex").sum(), AREA],
        lambda: [JOINT, pd.DataFrame({"variable": "area", "level": AREA.index, "percent": [25, 75]})],
    ],
)
def test_joint_margins_in_any_form_give_iterative_proportional_fitting(given, survey):
    expected = survey.design.copy()
    for target in [JOINT, AREA] * 50:
        wanted = survey.join(target, on=target.index.names).n / 1e4
        expected *= wanted / expected.groupby([survey[k] for k in target.index.names]).transform("sum")
    solution = pickle.loads(pickle.dumps(dre.fit(dre.margins(*given()), survey, sample_weight_q="design")))
    assert_allclose(dre.balancing_weights(solution), 600 * expected, rtol=1e-6)
    assert_allclose(solution.ratio(survey) * survey.design / survey.design.mean(), 600 * expected, rtol=1e-6)
    assert solution.supported(survey).all()


def test_joint_margins_agree_with_ipfn(survey):
    ipfn = pytest.importorskip("ipfn.ipfn").ipfn
    cells = [survey[name] for name in ("sex", "band", "area")]
    counts = survey.groupby(cells).size().to_numpy(float).reshape(2, 3, 2)
    targets = [JOINT.to_numpy(float).reshape(2, 3), AREA.to_numpy(float)]
    theirs = ipfn(counts, targets, [[0, 1], [2]], convergence_rate=1e-12, rate_tolerance=0).iteration()
    ours = weights(dre.margins(JOINT, AREA), survey).groupby(cells).sum()
    assert_allclose(ours / 600, theirs.ravel() / 1e4, rtol=1e-7)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_rounded_and_nested_margins_are_met_to_their_rounding(divergence, survey):
    joint, sex = (JOINT / 1e4 - [0.001, 0, 0, 0, 0, 0]).round(3), {"f": 51, "m": 49}
    solution = dre.fit(dre.margins(joint, {"sex": sex}), survey, divergence=divergence)
    met = dre.balancing_weights(solution).groupby([survey.sex, survey.band]).sum() / 600
    assert joint.sum() == pytest.approx(0.999)
    assert " within " in solution.certificate.verdict
    assert_allclose(met, joint, atol=5e-4)
    assert met["f"].sum() == pytest.approx(0.51, abs=5e-3)
    assert "only to their rounding" in repr(solution)
    with pytest.raises(dre.UnboundedError, match="'sex & band', 'sex' are out of reach"):
        dre.fit(dre.margins(joint, {"sex": {"f": 49, "m": 51}}), survey, divergence=divergence)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_a_standard_deviation_and_quantiles(divergence, survey):
    target = {"age": {"mean": 41, "sd": 8, "median": 41.5, "quantiles": {0.1: 31}}}
    w = weights(dre.margins(target), survey, divergence=divergence)
    columns = survey.age, (survey.age - 41) ** 2, survey.age <= 41.5, survey.age <= 31
    assert [np.average(x, weights=w) for x in columns] == pytest.approx([41, 64, 0.5, 0.1])


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_those_with_no_answer_keep_their_weight(divergence, survey):
    survey = survey.assign(
        sex=survey.sex.where(survey.index >= 60), age=survey.age.where(survey.index % 7 > 0)
    )
    options = {"sample_weight_q": "design", "divergence": divergence}
    given = survey.design / survey.design.mean()
    assert_allclose(weights(dre.margins({"sex": {"f": 0.3, "m": 0.7}}), survey, **options)[:60], given[:60])
    w = weights(dre.margins(JOINT, {"age": 42}), survey, **options)
    assert_allclose(w.groupby([survey.sex, survey.band]).sum() / w[60:].sum(), JOINT / 1e4)
    assert (w * survey.age).sum() / w[survey.age.notna()].sum() == pytest.approx(42)
    assert [w[:60].sum(), w[::7].sum()] == pytest.approx([given[:60].sum(), given[::7].sum()])


@pytest.mark.slow
def test_the_share_with_no_answer_adds_its_noise(survey):
    survey = survey.assign(sex=survey.sex.where(survey.index >= 120))
    solution = dre.fit(dre.margins({"sex": {"f": 0.3, "m": 0.7}}), survey)
    error = dre.reweighted_mean(solution, survey.sex.isna()).standard_error
    assert error == pytest.approx(np.sqrt(0.2 * 0.8 / 600), rel=0.01)
    assert_allclose(dre.bootstrap(solution, 40).ratio_interval(survey[:1]), 1)


def test_a_series_of_means_and_outcomes_by_name(survey):
    solution = dre.fit(dre.margins(pd.Series({"age": 42.0, "band": 2.1})), survey, ignore="design")
    assert dre.reweighted_mean(solution, "age").estimate == pytest.approx(42)
    assert (
        dre.reweighted_mean(solution, "design").estimate
        == dre.reweighted_mean(solution, survey.design).estimate
    )


@pytest.mark.parametrize(
    ("targets", "error", "words"),
    [
        ({"sex": {"f": 50, "m": 45}}, ValueError, "sum to 95"),
        ({"sex": {"f": 0.5, "m": 0.3}}, ValueError, "sum to 0.8"),
        ({"sex": {"f": 0, "m": 0}}, ValueError, "sum to 0"),
        ({"sex": {"f": 500, "m": 505}, "area": AREA}, ValueError, "not of one population"),
        ({"sex": pd.Series([0.5, 0.5], [*"ff"])}, ValueError, "'f' twice"),
        ({("sex", "band"): {"f": 1}}, ValueError, "tuple of levels"),
        ({"age": {"sd": 3}}, ValueError, "with a mean"),
        ({"age": {"quantiles": {0.2: 50, 0.8: 30}}}, ValueError, "rise with their shares"),
        ([0.5, 0.5], ValueError, "takes a dict"),
        ({"sex": {"f": 0.5, "m": 0.4, "x": 0.1}}, dre.UnboundedError, "nobody with the level 'x' of 'sex'"),
        ({"age": -400}, dre.UnboundedError, "-400 of 'age' is out of reach"),
        ({"age": {"median": 400}}, dre.UnboundedError, "'over 400' of 'age"),
        ({"band": {"mean": 1.1, "sd": 0.9}}, dre.UnboundedError, "'band.* out of reach"),
    ],
)
def test_a_contradiction_is_named(targets, error, words, survey):
    with pytest.raises(error, match=words):
        dre.fit(dre.margins(targets), survey)


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
def test_a_small_skewed_sample_meets_its_means_or_names_them(rng):
    from scipy.optimize import linprog

    for _ in range(40):
        survey = pd.DataFrame(rng.lognormal(8, 2, (8, 2)), columns=[*"ab"])
        target = survey.min() + rng.random(2) * (survey.max() - survey.min())
        if linprog(np.zeros(8), A_eq=survey.assign(one=1).T, b_eq=[*target, 1]).success:
            assert_allclose(weights(dre.margins(target), survey) @ survey / 8, target, rtol=1e-6)
        else:
            with pytest.raises(dre.UnboundedError, match="'a', 'b' are out of reach"):
                dre.fit(dre.margins(target), survey)
