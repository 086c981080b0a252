"""A problem's mathematics without its names: one or two sides, less a penalty.

A side is a trimmed sum of scores, less a log-normaliser. The oracle has its own version of this arithmetic, so that a
mistake here cannot certify itself.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import FEWER_FEATURES, Array, Indices, as_vector, quantile, require_working_room, scatter
from .._utils.sparse_rows import SparseRows, product
from ..losses import KL, Divergence, Hinge, Trimming
from ..penalties import Penalty
from ..storage import stored
from .sample import Pair, Sample

_SOLVED = 1e-3  # relative: how far a first-order solver's weights may be off


@stored
class Rule(NamedTuple):
    """Which rows a side keeps: the share `nu` with the lowest log-ratios or, given `t0`, all those below it."""

    nu: float = 1.0
    t0: float | None = None


@dataclass(frozen=True, eq=False)
class Side:
    """Rows x_i of mass a_i, with scores z_i = sign·δ·x_i − A(sign·δ·y); for KL, A = log Σ_j b_j exp(sign·δ·y_j).

    Side p scores P against the reference Q, with sign +1. Side q scores Q against P, with sign −1.
    """

    sample: Sample
    reference: Sample
    sign: int
    nu: float
    t0: float | None
    divergence: Divergence
    trimming: Trimming

    @property
    def rows(self) -> Array:
        return self.sample.rows

    @property
    def masses(self) -> Array:
        return self.sample.masses

    @property
    def trims(self) -> bool:
        return self.nu < 1 or self.t0 is not None

    @property
    def is_kinked(self) -> bool:
        return self.trims and self.trimming.is_kinked

    def at(self, delta: Array) -> Scores:
        signed = delta if self.sign > 0 else -delta
        return self.scored(product(self.rows, signed), product(self.reference.rows, signed))

    def scored(self, own: Array, reference: Array) -> Scores:
        tilt, smooth = self.divergence.tilt(reference, self.reference.masses), None
        threshold = (self.t0 or 0) + tilt.log_normaliser
        if self.trims and not self.is_kinked:
            if self.t0 is None:
                threshold, smooth = self.trimming.threshold(own, self.masses, self.nu)
            smooth = smooth or self.trimming.derivatives(own - threshold)
        elif self.t0 is None:
            threshold = float(own.max()) if self.nu == 1 else quantile(own, self.masses, self.nu)
        if self.trims:
            value = self.masses @ self.trimming.value(own - threshold)
            value += self.nu * (threshold - tilt.log_normaliser) * (self.t0 is None)
        else:
            value = self.masses @ own - tilt.log_normaliser
        return Scores(self, own, reference, threshold, *tilt, smooth, float(value))


@dataclass(frozen=True, eq=False)
class Scores:
    """A side at one δ. The scores and the threshold are log-ratios plus the log-normaliser."""

    side: Side
    own: Array
    reference: Array
    threshold: float
    log_normaliser: float
    u: Array  # the reference rows' weights: their masses times their ratios
    curvatures: Array  # their weights in the normaliser's Hessian
    intercept: float
    smooth: tuple[Array, Array] | None  # ψ′ and −ψ″ of each row, if it trims without a kink
    value: float  # the side's term of the objective

    @cached_property
    def mean(self) -> Array:
        """The reference rows' mean under u."""
        return self.u @ self.side.reference.rows

    @cached_property
    def centre(self) -> Array:
        """Their mean under the curvatures."""
        h = self.curvatures
        return self.mean if h is self.u else h @ self.side.reference.rows / (h.sum() or 1)

    def hessian(self, columns: Indices | None = None) -> Array:
        """Of the log-normaliser, in some `columns` of δ or in all."""
        return scatter(self.side.reference.rows, self.curvatures, self.centre, columns)

    @property
    def densities(self) -> Array:
        """How fast each row's weight falls as its score rises; 0 but for a kink, under the hinge."""
        return self.side.masses * (self.smooth[1] if self.smooth else 0)

    def trimming_hessian(
        self, rows: Array, densities: Array, columns: Indices | None = None
    ) -> Array | float:
        """The curvature of rows that pass the threshold. A share's moves with them, and a fixed one with A."""
        if not densities.any():
            return 0.0
        centre = densities @ rows / densities.sum() if self.side.t0 is None else self.mean
        return scatter(rows, densities, centre, columns)

    def normaliser_moves(self) -> Array:
        """The derivative of the log-normaliser in the logarithm of each reference row's mass."""
        b = self.side.reference.masses
        values = b * self.side.divergence.value(np.where(b > 0, self.reference + self.intercept, 0))
        return values - b * values.sum()

    def weights(self) -> Array:
        """Each row's weight in the sum: its mass below the threshold, and 0 above."""
        if self.smooth:
            return self.side.masses * self.smooth[0]
        if self.side.t0 is not None:
            return self.side.masses * (self.own < self.threshold)
        return kept_weights(self.own, self.side.masses, self.side.nu, self.threshold)

    def gradient(self, weights: Array | None = None) -> Array:
        """A supergradient of `value` in δ."""
        weights = self.weights() if weights is None else weights
        total = self.side.sample.mean if weights is self.side.masses else weights @ self.side.rows
        return self.side.sign * (total - weights.sum() * self.mean)


