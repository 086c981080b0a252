"""Every method on the corpus of awkward problems: python -m benchmarks.reliability [family | models] [FIRST LAST]"""

import sys
import time
import warnings
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

import dre_cvx as dre

from .corpus import FAMILY, SIZE, awkward_problem, awkward_relative
from .handwritten import criterion_8
from .timing import header, machine, row, show

METHODS = ("structured", "primal", "dual", "alternation")
PEERS = ("ECOS", "CLARABEL")


def outcome(problem, method):
    """A certified δ, an UnboundedError, or None."""
    try:
        with warnings.catch_warnings(action="ignore", category=dre.DataWarning):
            return dre.solve(problem, method, progress=False).delta
    except dre.UnboundedError as error:
        return error
    except dre.NotCertifiedError:
        return None


def wrong(problem, claim, rivals):
    """Judge a claim without the oracle: by the objective alone, and by what the other methods found."""
    if isinstance(claim, dre.UnboundedError):
        ray = claim.direction / np.abs(claim.direction * problem.spread).max()
        values = [problem.objective(step * ray) for step in (0, 1, 1e2, 1e4)]
        return not (np.diff(values) > -1e-7).all() or values[-1] <= values[0]
    if any(isinstance(rival, dre.UnboundedError) for rival in rivals):
        return True
    value = problem.objective(claim)
    return any(
        problem.objective(r) > value + 1e-6 * (1 + abs(value)) for r in rivals if isinstance(r, np.ndarray)
    )


def examine(index):
    """For each method and peer: whether it answered, whether that was wrong, and its time."""
    problem, claims, times = awkward_problem(index)[1], [], []
    live, R = problem.b > 0, problem.program.R
    for name in (*METHODS, *PEERS):
        start = time.perf_counter()
        if name in METHODS:
            claims.append(outcome(problem, name))
        else:
            P, Q = problem.P + problem.origin, (problem.Q + problem.origin)[live]
            claims.append(criterion_8(P, Q, problem.nu, name, R.l1, R.l2, problem.a, problem.b[live]))
        times.append(time.perf_counter() - start)
    ours, theirs = claims[: len(METHODS)], claims[len(METHODS) :]
    rivals = ours + [delta for delta, _ in theirs]
    verdicts = [(claim is not None, claim is not None and wrong(problem, claim, rivals)) for claim in ours]
    unbounded = any(isinstance(claim, dre.UnboundedError) for claim in ours)
    for delta, status in theirs:  # a peer is taken at its word, and need not pass the oracle
        if status.startswith("optimal"):
            verdicts.append((True, wrong(problem, delta, rivals)))
        else:
            verdicts.append(
                (status.startswith("unbounded"), status.startswith("unbounded") and not unbounded)
            )
    return np.column_stack([verdicts, times])


def main(first=0, last=SIZE):
    machine()
    results = np.array(Parallel(-1)(delayed(examine)(index) for index in range(first, last)))
    header("method", f"right, of {len(results)}", "no answer", "wrong answer", "total time")
    names = [*(f'`"{name}"`' for name in METHODS), *(f"(8) as printed, {name}" for name in PEERS)]
    for name, (answered, mistaken, spent) in zip(names, results.sum(axis=0), strict=True):
        right = f"{answered - mistaken:.0f} ({(answered - mistaken) / len(results):.1%})"
        row(name, right, f"{len(results) - answered:.0f}", f"{mistaken:.0f}", show(spent))


def _right(index, kind, grouped):
    problem = awkward_relative(index, kind, grouped)
    claims = [outcome(problem, method) for method in METHODS]
    return [claim is not None and not wrong(problem, claim, claims) for claim in claims]


def family(first=0, last=SIZE):
    header(f"right, of {last - first}", *(f'`"{name}"`' for name in METHODS))
    for kind, grouped in [(kind, grouped) for kind in FAMILY for grouped in (False, True)][1:]:
        results = np.array(
            Parallel(-1)(delayed(_right)(index, kind, grouped) for index in range(first, last))
        )
        row(kind + ", `GroupL1`" * grouped, *results.sum(axis=0))
        if len(missed := first + np.flatnonzero(~results.all(axis=1))):
            print("missed", missed, file=sys.stderr)


def _even_step(problem):
    return dre.formulations.delta_step(problem, problem.nu * problem.a)


FORMULATIONS = {
    "`criterion`": ("trimmed", dre.formulations.criterion),
    "`primal`": ("trimmed", dre.formulations.primal),
    "`dual`": ("trimmed", dre.formulations.dual),
    "`delta_step`, even weights": ("trimmed", _even_step),
    "`fixed_threshold`": ("threshold", dre.formulations.fixed_threshold),
    "`symmetric`": ("symmetric", dre.formulations.symmetric),
    "`dual`, symmetric": ("symmetric", dre.formulations.dual),
    "`primal`, two-sided": ("two-sided", dre.formulations.primal),
}


def model_outcome(index, name):
    """Whether `solve_model` is right, is wrong, had a maximiser to find, and gave a δ that the oracle passes."""
    kind, build = FORMULATIONS[name]
    problem = awkward_relative(index, kind)
    model, scale = build(problem), 1
    if build is _even_step:  # it is ν times the untrimmed problem under R/ν
        penalty = problem.penalty and replace(problem.penalty, lam=problem.penalty.lam / problem.nu)
        problem, scale = problem.replace(nu=1, penalty=penalty), problem.nu
    truth = outcome(problem, "auto")
    exists = isinstance(truth, np.ndarray)
    try:
        found = dre.solve_model(model)
    except dre.NotCertifiedError:
        return False, False, exists, False
    except (dre.UnboundedError, dre.InfeasibleError):
        return not exists, exists, exists, False
    value = scale * problem.objective(truth) if exists else np.nan
    right = abs(abs(found.value) - abs(value)) <= 1e-5 * (1 + abs(value))
    return right, not right, exists, exists and dre.certify(problem, found.delta).ok


def models(first=0, last=SIZE):
    header("formulation", f"right, of {last - first}", "no answer", "wrong answer", "δ passes `certify`")
    for name in FORMULATIONS:
        results = np.array(Parallel(-1)(delayed(model_outcome)(index, name) for index in range(first, last)))
        right, mistaken, exists, passed = results.sum(axis=0)
        row(
            name,
            f"{right} ({right / len(results):.1%})",
            len(results) - right - mistaken,
            mistaken,
            f"{passed} of {exists}",
        )
        print("missed", first + np.flatnonzero(results[:, 0] == 0), file=sys.stderr)


if __name__ == "__main__":
    parts = {"family": family, "models": models}
    chosen = next((parts[word] for word in sys.argv if word in parts), main)
    chosen(*(int(word) for word in sys.argv[1:] if word not in parts))
