"""Balanced means remove bias only from a linear outcome. A regression on curves of each column removes the rest."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils import Array
from ..tuning import MOST_COLUMNS, ROWS_A_COEFFICIENT
from .population import Stratum

_KNOTS = (0, -1.5, 1.5, -0.75, 0.75)  # in normal scores, the most useful first
_NULL = 1e-10  # an eigenvalue, over the largest


class Corrected(NamedTuple):
    mean: float
    moves: list[Array]  # each row's part of its error
    doubt: float  # the error if the rows past the denominator's range were off by the outcome's spread about a line


def corrected(stratum: Stratum, y: Array) -> Corrected | None:
    """Σ u_j (y_j − m(q_j)) + Σ a_i m(p_i), for a regression m. None if no column has a shape, or rows for one."""
    assert stratum.fit is not None
    problem, a, u = stratum.fit.problem, stratum.a, stratum.u
    b, d = problem.design.support.undecayed(problem.b, 1), len(problem.spread)
    curves = _curves(
        problem.P, problem.Q, a, b, min(problem.counts[1].sum() / ROWS_A_COEFFICIENT, MOST_COLUMNS) - d
    )
    if curves is None:
        return None
    P, Q = (
        np.hstack([X[w > 0], more]) for X, w, more in zip((problem.P, problem.Q), (a, b), curves, strict=True)
    )
    rows, bottom = (a > 0, b > 0), 1 / problem.counts[1][b > 0]
    a, u, y = a[rows[0]], u[rows[1]], y[rows[1]]
    w = (u + b[rows[1]]) / 2  # half of it as given, since the reweighted denominator may be worth few rows
    outside = a @ ((P[:, :d] < Q[:, :d].min(axis=0)) | (P[:, :d] > Q[:, :d].max(axis=0)))
    P, Q, centred = P - w @ Q, Q - w @ Q, y - w @ y
    covariance = Q.T * w @ Q
    line = Q[:, :d] @ _inverse_root(covariance[:d, :d])
    doubt = outside.max() * np.sqrt(w @ (centred - line @ (w * centred @ line)) ** 2)
    P, Q = P @ (root := _inverse_root(covariance)), Q @ root
    slope, weights = w * centred @ Q, u + w * (Q @ (a @ P - u @ Q))
    # A fit hides the noise of its heaviest rows, so they get back their leverage's worth of the usual noise.
    residuals, leverage = centred - Q @ slope, w * bottom * (1 + np.sum(Q**2, axis=1))
    usual = np.sum(residuals**2 / bottom) / np.sum((1 - leverage) / bottom)
    residuals = np.copysign(np.sqrt(residuals**2 + leverage * usual), residuals)
    moves = [np.zeros(len(own)) for own in rows]
    moves[0][rows[0]], moves[1][rows[1]] = a * (P @ slope - a @ P @ slope), weights * residuals
    return Corrected(float(weights @ y), moves, float(doubt))


def _curves(P: Array, Q: Array, a: Array, b: Array, most: float) -> tuple[Array, Array] | None:
    """Each column's square, and a broken line in its normal scores, which far values cannot stretch; `most` in all."""
    masses, found = np.append(a, b) / 2, []
    live = masses > 0
    for k in range(P.shape[1]) if most >= 1 else ():
        values, which = np.unique(np.append(P[:, k], Q[:, k])[live], return_inverse=True)
        if len(values) > 2:
            shares = np.bincount(which, masses[live])
            z = ndtri((np.cumsum(shares) - shares / 2).clip(_NULL, 1 - _NULL))
            square = ((values - shares @ values) / np.ptp(values)) ** 2
            found.append((np.column_stack([square, z, *(np.maximum(z - knot, 0) for knot in _KNOTS)]), which))
    if not found or most < len(found):
        return None
    curves = np.hstack([terms[which, : int(most / len(found))] for terms, which in found])
    return curves[: np.count_nonzero(a)], curves[np.count_nonzero(a) :]


def _inverse_root(covariance: Array) -> Array:
    scale = np.sqrt(covariance.diagonal())
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    seen = values > _NULL * values.max()
    return vectors[:, seen] / np.sqrt(values[seen]) / scale[:, None]
