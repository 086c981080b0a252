"""A whole optimisation problem in LaTeX, with the definitions of its symbols."""

from typing import Any

import numpy as np

from ..conic import cp, nodes_of
from ..losses import KL
from ..penalties import Separable
from .trees import PART, constraint, label, shown, tex

_ON_THE_DENOMINATOR = {"u", "w_q", "epsilon_q"}  # variables with an entry for each of its rows


def statement(
    goal: str, objective: str, constraints: list[str], defined: list[str], unnamed: list[Any]
) -> str:
    """One aligned block."""
    shapes = [rf"C_{{{k + 1}}}{_shape(array)}" for k, array in enumerate(unnamed)]
    lines = [rf"{goal} \quad & {objective}"]
    for heading, group in [("subject to", constraints), ("where", [*defined, r",\ ".join(shapes)])]:
        headings = [rf"\text{{{heading}}} \quad", *[""] * len(group)]
        lines += [f"{start} & {line}" for start, line in zip(headings, filter(None, group), strict=False)]
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines).replace(PART, "") + "\n\\end{aligned}$$"


def criterion(problem: Any) -> str:
    """What a problem maximises, side by side."""
    terms, scores, limits, unnamed, R = [], [], [], list[Any](), problem.program.R
    A = r"\log N" if isinstance(problem.divergence, KL) else "A"
    for side, (a, z, i, q) in zip(
        problem.program.sides, [("a", "z", "i", ""), ("b", "y", "j", "_q")], strict=False
    ):
        total, nu, t0 = rf"\sum_{i} {a}_{i}", rf"\nu{q}", "t_{0,q}" if q else "t_0"
        if not side.trims:
            terms += [f"{total} {z}_{i}"]
        elif side.t0 is not None:
            hinge = rf"\min({z}_{i} - {t0}, 0)" if side.is_kinked else rf"\psi({z}_{i} - {t0})"
            terms += [f"{total} {hinge}"]
        elif side.is_kinked:
            terms += [
                rf"\min_{{0 \le w \le {a},\ \mathbf{{1}}^\top w = {nu}}} \Big[\sum_{i} w_{i} {z}_{i}\Big]"
            ]
        else:
            terms += [rf"\max_t \Big[{total} \psi({z}_{i} - t) + {nu} t\Big]"]
        scores += [
            rf"y_j = -\delta^\top q_j - {A}_q(\delta)" if q else rf"z_i = \delta^\top p_i - {A}(\delta)"
        ]
    if cost := penalty(R):
        objective = " + ".join(terms) + f" - {cost}" * (cost != "0")
    else:
        delta = cp.Variable(len(problem.spread), name="delta")
        objective, limits = (
            tex(shown(0, " + ".join(terms)) - R.expression(delta), unnamed),
            R.restrictions(delta),
        )
    defined = [r",\quad ".join(scores), *definitions(problem, dual=False)]
    return statement(r"\max_\delta", objective, [constraint(c, unnamed) for c in limits], defined, unnamed)


def penalty(R: Any) -> str:
    """A built-in R(δ) as one term; empty for any other."""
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
    program, s, lines = problem.program, cp.Variable(2, name="s"), []
    is_kl, sides = isinstance(program.divergence, KL), list(zip(program.sides, ("", "_q"), strict=False))
    for _, q in () if dual else sides:
        total, score = (
            (r"\sum_i a_i#", r"-\delta# \cdot p_i#") if q else (r"\sum_j b_j#", r"\delta# \cdot q_j#")
        )
        least = rf"A{q}#(\delta#) = \min_c \Big[{total} {{f^*}}#({score} + c) - c\Big]"
        lines += [rf"N{q}#(\delta#) = {total} \exp({score})" if is_kl else least]
    if not is_kl:
        lines += [r"D#(u \,\|\, v) = \sum_j v_j f#(u_j / v_j)"] * dual
        lines += [
            rf"{{f^*}}#(s) = {tex(program.divergence.expression(s), [])}, \text{{ the conjugate of }} f#"
        ]
    if not program.trimming.is_kinked:
        lines += [rf"\psi#(s) = {tex(program.trimming.expression(s), [])}"]
    numbers = {rf"\nu{q}": side.nu for side, q in sides if side.t0 is None}
    numbers |= {"t_{0,q}" if q else "t_0": side.t0 for side, q in sides if side.t0 is not None}
    given = [f"{name}# = {value:.4g}" for name, value in numbers.items()]
    if isinstance(R := program.R, Separable):
        pairs = [
            (name, values) for name, values in zip(_strengths(R), (R.l1, R.l2), strict=True) if values.any()
        ]
        given += [
            name + (_shape(values) if np.ptp(values) else f" = {values[0]:.4g}") for name, values in pairs
        ]
    return [*lines, r",\ ".join([f"P#{_shape(program.P)}", f"Q#{_shape(program.Q)}", *given])]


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
