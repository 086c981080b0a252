"""A whole optimisation problem in LaTeX, with the definitions of its symbols."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ..conic import cp, nodes_of
from ..losses import KL
from ..penalties import Separable, Sum
from .trees import INSIDE, label, numbered, shown, tex, words

# By a side's sign: its weighted sum and its score, and the suffix, the sum and the score of its normaliser.
_SIDES = {
    1: (r"\sum_i a_i", r"\delta \cdot p_i", "", r"\sum_j b_j", r"\delta \cdot q_j"),
    -1: (r"\sum_j b_j", r"-\delta \cdot q_j", "_q", r"\sum_i a_i", r"-\delta \cdot p_i"),
}


def of_model(model: Any) -> str:
    """Its objective, and its constraints with their names and their edits."""
    name_constants(model)
    lines = []
    for name, node in {**model.written, **model.constraint_dict}.items():
        text, note = tex(node) if name in model.constraint_dict else r"\text{removed}", words(name)
        if node is not model.written.get(name):
            edit = "replaced" if name in model.written else "added"
            text, note = rf"\boxed{{{text}}}", rf"{note}\text{{, {edit}}}"
        lines.append(rf"{text} \qquad [{note}]")
    for variable in nodes_of(cp.Variable, [model.objective, *model.constraints]):
        kinds = [k for k, value in variable.attributes.items() if value is not None and value is not False]
        lines += [rf"{tex(variable)} \text{{ has the attribute }} {words(kind)}" for kind in kinds]
    return _block(rf"\text{{{model.objective.NAME}}}", model.objective.expr, lines, model.defined)


def name_constants(model: Any) -> None:
    """The problem's arrays keep their symbols in a user's edits. Where a and b are alike, u stands beside b."""
    for tree in [model.objective, *model.constraints] if (problem := model.problem) else []:
        P, Q, masses = problem.P, problem.Q, [("a", problem.a), ("b", problem.b)]
        known = masses[::-1] if "u" in [variable.name() for variable in tree.variables()] else masses
        if not problem.program.is_sparse:
            known += [("P", P), ("Q", Q), (r"P^\top", P.T), (r"Q^\top", Q.T)]
        for node, (name, array) in product(nodes_of(cp.Constant, tree), known):
            if "tex" not in vars(node) and np.array_equal(node.value, array):
                label(node, name)


def of_problem(problem: Any) -> str:
    """What it maximises: a term for each side, less the penalty."""
    R, delta = problem.program.R, cp.Variable(len(problem.spread), name="delta")
    gain = shown(0, " + ".join(map(_trimmed_sum, problem.program.sides)))
    objective, limits = gain - shown(R.expression(delta), penalty(R)), R.restrictions(delta)
    return _block(r"\max_\delta", objective, [*map(tex, limits)], definitions(problem.program, dual=False))


def rule_symbol(side: Any) -> str:
    """Its ν or its t0."""
    nu, t0 = (r"\nu", "t_0") if side.sign > 0 else (r"\nu_q", "t_{0,q}")
    return nu if side.t0 is None else t0


def penalty(R: Any, dual: bool = False) -> str:
    """The label of R(δ) or, in a dual, of its subgradient. One that is not built in shows its own tree."""
    R = R.parts[0] if isinstance(R, Sum) else R  # the other part has only constraints
    if not isinstance(R, Separable):
        return INSIDE
    lasso = r"\sum_g \|(\lambda_1 \circ \delta)_g\|_2" if R.blocks else r"\|\lambda_1 \circ \delta\|_1"
    ridge = r"\|\sqrt{\lambda_2} \circ \delta\|_2^2" if np.ptp(R.l2) else r"\lambda_2 \|\delta\|_2^2"
    forms = (r"\lambda_1 \circ s", r"2\sqrt{\lambda_2} \circ v") if dual else (lasso, ridge)
    return " + ".join(form for form, lam in zip(forms, (R.l1, R.l2), strict=True) if lam.any()) or "0"


def definitions(program: Any, dual: bool) -> list[str]:
    """Of the symbols in its formulations. A loss shows as its own cvxpy expression, so that a user's does too."""
    s, is_kl, lines = cp.Variable(2, name="s"), isinstance(program.divergence, KL), []
    for *_, q, total, score in () if dual else (_SIDES[side.sign] for side in program.sides):
        least = rf"A{q}(\delta) = \min_c \Big[{total} f^*({score} + c) - c\Big]"
        lines += [rf"N{q}(\delta) = {total} \exp({score})" if is_kl else least]
    if not is_kl:
        lines += [r"D(u \,\|\, v) = \sum_j v_j f(u_j / v_j), \text{ with the conjugate}"] * dual
        lines += [f"f^*(s) = {tex(program.divergence.expression(s))}"]
    if not program.trimming.is_kinked:
        lines += [rf"\psi(s) = {tex(program.trimming.expression(s))}"]
    return lines


def _trimmed_sum(side: Any) -> str:
    """Under a share it is (8), with its slacks written as hinges."""
    total, score, q, *_ = _SIDES[side.sign]
    rule, normaliser = rule_symbol(side), r"\log N" if isinstance(side.divergence, KL) else "A"
    z, psi = rf"{score} - {normaliser}{q}(\delta)", r"\min(0, " if side.is_kinked else r"\psi("
    if not side.trims:
        return f"{total} ({z})"
    if side.t0 is None:
        return rf"\max_t \Big[{total} {psi}{z} - t) + {rule} t\Big]"
    return f"{total} {psi}{z} - {rule})"


def _block(goal: str, objective: Any, constraints: list[str], defined: Sequence[str]) -> str:
    lines = [rf"{goal} \quad & {tex(objective)}"]
    for heading, group in [(r"\text{subject to} \quad", constraints), (r"\text{where} \quad", defined)]:
        lines += [f"{'' if k else heading} & {line}" for k, line in enumerate(group)]
    return "$$\\begin{aligned}\n" + numbered(" \\\\\n".join(lines)) + "\n\\end{aligned}$$"
