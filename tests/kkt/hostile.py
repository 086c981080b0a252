"""Seeded small problems that are made to fool a certificate, for every problem class and penalty."""

from dataclasses import dataclass, field
from functools import partial

import cvxpy as cp
import numpy as np

import dre_cvx as dre

RELATIVES = 100_000  # from this index on, half are two-sided, and half have a group lasso


@dataclass
class Case:
    """The data, and R(δ) = Σ l1|δ| + Σ l2 δ² under |δ| ≤ box and ‖δ‖ ≤ ball, however `problem` was told of it."""

    P: np.ndarray
    Q: np.ndarray
    a: np.ndarray
    b: np.ndarray
    rules: list = field(default_factory=list)  # (ν, t0) for each side
    l1: np.ndarray = None
    l2: np.ndarray = None
    block: np.ndarray = None  # the columns whose L1 terms join in one Euclidean norm
    box: float = np.inf
    ball: float = np.inf
    kind: str = ""
    penalty: str = "none"
    traits: list = field(default_factory=list)
    problem: object = None


def ties(case, rng):
    case.P, case.Q = np.round(case.P), np.round(case.Q)


def zero_inflated(case, rng):
    k = rng.integers(case.P.shape[1])
    for X in (case.P, case.Q):
        X[:, k] = np.abs(X[:, k]) * (rng.random(len(X)) < 0.3)


def rare_column(case, rng):
    k = rng.integers(case.P.shape[1])
    for X in (case.P, case.Q):
        X[:, k] = rng.permutation(len(X)) < rng.integers(0, 4)


def near_separation(case, rng):
    case.P[:, 0] += case.Q[:, 0].max() - case.P[:, 0].mean() - 10 ** rng.uniform(-9, 0)


def near_collinearity(case, rng):
    noise = 10 ** rng.uniform(-8, -2)
    case.P, case.Q = (
        np.column_stack([X, 2 * X[:, 0] + noise * rng.normal(size=len(X))]) for X in (case.P, case.Q)
    )


def weights(case, rng):
    """Over 15 orders of magnitude: for every row, or for a few."""
    share = rng.choice([0.2, 1])
    case.a, case.b = (
        w * 10 ** (-15 * rng.random(len(w)) * (rng.random(len(w)) < share)) for w in (case.a, case.b)
    )


def offsets(case, rng):
    shift = 10.0 ** rng.integers(2, 10) * (np.arange(case.P.shape[1]) == case.P.shape[1] - 1)
    case.P, case.Q = case.P + shift, case.Q + shift


def units(case, rng):
    scale = 10.0 ** rng.integers(-6, 7, case.P.shape[1])
    case.P, case.Q = case.P * scale, case.Q * scale


def collinearity(case, rng):
    """Exact, so it follows the changes that round."""
    case.P, case.Q = (np.column_stack([X, 2 * X[:, 0]]) for X in (case.P, case.Q))


def _sentinel(rng):
    return rng.choice([-1, 1]) * rng.choice(
        [99999, 9.97e36, 1e300, 10 ** rng.uniform(3, 20), 10 ** rng.uniform(20, 300)]
    )


def numerator_sentinels(case, rng):
    """In one column or in whole rows, and no more of them than can be trimmed."""
    nu, t0 = case.rules[0]
    order = rng.permutation(len(case.P))
    rows = order[np.cumsum(case.a[order]) <= case.a.sum() * (0.2 if t0 is not None else 1 - nu)]
    case.P[
        rows[: rng.integers(1, 9)], slice(None) if rng.random() < 0.2 else rng.integers(case.P.shape[1])
    ] = _sentinel(rng)


def denominator_sentinels(case, rng):
    """Not where a second side would have to keep them."""
    if case.rules[1:] != [(1, None)]:
        case.Q[: rng.integers(1, 3), rng.integers(case.Q.shape[1])] = _sentinel(rng)


def weightless_sentinels(case, rng):
    extra = np.full((rng.integers(1, 40), case.P.shape[1]), _sentinel(rng))
    case.P, case.Q = np.vstack([extra, case.P]), np.vstack([case.Q, extra])
    case.a, case.b = np.append(0 * extra[:, 0], case.a), np.append(case.b, 0 * extra[:, 0])


# Each trait and its chance, in the order in which they are applied.
TRAITS = {
    ties: 0.25,
    zero_inflated: 0.2,
    rare_column: 0.15,
    near_separation: 0.1,
    near_collinearity: 0.1,
    weights: 0.25,
    offsets: 0.15,
    units: 0.25,
    collinearity: 0.08,
    numerator_sentinels: 0.3,
    denominator_sentinels: 0.05,
    weightless_sentinels: 0.1,
}


def _lasso_by_hand(lam, delta):
    return lam * cp.norm1(delta) + 1e7


