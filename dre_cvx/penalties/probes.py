"""Probes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Array
from .protocol import Penalty

Probe = Callable[[Array], tuple[Array, Array]]


def probes(self: Penalty, width: int) -> tuple[list[Probe], list[Probe]]:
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
