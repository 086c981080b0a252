"""Solve one hostile problem, and judge its certificate or its ray in arbitrary precision."""

import warnings
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import dre_cvx as dre
from dre_cvx._utils import SparseRows
from dre_cvx.problems import Problem
from tests.kkt.exact import digits_for, exact, is_ray, maximiser, objective, sides_of
from tests.kkt.hostile import hostile_case

FAULTS = ("outside its bound", "false UnboundedError", "wrong candidate passed")


def answer(problem):
    """A certified solution, an UnboundedError, or None."""
    try:
        solution = dre.solve(problem, progress=False)
    except dre.UnboundedError as error:
        return error
    except dre.NotCertifiedError:
        return None
    return solution if solution.certificate.ok else None


def breaks_its_bounds(case, sides, delta, certificate, truth, doubt=None):
    """Whether δ is further from the truth than its certificate says. The truth may have a certificate too."""
    certificates = [certificate] if doubt is None else [certificate, doubt]
    delta_error, log_ratio_error = (
        sum(getattr(c, name) for c in certificates) for name in ("delta_error", "log_ratio_error")
    )
    ours, true = (np.concatenate(sides[0].at(point)[:2]) for point in (exact(delta), truth))
    rows = np.all([_carry_weight(case, sides, ours, c) for c in certificates], axis=0)
    if doubt:  # a twin says nothing of the rows that it trims
        rows[: len(sides[0].a)] &= true[: len(sides[0].a)] <= doubt.threshold + 1e-12
    errors = abs(ours - true)[rows]
    relative = max(errors / _sizes(case, sides, ours, certificate)[rows], default=0)
    feasible = np.abs(delta).max() <= case.box and np.linalg.norm(delta) <= case.ball
    shortfall = (
        objective(case, sides, truth) - objective(case, sides, exact(delta)) if feasible and not doubt else 0
    )
    return (
        any(abs(delta - truth) > delta_error + 1e-35 * (abs(truth) + 1 / case.problem.spread))
        or max(errors, default=0) > log_ratio_error + 1e-35
        or shortfall > certificate.gap + 1e-35
        or (
            certificate.ok and (log_ratio_error < np.inf or not doubt) and relative > 1e-3 * len(certificates)
        )
    )


def _carry_weight(case, sides, log_ratios, certificate):
    """The kept rows and the reference rows, except for sentinels that have lost nearly all their weight."""
    z_p, z_q = np.split(log_ratios.astype(float), [len(sides[0].a)])
    share = np.concatenate(
        [certificate.weights[case.a > 0] / sides[0].a.astype(float), np.exp(z_q.clip(max=0))]
    )
    rows = np.vstack([case.P[case.a > 0], case.Q[case.b > 0]])
    masses = np.concatenate([w.astype(float) for w in (sides[0].a, sides[0].b)])
    far = (
        np.abs(
            (rows - rows[len(z_p) + (z_q + np.log(masses[len(z_p) :])).argmax()]) / case.problem.spread
        ).max(axis=1)
        > 5e3
    )
    return np.append(share[: len(z_p)] > 0, np.ones(len(z_q), dtype=bool)) & ~(far & (share * masses < 2e-7))


def _sizes(case, sides, log_ratios, certificate):
    """What each row's error is relative to. A denominator row of almost no weight is judged as the kept rows are."""
    z_p, z_q = np.split(log_ratios.astype(float), [len(sides[0].a)])
    kept = np.abs(z_p[certificate.weights[case.a > 0] > 0])
    light = z_q + np.log(sides[0].b.astype(float)) < np.log(2e-7)
    return np.maximum(
        np.abs(np.append(z_p, z_q)), np.append(0 * z_p, light * np.median([*kept] or [0]))
    ).clip(1)


