"""The oracle's own divergences and trimmings. Each is a convex function g of one score, known by its value and slope.

A divergence's is f*, and a trimming's is −ψ(−x). Either is shifted until its slopes reach a total. The proof needs to
know how far g lies above its tangents, and convexity alone tells that from the slopes at a ladder of distances.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .._utils import Array, Frozen
from ..conic import elementwise
from .cones import EPSILON

_RUNGS, _FIRST_RUNG = 8.0 ** np.arange(13)[:, None], 1e-10  # the latter relative to a score
_NIL = 1e-7  # a slope that is taken for 0, where it can be 0
_AT_ONCE = 3000  # rows


@dataclass(frozen=True)
class Curve:
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    low: Any = 0.0
    high: Any = np.inf
    is_strict: bool = True  # the slope is known never to reach those limits
    stops: bool = False  # it is known to reach 0

    @property
    def is_bounded(self) -> bool:
        return self.low > 0 or self.high < np.inf

    def slopes(self, points: Array) -> Array:
        """A slope that only tends to 0 at the maximiser could prove nothing, so it is 0. `slack` pays for that."""
        slopes = self.slope(points)
        return slopes * (slopes > _NIL) if self.stops else slopes

    def shift(self, scores: Array, masses: Array, total: float, guess: float = 0.0) -> float:
        """The c at which Σ masses·g′(scores + c) is the total."""

        def excess(c: float) -> float:
            surplus = min(float(masses @ self.slopes(scores + c)) - total, 1.0)
            return surplus * (abs(surplus) > EPSILON)

        stride = -np.sign(first := excess(guess)) / 2
        while np.isfinite(stride) and first * excess(guess + stride) > 0:
            guess, stride = guess + stride, 4 * stride
        if not (first and np.isfinite([first, stride, excess(guess + stride)]).all()):
            return guess if first == 0 else np.nan
        return scipy.optimize.brentq(excess, guess, guess + stride, xtol=EPSILON**2, maxiter=300, disp=False)

    def tilt(self, scores: Array, masses: Array) -> tuple[float, float, Array, Array]:
        """The normaliser, the intercept c, the points scores + c, and the weights u, which are its gradient."""
        c = self.shift(scores, masses, 1.0, -np.partition(scores, len(scores) // 2)[len(scores) // 2])
        return float(masses @ self.value(scores + c)) - c, c, scores + c, masses * self.slopes(scores + c)

    def slack(self, points: Array, masses: Array, errors: Array) -> float:
        """What the proof gives up for the moves below the first rung, which include the points' rounding `errors`."""
        rung = _first_rung(points, errors)
        slack = masses @ (rung * (self.slope(points + rung) - self.slope(points - rung)))
        if self.stops:
            heights = self.value(points) - self.value(np.array([-1e3]))
            slack += masses @ (heights * (self.slopes(points) == 0))
        return float(slack)

    def curvatures(self, points: Array, masses: Array, errors: Array, limit: float) -> Array:
        """Numbers c with Σ c y² ≤ E + `slack`, for all moves y that take Σ masses·g above its tangents by E ≤ `limit`.

        If the slope changes by h·η within η, then g exceeds its tangent by h·η(|y| − η): by h y²/20, from 2η to 16η.
        Past the last rung that is used it rises along a line, so `limit` caps |y|. Half of c is left for rounding.
        """
        found = np.zeros(len(points))
        for part in (slice(start, start + _AT_ONCE) for start in range(0, len(points), _AT_ONCE)):
            x, rungs = points[part], _RUNGS * _first_rung(points[part], errors[part])
            below, here, above = self.slope(x - rungs), self.slopes(x), self.slope(x + rungs)
            changes = np.maximum(np.minimum(above - here, here - below) - 8 * EPSILON * here, 0)
            squares = masses[part] * np.minimum.accumulate(changes / rungs) / 20
            found[part] = np.max(squares * np.fmin(squares * (16 * rungs) ** 2 / limit, 1), axis=0) / 2
        return found

    def drift(self, points: Array, masses: Array, moves: Array, most: float) -> float:
        """How far the intercept and the normaliser can move with the scores. The latter moves by at `most` that."""
        if moves.max() <= 10 * _NIL:  # neither moves further than every score
            return 2 * float(moves.max())
        shifts = [self.shift(points + sign * moves, masses, 1.0) for sign in (1, -1)]
        return float(np.abs(shifts).max() + min(most, moves.max()) + 4 * EPSILON * moves.any())

    def in_ratio(self, points: Array, errors: Array) -> Array:
        """Errors in the points, or those of log(1 + ratio) where these are larger, as near a pole."""
        return np.maximum(errors, np.log1p(self.slope(points + errors)) - np.log1p(self.slope(points)))

    def foremost(self, rows: Array, masses: Array, v: Array) -> Array:
        """The weights u that the rows tend to far along v."""
        if self.is_bounded:
            order = np.argsort(-(rows @ v))
            room = np.minimum((self.high - self.low) * masses[order], 1)
            left = np.maximum(1 - self.low - (np.cumsum(room) - room), 0)
            return self.low * masses + np.minimum(left, room)[np.argsort(order)]
        behind = (rows - rows[(rows @ v).argmax()]) @ v  # differences keep digits that an offset hides
        return (np.arange(len(masses)) == behind.argmax()).astype(int)


