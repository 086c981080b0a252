"""Pictures of how ν and λ change the answer."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullFormatter

from .._utils import Array
from ..results import SYMBOLS, Grid, Path, Solution
from ..tuning import MISFIT_LIMIT
from .style import ABOVE, CYCLE, FIT, GREY, TRIMMED, TRUTH, axes, literal, with_legend

_NEAR = 1e-3  # in ν: the last digit shown


def nu_curve(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The misfit against ν that ``nu="auto"`` chose from.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(n=500)
    >>> dre.plots.nu_curve(dre.fit(data.X_p, data.X_q, nu="auto")).get_xlabel()
    'ν: the share kept'
    """
    if (curve := solution.nu_curve) is None:
        raise ValueError("This solution has no ν curve; it comes from dre.fit(..., nu='auto').")
    ax = axes(ax)
    ax.plot(curve.nu, curve.misfit, color=FIT)
    if curve.covered < 1:
        ax.axvspan(curve.covered, 1, color=GREY, alpha=0.2, lw=0, label="keeps rows beyond the denominator")
    ax.axhline(MISFIT_LIMIT, color=TRUTH, ls=":", lw=1, label="the model fits below this")
    least = curve.nu[np.argmax(curve.misfit == curve.least_misfit)]
    if abs(curve.chosen - least) < _NEAR:
        why = ""
    elif curve.chosen == 1:
        why = ", as nothing clearly calls for trimming"
    elif curve.chosen > least:
        why = ", not the least misfit:\nmore trimming gains too little for the rows that it costs"
    else:
        why = ", not the least misfit:\nthe curve moves with each fit, and one outlier too many spoils it"
    ax.axvline(curve.chosen, color=TRIMMED, ls="--", label=f"chosen: {curve.chosen:.3f}{why}")
    ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel="ν: the share kept", ylabel="misfit", ylim=(0, None))
    return with_legend(ax)


def cv_curve(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The held-out objective against λ, for each set of features that was tried.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=3)
    >>> dre.plots.cv_curve(dre.fit(data.X_p, data.X_q, 0.8, dre.L1("auto"))).get_xlabel()
    'λ'
    """
    if (curve := solution.cv_curve) is None:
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
    ax.set_ylim(bottom=max(ax.get_ylim()[0], best - 2 * abs(best) - 3 * error))
    return with_legend(ax)


def path(result: Path, *, ax: Axes | None = None) -> Axes:
    """Each coefficient along a `dre.path`. The largest are named, and points with no maximiser are marked.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.path(dre.path(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=1), nu=[0.7, 0.8])).get_ylabel()
    'δ'
    """
    if not isinstance(result, Path):
        raise TypeError("plots.path takes the result of dre.path, such as dre.path(solution.problem).")
    ax, order = axes(ax), np.argsort(result.values)
    values, delta = result.values[order], result.delta[order]
    sizes = np.abs(np.nan_to_num(delta)).mean(axis=0)
    ranked = np.argsort(-sizes)[: max(np.count_nonzero(sizes), 1)]
    if len(ranked) > len(CYCLE):
        ax.plot(values, delta[:, ranked[len(CYCLE) :]], color=GREY, lw=0.6, alpha=0.6)
    named = ranked[: len(CYCLE)]
    handles = [ax.plot(values, delta[:, j], color=CYCLE[k])[0] for k, j in enumerate(named)]
    labels = [literal(result.feature_names[j]) for j in named]
    empty_points = [("no maximiser", result.unbounded, "x"), ("not certified", result.failed, "s")]
    for label, is_empty, marker in empty_points:
        if is_empty.any():
            foot = result.values[is_empty], [0.03] * is_empty.sum()
            handles += ax.plot(*foot, marker, color=TRUTH, transform=ax.get_xaxis_transform())
            labels.append(label)
    if result.parameter == "lam" and values[0] > 0:
        ax.set_xscale("log")
    ax.set(xlabel=_label(result.parameter), ylabel="δ")
    return with_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))


def grid(result: Grid, *, ax: Axes | None = None) -> Axes:
    """A map of ‖δ‖ over a `dre.grid`, with the regions where δ = 0 and where there is no maximiser.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(1))
    >>> dre.plots.grid(dre.grid(problem, nu=[1, 0.8], lam=[0.01, 1])).get_xlabel()
    'λ'
    """
    if not isinstance(result, Grid):
        raise TypeError("plots.grid takes the result of dre.grid, such as dre.grid(solution.problem).")
    ax, logarithmic = axes(ax), result.lam.min() > 0
    (lam, columns), (values, rows) = (np.unique(v, return_index=True) for v in (result.lam, result.values))
    x, y = np.exp(_edges(np.log(lam))) if logarithmic else _edges(lam), _edges(values)
    sizes = np.linalg.norm(result.delta, axis=2)[np.ix_(rows, columns)]
    if (sizes > 0).any():
        field = ax.pcolormesh(x, y, np.where(sizes > 0, sizes, np.nan), cmap="viridis", norm=LogNorm())
        ax.figure.colorbar(field, ax=ax, label="‖δ‖")
    handles = []
    for label, region, colour, hatch in [
        ("δ = 0", sizes == 0, "#DDDDDD", ""),
        ("no maximiser", result.unbounded[np.ix_(rows, columns)], TRIMMED, "///"),
        ("not certified", result.failed[np.ix_(rows, columns)], TRUTH, "xx"),
    ]:
        cell = partial(Rectangle, facecolor=colour, edgecolor="white", hatch=hatch, lw=0, label=label)
        cells = [cell((x[j], y[i]), x[j + 1] - x[j], y[i + 1] - y[i]) for i, j in np.argwhere(region)]
        handles += [ax.add_patch(each) for each in cells][:1]
    ax.set(xscale="log" if logarithmic else "linear", xlim=x[[0, -1]], ylim=y[[0, -1]])
    ax.set(xlabel="λ", ylabel=_label(result.parameter))
    return with_legend(ax, handles, ncols=3, **ABOVE)


def _edges(centres: Array) -> Array:
    steps = np.diff(centres) if len(centres) > 1 else np.array([0.1])
    between = (centres[1:] + centres[:-1]) / 2
    return np.hstack([centres[0] - steps[0] / 2, between, centres[-1] + steps[-1] / 2])


def _label(parameter: str) -> str:
    meanings = {"lam": "", "t0": ": the threshold", "nu": ": the share kept"}
    return SYMBOLS[parameter] + meanings[parameter.partition("_")[0]]
