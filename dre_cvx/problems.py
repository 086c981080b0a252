"""The paper's problems as frozen data and parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .custom import Custom
from .design import MAX_FEATURE_BYTES, Design, fit_design, row_masses
from .frozen import Frozen
from .penalties import Penalty
from .samples import Array, as_number, as_vector, location_and_spread
from .trimming import tilt, trimmed_sum

Hook = Callable[[Any], Any]

_FAR_FROM_ZERO = 30  # spreads


class Problem(Frozen):
    """What the three problems share.

    Attributes
    ----------
    P, Q : ndarray
        The numerator's and the denominator's features, one row for each observation, less `origin`.
    a, b : ndarray
        Their sample weights, each summing to 1.
    origin : ndarray
        Zero, except in columns that lie far from zero for their spread, such as timestamps, where it is the
        median. Translation changes neither δ nor the ratio, and this one saves their digits.
    feature_names : tuple of str
    """

    P: Array
    Q: Array
    a: Array
    b: Array
    origin: Array
    penalty: Penalty | Hook | None
    constraints: Hook | None
    _design: Design
    _spread: Array
    _l1: Array
    _l2: Array
    _custom: Custom | None
    _level: ClassVar[str]  # the name of the parameter that sets how much is trimmed

    def _build(self, design: Design, P: Array, Q: Array, a: Array, b: Array, **parameters: Any) -> None:
        median, spread = location_and_spread(P, Q, a, b)
        origin = np.where(np.abs(median) > _FAR_FROM_ZERO * spread, median, 0.0)
        if origin.any():
            P -= origin
            Q -= origin
        self.__setstate__({"P": P, "Q": Q, "a": a, "b": b, "origin": origin})
        self.__setstate__({"_design": design, "_spread": spread})
        self.__setstate__(self._checked(parameters))

    def _checked(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The attributes that follow from the level, the penalty and the constraints."""
        penalty, constraints, d = parameters["penalty"], parameters["constraints"], self.P.shape[1]
        if isinstance(penalty, type) or not (
            penalty is None or isinstance(penalty, Penalty) or callable(penalty)
        ):
            raise ValueError(
                "penalty takes None, dre.L1(λ), dre.L2(λ), dre.ElasticNet(λ) or a function from δ to a cvxpy "
                f"expression, not {penalty!r}."
            )
        if not (constraints is None or callable(constraints)):
            raise ValueError("constraints takes a function of δ, such as `lambda delta: [delta >= 0]`.")
        built_in = isinstance(penalty, Penalty)
        l1, l2 = penalty._coefficients(self.feature_names) if built_in else (np.zeros(d), np.zeros(d))
        custom = None
        if callable(penalty) or constraints is not None:
            custom = Custom(None if built_in else penalty, constraints)
            custom.check(d)
        level = self._checked_level(parameters[self._level])
        return {**parameters, self._level: level, "_l1": l1, "_l2": l2, "_custom": custom}

    def _checked_level(self, value: Any) -> float | None:
        return as_number(value, "t0", "a finite threshold on the log-ratio")

    def _with(self, **attributes: Any) -> Self:
        """An unchecked copy that shares every attribute not given."""
        other = object.__new__(type(self))
        other.__setstate__({**vars(self), **attributes})
        return other

    def _without_weightless_rows(self) -> Self:
        if self.a.min() > 0 and self.b.min() > 0:
            return self
        p, q = self.a > 0, self.b > 0
        return self._with(P=self.P[p], a=self.a[p], Q=self.Q[q], b=self.b[q])

    def replace(self, **changes: Any) -> Self:
        """Return the same samples and fitted features, uncopied, under other parameters.

        Parameters
        ----------
        **changes
            Any of `nu` (or `t0`), `penalty`, `constraints`, `sample_weight_p` and `sample_weight_q`.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.TrimmedProblem([0, 1, 2], [0, 1, 3], nu=0.9).replace(nu=0.5).nu
        0.5
        """
        masses = {}
        for sample, name, rows, index in zip("pq", "ab", (self.P, self.Q), self._design.indexes, strict=True):
            if f"sample_weight_{sample}" in changes:
                masses[name] = row_masses(changes.pop(f"sample_weight_{sample}"), index, len(rows), sample)
                self._design.require_known_levels(rows, masses[name])
        parameters = {name: getattr(self, name) for name in (self._level, "penalty", "constraints")}
        if unknown := changes.keys() - parameters.keys():
            raise TypeError(f"replace takes {', '.join(parameters)} and sample weights, not {min(unknown)}.")
        return self._with(**masses, **self._checked(parameters | changes))

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._design.names

    def objective(self, delta: ArrayLike) -> float:
        """The value that the problem maximises, at any δ. Constraints are not checked.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.TrimmedProblem([1, 2, 9], [0], nu=2 / 3).objective([1.0])  # (1 + 2)/3: the 9 is trimmed
        1.0
        """
        delta = as_vector(delta, self.P.shape[1], "delta")
        value = self._fit_term(delta) - self._l1 @ np.abs(delta) - self._l2 @ delta**2
        if self._custom is not None:
            value -= self._custom.value(delta)
        return float(value)

    def _fit_term(self, delta: Array) -> float:
        raise NotImplementedError

    def _scores(self, delta: Array) -> Array:
        """z_i = log r(p_i; δ), equation (5)."""
        return self.P @ delta - tilt(self.Q @ delta, self.b)[0]

    def __repr__(self) -> str:
        level = getattr(self, self._level)
        penalty = "custom" if callable(self.penalty) else self.penalty
        return (
            f"{type(self).__name__}(numerator {len(self.P)}×{self.P.shape[1]}, "
            f"denominator {len(self.Q)}×{self.Q.shape[1]}, "
            f"{self._level}={level if level is None else format(level, '.4g')}, penalty={penalty}"
            f"{', constrained' if self.constraints else ''})"
        )


