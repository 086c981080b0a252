"""Store one of every kind of result: python -m tests.stored.write NAME. Never rewrite a file; add one."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array
from sklearn.preprocessing import RobustScaler

import dre_cvx as dre

from . import terms

ROWS = 40
ATTRIBUTES = {
    dre.Grid: ["values", "lam", "delta", "objective"],
    dre.Sensitivity: ["left", "right", "objective_left"],
    dre.ModelSolution: ["value", "delta"],
    dre.Estimate: ["estimate", "standard_error"],
    dre.TwoSampleTest: ["statistic", "pvalue", "method"],
}


def arrays():
    X_p, X_q = np.random.default_rng(0).normal(size=(2, ROWS, 2))
    X_p += [0.7, -0.4]
    X_p[:3] += [6, -4]
    return X_p, X_q


def columns(X, plans):
    days = np.datetime64("2024-03-01", "us") + (30 * X[:, 1]).astype("timedelta64[D]")
    return {"age": 40 + 10 * X[:, 0], "joined": days, "plan": np.resize(plans, ROWS).tolist()}


def frames(library):
    X_p, X_q = arrays()
    p, q = columns(X_p, ["basic", "plus", "plus"]), columns(X_q, ["basic", "plus"])
    if library == "polars":
        return pl.DataFrame(p), pl.DataFrame(q)
    return pd.DataFrame(p, index=range(100, 100 + ROWS)), pd.DataFrame(q)


def dirty_frames():
    p, q = frames("pandas")
    p.loc[[110, 111], "age"], q.loc[[10, 11, 12], "age"] = np.nan, [np.nan, np.nan, 9999]
    q.loc[[20, 21], "plan"] = "legacy"
    return p, q


def sparse():
    """Large enough to stay sparse."""
    return [csr_array((np.ones(500), (np.arange(500), np.arange(500) ** k % 7)), (500, 2100)) for k in (2, 1)]


def new_rows(name):
    """Where a stored result's predictions were recorded."""
    if name == "sparse":
        return sparse()[1][:5]
    library = name.split()[0]
    return frames(library)[1][:5] if library in ("pandas", "polars") else arrays()[1][:5]


def solutions():
    samples, ridge, weights = arrays(), dre.L2(0.05), np.arange(ROWS) % 3
    maps = {
        "quadratic": "quadratic",
        "pairwise": "pairwise",
        "splines": dre.features.Splines(knots=3),
        "gaussian": dre.features.GaussianKernel(centres=3),
        "function": terms.with_tanh,
        "transformer": RobustScaler(),
    }
    fits = {name: dre.fit(*samples, 0.9, ridge, features=features) for name, features in maps.items()}
    return fits | {
        "pandas": dre.fit(*frames("pandas"), 0.9),
        "pandas with factors": dre.fit(*frames("pandas"), 0.9, dre.L1(0.01, factors={"age": 0})),
        "pandas with a function": dre.fit(*frames("pandas"), 0.9, ridge, features=terms.age_and_plan),
        "polars": dre.fit(*frames("polars"), 0.9, ridge, features="quadratic"),
        "automatic": dre.fit(*samples, "auto", dre.L2("auto"), decay=True),
        "zero": dre.fit(*samples, 0.9, dre.L1(5)),
        "weighted": dre.fit(*samples, 0.9, dre.ElasticNet(0.02, l1_ratio=0.3), sample_weight_p=weights),
        "dual": dre.fit(*samples, 0.9, dre.L1(0.02), method="dual"),
        "alternation": dre.fit(*samples, 0.7, ridge, method="alternation"),
        "threshold": dre.solve(dre.ThresholdProblem(*samples, 1.0, dre.L1(0.01))),
        "symmetric": dre.solve(dre.SymmetricProblem(*samples, 1.0, ridge)),
        "untrimmed symmetric": dre.solve(dre.SymmetricProblem(*samples, None)),
        "custom penalty": dre.fit(*samples, 0.9, terms.fused),
        "two-sided": dre.solve(dre.TwoSidedProblem(*samples, 0.9, 0.95, ridge)),
        "pandas group lasso": dre.fit(*frames("pandas"), 0.9, dre.GroupL1(0.01)),
        "pandas dirty": dre.fit(*dirty_frames(), penalty=None),
        "pandas raked": dre.fit(dre.margins({"plan": {"basic": 0.4, "plus": 0.6}}), frames("pandas")[1]),
        "counted": dre.fit(*samples, sample_weight_p=weights, frequency_weights=True),
        "sparse": dre.fit(*sparse(), 1, dre.L1(0.02)),
        "constrained": dre.fit(*samples, 0.9, dre.L1(0.02), constraints=terms.ball),
    }