def _ridge_by_hand(lam, delta):
    return lam * cp.sum_squares(delta) + 1e7


def _box_with_variables(limit, delta):
    size = cp.Variable(delta.size)
    return [size >= delta, size >= -delta, cp.max(size) <= limit]


def _ball_as_cone(limit, delta):
    return [cp.SOC(cp.Constant(limit), delta)]


def _ball_as_matrix(limit, delta):
    column = cp.reshape(delta, (delta.size, 1), order="F")
    return [cp.bmat([[limit * np.eye(delta.size), column], [column.T, np.full((1, 1), limit)]]) >> 0]


def _penalise(case, rng):
    """Choose R. Return it as the problem's arguments."""
    d, lam, limit = case.P.shape[1], 10 ** rng.uniform(-3, 0), 10 ** rng.uniform(-1, 0.5)
    factors = rng.choice([0, 0.5, 1, 3], d) if rng.random() < 0.15 else np.ones(d)
    ones, zero = np.ones(d), np.zeros(d)
    choices = {  # the chance, l1, l2, the limits, and the arguments
        "none": (30, zero, zero, {}, {}),
        "L1": (20, lam * factors, zero, {}, {"penalty": dre.L1(lam, factors=factors)}),
        "L2": (25, zero, lam * factors, {}, {"penalty": dre.L2(lam, factors=factors)}),
        "elastic net": (
            15,
            lam * factors / 2,
            lam * factors / 2,
            {},
            {"penalty": dre.ElasticNet(lam, factors=factors)},
        ),
        "lasso by hand": (2, lam * ones, zero, {}, {"penalty": partial(_lasso_by_hand, lam)}),
        "ridge by hand": (2, zero, lam * ones, {}, {"penalty": partial(_ridge_by_hand, lam)}),
        "box": (2, zero, zero, {"box": limit}, {"constraints": partial(_box_with_variables, limit)}),
        "ball": (3, zero, zero, {"ball": limit}, {"constraints": partial(_ball_as_cone, limit)}),
        "ball as a matrix": (
            1,
            zero,
            zero,
            {"ball": limit},
            {"constraints": partial(_ball_as_matrix, limit)},
        ),
    }
    case.penalty = str(rng.choice(list(choices), p=[chance / 100 for chance, *_ in choices.values()]))
    _, case.l1, case.l2, limits, arguments = choices[case.penalty]
    vars(case).update(limits)
    return arguments


def _group(case, rng):
    d, lam = case.P.shape[1], 10 ** rng.uniform(-3, 0)
    factors = rng.choice([0.5, 1, 3], d) if rng.random() < 0.3 else np.ones(d)
    case.penalty, case.l1, case.l2 = "group lasso", lam * factors, np.zeros(d)
    case.block = rng.permutation(d) < rng.integers(2, d + 1)
    return {"penalty": dre.GroupL1(lam, [np.flatnonzero(case.block)], factors=factors)}


def hostile_case(index):
    rng = np.random.default_rng([1703, index])
    (n_p, n_q), d = rng.integers(10, 31, size=2), rng.integers(1, 4) + (index >= RELATIVES)
    case = Case(
        rng.normal(size=(n_p, d)) + 0.7 * rng.normal(size=d),
        rng.normal(size=(n_q, d)),
        np.ones(n_p),
        np.ones(n_q),
    )
    nu, t0 = rng.choice([0.5, 0.8, 0.9, 1, round(rng.uniform(0.5, 1), 3)]), round(rng.uniform(0.2, 2), 2)
    kinds = {
        "trimmed": (0.7, dre.TrimmedProblem, nu, [(nu, None)]),
        "threshold": (0.13, dre.ThresholdProblem, t0, [(None, t0)]),
        "symmetric": (0.12, dre.SymmetricProblem, t0, [(None, t0)] * 2),
        "untrimmed symmetric": (0.05, dre.SymmetricProblem, None, [(1, None)] * 2),
    }
    case.kind = str(rng.choice(list(kinds), p=[chance for chance, *_ in kinds.values()]))
    _, build, *levels, case.rules = kinds[case.kind]
    if index >= RELATIVES and rng.random() < 0.5:
        case.kind, build, levels = "two-sided", dre.TwoSidedProblem, [nu, rng.choice([0.6, 0.8, 0.95, 1])]
        case.rules = [(share, None) for share in levels]
    for trait, chance in TRAITS.items():
        if rng.random() < chance:
            trait(case, rng)
            case.traits.append(trait.__name__)
    arguments = _group(case, rng) if index >= RELATIVES and rng.random() < 0.5 else _penalise(case, rng)
    case.problem = build(case.P, case.Q, *levels, sample_weight_p=case.a, sample_weight_q=case.b, **arguments)
    return case
