"""Try to fool the oracle or the workbench: python -m benchmarks.fooling [edits | claims | pickles] [FIRST LAST]"""

import sys
import warnings
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

import dre_cvx as dre

from . import fooled_claims, fooled_edits, fooled_pickles, verdicts
from .exact import digits_for, exact, is_ray, maximiser, objective, sides_of
from .hostile import TRAITS, hostile_case
from .timing import header, machine, row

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
        *(getattr(problem, name) for name in problem.levels),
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


def main(first=0, last=100_000):
    machine()
    calls = (delayed(trial)(index, offer=index % 4 == 0) for index in range(first, last))
    report(list(tqdm(Parallel(-1, return_as="generator")(calls), total=last - first, mininterval=10)), first)


def report(results, first):
    outcomes = ("certified", "no bound", "unbounded", "undecided")
    header(
        "problems", "number", "certified", "of those, with no bound", "no maximiser", "undecided", "faults"
    )
    named = sorted(
        {label for labels, _, _ in results for label in labels} - {trait.__name__ for trait in TRAITS}
    )
    for label in ["all", *named, *(trait.__name__ for trait in TRAITS)]:
        chosen = [events for labels, events, _ in results if label == "all" or label in labels]
        counts = Counter(event for events in chosen for event in events)
        row(
            label.replace("_", " "),
            len(chosen),
            *(counts[name] for name in outcomes),
            sum(counts[name] for name in FAULTS),
        )
    print(dict(Counter(event for _, events, _ in results for event in events)))
    print(f"median log_ratio_error: {np.nanmedian([bound for _, _, bound in results]):.1e}")
    for name in (*FAULTS, "undecided"):
        print(name, [first + k for k, (_, events, _) in enumerate(results) if name in events][:100])


PARTS = {
    "edits": partial(verdicts.report, fooled_edits.trials),
    "claims": fooled_claims.report,
    "pickles": partial(verdicts.report, fooled_pickles.trials),
}

if __name__ == "__main__":
    cases = [int(word) for word in sys.argv[1:] if word not in PARTS]
    if part := next((PARTS[word] for word in sys.argv if word in PARTS), None):
        part(*cases or (100_000, 105_000))  # lower numbers served to develop the checks
    else:
        main(*cases)
