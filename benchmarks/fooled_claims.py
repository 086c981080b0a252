"""Try to get a false verdict on a claim: python -m benchmarks.fooled_claims [START STOP [WORKERS]]

Each claim compares a quantity of a fit with a number. That number is the quantity's exact value, from `exact.py`, moved
so that the claim is false by a margin of 1e-3 to 1e-9. Every fourth has a twin that is true by as little.
"""

import sys
import warnings
from collections import Counter
from functools import partial

import gmpy2
import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

import dre_cvx as dre
from dre_cvx.claims import at_most, claim, control, equal
from tests.kkt.exact import digits_for, exact, maximiser, objective, sides_of
from tests.kkt.hostile import Case, hostile_case

from .timing import header, machine, row

TOL = 1e-6
METHODS = ("auto", "auto", "primal", "dual")


def whole_objective(case, sides, delta):
    """With the constant that a penalty by hand adds, which `Case` leaves out."""
    return objective(case, sides, delta) - 1e7 * ("by hand" in case.penalty)


# Each quantity as a user would compute it from a fit, and exactly from the case, its sides and the maximiser.
QUANTITIES = {
    "the objective": (lambda case, fit: fit.objective, whole_objective),
    "the objective at δ": (lambda case, fit: fit.problem.objective(fit.delta), whole_objective),
    "δ": (lambda case, fit: fit.delta, lambda case, sides, delta: delta),
    "‖δ‖": (
        lambda case, fit: np.linalg.norm(fit.delta),
        lambda case, sides, delta: gmpy2.sqrt(delta @ delta),
    ),
    "1000 Σ δ": (lambda case, fit: 1000 * fit.delta.sum(), lambda case, sides, delta: 1000 * sum(delta)),
    "the log-ratios": (
        lambda case, fit: fit.log_ratio(case.Q[case.b > 0][:3]),
        lambda case, sides, delta: sides[0].at(delta)[1][:3],
    ),
    "a reweighted mean": (
        lambda case, fit: fit.problem.at(fit.delta).u @ np.arange(len(case.Q)),
        lambda case, sides, delta: sides[0].at(delta)[2] @ exact(np.flatnonzero(case.b).astype(float)),
    ),
}


def collinear_case(rng):
    """Columns that differ by a share of 1 to 1e-10, in any units and about any origin."""
    (n_p, n_q), d, flatness = rng.integers(15, 41, size=2), rng.integers(2, 4), rng.uniform(0, 10)
    mixing = np.eye(d)
    mixing[:2, 1] = 1, 10**-flatness
    units, origin = 10 ** rng.uniform(-2, 2, d), rng.choice([0, 0, 20]) * rng.normal(size=d)
    P, Q = (
        (X @ mixing + origin) * units for X in (rng.normal(0.6, size=(n_p, d)), rng.normal(size=(n_q, d)))
    )
    nu, lam = rng.choice([0.8, 0.9, 1]), rng.choice([0, 0, 10 ** rng.uniform(-14, -2)])
    case = Case(P, Q, np.ones(n_p), np.ones(n_q), [(nu, None)], np.zeros(d), np.full(d, lam))
    case.kind = f"collinear to 1e-{2 * int(flatness // 2) + 2:02}"
    case.problem = dre.TrimmedProblem(P, Q, nu, dre.L2(lam) if lam else None)
    return case


def solved_case(rng):
    """A case, its sides and its exact maximiser. A fit is only the first guess, and a bad one gives no maximiser."""
    while True:
        case = collinear_case(rng) if rng.random() < 0.7 else hostile_case(rng.integers(100_000))
        try:
            guess = dre.solve(case.problem, progress=False)
        except dre.DREError:
            continue
        with digits_for(case):
            sides = sides_of(case)
            truth = maximiser(case, sides, guess.delta, [guess.weights, guess.weights_q][: len(sides)])
        if truth is not None:
            return case, sides, truth


def compared(value, is_equality, margin, rng):
    """A test of a quantity whose exact `value` is given, to be false by `margin`; and whether it is true.

    One entry of an array is off. Where the floats are too coarse for the margin, it is one of their steps.
    """
    value, side = np.atleast_1d(value), rng.choice([-1, 1]) if is_equality else -1
    entry = rng.integers(len(value))
    other = value.astype(float) + 1e-3 * (not is_equality)
    other[entry] = value[entry] + side * (max(TOL + margin, 0) if is_equality else margin)

    def is_true():
        return all(abs(value - exact(other)) <= TOL) if is_equality else all(value <= exact(other))

    if margin > 0 and is_true():
        other[entry] = np.nextafter(other[entry], side * np.inf)
    test = partial(equal, "x", right=other, tol=TOL) if is_equality else partial(at_most, "x", bound=other)
    return test, is_true()


def trial(index):
    """For each claim: its labels, whether it is true, its verdict, and whether the bare numbers would mislead."""
    rng, outcomes = np.random.default_rng([2104, index]), []
    with warnings.catch_warnings(action="ignore"):
        case, sides, truth = solved_case(rng)
        name, is_equality = str(rng.choice(list(QUANTITIES))), rng.random() < 0.5
        method = "auto" if case.problem.constraints or "hand" in case.penalty else str(rng.choice(METHODS))
        measure, exactly = QUANTITIES[name]
        for sign in (1, -1) if index % 4 == 0 else (1,):
            margin = 10 ** rng.uniform(-9, -3)
            with digits_for(case):
                test, is_true = compared(exactly(case, sides, truth), is_equality, sign * margin, rng)
            report = stated(test, lambda problem: measure(case, dre.solve(problem, method)))(case.problem)
            misleads = any((t.measured <= t.bound) != is_true for t in report.tests)
            size = "margin over 1e-6" if margin > TOL else "margin under 1e-6"
            labels = ["all", size, case.kind if "collinear" in case.kind else "hostile", name]
            outcomes.append((labels, is_true, report.verdict, misleads))
    return outcomes


def stated(test, quantity):
    @claim("A claim", cases=lambda rng: None)
    def steps(problem):
        yield test(quantity(problem))
        yield control("one that breaks", at_most("1", 1, 0))

    return steps


def report(start, stop, n_jobs=-1):
    """Print the verdicts on the claims with these indices."""
    calls = Parallel(n_jobs, return_as="generator")(delayed(trial)(index) for index in range(start, stop))
    trials = list(tqdm(calls, total=stop - start, mininterval=10))
    outcomes = [outcome for found in trials for outcome in found]
    header("claims", "number", "right verdict", "undecided", "false verdict", "the bare numbers mislead")
    labels = sorted({label for labels, *_ in outcomes for label in labels[1:3]}) + list(QUANTITIES)
    for is_true, label in [(False, "all"), (True, "all"), *((False, label) for label in labels)]:
        chosen = [outcome for outcome in outcomes if label in outcome[0] and outcome[1] == is_true]
        verdicts = Counter(verdict for _, _, verdict, _ in chosen)
        right, wrong = (verdicts[verdict] for verdict in ("failed", "verified")[:: -1 if is_true else 1])
        undecided = f"{(len(chosen) - right - wrong) / max(len(chosen), 1):.1%}"
        misled = sum(misleads for *_, misleads in chosen)
        row(f"{str(is_true).lower()}: {label}", len(chosen), right, undecided, wrong, misled)
    fooled = [
        start + k
        for k, found in enumerate(trials)
        if any(verdict == ("failed" if is_true else "verified") for _, is_true, verdict, _ in found)
    ]
    print("\nfalse verdicts:", fooled[:100])


if __name__ == "__main__":
    machine()
    report(*map(int, sys.argv[1:] or (10_000, 15_000)))
