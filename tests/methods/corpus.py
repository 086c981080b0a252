"""A seeded corpus of awkward problems: every kind of data, under every penalty, with ν from 0.5 to 1.

The tests take slices of it, and `benchmarks.reliability` takes it all.
"""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn import datasets

import dre_cvx as dre

SIZE = 360
METHODS = ("structured", "primal", "dual", "alternation")


def _gaussian(rng, shift=0.6):
    n_p, n_q = rng.integers(60, 500, size=2)
    d = rng.choice([2, 3, 5, 10, 20])
    return rng.normal(size=(n_p, d)) + shift * rng.normal(size=d) / np.sqrt(d) * 2, rng.normal(size=(n_q, d))


def heavy_tails(rng):
    P, Q = _gaussian(rng)
    if rng.random() < 0.3:
        return np.exp(1.5 * P), np.exp(1.5 * Q)
    freedom = rng.choice([1, 2, 3])
    return tuple(X / np.sqrt(rng.chisquare(freedom, (len(X), 1)) / freedom) for X in (P, Q))


def discrete(rng):
    P, Q = _gaussian(rng)
    kind = rng.integers(3)
    if kind == 0:
        return 1.0 * (P > 1), 1.0 * (Q > 1)
    if kind == 1:
        return np.round(P), np.round(Q)
    return tuple(np.column_stack([np.eye(4)[np.digitize(X[:, 0], [-2, 0, 1])], X[:, 1:] > 0]) for X in (P, Q))


def bad_scaling(rng):
    P, Q = _gaussian(rng)
    scale = 10.0 ** rng.integers(-6, 7, P.shape[1])
    offset = np.where((rng.random(P.shape[1]) < 0.4) & (scale >= 1), 1.7e9, 0)
    return P * scale + offset, Q * scale + offset


