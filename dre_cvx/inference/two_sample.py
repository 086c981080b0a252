"""Did the bulk change, where, and by how much?"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaincc

from .._utils import Array, Displayed, Frozen, Table, as_count, with_progress
from ..errors import DataWarning, DREError, warn
from ..fitting import Margins, Request
from ..problems import TrimmedProblem
from ..results import far_rows_differ, left_out_notes
from ..tables import MAX_FEATURE_BYTES, Reading, fit_design
from .divergence import Divergence, divergence

_PERMUTATIONS, _AT_ONCE = 999, 2_000_000  # and the entries of a batch of them
_NULL = 1e-11  # an eigenvalue, over the largest
_LUMPY = 0.05  # roughly, the relative error that heavy rows put in the statistic's variance
_WIDE = 0.5  # columns for each row, from which their correlations are too noisy to undo
_TIED = 1 - 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class TwoSampleTest(Frozen, Displayed):
    """The result of `two_sample_test`. It unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    statistic, pvalue : float
    columns : dict
        For each source column, a p-value for its own change, adjusted for the number of columns.
    divergence : Estimate
        KL(p‖q) within the model, corrected for optimism; NaN if the samples do not overlap.
    method : {"asymptotic", "permutation"}
    notes : tuple of str
    """

    statistic: float
    pvalue: float
    columns: dict[str, float]
    divergence: Divergence
    method: str
    notes: tuple[str, ...]

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def _blocks(self) -> list[str | Table]:
        rows = sorted(self.columns.items(), key=lambda pair: pair[1])
        return [
            f"Two-sample test: p = {self.pvalue:.3g} ({self.method}), from a statistic of {self.statistic:.4g}",
            *repr(self.divergence).splitlines(),
            Table(["column", "adjusted p-value"], rows),
            *[".columns has them all."] * (len(rows) > Table.limit),
            *self.notes,
        ]


def two_sample_test(X_p: Any, X_q: Any, *, features: Any = None, seed: int = 0) -> TwoSampleTest:
    """Test whether two samples differ, once the gross errors in either are set aside.

    It is the score test of δ = 0 at ν = 1. With Δ the gap between the features' means and S their covariance, ::

        statistic = ΔᵀS⁻¹Δ / (1/n_p + 1/n_q)

    The p-value is asymptotic unless a few rows, or many columns, would spoil that. It then comes from 999 permutations.
    Features are learnt from the pooled rows, so they are the same under every permutation.

    Parameters
    ----------
    X_p, X_q : tables, as for `fit`
    features : str, callable or scikit-learn transformer, optional
        The test sees changes in their means. "quadratic" adds spreads and correlations, and "splines" shapes.
    seed : int, default 0

    Returns
    -------
    TwoSampleTest

    Examples
    --------
    >>> import numpy as np, dre_cvx as dre
    >>> new, old = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> new[:10, 0] = 999
    >>> dre.two_sample_test(new, old).pvalue > 0.05
    True
    >>> [name for name, p in dre.two_sample_test(new + [0, 0.5], old).columns.items() if p < 0.05]
    ['x1']
    """
    if isinstance(X_p, Margins) or isinstance(X_q, Margins):
        raise TypeError(
            "two_sample_test needs rows. For margins, use dre.coefficient_table(dre.fit(margins, survey))."
        )
    reading, seed = Reading(gaps=True, screen=True), as_count(seed, "seed", least=0)
    data = fit_design(X_p, X_q, features, None, None, MAX_FEATURE_BYTES, replace(reading, blind=True))
    problem = TrimmedProblem.of_design(data, nu=1.0, penalty=None, constraints=None)
    problem.design.require_no_identifier()
    live, sources = problem.program.without_weightless_rows(), np.array(list(problem.design.sources.values()))
    live.require_room(min(len(live.P) + len(live.Q), len(sources)), len(sources))
    rows, names = np.vstack([live.P, live.Q]), list(dict.fromkeys(sources.tolist()))
    blocks = [_whitened(rows), *(_whitened(rows[:, sources == name]) for name in names)]
    law = _Law(blocks, len(live.P))
    pvalues = law.asymptotic() if law.holds else law.permuted(np.random.default_rng(seed))

    size = Divergence(np.nan, np.nan, ("No ratio could be fitted; dre.fit says why.",), "KL divergence", 0, 0)
    with suppress(DREError):
        request = Request((X_p, X_q), (None, None), MAX_FEATURE_BYTES, reading, features=features, seed=seed)
        size = divergence(request.choose().solution)
    notes = (
        *problem.design.remarks,
        *(note for note in left_out_notes(problem) if note.startswith("Set aside")),
    )
    if (differ := far_rows_differ(problem)) and pvalues[0] > 0.05:
        warn(f"The bulk shows no change, but many rows were set aside. {differ[0]}", DataWarning)
    columns = dict(zip(names, pvalues[1:].tolist(), strict=True))
    method = "asymptotic" if law.holds else "permutation"
    return TwoSampleTest(float(law.observed[0]), float(pvalues[0]), columns, size, method, (*notes, *differ))


def _whitened(rows: Array) -> Array:
    """Orthonormal columns that span the centred rows; only partly evened out, if they are many."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    rows = rows - rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0)
    n, d = rows.shape
    values, vectors = np.linalg.eigh(rows.T @ rows if d < n else rows @ rows.T)
    seen = values > _NULL * values.max(initial=0)
    values, vectors = values[seen], vectors[:, seen]
    axes = rows @ (vectors / np.sqrt(values)) if d < n else vectors
    return axes if len(values) < _WIDE * n else axes * np.sqrt(values / (values + 3 * values.mean()))


