import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx.methods import Options, plan


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ({}, {}, ["structured", "primal"]),
        ({}, {"start": [0]}, ["structured", "primal"]),
        ({}, {"max_iter": 5}, ["structured"]),
        ({}, {"solver": "SCS"}, ["primal"]),
        ({"constraints": lambda d: [d >= 0]}, {}, ["structured", "primal"]),
    ],
)
def test_auto_follows_from_what_the_methods_take(model, options, expected):
    program = dre.TrimmedProblem([0, 1], [0, 1], 1, **model).program
    assert [method.name for method in plan(program, "auto", Options(**options))] == expected


def test_wide_data_under_custom_terms_try_the_conic_model_first():
    problem = dre.TrimmedProblem(np.eye(60), np.eye(60), 1, constraints=lambda d: [d >= 0])
    for program, first in [
        (problem.program, "primal"),
        (problem.replace(constraints=None).program, "structured"),
    ]:
        assert plan(program, "auto", Options())[0].name == first


@pytest.mark.parametrize(
    ("keyword", "hint"), [("penalti", "'penalty'"), ("max_itr", "'max_iter'"), ("zzz", "'zzz'")]
)
def test_a_misspelt_keyword_is_fits_own(keyword, hint):
    with pytest.raises(TypeError, match=rf"^fit\(\) got an unexpected keyword.*{hint}.$"):
        dre.fit([0, 1], [0, 1], **{keyword: 1})
