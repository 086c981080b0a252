"""The ways in which two tables can differ, each with its size and its own test."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincc, chdtrc, fdtrc

from .._utils import Array, Indices, Mask, SparseRows, inverse_root, scatter, squared_lengths, with_progress
from ..objective import Sample
from ..storage import stored
from ..tables import Region, Samples
from ..tuning import FEW
from .sampling import Moves, Sampling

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

    def __init__(self, p: Sample, q: Sample, sampling: Sampling) -> None:
        a, b = p.masses, q.masses
        self.live, self.sampling = (a > 0, b > 0), sampling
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

    def of(self, p: Any, q: Any) -> Array:
        return np.concatenate([p[self.live[0]], q[self.live[1]]])

    def contrasts(self, count: int, rng: np.random.Generator) -> Array:
        """Drawn as if nothing had changed: the observations are dealt out again, or their noise gets signs."""
        if not self.exchangeable:
            return np.sqrt(self.noise) * rng.choice([-1.0, 1.0], (count, len(self.noise)))
        counts, size = self.counts.astype(int), round(self.sizes[0])
        method: Any = "count" if counts.max() == 1 else "marginals"
        dealt = rng.multivariate_hypergeometric(counts, size, count, method=method)
        return dealt / size - (counts - dealt) / (counts.sum() - size)

    def designed(self, rows: Array, root: Array) -> float:
        """The p-value for the means of rows·root under clusters and strata, with Rao and Scott's correction."""
        mean = self.masses @ rows
        moves = (
            Moves(rows[own], self.contrast[own], [(-self.contrast[own], mean)])
            for own in (self.in_p, ~self.in_p)
        )
        spread = root.T @ self.sampling.take(self.live).covariance(*moves) @ root + _NULL * np.eye(
            root.shape[1]
        )
        if not len(spread):
            return 1.0
        statistic = np.sum((self.contrast @ rows @ root) ** 2) / np.trace(spread)
        free = np.trace(spread) ** 2 / np.sum(spread**2)
        return float(fdtrc(free, free * self.sampling.freedom, statistic))

    def of_bins(self, bins: Indices, scores: Array) -> float:
        """The p-value for the means of these scores of each row's bin."""
        masses, noise = (np.bincount(bins, w).astype(float) for w in (self.masses, self.noise))
        root = inverse_root(scatter(scores, noise, masses @ scores), noise.sum())[0]
        if not self.sampling.is_plain:
            return self.designed(scores[bins], root)
        return float(chdtrc(root.shape[1], np.sum((np.bincount(bins, self.contrast) @ scores @ root) ** 2)))


