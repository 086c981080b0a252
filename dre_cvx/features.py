"""The usual feature expansions. Pass one as ``features=``, or its short name for the default settings.

Centres, scales and knots come from the denominator's quantiles, so outliers in the numerator cannot move them
and a few in the denominator hardly do. Indicators of category levels are passed through as they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ._utils import SD_PER_MAD, Array, as_count, as_number, quantile, robust_scale
from .storage import Stored

__all__ = ["Quadratic", "Pairwise", "Splines", "GaussianKernel"]

Units = tuple[Array, Array]  # each column's centre and spread


@dataclass(frozen=True)
class Basis(Stored):
    """A fitted expansion: one of the `_FORMULAS`, and what it takes before the rows."""

    names: Sequence[str]
    formula: str
    settings: tuple[Any, ...]
    nodes: tuple[str, ...] | None = None  # for products: the columns, whose pairs are the last named features
    width: float | None = None  # for a kernel

    def expand(self, X: Array) -> Array:
        return _FORMULAS[self.formula](*self.settings, X)


class Expansion(Stored):
    """A recipe that becomes a `Basis` when it sees the denominator."""

    def size(self, columns: int) -> int:
        """At most how many features `columns` columns become."""
        raise NotImplementedError

    def basis(self, Q: Array, b: Array, names: Sequence[str], units: Units) -> Basis:
        raise NotImplementedError


@dataclass(frozen=True)
class Pairwise(Expansion):
    """The products x_i x_j, i ≤ j, of the columns as they are. Short name "pairwise".

    Between two zero-mean Gaussian Markov networks, δ_ij is minus the change in edge (i, j) of the precision
    matrix; see `Solution.edges`. Centre the columns first if their means are not zero.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.TrimmedProblem([[1, 2]], [[0, 1]], nu=1, features="pairwise").feature_names
    ('x0^2', 'x0*x1', 'x1^2')
    """

    def size(self, columns: int) -> int:
        return columns * (columns + 1) // 2

    def basis(self, Q: Array, b: Array, names: Sequence[str], units: Units) -> Basis:
        return Basis(_product_names(names), "products", (), tuple(names))


@dataclass(frozen=True)
class Quadratic(Expansion):
    """s_i and s_i s_j, i ≤ j, for the standardised columns s = (x − median)/spread. Short name "quadratic".

    The log-ratio of any two Gaussians is in this family. δ is in the units of s.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.TrimmedProblem([1, 2], [0, 1], nu=1, features="quadratic").feature_names
    ('x0', 'x0^2')
    """

    def size(self, columns: int) -> int:
        return columns * (columns + 3) // 2

    def basis(self, Q: Array, b: Array, names: Sequence[str], units: Units) -> Basis:
        return Basis([*names, *_product_names(names)], "quadratic", units, tuple(names))


@dataclass(frozen=True)
class Splines(Expansion):
    """A cubic B-spline basis for each column, for an additive log-ratio. Short name "splines".

    Beyond the outer knots it continues in a straight line, so a far outlier still gets an extreme score.
    A column with too few distinct values stays linear.

    Parameters
    ----------
    knots : int, default 5
        They sit at evenly spaced quantiles of the denominator, from 2% to 98%.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> len(dre.TrimmedProblem(range(9), range(9), nu=1, features=dre.features.Splines(knots=3)).feature_names)
    4
    """

    knots: int = 5

    def __post_init__(self) -> None:
        as_count(self.knots, "knots", least=2)

    def size(self, columns: int) -> int:
        return columns * (self.knots + 1)

    def basis(self, Q: Array, b: Array, names: Sequence[str], units: Units) -> Basis:
        median, spread = units
        splines, labels = [], []
        for name, column in zip(names, ((Q - median) / spread).T, strict=True):
            knots = np.unique([quantile(column, b, share) for share in np.linspace(0.02, 0.98, self.knots)])
            curved = len(knots) >= min(3, self.knots)
            splines.append(knots if curved else None)
            labels += [f"spline{k}({name})" for k in range(len(knots) + 1)] if curved else [name]
        return Basis(labels, "splines", (median, spread, splines))


@dataclass(frozen=True)
class GaussianKernel(Expansion):
    """exp(−‖s − c_k‖² / 2σ²) on the standardised columns s. Short name "gaussian". Use it with a penalty.

    The columns s come too. Without them a far outlier would have no score of its own, and could not be trimmed.

    Parameters
    ----------
    centres : int, default 100
        At most this many denominator rows, drawn at random and leaving out far ones, are the centres c_k.
    width : float, optional
        σ. By default it is half the median distance between the centres, and `fit` cross-validates it
        whenever it cross-validates λ.
    seed : int, default 0

    Examples
    --------
    >>> import dre_cvx as dre
    >>> kernel = dre.features.GaussianKernel(centres=2, width=1.0)
    >>> dre.TrimmedProblem([1, 2], [0, 1, 2], nu=1, features=kernel).feature_names
    ('x0', 'kernel0', 'kernel1')
    """

    centres: int = 100
    width: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        as_count(self.centres, "centres")
        as_count(self.seed, "seed", least=0)
        if self.width is not None:
            as_number(self.width, "width", "a finite width > 0", lambda v: 0 < v < math.inf)

    def size(self, columns: int) -> int:
        return columns + self.centres

    def basis(self, Q: Array, b: Array, names: Sequence[str], units: Units) -> Basis:
        median, spread = units
        # Distinct rows in sorted order, so that neither row order nor repeats change the draw.
        rows, which = np.unique((Q - median) / spread, axis=0, return_inverse=True)
        masses, radius = np.bincount(which.ravel(), b).astype(float), np.linalg.norm(rows, axis=1)
        masses[radius > 2 * quantile(radius, masses, 0.5) + 3] = 0
        count = min(self.centres, int(np.count_nonzero(masses)))
        centres = np.random.default_rng(self.seed).choice(rows, count, replace=False, p=masses / masses.sum())
        apart = scipy.spatial.distance.pdist(centres)
        width = self.width or (float(np.median(apart)) / 2 if count > 1 else 1.0)
        labels = [*names, *(f"kernel{k}" for k in range(count))]
        return Basis(labels, "gaussians", (median, spread, centres, width), width=width)


SHORT_NAMES: dict[str, Expansion | None] = {
    "linear": None,
    "quadratic": Quadratic(),
    "pairwise": Pairwise(),
    "splines": Splines(),
    "gaussian": GaussianKernel(),
}


def standard_units(X: Array, masses: Array, beside: tuple[Array, Array] | None = None) -> Units:
    """Each column's median and robust standard deviation. A constant one takes its unit from the sample `beside`."""
    median, spread = robust_scale(X, masses)
    if beside is not None:
        for j in np.flatnonzero(spread == 0):
            distances = np.abs(beside[0][:, j] - median[j])
            if (apart := beside[1] * (distances > 0)).any():
                spread[j] = quantile(distances, apart / apart.sum(), 0.5)
    return median, np.where(spread > 0, SD_PER_MAD * spread, 1.0)


