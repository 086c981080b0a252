"""The ways in which two tables can differ, each with its size and its own test."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincc, chdtrc

from .._utils import Array, Indices, Mask, as_masses, with_progress
from ..objective import Sample
from ..storage import stored
from ..tables import Region, Samples
from ..tuning import FEW

PERMUTATIONS, _AT_ONCE = 999, 2_000_000  # and the entries of a batch of them
_NULL = 1e-11  # an eigenvalue, over the largest
_LUMPY = 0.05  # roughly, the relative error that heavy rows put in the statistic's variance
_WIDE = 0.5  # columns for each row, from which their correlations are too noisy to undo
_TIED = 1 - 1e-9
_BINS = 10


class Pooled:
    """The rows of positive mass, the numerator's first. A difference of means is Σ contrast_i·x_i.

    If nothing changed, its variance is Σ noise_i (x_i − mean)², where the mean is under `masses`.
    """

    def __init__(self, p: Sample, q: Sample) -> None:
        a, b = p.masses, q.masses
        self.live = a > 0, b > 0
        self.counts = self.of(p.counts, q.counts)
        self.contrast = self.of(a, -b)
        self.in_p, squares = self.contrast > 0, self.contrast**2 / self.counts
        self.sizes = 1 / np.array([squares[self.in_p].sum(), squares[~self.in_p].sum()])  # effective rows
        self.masses = self.of(a * self.sizes[0], b * self.sizes[1]) / self.sizes.sum()
        self.noise, self.exchangeable = np.zeros(len(squares)), True
        for own, size in zip((self.in_p, ~self.in_p), self.sizes, strict=True):
            # An evenly weighted sample spreads as the pool does. Survey weights may go with the values, so that
            # sample speaks for itself; the pool stands in for the heavy rows that it may have missed.
            even, doubt = size > _TIED * self.counts[own].sum(), 2 * size * np.linalg.norm(squares[own])
            self.noise += self.masses / size if even else squares * own + doubt * self.masses / size
            self.exchangeable &= even

    def of(self, p: Array, q: Array) -> Array:
        return np.concatenate([p[self.live[0]], q[self.live[1]]])

    def contrasts(self, count: int, rng: np.random.Generator) -> Array:
        """Drawn as if nothing had changed: the observations are dealt out again, or their noise gets signs."""
        if not self.exchangeable:
            return np.sqrt(self.noise) * rng.choice([-1.0, 1.0], (count, len(self.noise)))
        counts, size = self.counts.astype(int), round(self.sizes[0])
        method: Any = "count" if counts.max() == 1 else "marginals"
        dealt = rng.multivariate_hypergeometric(counts, size, count, method=method)
        return dealt / size - (counts - dealt) / (counts.sum() - size)


class MeanTest:
    """Hotelling's statistic for each block of columns. The first block is all of them, and is tested alone."""

    def __init__(self, pooled: Pooled, blocks: list[Array], rng: np.random.Generator) -> None:
        self.pooled, self.n = pooled, pooled.sizes.sum()
        axes = [_whitened(block, pooled) for block in blocks]
        self.axes, self.ranks = np.hstack(axes), np.array([each.shape[1] for each in axes])
        self.observed = self._statistics(pooled.contrast[None])[0]
        lumps = [
            np.sum(np.sum(each**2, axis=1) ** 2 / pooled.counts) / max(each.shape[1], 1) for each in axes
        ]
        self.is_asymptotic = bool(max(lumps) * self.n / pooled.sizes.min() < _LUMPY)
        pvalues = self._tails(self.observed)
        self.pvalue, self.columns = float(pvalues[0]), holm(pvalues[1:])
        if not self.is_asymptotic:
            self.pvalue, self.columns = self._permuted(rng)

    def _statistics(self, contrasts: Array) -> Array:
        squares = np.square(contrasts / np.sqrt(self.pooled.noise) @ self.axes) * (1 - 1 / self.n)
        owners = np.arange(len(self.ranks)).repeat(self.ranks)
        return np.array([np.bincount(owners, row, len(self.ranks)) for row in squares], dtype=float)

    def _tails(self, statistics: Array) -> Array:
        """Hotelling's law, which is exact for normal rows and tends to χ² for any."""
        ranks = self.ranks.clip(1, max(self.n - 2, 1))
        return betaincc(ranks / 2, max(self.n - 1, 2) / 2 - ranks / 2, (statistics / (self.n - 1)).clip(0, 1))

    def _permuted(self, rng: np.random.Generator) -> tuple[float, Array]:
        """Each column's p-value is set against the least of every permutation: Westfall and Young's method."""
        batches = min(PERMUTATIONS * len(self.axes) // _AT_ONCE + 1, PERMUTATIONS)
        sizes = with_progress(list(map(len, np.array_split(range(PERMUTATIONS), batches))), "permutations")
        chance = np.vstack([self._statistics(self.pooled.contrasts(size, rng)) for size in sizes])
        least = self._tails(chance)[:, 1:].min(axis=1, keepdims=True)
        jointly = chance[:, 0] >= _TIED * self.observed[0]
        beaten = np.column_stack([jointly, _TIED * least <= self._tails(self.observed)[1:]])
        pvalues = (1 + beaten.sum(axis=0)) / (1 + PERMUTATIONS)
        return pvalues[0], pvalues[1:]


def holm(pvalues: Array) -> Array:
    order, adjusted = np.argsort(pvalues), np.ones(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _whitened(rows: Array, pooled: Pooled) -> Array:
    """Orthonormal columns that span the centred rows times √noise; only partly evened out, if they are many."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    rows = (rows - pooled.masses @ rows) * np.sqrt(pooled.noise)[:, None]
    rows /= np.linalg.norm(rows, axis=0)
    n, d = rows.shape
    values, vectors = np.linalg.eigh(rows.T @ rows if d < n else rows @ rows.T)
    seen = values > _NULL * values.max(initial=0)
    values, vectors = values[seen], vectors[:, seen]
    axes = rows @ (vectors / np.sqrt(values)) if d < n else vectors
    is_wide = len(values) >= _WIDE * pooled.sizes.sum()
    return axes * np.sqrt(values / (values + 3 * values.mean())) if is_wide else axes


@stored
class Change(NamedTuple):
    """A `kind` of change in a `column`: how large it is, and its adjusted p-value."""

    column: str
    kind: str
    size: float
    pvalue: float


def by_column(bulk: Samples) -> Iterator[Change]:
    """Every test of a single column but that of its mean. The `bulk` is without the far rows."""
    design, support = bulk.design, bulk.support
    (a, b), missing = (each.masses for each in bulk.given), design.encoder.missing or {}
    far = [(group.region, group.rows) for group in support.left_out if isinstance(group.region, Region)]

    def pooled(k: int, p: Mask, q: Mask) -> tuple[str, Array, Pooled]:
        rows = Pooled(bulk.p.reweighted(a * p), bulk.q.reweighted(b * q))
        return design.sources[design.names[k]], rows.of(bulk.P[:, k], bulk.Q[:, k]), rows

    for name, lacking in missing.items():
        yield _in_share(name, "missing", bulk.given, lacking)
    if len(design.encoder.kinds) == 1 and design.encoder.had_empty_rows:  # an empty row is a missing value
        whole = [each.reweighted(as_masses(each.weights, len(each.rows), "")) for each in bulk.pair]
        empty = [np.flatnonzero(own == 0) for own in (a, b)]
        yield _in_share(design.encoder.layout.columns[0], "missing", whole, empty)
    for region, rows in far:
        k = region.columns[0]
        yield _in_share(design.sources[design.names[k]], "far rows", bulk.given, rows)
        if min(map(len, rows)) >= FEW:
            within = _spread_and_shape(*pooled(k, _marked(rows[0], a), _marked(rows[1], b)))
            yield from (change._replace(kind="far values") for change in within if change.kind == "shape")
    features = design.encoder.features
    for k in np.flatnonzero(~design.encoder.indicators).tolist():
        p, q = a > 0, b > 0
        tested_apart = [rows for region, rows in far if k in region.columns]
        for top, bottom in [missing.get(features[k][0], ([], [])), *tested_apart]:
            p[top] = q[bottom] = False
        if p.any() and q.any():
            yield from _spread_and_shape(*pooled(k, p, q))


def _spread_and_shape(column: str, x: Array, pooled: Pooled) -> Iterator[Change]:
    """Mood's test of the squared ranks, and χ², on bins of the pooled values."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) < 3:  # its mean is all that there is to it
        return
    bins = _bins(np.bincount(which, pooled.masses).astype(float), FEW / pooled.sizes.min())[which]
    masses, noise, difference = (np.bincount(bins, w) for w in (pooled.masses, pooled.noise, pooled.contrast))
    centred = np.eye(len(masses)) - masses
    covariance = centred.T * noise @ centred
    if len(masses) > 2:
        scores = (np.cumsum(masses) - masses / 2 - 0.5) ** 2
        sd_p, sd_q = (np.cov(x, aweights=(sign * pooled.contrast).clip(0), ddof=0) ** 0.5 for sign in (1, -1))
        statistic = (scores @ difference) ** 2 / (scores @ covariance @ scores)
        yield Change(column, "spread", float(sd_p / sd_q) if sd_q else np.inf, float(chdtrc(1, statistic)))
    if len(masses) > 1:
        statistic = difference[1:] @ np.linalg.solve(covariance[1:, 1:], difference[1:])
        distance = np.abs(np.cumsum(np.bincount(which, pooled.contrast))).max()
        yield Change(column, "shape", float(distance), float(chdtrc(len(masses) - 1, statistic)))


def _bins(masses: Array, least: float) -> Indices:
    """A bin for each value: about `_BINS` equal ones, none of which holds less than `least`."""
    total, edges, done = np.cumsum(masses), [], 0.0
    width = max(1 / _BINS, least) * (1 - 1e-9)
    while (last := int(np.searchsorted(total, done + width))) < len(total):
        if last and masses[last] > width and total[last - 1] - done >= least:  # a common value gets its own
            last -= 1
        if 1 - total[last] < least:
            break
        edges.append(last)
        done = total[last]
    return np.searchsorted(edges, np.arange(len(masses)))


def _in_share(column: str, kind: str, samples: Sequence[Sample], rows: Sequence[Indices]) -> Change:
    """Fisher's exact test of how many `rows` each sample has. Weighted rows count at their effective number."""
    from scipy.stats import fisher_exact

    table, shares = [], []
    for sample, marked in zip(samples, rows, strict=True):
        w, own = sample.masses, _marked(marked, sample.masses)
        shares.append(w @ own)
        rarer = own == (shares[-1] < 0.5)
        heavy = w * rarer if w @ rarer else w
        size = sample.effective_size(heavy) / heavy.sum()
        table.append([round(size * shares[-1]), round(size * (1 - shares[-1]))])
    return Change(column, kind, float(shares[0] - shares[1]), float(fisher_exact(table).pvalue))


def _marked(rows: Indices, masses: Array) -> Mask:
    return np.bincount(rows, minlength=len(masses)) > 0
