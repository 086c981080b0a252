"""Find weights. Given δ alone, (20) fixes all but those of the rows on the threshold, and least squares finds those.

Where their bounds bind, as at δ = 0, that may fail. A solver then has to propose them.
"""

import numpy as np
from scipy import linalg, sparse

from .._utils import Array, Indices
from .._utils.sparse_rows import SparseRows, centred, joined, least_squares
from .arithmetic import Position, Scored

NARROW_TIE, WIDE_TIE = 1e-3, 10.0  # distances from the threshold, in units of the tolerance


def search_weights(at: Position) -> list[Array]:
    """With a narrow notion of a tie if that makes δ stationary, and else with the better of that and a wide one."""
    narrow = _most_even(at, [NARROW_TIE * at.tol] * len(at.points))
    if (miss := at.stationarity(narrow).max()) <= 0.1 * at.tol:
        return narrow
    wide = _most_even(at, [_wide_band(at, point) for point in at.points])
    return wide if at.stationarity(wide).max() < miss else narrow


def _wide_band(at: Position, point: Scored) -> Array:
    """Wider for far rows, whose scores magnify any error in δ."""
    distances = np.abs(centred(point.side.rows, point.mean) / at.stated.spread).max(axis=1)
    return WIDE_TIE * at.tol * np.maximum(distances / 10, 1)


def _most_even(at: Position, bands: list) -> list[Array]:
    """The least change to evenly shared weights that makes δ stationary. Equal rows get equal weights."""
    weights, ties = map(list, zip(*map(_evenly_shared, at.points, bands), strict=True))
    columns = np.flatnonzero(at.penalty.halfwidth == 0)
    wanted = ((at.penalty.centre - at.gradient(weights)) / at.scale)[columns]
    parts = [_slopes(at, *each, columns) for each in zip(at.points, ties, strict=True)]
    rows, roots, centres = zip(*parts, strict=True)
    system, left, right = joined(rows, 0), linalg.block_diag(*roots), np.array(centres)
    if np.isfinite([abs(system).sum(), right.sum(), *wanted]).all():
        if isinstance(system, SparseRows):
            system, left, right = map(sparse.linalg.aslinearoperator, (system.csr, left, right))
        changes = np.split(least_squares((system - left @ right).T, wanted), [len(ties[0])])
        for w, point, tied, change in zip(weights, at.points, ties, changes, strict=False):
            masses = point.side.masses[tied]
            w[tied] = np.clip(w[tied] + np.sqrt(masses) * change, 0, masses)
    return list(map(Scored.with_exact_mass, at.points, weights))


def _evenly_shared(point: Scored, band: Array | float) -> tuple[Array, Indices]:
    """The weights, and the rows within the `band` about the threshold, which share what is left."""
    side, nobody = point.side, np.zeros(0, dtype=int)
    if (fixed := side.masses if side.nu == 1 else point.smooth_weights) is not None:
        return fixed.copy(), nobody
    weights, tied = side.masses * (point.margins < -band), np.flatnonzero(np.abs(point.margins) <= band)
    share = 0.5 if side.nu is None else (side.nu - weights.sum()) / side.masses[tied].sum()
    weights[tied] = side.masses[tied] * np.clip(share, 0, 1)
    return weights, tied


def _slopes(at: Position, point: Scored, tied: Indices, columns: Indices) -> tuple[Array, Array, Array]:
    """How the gradient moves with each tied row's weight, in units of its mass's root: rows − roots ⊗ centre."""
    side, masses, scale = point.side, point.side.masses[tied], point.side.sign * at.scale[columns]
    rows, centre, roots = side.rows[tied][:, columns], point.mean[columns], np.sqrt(masses)[:, None]
    if side.nu is not None and len(tied):  # a share keeps its sum
        rows = rows - rows[0]  # so that equal rows cancel exactly, and no rounding is taken for a slope
        centre = masses @ rows / masses.sum()
    return rows * roots / scale, roots, centre / scale
