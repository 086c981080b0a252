"""`dre-cvx demo`: four mistyped values in a real table, and three ways to the same certified answer."""

import numpy as np

from ._utils import Table, listing
from .datasets import diabetes
from .problems import TrimmedProblem
from .solving import certified, solve


def demo() -> None:
    data = diabetes(corrupted=4)
    problem = TrimmedProblem(data.X_p, data.X_q, nu=data.nu)
    print(
        f"Diabetes: the {len(data.X_p)} patients who progressed most (numerator) over the other {len(data.X_q)}.\n"
        f"Rows {listing(np.flatnonzero(data.outliers))} have their body mass index multiplied by 10.\n"
    )
    solutions = {method: solve(problem, method) for method in ("primal", "dual", "alternation", "structured")}
    fits = {"untrimmed, ν = 1": certified(problem.replace(nu=1))}
    fits |= {f"{method}, ν = {data.nu:.3f}": solution for method, solution in solutions.items()}
    rows = [["clean data, ν = 1", *(f"{value:.3f}" for value in data.delta), "", ""]]
    for name, fit in fits.items():
        trimmed = listing(np.flatnonzero(fit.trimmed)) or "none"
        rows.append([name, *(f"{value:.3f}" for value in fit.delta), trimmed, fit.certificate.verdict])
    print(Table(["fit", "δ age", "δ bmi", "δ bp", "trimmed rows", "oracle"], rows).text())
    print(f"\n{solutions['alternation'].history}\n\n{solutions['alternation'].certificate}")
