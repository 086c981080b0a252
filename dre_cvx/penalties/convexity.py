"""Checks of users' cvxpy terms, whose errors show the term at fault."""

from textwrap import shorten
from typing import Any

from ..conic import cp, nodes_of

_DISCRETE = ("boolean", "integer")


def checked_terms(term: Any, given: Any) -> list[Any]:
    """A convex scalar, and then the convex constraints, from one or several."""
    if not isinstance(term, cp.Expression) or term.size != 1:
        raise ValueError(f"penalty must return one scalar cvxpy expression of δ, not {_outline(term)}.")
    if not term.is_convex():
        raise ValueError(f"penalty must be convex by cvxpy's rules, but {_culprit(term)} is not.")
    constraints = list(given) if isinstance(given, list | tuple) else [given]
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise ValueError(f"constraints must return cvxpy constraints on δ, not {_outline(constraint)}.")
        if not constraint.is_dcp():
            raise ValueError(f"constraints must be convex by cvxpy's rules; {_outline(constraint)} is not.")
    require_continuous([term, constraints])
    return [term, *constraints]


def integer_terms(trees: Any) -> list[str]:
    """Their names. cvxpy's rules pass them as convex, and its cones would relax them without a word."""
    variables = nodes_of(cp.Variable, trees)
    found = [f"the {kind} variable {v}" for v in variables for kind in _DISCRETE if v.attributes[kind]]
    return found + [f"the integer constraint {_outline(c)}" for c in nodes_of(cp.FiniteSet, trees)]


def require_continuous(trees: Any) -> None:
    if found := integer_terms(trees):
        remedy = "Relax it to an interval, or solve for each value."
        raise ValueError(f"Every term must be convex, but {found[0]} is not. {remedy}")


def require_values(trees: Any) -> None:
    if unset := [parameter.name() for parameter in nodes_of(cp.Parameter, trees) if parameter.value is None]:
        raise ValueError(f"The cvxpy parameter {unset[0]} needs a value first.")


def _culprit(term: Any) -> str:
    """The first summand that is not convex."""
    summands = term.args if type(term).__name__ == "AddExpression" else [term]
    return _outline(next(summand for summand in summands if not summand.is_convex()))


def _outline(term: Any) -> str:
    """A term as cvxpy prints it, with each array of numbers replaced by its shape."""
    text = str(term)
    for constant in term.constants() if hasattr(term, "constants") else []:
        if constant.size > 1:
            text = text.replace(str(constant), f"<{'×'.join(map(str, constant.shape))} array>")
    return shorten(text, 200)
