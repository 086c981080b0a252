"""How the rows were drawn: in units, which are clusters or single rows, and within strata.

Every estimate's error is, to first order, a sum of one influence for each row. So its variance is that of the units'
totals about their strata's means, and a resample draws units within strata.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import Array, Indices, quoted, scatter
from .._utils.sparse_rows import added_up, joined
from ..libraries import pd
from ..tables import Samples, read_beside


class Survey(NamedTuple):
    """How a user says that the rows were drawn; `standard_errors` explains each."""

    clusters_p: Any
    clusters_q: Any
    strata_p: Any
    strata_q: Any


class Moves(NamedTuple):
    """Row i of a `sample` has the influence slope_i·x_i + Σ amounts_i·vector over the `terms`."""

    sample: int
    rows: Array
    slope: Array
    terms: list[tuple[Array, Array]]


@dataclass(frozen=True)
class Sampling:
    units: tuple[Indices, ...]  # for each sample, each row's unit
    factors: tuple[Array, ...]  # and the factor of its influence; 0 if it was not drawn
    sizes: Array  # how many draws each unit stands for: 1, or a row's count
    strata: Indices  # of each unit
    freedom: float = np.inf  # the units less the strata, if the user stated any

    @classmethod
    def of(cls, samples: Samples, survey: Survey) -> Self:
        """A cluster is known by its label and its stratum's. One that both samples have ties them together."""
        clusters, strata = survey[:2], survey[2:]
        p, q = samples.given
        counts = np.append(p.counts * (not samples.design.exact_target), q.counts)
        live, n_p = np.flatnonzero(counts), len(p.rows)
        in_q, units, freedom = live >= n_p, np.arange(len(live)), np.inf
        layers, sizes = in_q.astype(np.intp), counts[live]
        if stated := [k for k in (0, 1) if clusters[k] is not None or strata[k] is not None]:
            names, stratum = _codes(samples, strata, "strata", live)
            cluster = _codes(samples, clusters, "clusters", live)[1]
            keys = np.where(cluster < 0, -1 - units, cluster * len(names) + stratum + 1)
            _, first, units = np.unique(keys, return_index=True, return_inverse=True)
            apart = not np.isin(units[~in_q], units[in_q]).any()
            found, layers = np.unique((2 * stratum + (in_q & apart))[first], return_inverse=True)
            sizes = np.where(cluster < 0, sizes, 1.0)[first]
            if lone := [names[k] for k in found[np.bincount(layers, sizes) < 2] // 2]:
                where = "A sample" if None in lone else f"The stratum {quoted(lone)}"
                raise ValueError(f"{where} has only one cluster or row, and needs two for a variance.")
            held = (np.unique(units[in_q == k]) for k in stated)
            freedom = min(sizes[own].sum() - len(np.unique(layers[own])) for own in held)
        of_rows, is_drawn = np.bincount(live, units, len(counts)).astype(np.intp), np.sign(counts)
        return cls((of_rows[:n_p], of_rows[n_p:]), (is_drawn[:n_p], is_drawn[n_p:]), sizes, layers, freedom)

    @property
    def is_plain(self) -> bool:
        return self.freedom == np.inf

    def take(self, rows: Any) -> Self:
        """For estimates from just these rows of each sample. The other units still count, with no influence."""
        units, factors = ((p[rows[0]], q[rows[1]]) for p, q in (self.units, self.factors))
        return replace(self, units=units, factors=factors)

    def reversed(self) -> Self:
        return replace(self, units=self.units[::-1], factors=self.factors[::-1])

    def total(self, sample: int, influences: Array) -> Array:
        """Each unit's influence, from those of a sample's rows."""
        return np.asarray(np.bincount(self.units[sample], self.factors[sample] * influences, len(self.sizes)))

    def totals(self, p: Array, q: Array) -> Array:
        return self.total(0, p) + self.total(1, q)

    def variance(self, totals: Array) -> float:
        return max(float(self._scatter(totals[:, None])[0, 0]), 0)

    def along(self, v: Array, moves: list[Moves]) -> Array:
        """Each unit's influence in one direction."""
        totals = np.zeros(len(self.sizes))
        for k, rows, slope, terms in moves:
            scores = np.where(slope != 0, rows @ v, 0)  # a row that is left out may overflow
            totals += self.total(k, slope * scores + sum(amounts * (axis @ v) for amounts, axis in terms))
        return totals

    def covariance(self, moves: list[Moves]) -> Array:
        """The units' influences are kept as a product, totals·axes, so that sparse rows stay sparse."""
        rows = joined([own.rows for own in moves], axis=0)
        units = np.concatenate([self.units[own.sample] for own in moves])
        slopes = np.concatenate([self.factors[own.sample] * own.slope for own in moves])
        amounts = [self.total(own.sample, amounts) for own in moves for amounts, _ in own.terms]
        totals = joined([added_up(rows, slopes, units, len(self.sizes)), np.transpose(amounts)], axis=1)
        axes = np.vstack([np.eye(rows.shape[1]), *(v for own in moves for _, v in own.terms)])
        return axes.T @ self._scatter(totals) @ axes

    def _scatter(self, totals: Any) -> Array:
        """Σ_h n_h/(n_h − 1) Σ_u (t_u − t̄_h)(t_u − t̄_h)ᵀ. Plain rows' influences need no centring."""
        origin, sizes = np.zeros(totals.shape[1]), np.bincount(self.strata, self.sizes)
        if self.is_plain:
            return scatter(totals, 1 / self.sizes, origin)
        sums = added_up(totals, np.ones(len(totals)), self.strata, len(sizes))
        squares = scatter(totals, (sizes / (sizes - 1))[self.strata] / self.sizes, origin)
        return squares - scatter(sums, 1 / (sizes - 1), origin)

    def resampled(self, rng: np.random.Generator) -> list[Array]:
        """How many times each row is drawn. A stated stratum gives one unit fewer than it has, after Rao and Wu."""
        times, order = np.zeros(len(self.sizes)), np.argsort(self.strata, kind="stable")
        for units in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1):
            chances = self.sizes[units] / (size := self.sizes[units].sum())
            draws = int(size) - (not self.is_plain)
            times[units] = rng.multinomial(draws, chances) / (draws * chances)
        return [np.where(self.factors[k], times[self.units[k]], 1) for k in (0, 1)]


def _codes(samples: Samples, given: Any, kind: str, live: Indices) -> tuple[list[Any], Indices]:
    """The labels of both samples, matched by value, and each live row's position among them; −1 if none is given."""
    if given[0] is not None and samples.design.exact_target:
        raise ValueError(f"Margins have no rows, so {kind}_p does not apply to them.")
    spelt = [np.full(len(each.rows), None) for each in samples.pair]
    for k in (k for k in (0, 1) if given[k] is not None):
        column = read_beside(given[k], samples, k, f"{kind}_{'pq'[k]}", samples.given[k].masses > 0)
        spelt[k] = column.spelt(sorted(set(spelt[0]) - {None}))
    codes, names = pd.factorize(np.concatenate(spelt)[live], sort=True)
    return [*names, None], codes
