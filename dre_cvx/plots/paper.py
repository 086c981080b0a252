"""The paper's figures, redrawn from certified fits to the generators of `datasets`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from .. import datasets
from .._utils import Array, as_number
from ..penalties import L1
from ..problems import TrimmedProblem
from ..results import Solution
from ..solving import certified, lambda_max, path
from .by_feature import edges
from .fits import ratio
from .style import BLUE, GREEN, GREY, ORANGE, SKY, TRUTH, VERMILION, axes, finished

SIZE = (7.0, 5.0)


def figure_4(*, n: int = 400, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Figure 4: the denominator's rows G below the cut δ*·x = t, and the few rows B that leak past it.

    Parameters
    ----------
    n, seed : int
        The rows and seed of `datasets.truncated_cube`, in two dimensions with a leak of 3%.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.figure_4().get_xlabel()
    'x₁'
    """
    data, ax = datasets.truncated_cube(n, 2, leak=0.03, seed=seed), axes(ax, SIZE)
    leaked = data.X_q @ data.delta > np.quantile(data.X_p @ data.delta, data.nu)
    G, B = data.X_q[~leaked], data.X_q[leaked]
    ax.plot(*data.X_p.T, ".", color=ORANGE, markersize=3, alpha=0.6, label="numerator")
    ax.plot(*G.T, "o", color=SKY, markersize=3.5, label="G: denominator, below the cut")
    ax.plot(*B.T, "X", color=VERMILION, markersize=8, label="B: denominator, past the cut")
    _cut(ax, data.X_p, data.delta, data.nu, color=TRUTH, linestyle=":", label="the cut at δ*")
    return _square(ax, "Figure 4: the sets G and B")


