"""Changes of variable that leave the problem the same and make it easier on floating point."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .._utils import Array, Mask, spaced_rows
from .._utils.sparse_rows import norm_of
from ..objective import Program
from ..penalties import Rescaled

_COLLINEAR = 1e-7  # ratio of eigenvalues below which the free columns are rotated
_NULL = 1e-12  # ratio of singular values below which a direction is dropped
_FAR = 3  # spreads in each column, on average, past which a row is shrunk
SENTINEL, _PULLED_IN = 1e10, 1e5  # spreads: a row too far for any method, and where it is put
_DECADES = 6  # with far values in them, for a column to be a smooth tail and not a few codes
_NARROWEST = 1e-8  # of a column's spread: how far the rows that carry weight may shrink its unit
_ROWS_AT_ONCE = 20_000


class Walls(NamedTuple):
    """Constraints normals·δ ≥ offsets, which stand for sentinels."""

    normals: Array
    offsets: Array


@dataclass(frozen=True)
class Conditioned:
    """An equivalent program in β, where δ = basis · (β / scale), without the rows of weight 0."""

    original: Program
    program: Program
    basis: Array | None
    scale: Array | float
    walls: Walls | None

    def to_user(self, beta: Array) -> Array:
        return beta / self.scale if self.basis is None else self.basis @ (beta / self.scale)

    def from_user(self, delta: Array) -> Array:
        return (delta if self.basis is None else np.linalg.lstsq(self.basis, delta)[0]) * self.scale

    def on_all_rows(self, weights: list[Array]) -> list[Array]:
        """Each side's weights, with the rows of sample weight 0 put back."""
        whole = [np.zeros(len(side.masses)) for side in self.original.sides]
        for w, side, live in zip(whole, self.original.sides, weights, strict=True):
            w[side.masses > 0] = live
        return whole

    def restored(self, beta: Array, weights: list[Array], forces: Array) -> tuple[Array, list[Array]]:
        """δ and the weights in the original program. The `forces` are the walls' multipliers."""
        return self.to_user(beta), self.on_all_rows(weights)


def reduce(original: Program, rotatable: Mask, near: Array | None = None) -> Conditioned:
    """Among the `rotatable` columns, remove collinearity from the free ones, and put wide ridge ones in the rows' span.

    Data that need neither are not copied. `near` a δ, the origin and units are those of the rows with weight there.
    """
    program = original.without_weightless_rows()
    program = _sentinels_pulled_in(program) if near is None else _in_units_at(program, near)
    R: Any = program.R
    unrotated = Conditioned(original, program, None, 1.0, None)
    if not hasattr(R, "rotatable") or program.is_sparse:  # a rotation would fill in the zeros
        return unrotated
    free, ridge_roots = (each * rotatable for each in R.rotatable())
    free &= free.sum() > 1 and _looks_collinear(program, free)
    ridge = (ridge_roots > 0) & (np.count_nonzero(ridge_roots) > len(program.P) + len(program.Q))
    rest = ~(free | ridge)
    if rest.all():
        return unrotated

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
    rotated = program.with_rows(P, Q, R=R.rotated(whitened, spanned, rest), spread=spread)
    return Conditioned(original, rotated, basis, 1.0, None)


def standardise(original: Program) -> Conditioned:
    """`reduce`, then centre and scale the columns, carrying the scale into the penalty."""
    dense = original.with_rows(np.asarray(original.P), np.asarray(original.Q))
    reduced = reduce(dense, np.ones(len(dense.spread), dtype=bool))
    program = reduced.program
    # A heavily penalised column is scaled by its penalty instead, which keeps that near 1.
    scale = np.maximum(program.spread, getattr(program.R, "stiffness", 0.0))
    centre = np.median(program.Q[spaced_rows(program.b)], axis=0)
    P, Q = (program.P - centre) / scale, (program.Q - centre) / scale
    R = program.R.rescaled(scale) if hasattr(program.R, "rescaled") else Rescaled(program.R, scale)
    return replace(reduced, program=program.with_rows(P, Q, R=R, spread=program.spread / scale), scale=scale)


def distances(rows: Array, spread: Array) -> Array:
    """How many spreads out each row lies."""
    return np.abs(rows / spread).max(axis=1)


def has_sentinels(program: Program) -> bool:
    """One cheap pass rules them out of most data."""
    if all(norm_of(rows) < SENTINEL * program.spread.min() for rows in (program.P, program.Q)):
        return False
    lengths = (distances(each.rows, program.spread)[each.masses > 0] for each in (program.p, program.q))
    return any(length.max() > SENTINEL for length in lengths)


def ordinary_sizes(program: Program) -> Array:
    """Each column's spread; but its largest value where sizes fade smoothly, as a narrow kernel's do."""
    sizes = program.spread.copy()
    largest = np.maximum(np.abs(program.P).max(axis=0), np.abs(program.Q).max(axis=0))
    for k in np.flatnonzero(largest > SENTINEL * sizes):
        values = np.abs(np.append(program.P[:, k], program.Q[:, k])) / sizes[k]
        if len(np.unique(np.log10(values[values > _FAR]).round())) > _DECADES:
            sizes[k] = largest[k]
    return sizes


def _sentinels_pulled_in(program: Program) -> Program:
    """This changes no answer that trims such rows, or gives them no weight. Any other is left to the polish."""
    if not has_sentinels(program):
        return program
    sizes = ordinary_sizes(program)
    lengths = (distances(rows, sizes)[:, None] for rows in (program.P, program.Q))
    shrink_p, shrink_q = (np.where(length > SENTINEL, _PULLED_IN / length, 1) for length in lengths)
    return program.with_rows(program.P * shrink_p, program.Q * shrink_q)


def _in_units_at(program: Program, delta: Array) -> Program:
    sides = program.at(delta).sides
    variances = sum(each.weights().sum() * each.side.reference.reweighted(each.u).variances for each in sides)
    typical = np.maximum(np.sqrt(variances / program.nominal_mass), _NARROWEST * program.spread)
    spread = np.where(variances > 0, typical, program.spread)
    # This origin keeps the digits of a flat objective, but would fill in sparse rows.
    centre = 0 * spread if program.is_sparse else program.Q[sides[0].u.argmax()]
    return program.with_rows(program.P - centre, program.Q - centre, spread=spread)


def _central_row(program: Program) -> Array:
    rows = program.Q[spaced_rows(program.b)]
    return rows[np.argmin(np.abs((rows - np.median(rows, axis=0)) / program.spread).sum(axis=1))]


def _far_rows_shrunk(rows: Array) -> Array:
    """Shrink far rows towards zero. That keeps their span, and stops them from dominating it."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) / (_FAR**2 * rows.shape[1]))
    return rows / np.maximum(lengths, 1)[:, None]


def _looks_collinear(program: Program, columns: Mask) -> bool:
    k = int(columns.sum())
    if k >= len(program.P) + len(program.Q):
        return True
    rows = np.vstack([each.rows[spaced_rows(each.masses, 50 + 3 * k)] for each in (program.q, program.p)])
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
