"""Small awkward problems through every entry point and feature map.

Each is also restated in other units, in another order and with repeated rows, which must not change its ratios.
"""

import warnings
from collections import Counter

import numpy as np
from sklearn.preprocessing import StandardScaler

import dre_cvx as dre

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: np.exp(2 * rng.normal(size=n)),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "counts": lambda rng, n: 1.0 * rng.poisson(1.5, n),
    "flags": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
    "mostly zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "constant": lambda rng, n: np.zeros(n),
}
MAPS = {
    "linear": None,
    "quadratic": "quadratic",
    "pairwise": "pairwise",
    "splines": "splines",
    "gaussian": "gaussian",
    "a function": np.tanh,
    "a transformer": StandardScaler(),
}
STANDARDISING = ("quadratic", "splines", "gaussian", "a transformer")
PENALTIES = [None, dre.L2(0.01), dre.L2(1), dre.L1(0.05), dre.ElasticNet(0.05)]
OUTCOMES = ("certified", "no maximiser", "not certified")


def draw(seed):
    rng = np.random.default_rng([15, seed])
    kinds, sizes = rng.choice(list(COLUMNS), rng.integers(1, 4)), rng.choice([1, 2, 5, 12, 40, 40], 2)
    X_p, X_q = (np.column_stack([COLUMNS[kind](rng, n) for kind in kinds]) for n in sizes)
    X_p = X_p * rng.choice([1, 1, 2]) + rng.choice([0, 0, 0.5, 38], p=[0.4, 0.3, 0.25, 0.05])
    name = list(MAPS)[seed % len(MAPS)]
    return rng, name, X_p, X_q, float(rng.choice([1, 0.9, 0.7])), PENALTIES[rng.integers(len(PENALTIES))]


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except dre.UnboundedError:
        return "no maximiser"
    except (dre.NotCertifiedError, dre.NotCertifiedWarning):
        return "not certified"


def study(seed, **loss):
    """The map, how each fit ended, and the restatements that changed the answer. Any other error escapes."""
    rng, name, X_p, X_q, nu, penalty = draw(seed)
    options = {"nu": nu, "penalty": penalty, "features": MAPS[name], **loss}
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", dre.NotCertifiedWarning)
        first = outcome(dre.fit, X_p, X_q, **options)
        units, y = 2.0 ** rng.integers(-20, 20, X_p.shape[1]), np.repeat([1, 0], [len(X_p), len(X_q)])
        restated = {
            "order": (outcome(dre.fit, rng.permutation(X_p), rng.permutation(X_q), **options), 1),
            "repeats": (outcome(dre.fit, np.tile(X_p, (3, 1)), np.tile(X_q, (3, 1)), **options), 1),
            "estimator": (
                outcome(lambda: dre.TrimmedDensityRatio(**options).fit(np.r_[X_p, X_q], y).solution_),
                1,
            ),
        }
        if name in STANDARDISING or (penalty is None and name != "a function"):
            restated["units"] = outcome(dre.fit, X_p * units, X_q * units, **options), units
        changed = [how for how, (other, scale) in restated.items() if _differ(first, other, X_q, scale)]
        ends = Counter(
            each if isinstance(each, str) else "certified"
            for each in [first, outcome(dre.fit, X_p, X_q, features=MAPS[name], **loss)]
        )
        if not isinstance(first, str):
            warnings.simplefilter("ignore", dre.NotCertifiedWarning)
            path, resampled = dre.path(first.problem, nu=[1, 0.8, 0.6]), dre.bootstrap(first, 4)
            lost = np.isnan(resampled.delta).any(axis=1) & ~resampled.failed
            for none, failed in [(path.unbounded, path.failed), (lost, resampled.failed)]:
                ends.update(
                    dict(zip(OUTCOMES, map(np.count_nonzero, (~(none | failed), none, failed)), strict=True))
                )
    return name, ends, changed


def _differ(first, other, X_q, scale):
    """The objective is unique, and so are the log-ratios of the denominator's rows, to within the two bounds."""
    if isinstance(first, str) or isinstance(other, str):
        return first != other and "not certified" not in (first, other)
    slack = 1e-6 + first.certificate.log_ratio_error + other.certificate.log_ratio_error
    if (
        first.certificate.intercept is not None
    ):  # a ratio may be 0, and its logarithm far less certain than its score
        return not np.allclose(first.ratio(X_q), other.ratio(X_q * scale), rtol=1e-3, atol=1e-3)
    return not np.allclose(first.log_ratio(X_q), other.log_ratio(X_q * scale), rtol=1e-6, atol=slack)
