"""Do two samples' rows have the same means? One statistic, and its law where nothing changed."""

from typing import Any

import numpy as np
from scipy.special import betainc, fdtrc

from .._utils import Array, SparseRows, scatter, squared_lengths, with_progress
from ..objective import Sample
from .sampling import Moves, Sampling

_PERMUTATIONS, _AT_ONCE = 999, 2_000_000  # and the entries of a batch of them
_NULL = 1e-11  # an eigenvalue, over the largest
_LUMPY = 0.05  # roughly, the relative error that heavy rows put in the statistic's variance
_WIDE = 0.5  # columns for each row, from which their correlations are too noisy to undo
_TIED = 1 - 1e-9


class Pooled:
    """Both samples' `live` rows, the numerator's first. A difference of means is Σ contrast_i·x_i."""

    def __init__(self, p: Sample, q: Sample, sampling: Sampling, within: Any = True) -> None:
        masses, self.n_p, self.sampling = np.append(p.masses, q.masses) * within, len(p.rows), sampling
        a, b = (w / w.sum() for w in np.split(masses, [self.n_p]))
        self.live = masses > 0
        self.each = np.array([np.append(a, 0 * b)[self.live], np.append(0 * a, b)[self.live]])
        self.contrast, self.counts = self.each[0] - self.each[1], np.append(p.counts, q.counts)[self.live]
        self.squares = self.contrast**2 / self.counts  # each row's part of the variance, if it is a unit
        self.sizes = np.array([p.effective_size(a), q.effective_size(b)])
        self.masses = self.sizes @ self.each / self.sizes.sum()
        self.is_even = self.sizes.sum() > _TIED * self.counts.sum()
        self.is_exchangeable = self.is_even and sampling.is_plain

    def dealt_again(self, times: int, rng: np.random.Generator) -> Array:
        """The contrasts of so many permutations."""
        counts, size = self.counts.astype(int), round(self.sizes[0])
        method: Any = "count" if counts.max() == 1 else "marginals"
        dealt = rng.multivariate_hypergeometric(counts, size, times, method=method)
        return dealt / size - (counts - dealt) / (counts.sum() - size)

    def covariance(self, rows: Array) -> Array:
        """Of the difference of means, under the weights, clusters and strata."""
        mean = self.masses @ rows
        if self.sampling.is_plain:
            return scatter(rows, self.squares, mean)
        sampling = self.sampling.take(np.split(self.live, [self.n_p]))
        pairs = enumerate((rows[own], self.contrast[own]) for own in self.each > 0)
        return sampling.covariance([Moves(k, X, slope, [(slope, -mean)]) for k, (X, slope) in pairs])


