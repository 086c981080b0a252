import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import logsumexp

import dre_cvx as dre


def test_the_objective_is_the_inner_minimum_of_9(samples, rng):
    (X_p, X_q), delta, (a, b) = samples, np.array([0.5, -1, 2]), rng.dirichlet(np.ones(200), size=2)
    penalty = dre.ElasticNet(0.3, l1_ratio=0.25, factors=[1, 0, 2])
    problem = dre.TrimmedProblem(X_p, X_q, 0.73, penalty, sample_weight_p=a, sample_weight_q=b)
    z = X_p @ delta - logsumexp(X_q @ delta, b=b)
    inner = linprog(z, A_eq=np.ones((1, 200)), b_eq=[0.73], bounds=[(0, cap) for cap in a]).fun
    assert problem.objective(delta) == pytest.approx(inner - 0.3 * (0.25 * 4.5 + 0.75 * 8.25))


def test_problems_and_solutions_are_immutable(samples):
    solution = dre.fit(*samples, 0.9)
    for owner, name in [(solution.problem, "nu"), (solution, "delta"), (solution.certificate, "tol")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, 0.5)
    for array in (solution.problem.P, solution.problem.a, solution.delta, solution.weights):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_replace_checks_its_arguments_and_leaves_the_original(samples):
    problem = dre.TrimmedProblem(*samples, 0.9)
    other = problem.replace(nu=0.5, penalty=dre.L1(1))
    assert (problem.nu, problem.penalty, other.nu) == (0.9, None, 0.5)
    assert other.P is problem.P
    with pytest.raises(ValueError, match="nu takes"):
        problem.replace(nu=2)
    with pytest.raises(TypeError, match="t0"):
        problem.replace(t0=2)


def test_a_fit_loads_no_heavy_library():
    script = (
        "import sys, dre_cvx as dre; repr(dre.fit([0, 1, 1, 5], [0, 1], nu=0.75));"
        "print([m for m in ('cvxpy', 'matplotlib', 'sklearn', 'pandas') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_every_public_name_exists_and_is_documented():
    for module in (dre, dre.claims, dre.datasets, dre.features, dre.formulations, dre.plots):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name


def test_an_origin_is_taken_from_timestamps_and_not_from_sentinels(samples):
    X_p, X_q = (X + np.array([1.7e9, 0, 0]) for X in samples)
    assert dre.TrimmedProblem(X_p, X_q, 1).origin == pytest.approx([1.7e9, 0, 0], abs=5)
    assert dre.TrimmedProblem([0.1] * 5 + list(1e20 + 1e6 * np.arange(50)), [0.1, 0.3], 1).origin == 0


@pytest.mark.parametrize("options", [{}, {"frequency_weights": True}, {"decay": True}])
@pytest.mark.parametrize(
    "change",
    [
        {"nu": 0.7},
        {"penalty": dre.L1(0.05)},
        {"penalty": None},
        {"constraints": lambda delta: [delta >= 0]},
        {"sample_weight_p": np.ones(200), "sample_weight_q": np.ones(200)},
        {"sample_weight_p": None},
        {"sample_weight_q": np.arange(200) % 3},
    ],
    ids=lambda change: " ".join(change),
)
def test_replace_equals_building_anew(change, options, samples):
    X_p, X_q = samples
    X_q[:9, 1] = np.nan  # so these rows are set aside, and their share rescales the ratio
    first = {
        "nu": 0.9,
        "penalty": dre.L2(0.1),
        "sample_weight_p": np.full(200, 50),
        "sample_weight_q": np.full(200, 50),
    }
    fresh = dre.fit(X_p, X_q, **first | change, **options)
    replaced = dre.solve(dre.fit(X_p, X_q, **first, **options).problem.replace(**change))
    # ω, like the features, stays as it was fitted, so it is a little off under other weights.
    rtol = 0.05 if options.get("decay") and "sample_weight_q" in change else 1e-6
    np.testing.assert_allclose(replaced.ratio(X_q), fresh.ratio(X_q), rtol=rtol)
    assert replaced.summary().effective_sample_size == pytest.approx(
        fresh.summary().effective_sample_size, rel=rtol
    )
    if "constraints" not in change:
        np.testing.assert_allclose(
            dre.standard_errors(replaced), dre.standard_errors(fresh), rtol=rtol, atol=1e-12
        )


def test_replace_refuses_the_weights_that_building_anew_would():
    problem = dre.fit([0, 1], [0, 1], 1, sample_weight_p=[1, 3], frequency_weights=True).problem
    with pytest.raises(ValueError, match="whole numbers"):
        problem.replace(sample_weight_p=[0.5, 1])
