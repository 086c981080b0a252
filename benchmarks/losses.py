"""The divergences and trimmings side by side: python -m benchmarks.losses [PART ...]"""

import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

import dre_cvx as dre
from dre_cvx.losses import Bounded, ChiSquared, EmpiricalLikelihood, Soft
from tests.kkt.trials import FAULTS
from tests.losses import exact
from tests.solving.awkward import OUTCOMES, study

from .speed import gaussians
from .timing import header, machine, row, seconds, show

LOSSES = {
    "KL": {},
    "χ²": {"divergence": ChiSquared()},
    "empirical likelihood": {"divergence": EmpiricalLikelihood()},
    "bounded": {"divergence": Bounded(0.2, 4)},
    "KL, soft": {"trimming": Soft(0.25)},
}
# Each is p/q up to a constant, for a denominator of N(0, I) in three columns.
TRUTHS = {
    "exponential": lambda X: np.exp(0.7 * X[:, 0]),
    "linear": lambda X: np.maximum(1 + 0.7 * X[:, 0], 0),
    "saturating": lambda X: 0.2 + 3.8 * expit(2 * X[:, 0] - 2),
    "a step": lambda X: np.where(X[:, 0] > 0.5, 4.0, 1.0),
    "a bump": lambda X: np.exp(-((X[:, 0] - 0.6) ** 2) / 2),
}


def draw(truth, n, rng):
    pool = rng.normal(size=(30 * n, 3))
    weights = TRUTHS[truth](pool)
    return pool[rng.choice(len(pool), n, p=weights / weights.sum())], rng.normal(size=(n, 3))


def _error(solution, truth, new):
    """The mean absolute error of the ratio on new denominator rows, with an infinite ratio counted as 100."""
    ratios = TRUTHS[truth](new)
    return np.abs(np.minimum(solution.ratio(new), 100) - ratios / ratios.mean()).mean()


def _scores(truth, seed, outliers=0.0, nu=1.0, distance=0):
    rng = np.random.default_rng(seed)
    (P, Q), new = draw(truth, 1000, rng), rng.normal(size=(20_000, 3))
    P[: round(1000 * outliers), 0] = distance
    for loss in LOSSES.values():
        try:
            solution = dre.fit(P, Q, nu, **loss)
        except dre.UnboundedError:
            yield np.inf, 0, np.inf
        else:
            ratios = solution.ratio(Q)
            yield _error(solution, truth, new), 1 / np.mean(ratios**2), ratios.max()


def _medians(truth, runs=100, **dirt):
    return np.median([list(_scores(truth, seed, **dirt)) for seed in range(runs)], axis=0)


def choosing():
    found = {truth: _medians(truth)[:-1] for truth in TRUTHS}
    for k, (title, form) in enumerate(
        [("error", ".3f"), ("effective share", ".0%"), ("largest weight", ".1f")]
    ):
        header(f"{title}; the true ratio is", *list(LOSSES)[:-1])
        for truth, cells in found.items():
            row(truth, *(format(value, form) for value in cells[:, k]))
        print()
    header("error; truth", "outliers", "ν", *LOSSES)
    for truth in ("exponential", "saturating"):
        for outliers, distance, nu in [
            (0.05, 8, 1),
            (0.05, 8, 0.95),
            (0.05, 3, 0.95),
            (0.05, 8, 0.9),
            (0, 0, 0.95),
        ]:
            errors = _medians(truth, 50, outliers=outliers, nu=nu, distance=distance)[:, 0]
            cells = (f"{error:.3f}" if error < np.inf else "no maximiser" for error in errors)
            row(truth, f"5% at {distance} sd" if outliers else "none", nu, *cells)


def _covered(seed, nu):
    """On bounded columns, so that each loss has a population value."""
    rng = np.random.default_rng(seed)
    n = 2_000_000 if seed == 0 else 1000
    P, Q = rng.beta([2, 1], 1, size=(n, 2)), rng.random((n, 2))
    y = Q[:, 0] ** 2 + rng.normal(size=n) / 3
    for loss in LOSSES.values():
        solution = dre.fit(P, Q, nu, **loss, progress=False)
        mean = dre.reweighted_mean(solution, y)
        yield [*solution.delta, mean.estimate], [*dre.standard_errors(solution), mean.standard_error]


def coverage(runs=1000):
    header("95% intervals cover", *LOSSES)
    for nu in (1, 0.9):
        population, *drawn = np.array([list(_covered(seed, nu)) for seed in range(runs + 1)])
        drawn = np.array(drawn)
        shares = np.mean(np.abs(drawn[:, :, 0] - population[:, 0]) <= 1.96 * drawn[:, :, 1], axis=0)
        for name, cells in zip(["δ₁", "δ₂, which is 0", "a reweighted mean"], shares.T, strict=True):
            row(f"{name}, at ν = {nu}", *(f"{share:.1%}" for share in cells))


def speed():
    P, Q = gaussians(5000, 20)
    header("5000×20", '`"structured"`', "over KL's", '`"primal"`', "speed-up")
    for name, loss in LOSSES.items():
        fits = (partial(dre.fit, P, Q, 0.8, **each) for each in (loss, {}, loss | {"method": "primal"}))
        ours, kl, conic = seconds(*fits, least=2)
        row(name, show(ours), f"{ours / kl:.1f}", show(conic), f"{conic / ours:.0f}×")


def calibration():
    import empirical_calibration as ec

    P, Q = gaussians(5000, 20, outlier_share=0)
    peer = ec.calibrate(Q, P, objective=ec.Objective.QUADRATIC)[0] * len(Q)
    ours = dre.balancing_weights(dre.fit(P, Q, 1, divergence=ChiSquared()))
    print(f"{np.sum(ours == 0)} weights are 0; the largest difference is {np.abs(ours - peer).max():.0e}")


def awkward(count=420):
    header("loss", *OUTCOMES, "changed by a restatement")
    for name, loss in list(LOSSES.items())[1:]:
        results = Parallel(-1)(delayed(study)(seed, **loss) for seed in range(count))
        ends = sum((result[1] for result in results), Counter())
        row(name, *(ends[each] for each in OUTCOMES), sum(bool(result[2]) for result in results))


def hostile(count=5000):
    outcomes = ("certified", "unbounded", "undecided", "candidate with a bound")
    header("loss", "certified", "no maximiser", "undecided", "wrong δs with a bound", "faults")
    for name in list(exact.LOSSES)[:4]:
        results = Parallel(-1)(delayed(exact.trial)(index, name) for index in range(count))
        counts = Counter(event for _, events, _ in results for event in events)
        faults = [index for index, (_, events, _) in enumerate(results) if set(events) & set(FAULTS)]
        row(name, *(counts[each] for each in outcomes), faults or 0)


PARTS = {part.__name__: part for part in (choosing, coverage, speed, calibration, awkward, hostile)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", dre.DataWarning)
    machine()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
