"""Where both tables had data."""

import numpy as np

from .._utils import Array, Indices, Mask
from ..problems import Problem
from ..tables import Reason, Support

_AT_ONCE = 5000  # rows
Range = tuple[Array, Array]


def supported(problem: Problem, support: Support, delta: Array, encoded: Array, rows: Array) -> Mask:
    """Whether each new row is in a matched region, and within its rows' range in every feature and in the score."""
    places, found = support.places(encoded, rows), np.zeros(len(rows), dtype=bool)
    p = problem.P[(problem.a > 0) & ~support.mask(0, len(problem.a))]
    q = problem.Q[problem.b > 0]
    bulk = _shared(p, q)
    for k in np.intersect1d(places, np.flatnonzero(support.matched & (support.shares[:, 0] > 0))):
        low, high = _of_group(problem, support.left_out[k - 1].rows, bulk) if k else bulk
        own = np.flatnonzero(places == k)
        for part in np.array_split(own, len(own) // _AT_ONCE + 1):
            values = np.asarray(rows[part])
            found[part] = ((values >= low) & (values <= high)).all(axis=1)
    (low, high), scores = _shared(p @ delta, q @ delta), rows @ delta
    if support.mask(0, len(problem.a), Reason.BEYOND).any():  # the denominator is known to end there
        high = np.max(q @ delta, keepdims=True)
    return found & ((places > 0) | ((scores >= low) & (scores <= high)))


def _range(rows: Array) -> Range:
    """Widened by about what doubling the rows would add to it."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    margin = (high - low) / np.log2(2 * len(rows))
    return low - margin, high + margin


def _shared(p: Array, q: Array) -> Range:
    (p_low, p_high), (q_low, q_high) = _range(p), _range(q)
    return np.maximum(p_low, q_low), np.minimum(p_high, q_high)


def _of_group(problem: Problem, rows: tuple[Indices, Indices], bulk: Range) -> Range:
    """Its own range where it lies apart. A few rows say little about the other features, so the bulk's counts too."""
    own = np.vstack([problem.P[rows[0]], problem.Q[rows[1]]])
    low, high = own.min(axis=0), own.max(axis=0)
    apart = (low > bulk[1]) | (high < bulk[0])
    return np.where(apart, low, np.minimum(low, bulk[0])), np.where(apart, high, np.maximum(high, bulk[1]))
