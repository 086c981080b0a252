"""The divergences: the one place, beside the oracle's own, that knows the normaliser."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Frozen, as_number, quantile
from ..conic import cp, elementwise
from .curves import Curve, Tilt, logistic, rising_root, softplus


class Divergence(Curve):
    """The base of the divergences. For one of your own, define `conjugate` alone.

    With f convex and f(1) = f′(1) = 0, that is f*(s) = sup_{r ≥ 0} rs − f(r): convex and rising, with f*(0) = 0 and
    f*′(0) = 1. Its slope is the ratio. To make it fast, add ``value(s)`` and ``derivatives(s)``, which gives f*′ and
    f*″, in NumPy. For the method "dual", add ``dual(u, m, b)``, which is Σ m b f(u/mb) in cvxpy.

    Examples
    --------
    >>> import cvxpy as cp, dre_cvx as dre
    >>> class Hellinger(dre.losses.Divergence):
    ...     def conjugate(self, s):
    ...         return 4 * cp.inv_pos(2 - s) - 2
    >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1, divergence=Hellinger()).ratio([0, 1]).round(6)
    array([0.5, 1.5])
    """

    def conjugate(self, s: Any) -> Any:
        """f*(s) for each entry of a cvxpy vector."""
        return super().expression(s)

    def expression(self, s: Any) -> Any:
        return self.conjugate(s)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest ratio."""
        low, high = elementwise(self.expression, np.array([-1e150, 1e150]))[1]
        return (low if low > 1e-9 else 0.0), (high if high < 1e9 else np.inf)

    @property
    def is_bounded(self) -> bool:
        return self.limits != (0, np.inf)

    def log_ratio(self, s: Array) -> Array:
        """Of s = δ·x + c."""
        with np.errstate(all="ignore"):
            ratios = self.derivatives(np.nan_to_num(s).ravel())[0].reshape(s.shape)
            return np.where(np.isnan(s), np.nan, np.log(ratios))

    def tilt(self, scores: Array, masses: Array) -> Tilt:
        if masses.min() == 0:  # such a row may lie past a pole
            scores = np.where(masses > 0, scores, scores[masses.argmax()])

        def newton(c: float) -> tuple[Any, ...]:
            ratios, curvatures = self.derivatives(scores + c)
            total = masses @ ratios
            return total - 1, -np.log(total) * total / (masses @ curvatures), (ratios / total, curvatures)

        c, (ratios, curvatures) = rising_root(newton, self._first_intercept(scores, masses))
        return Tilt(float(masses @ self.value(scores + c)) - c, masses * ratios, masses * curvatures, c)

    def _first_intercept(self, scores: Array, masses: Array) -> float:
        return -float(masses @ scores)

    def far_slope(self, scores: Array, masses: Array) -> float:
        """The limit of A(t·s)/t: the largest mean of the scores under ratios within the limits."""
        low, high = self.limits
        if high == np.inf:
            top = scores.max(where=masses > 0, initial=-np.inf)
        else:
            cut = -quantile(-scores, masses, share := (1 - low) / (high - low))
            top = cut + masses @ np.maximum(scores - cut, 0) / share
        return float(low * masses @ scores + (1 - low) * top)

    def log_normaliser(self, scores: Any, masses: Array, suffix: str = "") -> Any:
        """A(s) in cvxpy, for positive masses. The model's own minimisation finds c."""
        c = cp.Variable(name=f"c{suffix}")
        return masses @ self.conjugate(scores + c) - c

    def faults(self) -> dict[str, Any]:
        values, slopes = elementwise(self.expression, np.array([0, -1e3, -1, 1]))
        return {
            "is not convex by cvxpy's rules": not self.conjugate(cp.Variable(2)).is_convex(),
            f"is not normalised: f*(0) and f*′(0) have to be 0 and 1, not {values[0]:.6g} and {slopes[0]:.6g}": (
                not np.allclose([values[0], slopes[0]], [0, 1], rtol=0, atol=1e-10)
            ),
            "gives negative ratios; take its conjugate over r ≥ 0, as ChiSquared does": not slopes[1] >= 0,
            "gives ratios that do not rise through 1": not slopes[2] < 1 < slopes[3],
        } | super().faults()


