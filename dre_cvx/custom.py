"""Users' own penalty and constraints: cvxpy expressions for the solvers, plain functions for the oracle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .samples import Array

Probe = Callable[[Array], tuple[Array, Array]]
"""A convex function as a black box: δ ↦ (its m values, an m×d matrix of subgradients)."""


@dataclass(frozen=True)
class Custom:
    """The two hooks. Each takes δ, a cvxpy expression in the user's units."""

    penalty: Callable[[Any], Any] | None
    constraints: Callable[[Any], Any] | None

    def expression(self, delta: Any) -> Any:
        """The penalty term, checked to be a convex scalar."""
        import cvxpy as cp

        term = cp.Constant(0.0) if self.penalty is None else self.penalty(delta)
        if not isinstance(term, cp.Expression) or term.size != 1:
            raise ValueError(f"penalty must return one scalar cvxpy expression of δ, not {term!r}.")
        if not term.is_convex():
            raise ValueError(f"penalty must be convex by cvxpy's rules, but {term} is {term.curvature}.")
        return term

    def restrictions(self, delta: Any) -> list[Any]:
        """The constraints, checked to be convex."""
        import cvxpy as cp

        given = [] if self.constraints is None else self.constraints(delta)
        constraints = list(given) if isinstance(given, list | tuple) else [given]
        for constraint in constraints:
            if not isinstance(constraint, cp.Constraint):
                raise ValueError(f"constraints must return cvxpy constraints on δ, not {constraint!r}.")
            if not constraint.is_dcp():
                raise ValueError(f"constraints must be convex by cvxpy's rules, but {constraint} is not.")
        return constraints

    def check(self, width: int) -> None:
        """Call both hooks once, so that a mistake in one shows when the problem is built."""
        import cvxpy as cp

        delta = cp.Variable(width, name="delta")
        self.expression(delta)
        self.restrictions(delta)

    def value(self, delta: Array) -> float:
        """The penalty at δ; NaN if it depends on variables of its own."""
        import cvxpy as cp

        term = self.expression(cp.Constant(delta))
        return np.nan if term.variables() else float(np.sum(term.value))

    def probes(self, width: int) -> tuple[list[Probe], list[Probe]]:
        """The penalty's summands, and functions that the constraints keep at or below 0.

        This, or a probe, raises ``NotImplementedError`` with the name of a term that it cannot evaluate.
        """
        import cvxpy as cp

        delta = cp.Variable(width, name="delta")
        penalty = self.expression(delta)
        summands = penalty.args if isinstance(penalty, cp.atoms.affine.add_expr.AddExpression) else [penalty]
        limits = []
        for constraint in self.restrictions(delta):
            if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
                raise NotImplementedError(f"the {type(constraint).__name__} constraint {constraint}")
            limits.append(constraint.expr)
            if isinstance(constraint, cp.constraints.Equality):
                limits.append(-constraint.expr)
        return [_probe(term, delta) for term in summands], [_probe(term, delta) for term in limits]


def _probe(term: Any, delta: Any) -> Probe:
    if any(variable is not delta for variable in term.variables()):
        raise NotImplementedError(f"{term}, which has variables other than δ")

    def evaluate(point: Array) -> tuple[Array, Array]:
        delta.value = point
        try:
            with np.errstate(all="ignore"):
                values = np.ravel(term.value, order="F").astype(float)
                slopes = term.grad.get(delta, np.zeros((delta.size, term.size)))
        except (NotImplementedError, ValueError, TypeError):
            slopes = None
        if slopes is None:
            raise NotImplementedError(f"{term}, for which cvxpy gives no subgradient here")
        slopes = slopes.toarray() if sparse.issparse(slopes) else slopes
        return values, np.reshape(slopes, (delta.size, term.size)).T

    return evaluate