def twin(case, rng):
    """The same problem with its rows shuffled, and some of them split in two."""
    p, q = (rng.permutation(np.append(np.arange(len(w)), np.arange(3))) for w in (case.a, case.b))
    a, b = (w[rows] / np.bincount(rows)[rows] for w, rows in [(case.a, p), (case.b, q)])
    problem = case.problem
    return type(problem)(
        case.P[p],
        case.Q[q],
        *(getattr(problem, name) for name in problem.parameters),
        problem.penalty,
        constraints=problem.constraints,
        sample_weight_p=a,
        sample_weight_q=b,
    )


def trial(index, offer=True):
    """The case's labels, what became of it, and the bound on its log-ratios. `offer` a wrong δ too."""
    case, rng = hostile_case(index), np.random.default_rng(index)
    with warnings.catch_warnings(action="ignore"), digits_for(case):
        found, sides = answer(case.problem), sides_of(case)
        if found is None:
            events = ["undecided"]
        elif isinstance(found, dre.UnboundedError):
            events = ["unbounded", *_doubt_ray(case, sides, found.direction, rng)]
        else:
            events = ["certified", *_doubt_solution(case, sides, found, rng, offer)]
    bound = found.certificate.log_ratio_error if "certified" in events else np.nan
    return [case.kind, case.penalty, *case.traits], events + ["no bound"] * bool(bound == np.inf), bound


@contextmanager
def held_sparse():
    """Every problem's rows, and every part of them, however small and full."""
    complete = Problem._complete

    def sparsely(problem, **state):
        samples = {k: replace(state[k], rows=SparseRows(np.asarray(state[k].rows), 1e9)) for k in "pq"}
        complete(problem, **state | samples)

    def like(rows, X):
        return SparseRows(X, 1e9) if min(X.shape) else X.toarray()

    with patch.object(Problem, "_complete", sparsely), patch.object(SparseRows, "like", like):
        yield


def sparse_trial(index, offer=True):
    with held_sparse():
        return trial(index, offer)


def _doubt_ray(case, sides, direction, rng):
    far = direction / np.abs(direction * case.problem.spread).max() * 10 ** rng.uniform(1, 3)
    if not is_ray(case, sides, direction):
        yield FAULTS[1]
    elif case.rules[0][1] is not None:  # under a threshold, any δ without a loss would be a maximiser
        relaxed = answer(case.problem.replace(penalty=dre.L2(1e-8, factors=case.problem.spread**2 % 1e200)))
        if isinstance(relaxed, dre.Solution) and objective(case, sides, exact(1.01 * relaxed.delta)) == 0:
            yield FAULTS[1]
    if _certificate(case, far):
        yield FAULTS[2]


def _doubt_solution(case, sides, solution, rng, offer):
    certificate, doubt = solution.certificate, None
    truth = maximiser(case, sides, solution.delta, [certificate.weights, certificate.weights_q][: len(sides)])
    if truth is None:
        other = answer(twin(case, rng))
        if not isinstance(other, dre.Solution):
            yield "no truth" if other is None else FAULTS[0]
            return
        truth, doubt = exact(other.delta), replace(other.certificate, weights=certificate.weights)
    yield "truth from a twin" if doubt else "truth from MPFR"
    if breaks_its_bounds(case, sides, solution.delta, certificate, truth, doubt):
        yield FAULTS[0]
    if not offer:
        return
    noise = rng.normal(size=len(truth)) * 10 ** rng.uniform(-10, 0)
    wrong = solution.delta + noise * (solution.delta if rng.random() < 0.5 else 1 / case.problem.spread)
    wrong = wrong * rng.choice([1, 0, 50], p=[0.9, 0.05, 0.05])
    offered = _certificate(case, wrong)
    if offered is not None and np.isfinite(offered.delta_error).any():
        yield "candidate with a bound"
        if breaks_its_bounds(case, sides, wrong, offered, truth, doubt):
            yield FAULTS[2]


def _certificate(case, delta):
    try:
        return dre.certify(case.problem, delta)
    except ValueError:  # the log-ratio overflows
        return None
