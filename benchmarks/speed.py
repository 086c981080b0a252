"""Whole calls, certificate included, against peers in the same run: python -m benchmarks.speed [PART ...]"""

import sys
import tracemalloc
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dre_cvx as dre
from dre_cvx._utils import quantile
from dre_cvx.losses import KL

from .handwritten import criterion_8
from .timing import header, machine, row, seconds, show


def gaussians(n, d, outlier_share=0.2):
    """The outlier setting turned along the diagonal of d dimensions, with the outliers 4 sd out."""
    rng, k = np.random.default_rng(0), int(outlier_share * n)
    P, Q = rng.standard_normal((n, d)), rng.standard_normal((n, d))
    Q -= 0.75 / np.sqrt(d)
    P[:k] += 4 / np.sqrt(d)
    return P, Q


def markov(nodes):
    data = dre.datasets.markov_network(nodes)
    problem = dre.TrimmedProblem(data.X_p, data.X_q, data.nu, features="pairwise")
    return problem.P, problem.Q, data.nu, 0.7 * np.log(nodes) / np.sqrt(500)


def structured(P, Q, nu, penalty=None):
    return dre.fit(P, Q, nu, penalty, method="structured", progress=False)


def peak_bytes(call):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def conic():
    data = dre.datasets.outlier_setting(b=3)
    cases = {"5000×1": (data.X_p, data.X_q, 0.8, 0), "5000×20": (*gaussians(5000, 20), 0.8, 0)}
    header("data", "structured", "(8) with ECOS", "(8) with Clarabel", "speed-up on the faster")
    for name, (P, Q, nu, lam) in {**cases, "Markov, 30 nodes, L1": markov(30)}.items():
        peers = [partial(criterion_8, P, Q, nu, solver, lam) for solver in ("ECOS", "CLARABEL")]
        ours, *theirs = seconds(partial(structured, P, Q, nu, dre.L1(lam)), *peers)
        row(name, show(ours), *map(show, theirs), f"{min(theirs) / ours:.0f}×")


def primal():
    header("data", '`"primal"` with its certificate', "(8) with ECOS", "ratio")
    for n, d in [(500, 5), (5000, 1), (2000, 10), (5000, 20)]:
        P, Q = gaussians(n, d)
        ours, theirs = seconds(
            partial(dre.fit, P, Q, 0.8, method="primal"), partial(criterion_8, P, Q, 0.8, "ECOS")
        )
        row(f"{n}×{d}", show(ours), show(theirs), f"{ours / theirs:.2f}")


def family():
    P, Q = gaussians(5000, 20)
    trimmed = partial(dre.TrimmedProblem, P, Q, 0.8)
    builders = {
        "`TrimmedProblem`": trimmed,
        "`ThresholdProblem`, t0 = 1": partial(dre.ThresholdProblem, P, Q, 1.0),
        "`SymmetricProblem`, t0 = 1": partial(dre.SymmetricProblem, P, Q, 1.0),
        "`TwoSidedProblem`, shares 0.8 and 0.9": partial(dre.TwoSidedProblem, P, Q, 0.8, 0.9),
        "`GroupL1`, five groups": partial(trimmed, dre.GroupL1(0.1, np.arange(20).reshape(5, 4))),
        "a fused penalty": partial(trimmed, lambda d: 0.02 * cp.tv(d)),
        "a nuclear norm, 4×5": partial(
            trimmed, lambda d: 0.05 * cp.normNuc(cp.reshape(d, (4, 5), order="F"))
        ),
        "monotone δ": partial(trimmed, constraints=lambda d: [cp.diff(d) >= 0]),
        "a norm ball": partial(trimmed, constraints=lambda d: [cp.norm(d) <= 0.3]),
    }
    header("5000×20", '`"structured"`', '`"primal"`', "speed-up")
    for name, build in builders.items():
        ours, theirs = seconds(partial(_solve, build, "structured"), partial(_solve, build, "primal"))
        row(name, show(ours), show(theirs), f"{theirs / ours:.0f}×")
    P, Q = gaussians(1_000_000, 20)
    both, one = seconds(
        *(
            partial(_solve, partial(*problem), "structured")
            for problem in [(dre.SymmetricProblem, P, Q, 1.0), (dre.TrimmedProblem, P, Q, 0.8)]
        )
    )
    print()
    header("rows a side, d = 20", "`SymmetricProblem`", "`TrimmedProblem`", "ratio")
    row("1,000,000", show(both), show(one), f"{both / one:.1f}")


def _solve(build, method):
    return dre.solve(build(), method, progress=False)


