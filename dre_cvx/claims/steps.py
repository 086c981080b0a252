"""What a claim yields: its hypotheses, its tests of three kinds, its controls, and optionally a chart of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._utils import Array, as_count
from .._utils.parallel import monte_carlo
from ..errors import UnboundedError
from ..methods import Options
from ..problems import Problem
from ..solving import certified
from ..watching import Watcher, watching
from .chart import ROLES, Chart, Series
from .report import Comparison, Control, Hypothesis, Rate, tightest

Steps = Iterator[Any]


def given(text: str, met: Any, evidence: str = "") -> Hypothesis:
    """A hypothesis. If it is not met, the rest of the claim is not run on this case.

    Examples
    --------
    >>> from dre_cvx.claims import given
    >>> given("ν < 1", 0.8 < 1).met
    True
    """
    if np.ndim(met) or np.asarray(met).dtype != bool:
        raise ValueError(f"The hypothesis {text!r} takes True or False, not {type(met).__name__}.")
    return Hypothesis(text, bool(met), evidence)


def given_maximiser(*problems: Problem) -> Hypothesis:
    """The hypothesis that each of the problems has a maximiser. Without it, a case with none is undecided.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.given_maximiser(dre.TrimmedProblem([5], [0, 1], nu=1)).met
    False
    """
    if not (problems and all(isinstance(problem, Problem) for problem in problems)):
        raise TypeError("given_maximiser takes one or more problems, such as a TrimmedProblem.")
    with watching(Watcher()):  # apart from the claim's own fits, as no quantity rests on these
        met = all(fitted(each) is not None for each in problems)
    return given("a maximiser exists", met, "certified" if met else "none; add an L2 penalty")


def fitted(problem: Problem, tol: float = 1e-6) -> Array | None:
    """The certified δ_fit, or None if there is no maximiser."""
    try:
        return certified(problem, options=Options(progress=False), tol=tol).delta
    except UnboundedError:
        return None


def at_most(quantity: str, measured: ArrayLike, bound: ArrayLike, *, uncertainty: float = 0.0) -> Comparison:
    """The inequality measured ≤ bound. Arrays are compared entry by entry, and the tightest entry is reported.

    With `measured` known only to within ± `uncertainty`, it is undecided if that interval holds the bound.

    Examples
    --------
    >>> from dre_cvx.claims import at_most
    >>> at_most("x", [1, 3], [2, 4]).tightness
    0.75
    """
    return _entrywise(quantity, measured, bound, abs(float(uncertainty)), size=np.abs(measured))


def equal(quantity: str, left: ArrayLike, right: ArrayLike, *, tol: float = 1e-6) -> Comparison:
    """The equality left = right: the largest of ``|left − right|`` is at most `tol`.

    Examples
    --------
    >>> from dre_cvx.claims import equal
    >>> equal("x", [1, 2], [1, 2 + 1e-9]).holds
    True
    """
    difference = np.subtract(left, right, dtype=float)
    return _entrywise(quantity, np.abs(difference), tol, 0.0, np.abs(left), np.copysign(1, difference))


def rate(
    quantity: str,
    error: Callable[[Any, np.random.Generator], float] | ArrayLike,
    sizes: ArrayLike,
    exponent: float,
    *,
    margin: float = 0.15,
    runs: int = 40,
    seed: int = 0,
) -> Comparison:
    """The rate error ∝ size^exponent, for the root mean square of `error` over independent runs.

    It holds if the whole 95% interval of the fitted exponent is within `margin` of `exponent`.

    Parameters
    ----------
    quantity : str
    error : callable or array_like of shape (runs, sizes)
        ``error(size, rng)``, which is called `runs` times at each size; or its values.
    sizes : array_like
    exponent, margin : float
    runs, seed : int

    Examples
    --------
    >>> from dre_cvx.claims import rate
    >>> rate("a mean", lambda n, rng: rng.normal(size=n).mean(), [10, 100, 1000], -0.5, runs=100).holds
    True
    """
    x = np.asarray(sizes)
    if x.ndim != 1 or len(np.unique(x)) < 2 or not (x > 0).all():
        raise ValueError(f"sizes takes at least two different numbers > 0, not {sizes!r}.")
    if callable(error):
        runs = as_count(runs, "runs", least=2)
        error = monte_carlo(partial(_at_each, error, x.tolist()), runs, seed, label=quantity)
    errors = np.asarray(error, dtype=float)
    if errors.ndim != 2 or errors.shape[1] != len(x) or len(errors) < 2:
        raise ValueError(f"error takes a number for each size in two or more runs, not shape {errors.shape}.")
    slope, halfwidth = fitted_exponent(x, errors)
    points = Rate(x, np.sqrt(np.mean(errors**2, axis=0)), slope, exponent)
    name = f"|exponent of {quantity} {'+' if exponent < 0 else '−'} {abs(exponent):g}|"
    return Comparison(name, abs(slope - exponent), margin, halfwidth, rate=points)


def control(text: str, *tests: Comparison) -> Control:
    """The claim's tests again, with the one thing broken that `text` names. At least one has to fail.

    Examples
    --------
    >>> from dre_cvx.claims import at_most, control
    >>> control("half the bound", at_most("x", 3, 4 / 2)).breaks
    True
    """
    if not (tests and all(isinstance(test, Comparison) for test in tests)):
        raise ValueError(f"The control {text!r} takes tests made by equal, at_most or rate.")
    return Control(text, tests)


def plot(xlabel: str, ylabel: str, *series: tuple[Any, ...], **options: Any) -> Chart:
    """A chart of your own, in place of that of measured / bound. The options are for ``Axes.set``.

    Each series is ``(role, label, x, y)``, with a last "-" to join its points. The role is "measured", "bound" or
    "control".

    Examples
    --------
    >>> from dre_cvx.claims import plot
    >>> len(plot("ν", "‖δ‖", ("measured", "the fits", [0.8, 0.9], [1, 2], "-"), yscale="log").series)
    1
    """
    if any(len(one) not in (4, 5) or one[0] not in ROLES for one in series):
        raise ValueError(f"Each series is (role, label, x, y), with a role from {ROLES}.")
    drawn = [Series(role, label, x, y, bool(joined)) for role, label, x, y, *joined in series]
    return Chart(xlabel, ylabel, drawn, options)


def fitted_exponent(x: Array, errors: Array) -> tuple[float, float]:
    """The slope of log root-mean-square error on log x, and the half-width of its 95% confidence interval.

    The runs, the rows of `errors`, are independent, so the jackknife over them needs no model of the noise.
    """
    runs, squares = len(errors), np.where(np.isfinite(errors), errors, np.nan) ** 2
    totals = np.vstack([squares.sum(axis=0), squares.sum(axis=0) - squares])  # all runs, then all but one
    if not (totals > 0).all():
        return np.nan, np.nan
    slope, *without_one = np.polyfit(np.log(x), np.log(totals).T / 2, 1)[0]
    halfwidth = stdtrit(runs - 1, 0.975) * np.sqrt((runs - 1) * np.var(without_one))
    return round(float(slope), 12), round(float(halfwidth), 12)  # so that a stalled error shows as 0


def _entrywise(
    quantity: str, measured: Any, bound: Any, uncertainty: float, size: Any, sign: Any = 1
) -> Comparison:
    entries = [
        Comparison(quantity, float(left), float(right), uncertainty, size=float(each), sign=float(way))
        for left, right, each, way in np.broadcast(measured, bound, size, sign)
    ]
    return replace(tightest(entries), entries=entries) if entries else Comparison(quantity, np.nan, 0.0)


def _at_each(error: Callable[..., float], sizes: list[Any], rng: np.random.Generator) -> list[float]:
    return [np.asarray(error(size, rng)).item() for size in sizes]
