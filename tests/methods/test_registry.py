import pytest

import dre_cvx as dre


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        ({}, "structured"),
        ({"start": [0.0]}, "structured"),
        ({"start": [0.0], "solver": "CLARABEL"}, "primal"),
        ({"solver_options": {"verbose": False}}, "primal"),
        ({"constraints": lambda d: [d >= 0]}, "structured"),
    ],
)
def test_auto_takes_the_method_that_reads_the_options(arguments, method):
    assert dre.fit([0, 1, 1, 1], [0, 1], 1, **arguments).attempts[0].method == method


def test_wide_data_under_custom_terms_try_the_conic_model_first_if_it_is_allowed(rng):
    problem = dre.TrimmedProblem(*rng.normal(size=(2, 10, 60)), 1, dre.L2(1), constraints=lambda d: [d >= 0])
    assert dre.solve(problem).attempts[0].method == "primal"
    assert dre.solve(problem, max_conic_size=10).attempts[0].method == "structured"
    assert dre.solve(problem.replace(constraints=None)).attempts[0].method == "structured"


@pytest.mark.parametrize(
    ("keyword", "hint"), [("penalti", "'penalty'"), ("max_itr", "'max_iter'"), ("zzz", "'zzz'")]
)
def test_a_misspelt_keyword_is_fits_own(keyword, hint):
    with pytest.raises(TypeError, match=rf"^fit\(\) got an unexpected keyword.*{hint}.$"):
        dre.fit([0, 1], [0, 1], **{keyword: 1})
