"""Coverage, size and power, at 1000 runs a cell: python -m benchmarks.inference [PART ...]"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import dre_cvx as dre
from dre_cvx._utils.parallel import monte_carlo
from tests.inference.studies import (
    SHIFT,
    answers,
    at,
    categorical,
    clean,
    clustered,
    contaminated,
    debiased_shares,
    sparse_shift,
    truncated,
    weighted,
    wide,
)

from .timing import header, machine, row, seconds, show

RUNS, POPULATION = 1000, 1_000_000
REAL = ("AER/CPS1988", "AER/NMES1988", "ISLR/Wage", "carData/SLID", "modeldata/credit_data")


def runs(task, count=None):
    return np.array(
        monte_carlo(partial(_quietly, task), count or RUNS, seed=4, n_jobs=-1, show=False), dtype=float
    )


def _quietly(task, rng):
    with warnings.catch_warnings(action="ignore"):
        return task(rng)


def _report(name, found, truth):
    estimates, errors = np.moveaxis(found, 2, 0)
    covers, widths = (
        np.mean(np.abs(estimates - truth) <= 1.96 * errors, axis=0),
        np.median(errors, axis=0) / estimates.std(axis=0),
    )
    row(
        name,
        f"{covers[:-2].min():.1%} to {covers[:-2].max():.1%}",
        *(f"{share:.1%}" for share in covers[-2:]),
        f"{widths.max():.2f}",
    )


def coverage(n=1500):
    """The population's value is that of a million rows a side."""
    near, auto = partial(contaminated, centre=3.5), partial(dre.fit, progress=False)
    cells = {
        "clean, ν = 1": (at(1), clean),
        "clean, ν = 0.9": (at(0.9), clean),
        "10% far outliers, ν = 0.85": (at(0.85), contaminated),
        "10% far outliers, ν = 0.9": (at(0.9), contaminated, at(1), clean),
        "10% near outliers, ν = 0.9": (at(0.9), near),
        "truncated, ν = 0.7": (at(0.7), truncated),
        "weighted, ν = 1": (at(1), weighted),
        "weighted, ν = 0.9": (at(0.9), weighted),
        "categorical, ν = 1": (at(1), categorical),
        "categorical, ν = 0.9": (at(0.9), categorical),
        "clean, `L2(0.1)`": (at(1, penalty=dre.L2(0.1)), clean),
        "far outliers, threshold": (at(1.5, kind=dre.ThresholdProblem), contaminated),
        "far outliers, symmetric": (at(1.5, kind=dre.SymmetricProblem), contaminated),
        "clean, two-sided": (at(0.95, 0.9, kind=dre.TwoSidedProblem), clean),
        "clean, auto": (auto, clean, at(1), clean),
        "10% far outliers, auto": (auto, contaminated, at(1), clean),
        "10% near outliers, auto": (auto, near, at(1), clean),
        "truncated, auto": (auto, truncated, at(0.7), truncated),
        "weighted, auto": (auto, weighted, at(1), weighted),
        "categorical, auto": (auto, categorical, at(1), categorical),
        "125 over 500 rows, 15 columns, auto (a ridge)": (auto, wide, at(1), wide),
    }
    header("data and fit", "coefficients", "mean", "effect", "widest, over the estimates' spread")
    for name, (solve, draw, *population) in cells.items():
        truth = np.array(
            _quietly(partial(answers, *(population or (solve, draw)), POPULATION), np.random.default_rng(0))
        )
        _report(name, runs(partial(answers, solve, draw, n)), truth[:, 0])


