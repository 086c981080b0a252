"""Both samples as one list of rows, and the test of their means."""

from typing import Any

import numpy as np
from scipy.special import betaincc

from .._utils import Array, with_progress
from ..objective import Sample

PERMUTATIONS, _AT_ONCE = 999, 2_000_000  # and the entries of a batch of them
_NULL = 1e-11  # an eigenvalue, over the largest
_LUMPY = 0.05  # roughly, the relative error that heavy rows put in the statistic's variance
_WIDE = 0.5  # columns for each row, from which their correlations are too noisy to undo
_TIED = 1 - 1e-9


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
        """Drawn as if nothing had changed: the observations are dealt out again, or their signs flipped."""
        if not self.exchangeable:
            return self.contrast * rng.choice([-1.0, 1.0], (count, len(self.contrast)))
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
        sizes = with_progress(
            [len(each) for each in np.array_split(range(PERMUTATIONS), batches)], "permutations"
        )
        chance = np.vstack([self._statistics(self.pooled.contrasts(size, rng)) for size in sizes])
        least = self._tails(chance)[:, 1:].min(axis=1, keepdims=True)
        beaten = np.column_stack(
            [chance[:, 0] >= _TIED * self.observed[0], _TIED * least <= self._tails(self.observed)[1:]]
        )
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
