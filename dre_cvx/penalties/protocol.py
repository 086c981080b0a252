"""What every penalty can do."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._utils import Array
from ..conic import Status, clarabel_to, cp, keep_apart


@runtime_checkable
class Penalty(Protocol):
    """A convex R(δ), which is infinite outside its constraints. Subclass it, and write `expression`.

    That is enough for the methods "structured", "primal" and "alternation", and for a certificate. A penalty that
    also has ``conjugate()`` gets "dual", and one with ``prox(delta, rates)`` gets "subgradient". Constraints go in
    `restrictions`, and what depends on the features' names in `for_features`.

    Examples
    --------
    >>> import cvxpy as cp, dre_cvx as dre
    >>> class Quartic(dre.Penalty):
    ...     def expression(self, delta):
    ...         return cp.sum(delta**4) / 16
    >>> dre.fit([3.0], [1.0], nu=1, penalty=Quartic()).delta.round(4)  # maximises 2δ − δ⁴/16
    array([2.])
    """

    @abstractmethod
    def expression(self, delta: Any) -> Any:
        """R(δ) as a convex scalar, for a cvxpy expression δ in the features' units."""

    def restrictions(self, delta: Any) -> list[Any]:
        """The cvxpy constraints on δ; none by default."""
        return []

    def value(self, delta: Array) -> float:
        """R at a vector of numbers. Variables of its own are minimised over; the constraints count only for them."""
        term = self.expression(cp.Constant(delta))
        if not term.variables() and term.value is not None:
            return float(np.sum(term.value))
        own = [constraint for constraint in self.restrictions(cp.Constant(delta)) if constraint.variables()]
        keep_apart(least := cp.Problem(cp.Minimize(term), own))
        status = clarabel_to(1e-11, tol_feas=1e-8, ignore_dpp=True).run(least)
        return np.nan if status is Status.FAILED else float(least.value)

    def for_features(self, features: Mapping[str, str]) -> "Penalty":
        """This penalty for the `features`: their names, in order, and the column that each comes from.

        A problem calls it once, and uses what it returns.
        """
        return self