def _in_clusters(rng, strata=False, options=(), **layout):
    """The log-ratio is linear with δ = SHIFT, and the effect at a row is 1 plus its second column."""
    (p, q), design = clustered(rng, **layout), {"clusters_p": "school", "clusters_q": "school"}
    design |= {"strata_p": "region", "strata_q": "region"} if strata else {}
    solution = dre.fit(p, q, ignore=["y", "school", "region"], progress=False, **dict(options))
    row, mean = dre.coefficient_table(solution, **design)["a"], dre.reweighted_mean(solution, "y", **design)
    ends = [(row.low, row.high), mean.interval()]
    ends += [
        dre.effect(solution, "y", estimand=k, **design).interval()
        for k in ("numerator", "denominator", "both")
    ]
    raked = dre.fit(dre.margins({"a": 0.3, "b": 0.1}), q, ignore=["y", "school", "region"], **dict(options))
    own = {name: column for name, column in design.items() if name.endswith("q")}
    ends += [dre.reweighted_mean(raked, "y", **own).interval(), dre.effect(solution, "y").interval()]
    truth = [np.nan if options else SHIFT[0], SHIFT[0], 1 + SHIFT[1], 1, 1 + SHIFT[1] / 2, 0.3, 1 + SHIFT[1]]
    same = p.assign(**dict(zip("abc", (p[[*"abc"]] - SHIFT).to_numpy().T, strict=True)))
    test = dre.two_sample_test(same, q, ignore=["y", "region"], **design)
    covers = [np.nan if np.isnan(t) else low <= t <= high for t, (low, high) in zip(truth, ends, strict=True)]
    return *covers, test.pvalue <= 0.05


def _bootstrapped(rng):
    solution = dre.fit(*clustered(rng), 1, ignore=["y", "school", "region"])
    drawn = dre.bootstrap(solution, 199, clusters_p="school", clusters_q="school", progress=False)
    low, high = drawn.delta_interval().T
    return (low <= SHIFT) & (high >= SHIFT)


