"""The error of the estimated ratio, with every method choosing its own settings: python -m benchmarks.accuracy

The error is the mean of |r̂(x) − r(x)| over fresh denominator rows: the L1 distance between the estimate of p
and the clean p. Estimates are first scaled to average 1 there, which can only help a method.
"""

import sys
import time
import warnings
from functools import partial

import empirical_calibration as ec
import numpy as np
from densratio import densratio
from sklearn.linear_model import LogisticRegressionCV

import dre_cvx as dre
from dre_cvx._utils.parallel import monte_carlo

from .timing import header, machine, row, show

ROWS, DIMENSIONS, SHARES = 1000, (1, 5, 20), (0, 0.01, 0.05, 0.2)

# The log-ratio as a function of x's component along the diagonal, where Q is standard normal.
TRUTHS = {"linear": lambda s: 0.75 * s, "non-linear": lambda s: np.sin(2 * s) + 0.5 * s}


def draw(rng, truth, d, share):
    """P is Q tilted along the diagonal. Its outliers are a cluster 6 sd out along it."""
    axis, grid = np.ones(d) / np.sqrt(d), np.linspace(-9, 9, 20_001)
    cdf = np.cumsum(np.exp(TRUTHS[truth](grid) - grid**2 / 2))
    along = np.interp(rng.random(ROWS), cdf / cdf[-1], grid)
    along[: round(share * ROWS)] = rng.normal(6, 0.5, round(share * ROWS))
    X_p, X_q, fresh = rng.normal(size=(ROWS, d)), rng.normal(size=(ROWS, d)), rng.normal(size=(5000, d))
    X_p += np.outer(along - X_p @ axis, axis)
    return rng.permutation(X_p), X_q, fresh, np.exp(TRUTHS[truth](fresh @ axis))


def trimmed(X_p, X_q):
    """A fresh row may fall where only the numerator had any. Its infinite ratio becomes the largest finite one."""
    solution = dre.fit(X_p, X_q, nu="auto", features="auto", progress=False)

    def ratio(X):
        found = solution.ratio(X)
        return found.clip(max=found[np.isfinite(found)].max())

    return ratio


def kernel(method, X_p, X_q):
    fitted = densratio(X_p, X_q, method=method, verbose=False)
    if method == "KLIEP":
        return fitted.compute_density_ratio

    def ratio(X):  # RuLSIF estimates p/(αp + (1 − α)q), here with α = 0.1
        relative = fitted.compute_density_ratio(X).clip(0, 9)
        return 0.9 * relative / (1 - 0.1 * relative)

    return ratio


def entropy_balancing(X_p, X_q):
    """It gives weights on X_q only; they are log-linear, which carries them to new rows."""
    weights = ec.maybe_exact_calibrate(X_q, X_p, autoscale=True, objective=ec.Objective.ENTROPY)[0]
    slopes = np.linalg.lstsq(np.column_stack([X_q, np.ones(len(X_q))]), np.log(weights + 1e-300))[0]
    return lambda X: np.exp(X @ slopes[:-1])


def logistic(X_p, X_q):
    model = LogisticRegressionCV(scoring="neg_log_loss").fit(np.vstack([X_p, X_q]), np.repeat([1, 0], ROWS))
    return lambda X: np.exp(model.decision_function(X))


METHODS = {
    "dre_cvx": trimmed,
    "RuLSIF": partial(kernel, "RuLSIF"),
    "KLIEP": partial(kernel, "KLIEP"),
    "entropy balancing": entropy_balancing,
    "logistic": logistic,
}


def trial(cell, rng):
    X_p, X_q, fresh, truth = draw(rng, *cell)
    np.random.seed(rng.integers(2**32))  # noqa: NPY002 - densratio draws its centres from the global state
    results = []
    for method in METHODS.values():
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            ratio = method(X_p, X_q)
            spent, estimate = time.perf_counter() - start, np.ravel(ratio(fresh))
            results.append((np.mean(np.abs(estimate / estimate.mean() - truth / truth.mean())), spent))
    return results


def main(runs=5):
    machine()
    header("truth", "d", "outliers", *METHODS, "dre_cvx / best peer")
    times = []
    for cell in [(truth, d, share) for truth in TRUTHS for d in DIMENSIONS for share in SHARES]:
        trials = monte_carlo(partial(trial, cell), runs, seed=3, n_jobs=-1, show=False)
        errors, spent = np.mean(trials, axis=0).T
        times.append(spent)
        cells = [f"**{error:.3f}**" if error == np.nanmin(errors) else f"{error:.3f}" for error in errors]
        row(*cell[:2], f"{cell[2]:.0%}", *cells, f"{errors[0] / np.nanmin(errors[1:]):.2f}")
    print()
    header("d", *METHODS)
    for d, spent in zip(DIMENSIONS, np.reshape(times, (2, 3, 4, -1)).mean(axis=(0, 2)), strict=True):
        row(d, *map(show, spent))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
