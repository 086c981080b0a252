"""Pictures of how ν and λ change the answer."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from ..results import MISFIT_LIMIT, SYMBOLS, Path, Solution
from .style import CYCLE, FIT, GREY, TRIMMED, TRUTH, axes, literal, with_legend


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
    ax.axvline(curve.chosen, color=TRIMMED, ls="--", label=f"chosen: {curve.chosen:.3f}")
    ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel="ν: the share kept", ylabel="misfit", ylim=(0, None))
    ax.legend(fontsize="small", loc="best")
    return ax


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
    ax.errorbar(curve.lam[curve.chosen], best, error, fmt="o", color=TRUTH, label="chosen, ± standard error")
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
    if len(marks := result.values[result.unbounded]):
        handles += ax.plot(marks, [0.03] * len(marks), "x", color=TRUTH, transform=ax.get_xaxis_transform())
        labels.append("no maximiser")
    if result.parameter == "lam" and values[0] > 0:
        ax.set_xscale("log")
    meaning = {"lam": "", "t0": ": the threshold"}.get(result.parameter, ": the share kept")
    ax.set(xlabel=SYMBOLS[result.parameter] + meaning, ylabel="δ")
    return with_legend(ax, handles=handles, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))