class MeanTest:
    """Hotelling's statistic for each block of columns. The first block is all of them, and is tested alone."""

    def __init__(self, pooled: Pooled, blocks: list[Array], rng: np.random.Generator) -> None:
        self.pooled, self.n = pooled, pooled.sizes.sum()
        self.blocks = [_whitened(block, pooled) for block in with_progress(blocks, "means")]
        self.ranks = np.array([block.root.shape[1] for block in self.blocks])
        self.observed = self._statistics(pooled.contrast[None])[0]
        self.method, pvalues = "asymptotic", self._tails(self.observed)
        if not pooled.sampling.is_plain:
            self.method = "Rao-Scott"
            pvalues = np.array([pooled.designed(each.rows, each.root) for each in self.blocks])
        self.pvalue, self.columns = float(pvalues[0]), holm(pvalues[1:])
        if pooled.sampling.is_plain and max(map(self._lumpiness, self.blocks)) >= _LUMPY:
            self.method, (self.pvalue, self.columns) = "permutation", self._permuted(rng)

    def _lumpiness(self, block: "_Block") -> float:
        (rows, mean, root), pooled = block, self.pooled
        if isinstance(rows, SparseRows):  # as if the columns were uncorrelated
            weights = 1 / rows.moment(2, pooled.noise, mean)
            distances = np.square(rows) @ weights - rows @ (2 * mean * weights) + mean**2 @ weights
        else:
            distances = squared_lengths(rows, mean, root)
        return (
            np.sum((pooled.noise * distances) ** 2 / pooled.counts)
            / max(root.shape[1], 1)
            * self.n
            / pooled.sizes.min()
        )

    def _statistics(self, contrasts: Array) -> Array:
        sums = contrasts.sum(axis=1, keepdims=True)
        squares = [
            np.square((contrasts @ rows - sums * mean) @ root).sum(axis=1) for rows, mean, root in self.blocks
        ]
        return np.column_stack(squares) * (1 - 1 / self.n)

    def _tails(self, statistics: Array) -> Array:
        """Hotelling's law, which is exact for normal rows and tends to χ² for any."""
        ranks = self.ranks.clip(1, max(self.n - 2, 1))
        return betaincc(ranks / 2, max(self.n - 1, 2) / 2 - ranks / 2, (statistics / (self.n - 1)).clip(0, 1))

    def _permuted(self, rng: np.random.Generator) -> tuple[float, Array]:
        """Each column's p-value is set against the least of every permutation: Westfall and Young's method."""
        batches = min(PERMUTATIONS * len(self.pooled.noise) // _AT_ONCE + 1, PERMUTATIONS)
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


class _Block(NamedTuple):
    """Where nothing changed, contrast·rows·root has uncorrelated entries of variance 1; or less, if they are many."""

    rows: Array
    mean: Array
    root: Array


def _whitened(rows: Array, pooled: Pooled) -> _Block:
    if not (varies := rows.max(axis=0) > rows.min(axis=0)).all():
        rows = rows[:, varies]
    mean, (n, d) = pooled.masses @ rows, rows.shape
    if d < n:
        covariance = scatter(rows, pooled.noise, mean)
        scale = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    else:  # the rows' inner products have the same eigenvalues, and are fewer
        scaled, root_noise = rows / np.sqrt(Sample(rows, pooled.masses).variances), np.sqrt(pooled.noise)
        inner = scaled @ getattr(scaled, "csr", scaled).T
        inner -= pooled.masses @ inner
        inner -= (inner @ pooled.masses)[:, None]
        values, vectors = np.linalg.eigh(inner * np.outer(root_noise, root_noise))
    seen = values > _NULL * values.max(initial=0)
    values, vectors = values[seen], vectors[:, seen]
    shrunk = values + 3 * values.mean() if len(values) >= _WIDE * pooled.sizes.sum() else values
    if d < n:
        return _Block(rows, mean, vectors / scale[:, None] / np.sqrt(shrunk))
    return _Block(vectors / root_noise[:, None], 0 * values, np.diag(np.sqrt(values / shrunk)))


@stored
class Change(NamedTuple):
    """A `kind` of change in a `column`: how large it is, and its adjusted p-value."""

    column: str
    kind: str
    size: float
    pvalue: float


def by_column(bulk: Samples, sampling: Sampling) -> Iterator[Change]:
    """Every test of a single column but that of its mean. The `bulk` is without the far rows."""
    design, support = bulk.design, bulk.support
    (a, b), missing = (each.masses for each in bulk.given), design.encoder.missing or {}
    far = [(group.region, group.rows) for group in support.left_out if isinstance(group.region, Region)]

    def pooled(k: int, p: Mask, q: Mask) -> tuple[str, Array, Pooled]:
        rows = Pooled(bulk.p.reweighted(a * p), bulk.q.reweighted(b * q), sampling)
        return design.sources[design.names[k]], rows.of(bulk.P[:, k], bulk.Q[:, k]), rows

    for name, lacking in missing.items():
        yield _in_share(name, "missing", bulk.given, lacking, sampling)
    if len(design.encoder.kinds) == 1 and design.encoder.had_empty_rows:  # an empty row is a missing value
        whole = [s.reweighted(np.ones(len(s.rows)) if s.weights is None else s.weights) for s in bulk.pair]
        empty = [np.flatnonzero(own == 0) for own in (a, b)]
        yield _in_share(design.encoder.layout.columns[0], "missing", whole, empty, sampling)
    for region, rows in far:
        k = region.columns[0]
        yield _in_share(design.sources[design.names[k]], "far rows", bulk.given, rows, sampling)
        if min(map(len, rows)) >= FEW:
            within = _spread_and_shape(*pooled(k, _marked(rows[0], a), _marked(rows[1], b)))
            yield from (change._replace(kind="far values") for change in within if change.kind == "shape")
    features = design.encoder.features
    for k in with_progress(np.flatnonzero(~design.encoder.indicators).tolist(), "columns"):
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
    masses = np.bincount(bins, pooled.masses)
    if len(masses) > 2:
        scores = (np.cumsum(masses) - masses / 2 - 0.5) ** 2
        sd_p, sd_q = (np.cov(x, aweights=(sign * pooled.contrast).clip(0), ddof=0) ** 0.5 for sign in (1, -1))
        size = float(sd_p / sd_q) if sd_q else np.inf
        yield Change(column, "spread", size, pooled.of_bins(bins, scores[:, None]))
    if len(masses) > 1:
        distance = np.abs(np.cumsum(np.bincount(which, pooled.contrast))).max()
        yield Change(column, "shape", float(distance), pooled.of_bins(bins, np.eye(len(masses))[:, 1:]))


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


def _in_share(
    column: str, kind: str, samples: Sequence[Sample], rows: Sequence[Indices], sampling: Sampling
) -> Change:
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
    pvalue = float(fisher_exact(table).pvalue)
    if not sampling.is_plain:
        pooled = Pooled(samples[0], samples[1], sampling)
        marks = pooled.of(*map(_marked, rows, [each.masses for each in samples]))
        pvalue = max(pvalue, pooled.of_bins(marks.astype(int), np.eye(marks.max() + 1)))
    return Change(column, kind, float(shares[0] - shares[1]), pvalue)


def _marked(rows: Indices, masses: Array) -> Mask:
    return np.bincount(rows, minlength=len(masses)) > 0
