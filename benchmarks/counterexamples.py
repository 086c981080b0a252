"""The search, on five false statements and on the built-in claims: python -m benchmarks.counterexamples"""

import time

from joblib import Parallel, delayed

from dre_cvx.claims import counterexample
from dre_cvx.claims.suite import CHECKS
from tests.claims.statements import FALSE

from .timing import header, machine, row, show


def search(claim, seed):
    start = time.perf_counter()
    found = counterexample(claim, seed=seed, progress=False)
    if found and isinstance(claim, str):
        print(found)
    return (
        found.found,
        found.found and not isinstance(claim, str) and found.tries <= claim.claim.runs + claim.claim.tries,
        len(found.problem.P) + len(found.problem.Q),
        found.applicable,
        time.perf_counter() - start,
    )


if __name__ == "__main__":
    machine()
    true = [name for name, (check, _) in CHECKS.items() if check.claim.deterministic]
    header("claim", "refuted", "within its own run", "most rows", "problems judged", "longest search")
    for claim, seeds in [*((false, 10) for false in FALSE), *((name, 1) for name in true)]:
        found, early, rows, applicable, times = zip(
            *Parallel(-1)(delayed(search)(claim, seed) for seed in range(seeds)), strict=True
        )
        name = claim if isinstance(claim, str) else claim.claim.name
        row(
            name,
            f"{sum(found)} of {seeds}",
            sum(early) if any(found) else "",
            max(rows) if any(found) else "",
            sum(applicable),
            show(max(times)),
        )
