"""Goodness of fit along one direction, for every ν at once.

At the right ν, the kept rows' scores are distributed as the denominator's scores under the weights u. Along a
fixed direction the problem has one unknown, so a single sort of the scores gives that comparison for all ν.
"""

import numpy as np

from .._utils import Array

_BINS = 100
_TIED = 1e-9  # scores this close, in standard deviations, differ by rounding


class Misfit:
    """The Anderson-Darling distance between the two distributions, as a function of ν.

    It is in units of its sampling variance, so it is below about 1 where the model holds. `covered` is the
    share of the numerator within the denominator's reach; rows beyond it can only be extrapolated to.
    `connected` is the share below the first gap that is wider than the denominator's whole range.
    """

    def __init__(self, p_scores: Array, q_scores: Array, a: Array, b: Array, counts: list[Array]) -> None:
        (p, a, p_counts), (q, b, q_counts) = _sorted(p_scores, a, counts[0]), _sorted(q_scores, b, counts[1])
        centre = b @ q
        unit = np.sqrt(b @ (q - centre) ** 2) or np.abs(p - centre).max() or 1.0
        p, q = (p - centre) / unit, (q - centre) / unit
        self._p_mass, self._p_sum, self._p_square = (
            np.append(0, np.cumsum(x)) for x in (a, a * p, a * a / p_counts)
        )

        # The denominator in bins that narrow to single rows at the top, where the ratio is large.
        from_top = np.cumsum(q_counts[::-1])
        ranks = np.append(np.geomspace(1, from_top[-1], _BINS // 2), np.linspace(1, from_top[-1], _BINS // 2))
        starts = np.unique(np.searchsorted(q, q[::-1][np.searchsorted(from_top, ranks.round())] - _TIED))
        self._q_mass, self._q_square = np.add.reduceat(b, starts), np.add.reduceat(b * b / q_counts, starts)
        self._q_mean = np.add.reduceat(b * q, starts) / self._q_mass
        tops = q[np.append(starts[1:], len(q)) - 1]
        self._p_below = self._p_mass[np.searchsorted(p, tops + _TIED, side="right")]

        # The denominator reaches past its highest score by about the spacing of its highest few.
        tail = q[::-1][np.searchsorted(from_top, np.arange(min(11, from_top[-1]), 0, -1))]
        rows = np.searchsorted(p, q[-1] + 2 * np.mean(tail - tail[0]) + _TIED, side="right")
        self.covered = 1.0 if rows == len(p) else float(self._p_mass[rows])
        gaps = np.flatnonzero(np.diff(p[rows:], prepend=q[-1]) > q[-1] - q[0])
        self.connected = float(self._p_mass[rows + gaps[0]]) if len(gaps) else 1.0

    def __call__(self, nu: Array) -> Array:
        _, kept_square, u = self._kept(nu)
        model, kept = np.cumsum(u, axis=1), np.minimum(self._p_below / nu[:, None], 1)
        pooled = (model + kept) / 2
        squares = np.cumsum(u**2 * (self._q_square / self._q_mass**2), axis=1)
        variance = pooled * (1 - pooled) * kept_square
        variance += squares * (1 - pooled) ** 2 + (squares[:, -1:] - squares) * pooled**2
        variance += kept_square**2 + self._q_square.sum() ** 2  # one row's worth, where nothing else varies
        steps = np.diff(pooled, axis=1, prepend=0, append=1)
        return np.sum((kept - model) ** 2 / variance * (steps[:, :-1] + steps[:, 1:]) / 2, axis=1)

    def change(self, nu: float) -> float:
        """How far trimming to ν moves the numerator's mean score, in standard errors of the fit there."""
        mean, square, u = self._kept(np.array([nu]))
        squares = (self._q_mean - u[0] @ self._q_mean) ** 2
        variance = square.item() * u[0] @ squares + (u[0] ** 2 * self._q_square / self._q_mass**2) @ squares
        return float((self._p_sum[-1] - mean[0]) / np.sqrt(variance + _TIED**2))

    def _kept(self, nu: Array) -> tuple[Array, Array, Array]:
        """The kept rows' mean score and summed squared weights, and the tilt of the bins that has that mean."""
        mean = np.interp(nu, self._p_mass, self._p_sum) / nu
        square = (np.interp(nu, self._p_mass, self._p_square) / nu**2)[:, None]
        slopes = np.append(0, np.geomspace(0.01, 30, 120))
        return mean, square, self._tilted(np.interp(mean, self._tilted(slopes) @ self._q_mean, slopes))

    def _tilted(self, slopes: Array) -> Array:
        u = self._q_mass * np.exp(np.outer(slopes, self._q_mean - self._q_mean[-1]))
        return u / u.sum(axis=1, keepdims=True)


def _sorted(scores: Array, masses: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The rows that count, in order. Where they are all alike, sorting the scores alone is many times faster."""
    if masses.min() == 0:
        scores, masses, counts = (values[masses > 0] for values in (scores, masses, counts))
    if np.ptp(masses) == np.ptp(counts) == 0:
        return np.sort(scores), masses, counts
    order = np.argsort(scores)
    return scores[order], masses[order], counts[order]
