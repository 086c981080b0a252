"""The ways in which one column can change, each with its size and its own test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._utils import Array, Indices, Mask
from ..tables import Design, Samples
from ..tuning import FEW
from .pooled import Pooled

_BINS = 10


class Change(NamedTuple):
    """A `kind` of change in a `column`: how large it is, and its adjusted p-value."""

    column: str
    kind: str
    size: float
    pvalue: float


def in_bulk(samples: Samples) -> Iterator[Change]:
    """The spread and the shape of each number, among the rows that have it and are not far out."""
    design, P, Q, a, b = samples
    gaps, features = design.encoder.gaps or {}, design.encoder.features
    whole = Pooled(design, a, b)
    for k in np.flatnonzero(~design.encoder.indicators):
        pooled = whole
        if missing := gaps.get(features[k][0]):
            known = [w * ~marked(rows, len(w)) for w, rows in zip((a, b), missing, strict=True)]
            if not (known[0].any() and known[1].any()):
                continue
            pooled = Pooled(design, *known)
        yield from _spread_and_shape(design.sources[design.names[k]], pooled.of(P[:, k], Q[:, k]), pooled)


def _spread_and_shape(column: str, x: Array, pooled: Pooled) -> Iterator[Change]:
    """Mood's test of the squared ranks, and χ², on bins of the pooled values."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) < 3:  # its mean is all that there is to it
        return
    bins = _bins(np.bincount(which, pooled.masses), FEW / pooled.sizes.min())[which]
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


def in_share(column: str, kind: str, design: Design, masses: tuple[Array, Array], rows: list[Mask]) -> Change:
    """Fisher's exact test of how many `rows` each sample has. Weighted rows count at their effective number."""
    from scipy.stats import fisher_exact

    table, shares = [], []
    for k, (w, own) in enumerate(zip(masses, rows, strict=True)):
        shares.append(w @ own)
        rarer = own == (shares[-1] < 0.5)
        heavy = w * rarer if w @ rarer else w
        size = heavy.sum() / (heavy @ design.per_observation(w, k))
        table.append([round(size * shares[-1]), round(size * (1 - shares[-1]))])
    return Change(column, kind, float(shares[0] - shares[1]), float(fisher_exact(table).pvalue))


def marked(rows: Indices, count: int) -> Mask:
    return np.bincount(rows, minlength=count) > 0
