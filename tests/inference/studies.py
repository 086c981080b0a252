"""Seeded draws with a known truth, and what is read from a fit to each. The benchmarks run them at length."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import dre_cvx as dre

SHIFT = np.array([0.6, 0.3, 0.0])


def clean(rng, n):
    return rng.normal(SHIFT, size=(n, 3)), rng.normal(size=(n, 3)), {}


def contaminated(rng, n, centre=8.0):
    X_p, X_q, _ = clean(rng, n)
    bad = rng.random(n) < 0.1
    X_p[bad, 0] = rng.normal(centre, 0.3, bad.sum())
    return X_p, X_q, {}


def truncated(rng, n):
    """The denominator lacks the top 30% of the numerator's scores."""
    X_p, X_q, _ = clean(rng, 3 * n)
    edge = SHIFT @ SHIFT + np.linalg.norm(SHIFT) * stats.norm.ppf(0.7)
    return X_p[:n], X_q[X_q @ SHIFT < edge][:n], {}


def weighted(rng, n):
    """Each sample is drawn off centre, and its weights undo that."""
    X_p, X_q, _ = clean(rng, n)
    X_p[:, 1], X_q[:, 0] = X_p[:, 1] + 0.4, X_q[:, 0] + 0.4
    return (
        X_p,
        X_q,
        {"sample_weight_p": np.exp(-0.4 * X_p[:, 1]), "sample_weight_q": np.exp(-0.4 * X_q[:, 0])},
    )


def categorical(rng, n):
    X_p, X_q, _ = clean(rng, n)
    shares = [0.2, 0.3, 0.3, 0.2], [0.5, 0.25, 0.15, 0.1]
    return *(
        pd.DataFrame(X[:, :2]).assign(g=pd.Categorical(rng.choice(4, n, p=p)))
        for X, p in zip((X_p, X_q), shares, strict=True)
    ), {}


def wide(rng, n):
    """Few enough rows for its columns for `fit` to add a ridge."""
    return rng.normal(np.append(SHIFT, np.zeros(12)), size=(n // 12, 15)), rng.normal(size=(n // 3, 15)), {}


def outcome(X, rng, lift=0.0):
    x = np.asarray(X, dtype=float).clip(-5, 5)
    return lift * (1 + x[:, 1]) + x[:, 0] + 0.5 * x[:, 1] ** 2 - x[:, 2] + rng.normal(size=len(x))


def answers(solve, draw, n, rng):
    """Estimates and standard errors: of the coefficients, a mean and an effect."""
    X_p, X_q, weights = draw(rng, n)
    solution, y_q = solve(X_p, X_q, **weights), outcome(X_q, rng)
    found = [each for each in dre.coefficient_table(solution).values() if each.note != "baseline"]
    kept = {"population": "kept"} if solution.trimmed.any() else {}
    found += [
        dre.reweighted_mean(solution, y_q, **kept),
        dre.effect(solution, outcome(X_p, rng, 1.0), y_q, **kept),
    ]
    return [(each.estimate, each.standard_error) for each in found]


def _solved(kind, level, penalty, X_p, X_q, **weights):
    return dre.solve(kind(X_p, X_q, *level, penalty, **weights), progress=False)


def at(*level, kind=dre.TrimmedProblem, penalty=None):
    return partial(_solved, kind, level, penalty)


def sparse_shift(rng, n=200, d=250, correlation=0.4, size=1.0, nu=1.0, outliers=0.0):
    """A lasso fit of normals that differ in three coefficients, and the population's δ at that ν."""
    delta = size * np.append([0.4, -0.4, 0.3], np.zeros(d - 3))
    covariance = correlation ** np.abs(np.subtract.outer(range(d), range(d)))
    shift, kept = covariance @ delta, nu / (1 - outliers)
    X_p, X_q = rng.normal(size=(2, n, d)) @ np.linalg.cholesky(covariance).T
    distance = np.sqrt(delta @ shift)
    X_p += np.outer(1 + 8 / distance * (rng.random(n) < outliers), shift)
    solution = dre.fit(X_p, X_q, nu, dre.L1(nu * np.sqrt(2 * np.log(d) / n)), progress=False)
    return solution, delta * (1 - stats.norm.pdf(stats.norm.ppf(kept)) / kept / distance)


def debiased_shares(draw, rng):
    solution, delta = draw(rng)
    table, real = dre.coefficient_table(solution).to_frame(), delta != 0
    covers, found = (table.low <= delta) & (delta <= table.high), table.qvalue <= 0.1
    return (
        covers[real].mean(),
        covers[~real].mean(),
        found[~real].sum() / max(found.sum(), 1),
        found[real].mean(),
    )


def clustered(rng, clusters=40, size=25, shared=False, level=0.3):
    """Two tables whose clusters differ in the first column by `level` of its variance, in the outcome and in size."""
    tables, own = [], None
    for shift, lift in [(SHIFT, 1.0), (0 * SHIFT, 0.0)]:
        own = own if shared and tables else rng.normal(size=(2, clusters))
        which = np.repeat(np.arange(clusters), 1 + rng.poisson(rng.gamma(6, size / 6, clusters)))
        X = rng.normal(size=(len(which), 3))
        X[:, 0] = np.sqrt(level) * own[0, which] + np.sqrt(1 - level) * X[:, 0]
        X += shift
        y = lift * (1 + X[:, 1]) + X[:, 0] - X[:, 2] + 0.5 * own[1, which] + rng.normal(size=len(X))
        labels = which + (0 if shared else clusters * len(tables))
        tables.append(pd.DataFrame(X, columns=[*"abc"]).assign(y=y, school=labels, region=which % 4))
    return tables
