"""A whole optimisation problem in LaTeX, with the definitions of its symbols."""

from typing import Any

import numpy as np

from ..conic import cp, nodes_of
from ..losses import KL
from ..penalties import Separable, Sum
from .trees import INSIDE, constraint, shown, tex, words

# By a side's sign: its weighted sum and its score, and the suffix, the sum and the score of its normaliser.
_SIDES = {
    1: (r"\sum_i a_i", r"\delta \cdot p_i", "", r"\sum_j b_j", r"\delta \cdot q_j"),
    -1: (r"\sum_j b_j", r"-\delta \cdot q_j", "_q", r"\sum_i a_i", r"-\delta \cdot p_i"),
}


def of_model(model: Any) -> str:
    """Its objective, and its constraints with their names and their edits."""
    unnamed, lines = list[Any](), []
    objective = tex(model.objective.expr, unnamed)
    for name, node in {**model.written, **model.constraint_dict}.items():
        text = constraint(node, unnamed) if name in model.constraint_dict else r"\text{removed}"
        note = words(name)
        if node is not model.written.get(name):
            edit = "replaced" if name in model.written else "added"
            text, note = rf"\boxed{{{text}}}", rf"{note}\text{{, {edit}}}"
        lines.append(rf"{text} \qquad [{note}]")
    for variable in nodes_of(cp.Variable, [model.objective, *model.constraints]):
        kinds = [k for k, value in variable.attributes.items() if value is not None and value is not False]
        lines += [rf"{tex(variable, [])} \text{{ has the attribute }} {words(kind)}" for kind in kinds]
    return _block(rf"\text{{{model.objective.NAME}}}", objective, lines, model.defined, unnamed)


def of_problem(problem: Any) -> str:
    """What it maximises: a term for each side, less the penalty."""
    unnamed, R, delta = list[Any](), problem.program.R, cp.Variable(len(problem.spread), name="delta")
    gain = shown(0, " + ".join(map(_trimmed_sum, problem.program.sides)))
    objective = tex(gain - shown(R.expression(delta), penalty(R)), unnamed)
    limits = [constraint(each, unnamed) for each in R.restrictions(delta)]
    return _block(r"\max_\delta", objective, limits, definitions(problem, dual=False), unnamed)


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
    terms = [form for form, strengths in zip(forms, (R.l1, R.l2), strict=True) if strengths.any()]
    return f"({' + '.join(terms)})" if len(terms) == 2 else "".join(terms) or "0"


def definitions(problem: Any, dual: bool) -> list[str]:
    """Of the symbols in its formulations. A loss shows as its own cvxpy expression, so that a user's does too."""
    program, s, R = problem.program, cp.Variable(2, name="s"), problem.terms[0]
    is_kl, lines = isinstance(program.divergence, KL), []
    for *_, q, total, score in () if dual else (_SIDES[side.sign] for side in program.sides):
        least = rf"A{q}(\delta) = \min_c \Big[{total} f^*({score} + c) - c\Big]"
        lines += [rf"N{q}(\delta) = {total} \exp({score})" if is_kl else least]
    if not is_kl:
        lines += [r"D(u \,\|\, v) = \sum_j v_j f(u_j / v_j), \text{ with the conjugate}"] * dual
        lines += [f"f^*(s) = {tex(program.divergence.expression(s), [])}"]
    if not program.trimming.is_kinked:
        lines += [rf"\psi(s) = {tex(program.trimming.expression(s), [])}"]
    values = {rule_symbol(side): side.nu if side.t0 is None else side.t0 for side in program.sides}
    if isinstance(R, Separable):
        values |= {rf"\lambda_{k}": strengths for k, strengths in [(1, R.l1), (2, R.l2)] if strengths.any()}
    numbers = [name + (_shape(x) if np.ptp(x) else f" = {np.max(x):g}") for name, x in values.items()]
    return [*lines, r",\ ".join([f"P{_shape(program.P)}", f"Q{_shape(program.Q)}", *numbers])]


def _trimmed_sum(side: Any) -> str:
    total, score, q, *_ = _SIDES[side.sign]
    rule, normaliser = rule_symbol(side), r"\log N" if isinstance(side.divergence, KL) else "A"
    z = rf"{score} - {normaliser}{q}(\delta)"
    if not side.trims:
        return f"{total} ({z})"
    if side.t0 is not None:
        return rf"{total} \min({z} - {rule}, 0)" if side.is_kinked else rf"{total} \psi({z} - {rule})"
    if side.is_kinked:
        a, i = ("a", "i") if side.sign > 0 else ("b", "j")
        return rf"\min_{{0 \le w \le {a},\ \sum w = {rule}}} \Big[\sum_{i} w_{i} ({z})\Big]"
    return rf"\max_t \Big[{total} \psi({z} - t) + {rule} t\Big]"


def _block(goal: str, objective: str, constraints: list[str], defined: Any, unnamed: list[Any]) -> str:
    shapes = [rf"C_{{{k + 1}}}{_shape(array)}" for k, array in enumerate(unnamed)]
    lines = [rf"{goal} \quad & {objective}"]
    for heading, group in [("subject to", constraints), ("where", [*defined, r",\ ".join(shapes)])]:
        headings = [rf"\text{{{heading}}} \quad", *[""] * len(group)]
        lines += [f"{start} & {line}" for start, line in zip(headings, filter(None, group), strict=False)]
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"


def _shape(array: Any) -> str:
    return r" \in \mathbb{R}^{" + r" \times ".join(map(str, array.shape)) + "}"