def _first_rung(points: Array, errors: Array) -> Array:
    return _FIRST_RUNG * (1 + np.abs(points)) + 2 * errors


class Exponential(Curve):
    """KL, for which all of that has a closed form."""

    def tilt(self, scores: Array, masses: Array) -> tuple[float, float, Array, Array]:
        peak = scores.max()
        log_ratios = scores - peak
        u = masses * np.exp(log_ratios)
        total = u.sum()
        u /= total
        log_ratios -= np.log(total)
        return float(peak + np.log(total)), -float(peak + np.log(total)), log_ratios, u

    def slack(self, points: Array, masses: Array, errors: Array) -> float:
        return 0.0

    def curvatures(self, points: Array, masses: Array, errors: Array, limit: float) -> Array:
        """Each row's u (eʸ − 1 − y) is at most e^limit − 1, which caps |y|. And eʸ − 1 − y ≥ y²/(2 + |y|)."""
        u, excess = masses * np.exp(points), np.expm1(limit)
        farthest = excess / u + np.sqrt(2 * excess / u)
        return limit / excess * u / (2 + farthest)

    def drift(self, points: Array, masses: Array, moves: Array, most: float) -> float:
        rounding = 4 * EPSILON * (1 + points.max()) * moves.any()
        return min(most, self.tilt(points + moves, masses)[0] + rounding)

    def in_ratio(self, points: Array, errors: Array) -> Array:
        return errors


def _softplus(low: float, high: float, steepness: float, offset: float, at_zero: float = 0.0) -> Curve:
    """The curve whose slope is logistic between two limits."""
    return Curve(
        lambda s: low * s + (high - low) * (np.logaddexp(0, steepness * s + offset) - at_zero) / steepness,
        lambda s: low + (high - low) * scipy.special.expit(steepness * s + offset),
        low,
        high,
    )


def _bounded(low: float, high: float) -> Curve:
    under, over = 1 - low, high - 1
    return _softplus(low, high, 1 / under + 1 / over, np.log(under / over), np.log1p(under / over))


_BUILT_IN: dict[str, Callable[..., Curve | None]] = {  # by the name of the class, from its fields
    "KL": lambda: Exponential(np.expm1, np.exp),
    "ChiSquared": lambda: Curve(
        lambda s: s.clip(-1) + s.clip(-1) ** 2 / 2, lambda s: 1 + s.clip(-1), is_strict=False, stops=True
    ),
    "EmpiricalLikelihood": lambda: Curve(lambda s: -np.log((1 - s).clip(0)), lambda s: 1 / (1 - s).clip(0)),
    "Bounded": _bounded,
    "Hinge": lambda: None,  # its ties have arithmetic of their own
    "Soft": lambda width: _softplus(0, 1, 1 / width, 0),
}


def curve_of(loss: Any, sign: int) -> Any:
    """Of a divergence (+1) or a trimming (−1). Of a user's own, nothing is trusted but its cvxpy expression."""
    if isinstance(loss, Frozen) and type(loss).__module__.startswith(__name__.partition(".")[0] + "."):
        return _BUILT_IN[type(loss).__name__](**vars(loss))
    stated = loss.conjugate if sign > 0 else loss.expression

    def slope(s: Array) -> Array:
        return elementwise(stated, sign * s)[1]

    low, high = slope(np.array([-1e150, 1e150]))
    tail = slope(-np.geomspace(1e-3, 1e3, 200))
    stops = tail[-1] == 0 and tail.min(where=tail > 0, initial=1) > 1e-30  # and not by underflow
    limits = low * (low > 1e-9), high if high < 1e9 else np.inf
    return Curve(lambda s: sign * elementwise(stated, sign * s)[0], slope, *limits, False, stops)
