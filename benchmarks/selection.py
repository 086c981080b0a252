"""nu="auto" against the true ν, and the coverage of bootstrap intervals: python -m benchmarks.selection [PART ...]"""

import sys
import warnings
from contextlib import suppress
from functools import partial

import numpy as np

import dre_cvx as dre
from dre_cvx._utils.parallel import monte_carlo
from tests.selection.settings import SHAPES, contaminated, paper, truncated

from .timing import header, machine, row, seconds

AUTO_SETTINGS = {
    "clean": partial(contaminated, share=0),
    "clean, d = 5": partial(contaminated, share=0, d=5),
    "clean, d = 20": partial(contaminated, share=0, d=20),
    "clean, 500 rows": partial(contaminated, share=0, n_p=500, n_q=500),
    "clean, little overlap (δ = 2)": partial(contaminated, share=0, shift=2),
    **{
        f"clean, δ = {shift}, {n} rows, d = {d}": partial(
            contaminated, share=0, shift=shift, n_p=n, n_q=n, d=d
        )
        for shift, n, d in [(2, 200, 1), (3, 2000, 1), (2, 2000, 10), (3, 2000, 10)]
    },
    **{f"the paper's outliers, b = {b}": partial(paper, b=b) for b in (0, 1, 2, 3, 4, 6)},
    "no difference": partial(contaminated, share=0, shift=0),
    "no difference, d = 5": partial(contaminated, share=0, shift=0, d=5),
    "no difference but 10% outliers, d = 5": partial(contaminated, share=0.1, shift=0, d=5),
    **{
        f"{shape}, {share:.0%}": partial(contaminated, shape=shape, share=share)
        for shape in SHAPES
        for share in (0.01, 0.1, 0.35)
    },
    **{f"{shape}, 20%, d = 5": partial(contaminated, shape=shape, d=5) for shape in SHAPES},
    "far cluster, 20%, d = 20": partial(contaminated, d=20),
    "scattered, 10%, 500 over 5000 rows": partial(contaminated, shape="scattered", share=0.1, n_p=500),
    "scattered, 10%, 5000 over 500 rows": partial(contaminated, shape="scattered", share=0.1, n_q=500),
    "truncated, ν = 0.5": truncated,
    "truncated, ν = 0.8": partial(truncated, nu=0.8),
    "truncated, ν = 0.5, 500 rows": partial(truncated, n=500),
    "truncated, ν = 0.8, 500 rows": partial(truncated, nu=0.8, n=500),
    **{f"{shape}, 20%, 500 rows": partial(contaminated, shape=shape, n_p=500, n_q=500) for shape in SHAPES},
}


def _auto_trial(setting, rng):
    X_p, X_q, delta, nu = setting(rng)
    with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
        auto = dre.fit(X_p, X_q, "auto", progress=False)
        known = _at(X_p, X_q, nu, auto.problem.penalty)  # under any ridge that it added
    errors = [np.sum((fit.delta - delta) ** 2) if known else np.nan for fit in (auto, known)]
    return *errors, auto.kept - nu, auto.kept < 1, not auto.nu_curve.fits


def _at(X_p, X_q, nu, penalty=None):
    """With little overlap, the true ν may have no maximiser. Such a draw has no error to compare."""
    with suppress(dre.UnboundedError):
        return dre.fit(X_p, X_q, nu, penalty)


def auto(runs=200):
    header(
        "setting",
        "RMSE of δ / that at the true ν",
        "mean error in the share kept",
        "leaves rows out",
        "warns of misfit",
        "cost in single fits",
    )
    for name, setting in AUTO_SETTINGS.items():
        trials = monte_carlo(partial(_auto_trial, setting), runs, seed=1, n_jobs=-1, show=False)
        ours, known, bias, trims, warned = np.nanmean(trials, axis=0)
        samples = [setting(np.random.default_rng(seed)) for seed in range(5)]
        with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
            choosing, single = seconds(
                lambda samples=samples: [dre.fit(P, Q, "auto", progress=False) for P, Q, _, _ in samples],
                lambda samples=samples: [_at(P, Q, nu) for P, Q, _, nu in samples],
                budget=0.3,
            )
        shares = f"{bias:+z.3f}", f"{trims:.1%}", f"{warned:.0%}"
        row(name, f"{np.sqrt(ours / known):.2f}", *shares, f"{choosing / single:.0f}")


def _coverage_trial(generate, automatic, rng):
    data = generate(seed=rng)
    with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
        solution = dre.fit(data.X_p, data.X_q, "auto" if automatic else data.nu)
        intervals = dre.bootstrap(solution, 199, seed=int(rng.integers(2**32)), n_jobs=1, progress=False)
    ends = np.vstack([intervals.delta_interval(), intervals.ratio_interval([-1.0])])
    truth = np.append(data.delta, data.ratio([-1.0]))
    return (ends[:, 0] <= truth) & (truth <= ends[:, 1])


def coverage(runs=300, n=2000):
    settings = {
        "clean": partial(dre.datasets.outlier_setting, outlier_share=0, n=n),
        "20% outliers at b = 6": partial(dre.datasets.outlier_setting, n=n),
        "truncated, ν = 0.5": partial(dre.datasets.truncated_setting, n=n),
    }
    header("setting", "ν", "covers δ", "covers the ratio at x = −1")
    for name, generate in settings.items():
        for automatic in (False, True):
            trials = monte_carlo(
                partial(_coverage_trial, generate, automatic), runs, seed=2, n_jobs=-1, show=False
            )
            row(name, "auto" if automatic else "true", *(f"{rate:.1%}" for rate in np.mean(trials, axis=0)))


PARTS = {"auto": auto, "coverage": coverage}

if __name__ == "__main__":
    machine()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
        print()