class TrimmedProblem(Problem):
    """Estimate p/q from the share ν of the numerator that has the lowest ratio: (8) and (9).

    With z_i = δ·p_i − log Σ_j b_j exp(δ·q_j), the problem is ::

        max_δ min_w  Σ w_i z_i − R(δ)     subject to  0 ≤ w_i ≤ a_i,  Σ w_i = ν

    Parameters
    ----------
    X_p : array, data frame or sparse matrix
        The numerator sample, one row for each observation. It may hold outliers.
    X_q : array, data frame or sparse matrix
        The denominator sample.
    nu : float
        The share of the numerator that is **kept**, in (0, 1]. With 1 nothing is trimmed: log-linear KLIEP.
    penalty : L1, L2, ElasticNet or callable, optional
        R(δ). A callable takes δ and returns a convex cvxpy expression.
    constraints : callable, optional
        Takes δ and returns a list of cvxpy constraints.
    features : str, callable or scikit-learn transformer, optional
        The features that the log-ratio is linear in; by default the columns themselves. The short names are
        "quadratic", "pairwise", "splines" and "gaussian"; see `dre_cvx.features`.
    sample_weight_p, sample_weight_q : array_like, optional
        Weights ≥ 0. A weight of 2 repeats a row, and a weight of 0 deletes it.
    max_feature_bytes : float, default 2e9
        Features, category indicators or a sparse matrix made dense are refused if they would take more.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> dre.solve(problem).ratio([0, 1]).round(6)  # (1/4)/(1/2) and (3/4)/(1/2)
    array([0.5, 1.5])
    """

    nu: float
    _level = "nu"

    def __init__(
        self,
        X_p: Any,
        X_q: Any,
        nu: float,
        penalty: Penalty | Hook | None = None,
        *,
        constraints: Hook | None = None,
        features: Any = None,
        sample_weight_p: ArrayLike | None = None,
        sample_weight_q: ArrayLike | None = None,
        max_feature_bytes: float = MAX_FEATURE_BYTES,
    ) -> None:
        data = fit_design(X_p, X_q, features, sample_weight_p, sample_weight_q, max_feature_bytes)
        self._build(*data, nu=nu, penalty=penalty, constraints=constraints)

    def _checked_level(self, value: Any) -> float:
        takes = "the share of the numerator to keep, in (0, 1] (dre.fit also takes 'auto')"
        return as_number(value, "nu", takes, lambda v: 0 < v <= 1)

    def _fit_term(self, delta: Array) -> float:
        return trimmed_sum(self._scores(delta), self.a, self.nu)[0]