def kept_weights(scores: Array, masses: Array, nu: float, threshold: float | None = None) -> Array:
    """The w that minimise Σ w_i z_i over 0 ≤ w ≤ a with Σ w = ν. Rows on the threshold share what is left equally."""
    if nu == 1:
        return masses
    threshold = quantile(scores, masses, nu) if threshold is None else threshold
    weights, tied = masses * (scores < threshold), np.flatnonzero(scores == threshold)
    weights[tied] = masses[tied] * min(1.0, (nu - weights.sum()) / masses[tied].sum())
    return weights


@dataclass(frozen=True, eq=False)
class Program(Pair):
    """Maximise the sum of the sides' terms, less R(δ).

    The first of `rules` makes side p, and a second makes side q. `spread` is each column's typical size.
    """

    p: Sample
    q: Sample
    rules: tuple[Rule, ...]
    R: Penalty
    spread: Array
    limit: float = np.inf  # bytes, for a method's working memory
    divergence: Divergence = KL()
    trimming: Trimming = Hinge()

    def __post_init__(self) -> None:
        if not self.P.shape[1] == self.Q.shape[1] == len(self.spread):
            raise ValueError("The samples and the columns' spreads differ in size.")
        shares_valid = all(0 < nu <= 1 if t0 is None else nu == 1 for nu, t0 in self.rules)
        if not (shares_valid and len(self.rules) in (1, 2)):
            raise ValueError(f"A problem has one or two rules, each a ν in (0, 1] or a t0, not {self.rules}.")

    @cached_property
    def sides(self) -> tuple[Side, ...]:
        roles = zip([(self.p, self.q, +1), (self.q, self.p, -1)], self.rules, strict=False)
        return tuple(Side(*role, *rule, self.divergence, self.trimming) for role, rule in roles)

    @property
    def share(self) -> float | None:
        """ν if the only side keeps a share of its rows, as in (8) and (9); otherwise None."""
        return self.rules[0].nu if len(self.rules) == 1 and self.rules[0].t0 is None else None

    @cached_property
    def nominal_mass(self) -> float:
        """The most weight that the sides can keep, which sets the objective's scale."""
        return sum(rule.nu for rule in self.rules)

    @property
    def trims(self) -> bool:
        return any(side.trims for side in self.sides)

    @property
    def has_dual(self) -> bool:
        of_trimming = self.trimming.is_kinked or hasattr(self.trimming, "dual")
        return hasattr(self.R, "conjugate") and hasattr(self.divergence, "dual") and of_trimming

    def require_room(self, rows: int, columns: int, remedy: str = FEWER_FEATURES) -> None:
        require_working_room(rows, columns, self.limit, remedy)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.P, SparseRows) or isinstance(self.Q, SparseRows)

    def at(self, delta: Array) -> Point:
        first = self.sides[0].at(delta)
        sides = (first, *(side.scored(-first.reference, -first.own) for side in self.sides[1:]))
        return Point(self, delta, sides, sum(side.value for side in sides) - self.R.value(delta))

    def per_side(self, values: Any, name: str) -> list[Array]:
        """A user's number for each row: one array or, with two sides, a pair."""
        if len(self.sides) == 2 and not (hasattr(values, "__len__") and len(values) == 2):
            raise ValueError(f"With two sides, {name} takes the pair (numerator's, denominator's).")
        parts = values if len(self.sides) == 2 else [values]
        return [as_vector(part, len(side.rows), name) for part, side in zip(parts, self.sides, strict=True)]

    def feasible(self, weights: Any) -> list[Array]:
        """`per_side` for weights, which have to satisfy (18) and (19) about as well as a solver's do."""
        parts = self.per_side(weights, "weights")
        for w, side in zip(parts, self.sides, strict=True):
            remedy = "Use those of a solution, or problem.at(delta).weights."
            if (outside := np.abs(w - w.clip(0, side.masses))).sum() > _SOLVED * side.nu:
                row = outside.argmax()
                raise ValueError(
                    f"weights must lie between 0 and the sample weights, but row {row} has {w[row]:.4g} and "
                    f"at most {side.masses[row]:.4g} is allowed; a mask is not a weight. {remedy}"
                )
            if side.t0 is None and abs(w.sum() - side.nu) > _SOLVED * side.nu:
                raise ValueError(f"weights must sum to ν = {side.nu:.6g}, not {w.sum():.6g}. {remedy}")
        return parts

    def with_rows(self, P: Array, Q: Array, **changes: Any) -> Self:
        """In other coordinates."""
        return replace(self, p=replace(self.p, rows=P), q=replace(self.q, rows=Q), **changes)

    def without_weightless_rows(self) -> Self:
        p, q = self.p.live, self.q.live
        return self if p is self.p and q is self.q else replace(self, p=p, q=q)


@dataclass(frozen=True, eq=False)
class Point:
    """A program at one δ, where its objective is `value`."""

    program: Program
    delta: Array
    sides: tuple[Scores, ...]
    value: float

    def gradient(self) -> Array:
        """A supergradient of the sides' terms, without R."""
        return reduce(np.add, (scores.gradient() for scores in self.sides))
