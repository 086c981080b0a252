"""How the rows were drawn: in units, which are clusters or single rows, and within strata.

Every estimate's error is, to first order, a sum of one influence for each row. So its variance is that of the units'
totals about their strata's means, and a resample draws units within strata.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from scipy import sparse

from .._utils import Array, Indices, SparseRows, counted, joined, quoted, scatter
from ..tables import Samples, read_beside


class Survey(TypedDict, total=False):
    """The keywords by which a user says how the rows were drawn; `standard_errors` explains them."""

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
    members: tuple[Any, ...]  # for each sample, a sparse matrix that marks each row's unit
    sizes: Array  # how many draws each unit stands for: 1, or a row's count
    strata: Indices  # of each unit
    freedom: float = np.inf  # the units less the strata, if the user stated any

    @classmethod
    def of(cls, samples: Samples, survey: Survey) -> Self:
        """A cluster is known by its label and its stratum's. One that both samples have ties them together."""
        if unknown := survey.keys() - Survey.__annotations__:
            raise TypeError(f"The keyword {quoted(sorted(unknown))} is not known; check its spelling.")
        clusters, strata = ([survey.get(f"{kind}_{k}") for k in "pq"] for kind in ("clusters", "strata"))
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
            labels, layers = np.unique((2 * stratum + (in_q & apart))[first], return_inverse=True)
            sizes = np.where(cluster < 0, sizes, 1.0)[first]
            if lone := [names[k] for k in labels[np.bincount(layers, sizes) < 2] // 2]:
                where = "A sample" if None in lone else f"The stratum {quoted(lone)}"
                raise ValueError(f"{where} has only one cluster or row, and needs two for a variance.")
            held = (np.unique(units[in_q == k]) for k in stated)
            freedom = min(sizes[own].sum() - len(np.unique(layers[own])) for own in held)
        members = sparse.csr_array((np.ones(len(live)), (live, units)), (len(counts), len(sizes)))
        return cls((members[:n_p], members[n_p:]), sizes, layers, freedom)

    @property
    def is_plain(self) -> bool:
        return self.freedom == np.inf

    @property
    def notes(self) -> list[str]:
        said = f"The noise allows for clusters and strata, with {counted(self.freedom, 'degree')} of freedom."
        return [] if self.is_plain else [said]

    def take(self, rows: Any) -> Self:
        """For estimates from just these rows of each sample. The other units still count, with no influence."""
        return replace(self, members=(self.members[0][rows[0]], self.members[1][rows[1]]))

    def reversed(self) -> Self:
        return replace(self, members=self.members[::-1])

    def scaled(self, p: Array, q: Array) -> Self:
        """With each row's influence multiplied by a factor."""
        return replace(self, members=(self.members[0] * p[:, None], self.members[1] * q[:, None]))

    def totals(self, p: Array, q: Array) -> Array:
        """Each unit's influence, from those of the rows."""
        return p @ self.members[0] + q @ self.members[1]

    def variance(self, totals: Array) -> float:
        return max(float(self._scatter(totals[:, None])[0, 0]), 0)

    def along(self, v: Array, moves: list[Moves]) -> Array:
        """Each unit's influence in one direction."""
        totals, axes = self._factored(moves)
        return totals @ (axes @ v)

    def covariance(self, moves: list[Moves]) -> Array:
        totals, axes = self._factored(moves)
        return axes.T @ self._scatter(totals) @ axes

    def _factored(self, moves: list[Moves]) -> tuple[Array, Any]:
        """The units' influences as a product, totals·axes, so that sparse rows stay sparse."""
        pairs = [(self.members[own.sample].T, own) for own in moves]
        parts = [(adding * own.slope) @ getattr(own.rows, "csr", own.rows) for adding, own in pairs]
        if sparse.issparse(rows := sum(parts[1:], parts[0])):
            rows = SparseRows(rows, np.inf)
        amounts = np.column_stack([adding @ amounts for adding, own in pairs for amounts, _ in own.terms])
        vectors = sparse.csr_array(np.array([vector for own in moves for _, vector in own.terms]))
        return joined([rows, amounts], axis=1), sparse.vstack([sparse.eye_array(rows.shape[1]), vectors])

    def _scatter(self, totals: Any) -> Array:
        """Σ_h n_h/(n_h − 1) Σ_u (t_u − t̄_h)(t_u − t̄_h)ᵀ. Plain rows' influences need no centring."""
        origin, sizes = np.zeros(totals.shape[1]), np.bincount(self.strata, self.sizes)
        if self.is_plain:
            return scatter(totals, 1 / self.sizes, origin)
        adding = sparse.csr_array((np.ones(len(totals)), (self.strata, np.arange(len(totals)))))
        sums = totals.like(adding @ totals.csr) if isinstance(totals, SparseRows) else adding @ totals
        squares = scatter(totals, (sizes / (sizes - 1))[self.strata] / self.sizes, origin)
        return squares - scatter(sums, 1 / (sizes - 1), origin)

    def resampled(self, rng: np.random.Generator) -> list[Array]:
        """How many times each row is drawn. A stated stratum gives one unit fewer than it has, after Rao and Wu."""
        times, order = np.zeros(len(self.sizes)), np.argsort(self.strata, kind="stable")
        for units in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1):
            chances = self.sizes[units] / (size := self.sizes[units].sum())
            draws = int(size) - (not self.is_plain)
            times[units] = rng.multinomial(draws, chances) / (draws * chances)
        return [1 + each @ (times - 1) for each in self.members]


def _codes(samples: Samples, given: Any, kind: str, live: Indices) -> tuple[list[Any], Indices]:
    """The labels of both samples, matched by value, and each live row's position among them; −1 if none is given."""
    import pandas as pd

    if given[0] is not None and samples.design.exact_target:
        raise ValueError(f"Margins have no rows, so {kind}_p does not apply to them.")
    labels = [np.full(len(each.rows), None) for each in samples.pair]
    for k in (k for k in (0, 1) if given[k] is not None):
        column = read_beside(given[k], samples, k, f"{kind}_{'pq'[k]}", samples.given[k].masses > 0)
        labels[k] = column.spelt(sorted(set(labels[0]) - {None}))
    codes, names = pd.factorize(np.concatenate(labels)[live], sort=True)
    return [*names, None], codes
