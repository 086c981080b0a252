"""No display or message counts "1 rows", or rounds a p-value to 0."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import dre_cvx as dre

SLIP = re.compile(
    r"(?<![\w.,×=-])1 (\w+ )?(rows|columns|values|outliers|steps|rounds|claims|cases|points|coefficients|numbers)\b"
)
ONE_BAD = [0, 1, 1, 1, 50], [0, 1]
WIDE = dre.datasets.cube(n=40, d=2, outlier_share=0)


def said(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call()
        except (ValueError, dre.DREError) as error:
            result = error
    return "\n".join(map(str, [result, *(warning.message for warning in caught)]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: dre.fit(*ONE_BAD, nu=0.8).summary(),
        lambda: dre.fit([0.5], [0, 1]).summary(),
        lambda: dre.fit([0, 1], [0.5], 1, dre.L2(1)).summary(),
        lambda: dre.fit([[0.5, 0.2]], WIDE.X_q).summary(),
        lambda: dre.fit(np.append(WIDE.X_p[:, 0], 999), np.append(WIDE.X_q[:, 0], np.nan)).summary(),
        lambda: dre.fit([0, np.inf], [0, 1]),
        lambda: dre.fit(WIDE.X_p, WIDE.X_q, 1).ratio([[0]]),
        lambda: dre.path(dre.TrimmedProblem(*ONE_BAD, 1), nu=[0.8]),
        lambda: dre.solve(dre.TrimmedProblem(WIDE.X_p, WIDE.X_q, 0.9), "subgradient", max_iter=1),
        lambda: dre.solve(dre.TrimmedProblem(WIDE.X_p, WIDE.X_q, 0.9), "structured", max_iter=1),
        lambda: dre.datasets.diabetes(corrupted=1),
        lambda: WIDE.ratio([[0]]),
        lambda: dre.claims.verify("Lemma 4", quick=True),
    ],
)
def test_one_thing_is_singular(call):
    assert re.search(r"\b1\b", text := said(call))
    assert not SLIP.search(text)


def test_a_p_value_that_underflows_is_shown_as_a_bound():
    rng = np.random.default_rng(0)
    new, old = (pd.DataFrame({"x": rng.binomial(1, share, 20_000)}) for share in (0.7, 0.3))
    for result in dre.two_sample_test(new, old), dre.coefficient_table(dre.fit(new, old)):
        assert "< 1e-300" in repr(result)
        assert not re.search(r"p = 0\b(?!\.)|(?m: 0 *$)", repr(result))
