"""Pictures of how ν, λ and added outliers change the answer."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from .._utils import SD_PER_MAD, Array, as_number, listing, with_progress
from ..errors import UnboundedError
from ..losses import KL
from ..methods import Options
from ..problems import Problem, TrimmedProblem
from ..results import SYMBOLS, Grid, Path, Solution
from ..solving import certified
from ..tuning import MISFIT_LIMIT
from .layers import checked
from .style import ABOVE, BESIDE, CYCLE, FIT, GREY, TRIMMED, TRUTH, axes, finished, literal

_NEAR = 1e-3  # in ν: the last digit shown
_QUIET = Options(progress=False)
_LOOKS = (TRIMMED, "--", 0.97), (FIT, ".-", 0.92)  # with the height of the marks for no maximiser


def nu_curve(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The misfit against ν that ``nu="auto"`` chose from.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(n=500)
    >>> dre.plots.nu_curve(dre.fit(data.X_p, data.X_q, nu="auto")).get_xlabel()
    'ν: the share kept'
    """
    if (curve := checked(solution).nu_curve) is None:
        raise ValueError("This solution has no ν curve; it comes from dre.fit(..., nu='auto').")
    ax = axes(ax)
    ax.plot(curve.nu, curve.misfit, color=FIT)
    if curve.covered < 1:
        ax.axvspan(curve.covered, 1, color=GREY, alpha=0.2, lw=0, label="keeps rows beyond the denominator")
    ax.axhline(MISFIT_LIMIT, color=TRUTH, ls=":", lw=1, label="the model fits below this")
    least = curve.nu[np.argmax(curve.misfit == curve.least_misfit)]
    why = "more trimming gains too little" if curve.chosen > least else "one outlier too many would spoil it"
    why = f", not the least misfit:\n{why}" if abs(curve.chosen - least) > _NEAR else ""
    ax.axvline(curve.chosen, color=TRIMMED, ls="--", label=f"chosen: {curve.chosen:.3f}{why}")
    ax.set_yscale("symlog", linthresh=1)
    return finished(ax, xlabel=_label("nu"), ylabel="misfit", ylim=(0, None))


def cv_curve(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The held-out objective against λ, for each set of features that was tried.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=3)
    >>> dre.plots.cv_curve(dre.fit(data.X_p, data.X_q, 0.8, dre.L1("auto"))).get_xlabel()
    'λ'
    """
    if (curve := checked(solution).cv_curve) is None:
        raise ValueError("This solution has no such curve; it comes from a penalty such as dre.L2('auto').")
    ax, several = axes(ax), len(curve.features) > 1
    for label, lam, score, colour in zip(curve.features, curve.lam, curve.score, cycle(CYCLE)):
        ax.plot(lam, score, ".-", color=colour, label=label if several else None)
    best, error = curve.score[curve.chosen], curve.error[curve.chosen]
    why = "\nricher features score higher, but by less than the standard error of their lead"
    label = "chosen, ± standard error" + why * bool(best < np.nanmax(curve.score))
    ax.errorbar(curve.lam[curve.chosen], best, error, fmt="o", color=TRUTH, label=label)
    ax.set(xscale="log", xlabel="λ", ylabel="held-out trimmed objective")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if np.ptp(np.log10(ax.get_xlim())) > 2 else (1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    return finished(ax, ylim=(max(ax.get_ylim()[0], best - 2 * abs(best) - 3 * error), None))


def path(result: Path, *, ax: Axes | None = None) -> Axes:
    """Each coefficient along a `dre.path`. The largest are named, and points with no maximiser are marked.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.path(dre.path(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=1), nu=[0.7, 0.8])).get_ylabel()
    'δ'
    """
    checked(result, Path, "dre.path(problem)")
    ax, order = axes(ax), np.argsort(result.values)
    values, delta = result.values[order], result.delta[order]
    sizes = np.abs(np.nan_to_num(delta)).mean(axis=0)
    ranked = np.argsort(-sizes)[: max(np.count_nonzero(sizes), 1)]
    ax.plot(values, delta[:, ranked[len(CYCLE) :]], color=GREY, lw=0.6, alpha=0.6)
    names, named = [*map(literal, result.feature_names)], zip(ranked, CYCLE, strict=False)
    handles = [ax.plot(values, delta[:, j], color=colour, label=names[j])[0] for j, colour in named]
    handles += _marks(ax, result.values[result.unbounded], 0.03, "x", color=TRUTH, label="no maximiser")
    handles += _marks(ax, result.values[result.failed], 0.03, "s", color=TRUTH, label="not certified")
    scale = "log" if result.parameter == "lam" and values[0] > 0 else "linear"
    return finished(ax, handles, BESIDE, xscale=scale, xlabel=_label(result.parameter), ylabel="δ")


def grid(result: Grid, *, ax: Axes | None = None) -> Axes:
    """A map of ‖δ‖ over a `dre.grid`, with the regions where δ = 0 and where there is no maximiser.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(1))
    >>> dre.plots.grid(dre.grid(problem, nu=[1, 0.8], lam=[0.01, 1])).get_xlabel()
    'λ'
    """
    checked(result, Grid, "dre.grid(problem)")
    ax, (lam, values) = axes(ax), np.meshgrid(result.lam, result.values)
    sizes = np.linalg.norm(result.delta, axis=2)
    if (fitted := sizes > 0).any():
        field = ax.scatter(lam[fitted], values[fitted], c=sizes[fitted], s=70, marker="s", norm="log")
        ax.figure.colorbar(field, ax=ax, label="‖δ‖")
    for label, region, marker, colour in [
        ("δ = 0", result.zero, "o", GREY),
        ("no maximiser", result.unbounded, "x", TRIMMED),
        ("not certified", result.failed, "*", TRUTH),
    ]:
        if region.any():
            ax.plot(lam[region], values[region], marker, color=colour, mfc="none", label=label)
    ax.set(xscale="log" if result.lam.min() > 0 else "linear", xlabel="λ", ylabel=_label(result.parameter))
    return finished(ax, legend=ABOVE | {"ncols": 3})


def _marks(ax: Axes, x: Array, height: float, marker: str, **style: Any) -> list[Any]:
    """For the points that have no answer, if there are any, at this share of the axes' height."""
    return ax.plot(x, 0 * x + height, marker, transform=ax.get_xaxis_transform(), **style) if len(x) else []


