"""What divergences and trimmings share: each is a function of one score, whose slopes have to reach a total."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import Array, Frozen
from ..conic import elementwise
from ..storage import Stored

_BALANCED = 2e-15  # in a sum of masses
_MOST_STEPS = 200
_STEP = 1e-7  # relative, for a difference of slopes
_PROBES = np.outer([-1, 1], np.geomspace(1e-3, 1e3, 40)).ravel()


class Tilt(NamedTuple):
    """The normaliser A(s) = min_c Σ b_j f*(s_j + c) − c at the reference rows' scores s. For KL it is log N."""

    log_normaliser: float
    u: Array  # its gradient in s: the rows' masses times their ratios, which sum to 1
    curvatures: Array  # its Hessian in s is diag(h) − hhᵀ/Σh, for these h
    intercept: float  # the best c


class Curve(Stored):
    """cvxpy evaluates the `expression`, unless a subclass has its own `value` and `derivatives` in NumPy."""

    def expression(self, s: Any) -> Any:
        raise TypeError(f"{type(self).__name__} has to define its function; see its base class's docstring.")

    def value(self, s: Array) -> Array:
        """The function at each score."""
        return elementwise(self.expression, s)[0]

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        """Its slope at each score, and the size of its second derivative."""
        steps = _STEP * (1 + np.abs(s))
        before, slopes = np.split(elementwise(self.expression, np.append(s - steps, s))[1], 2)
        return slopes, np.abs(np.subtract(slopes, before, where=slopes < np.inf, out=0 * s)) / steps

    def faults(self) -> dict[str, Any]:
        """Each way in which it could be unfit, and whether it is."""
        values, slopes = elementwise(self.expression, _PROBES)
        own, known = np.append(self.value(_PROBES), self.derivatives(_PROBES)[0]), np.append(values, slopes)
        differ = ~np.isclose(own, known) & (known < np.inf)
        return {"has a value or derivatives that differ from its cvxpy form": differ.any()}

    @classmethod
    def checked(cls, given: Any) -> Self:
        """A copy that later changes cannot reach; or an error that says what is wrong with it."""
        kind = cls.__name__.lower()
        if not isinstance(given, cls):
            raise TypeError(f"{kind} takes a dre.losses.{cls.__name__}, with its brackets, not {given!r}.")
        if isinstance(given, Frozen) and type(given).__module__.startswith(f"{__package__}."):
            return given
        with np.errstate(all="ignore"):
            faults = given.faults()
            faults["has a kink, but needs a continuous slope"] = _has_a_kink(given.expression)
        if fault := next((name for name, applies in faults.items() if applies), None):
            raise ValueError(f"The {kind} {type(given).__name__} {fault}.")
        return deepcopy(given)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def _has_a_kink(function: Callable[[Any], Any]) -> bool:
    """A jump in the slope stays as large, however closely one looks."""
    s = np.linspace(-9, 9, 1000)
    for _ in range(4):
        jumps = np.abs(np.diff(np.arctan(elementwise(function, s)[1])))
        s = np.linspace(s[jumps.argmax()], s[jumps.argmax() + 1], 1000)
    return bool(jumps.max() > 1e-4)


def rising_root(newton: Callable[[float], tuple[Any, ...]], x: float) -> tuple[float, Any]:
    """Where a rising function is 0. `newton` gives its value, a step towards that, and a by-product to return."""
    low, high = -np.inf, np.inf
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            excess, step, by_product = newton(x)
            low, high = (x, high) if excess < 0 else (low, x)
            if not abs(excess) > _BALANCED or x + step == x:
                break
            if not low < (ahead := x + step) < high:  # halve the bracket, over however many decades
                farthest = 2 * abs(np.arcsinh(x)) + 2
                ahead = np.sinh(np.arcsinh([low, high]).clip(-farthest, farthest).mean())
            if not low < ahead < high:
                break
            x = ahead
    return float(x), by_product


def softplus(x: Array) -> Array:
    """log(1 + eˣ), several times faster than NumPy's."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@np.errstate(over="ignore")
def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))