def sentinels(rng):
    P, Q = _gaussian(rng)
    for X in [P] if rng.random() < 0.7 else [P, Q]:
        rows = rng.choice(len(X), max(1, len(X) // 60), replace=False)
        X[rows, rng.integers(min(2, X.shape[1]), size=len(rows))] = rng.choice([99999, -9999, 999])
    return P, Q


def collinear(rng):
    P, Q = _gaussian(rng)
    mix, noise = rng.normal(size=(P.shape[1], 2)), rng.choice([0, 0, 1e-3, 1e-6])
    return tuple(
        np.column_stack([X, X @ mix + noise * rng.normal(size=(len(X), 2)), X[:, 0], np.ones(len(X))])
        for X in (P, Q)
    )


def wide(rng):
    n_p, n_q = rng.integers(10, 50, size=2)
    d = rng.integers(60, 160)
    return rng.normal(size=(n_p, d)) + (np.arange(d) < 4), rng.normal(size=(n_q, d))


def little_overlap(rng):
    return _gaussian(rng, shift=rng.uniform(1, 2))


def outliers(rng):
    P, Q = _gaussian(rng)
    bad = rng.random(len(P)) < rng.uniform(0.02, 0.3)
    P[bad] = 0.3 * P[bad] + rng.uniform(3, 30) * rng.normal(size=P.shape[1])
    return P, Q


@cache
def _tables():
    loaders = [datasets.load_breast_cancer, datasets.load_wine, datasets.load_iris, datasets.load_digits]
    X, y = datasets.load_diabetes(scaled=False, return_X_y=True)
    return [load(return_X_y=True) for load in loaders] + [(X, y > np.median(y))]


def real_tables(rng):
    X, y = _tables()[rng.integers(5)]
    X = X[:, rng.choice(X.shape[1], rng.integers(2, min(X.shape[1], 16) + 1), replace=False)]
    numerator = y == rng.choice(np.unique(y))
    return X[numerator], X[~numerator][:500]


KINDS = [
    heavy_tails,
    discrete,
    bad_scaling,
    sentinels,
    collinear,
    wide,
    little_overlap,
    outliers,
    real_tables,
]


def awkward_problem(index):
    """Return the kind's name and the problem. Indices past SIZE give fresh problems of the same kinds."""
    rng = np.random.default_rng([2017, index])
    kind = KINDS[index % len(KINDS)]
    P, Q = kind(rng)
    lam = 10 ** rng.uniform(-3, 0)
    factors = rng.choice([0, 0.5, 1, 3], P.shape[1]) if rng.random() < 0.15 else None
    family = [None, dre.L1, dre.L2, dre.ElasticNet][index // len(KINDS) % 4]
    weighted = rng.random() < 0.2
    return kind.__name__, dre.TrimmedProblem(
        P,
        Q,
        nu=rng.choice([0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1, rng.uniform(0.5, 1)]),
        penalty=family and family(lam, factors=factors),
        sample_weight_p=rng.integers(0, 4, len(P)) if weighted else None,
        sample_weight_q=rng.exponential(size=len(Q)) if weighted else None,
    )


FAMILY = ("trimmed", "threshold", "symmetric", "two-sided")


def awkward_relative(index, kind, grouped=False):
    """`awkward_problem` as another of the FAMILY, and if `grouped` under a group lasso of random groups."""
    problem, rng = awkward_problem(index)[1], np.random.default_rng([2018, index])
    t0, d = rng.choice([0.3, 1, 2, 4], size=2), len(problem.spread)
    build, levels = {
        "trimmed": (dre.TrimmedProblem, [problem.nu]),
        "threshold": (dre.ThresholdProblem, [t0[0]]),
        "symmetric": (dre.SymmetricProblem, [[None, t0[0], t0[0], tuple(t0)][rng.integers(4)]]),
        "two-sided": (dre.TwoSidedProblem, [problem.nu, rng.choice([0.6, 0.8, 0.95, 1])]),
    }[kind]
    groups = np.array_split(rng.permutation(d), -(-d // rng.integers(2, 6)))
    penalty = dre.GroupL1(10 ** rng.uniform(-3, 0), groups) if grouped else problem.penalty
    with warnings.catch_warnings(action="ignore", category=dre.DataWarning):  # of a t0 above log n
        return build(
            problem.P, problem.Q, *levels, penalty, sample_weight_p=problem.a, sample_weight_q=problem.b
        )


def outcome(problem, method):
    """A certified δ, an UnboundedError, or None."""
    try:
        with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
            return dre.solve(problem, method, progress=False).delta
    except dre.UnboundedError as error:
        return error
    except dre.NotCertifiedError:
        return None


def wrong(problem, claim, rivals):
    """Judge a claim without the oracle: by the objective alone, and by what the other methods found."""
    if isinstance(claim, dre.UnboundedError):
        ray = claim.direction / np.abs(claim.direction * problem.spread).max()
        values = [problem.objective(step * ray) for step in (0, 1, 1e2, 1e4)]
        return not (np.diff(values) > -1e-7).all() or values[-1] <= values[0]
    if any(isinstance(rival, dre.UnboundedError) for rival in rivals):
        return True
    value = problem.objective(claim)
    return any(
        problem.objective(r) > value + 1e-6 * (1 + abs(value)) for r in rivals if isinstance(r, np.ndarray)
    )


def _even_step(problem):
    return dre.formulations.delta_step(problem, problem.nu * problem.a)


FORMULATIONS = {
    "`criterion`": ("trimmed", dre.formulations.criterion),
    "`primal`": ("trimmed", dre.formulations.primal),
    "`dual`": ("trimmed", dre.formulations.dual),
    "`delta_step`, even weights": ("trimmed", _even_step),
    "`fixed_threshold`": ("threshold", dre.formulations.fixed_threshold),
    "`symmetric`": ("symmetric", dre.formulations.symmetric),
    "`dual`, symmetric": ("symmetric", dre.formulations.dual),
    "`primal`, two-sided": ("two-sided", dre.formulations.primal),
}


def model_outcome(index, name):
    """Whether `solve_model` is right, is wrong, had a maximiser to find, and gave a δ that the oracle passes."""
    kind, build = FORMULATIONS[name]
    problem = awkward_relative(index, kind)
    model, scale = build(problem), 1
    if build is _even_step:  # it is ν times the untrimmed problem under R/ν
        penalty = problem.penalty and replace(problem.penalty, lam=problem.penalty.lam / problem.nu)
        problem, scale = problem.replace(nu=1, penalty=penalty), problem.nu
    truth = outcome(problem, "auto")
    exists = isinstance(truth, np.ndarray)
    try:
        found = dre.solve_model(model)
    except dre.NotCertifiedError:
        return False, False, exists, False
    except (dre.UnboundedError, dre.InfeasibleError):
        return not exists, exists, exists, False
    value = scale * problem.objective(truth) if exists else np.nan
    right = abs(abs(found.value) - abs(value)) <= 1e-5 * (1 + abs(value))
    return right, not right, exists, exists and dre.certify(problem, found.delta).ok