def _product_names(names: Sequence[str]) -> list[str]:
    return [f"{x}*{y}" if k else f"{x}^2" for i, x in enumerate(names) for k, y in enumerate(names[i:])]


def _products(X: Array) -> Array:
    d, X = X.shape[1], np.asfortranarray(X)
    products = np.empty((len(X), d * (d + 1) // 2), order="F")
    for i, own in enumerate(np.split(products, np.cumsum(np.arange(d, 1, -1)), axis=1)):
        np.multiply(X[:, i, None], X[:, i:], out=own)
    return products


def _quadratic(median: Array, spread: Array, X: Array) -> Array:
    standard = (X - median) / spread
    return np.hstack([standard, _products(standard)])


def _splines(median: Array, spread: Array, knots: list[Array | None], X: Array) -> Array:
    columns = zip(knots, ((X - median) / spread).T, strict=True)
    return np.column_stack([x if own is None else _spline(own, x) for own, x in columns])


def _spline(knots: Array, x: Array) -> Array:
    """All but the last cubic B-spline, as they sum to 1. Past the outer knots they follow their tangents."""
    steps = np.arange(1, 4)
    before = knots[0] - steps[::-1] * (knots[1] - knots[0])
    after = knots[-1] + steps * (knots[-1] - knots[-2])
    extended = np.concatenate([before, knots, after])
    basis = scipy.interpolate.BSpline(extended, np.eye(len(knots) + 2)[:, :-1], k=3)
    nearest = x.clip(knots[0], knots[-1])
    return basis(nearest) + (x - nearest)[:, None] * basis(nearest, nu=1)


def _gaussians(median: Array, spread: Array, centres: Array, width: float, X: Array) -> Array:
    features = np.empty((len(X), X.shape[1] + len(centres)), order="F")  # filled in place, as it is large
    standard, kernels = np.hsplit(features, [X.shape[1]])
    standard[:] = (X - median) / spread
    scipy.spatial.distance.cdist(centres, standard, "sqeuclidean", out=kernels.T)
    np.exp(np.divide(kernels, -2 * width**2, out=kernels), out=kernels)
    return features


_FORMULAS: dict[str, Any] = {
    "products": _products,
    "quadratic": _quadratic,
    "splines": _splines,
    "gaussians": _gaussians,
}
