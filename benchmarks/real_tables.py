"""The default call on real tables: python -m benchmarks.real_tables [other]

With "other", the tables are drawn at random from the rest of the collection.
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dre_cvx as dre

from .real_pairs import drawn_splits, halves, named_splits, spoiled
from .timing import header, machine, row

DIRT = list(product(["codes", "units", "cluster"], ["numerator", "denominator", "both"]))
SPLITS = 10


def first_call(*tables, **options):
    """The solution or the error, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return dre.fit(*tables, progress=False, **options), [str(each.message) for each in caught]
        except (dre.DREError, ValueError) as error:
            return error, []


def aucs(X_p, X_q, rng):
    """Ours and logistic regression's, each third held out in turn."""
    X, y = pd.concat([X_p, X_q], ignore_index=True), np.repeat([1, 0], [len(X_p), len(X_q)])
    thirds = rng.permutation(len(X)) % 3
    return np.mean([_held_out(X, y, thirds == k) for k in range(3)], axis=0)


def _held_out(X, y, test):
    solution = first_call(X[~test & (y == 1)], X[~test & (y == 0)])[0]
    if isinstance(solution, Exception):
        return np.full(2, np.nan)
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    with warnings.catch_warnings(action="ignore"):
        peer = make_pipeline(encoder, LogisticRegressionCV(scoring="neg_log_loss", max_iter=500)).fit(
            X[~test], y[~test]
        )
        scores = (
            np.nan_to_num(solution.log_ratio(X[test], unknown="nan")).clip(-1e9, 1e9),
            peer.decision_function(X[test]),
        )
    return np.array([roc_auc_score(y[test], score) for score in scores])


def distance(solution, reference):
    """The largest difference in a number's coefficient, in the reference's sandwich standard errors."""
    if isinstance(solution, Exception):
        return np.inf
    problem, u = reference.problem, reference.problem.at(reference.delta).u
    p, q = ((np.asarray(X) - u @ problem.Q) / problem.spread for X in (problem.P, problem.Q))
    inverse = np.linalg.pinv((q.T * u) @ q, rcond=1e-11, hermitian=True)
    errors = np.sqrt(problem.a**2 @ (p @ inverse) ** 2 + u**2 @ (q @ inverse) ** 2) / problem.spread
    return max(
        (
            abs(solution.coefficients[name] - value) / error
            for (name, value), error in zip(reference.coefficients.items(), errors, strict=True)
            if "=" not in name and name not in reference.certificate.free
        ),
        default=np.nan,
    )


def kept(solution):
    """The share of the numerator that is not trimmed, nor unmatched for being far out."""
    if isinstance(solution, Exception):
        return 0.0
    regions = [
        g for g in solution.groups[1:] if g.matched or g.name.startswith(("apart", f"{g.column}=", "not "))
    ]
    return solution.kept + sum(group.share_p for group in regions)


def is_about_everyone(solution, X_p, X_q):
    """Whether an effect averages the numerator's outcome over just the rows that have a value and are matched."""
    y, out = np.random.default_rng(0).normal(size=len(X_p)), X_p.isna().all(axis=1).to_numpy(copy=True)
    for group in solution.groups:
        out[group.rows_p] |= not group.matched
    with warnings.catch_warnings(action="ignore"):
        return bool(np.isclose(dre.effect(solution, y, np.zeros(len(X_q))).estimate, y[~out].mean()))


def robustness(X_p, X_q, rng):
    """Unpenalised, so that the standard errors apply: the distance from ν = 1 when clean, and then when dirty."""
    clean, whole = (first_call(X_p, X_q, nu, None)[0] for nu in ("auto", 1))
    found = {"clean": np.nan if isinstance(whole, Exception) else distance(clean, whole)}
    usable = not isinstance(clean, Exception) and (X_p.select_dtypes("number").nunique() > 10).any()
    for kind, where in DIRT if usable and (X_q.select_dtypes("number").nunique() > 10).any() else ():
        tables = [
            X if where == other else spoiled(X, kind, rng)
            for X, other in [(X_p, "denominator"), (X_q, "numerator")]
        ]
        found[kind, where] = distance(first_call(*tables, "auto", None)[0], clean)
    return found


def study(name, whole, X_p, X_q):
    rng = np.random.default_rng(0)
    solution, said = first_call(X_p, X_q)
    splits = [halves(whole, rng) for _ in range(SPLITS)]
    fits = [first_call(*split) for split in splits]
    return {
        "name": name,
        "shape": f"{len(X_p)} and {len(X_q)} × {X_p.shape[1]}",
        "outcome": outcome(solution),
        "said": said,
        "everyone": [
            is_about_everyone(fit, *tables)
            for fit, tables in [(solution, (X_p, X_q)), (fits[0][0], splits[0])]
            if not isinstance(fit, Exception)
        ],
        "auc": aucs(X_p, X_q, rng),
        "halves": [kept(fit) for fit, _ in fits],
        "refused": [outcome(fit) for fit, _ in fits if isinstance(fit, Exception)],
        "false alarms": [any("makes the model fit" in text for text in said) for _, said in fits],
        "distances": [robustness(X_p, X_q, rng), robustness(*splits[0], rng)],
    }


def outcome(solution):
    if isinstance(solution, Exception):
        return "separated by a column" if "alone separates" in str(solution) else type(solution).__name__
    return f"δ keeps {solution.kept:.1%}, {solution.unmatched:.1%} unmatched" + ", ridge" * (
        solution.problem.penalty is not None
    )


def report(results):
    header("table", "rows × columns", "real split", "held-out AUC", "logistic", "halves that keep 99%")
    for r in results:
        aucs = [f"{auc:.3f}" for auc in r["auc"]]
        row(
            r["name"], r["shape"], r["outcome"], *aucs, f"{np.sum(np.array(r['halves']) >= 0.99)} of {SPLITS}"
        )
    print()
    header("measure", "cases", "share")
    gaps = np.array([r["auc"][1] - r["auc"][0] for r in results])
    shares = {
        "a real split is answered": ["keeps" in r["outcome"] for r in results],
        "its AUC is within 0.02 of logistic regression's, or better": gaps[~np.isnan(gaps)] <= 0.02,
        "an effect is about every matched numerator row": [each for r in results for each in r["everyone"]],
        "random halves are answered": [k > 0 for r in results for k in r["halves"]],
        "under 1% of their numerator is trimmed, or unmatched for being far": [
            k >= 0.99 for r in results for k in r["halves"]
        ],
        "they get no warning of misfit": [not alarm for r in results for alarm in r["false alarms"]],
    }
    for key in ["clean", *DIRT]:
        found = np.array([each.get(key, np.nan) for r in results for each in r["distances"]])
        label = (
            "clean: within 0.5 standard errors of ν = 1"
            if key == "clean"
            else "{} in {}: within 1".format(*key)
        )
        shares[label] = found[~np.isnan(found)] <= (0.5 if key == "clean" else 1)
    for label, passed in shares.items():
        row(label, len(passed), f"{np.mean(passed):.0%}")


def run(splits):
    return Parallel(-1)(delayed(study)(*split) for split in splits)


if __name__ == "__main__":
    machine()
    report(run(drawn_splits(40, seed=1) if sys.argv[1:] == ["other"] else named_splits()))
