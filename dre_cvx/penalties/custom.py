"""Users' own penalty and constraints, and their sum with a built-in penalty."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._utils import Array, Frozen
from ..conic import ConicForm, conic_form, cp
from .protocol import Penalty
from .separable import Separable
from .snapshot import Snapshot

Hook = Callable[[Any], Any]


@dataclass(frozen=True)
class Custom(Frozen, Penalty):
    """The two hooks. Each takes δ, a cvxpy expression in the user's units."""

    penalty: Hook | None
    constraints: Hook | None

    def expression(self, delta: Any) -> Any:
        return cp.Constant(0.0) if self.penalty is None else self.penalty(delta)

    def restrictions(self, delta: Any) -> Any:
        return [] if self.constraints is None else self.constraints(delta)


@dataclass(frozen=True)
class Sum(Frozen, Penalty):
    """Two penalties at once."""

    parts: tuple[Penalty, Penalty]

    def expression(self, delta: Any) -> Any:
        return sum(part.expression(delta) for part in self.parts)

    def restrictions(self, delta: Any) -> list[Any]:
        return [constraint for part in self.parts for constraint in part.restrictions(delta)]

    @cached_property
    def form(self) -> ConicForm | None:
        """Of both parts, for a sum whose second part is a `Snapshot`."""
        return conic_form(self, cast(Snapshot, self.parts[1]).width)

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


def fixed_penalty(penalty: Any, features: Mapping[str, str]) -> Penalty:
    """What a problem's `penalty` stands for: built in, or a `Snapshot`. A mistake in it shows here."""
    if penalty is None:
        return Separable(np.zeros(len(features)), np.zeros(len(features)))
    if isinstance(penalty, type) or not (callable(penalty) or isinstance(penalty, Penalty)):
        raise ValueError(
            "penalty takes None, dre.L1(λ), dre.L2(λ), dre.ElasticNet(λ), dre.GroupL1(λ), a dre.Penalty or a "
            f"function from δ to a cvxpy expression, not {penalty!r}."
        )
    R = penalty.for_features(features) if isinstance(penalty, Penalty) else Custom(penalty, None)
    is_fixed = type(R) in (Separable, Snapshot)  # a subclass's mathematics may not be the oracle's
    return R if is_fixed else Snapshot.of(R, len(features))


def fixed_constraints(constraints: Any, width: int) -> Snapshot | None:
    """Likewise for a problem's `constraints`."""
    if not (constraints is None or callable(constraints)):
        raise ValueError("constraints takes a function of δ, such as `lambda delta: [delta >= 0]`.")
    return None if constraints is None else Snapshot.of(Custom(None, constraints), width)


def following(R: Any) -> Any:
    """A problem's R with the user's own parameters and variables in it."""
    if type(R) is Sum:
        return Sum((following(R.parts[0]), following(R.parts[1])))
    return R.following() if type(R) is Snapshot else R


def split(R: Any, width: int) -> tuple[Separable, Snapshot | Sum | None]:
    """A problem's R as a built-in part, and the terms that are known only by their conic `form`."""
    if type(R) is Separable:
        return R, None
    if type(R) is Sum and type(R.parts[0]) is Separable and not R.parts[0].blocks:
        return R.parts[0], cast(Snapshot, R.parts[1])
    return Separable(np.zeros(width), np.zeros(width)), R