class Hotelling:
    """The test of some columns. If nothing changed, contrast·rows·root has uncorrelated entries of variance 1."""

    def __init__(self, table: Array, pooled: Pooled, columns: Any = slice(None)) -> None:
        block = table[:, columns]
        varies = block.max(axis=0) > block.min(axis=0)
        self.table, self.columns, self.pooled = table, np.arange(table.shape[1])[columns][varies], pooled
        rows = block if varies.all() else self.rows
        self.mean, self.n = pooled.masses @ rows, pooled.sizes.sum()
        self.sd = np.sqrt(Sample(rows, pooled.masses).variances)
        if rows.shape[1] < len(rows):
            covariance = scatter(rows, pooled.masses, self.mean)
            values, axes = np.linalg.eigh(covariance / np.outer(self.sd, self.sd))
        else:
            scaled = (rows - self.mean) / self.sd * np.sqrt(pooled.masses)[:, None]
            axes, values, _ = np.linalg.svd(np.asarray(scaled).T, full_matrices=False)
            values **= 2
        seen = values > _NULL * values.max(initial=0)
        self.rank, values = seen.sum(), values[seen]
        if self.rank >= _WIDE * self.n:
            values += 3 * values.mean()
        self.root = axes[:, seen] / self.sd[:, None] / np.sqrt(values * np.sum(1 / pooled.sizes))
        self.statistic = float(self.of(pooled.contrast @ rows))

    @property
    def rows(self) -> Array:
        """Not kept, as a few columns of a sparse table are dense."""
        return self.table if len(self.columns) == self.table.shape[1] else self.table[:, self.columns]

    def of(self, differences: Array) -> Any:
        return np.square(differences @ self.root).sum(axis=-1) * (1 - 1 / self.n)

    def tail(self, statistics: Any) -> Any:
        """Hotelling's law, which is exact for independent normal rows and tends to χ² for any."""
        rank = np.clip(self.rank, 1, max(self.n - 2, 1))
        unexplained = np.clip(1 - statistics / (self.n - 1), 0, 1)
        return betainc((max(self.n - 1, 2) - rank) / 2, rank / 2, unexplained)

    @property
    def is_lumpy(self) -> bool:
        """Whether a few rows, or many columns, spoil that law."""
        rows, pooled, total = self.rows, self.pooled, np.sum(1 / self.pooled.sizes)
        if isinstance(rows, SparseRows):  # as if the columns were uncorrelated
            scaled, centre = rows / self.sd, self.mean / self.sd
            distances = np.square(scaled).sum(axis=1) - 2 * (scaled @ centre) + centre @ centre
        else:
            distances = total * squared_lengths(rows, self.mean, self.root)
        lumps = np.sum((pooled.masses * distances) ** 2 / pooled.counts) / max(self.rank, 1)
        return lumps * self.n / pooled.sizes.min() >= _LUMPY

    @property
    def pvalue(self) -> float:
        """With Rao and Scott's correction for weights, clusters and strata. Lumps may only make that raise it."""
        plain = float(self.tail(self.statistic))
        if self.pooled.is_exchangeable or not self.rank:
            return plain
        # Weights may go with the values. The pool's own spread stands in for heavy rows that were not drawn.
        squares = self.pooled.squares
        missed = _NULL if self.pooled.is_even else np.linalg.norm(squares) / squares.sum()
        spread = self.root.T @ self.pooled.covariance(self.rows) @ self.root + missed * np.eye(self.rank)
        free = np.trace(spread) ** 2 / np.sum(spread**2)
        ratio = self.statistic / (1 - 1 / self.n) / np.trace(spread)
        corrected = float(fdtrc(free, free * min(self.pooled.sampling.freedom, self.n), ratio))
        return max(corrected, plain) if self.is_lumpy else corrected


def pvalues(tests: list[Hotelling], rng: np.random.Generator) -> tuple[str, float, Array]:
    """The method, the first test's p-value, and the others' adjusted for their number. They share one table."""
    pooled = tests[0].pooled
    if not (pooled.is_exchangeable and any(test.is_lumpy for test in tests)):
        found = np.array([test.pvalue for test in with_progress(tests, "means")])
        return "asymptotic" if pooled.is_exchangeable else "Rao-Scott", found[0], holm(found[1:])
    # Westfall and Young's method sets each p-value against the least of every permutation.
    batches = min(_PERMUTATIONS * len(pooled.counts) // _AT_ONCE + 1, _PERMUTATIONS)
    beaten = np.zeros(len(tests))
    observed = np.array([test.pvalue for test in tests[1:]])
    for batch in with_progress(np.array_split(range(_PERMUTATIONS), batches), "permutations"):
        differences = pooled.dealt_again(len(batch), rng) @ tests[0].table
        whole, *parts = (test.of(differences[:, test.columns]) for test in tests)
        least = np.min(list(map(Hotelling.tail, tests[1:], parts)), axis=0)
        beaten[0] += np.sum(whole >= _TIED * tests[0].statistic)
        beaten[1:] += np.sum(_TIED * least[:, None] <= observed, axis=0)
    found = (1 + beaten) / (1 + _PERMUTATIONS)
    return "permutation", found[0], found[1:]


def holm(pvalues: Array) -> Array:
    order, adjusted = np.argsort(pvalues), np.ones(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