class ThresholdProblem(Problem):
    """Ignore how far the log-ratio exceeds a fixed threshold: (6) and its slack form (7). ::

        max_δ  Σ a_i min(z_i − t0, 0) − R(δ)

    Parameters
    ----------
    X_p, X_q, penalty, constraints, features, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`; `X_p` is the numerator.
    t0 : float
        The threshold on the log-ratio. At or below 0, δ = 0 is optimal.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.solve(dre.ThresholdProblem([0, 1, 1, 1, 50], [0, 1], t0=1.0)).ratio([0, 1]).round(4)
    array([0.5, 1.5])
    """

    t0: float
    _level = "t0"

    def __init__(
        self,
        X_p: Any,
        X_q: Any,
        t0: float,
        penalty: Penalty | Hook | None = None,
        *,
        constraints: Hook | None = None,
        features: Any = None,
        sample_weight_p: ArrayLike | None = None,
        sample_weight_q: ArrayLike | None = None,
        max_feature_bytes: float = MAX_FEATURE_BYTES,
    ) -> None:
        data = fit_design(X_p, X_q, features, sample_weight_p, sample_weight_q, max_feature_bytes)
        self._build(*data, t0=t0, penalty=penalty, constraints=constraints)

    def _fit_term(self, delta: Array) -> float:
        return float(self.a @ np.minimum(self._scores(delta) - self.t0, 0))


class SymmetricProblem(Problem):
    """Fit p/q and q/p with one δ, trimming both samples: (14)-(16), or the untrimmed (13).

    With y_j = −δ·q_j − log Σ_i a_i exp(−δ·p_i), the problem is ::

        max_δ  Σ a_i min(z_i − t0, 0) + Σ b_j min(y_j − t0, 0) − R(δ)

    Parameters
    ----------
    X_p, X_q, penalty, constraints, features, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`; `X_p` is the numerator.
    t0 : float or None, default 1.0
        The threshold on both log-ratios. None gives (13), max Σ a_i z_i + Σ b_j y_j − R(δ).

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.solve(dre.SymmetricProblem([0, 1, 1, 1], [0, 1], t0=None)).ratio([0, 1]).round(4)
    array([0.5, 1.5])
    """

    t0: float | None
    _level = "t0"

    def __init__(
        self,
        X_p: Any,
        X_q: Any,
        t0: float | None = 1.0,
        penalty: Penalty | Hook | None = None,
        *,
        constraints: Hook | None = None,
        features: Any = None,
        sample_weight_p: ArrayLike | None = None,
        sample_weight_q: ArrayLike | None = None,
        max_feature_bytes: float = MAX_FEATURE_BYTES,
    ) -> None:
        data = fit_design(X_p, X_q, features, sample_weight_p, sample_weight_q, max_feature_bytes)
        self._build(*data, t0=t0, penalty=penalty, constraints=constraints)

    def _checked_level(self, value: Any) -> float | None:
        return None if value is None else super()._checked_level(value)

    def _fit_term(self, delta: Array) -> float:
        z, y = self._scores(delta), -self.Q @ delta - tilt(-self.P @ delta, self.a)[0]
        if self.t0 is not None:
            z, y = np.minimum(z - self.t0, 0), np.minimum(y - self.t0, 0)
        return float(self.a @ z + self.b @ y)