def large():
    P, Q = gaussians(1_000_000, 20)
    X, y = np.vstack([P, Q]), np.repeat([1, 0], len(P))
    logistic = partial(LogisticRegression(solver="newton-cholesky").fit, X, y)
    million, theirs = seconds(partial(structured, P, Q, 0.8), logistic, least=5)
    header("rows a side, d = 20", "structured", "against", "ratio", "peak extra memory / input")
    peak = peak_bytes(partial(structured, P, Q, 0.8))[0] / (2 * P.nbytes)
    row(
        "1,000,000",
        show(million),
        f"logistic regression, {show(theirs)}",
        f"{million / theirs:.2f}",
        f"{peak:.2f}",
    )
    P, Q = gaussians(10_000_000, 20)
    (ours,) = seconds(partial(structured, P, Q, 0.8))
    peak = peak_bytes(partial(structured, P, Q, 0.8))[0] / (2 * P.nbytes)
    row("10,000,000", show(ours), "itself at 1,000,000", f"{ours / million:.1f}", f"{peak:.2f}")


def wide():
    P, Q, nu, lam = markov(150)
    call = partial(structured, P, Q, nu, dre.L1(lam))
    peak, solution = peak_bytes(call)
    header("data", "structured", "certified", "peak extra memory", "one d×d matrix")
    sizes = (f"{size / 1e6:.0f} MB" for size in (peak, 8 * P.shape[1] ** 2))
    row(f"Markov, 150 nodes, d = {P.shape[1]:,}", show(seconds(call)[0]), solution.certificate.ok, *sizes)


def _path(P, Q, nu, penalty, grid):
    return dre.path(dre.TrimmedProblem(P, Q, nu, penalty), progress=False, **grid)


def _cold_fits(P, Q, path):
    return [structured(P, Q, solution.problem.nu, solution.problem.penalty) for solution in path if solution]


def paths():
    network, small, big = markov(40), gaussians(5000, 20), gaussians(100_000, 20)
    cases = [
        ("Markov, 40 nodes", "ν", *network[:3], dre.L1(network[3]), {"nu": np.linspace(0.99, 0.9, 50)}),
        ("Markov, 40 nodes", "λ", *network[:3], dre.L1(1), {"lam": np.geomspace(0.3, 0.06, 50)}),
        ("5000×20", "ν", *small, 0.8, None, {}),
        ("5000×20", "λ", *small, 0.8, dre.L1(1), {}),
        ("100,000×20", "ν", *big, 0.8, None, {}),
        ("100,000×20", "λ", *big, 0.8, dre.L1(1), {}),
    ]
    header("data", "50 values of", "path", "cold fits", "speed-up")
    for name, parameter, P, Q, nu, penalty, grid in cases:
        warm = partial(_path, P, Q, nu, penalty, grid)
        ours, theirs = seconds(warm, partial(_cold_fits, P, Q, warm()))
        row(name, parameter, show(ours), show(theirs), f"{theirs / ours:.1f}×")


def algorithm_1():
    P, Q = gaussians(5000, 20)
    problem = dre.TrimmedProblem(P, Q, 0.8)
    with warnings.catch_warnings(action="ignore", category=dre.NotCertifiedWarning):
        run = partial(dre.fit, P, Q, 0.8, method="subgradient", progress=False)
        shortfall = dre.solve(problem).objective - run(max_iter=20_000).history.lower
        steps = int(np.flatnonzero(shortfall <= 1e-6)[0]) + 1
        ours, theirs = seconds(partial(structured, P, Q, 0.8), partial(run, max_iter=steps))
    header("data", "structured", "Algorithm 1, stopped by hindsight within 1e-6", "speed-up")
    row("5000×20", show(ours), f"{show(theirs)} ({steps} steps)", f"{theirs / ours:.1f}×")


def entropy_balancing():
    import empirical_calibration as ec

    P, Q = gaussians(100_000, 20, outlier_share=0)
    peer = partial(ec.calibrate, Q, P, objective=ec.Objective.ENTROPY)
    ours, theirs = seconds(partial(structured, P, Q, 1), peer)
    difference = np.abs(structured(P, Q, 1).ratio(Q) / len(Q) / peer()[0] - 1).max()
    header(
        "data",
        "structured, ν = 1",
        "`empirical_calibration`",
        "speed-up",
        "largest relative weight difference",
    )
    row("100,000×20", show(ours), show(theirs), f"{theirs / ours:.1f}×", f"{difference:.0e}")


