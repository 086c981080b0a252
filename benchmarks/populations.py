"""Do the default intervals cover the whole population's value? python -m benchmarks.populations [RUNS]"""

import sys
import warnings
from functools import partial

import numpy as np

import dre_cvx as dre
from dre_cvx._utils.parallel import monte_carlo

from .timing import header, machine, row

ROWS, POPULATION = 2000, 2_000_000


def segment(rng, n, share, shift):
    """Two columns; a share of the rows lies far out in the first."""
    far = rng.random(n) < share
    first = np.where(far, rng.normal(3000 + 100 * shift, 300, n), rng.gamma(2, 10 + 2 * shift, n))
    return np.column_stack([first, rng.normal(shift * (1 - 2 * far), 1, n)])


def mostly_zero(rng, n, share, columns):
    first = np.where(rng.random(n) < share, rng.uniform(1, 25_000, n), 0)
    return np.column_stack([first, rng.normal(size=(n, columns - 1))])


def normal(rng, n, shift=0.0, sd=1.0, columns=1):
    """`shift` is the distance between the means, along the diagonal."""
    return rng.normal(shift / np.sqrt(columns), sd, size=(n, columns))


def lognormal(rng, n, mean):
    return rng.lognormal(mean, 1, size=(n, 1))


def with_cluster(rng, n, share):
    return np.where(rng.random((n, 1)) < share, rng.uniform(1.6, 2.4, (n, 1)), rng.normal(size=(n, 1)))


def signed_log(x):
    return np.sign(x) * np.log1p(np.abs(x))


# Each setting's numerator and denominator, and its curved outcome.
SETTINGS = {
    "a far segment, 10% and 5%": (
        partial(segment, share=0.1, shift=0.5),
        partial(segment, share=0.05, shift=0),
        signed_log,
    ),
    "a far segment, 3% and 1%": (
        partial(segment, share=0.03, shift=0.5),
        partial(segment, share=0.01, shift=0),
        signed_log,
    ),
    **{
        f"mostly zero, {p:.0%} and {q:.0%}, d = {d}": (
            partial(mostly_zero, share=p, columns=d),
            partial(mostly_zero, share=q, columns=d),
            signed_log,
        )
        for p, q, d in [(0.1, 0.03, 1), (0.1, 0.03, 10), (0.4, 0.2, 3)]
    },
    **{
        f"{shift} sd apart, d = {d}": (
            partial(normal, shift=shift, columns=d),
            partial(normal, columns=d),
            np.square,
        )
        for shift, d in [(1, 1), (1.5, 1), (2, 1), (1, 10), (2, 10)]
    },
    **{
        f"a numerator {sd}× as wide, d = {d}": (
            partial(normal, shift=0.3, sd=sd, columns=d),
            partial(normal, columns=d),
            np.square,
        )
        for sd, d in [(1.25, 1), (1.5, 1), (2, 1), (1.5, 5)]
    },
    "a narrower numerator": (partial(normal, shift=0.3, sd=0.5), normal, np.square),
    "lognormal": (partial(lognormal, mean=0.5), partial(lognormal, mean=0), np.log),
    "a real cluster, 10% at 2 sd": (partial(with_cluster, share=0.1), partial(normal, shift=-0.5), np.square),
}


def outcomes(X, curve):
    """The mean outcome of a denominator row, linear and curved; and the effect of being in the numerator."""
    unit = X / np.array([1000 if np.abs(X[:, 0]).max() > 1000 else 1, *[1] * (X.shape[1] - 1)])
    return [unit.sum(axis=1), curve(X[:, 0]) + unit[:, 1:].sum(axis=1)], 1 + 0.5 * unit[:, 0]


def trial(setting, truths, rng):
    numerator, denominator, curve = setting
    X_p, X_q = numerator(rng, ROWS), denominator(rng, ROWS)
    (means_p, lift), (means_q, _) = outcomes(X_p, curve), outcomes(X_q, curve)
    with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
        solution, found = dre.fit(X_p, X_q, progress=False), []
        for top, bottom in zip(means_p, means_q, strict=True):
            y_p, y_q = top + lift + rng.normal(size=ROWS), bottom + rng.normal(size=ROWS)
            found += [dre.reweighted_mean(solution, y_q), dre.effect(solution, y_p, y_q)]
    ends = np.array([each.interval() for each in found])
    return *((ends[:, 0] <= truths) & (truths <= ends[:, 1])), solution.problem.nu < 1, solution.unmatched


def main(runs=500):
    machine()
    header("setting", "linear: mean", "effect", "curved: mean", "effect", "trims", "mean share unmatched")
    for name, setting in SETTINGS.items():
        (linear, curved), lift = outcomes(setting[0](np.random.default_rng(0), POPULATION), setting[2])
        truths = np.array([linear.mean(), lift.mean(), curved.mean(), lift.mean()])
        trials = monte_carlo(partial(trial, setting, truths), runs, seed=5, n_jobs=-1, show=False)
        row(name, *(f"{share:.1%}" for share in np.mean(trials, axis=0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
