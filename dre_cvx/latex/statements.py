"""A whole optimisation problem in LaTeX, with the definitions of its symbols."""

from typing import Any

import numpy as np

from ..conic import cp, nodes_of
from ..losses import KL
from ..penalties import Separable, Sum
from .trees import PART, constraint, label, shown, tex, words

_LETTERS = [("a", "z_i", "i", ""), ("b", "y_j", "j", "_q")]  # of a side: its masses, scores, index and suffix
_SCORES = {"": r"\delta \cdot p_i", "_q": r"-\delta \cdot q_j"}
_ON_THE_DENOMINATOR = {"u", "w_q", "epsilon_q"}  # variables with an entry for each of its rows


def _block(goal: str, objective: str, constraints: list[str], defined: Any, unnamed: list[Any]) -> str:
    shapes = [rf"C_{{{k + 1}}}{_shape(array)}" for k, array in enumerate(unnamed)]
    lines = [rf"{goal} \quad & {objective}"]
    for heading, group in [("subject to", constraints), ("where", [*defined, r",\ ".join(shapes)])]:
        headings = [rf"\text{{{heading}}} \quad", *[""] * len(group)]
        lines += [f"{start} & {line}" for start, line in zip(headings, filter(None, group), strict=False)]
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines).replace(PART, "") + "\n\\end{aligned}$$"


def of_model(model: Any, abreast: int) -> str:
    """Its objective, with so many terms `abreast`, and its constraints with their names and their edits."""
    unnamed, lines = list[Any](), []
    objective = tex(model.objective.expr, unnamed, abreast)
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
    """What it maximises, side by side."""
    terms, scores, unnamed, R = [], [], list[Any](), problem.program.R
    A = r"\log N" if isinstance(problem.divergence, KL) else "A"
    for side, (a, z, i, q) in zip(problem.program.sides, _LETTERS, strict=False):
        total, rule = rf"\sum_{i} {a}_{i}", rule_symbol(side)
        if not side.trims:
            terms += [f"{total} {z}"]
        elif side.t0 is not None:
            terms += [rf"{total} \min({z} - {rule}, 0)" if side.is_kinked else rf"{total} \psi({z} - {rule})"]
        elif side.is_kinked:
            terms += [rf"\min_{{0 \le w \le {a},\ \sum w = {rule}}} \Big[\sum_{i} w_{i} {z}\Big]"]
        else:
            terms += [rf"\max_t \Big[{total} \psi({z} - t) + {rule} t\Big]"]
        scores += [rf"{z} = {_SCORES[q]} - {A}{q}(\delta)"]
    gain, delta = " + ".join(terms), cp.Variable(len(problem.spread), name="delta")
    if cost := penalty(R):
        objective = gain + f" - {cost}" * (cost != "0")
    else:
        objective = tex(shown(0, gain) - R.expression(delta), unnamed)
    limits = [constraint(each, unnamed) for each in R.restrictions(delta)]
    defined = [r",\quad ".join(scores), *definitions(problem, dual=False)]
    return _block(r"\max_\delta", objective, limits, defined, unnamed)


def rule_symbol(side: Any) -> str:
    """Its ν or its t0."""
    nu, t0 = (r"\nu#", "t_0#") if side.sign > 0 else (r"\nu_q#", "t_{0,q}#")
    return nu if side.t0 is None else t0


def penalty(R: Any) -> str:
    """A built-in R(δ) as one term; empty for any other."""
    R = R.parts[0] if isinstance(R, Sum) else R  # the other part has only constraints
    if not isinstance(R, Separable):
        return ""
    (one, two), terms = _strengths(R), []
    if R.blocks:
        terms += [rf"\sum_g \|({one} \circ \delta#)_g\|_2"]
    elif R.l1.any():
        terms += [rf"\|{one} \circ \delta#\|_1" if np.ptp(R.l1) else rf"{one} \|\delta#\|_1"]
    if R.l2.any():
        terms += [rf"\|\sqrt{{{two}}} \circ \delta#\|_2^2" if np.ptp(R.l2) else rf"{two} \|\delta#\|_2^2"]
    return f"({' + '.join(terms)})" if len(terms) == 2 else "".join(terms) or "0"


def definitions(problem: Any, dual: bool) -> list[str]:
    """Of the symbols in its formulations. A loss shows as its own cvxpy expression, so that a user's does too."""
    program, s, R = problem.program, cp.Variable(2, name="s"), problem.terms[0]
    is_kl, lines = isinstance(program.divergence, KL), []
    for q in () if dual else ("", "_q")[: len(program.sides)]:
        total = r"\sum_i a_i#" if q else r"\sum_j b_j#"
        score = r"-\delta# \cdot p_i#" if q else r"\delta# \cdot q_j#"
        least = rf"A{q}#(\delta#) = \min_c \Big[{total} {{f^*}}#({score} + c) - c\Big]"
        lines += [rf"N{q}#(\delta#) = {total} \exp({score})" if is_kl else least]
    if not is_kl:
        lines += [r"D#(u \,\|\, v) = \sum_j v_j f#(u_j / v_j), \text{ with the conjugate}"] * dual
        lines += [f"{{f^*}}#(s) = {tex(program.divergence.expression(s), [])}"]
    if not program.trimming.is_kinked:
        lines += [rf"\psi#(s) = {tex(program.trimming.expression(s), [])}"]
    given = [f"P#{_shape(program.P)}", f"Q#{_shape(program.Q)}"]
    given += [f"{rule_symbol(each)} = {each.nu if each.t0 is None else each.t0:g}" for each in program.sides]
    for name, values in zip(_strengths(R), (R.l1, R.l2), strict=True) if isinstance(R, Separable) else ():
        given += [name + (_shape(values) if np.ptp(values) else f" = {values[0]:.4g}")] * bool(values.any())
    return [*lines, r",\ ".join(given)]


def name_constants(tree: Any, problem: Any) -> None:
    """Label each array in the tree that is one of the problem's. Where a and b are alike, the variables tell which."""
    P, Q, R = np.asarray(problem.P), np.asarray(problem.Q), problem.program.R
    masses = [("a#", problem.a), ("b#", problem.b)]
    is_b = any(variable.name() in _ON_THE_DENOMINATOR for variable in tree.variables())
    known = [("P#", P), ("Q#", Q), (r"{P#}^\top", P.T), (r"{Q#}^\top", Q.T), *masses[:: -1 if is_b else 1]]
    if isinstance(R, Separable):
        known += [(_strengths(R)[0], R.l1), (rf"2\sqrt{{{_strengths(R)[1]}}}", 2 * np.sqrt(R.l2))]
    for node in nodes_of(cp.Constant, tree):
        if "tex" not in vars(node) and node.ndim and isinstance(node.value, np.ndarray) and node.value.any():
            alike = [(name, array) for name, array in known if array.shape == node.shape]
            names = [name for name, array in alike if np.array_equal(node.value, array)]
            names += [f"-{name}" for name, array in alike if np.array_equal(node.value, -array)]
            if names:
                label(node, names[0])


def _strengths(R: Separable) -> tuple[str, str]:
    return (r"\lambda_1#", r"\lambda_2#") if R.l1.any() and R.l2.any() else (r"\lambda#", r"\lambda#")


def _shape(array: Any) -> str:
    return r" \in \mathbb{R}^{" + r" \times ".join(map(str, array.shape)) + "}"