def clusters():
    cells = {
        "40 clusters a side": {},
        "in 4 strata": {"strata": True},
        "the same 40 in both": {"shared": True},
        "a column that is 90% its cluster's": {"level": 0.9},
        "15 clusters": {"clusters": 15},
        "χ²": {"options": {"divergence": dre.losses.ChiSquared()}},
    }
    estimates = "δ₁", "mean", "effect on the numerator", "denominator", "both", "raked mean"
    header("design", *estimates, "effect, clusters unstated", "the test rejects no change")
    for name, settings in cells.items():
        shares = runs(partial(_in_clusters, **settings), RUNS // 2).mean(axis=0)
        row(name, *("" if np.isnan(share) else f"{share:.1%}" for share in shares))
    print(
        "The bootstrap covers δ in",
        *(f"{share:.1%}" for share in runs(_bootstrapped, RUNS // 6).mean(axis=0)),
    )


def _real(name):
    from .real_pairs import table

    return table(name).dropna()[:3000]


def _on_halves(whole, rng):
    """Nothing differs, so every coefficient and effect is 0. The outcome is the first numeric column."""
    marked = rng.permutation(len(whole)) % 2 == 0
    X_p, X_q = whole[marked], whole[~marked]
    y = X_p.select_dtypes("number").columns[0]
    solution = dre.fit(X_p.drop(columns=y), X_q.drop(columns=y), progress=False)
    rows = [each for each in dre.coefficient_table(solution).values() if np.isfinite(each.pvalue)]
    low, high = dre.effect(solution, X_p[y], X_q[y]).interval()
    test = dre.two_sample_test(X_p, X_q)
    return (
        np.mean([each.low <= 0 <= each.high for each in rows]),
        low <= 0 <= high,
        test.pvalue <= 0.05,
        min(test.columns.values()) <= 0.05,
    )


def real_halves():
    header(
        "random halves of", "coefficients cover", "effect covers", "the test rejects", "some column is named"
    )
    for name in REAL:
        row(name, *(f"{share:.1%}" for share in runs(partial(_on_halves, _real(name))).mean(axis=0)))


def network(rng):
    data = dre.datasets.markov_network(seed=rng)
    penalty = dre.L1(0.7 * np.log(20) / np.sqrt(500))
    return dre.fit(data.X_p, data.X_q, data.nu, penalty, features="pairwise", progress=False), data.delta


def debiased():
    trimmed = partial(sparse_shift, size=2, nu=0.85, outliers=0.1)
    cells = {
        "200×250, independent": partial(sparse_shift, correlation=0),
        "200×250": sparse_shift,
        "200×250, correlation 0.7": partial(sparse_shift, correlation=0.7),
        "100×250": partial(sparse_shift, n=100),
        "200×250, 10% outliers, ν = 0.85": trimmed,
        "1500×10, 10% outliers, ν = 0.85": partial(trimmed, n=1500, d=10),
        "1500×10, ν = 0.8": partial(trimmed, n=1500, d=10, nu=0.8, outliers=0),
        "Markov network, 500×210, one outlier": network,
    }
    header("data", "non-zero coefficients", "zero ones", "false discoveries at q ≤ 0.1", "found")
    for name, draw in cells.items():
        row(name, *(f"{share:.1%}" for share in runs(partial(debiased_shares, draw)).mean(axis=0)))


def hotelling(X_p, X_q):
    (m, d), n, gap = X_p.shape, len(X_q), X_p.mean(axis=0) - X_q.mean(axis=0)
    pooled = ((m - 1) * np.cov(X_p.T) + (n - 1) * np.cov(X_q.T)) / (m + n - 2)
    t2 = gap @ np.linalg.solve(np.atleast_2d(pooled), gap) * m * n / (m + n)
    return stats.f.sf(t2 * (m + n - d - 1) / (d * (m + n - 2)), d, m + n - d - 1)


def energy(X_p, X_q, rng, permutations=199):
    signs = np.append(np.full(len(X_p), 1 / len(X_p)), np.full(len(X_q), -1 / len(X_q)))
    signs = np.vstack([signs, rng.permuted(np.tile(signs, (permutations, 1)), axis=1)])
    values = -np.sum(signs @ squareform(pdist(np.vstack([X_p, X_q]))) * signs, axis=1)
    return np.mean(values >= values[0])


def by_column(X_p, X_q):
    """Kolmogorov and Smirnov's test of the values that each column has, with Bonferroni's adjustment."""
    pairs = [(p[~np.isnan(p)], q) for p, q in zip(X_p.T, X_q.T, strict=True)]
    return len(pairs) * min(stats.ks_2samp(p, q).pvalue for p, q in pairs if len(p))


def _tested(rng, n=500, d=5, shift=0.0, change=None, draw=np.random.Generator.standard_normal, **options):
    X_p, X_q = draw(rng, (2, n, d))
    X_p += shift / np.sqrt(d)
    if change:
        X_p[:, 0], X_q[:, 0] = change(X_p[:, 0], X_q[:, 0], rng.random((2, n)))
    if bias := options.pop("bias", 0):  # the numerator is drawn off centre, and its weights undo that
        X_p[:, 0] += bias
        options["sample_weight_p"] = np.exp(-bias * X_p[:, 0])
    result = dre.two_sample_test(X_p, X_q, seed=int(rng.integers(2**32)), **options)
    filled = np.where(np.isnan(X_p), X_q.mean(axis=0), X_p)  # for the peers, which take no gaps
    pvalues = [result.pvalue, result.columns["x0"], result.bulk_pvalue]
    pvalues += [hotelling(filled, X_q), by_column(X_p, X_q), energy(filled, X_q, rng)]
    low, high = result.divergence.interval()
    return *(np.array(pvalues) <= 0.05), np.nan if change else low <= shift**2 / 2 <= high


def _lognormal(rng, shape):
    return rng.lognormal(0, 1.5, shape)


def _counts(rng, shape):
    return rng.poisson(0.3, shape).astype(float)


def _segment(shares):
    return {"change": lambda p, q, u: (p + 100 * (u[0] < shares[0]), q + 100 * (u[1] < shares[1]))}


def tests():
    cells = {
        "no change": {},
        "no change, 40 rows and 20 columns": {"n": 40, "d": 20},
        "no change, lognormal": {"draw": _lognormal},
        "no change, small counts": {"draw": _counts},
        "no change, a far segment of 5%": _segment((0.05, 0.05)),
        "no change, spline features": {"d": 2, "features": "splines"},
        "no change, weights with a design effect of 1.3": {"bias": 0.5},
        "no change, weights with a design effect of 2.7": {"bias": 1.0},
        "a shift of 0.2 sd": {"shift": 0.2},
        "a shift of 0.15 sd, one column": {"shift": 0.15, "d": 1},
        "a shift of 0.3 sd, 20 columns": {"shift": 0.3, "d": 20},
        "a shift of 0.5 sd, 100 rows": {"shift": 0.5, "n": 100},
        "a column stuck at its mean": {"change": lambda p, q, u: (0 * p + p.mean(), q)},
        "3× its spread": {"change": lambda p, q, u: (3 * p, q)},
        "1.4× its spread": {"change": lambda p, q, u: (1.4 * p, q)},
        "all of it missing": {"change": lambda p, q, u: (np.nan * p, q)},
        "5% of it missing": {"change": lambda p, q, u: (np.where(u[0] < 0.05, np.nan, p), q)},
        "30% of it in cents": {"change": lambda p, q, u: ((p + 5) * np.where(u[0] < 0.3, 100, 1), q + 5)},
        "a far segment of 10% against 5%, 2000 rows": {"n": 2000, **_segment((0.1, 0.05))},
        "5% of the numerator at 999": {"change": lambda p, q, u: (np.where(u[0] < 0.05, 999, p), q)},
    }
    peers = "Hotelling's T²", "Kolmogorov-Smirnov by column", "energy test"
    header(
        "rejections at 5%",
        "`pvalue`",
        "names the first column",
        "`bulk_pvalue`",
        *peers,
        "the divergence covers",
    )
    for name, settings in cells.items():
        count = 200 if "change" in settings and not name.startswith("no") else None
        shares = runs(partial(_tested, **settings), count).mean(axis=0)
        row(name, *("" if np.isnan(share) else f"{share:.1%}" for share in shares))


def _resampled_effect(treated, controls, covariates, rng):
    p, q = (table.iloc[rng.integers(0, len(table), len(table))] for table in (treated, controls))
    return p.re78.mean() - np.average(
        q.re78, weights=dre.fit(p[covariates], q[covariates], 1).ratio(q[covariates])
    )


def peers():
    from causaldata import cps_mixtape, nsw_mixtape
    from ipfn.ipfn import ipfn

    treated, controls = nsw_mixtape.load_pandas().data.query("treat == 1"), cps_mixtape.load_pandas().data
    covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    found = dre.effect(dre.fit(treated[covariates], controls[covariates], 1), treated.re78, controls.re78)
    spread = runs(partial(_resampled_effect, treated, controls, covariates)).std()
    print(
        f"NSW over CPS: {found.estimate:.0f} ± {found.standard_error:.0f}; a full bootstrap gives ± {spread:.0f}."
    )

    survey, names = _real("ISLR/Wage"), ["race", "education", "jobclass"]
    cells = (
        survey.groupby(names)
        .size()
        .unstack(fill_value=0)
        .stack()
        .unstack(1, fill_value=0)
        .stack()
        .reorder_levels(names)
    )
    even = {name: pd.Series(1 / survey[name].nunique(), sorted(survey[name].unique())) for name in names}
    counts = cells.sort_index().to_numpy(float).reshape([len(even[name]) for name in names])
    theirs = ipfn(
        counts.copy(),
        [shares.to_numpy() for shares in even.values()],
        [[0], [1], [2]],
        convergence_rate=1e-13,
        rate_tolerance=0,
    ).iteration()
    ours = dre.balancing_weights(dre.fit(dre.margins(even), survey)).groupby(
        [survey[name] for name in names]
    ).sum() / len(survey)
    print(
        f"Raking differs from ipfn's by a relative {np.abs(ours.to_numpy() / theirs[counts > 0] - 1).max():.0e}.\n"
    )

    header("data", "`standard_errors`", "the fit", "ratio")
    for n, d, nu in [(500, 5, 1), (5000, 20, 1), (5000, 20, 0.9), (200_000, 20, 1), (5000, 200, 1)]:
        X_p, X_q = np.random.default_rng(0).normal(size=(2, n, d))
        call = partial(dre.fit, X_p + 0.7 / np.sqrt(d), X_q, nu)
        errors, fit = seconds(partial(dre.standard_errors, call()), call, budget=1)
        row(f"{n:,}×{d}, ν = {nu}", show(errors), show(fit), f"{errors / fit:.1f}")


PARTS = {part.__name__: part for part in (coverage, clusters, real_halves, debiased, tests, peers)}

if __name__ == "__main__":
    machine()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
        print()
