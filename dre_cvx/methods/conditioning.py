"""Changes of variable that leave the problem the same and make it easier on floating point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from .._utils import Array, Mask, SparseRows, spaced_rows
from ..objective import Program
from ..penalties import Rescaled

_COLLINEAR = 1e-7  # ratio of eigenvalues below which the free columns are rotated
_NULL = 1e-12  # ratio of singular values below which a direction is dropped
_FAR = 3  # spreads in each column, on average, past which a row is shrunk
SENTINEL, _PULLED_IN = 1e10, 1e5  # spreads: a row too far for any method, and where it is put
_DECADES = (
    6  # orders of magnitude with far values in them, for a column to be a smooth tail and not a few codes
)
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Conditioned:
    """An equivalent programme in β, where δ = basis · (β / scale), without the rows of weight 0."""

    original: Program
    program: Program
    basis: Array | None
    scale: Array | float = 1.0

    def to_user(self, beta: Array) -> Array:
        return beta / self.scale if self.basis is None else self.basis @ (beta / self.scale)

    def from_user(self, delta: Array) -> Array:
        return (delta if self.basis is None else np.linalg.lstsq(self.basis, delta)[0]) * self.scale

    def on_all_rows(self, weights: list[Array]) -> list[Array]:
        """Each side's weights, with the rows of sample weight 0 put back."""
        return [on_all_rows(w, side.masses) for w, side in zip(weights, self.original.sides, strict=True)]


def on_all_rows(weights: Array, masses: Array) -> Array:
    """Put back the rows of sample weight 0."""
    if len(weights) == len(masses):
        return weights
    full = np.zeros(len(masses))
    full[masses > 0] = weights
    return full


def reduce(program: Program) -> Conditioned:
    """Remove collinearity among unpenalised columns, and move wide ridge columns into the rows' span.

    Data that need neither are not copied.
    """
    original, program = program, _sentinels_pulled_in(program.without_weightless_rows())
    R: Any = program.R
    if not hasattr(R, "rotatable") or program.is_sparse:  # a rotation would fill in the zeros
        return Conditioned(original, program, None)
    free, ridge_roots = R.rotatable()
    free &= free.sum() > 1 and _looks_collinear(program, free)
    ridge = (ridge_roots > 0) & (np.count_nonzero(ridge_roots) > len(program.P) + len(program.Q))
    rest = ~(free | ridge)
    if rest.all():
        return Conditioned(original, program, None)

    centre = _central_row(program)  # a point of the rows' affine hull, so that constant sums become zeros
    P, Q = program.P - centre, program.Q - centre
    whitening, span = _whitening(P, Q, free, program.spread), _span(P, Q, ridge, ridge_roots)
    whitened, spanned = whitening.shape[1], span.shape[1]
    basis = np.empty((len(rest), whitened + spanned + rest.sum()))
    order = np.concatenate([np.flatnonzero(block) for block in (free, ridge, rest)])
    basis[order] = block_diag(whitening, span, np.eye(rest.sum()))
    P, Q = P @ basis, Q @ basis
    sizes = np.median(np.abs(Q[spaced_rows(program.b), whitened : whitened + spanned]), axis=0)
    spread = np.concatenate([np.ones(whitened), np.maximum(sizes, 1), program.spread[rest]])
    return Conditioned(
        original, program.with_rows(P, Q, R=R.rotated(whitened, spanned, rest), spread=spread), basis
    )


def standardise(program: Program) -> Conditioned:
    """`reduce`, then centre and scale the columns, carrying the scale into the penalty."""
    reduced = reduce(program.with_rows(np.asarray(program.P), np.asarray(program.Q)))
    original, program = program, reduced.program
    # A heavily penalised column is scaled by its penalty instead, which keeps that near 1.
    scale = np.maximum(program.spread, getattr(program.R, "stiffness", 0.0))
    centre = np.median(program.Q[spaced_rows(program.b)], axis=0)
    P, Q = (program.P - centre) / scale, (program.Q - centre) / scale
    R = program.R.rescaled(scale) if hasattr(program.R, "rescaled") else Rescaled(program.R, scale)
    return Conditioned(
        original, program.with_rows(P, Q, R=R, spread=program.spread / scale), reduced.basis, scale
    )