def figure_5(*, n: int = 200, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Figure 5: the rows that δ* and the fit keep differently all lie in a zone T about the true cut.

    T is drawn as the narrowest band ``|δ*·x − t| ≤ h`` that holds those rows and the ones on the fit's threshold.

    Parameters
    ----------
    n, seed : int
        The rows and seed of `datasets.truncated_cube`, in two dimensions.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.figure_5().get_xlabel()
    'x₁'
    """
    data = datasets.truncated_cube(n, 2, seed=seed)
    X, solution, ax = data.X_p, _fit(data, data.nu), axes(ax, SIZE)
    border = np.isin(np.arange(n), solution.certificate.on)
    scores, t = X @ data.delta, np.quantile(X @ data.delta, data.nu)
    moved = (solution.trimmed != (scores > t)) & ~border
    same = ~(moved | border)
    h, x = np.abs(scores[~same] - t).max(initial=0), np.array([-1.1, 1.1])
    ax.fill_between(x, x - t - h, x - t + h, color=GREY, alpha=0.25, linewidth=0, label="the zone T")
    ax.plot(*X[same & (scores <= t)].T, "o", color=ORANGE, markersize=3, label="kept by δ* and by the fit")
    ax.plot(*X[same & (scores > t)].T, ".", color=GREY, markersize=3, label="trimmed by both")
    ax.plot(*X[moved].T, "X", color=VERMILION, markersize=7, label="M: kept by only one")
    ax.plot(*X[border].T, "D", color=GREEN, markersize=6, label="on the fit's threshold")
    _cut(ax, X, data.delta, data.nu, color=TRUTH, linestyle=":", label="the cut at δ*")
    if solution.delta.any():
        _cut(ax, X, solution.delta, data.nu, color=BLUE, linewidth=1, label="the fitted cut")
    return _square(ax, "Figure 5: the rows that can change sides")


def figure_6(
    nu: float = 0.8, *, b: Sequence[float] = (0, 3, 6), n: int = 5000, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """Figure 6: the fitted ratio, on a log scale, as the outliers move away.

    Parameters
    ----------
    nu : float, default 0.8
        The share kept: 1 for panel (a), KLIEP, and 0.8 for panel (b).
    b : sequence of float, default (0, 3, 6)
        The outliers' positions. Each line is thinner than the last, so that one on top hides none below it.
    n, seed : int
        The rows and seed of `datasets.outlier_setting`.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> print(dre.plots.figure_6(nu=1).get_title())
    Figure 6a: KLIEP, ν = 1
    Far outliers tilt the ratio
    """
    if not (places := [as_number(each, "b", "finite positions") for each in np.ravel(b)]):
        raise ValueError("b takes one or more positions for the outliers.")
    ax, x = axes(ax, SIZE), np.array([min(-3, *places) - 1, max(6, *places) + 1])
    colours = LinearSegmentedColormap.from_list("b", [GREEN, SKY, VERMILION])(np.linspace(0, 1, len(places)))
    for place, colour, width in zip(places, colours, np.linspace(9, 2.5, len(places)), strict=True):
        solution = _fit(data := datasets.outlier_setting(place, n=n, seed=seed), nu)
        _histogram(ax, data.X_p[data.outliers], n, 4, colour)
        label = f"b = {place:g}: δ = {solution.delta[0]:.2f}"
        ax.plot(x, solution.ratio(x), color=colour, lw=width, label=label)
    _histogram(ax, data.X_p[~data.outliers], n, 40, GREY)
    ax.plot(x, data.ratio(x), ":", color=TRUTH, lw=1.5, label="truth: δ = 0.75")
    title = "Figure 6a: KLIEP, ν = 1" if nu == 1 else f"Figure 6b: trimmed, ν = {nu:g}"
    title += {1: "\nFar outliers tilt the ratio", 0.8: "\nFar outliers leave it on the truth"}.get(nu, "")
    ax.set(yscale="log", xlim=x, ylim=(1e-5, 1e4), title=title)
    ax.minorticks_off()
    return finished(ax, xlabel="x, over the good rows and the outliers at each b", ylabel="ratio p/q")


def figure_7(nu: float = 0.5, *, n: int = 5000, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Figure 7: the fitted ratio when the denominator is cut at the numerator's ν-quantile.

    Parameters
    ----------
    nu, n, seed
        As for `datasets.truncated_setting`.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.figure_7().get_title()
    'Figure 7: truncated setting, ν = 0.5'
    """
    data = datasets.truncated_setting(nu, n=n, seed=seed)
    solution, x = _fit(data, nu), np.array([data.X_q.min(), data.X_q.max()])
    ax = ratio(solution, ax=axes(ax, SIZE))
    ax.lines[-1].set_label(f"fitted ratio, δ = {solution.delta[0]:.3f}")
    ax.plot(x, data.ratio(x), ":", color=TRUTH, linewidth=2.5, label="true ratio, δ* = 0.5")
    return finished(ax, xlabel="x", title=f"Figure 7: truncated setting, ν = {nu:g}")


def delta_against_b(*, n: int = 5000, seed: int = 0, ax: Axes | None = None) -> Axes:
    """The fitted δ of Figure 6 against the outliers' position, over the limits of `datasets.outlier_limit`.

    Parameters
    ----------
    n, seed : int
        The rows and seed of `datasets.outlier_setting`.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.delta_against_b().get_xlabel()
    'position b of the outliers'
    """
    positions, fine = np.linspace(-3, 6, 19), np.linspace(-3, 6, 181)
    samples, ax = [datasets.outlier_setting(b, n=n, seed=seed) for b in positions], axes(ax, SIZE)
    for name, nu, colour, marker in [("KLIEP", 1, VERMILION, "s"), ("trimmed", 0.8, BLUE, "o")]:
        limits = [datasets.outlier_limit(b, nu) for b in fine]
        ax.plot(fine, limits, color=colour, label=f"{name}, closed form")
        fits = [_fit(data, nu).delta[0] for data in samples]
        ax.plot(positions, fits, marker, color=colour, markersize=5, label=f"{name}, ν = {nu}, fitted")
    ax.axhline(0.75, color=TRUTH, linestyle=":", label="δ* = 0.75")
    ax.set_title("Far outliers move KLIEP, not the trimmed fit")
    return finished(ax, xlabel="position b of the outliers", ylabel="fitted δ")


def markov_change(*, n: int = 500, seed: int = 0, ax: Axes | None = None) -> Axes:
    """The change in a Markov network: the trimmed L1 fit's δ by pair of nodes, with the true changes circled.

    Parameters
    ----------
    n, seed : int
        The rows and seed of `datasets.markov_network`. λ is the authors' 0.7 log(20)/√n.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.markov_change().get_xlabel()
    'node j'
    """
    data, lam = datasets.markov_network(n=n, seed=seed), 0.7 * np.log(20) / np.sqrt(n)
    ax = edges(_fit(data, data.nu, L1(lam)), ax=axes(ax, SIZE))
    pairs = np.array(np.triu_indices(20))[:, data.delta != 0]
    ax.plot(*np.hstack([pairs[::-1], pairs]), "o", color=TRUTH, mfc="none", label="true change, δ* = −0.45")
    ax.set_title(f"Change in a Markov network, ν = {data.nu:.3f}, λ = {lam:.3f}")
    return finished(ax, legend={"borderaxespad": 4.7}, xlabel="node j", ylabel="node i")


def markov_roc(*, n: int = 500, seed: int = 0, ax: Axes | None = None) -> Axes:
    """The ROC curve of the edges that the L1 fit reports as changed, as λ falls from λ_max.

    A curve ends at the last λ for which its problem has a maximiser, or at λ_max/100.

    Parameters
    ----------
    n, seed : int
        The rows and seed of `datasets.markov_network`.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.markov_roc(n=100).get_xlabel()
    'share of unchanged pairs reported'
    """
    data, ax = datasets.markov_network(n=n, seed=seed), axes(ax, SIZE)
    changed, unchanged = data.delta != 0, (data.delta == 0) & np.not_equal(*np.triu_indices(20))
    for name, X_p, nu, style, colour in [
        ("trimmed", data.X_p, data.nu, "o-", BLUE),
        ("KLIEP", data.X_p, 1, "s-", VERMILION),
        ("KLIEP without the outlier", data.X_p[~data.outliers], 1, "--", GREEN),
    ]:
        problem = TrimmedProblem(X_p, data.X_q, nu, L1(1), features=data.features)
        fits = path(problem, lam=lambda_max(problem) * np.geomspace(0.98, 0.01, 50), progress=False)
        reported = np.array([fit.delta != 0 for fit in fits if fit])
        false, true = (np.append(0, reported[:, pairs].mean(axis=1)) for pairs in (unchanged, changed))
        end = f" (no maximiser at λ ≤ {fits.values[fits.unbounded][0]:.2g})" if fits.unbounded.any() else ""
        ax.plot(false, true, style, color=colour, markersize=3.5, label=name + end)
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="chance")
    ax.set_title("Change in a Markov network with one outlier: ROC over λ")
    return finished(ax, xlabel="share of unchanged pairs reported", ylabel="share of changed edges reported")


