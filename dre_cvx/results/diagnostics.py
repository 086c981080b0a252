"""What a fit did to the samples: balance, effective sample size, and warnings about the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Indices, Table, listing, spaced_rows
from ..kkt import Certificate
from ..problems import Problem, tilt
from ..tables import MISSING

_FEW = 0.01  # of the denominator
_FAR = 6  # spreads
_CONSTANT = 1e-12  # a standard deviation, in spreads, that is rounding
_NO_WEIGHT = 1e-7  # what a conic solver leaves of weights that are 0


@dataclass(frozen=True, repr=False, eq=False)
class FitSummary(Frozen, Displayed):
    """The result of `Solution.summary`.

    Attributes
    ----------
    coefficients : dict
        δ by feature name.
    balance_before, balance_after : dict
        By feature name, the numerator's mean minus the denominator's, in the denominator's standard deviations:
        for the samples as given, and for the kept rows against the reweighted denominator.
    trimmed_index, trimmed_index_q : array or pandas Index
    effective_sample_size : float
        1/Σu² for the reweighted denominator: how many equally weighted rows it is worth.
    """

    coefficients: dict[str, float]
    balance_before: dict[str, float]
    balance_after: dict[str, float]
    trimmed_index: np.ndarray
    effective_sample_size: float
    _opening: tuple[str, ...]
    _closing: tuple[str, ...]
    trimmed_index_q: Any = ()
    _order: Indices | None = None

    def _blocks(self) -> list[str | Table]:
        rows = [
            [name, value, f"{self.balance_before[name]:+z.3f}", f"{self.balance_after[name]:+z.3f}"]
            for name, value in self.coefficients.items()
        ]
        cut = []
        if len(rows) > 40 and self._order is not None:
            rows = [rows[k] for k in self._order]
            cut = [
                "Those are the largest, per standard deviation; .coefficients and .balance_after have them all."
            ]
        header = ["feature", "δ", "mean difference before (sd)", "after"]
        return [*self._opening, Table(header, rows, limit=40), *cut, *self._closing]


def by_effect(problem: Problem, delta: Array) -> Indices:
    """The features, largest first by |δ| times a standard deviation that outliers do not inflate."""
    rows = np.vstack([problem.P[spaced_rows(problem.a, 1000)], problem.Q[spaced_rows(problem.b, 1000)]])
    deviations = (rows - np.median(rows, axis=0)).clip(-_FAR * problem.spread, _FAR * problem.spread)
    return np.argsort(-np.abs(delta) * deviations.std(axis=0), kind="stable")


def denominator_weights(problem: Problem, delta: Array) -> Array:
    """u ∝ b·exp(Qδ), summing to 1."""
    return tilt(problem.Q.dot(delta), problem.b)[1]


def mean_differences(problem: Problem, weights: Array, u: Array) -> tuple[Array, Array]:
    """Standardised mean differences, before and after."""
    mean = problem.b @ problem.Q
    sd = np.sqrt(problem.b @ (problem.Q - mean) ** 2)
    sd = np.where(sd > _CONSTANT * problem.spread, sd, problem.spread)
    kept = weights @ problem.P / weights.sum() if weights.any() else np.full(len(sd), np.nan)
    return (problem.a @ problem.P - mean) / sd, (kept - u @ problem.Q) / sd


def concerns(problem: Problem, delta: Array, certificate: Certificate) -> list[str]:
    """What the user should know although the answer is certified."""
    regions = problem.design.support.regions
    levels_handled = any(
        not problem.feature_names[k].endswith(f"={MISSING}") for r in regions for k in r.columns
    )
    found = [] if levels_handled and problem.penalty is None else list(problem.design.encoder.notes)
    found += constant_columns(problem) if len(problem.rules) == 2 else []  # people add one for an SVM's bias
    mass = sum(w.sum() for w in (certificate.weights, certificate.weights_q) if w is not None)
    if delta.any() and problem.rules[0].t0 is not None and mass < _NO_WEIGHT:
        found.append(
            "Every numerator row clears t0, so the data do not determine δ: others are as good. Raise t0, or add "
            "an L2 penalty."
        )
    u, b = denominator_weights(problem, delta), problem.b
    few = min(_FEW * np.count_nonzero(b), 50)
    if few >= 0.2 and u @ u >= 0.25 / max(few, 1):  # otherwise so few rows cannot hold half of u
        top = np.argsort(-u)[: max(int(few), 1)]
        top = top[: np.searchsorted(np.cumsum(u[top]), 0.5) + 1]
        if u[top].sum() > 0.5 > 5 * b[top].sum():
            found.append(
                f"Just {len(top)} of the denominator's {len(b)} rows (at position {listing(top, 5)}) carry "
                f"{u[top].sum():.0%} of the normaliser, so the fit rests on them. If numerator outliers pull it "
                "there, lower nu; if these rows are outliers, pass decay=True to dre.fit; if the samples barely "
                "overlap, add a penalty."
            )
    return found


def constant_columns(problem: Problem) -> list[str]:
    """A sentence about them, if there are any."""
    P, Q, first = problem.P, problem.Q, problem.P[problem.a.argmax()]
    suspects = np.flatnonzero(
        np.all(np.vstack([P[spaced_rows(problem.a)], Q[spaced_rows(problem.b)]]) == first, axis=0)
    )
    names = [
        repr(problem.feature_names[k])
        for k in suspects[first[suspects] + problem.origin[suspects] != 0]
        if (P[problem.a > 0, k] == first[k]).all() and (Q[problem.b > 0, k] == first[k]).all()
    ]
    sentence = (
        f"The feature {listing(names)} is constant, so the normaliser cancels it and it cannot act as a bias. The "
        "ratio needs none: −log N(δ) is its intercept."
    )
    return [sentence] if names else []
