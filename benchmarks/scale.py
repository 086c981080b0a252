"""Each call on long, wide and many-levelled tables, under a cap on memory: python -m benchmarks.scale [CASE ...]

Every case runs in a process of its own, on Linux. Memory is the most that the process held during the call.
"""

import multiprocessing
import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dre_cvx as dre

from .timing import header, machine, row

CAP = 4 * 10**9  # bytes of address space
ASIDE, DESIGN = ["y", "cluster"], {"clusters_p": "cluster", "clusters_q": "cluster"}


def tables(rows, columns, levels):
    """A shift of 0.5 sd, with a code in 1% of the rows of both."""
    rng, found = np.random.default_rng(0), []
    for shift in (0.5 / np.sqrt(columns), 0):
        X = pd.DataFrame(rng.normal(shift, size=(rows, columns))).add_prefix("x")
        X = X.assign(y=X.x0 + rng.normal(size=rows), cluster=rng.integers(0, 500, rows))
        X.loc[: rows // 100, "x0"] = 999
        found.append(X.assign(g=pd.Categorical(rng.integers(0, levels, rows))))
    return found


def every_call(p, q):
    solution = yield "`fit`", lambda: dre.fit(p, q, ignore=ASIDE, progress=False)
    yield "`summary`, `set_aside`", lambda: (repr(solution.summary()), solution.set_aside)
    yield (
        "`ratio`, `supported`, `to_json`",
        lambda: (solution.ratio(q), solution.supported(q), solution.to_json()),
    )
    yield "`coefficient_table`", lambda: dre.coefficient_table(solution)
    yield "`balancing_weights`", lambda: dre.balancing_weights(solution)
    yield "`reweighted_mean`", lambda: dre.reweighted_mean(solution, "y")
    yield "`effect` on both, in clusters", lambda: dre.effect(solution, "y", estimand="both", **DESIGN)
    yield "`bootstrap`, 5 resamples", lambda: dre.bootstrap(solution, 5, progress=False).ratio_interval(q)
    yield "`two_sample_test`", lambda: dre.two_sample_test(p, q, ignore=ASIDE)
    yield "the same, in clusters", lambda: dre.two_sample_test(p, q, ignore="y", **DESIGN)
    targets = {"g": p.g.value_counts(normalize=True), **p.filter(like="x").mean()}
    yield "raking", lambda: dre.fit(dre.margins(targets), q, progress=False)


def _test(p, q):
    yield "`two_sample_test`", lambda: dre.two_sample_test(p, q, ignore=ASIDE)


def _fit(p, q):
    yield "`fit`", lambda: dre.fit(p, q, ignore=ASIDE, progress=False)


def _trimmed(p, q):
    yield "`fit` at ν = 0.9", lambda: dre.fit(p, q, 0.9, ignore=ASIDE, progress=False)


def _research(p, q):
    p, q = (X.drop(columns=ASIDE) for X in (p, q))
    solution = yield "`fit` at ν = 0.9", lambda: dre.fit(p, q, 0.9, progress=False)
    yield "`certify`, without its weights", lambda: dre.certify(solution.problem, solution.delta)
    yield "its `coefficient_table`", lambda: dre.coefficient_table(solution)
    yield "`SymmetricProblem`", lambda: dre.solve(dre.SymmetricProblem(p, q), progress=False)
    yield "`fit` at ν = 0.9, with rare levels that leave no maximiser", lambda: _unbounded(p, q)
    clean = dre.fit(p[p.x0 != 999], q[q.x0 != 999], 0.9, progress=False)
    yield "`sensitivity` in ν, without the coded rows", lambda: dre.sensitivity(clean, "nu")


def _unbounded(*tables):
    """Levels whose shares fall as in Zipf's law."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, tables[0].g.nunique() + 1) ** 1.3
    p, q = (
        X.assign(g=pd.Categorical(rng.choice(len(shares), len(X), p=shares / shares.sum()))) for X in tables
    )
    try:
        dre.fit(p, q, 0.9, progress=False)
    except dre.UnboundedError:
        return
    raise AssertionError("it has a maximiser")


def _features(p, q):
    fit = partial(dre.fit, features="auto", ignore=[*ASIDE, "g"], progress=False)
    yield '`features="auto"`, without the coded rows', lambda: fit(p[p.x0 != 999], q[q.x0 != 999]).delta
    yield '`features="auto"`', lambda: fit(p, q)


CASES = {
    "rows": (every_call, 200_000, 10, 5),
    "columns": (every_call, 5000, 200, 5),
    "levels": (every_call, 100_000, 2, 1000),
    "test": (_test, 200_000, 1, 1000),
    "fit": (_fit, 20_000, 1, 1000),
    "more-levels": (_fit, 40_000, 1, 2000),
    "trimmed-levels": (_trimmed, 40_000, 1, 2000),
    "research": (_research, 20_000, 1, 1000),
    "features": (_features, 100_000, 3, 1),
}


def measure(calls, *shape):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    warnings.simplefilter("ignore")
    steps, result = calls(*tables(*shape)), None
    while True:
        try:
            name, call = steps.send(result)
        except StopIteration:
            return
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        start, result = time.process_time(), call()
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        row(
            "{:,}×{}, and a category of {}".format(*shape),
            name,
            f"{time.process_time() - start:.1f} s",
            f"{peak / 1e6:.0f} MB",
        )


if __name__ == "__main__":
    machine()
    header("tables", "call", "time", "memory")
    for case in sys.argv[1:] or CASES:
        process = multiprocessing.Process(target=measure, args=CASES[case])
        process.start()
        process.join()