_DRAWN_ONCE = figure_4, figure_5, figure_7, delta_against_b, markov_change, markov_roc
FIGURES: dict[str, Any] = {draw.__name__: draw for draw in _DRAWN_ONCE}  # what `dre-cvx figures` writes
FIGURES |= {"figure_6a": partial(figure_6, nu=1), "figure_6b": partial(figure_6, nu=0.8)}


def _fit(data: datasets.Dataset, nu: float, penalty: L1 | None = None) -> Solution:
    return certified(TrimmedProblem(data.X_p, data.X_q, nu, penalty, features=data.features))


def _histogram(ax: Axes, rows: Array, total: int, bins: int, color: Any) -> None:
    """Bars along the foot of the axes, where `total` rows have an area of ½."""
    counts, edges = np.histogram(rows, bins)
    heights, foot = counts / total / np.diff(edges) / 2, ax.get_xaxis_transform()
    ax.stairs(heights, edges, fill=True, fc=(color, 0.25), ec=color, lw=1, transform=foot)


def _cut(ax: Axes, X: Array, delta: Array, nu: float, **style: Any) -> None:
    """The line δ·x = t, where t is the ν-quantile over the rows."""
    foot = np.quantile(X @ delta, nu) * delta / (delta @ delta)
    ax.axline(tuple(foot), (foot[0] - delta[1], foot[1] + delta[0]), **style)


def _square(ax: Axes, title: str) -> Axes:
    ax.locator_params(nbins=5)
    span = -1.05, 1.05
    return finished(ax, xlabel="x₁", ylabel="x₂", xlim=span, ylim=span, aspect="equal", title=title)
