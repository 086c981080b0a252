"""L1, L2 and their mixture, as a user states them."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

import numpy as np

from .._utils import Frozen, as_number, as_vector, listing
from .protocol import Penalty
from .separable import Separable


@dataclass(frozen=True, repr=False)
class Tunable(Frozen, Penalty):
    """A penalty with a strength λ, which paths and cross-validation vary, and a factor for each feature."""

    lam: float | Literal["auto"]
    _: KW_ONLY
    factors: Any = None
    _l1_share = 0.0

    def __post_init__(self) -> None:
        if not (isinstance(self.lam, str) and self.lam == "auto"):
            lam = as_number(self.lam, "lam", "a finite λ ≥ 0, or 'auto'", lambda v: 0 <= v < math.inf)
            object.__setattr__(self, "lam", lam)
        if self.factors is not None:
            named = hasattr(self.factors, "keys")  # a mapping, or a pandas Series
            given = list(dict(self.factors).values()) if named else self.factors
            values = as_vector(given, np.size(given), "factors").tolist()
            if min(values, default=0) < 0:
                raise ValueError(f"factors takes numbers ≥ 0, not {min(values)}.")
            factors = dict(zip(map(str, dict(self.factors)), values, strict=True)) if named else tuple(values)
            object.__setattr__(self, "factors", factors)

    def expression(self, delta: Any) -> Any:
        return self._separable({f"x{k}": f"x{k}" for k in range(delta.size)}).expression(delta)

    def for_features(self, features: Mapping[str, str]) -> Penalty:
        maths = ("value", "expression", "restrictions")
        redefined = any(getattr(type(self), name) is not getattr(Tunable, name) for name in maths)
        return self if redefined else self._separable(features)

    def unit(self, features: Mapping[str, str]) -> Separable:
        """The penalty at λ = 1."""
        names = list(features)
        if isinstance(self.factors, Mapping):
            if unknown := [name for name in self.factors if name not in features]:
                raise ValueError(f"factors names {listing(unknown)}, but the features are {listing(names)}.")
            factors = np.array([self.factors.get(name, 1.0) for name in names])
        elif self.factors is None:
            factors = np.ones(len(names))
        else:
            factors = as_vector(self.factors, len(names), "factors (one for each feature)")
        return Separable(self._l1_share * factors, (1 - self._l1_share) * factors)

    def _separable(self, features: Mapping[str, str]) -> Separable:
        if isinstance(self.lam, str):
            raise ValueError("lam='auto' is chosen by dre.fit; a problem takes a number λ ≥ 0.")
        return self.unit(features).times(self.lam)

    def __repr__(self) -> str:
        lam = repr(self.lam) if isinstance(self.lam, str) else f"{self.lam:.4g}"
        own = [(field.name, getattr(self, field.name)) for field in fields(self)[1:]]
        settings = "".join(f", {name}={value:g}" for name, value in own if isinstance(value, int | float))
        return f"{type(self).__name__}({lam}{settings}{'' if self.factors is None else ', factors=…'})"


class L1(Tunable):
    """The lasso penalty ``R(δ) = λ Σ f_j |δ_j|``, which sets coefficients to exactly zero.

    Parameters
    ----------
    lam : float or "auto"
        The strength λ ≥ 0. With "auto", `fit` chooses it by cross-validation.
    factors : sequence or mapping, optional
        The factors f_j ≥ 0, in feature order or by feature name. The default is 1; 0 leaves a feature free.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 2], [0, 1, 1, 2, 0], nu=1, penalty=dre.L1(0.5)).delta
    array([0.])
    """

    _l1_share = 1.0


class L2(Tunable):
    """The ridge penalty R(δ) = λ Σ f_j δ_j², with no ½. Under it a maximiser always exists.

    Parameters
    ----------
    lam, factors
        As for `L1`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([3.0], [1.0], nu=1, penalty=dre.L2(0.5)).delta.round(6)  # maximises 2δ − δ²/2
    array([2.])
    """


@dataclass(frozen=True, repr=False)
class ElasticNet(Tunable):
    """The mixture ``R(δ) = λ Σ f_j (α |δ_j| + (1 − α) δ_j²)``.

    Parameters
    ----------
    lam, factors
        As for `L1`.
    l1_ratio : float, default 0.5
        The share α in [0, 1] of the L1 term.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([3.0], [1.0], nu=1, penalty=dre.ElasticNet(1.0, l1_ratio=0.5)).delta.round(6)
    array([1.5])
    """

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.l1_ratio, "l1_ratio", "a share in [0, 1]", lambda v: 0 <= v <= 1)

    @property
    def _l1_share(self) -> float:  # type: ignore[override]
        return self.l1_ratio