def _label(parameter: str) -> str:
    meanings = {"lam": "", "t0": ": the threshold", "nu": ": the share kept"}
    return SYMBOLS[parameter] + meanings[parameter.partition("_")[0]]


def influence(problem: Problem, feature: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The influence curve: a coefficient as one row, added to the numerator, moves away along its feature.

    The row starts at the numerator's median, and the other features stay there. Trimming stops it only on the side
    where its ratio is high. The untrimmed fit has the same divergence and penalty, so under KL it is KLIEP.

    Parameters
    ----------
    problem : any problem, or a solution
    feature : str, optional
        By default the one with the largest coefficient for its spread.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=2, k=1, outlier_share=0)
    >>> dre.plots.influence(dre.TrimmedProblem(data.X_p, data.X_q, 0.9)).get_ylabel()
    'δ of x0'
    """
    problem, k, _ = _chosen(problem, feature)
    distances = np.sinh(np.linspace(-1, 1, 25) * np.arcsinh(100))
    ax = _curves(problem, k, distances, [(each, 1 / (problem.p.size + 1)) for each in distances], ax)
    ax.set_xscale("symlog", linthresh=3)
    ax.xaxis.set_major_formatter("{x:g}")
    return finished(ax, xlabel="the added row's distance from the numerator's median (sd)")


def breakdown(
    problem: Problem, feature: str | None = None, *, distance: float = 10, ax: Axes | None = None
) -> Axes:
    """A coefficient as outliers are added to the numerator, until they are half of it.

    Parameters
    ----------
    problem, feature, ax
        As for `influence`.
    distance : float, default 10
        From the numerator's median to the outliers, in robust standard deviations, towards the high ratios.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=2, k=1, outlier_share=0)
    >>> dre.plots.breakdown(dre.TrimmedProblem(data.X_p, data.X_q, 0.9)).get_ylabel()
    'δ of x0'
    """
    distance = as_number(distance, "distance", "a finite number of standard deviations")
    (problem, k, sign), shares = _chosen(problem, feature), np.linspace(0, 0.5, 26)
    ax = _curves(problem, k, shares, [(sign * distance, share) for share in shares], ax)
    if (nu := problem.rules[0].nu) < 1:
        ax.axvline(1 - nu, color=GREY, ls=":", label="the share trimmed, 1 − ν")
    return finished(ax, xlabel=f"share of the numerator that lies {distance:g} sd out")


def _chosen(given: Any, feature: str | None) -> tuple[Problem, int, float]:
    """The problem, the feature's place, and the side of it on which the ratio is high."""
    if not isinstance(problem := getattr(given, "problem", given), Problem):
        raise TypeError(f"This plot takes a problem or a solution, not {type(given).__name__}.")
    if feature is not None and feature not in problem.feature_names:
        raise ValueError(f"feature takes one of {listing(problem.feature_names)}, not {feature!r}.")
    sizes = certified(problem, options=_QUIET).delta * problem.spread
    k = int(np.abs(sizes).argmax()) if feature is None else problem.feature_names.index(feature)
    return problem, k, -1 if sizes[k] < 0 else 1


def _curves(problem: Any, k: int, x: Any, outliers: Sequence[tuple[float, float]], ax: Axes | None) -> Axes:
    """Against x, the kth coefficient with each of the `outliers`: one more row's distance, and its share."""
    P, Q, ax = np.asarray(problem.P), np.asarray(problem.Q), axes(ax)
    median, sd = np.median(P[problem.a > 0], axis=0), SD_PER_MAD * problem.spread[k]
    terms = {"penalty": problem.program.R, "divergence": problem.divergence, "sample_weight_q": problem.b}
    own = {name: getattr(problem, name) for name in [*problem.parameters, "trimming"]}
    plain = "KLIEP" if isinstance(problem.divergence, KL) else "untrimmed"
    fits = {
        plain: partial(TrimmedProblem, nu=1, **terms),
        "trimmed" if problem.program.trims else "this problem": partial(problem.__class__, **own, **terms),
    }
    for name, (colour, line, height) in zip(fits, _LOOKS, strict=True):
        found = np.full(len(x), np.nan)
        for i, (distance, share) in enumerate(with_progress(outliers, name)):
            rows, weights = np.vstack([P, median]), np.append((1 - share) * problem.a, share)
            rows[-1, k] += distance * sd
            with suppress(UnboundedError):
                found[i] = certified(fits[name](rows, Q, sample_weight_p=weights), options=_QUIET).delta[k]
        ax.plot(x, found, line, color=colour, label=name)
        _marks(ax, x[np.isnan(found)], height, "x", color=colour, label=f"{name}: no maximiser")
    ax.set(ylabel=f"δ of {literal(problem.feature_names[k])}", ymargin=0.15)
    return ax
