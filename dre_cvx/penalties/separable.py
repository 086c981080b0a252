"""The mathematics of the lasso, the group lasso and the ridge, once their factors are known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from .._utils import Array, Frozen, Indices, Mask
from ..conic import cp
from .protocol import Penalty


@dataclass(frozen=True, eq=False)
class Separable(Frozen, Penalty):
    """R(δ) = Σ_g ‖l1_g ∘ δ_g‖₂ + Σ l2_k δ_k², where g is one of the `blocks` of columns, or else a single column.

    Only the oracle, which trusts no method here, reads l1 and l2. In a block, l1 > 0 and l2 = 0.
    """

    l1: Array
    l2: Array
    blocks: tuple[Indices, ...] = ()

    @cached_property
    def labels(self) -> Indices:
        """For each column, one column of its block."""
        labels = np.arange(len(self.l1))
        for block in self.blocks:
            labels[block] = block[0]
        return labels

    @cached_property
    def single(self) -> Mask:
        """The columns in no block."""
        return np.bincount(self.labels)[self.labels] == 1

    def norms(self, values: Any) -> Array:
        """For each column, the length of `values` in its block."""
        if not self.blocks:
            return np.abs(values)
        lengths = np.zeros(len(values))
        np.hypot.at(lengths, self.labels, values)
        return lengths[self.labels]

    def _kinked(self, delta: Array) -> float:
        in_blocks = sum(np.linalg.norm(self.l1[block] * delta[block]) for block in self.blocks)
        return float((self.l1 * self.single).dot(np.abs(delta)) + in_blocks)

    def value(self, delta: Array) -> float:
        return self._kinked(delta) + float(self.l2.dot(delta * delta))

    def times(self, lam: float) -> "Separable":
        return Separable(lam * self.l1, lam * self.l2, self.blocks if lam else ())

    def expression(self, delta: Any) -> Any:
        R, lasso, ridge = cp.Constant(0.0), (self.l1 > 0) & self.single, self.l2 > 0
        if lasso.any():
            R += cp.norm1(cp.multiply(self.l1[lasso], delta[lasso]))
        if ridge.any():
            R += cp.sum_squares(cp.multiply(np.sqrt(self.l2[ridge]), delta[ridge]))
        return sum((cp.norm(cp.multiply(self.l1[block], delta[block])) for block in self.blocks), R)

    def conjugate(self) -> tuple[Any, Any, dict[str, Any]]:
        """g, R*(g) and the domain of R*, in cvxpy: g = l1·s + 2√l2·v with each ‖s_g‖ ≤ 1, at the cost ‖v‖²."""
        g, cost, domain = cp.Constant(0 * self.l1), cp.Constant(0.0), {}
        if self.l1.any():
            s = cp.Variable(len(self.l1), name="s")
            g += cp.multiply(self.l1, s)
            domain = {"subgradient_floor": s >= -1, "subgradient_cap": s <= 1}
        if self.blocks:
            domain["subgradient_ball"] = cp.hstack([cp.norm(s[block]) for block in self.blocks]) <= 1
        if self.l2.any():
            v = cp.Variable(len(self.l2), name="v")
            g += cp.multiply(2 * np.sqrt(self.l2), v)
            cost = cp.sum_squares(v)
        return g, cost, domain

    def prox(self, delta: Array, rates: Array) -> Array:
        """The x that minimises R(x) + Σ (x_k − δ_k)² / (2 rate_k)."""
        x = np.sign(delta) * np.maximum(np.abs(delta) - rates * self.l1, 0) / (1 + rates * self.curvatures)
        for block in self.blocks:
            x[block] = delta[block] * _shrinkage((self.l1 * delta)[block], (rates * self.l1**2)[block])
        return x

    def distance(self, gradient: Array, delta: Array) -> Array:
        """In each column, how far `gradient` is from the subdifferential at δ."""
        pull = gradient - self.curvatures * delta
        if not self.blocks:
            return np.maximum(np.abs(pull - self.l1 * np.sign(delta)) - self.l1 * (delta == 0), 0)
        sizes = self.norms(self.l1 * delta)
        wanted = np.divide(pull, self.l1, out=np.full(len(pull), np.inf), where=self.l1 > 0)
        held = 1 / np.maximum(self.norms(wanted), 1)  # the share of the pull that a kink can take
        along = np.divide(self.l1 * delta, sizes, out=np.zeros(len(pull)), where=sizes > 0)
        return np.abs(np.where(sizes > 0, pull - self.l1 * along, pull * (1 - held)))

    def far_slope(self, direction: Array) -> float:
        """The limit of R(t·direction)/t."""
        return np.inf if (self.l2 * direction).any() else self._kinked(direction)

    def strengths(self, spread: Array) -> tuple[Array, Array]:
        """The multiples of R at which each kink matches the data's pull, and each curve their curvature."""
        lasso, ridge = self.l1 > 0, self.l2 > 0
        return spread[lasso] / self.l1[lasso], spread[ridge] ** 2 / self.l2[ridge]

    @property
    def kinks(self) -> Array:
        """R's slope on leaving 0 along each column. Where it is positive, δ can be exactly 0."""
        return self.l1

    @cached_property
    def curvatures(self) -> Array:
        """R's second derivative along each column, away from its kinks."""
        return 2 * self.l2

    @property
    def stiffness(self) -> Array:
        """The scale at which a column would make R's own coefficients about 1."""
        return np.maximum(self.l1, np.sqrt(self.l2))

    def rescaled(self, scale: Array) -> Self:
        """The penalty on β = scale·δ."""
        return replace(self, l1=self.l1 / scale, l2=self.l2 / scale**2)

    def rotatable(self) -> tuple[Mask, Array]:
        """The columns that R ignores, and √l2 in those where it is a plain square."""
        return (self.l1 == 0) & (self.l2 == 0), np.sqrt(self.l2) * (self.l1 == 0)

    def rotated(self, free: int, ridge: int, rest: Mask) -> Self:
        """R on `free` unpenalised coefficients, then `ridge` under ‖·‖², then the columns `rest`."""
        l1 = np.concatenate([np.zeros(free + ridge), self.l1[rest]])
        l2 = np.concatenate([np.zeros(free), np.ones(ridge), self.l2[rest]])
        moved = free + ridge + np.cumsum(rest) - 1
        return replace(self, l1=l1, l2=l2, blocks=tuple(moved[block] for block in self.blocks))


def _shrinkage(pulls: Array, costs: Array) -> Array:
    """What `prox` multiplies a block by: s/(s + costs), where s = ‖l1 ∘ x‖ solves ‖pulls/(s + costs)‖ = 1, or is 0."""
    if np.linalg.norm(pulls / costs) <= 1:
        return 0 * costs
    most = 2 * np.linalg.norm(pulls)
    s = scipy.optimize.brentq(lambda s: np.linalg.norm(pulls / (s + costs)) - 1, 0, most, xtol=1e-15 * most)
    return s / (s + costs)