def ordinary_sizes(program: Program) -> Array:
    """Each column's spread; but its largest value where sizes fade smoothly, as a narrow kernel's do."""
    sizes = program.spread.copy()
    largest = np.maximum(np.abs(program.P).max(axis=0), np.abs(program.Q).max(axis=0))
    for k in np.flatnonzero(largest > SENTINEL * sizes):
        distances = np.abs(np.append(program.P[:, k], program.Q[:, k])) / sizes[k]
        if len(np.unique(np.log10(distances[distances > _FAR]).round())) > _DECADES:
            sizes[k] = largest[k]
    return sizes


def _sentinels_pulled_in(program: Program) -> Program:
    """This changes no answer that trims such rows, or gives them no weight. Any other is left to the polish."""
    samples = program.P, program.Q
    stored = (rows.csr.data if isinstance(rows, SparseRows) else rows for rows in samples)
    if all(np.sqrt(np.vdot(values, values)) < SENTINEL * program.spread.min() for values in stored):
        return program
    sizes = ordinary_sizes(program)
    distances = [np.abs(rows / sizes).max(axis=1)[:, None] for rows in samples]
    P, Q = (
        rows * np.where(far > SENTINEL, _PULLED_IN / far, 1)
        for rows, far in zip(samples, distances, strict=True)
    )
    return program.with_rows(P, Q)


def _central_row(program: Program) -> Array:
    rows = program.Q[spaced_rows(program.b)]
    return rows[np.argmin(np.abs((rows - np.median(rows, axis=0)) / program.spread).sum(axis=1))]


def _far_rows_shrunk(rows: Array) -> Array:
    """Shrink far rows towards zero. That keeps their span, and stops them from dominating it."""
    distances = np.sqrt(np.einsum("ij,ij->i", rows, rows) / (_FAR**2 * rows.shape[1]))
    return rows / np.maximum(distances, 1)[:, None]


def _looks_collinear(program: Program, columns: Mask) -> bool:
    k = int(columns.sum())
    if k >= len(program.P) + len(program.Q):
        return True
    rows = np.vstack(
        [program.Q[spaced_rows(program.b, 50 + 3 * k)], program.P[spaced_rows(program.a, 50 + 3 * k)]]
    )
    rows = _far_rows_shrunk((rows - rows[0])[:, columns] / program.spread[columns])
    values = np.linalg.eigvalsh(rows.T @ rows)
    return bool(values[0] <= _COLLINEAR * values[-1])


def _whitening(P: Array, Q: Array, columns: Mask, spread: Array) -> Array:
    if not columns.any():
        return np.zeros((0, 0))
    factor: Any = np.zeros((0, columns.sum()))
    for sample in (P, Q):
        for start in range(0, len(sample), _ROWS_AT_ONCE):
            rows = _far_rows_shrunk(sample[start : start + _ROWS_AT_ONCE, columns] / spread[columns])
            factor = np.linalg.qr(np.vstack([factor, rows]), mode="r")
    _, singular, axes = np.linalg.svd(factor / np.sqrt(len(P) + len(Q)), full_matrices=False)
    if singular[0] == 0:
        return np.zeros((columns.sum(), 1))
    seen = singular > _NULL * singular[0]
    return axes[seen].T / singular[seen] / spread[columns, None]


def _span(P: Array, Q: Array, columns: Mask, roots: Array) -> Array:
    """A basis of the rows' span in which the ridge penalty is ‖β‖²."""
    if not columns.any():
        return np.zeros((0, 0))
    root = roots[columns, None]
    return np.linalg.svd(np.vstack([P[:, columns], Q[:, columns]]).T / root, full_matrices=False)[0] / root
