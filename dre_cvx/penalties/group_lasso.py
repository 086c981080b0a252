"""The group lasso: how a user states it, and its mathematics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._utils import Array, Indices, Mask, listing
from ..conic import cp
from .elastic_net import Tunable
from .separable import Separable

_ROOT_STEPS = 50


@dataclass(frozen=True, repr=False)
class GroupL1(Tunable):
    """The group lasso R(δ) = λ Σ_g ‖f_g ∘ δ_g‖₂, which sets whole groups of coefficients to exactly zero.

    Parameters
    ----------
    lam : float or "auto"
        The strength λ ≥ 0. With "auto", `fit` chooses it by cross-validation.
    groups : list of lists, optional
        Each holds features' positions in δ, or names; a source column's name stands for all of its features. A feature
        that is not listed is a group by itself. By default a group is the features of one source column, such as
        a category's levels or a spline's basis.
    factors : sequence or mapping, optional
        One for each feature, as for `L1`. A group's size does not change them; for the common weighting, give
        each feature the square root of its group's size.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=500, d=6)  # only the first two columns matter
    >>> dre.fit(data.X_p, data.X_q, 0.8, dre.GroupL1(0.1, [[0, 1], [2, 3], [4, 5]])).delta != 0
    array([ True,  True, False, False, False, False])
    """

    groups: Any = None

    _l1_share = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups is not None:
            groups = tuple(tuple(map(_member, _listed(group))) for group in _listed(self.groups))
            object.__setattr__(self, "groups", groups)
            _require_disjoint([member for group in groups for member in group])

    def unit(self, features: Mapping[str, str]) -> Separable:
        lasso, by_source = super().unit(features), dict[str, list[int]]()
        for k, source in enumerate(features.values()):
            by_source.setdefault(source, []).append(k)
        groups = list(by_source.values()) if self.groups is None else self._positions([*features], by_source)
        penalised = (np.array(group)[lasso.l1[group] > 0] for group in groups)
        blocks = tuple(block for block in penalised if len(block) > 1)
        return Grouped(lasso.l1, lasso.l2, blocks) if blocks else lasso

    def _positions(self, names: list[str], by_source: dict[str, list[int]]) -> list[list[int]]:
        known: dict[str | int, list[int]] = {key: [k] for k, name in enumerate(names) for key in (k, name)}
        known.update(by_source.items())
        if unknown := [repr(member) for group in self.groups for member in group if member not in known]:
            raise ValueError(
                f"groups holds {listing(unknown)}, but the features are {listing(names)}, at positions 0 to "
                f"{len(names) - 1}."
            )
        groups = [[k for member in group for k in known[member]] for group in self.groups]
        _require_disjoint([names[k] for group in groups for k in group])
        numbers = [member for group in self.groups for member in group if isinstance(member, int)]
        if numbers and max(numbers) < len(by_source) < len(names):
            raise ValueError(
                f"groups holds positions that could be those of the columns, {listing([*by_source])}, or of the "
                f"{len(names)} features made of them. Give names instead."
            )
        return groups


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not (np.iterable(values) and (members := list(values))):
        raise ValueError(f"groups takes non-empty lists in a list, as in [[0, 1], ['age']], not {values!r}.")
    return members


def _member(member: Any) -> str | int:
    if isinstance(member, bool) or not isinstance(member, str | Integral):
        raise ValueError(f"groups takes the features' positions or names, not {member!r}.")
    return str(member) if isinstance(member, str) else int(member)


def _require_disjoint(members: list[Any]) -> None:
    if len(set(members)) < len(members):
        raise ValueError(
            f"groups holds {max(members, key=members.count)!r} more than once, but groups may not overlap. "
            "For overlapping ones, write the penalty as a function of δ."
        )


@dataclass(frozen=True, eq=False)
class Grouped(Separable):
    """`Separable`, except that the L1 terms of each of the `blocks` join in one norm, ‖l1 ∘ δ‖₂."""

    blocks: tuple[Indices, ...] = ()

    def norms(self, values: Any) -> Array:
        norms = np.zeros(len(values))
        np.hypot.at(norms, self.labels, values)
        return norms[self.labels]

    def _kinked(self, delta: Array) -> float:
        return float(self.norms(self.l1 * delta)[self.labels == np.arange(len(delta))].sum())

    def times(self, lam: float) -> Separable:
        return super().times(lam) if lam else Separable(0 * self.l1, 0 * self.l2)

    def expression(self, delta: Any) -> Any:
        norms = [cp.norm(cp.multiply(self.l1[block], delta[block])) for block in self.blocks]
        return Separable(self.l1 * self.single, self.l2).expression(delta) + cp.sum(cp.hstack(norms))

    def conjugate(self) -> tuple[Any, Any, dict[str, Any]]:
        """As for `Separable`, with ‖s‖₂ ≤ 1 in each block."""
        g, cost, domain = super().conjugate()
        (s,) = domain["subgradient_cap"].variables()
        balls = cp.hstack([cp.norm(s[block]) for block in self.blocks]) <= 1
        box = {"subgradient_cap": cp.abs(s[self.single]) <= 1} if self.single.any() else {}
        return g, cost, {"subgradient_ball": balls, **box}

    def prox(self, delta: Array, rates: Array) -> Array:
        """x = δ·s/(s + rate·l1²), where Newton's method finds each block's s = ‖l1 ∘ x‖ from below."""
        x, eased = super().prox(delta, rates), 1 + 2 * rates * self.l2
        pulls, costs = self.l1 * delta / eased, rates * self.l1**2 / eased
        for block in self.blocks:
            y, cost, s = pulls[block], costs[block], 0.0
            for _ in range(_ROOT_STEPS):
                z = y / (s + cost)
                if (length := np.linalg.norm(z)) <= 1 + 1e-12:
                    break
                s += (length - 1) * length**2 / (z @ (z / (s + cost)))
            x[block] = (delta / eased)[block] * s / (s + cost)
        return x

    def distance(self, gradient: Array, delta: Array) -> Array:
        pull, sizes = gradient - 2 * self.l2 * delta, self.norms(self.l1 * delta)
        wanted = np.divide(pull, self.l1, out=np.zeros(len(pull)), where=self.l1 > 0)
        nearest = wanted / np.maximum(self.norms(wanted), 1)
        return np.abs(pull - self.l1 * np.divide(self.l1 * delta, sizes, out=nearest, where=sizes > 0))

    def rotated(self, free: int, ridge: int, rest: Mask) -> Self:
        plain, moved = super().rotated(free, ridge, rest), free + ridge + np.cumsum(rest) - 1
        return replace(plain, blocks=tuple(moved[block] for block in self.blocks))
