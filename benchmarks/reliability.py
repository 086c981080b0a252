"""Every method on the corpus of awkward problems: python -m benchmarks.reliability [family | models] [FIRST LAST]"""

import sys
import time

import numpy as np
from joblib import Parallel, delayed

import dre_cvx as dre
from tests.methods.corpus import (
    FAMILY,
    FORMULATIONS,
    METHODS,
    SIZE,
    awkward_problem,
    awkward_relative,
    model_outcome,
    outcome,
    wrong,
)

from .handwritten import criterion_8
from .timing import header, machine, row, show

PEERS = ("ECOS", "CLARABEL")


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
