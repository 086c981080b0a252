"""Two samples, and the record of the groups of rows that δ's fit leaves out.

With π and ρ the samples' shares of a region, p/q there is π/ρ times the ratio within it.
"""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils import SD_PER_MAD, Array, Indices, Mask
from ..features import standard_units
from ..objective import Pair, Sample
from ..storage import Stored, stored
from ..tuning import FEW
from .design import Design
from .levels import MISSING

_FADED = 25  # an exponent past which ω is exactly 0, as exp(δ·x) may be huge out there


@stored
class Reason(Enum):
    EMPTY = "empty"  # no value at all
    FADED = "faded"  # by decay=True
    FAR = "far"  # past a gap
    UNUSUAL = "unusual"  # off the value that most of a column holds
    ONE_SIDED = "one-sided"  # of a level, or past a face, that the other sample lacks
    BEYOND = "beyond"  # outliers that score higher than the denominator reaches


@dataclass(frozen=True, eq=False)
class Region(Stored):
    """The rows with normal·x > offset, where x is the encoded columns or, if `expanded`, the features."""

    columns: Indices
    normal: Array
    offset: float
    expanded: bool = False

    @classmethod
    def beyond(cls, column: int, sign: float, offset: float) -> Self:
        return cls(np.array([column]), np.array([float(sign)]), offset)

    def holds(self, rows: Array) -> Mask:
        return along(rows, self.columns, self.normal) > self.offset


def along(rows: Array, columns: Indices, normal: Array) -> Array:
    """normal·x in these columns. A single one is read in place, which is several times faster."""
    return rows[:, columns[0]] * normal[0] if len(columns) == 1 else rows[:, columns] @ normal


