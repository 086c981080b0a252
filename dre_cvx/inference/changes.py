"""The ways in which a column can differ between two tables, each with its size and its own test."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._utils import Array, Mask, SparseRows, joined, with_progress
from ..objective import Sample
from ..problems import TrimmedProblem
from ..storage import stored
from ..tables import MISSING, Region, Samples
from ..tuning import FEW
from .hotelling import Hotelling, Pooled, pvalues
from .sampling import Sampling

_BINS = 10


@stored
class Change(NamedTuple):
    """A `kind` of change in a `column`: how large it is, and its adjusted p-value."""

    column: str
    kind: str
    size: float
    pvalue: float


def in_means(samples: Samples, sampling: Sampling, rng: np.random.Generator) -> tuple[Any, ...]:
    """The statistic of all the features, its p-value and its method; and each column's change."""
    live = TrimmedProblem.of(samples, nu=1.0).program.without_weightless_rows()
    design, pooled = samples.design, Pooled(samples.p, samples.q, sampling)
    rows, sources = joined([live.P, live.Q], axis=0), np.array(list(design.sources.values()))
    live.require_room(min(rows.shape) if pooled.is_exchangeable else len(sources), len(sources))
    # A column's own test leaves its missing values to the test of those.
    missing = np.isin(design.names, [f"{name}={MISSING}" for name in design.encoder.fills or ()])
    names = list(dict.fromkeys(sources.tolist()))
    own = [np.flatnonzero((sources == name) & ~missing) for name in names]
    tests = [Hotelling(rows, pooled, columns) for columns in with_progress([slice(None), *own], "means")]
    method, pvalue, adjusted = pvalues(tests, rng)
    changes = [
        Change(name, *_size(rows[:, own[k]], pooled), adjusted.item(k)) for k, name in enumerate(names)
    ]
    return tests[0].statistic, float(pvalue), method, changes


def _size(block: Array, pooled: Pooled) -> tuple[str, float]:
    difference, entries = pooled.contrast @ block, block.csr.data if isinstance(block, SparseRows) else block
    if len(difference) > 1 and np.isin(entries, (0, 1)).all():
        return "levels", float(np.abs(difference).sum() / 2)
    sd_q, sd = (np.sqrt(Sample(block, w).variances) for w in (pooled.each[1], pooled.masses))
    sizes = difference / np.where(sd_q > sd / 1e6, sd_q, np.where(sd > 0, sd, 1))
    return ("mean", float(sizes[0])) if len(sizes) == 1 else ("features", float(np.abs(sizes).max(initial=0)))


def in_the_rest(bulk: Samples, sampling: Sampling) -> Iterator[Change]:
    """Every other change in a column. The `bulk` is without the far rows."""
    design, encoder, whole = bulk.design, bulk.design.encoder, Pooled(*bulk.given, sampling)

    def marked(rows: Sequence[Any]) -> Mask:
        return np.bincount(np.append(rows[0], rows[1] + len(bulk.P)), minlength=len(whole.live)) > 0

    def in_values(k: int, within: Mask) -> Iterator[Change]:
        if all(each.any() for each in np.split(within & whole.live, [len(bulk.P)])):
            pooled = Pooled(*bulk.given, sampling, within)
            x = np.append(bulk.P[:, k], bulk.Q[:, k])[pooled.live]
            yield from _in_spread_and_shape(design.sources[design.names[k]], x, pooled)

    apart: list[tuple[Any, Mask]] = []  # some columns, and the rows in them that have a test of their own
    for name, lacking in (encoder.missing or {}).items():
        yield _in_share(name, "missing", marked(lacking), whole)
        columns = [k for k, feature in enumerate(encoder.features) if feature[0] == name]
        apart.append((columns, marked(lacking)))
    if len(encoder.kinds) == 1 and encoder.had_empty_rows:  # an empty row is a missing value
        p, q = (s.reweighted(np.ones(len(s.rows)) if s.weights is None else s.weights) for s in bulk.pair)
        yield _in_share(encoder.layout.columns[0], "missing", ~whole.live, Pooled(p, q, sampling))
    for group in bulk.support.left_out:
        if isinstance(group.region, Region):
            k, rows = group.region.columns[0], marked(group.rows)
            yield _in_share(design.sources[design.names[k]], "far rows", rows, whole)
            yield from (own._replace(kind="far values") for own in in_values(k, rows) if own.kind == "shape")
            apart.append((group.region.columns, rows))
    for k in with_progress(np.flatnonzero(~encoder.indicators).tolist(), "columns"):
        tested = np.any([rows for columns, rows in apart if k in columns], axis=0)
        yield from in_values(k, whole.live & ~tested)


def _in_spread_and_shape(column: str, x: Array, pooled: Pooled) -> Iterator[Change]:
    """The means of the squared ranks, as in Mood's test, and those of indicators: both on bins of the values."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) < 3:  # its mean is all that there is to it
        return
    masses, least = np.bincount(which, pooled.masses), FEW / pooled.sizes.min()
    bins = ((np.cumsum(masses) - masses / 2) * min(_BINS, 1 // least)).astype(int)
    shares = np.bincount(bins, masses)
    bins[shares[bins] < least / 2] = shares.argmax()  # beside a common value, a bin may be nearly empty
    bins = np.unique(bins, return_inverse=True)[1][which]
    shares = np.bincount(bins, pooled.masses)
    if len(shares) > 2:
        scores = (np.cumsum(shares) - shares / 2 - 0.5) ** 2
        sd_p, sd_q = (np.cov(x, aweights=w, ddof=0) ** 0.5 for w in pooled.each)
        size = float(sd_p / sd_q) if sd_q else np.inf
        yield Change(column, "spread", size, Hotelling(scores[bins, None], pooled).pvalue)
    if len(shares) > 1:
        size = float(np.abs(np.cumsum(np.bincount(which, pooled.contrast))).max())
        indicators = np.eye(len(shares))[1:].take(bins, axis=1).T  # stored by column, which is faster
        yield Change(column, "shape", size, Hotelling(indicators, pooled).pvalue)


def _in_share(column: str, kind: str, marked: Mask, pooled: Pooled) -> Change:
    """Fisher's exact test of how many rows are `marked`. Weighted rows count at their effective number."""
    marks = 1.0 * marked[pooled.live]
    shares = pooled.each @ marks
    pvalue = float(scipy.stats.fisher_exact(np.round(pooled.sizes * [shares, 1 - shares])).pvalue)
    if not pooled.is_exchangeable:
        pvalue = max(pvalue, Hotelling(marks[:, None], pooled).pvalue)
    return Change(column, kind, float(shares[0] - shares[1]), pvalue)
