"""Which far rows each problem resists: python -m benchmarks.two_sides"""

import warnings

import numpy as np

import dre_cvx as dre

from .timing import header, row

N, FAR, RUNS = 2000, 100, 50
DIRT = {  # where the far rows of the numerator and of the denominator are
    "none": (None, None),
    "numerator, high": (10, None),
    "denominator, low": (None, -10),
    "both of those": (10, -10),
    "numerator, low": (-10, None),
    "denominator, high": (None, 10),
}


def estimates(places, rng):
    """δ* = 1. The shares are the true ones."""
    p, q = rng.normal(0.5, size=N), rng.normal(-0.5, size=N)
    for sample, place in zip((p, q), places, strict=True):
        sample[:FAR] += place or 0
    nu_p, nu_q = (1 - FAR / N * (place is not None) for place in places)
    problems = [
        dre.SymmetricProblem(p, q, None),
        dre.TrimmedProblem(p, q, nu_p),
        dre.TwoSidedProblem(p, q, nu_p, nu_q),
        dre.SymmetricProblem(p, q, 3.0),
    ]
    return [dre.solve(problem).delta[0] for problem in problems]


if __name__ == "__main__":
    warnings.simplefilter("ignore", dre.DataWarning)
    header(
        "far rows", "untrimmed (13)", "`TrimmedProblem`", "`TwoSidedProblem`", "`SymmetricProblem`, t0 = 3"
    )
    for name, places in DIRT.items():
        found = np.array([estimates(places, np.random.default_rng(seed)) for seed in range(RUNS)])
        row(
            name,
            *(
                f"{mean:.2f} ± {sd:.2f}"
                for mean, sd in zip(found.mean(axis=0), found.std(axis=0), strict=True)
            ),
        )