@dataclass(frozen=True, eq=False)
class Decay(Stored):
    """ω(x) = exp(−‖(x − median)/MAD‖₄⁴ / 50d) in d `columns`, after Nagumo and Fujisawa (ICML 2024).

    It multiplies p and q alike, so the true δ stays.
    """

    columns: Indices
    median: Array
    mad: Array
    expanded = False  # as a region, it is one of the encoded columns

    @classmethod
    def of(cls, p: Sample, q: Sample, columns: Indices) -> Self:
        masses = np.append(p.masses, q.masses) / 2
        each = (np.append(p.rows[:, k], q.rows[:, k])[:, None] for k in columns)  # they may be sparse
        median, spread = np.reshape([standard_units(column, masses) for column in each], (-1, 2)).T
        return cls(columns, median, spread / SD_PER_MAD)

    def weights(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            distances = np.square(np.square((rows[:, self.columns] - self.median) / self.mad)).sum(axis=1)
        exponents = distances / (50 * max(len(self.columns), 1))
        return np.where(exponents < _FADED, np.exp(-exponents), 0)

    def holds(self, rows: Array) -> Mask:
        """Whether each row has faded away."""
        return self.weights(rows) == 0

    def farthest(self, rows: Array) -> Indices:
        return self.columns[np.abs((rows[:, self.columns] - self.median) / self.mad).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class LeftOut(Stored):
    """Each sample's `rows` that are left out for one reason, and their `shares` π and ρ."""

    reason: Reason
    rows: tuple[Indices, ...]
    column: str | None = None
    region: Region | Decay | None = None
    shares: tuple[float, float] = (0.0, 0.0)
    matched: bool = False  # whether the denominator's rows can stand for the numerator's

    @classmethod
    def of(cls, k: int, rows: Mask, reason: Reason, column: str | None = None, region: Any = None) -> Self:
        """Rows of sample k only."""
        own, none = np.flatnonzero(rows), np.zeros(0, dtype=np.intp)
        return cls(reason, (none, own) if k else (own, none), column, region)


@dataclass(frozen=True, eq=False)
class Support(Stored):
    """The groups that are `left_out`. All other rows are the bulk."""

    left_out: tuple[LeftOut, ...] = ()
    given: tuple[Array, Array] | None = None  # the masses before any row that has a value was left out
    decay: Decay | None = None
    omega: tuple[Array, Array] | None = None  # its weights, which the bulk's masses include

    def measured(self, p: Sample, q: Sample) -> Self:
        """With the groups' shares of these samples. Empty and faded rows are no part of either population."""
        given = self._without((p.masses, q.masses), Reason.EMPTY)
        a, b = self._without(given, Reason.EMPTY, Reason.FADED)
        groups, counts = [], q.counts
        for group in self.left_out:
            share_p, share_q = float(a[group.rows[0]].sum()), float(b[group.rows[1]].sum())
            # A few rows can stand for about as many, but not for a population.
            matched = counts[group.rows[1]].sum() >= FEW or share_p <= FEW * share_q
            groups.append(replace(group, shares=(share_p, share_q), matched=bool(matched and share_q)))
        return replace(self, left_out=tuple(groups), given=given)

    def _without(self, masses: tuple[Array, Array], *reasons: Reason) -> tuple[Array, Array]:
        a, b = (w * ~self.mask(k, len(w), *reasons) for k, w in enumerate(masses))
        if not (a.any() and b.any()):
            raise ValueError("Every row that has a weight in one of the samples is set aside; fit again.")
        return a / a.sum(), b / b.sum()

    def mask(self, sample: int, rows: int, *reasons: Reason) -> Mask:
        """The rows that are left out for these reasons, or for any."""
        out = np.zeros(rows, dtype=bool)
        for group in self.left_out:
            out[group.rows[sample]] |= not reasons or group.reason in reasons
        return out

    def masses(self) -> tuple[Array, Array]:
        """The bulk's, times any ω."""
        assert self.given is not None
        (a, b), (omega_p, omega_q) = self.given, self.omega or (1, 1)
        return self._without((a * omega_p, b * omega_q))

    def undecayed(self, weights: Array, sample: int) -> Array:
        """A sample's weights without ω, with the same sum."""
        if self.omega is None or not weights.any():
            return weights
        plain = np.divide(weights, self.omega[sample], out=np.zeros(len(weights)), where=weights > 0)
        return plain * (weights.sum() / plain.sum())

    @property
    def shares(self) -> Array:
        """A row (π, ρ) for the bulk, and then for each group."""
        groups = np.reshape([group.shares for group in self.left_out], (-1, 2))
        return np.vstack([1 - groups.sum(axis=0), groups])

    @property
    def matched(self) -> Mask:
        """For the bulk, and then for each group."""
        return np.array([True, *(group.matched for group in self.left_out)])

    @property
    def unmatched(self) -> float:
        return float(self.shares[~self.matched, 0].sum())

    def places(self, encoded: Array, features: Array) -> Indices:
        """Each row's position in `shares`. Where regions overlap, the one that was found first decides."""
        places = np.zeros(len(features), dtype=np.intp)
        for k, group in reversed(list(enumerate(self.left_out, 1))):
            if group.region is not None:
                places[group.region.holds(features if group.region.expanded else encoded)] = k
        return np.where(np.isnan(features[:, 0]), 0, places)  # NaN marks a row that is not known


def log_share_ratios(shares: Array) -> Array:
    """log π/ρ for each region, scaled to average 1 over the denominator. A region that both lack gets −inf."""
    p, q = shares.T
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(p > 0, np.log(p / p[q > 0].sum()) - np.log(q), -np.inf)


def look_like_counts(p: Sample, q: Sample) -> bool:
    """Whether the weights may be counts, and the user has not said what they are."""
    unsaid = [each.weights for each in (p, q) if each.counted is None and each.weights is not None]
    return any(w.max() > 1 for w in unsaid) and not any((w % 1).any() for w in unsaid)


_WHOLE = Support()


class Samples(Pair):
    """The numerator `p` and the denominator `q`. `without` is the one way to leave rows out."""

    design: Design
    support: Support

    def __init__(self, p: Sample, q: Sample, design: Design, support: Support = _WHOLE) -> None:
        self._set(p=p, q=q, design=design, support=support)

    def changed(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        other._set(**self.__getstate__() | changes)
        return other

    @cached_property
    def undecayed(self) -> tuple[Sample, Sample]:
        """The pair without any ω."""
        if self.support.omega is None:
            return self.pair
        return self._under(self.support.undecayed(self.a, 0), self.support.undecayed(self.b, 1))

    @cached_property
    def given(self) -> tuple[Sample, Sample]:
        """The pair before any row that has a value was left out."""
        return self._under(*self.support.given) if self.support.given else self.undecayed

    @property
    def may_be_counted(self) -> bool:
        return look_like_counts(self.p, self.q)

    def _under(self, a: Array, b: Array) -> tuple[Sample, Sample]:
        return replace(self.p, masses=a), replace(self.q, masses=b)

    def without(self, *groups: LeftOut) -> Self:
        """With a mass of 0 on these groups' rows too."""
        support = replace(self.support, left_out=(*self.support.left_out, *groups))
        return self.on_support(support.measured(*self.given)) if groups else self

    def on_support(self, support: Support) -> Self:
        p, q = self._under(*support.masses())
        return self.changed(p=p, q=q, support=support)

    def reweighted(self, a: Array, b: Array) -> Self:
        """The same observations under other masses, as in a resample, with no memory of the rows left out."""
        support = replace(self.support, left_out=(), given=None)
        return self.changed(p=self.p.reweighted(a), q=self.q.reweighted(b), support=support)

    def swapped(self) -> "Samples":
        """The denominator over the numerator."""
        old, design = self.support, replace(self.design.unlabelled(), indexes=self.design.indexes[::-1])
        groups = tuple(replace(group, rows=group.rows[::-1]) for group in old.left_out)
        support = Support(groups, None, old.decay, old.omega and old.omega[::-1])
        return Samples(self.q, self.p, design, support.measured(*self.given[::-1]))

    def take(self, p: Any, q: Any) -> Self:
        """The rows that these masks or positions select, with the same features and no memory of the others."""
        design = self.design.unlabelled()
        return self.changed(p=self.p.take(p), q=self.q.take(q), design=design, support=_WHOLE)

    def sampled(self, count: int) -> list[Indices]:
        """At most so many rows of each sample, whatever the rows' order."""
        return [each.sampled(count) for each in self.pair]

    def part(self, p: Array, q: Array) -> Self:
        """Likewise, with these shares of each row."""
        shares = self.reweighted(self.a * p, self.b * q)
        return shares.take(shares.a > 0, shares.b > 0)

    def lacking(self) -> list[tuple[str, str, list[str]]]:
        """Each category's name, a sample's, and the levels that only the other sample has."""
        design, found = self.design, []
        for column, own in design.levels.items():
            in_p, in_q = self.p.mean > 0, self.q.mean > 0
            for sample, lacks in [("X_q", in_p & ~in_q), ("X_p", in_q & ~in_p)]:
                levels = [level for k, level in own.items() if lacks[k] and level != MISSING]
                if levels and column not in design.encoder.identifiers:
                    found.append((column, sample, levels))
        return found
