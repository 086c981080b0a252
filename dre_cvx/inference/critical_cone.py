"""The derivative of a maximiser, as a small quadratic programme.

Under a perturbation that adds g to the gradient, δ and the thresholds move by the v that maximises g·v − ½ vᵀHv
among the directions that cost nothing to first order. A tied row with a fractional weight has to stay on its
threshold. One at its full weight may sink below it, and one at no weight may rise above it.
"""

import numpy as np
from scipy.linalg import null_space

from .._utils import Array, Indices

_SPRING = 1e-10  # holds a threshold between two rows, or a direction that collinear columns leave free
_DEPENDENT = 1e-10  # a singular value, over the largest
_SATISFIED = 1e-7  # relative


def responses(H: Array, E: Array, e: Array, G: Array, h: Array, pulls: Array, shifts: Array) -> Array:
    """For each row g of `pulls` and s of `shifts`, the best v with Ev + e·s = 0 and Gv + h·s ≤ 0; NaN if there is none.

    Rows that share their binding inequalities are solved together, so thousands cost about as much as one.
    """
    found, left = np.full(pulls.shape, np.nan), np.arange(len(pulls))
    starts, axes = _within(H, E, e, pulls, shifts)
    normals, free = G @ axes, _allowed(E)
    while len(left):
        first = left[0]
        excess = G @ starts[first] + h @ shifts[first]
        binding = _binding(normals, excess)
        tight, offsets = G[binding], h[binding]
        v = _within(H, np.vstack([E, tight]), np.vstack([e, offsets]), pulls[left], shifts[left])[0]
        sizes = _SATISFIED * (np.abs(v).max(axis=1, initial=0) + np.abs(pulls[left]).max(axis=1, initial=0))
        sizes += _SATISFIED * np.abs(shifts[left]).max(axis=1)
        misses = np.hstack([np.abs(v @ E.T + shifts[left] @ e.T), v @ G.T + shifts[left] @ h.T])
        feasible = misses.max(axis=1, initial=0) <= sizes
        prices = np.linalg.lstsq((tight @ free).T, ((pulls[left] - v @ H) @ free).T, rcond=_DEPENDENT)[0]
        done = feasible & (prices.min(axis=0, initial=0) >= -sizes)
        done[0] = feasible[0]
        found[left[done]] = v[done]
        left = left[1:][~done[1:]]
    return found


def _within(H: Array, E: Array, e: Array, pulls: Array, shifts: Array) -> tuple[Array, Array]:
    """The maximisers under equalities alone, and axes of the directions that those allow, along which H is I."""
    base = -shifts @ np.linalg.lstsq(E, e, rcond=_DEPENDENT)[0].T
    free = _allowed(E)
    curvatures, turn = np.linalg.eigh(free.T @ H @ free)
    axes = free @ turn / np.sqrt(np.maximum(curvatures, _SPRING))
    return base + (pulls - base @ H) @ axes @ axes.T, axes


def _allowed(E: Array) -> Array:
    return null_space(np.linalg.qr(E, mode="r"), _DEPENDENT) if E.size else np.eye(E.shape[1])


def _binding(normals: Array, excess: Array) -> Indices:
    """Which rows bind at the shortest z with normals·z + excess ≤ 0: Lawson and Hanson's least distance programme."""
    from scipy.optimize import nnls

    if excess.max(initial=0) <= 0 or not normals.size:
        return np.zeros(0, dtype=int)
    system = np.vstack([-normals.T, excess / np.abs(excess).max() * np.abs(normals).max()])
    return np.flatnonzero(nnls(system, np.eye(len(system))[-1], maxiter=30 * len(excess) + 100)[0])
