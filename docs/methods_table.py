"""Print the table of methods in methods.md, from what the registry says: python -m docs.methods_table"""

import cvxpy as cp

import dre_cvx as dre
from dre_cvx.methods import METHODS

PROBLEMS = {
    dre.TrimmedProblem: [0.85],
    dre.ThresholdProblem: [0.8],
    dre.SymmetricProblem: [0.8],
    dre.TwoSidedProblem: [0.85, 0.9],
}
PENALTIES = {
    "none": {},
    "L1": {"penalty": dre.L1(0.05)},
    "L2": {"penalty": dre.L2(0.05)},
    "ElasticNet": {"penalty": dre.ElasticNet(0.05)},
    "GroupL1": {"penalty": dre.GroupL1(0.1, [[0, 1], [2, 3]])},
    "your penalty": {"penalty": lambda delta: 0.05 * cp.tv(delta)},
    "your constraints": {"constraints": lambda delta: [cp.norm(delta) <= 0.5]},
}


def cells(X_p, X_q):
    """Each method, penalty's name and problem, on samples of four columns."""
    for method in METHODS:
        for name, terms in PENALTIES.items():
            yield method, name, [build(X_p, X_q, *levels, **terms) for build, levels in PROBLEMS.items()]


def table():
    rows = {method.name: [] for method in METHODS}
    for method, _, problems in cells([[0, 1, 2, 3]] * 9, [[1, 2, 3, 4]] * 9):
        taken = [type(problem).__name__ for problem in problems if method.takes(problem.program)]
        text = "all four" if len(taken) == len(problems) else ", ".join(taken) or "no"
        rows[method.name].append(text + " ≈" * bool(taken and not method.exact))
    lines = [["`method=`", *PENALTIES], ["---"] * (len(PENALTIES) + 1)]
    lines += [[f'`"{name}"`', *row] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table())