@dataclass(frozen=True)
class KL(Frozen, Divergence):
    """The paper's: f*(s) = eˢ − 1, so r = exp(δ·x)/N(δ). At ν = 1 it is KLIEP, entropy balancing and raking.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1, divergence=dre.losses.KL()).ratio([0, 1, 2]).round(6)
    array([0.5, 1.5, 4.5])
    """

    limits = (0.0, np.inf)

    def conjugate(self, s: Any) -> Any:
        return cp.exp(s) - 1

    def value(self, s: Array) -> Array:
        return np.expm1(s)

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        return np.exp(s), np.exp(s)

    def log_ratio(self, s: Array) -> Array:
        return s

    def tilt(self, scores: Array, masses: Array) -> Tilt:
        if masses.min() == 0:
            scores = np.where(masses > 0, scores, -np.inf)
        top = scores.max()
        u = scores - top
        np.exp(u, out=u)
        u *= masses
        total = u.sum()
        u /= total
        log_N = float(top + np.log(total))
        return Tilt(log_N, u, u, -log_N)

    def log_normaliser(self, scores: Any, masses: Array, suffix: str = "") -> Any:
        return cp.log_sum_exp(scores + np.log(masses))

    def dual(self, u: Any, m: Any, b: Array) -> Any:
        return relative_entropy(u, m * b)


@dataclass(frozen=True)
class ChiSquared(Frozen, Divergence):
    """Least squares: f*(s) = ((1 + s)₊² − 1)/2, so r = (1 + s)₊. Its weights vary least, and may be exactly 0.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1, divergence=dre.losses.ChiSquared()).ratio([-1, 0, 1, 2]).round(6)
    array([0. , 0.5, 1.5, 2.5])
    """

    limits = (0.0, np.inf)

    def conjugate(self, s: Any) -> Any:
        return (cp.square(cp.pos(1 + s)) - 1) / 2

    def value(self, s: Array) -> Array:
        return (np.maximum(1 + s, 0) ** 2 - 1) / 2

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        ratios = np.maximum(1 + s, 0)
        return ratios, (ratios > 1e-7).astype(float)  # a ratio that only tends to 0 holds nothing

    def dual(self, u: Any, m: Any, b: Array) -> Any:
        return cp.quad_over_lin((u - m * b) / np.sqrt(b), m) / 2


@dataclass(frozen=True)
class EmpiricalLikelihood(Frozen, Divergence):
    """Owen's weights: f*(s) = −log(1 − s), so r = 1/(1 − s). A new row past that pole has an infinite ratio.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1, divergence=dre.losses.EmpiricalLikelihood()).ratio([-1, 1, 2]).round(6)
    array([0.3, 1.5, inf])
    """

    limits = (0.0, np.inf)

    def conjugate(self, s: Any) -> Any:
        return -cp.log(1 - s)

    def value(self, s: Array) -> Array:
        return -np.log1p(-np.minimum(s, 1))

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        ratios = 1 / np.maximum(1 - s, 0)
        return ratios, ratios**2

    def _first_intercept(self, scores: Array, masses: Array) -> float:
        """Short of the pole: no row can weigh over 1."""
        return min(-float(masses @ scores), float(np.min(1 - scores - masses)))

    def dual(self, u: Any, m: Any, b: Array) -> Any:
        return relative_entropy(m * b, u)


@dataclass(frozen=True)
class Bounded(Frozen, Divergence):
    """A ratio between two bounds: r = L + (U − L) σ(ks + o), Deville and Särndal's logit calibration.

    Here k = (U − L)/((1 − L)(U − 1)) and o = log((1 − L)/(U − 1)), so that r and its slope are 1 at s = 0.

    Parameters
    ----------
    low, high : float
        L and U, with 0 ≤ L < 1 < U.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1, divergence=dre.losses.Bounded(0.2, 5)).ratio([-99, 1, 99]).round(6)
    array([0.2, 1.5, 5. ])
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        low = as_number(self.low, "low", "the least ratio, in [0, 1)", lambda v: 0 <= v < 1)
        high = as_number(self.high, "high", "the greatest ratio, in (1, ∞)", lambda v: 1 < v < np.inf)
        self._set(low=low, high=high)

    @property
    def limits(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def _constants(self) -> tuple[float, float, float, float]:
        L, U = self.limits
        return L, U, (U - L) / ((1 - L) * (U - 1)), np.log((1 - L) / (U - 1))

    def conjugate(self, s: Any) -> Any:
        L, U, k, o = self._constants
        return L * s + (U - L) / k * (cp.logistic(k * s + o) - softplus(np.array(o)))

    def value(self, s: Array) -> Array:
        L, U, k, o = self._constants
        return L * s + (U - L) / k * (softplus(k * s + o) - softplus(np.array(o)))

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        L, U, k, o = self._constants
        share = logistic(k * s + o)
        return L + (U - L) * share, (U - L) * k * share * (1 - share)

    def dual(self, u: Any, m: Any, b: Array) -> Any:
        L, U, k, _ = self._constants
        v = m * b
        return (relative_entropy(u - L * v, (1 - L) * v) + relative_entropy(U * v - u, (U - 1) * v)) / k


def relative_entropy(x: Any, y: Any) -> Any:
    """Σ x log(x/y) in cvxpy. The factor n cancels, and keeps the cones near 1."""
    n = x.size
    return cp.sum(cp.rel_entr(n * x, n * y)) / n