def readings(result, X):
    """What a user can read from a result, as plain values."""
    if type(result) in ATTRIBUTES:
        return {name: getattr(result, name) for name in ATTRIBUTES[type(result)]}
    if isinstance(result, dre.CoefficientTable):
        return {name: row[:-1] for name, row in result.items()}
    if isinstance(result, dre.TrimmedDensityRatio):
        return {"predict": result.predict(X), "coef": result.coef_, **readings(result.solution_, X)}
    if isinstance(result, dre.Bootstrap):
        intervals = {"δ": result.delta_interval(0.8), "ratio": result.ratio_interval(X, 0.8)}
        return {"draws": result.delta, "held": result.held, **intervals, **readings(result.solution, X)}
    if isinstance(result, dre.Path):
        along = {"values": result.values, "deltas": result.delta, "objectives": result.objective}
        return {**along, "unbounded": result.unbounded, **readings(result[-1], X)}
    problem, certificate, summary = result.problem, result.certificate, result.summary()
    found = {
        name: getattr(result, name) for name in ("delta", "weights", "threshold", "objective", "trimmed")
    }
    found |= {name: getattr(certificate, name) for name in ("ok", "gap", "below", "on", "above")}
    return found | {
        "log_ratio": result.log_ratio(X),
        "trimmed_index": np.array(result.trimmed_index),
        "objective elsewhere": problem.objective(result.delta / 2),
        "residuals": list(certificate.residuals.values()),
        "balance": [*summary.balance_before.values(), *summary.balance_after.values()],
        "effective_sample_size": summary.effective_sample_size,
        "history": result.history.lower,
        "text": " | ".join([repr(problem), *problem.feature_names, *map(str, result.attempts)]),
        "choices": f"{result.nu_curve!r} {result.cv_curve!r}",
    }


def results():
    fits, labels = solutions(), np.repeat([1, 0], ROWS)
    stored = fits | {
        "path over λ": dre.path(fits["dual"].problem, points=3),
        "pandas path over ν": dre.path(fits["pandas"].problem, nu=[0.9, 0.8]),
        "grid": dre.grid(fits["dual"].problem, nu=[0.9, 0.8], lam=[0.1, 0.01]),
        "sensitivity": dre.sensitivity(fits["dual"], "nu"),
        "model": dre.solve_model(dre.formulations.dual(fits["alternation"].problem)),
        "effect": dre.effect(fits["alternation"], np.arange(ROWS), np.arange(ROWS) % 7),
        "test": dre.two_sample_test(*dirty_frames()),
        "coefficients": dre.coefficient_table(fits["pandas"]),
        "bootstrap": dre.bootstrap(fits["automatic"], 20),
        "pandas bootstrap": dre.bootstrap(fits["pandas with a function"], 20),
        "estimator": dre.TrimmedDensityRatio(0.9, dre.L2(0.05)).fit(np.vstack(arrays()), labels),
        "pandas estimator": dre.TrimmedDensityRatio(0.9).fit(pd.concat(frames("pandas")), labels),
    }
    for result in fits.values():
        repr(result)  # a result that has been displayed holds its cached text too
    return {name: (pickle.dumps(r, protocol=5), readings(r, new_rows(name))) for name, r in stored.items()}


if __name__ == "__main__":
    with (Path(__file__).parent / f"{sys.argv[1]}.results").open("xb") as file:
        pickle.dump(results(), file, protocol=5)
