"""Seeded settings with a known δ*, which the benchmarks run at length."""

import numpy as np

import dre_cvx as dre

# Each shape draws the first column of the outliers; the clean numerator there is N(0, 1).
SHAPES = {
    "far cluster": lambda rng, k: rng.uniform(5.6, 6.4, k),
    "near cluster": lambda rng, k: rng.uniform(2.6, 3.4, k),
    "scattered": lambda rng, k: rng.normal(5, 2, k),
    "heavy tail": lambda rng, k: 3 + 3 * rng.pareto(1.5, k),
}


def contaminated(rng, shape="far cluster", share=0.2, n_p=5000, n_q=5000, d=1, shift=0.75):
    """Return X_p, X_q, δ* and the true ν. Each row is an outlier with probability `share`."""
    X_p, X_q, delta = rng.normal(size=(n_p, d)), rng.normal(size=(n_q, d)), shift * np.eye(d)[0]
    bad = rng.random(n_p) < share
    X_p[bad, 0] = SHAPES[shape](rng, bad.sum())
    return X_p, X_q - delta, delta, 1 - bad.mean()


def truncated(rng, nu=0.5, n=5000):
    data = dre.datasets.truncated_setting(nu, n=n, seed=rng)
    return data.X_p, data.X_q, data.delta, nu


def paper(rng, b):
    data = dre.datasets.outlier_setting(b=b, seed=rng)
    return data.X_p, data.X_q, data.delta, data.nu
