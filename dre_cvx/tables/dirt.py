"""Take the weight off rows that are not to be trusted, before any features are made of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._utils import Array, Mask, listing, spaced_rows
from .decay import Decay
from .screening import gross_errors
from .support import FAR_OUT, LeftOut, Support


def screened(
    support: Support, names: Sequence[str], numbers: Mask, P: Array, Q: Array, counts: list[Array]
) -> Support:
    """With the rows that hold gross errors left out."""
    groups, fences, usual = [], [], Q[spaced_rows(counts[1])]
    with np.errstate(all="ignore"):  # sentinels may overflow
        for region, inside in gross_errors(P, Q, counts, np.flatnonzero(numbers)):
            for k, (X, rows) in enumerate(zip((P, Q), inside, strict=True)):
                if len(rows):
                    columns = [names[j] for j in region.leading(X[rows], usual)]
                    groups.append(LeftOut(k, rows, FAR_OUT, listing(columns, 3)))
            fences += [region] * bool(len(inside[1]))
    return replace(support, left_out=(*support.left_out, *groups), fences=tuple(fences))


def decayed(
    support: Support, names: Sequence[str], numbers: Mask, P: Array, Q: Array, a: Array, b: Array
) -> Support:
    """With each row's ω, and the rows on which it is 0 left out."""
    decay, groups = Decay.of(P, Q, a, b, np.flatnonzero(numbers)), []
    omega = decay.weights(P), decay.weights(Q)
    for k, (X, masses) in enumerate([(P, a), (Q, b)]):
        if not masses @ omega[k]:
            raise ValueError(
                "decay=True leaves one sample no weight, as the two do not overlap. Fit without it."
            )
        rows = np.flatnonzero((masses > 0) & (omega[k] == 0))
        farthest = decay.farthest(X[rows]) if len(rows) else rows
        for column in np.unique(farthest):
            groups.append(LeftOut(k, rows[farthest == column], "decay=True left it no weight", names[column]))
    fences = (*support.fences, *[decay] * any(group.sample for group in groups))
    return replace(support, left_out=(*support.left_out, *groups), fences=fences, decay=decay, omega=omega)