def default_call():
    header("1,000,000×20", "`dre.fit(X_p, X_q)`", "Newton logistic regression", "ratio")
    for name, (P, Q) in _million_row_cases():
        X, y = np.vstack([P, Q]), np.repeat([1, 0], len(P))
        ours, theirs = seconds(
            partial(dre.fit, P, Q, progress=False),
            partial(LogisticRegression(solver="newton-cholesky").fit, X, y),
        )
        row(name, show(ours), show(theirs), f"{ours / theirs:.2f}")


def _million_row_cases():
    yield "clean", (samples := gaussians(1_000_000, 20, outlier_share=0))
    for X in samples:
        X[np.arange(10_000), np.arange(10_000) % 20] = 999
    yield "999 in 1% of both tables' rows", samples
    yield "20% outliers at 4 sd, which only trimming finds", gaussians(1_000_000, 20)


def many_levels():
    header(
        "rows a side, 500 levels",
        "`dre.fit(X_p, X_q)`",
        "Newton logistic regression",
        "ratio",
        "peak extra memory",
    )
    for n in (50_000, 500_000):
        rng, levels = np.random.default_rng(0), [f"level {k}" for k in range(500)]
        P, Q = (pd.DataFrame({"g": rng.choice(levels, n, p=rng.dirichlet(np.full(500, 20)))}) for _ in "pq")
        peer = make_pipeline(OneHotEncoder(), LogisticRegression(solver="newton-cholesky"))
        call = partial(dre.fit, P, Q, progress=False)
        ours, theirs = seconds(call, partial(peer.fit, pd.concat([P, Q]), np.repeat([1, 0], n)))
        row(f"{n:,}", show(ours), show(theirs), f"{ours / theirs:.1f}", f"{peak_bytes(call)[0] / 1e6:.0f} MB")


def sparse_lasso():
    """The first 50 of 5000 columns are filled three times as often in the numerator."""
    header(
        "rows a side", "ν", "λ", "coefficients not 0", "`dre.fit`", "liblinear", "ratio", "peak extra memory"
    )
    for n, nu, lam in [
        (20_000, 1, 2e-3),
        (20_000, 1, 1e-3),
        (20_000, 1, 5e-4),
        (20_000, 0.95, 1e-3),
        (200_000, 1, 1e-3),
    ]:
        rng = np.random.default_rng(0)
        draw = partial(
            sparse.random_array, rng=rng, data_sampler=lambda size, rng=rng: np.abs(rng.normal(size=size))
        )
        P, Q = (
            sparse.hstack([draw((n, 50), density=first), draw((n, 4950), density=0.002)], "csr")
            for first in (0.006, 0.002)
        )
        peer = LogisticRegression(l1_ratio=1, solver="liblinear", C=2 / (lam * n))
        call = partial(dre.fit, P, Q, nu, dre.L1(lam), progress=False)
        ours, theirs = seconds(call, partial(peer.fit, sparse.vstack([P, Q], "csr"), np.repeat([1, 0], n)))
        peak, solution = peak_bytes(call)
        cells = (
            np.count_nonzero(solution.delta),
            show(ours),
            show(theirs),
            f"{ours / theirs:.1f}",
            f"{peak / 1e6:.0f} MB",
        )
        row(f"{n:,}", nu, lam, *cells)


def small_parts():
    """Two helpers that stand in for library calls."""

    def with_scipy(scores, masses):
        return masses * np.exp(scores - logsumexp(scores, b=masses))

    header("rows", "`logsumexp` and `exp` ÷ `tilt`", "`numpy.quantile` ÷ `quantile`, even weights", "uneven")
    for n in (500, 5000, 500_000):
        rng = np.random.default_rng(0)
        scores, even, uneven = rng.normal(size=n), np.full(n, 1 / n), rng.dirichlet(np.ones(n))
        pairs = [(partial(with_scipy, scores, even), partial(KL().tilt, scores, even))]
        for masses in (even, uneven):
            numpys = partial(np.quantile, scores, 0.8, weights=masses, method="inverted_cdf")
            pairs.append((numpys, partial(quantile, scores, masses, 0.8)))
        row(f"{n:,}", *(f"{np.divide(*seconds(*pair, budget=0.5)):.1f}" for pair in pairs))


PARTS = {
    part.__name__: part
    for part in (
        conic,
        primal,
        family,
        large,
        default_call,
        many_levels,
        small_parts,
        sparse_lasso,
        wide,
        paths,
        algorithm_1,
        entropy_balancing,
    )
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", dre.DataWarning)
    machine()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
        print()
