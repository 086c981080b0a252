"""The ways in which one column can change, each with its size and its own test."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._utils import Array, Indices, Mask, as_masses
from ..objective import Sample
from ..storage import stored
from ..tables import Region, Samples
from ..tuning import FEW
from .pooled import Pooled

_BINS = 10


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
    (a, b), gaps = (each.masses for each in bulk.given), design.encoder.gaps or {}
    far = [(group.region, group.rows) for group in support.left_out if isinstance(group.region, Region)]

    def pooled(k: int, p: Mask, q: Mask) -> tuple[str, Array, Pooled]:
        rows = Pooled(bulk.p.reweighted(a * p), bulk.q.reweighted(b * q))
        return design.sources[design.names[k]], rows.of(bulk.P[:, k], bulk.Q[:, k]), rows

    for name, missing in gaps.items():
        yield _in_share(name, "missing", bulk.given, missing)
    if len(design.encoder.kinds) == 1 and design.encoder.had_empty_rows:  # in a single column, that is a gap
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
        for top, bottom in [gaps.get(features[k][0], ([], [])), *tested_apart]:
            p[top] = q[bottom] = False
        if p.any() and q.any():
            yield from _spread_and_shape(*pooled(k, p, q))


def _spread_and_shape(column: str, x: Array, pooled: Pooled) -> Iterator[Change]:
    """Mood's test of the squared ranks, and χ², on bins of the pooled values."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) < 3:  # its mean is all that there is to it
        return
    bins = _bins(np.bincount(which, pooled.masses).astype(float), FEW / pooled.sizes.min())[which]
    masses, noise, gap = (np.bincount(bins, w) for w in (pooled.masses, pooled.noise, pooled.contrast))
    centred = np.eye(len(masses)) - masses
    covariance = centred.T * noise @ centred
    if len(masses) > 2:
        scores = (np.cumsum(masses) - masses / 2 - 0.5) ** 2
        sd_p, sd_q = (
            np.sqrt(np.cov(x, aweights=w.clip(0), ddof=0)) for w in (pooled.contrast, -pooled.contrast)
        )
        statistic = (scores @ gap) ** 2 / (scores @ covariance @ scores)
        yield Change(column, "spread", float(sd_p / sd_q) if sd_q else np.inf, float(chdtrc(1, statistic)))
    if len(masses) > 1:
        statistic = gap[1:] @ np.linalg.solve(covariance[1:, 1:], gap[1:])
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
