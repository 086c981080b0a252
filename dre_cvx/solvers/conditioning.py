"""Changes of variable that leave the problem the same and make it easier on floating point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.linalg import block_diag

from ..custom import Custom
from ..problems import Problem
from ..samples import Array, spaced_rows

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_COLLINEAR = 1e-7  # ratio of eigenvalues below which the free columns are rotated
_NULL = 1e-12  # ratio of singular values below which a direction is dropped


@dataclass(frozen=True)
class Conditioned(Generic[AnyProblem]):
    """An equivalent problem in β, where δ = basis · (β / scale), without the rows of weight 0."""

    problem: AnyProblem
    basis: Array | None
    scale: Array | float = 1.0

    def to_user(self, beta: Array) -> Array:
        return beta / self.scale if self.basis is None else self.basis @ (beta / self.scale)

    def from_user(self, delta: Array) -> Array:
        return (delta if self.basis is None else np.linalg.lstsq(self.basis, delta)[0]) * self.scale


def on_all_rows(weights: Array, masses: Array) -> Array:
    """Put back the rows of sample weight 0."""
    if len(weights) == len(masses):
        return weights
    full = np.zeros(len(masses))
    full[masses > 0] = weights
    return full


def reduce(problem: AnyProblem) -> Conditioned[AnyProblem]:
    """Remove collinearity among unpenalised columns, and move wide ridge columns into the rows' span.

    Data that need neither are not copied.
    """
    problem = problem._without_weightless_rows()
    l1, l2, spread = problem._l1, problem._l2, problem._spread
    free, ridge = (l1 == 0) & (l2 == 0), (l1 == 0) & (l2 > 0)
    rotate_ridge = ridge.sum() > len(problem.P) + len(problem.Q)
    rotate_free = free.sum() > 1 and _looks_collinear(problem, free)
    if problem._custom is not None or not (rotate_free or rotate_ridge):
        return Conditioned(problem, None)

    free, ridge = free & rotate_free, ridge & rotate_ridge
    rest = ~(free | ridge)
    centre = _central_row(problem)  # a point of the rows' affine hull, so that constant sums become zeros
    P, Q = problem.P - centre, problem.Q - centre
    whitening, span = _whitening(P, Q, free, spread), _span(P, Q, ridge, l2)
    basis = np.empty((len(l1), whitening.shape[1] + span.shape[1] + rest.sum()))
    order = np.concatenate([np.flatnonzero(block) for block in (free, ridge, rest)])
    basis[order] = block_diag(whitening, span, np.eye(rest.sum()))
    P, Q = P @ basis, Q @ basis
    rotated = basis.shape[1] - rest.sum()
    sizes = np.median(np.abs(Q[spaced_rows(problem.b), whitening.shape[1] : rotated]), axis=0)
    reduced = problem._with(
        P=P,
        Q=Q,
        _l1=np.concatenate([np.zeros(rotated), l1[rest]]),
        _l2=np.concatenate([np.zeros(whitening.shape[1]), np.ones(span.shape[1]), l2[rest]]),
        _spread=np.concatenate([np.ones(whitening.shape[1]), np.maximum(sizes, 1), spread[rest]]),
    )
    return Conditioned(reduced, basis)


def standardise(problem: AnyProblem) -> Conditioned[AnyProblem]:
    """`reduce`, then centre and scale the columns, carrying the scale into the penalty."""
    reduced = reduce(problem)
    problem, custom = reduced.problem, problem._custom
    # A heavily penalised column is scaled by its penalty instead, which keeps that near 1.
    scale = np.maximum.reduce([problem._spread, problem._l1, np.sqrt(problem._l2)])
    centre = np.median(problem.Q[spaced_rows(problem.b)], axis=0)

    def in_user_units(hook: Any) -> Any:
        import cvxpy as cp

        return hook and (lambda beta: hook(cp.multiply(1 / scale, beta)))

    standard = problem._with(
        P=(problem.P - centre) / scale,
        Q=(problem.Q - centre) / scale,
        _l1=problem._l1 / scale,
        _l2=problem._l2 / scale**2,
        _spread=problem._spread / scale,
        _custom=custom and Custom(in_user_units(custom.penalty), in_user_units(custom.constraints)),
    )
    return Conditioned(standard, reduced.basis, scale)


def _central_row(problem: Problem) -> Array:
    rows = problem.Q[spaced_rows(problem.b)]
    return rows[np.argmin(np.abs((rows - np.median(rows, axis=0)) / problem._spread).sum(axis=1))]


def _tamed(rows: Array) -> Array:
    """Shrink far rows towards zero. That keeps their span, and stops them from dominating it."""
    return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows) / (9 * rows.shape[1])), 1)[:, None]


def _looks_collinear(problem: Problem, columns: np.ndarray) -> bool:
    k = int(columns.sum())
    if k >= len(problem.P) + len(problem.Q):
        return True
    rows = np.vstack(
        [problem.Q[spaced_rows(problem.b, 50 + 3 * k)], problem.P[spaced_rows(problem.a, 50 + 3 * k)]]
    )
    rows = _tamed((rows - rows[0])[:, columns] / problem._spread[columns])
    values = np.linalg.eigvalsh(rows.T @ rows)
    return bool(values[0] <= _COLLINEAR * values[-1])


def _whitening(P: Array, Q: Array, columns: np.ndarray, spread: Array) -> Array:
    if not columns.any():
        return np.zeros((0, 0))
    factor: Any = np.zeros((0, columns.sum()))
    for sample in (P, Q):
        for start in range(0, len(sample), 20_000):
            rows = _tamed(sample[start : start + 20_000, columns] / spread[columns])
            factor = np.linalg.qr(np.vstack([factor, rows]), mode="r")
    _, singular, axes = np.linalg.svd(factor / np.sqrt(len(P) + len(Q)), full_matrices=False)
    if singular[0] == 0:
        return np.zeros((columns.sum(), 1))
    seen = singular > _NULL * singular[0]
    return axes[seen].T / singular[seen] / spread[columns, None]


def _span(P: Array, Q: Array, columns: np.ndarray, l2: Array) -> Array:
    """A basis of the rows' span in which the ridge penalty is ‖β‖²."""
    if not columns.any():
        return np.zeros((0, 0))
    root = np.sqrt(l2[columns, None])
    return np.linalg.svd(np.vstack([P[:, columns], Q[:, columns]]).T / root, full_matrices=False)[0] / root
