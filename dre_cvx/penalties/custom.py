"""Users' own penalty and constraints, and their sum with a built-in penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Array
from .protocol import Penalty
from .separable import Separable

Hook = Callable[[Any], Any]


@dataclass(frozen=True)
class Custom(Penalty):
    """The two hooks. Each takes δ, a cvxpy expression in the user's units."""

    penalty: Hook | None
    constraints: Hook | None

    def expression(self, delta: Any) -> Any:
        """The penalty term, checked to be a convex scalar."""
        import cvxpy as cp

        term = cp.Constant(0.0) if self.penalty is None else self.penalty(delta)
        if not isinstance(term, cp.Expression) or term.size != 1:
            raise ValueError(f"penalty must return one scalar cvxpy expression of δ, not {_outline(term)}.")
        if not term.is_convex():
            raise ValueError(f"penalty must be convex by cvxpy's rules, but {_culprit(term)} is not.")
        return term

    def restrictions(self, delta: Any) -> list[Any]:
        """The constraints, checked to be convex."""
        import cvxpy as cp

        given = [] if self.constraints is None else self.constraints(delta)
        constraints = list(given) if isinstance(given, list | tuple) else [given]
        for constraint in constraints:
            if not isinstance(constraint, cp.Constraint):
                raise ValueError(
                    f"constraints must return cvxpy constraints on δ, not {_outline(constraint)}."
                )
            if not constraint.is_dcp():
                raise ValueError(
                    f"constraints must be convex by cvxpy's rules, but {_outline(constraint)} is not."
                )
        return constraints


@dataclass(frozen=True)
class Sum(Penalty):
    """Two penalties at once."""

    parts: tuple[Penalty, Penalty]

    def expression(self, delta: Any) -> Any:
        return sum(part.expression(delta) for part in self.parts)

    def restrictions(self, delta: Any) -> list[Any]:
        return [constraint for part in self.parts for constraint in part.restrictions(delta)]

    def value(self, delta: Array) -> float:
        return sum(part.value(delta) for part in self.parts)

    @property
    def stiffness(self) -> Array:
        first, second = (getattr(part, "stiffness", 0.0) for part in self.parts)
        return np.maximum(first, second)


@dataclass(frozen=True, eq=False)
class Rescaled(Penalty):
    """Any penalty, on β = scale·δ. `original` still sees δ in the user's units."""

    original: Any
    scale: Array

    def expression(self, beta: Any) -> Any:
        return self.original.expression(sparse.diags_array(1 / self.scale) @ beta)

    def restrictions(self, beta: Any) -> list[Any]:
        return self.original.restrictions(sparse.diags_array(1 / self.scale) @ beta)

    def value(self, beta: Array) -> float:
        return self.original.value(beta / self.scale)

    def conjugate(self) -> tuple[Any, Any, dict[str, Any]]:
        g, cost, domain = self.original.conjugate()
        return g / self.scale, cost, domain

    def prox(self, beta: Array, rates: Array) -> Array:
        return self.scale * self.original.prox(beta / self.scale, rates / self.scale**2)


def combined(penalty: Any, constraints: Any, names: Sequence[str]) -> Penalty:
    """The one R that a problem's two arguments stand for. A mistake in either shows here."""
    if isinstance(penalty, type) or not (
        penalty is None or callable(penalty) or isinstance(penalty, Penalty)
    ):
        raise ValueError(
            "penalty takes None, dre.L1(λ), dre.L2(λ), dre.ElasticNet(λ), a dre.Penalty or a function from δ to "
            f"a cvxpy expression, not {penalty!r}."
        )
    if not (constraints is None or callable(constraints)):
        raise ValueError("constraints takes a function of δ, such as `lambda delta: [delta >= 0]`.")
    R: Penalty
    if penalty is None:
        R = Separable(np.zeros(len(names)), np.zeros(len(names)))
    else:
        R = penalty.for_features(names) if isinstance(penalty, Penalty) else Custom(penalty, None)
    if constraints is not None:
        R = Sum((R, Custom(None, constraints)))
    if not isinstance(R, Separable):
        import cvxpy as cp

        checked, delta = Custom(R.expression, R.restrictions), cp.Variable(len(names), name="delta")
        if cp.Problem(cp.Minimize(checked.expression(delta)), checked.restrictions(delta)).is_mixed_integer():
            raise ValueError(
                "penalty and constraints must be convex, which rules out integer and boolean variables."
            )
    return R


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