class _Law:
    """The statistic of all the columns and then of each one, when the first `count` rows are the numerator's."""

    def __init__(self, blocks: list[Array], count: int) -> None:
        self.axes, self.count, self.n = np.hstack(blocks), count, len(blocks[0])
        self.ranks = np.array([block.shape[1] for block in blocks])
        self.owners = np.arange(len(blocks)).repeat(self.ranks)
        self.observed = self._statistics(np.arange(self.n)[None] < count)[0]
        lumps = [np.square(np.square(block).sum(axis=1)).sum() / max(block.shape[1], 1) for block in blocks]
        self.holds = bool(max(lumps) * self.n / min(count, self.n - count) < _LUMPY)

    def _statistics(self, marked: np.ndarray) -> Array:
        squares = np.square(marked @ self.axes) * (
            self.n * (self.n - 1) / (self.count * (self.n - self.count))
        )
        return np.array([np.bincount(self.owners, row, len(self.ranks)) for row in squares], dtype=float)

    def _tails(self, statistics: Array) -> Array:
        """Hotelling's law, which is exact for normal rows and tends to χ² for any."""
        ranks = self.ranks.clip(1, max(self.n - 2, 1))
        return betaincc(ranks / 2, max(self.n - 1, 2) / 2 - ranks / 2, (statistics / (self.n - 1)).clip(0, 1))

    def asymptotic(self) -> Array:
        """The columns' p-values are adjusted by Holm's method."""
        pvalues = self._tails(self.observed)
        order = 1 + np.argsort(pvalues[1:])
        pvalues[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)).clip(max=1)
        return pvalues

    def permuted(self, rng: np.random.Generator) -> Array:
        """Each column's p-value is set against the least of every permutation: Westfall and Young's method."""
        batches = np.array_split(
            np.arange(_PERMUTATIONS), min(_PERMUTATIONS * self.n // _AT_ONCE + 1, _PERMUTATIONS)
        )
        marks = (
            np.tile(np.arange(self.n) < self.count, (len(each), 1))
            for each in with_progress(batches, "permutations")
        )
        chance = np.vstack([self._statistics(rng.permuted(marked, axis=1)) for marked in marks])
        least = self._tails(chance)[:, 1:].min(axis=1, keepdims=True)
        beaten = np.column_stack(
            [chance[:, 0] >= _TIED * self.observed[0], _TIED * least <= self._tails(self.observed)[1:]]
        )
        return (1 + beaten.sum(axis=0)) / (1 + _PERMUTATIONS)
