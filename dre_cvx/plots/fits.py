"""The fitted ratio over the two samples. The `draw` functions take matplotlib's axes, or the explorer's `Canvas`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._utils import Array
from ..results import Answer, ModelSolution, Solution
from .layers import Window, as_fit, at_the_edge, by_fate, window
from .style import FIT, TRUTH, axes, finished, literal

_MOST_POINTS, _MESH = 1000, 48
_FLATTEST = 1e-3  # the least range of the colour scale, which δ = 0 would shrink to a point
_BARS = 0.55  # of the picture's height


def ratio(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """The ratio over the samples, for data of one or two numeric columns.

    In one dimension it is a curve on a log scale over the two histograms. In two it is a map of the log-ratio
    under the rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.ratio(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_ylabel()
    'ratio p/q'
    """
    draw_ratio(ax := axes(ax), as_fit(solution))
    for image in ax.images:
        ax.figure.colorbar(image, ax=ax, label=str(image.get_label()), format="%.2g")
    return finished(ax, legend={"markerscale": 2})


def scores(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """Each sample's log-ratios against the threshold, for data of any dimension.

    Where the model holds, the outline of the reweighted denominator follows the kept rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.scores(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_xlabel()
    'score: log-ratio'
    """
    draw_scores(ax := axes(ax), as_fit(solution))
    return finished(ax)


def draw_ratio(ax: Any, fit: Answer, span: Window | None = None) -> None:
    problem, design = fit.problem, fit.design
    is_transformed = design.user or design.basis or design.encoder.fills
    is_plain = not is_transformed and set(design.encoder.kinds) == {"numbers"} and len(design.columns) <= 2
    if design.inputs is None and not is_plain:
        raise ValueError("plots.ratio needs one or two numeric columns without gaps; see plots.scores.")
    X_p, X_q = design.inputs or (problem.P + problem.origin, problem.Q + problem.origin)
    if X_p.shape[1] == 1:
        _curve(ax, fit, X_p[:, 0], X_q[:, 0], span or window(X_p, X_q))
    else:
        _map(ax, fit, X_p, X_q)


def draw_scores(ax: Any, fit: Answer) -> None:
    """Under KL the scores are the log-ratios."""
    problem, shift = fit.problem, fit.certificate.log_normaliser
    z_p, z_q = problem.P @ fit.delta - shift, problem.Q @ fit.delta - shift
    span = window(z_p, z_q[problem.b > 0])
    edges = _edges(span, len(z_p))
    outline = _density(z_q, fit.kept * problem.tilted(fit.delta).u, edges)
    top = max(outline.max(), _tallest(fit, (z_p, z_q), edges))
    name = "score: log-ratio" if fit.certificate.intercept is None else "score"
    ax.set(xlabel=name, ylabel="density", xlim=span, ylim=(0, 1.05 * top))
    _histograms(ax, fit, (z_p, z_q), edges)
    cuts = [(fit.threshold, "--", f"threshold, {fit.threshold:.3g}")]
    if fit.threshold_q is not None:  # side q's scores fall as these rise
        normalisers = sum(side.log_normaliser for side in problem.program.at(fit.delta).sides)
        cuts.append((-fit.threshold_q - normalisers, ":", f"threshold on q/p, {fit.threshold_q:.3g}"))
    for at, dashes, label in cuts:
        label += "" if span[0] <= at <= span[1] else " (off the scale)"
        ax.plot([at, at], [0, 1.05 * top], dashes, color=TRUTH, lw=1, label=label)
    ax.plot(edges.repeat(2)[1:-1], outline.repeat(2), "-", color=FIT, label="denominator × ratio")


def _curve(ax: Any, fit: Answer, p: Array, q: Array, span: Window) -> None:
    x, edges = np.linspace(*span, 300), _edges(span, len(p))
    logs = fit.log_ratio(x)
    heights = np.where(np.isfinite(logs), np.exp(logs.clip(-50, 50)), np.nan)  # a log scale has no 0
    if len(fit.groups) > 1:  # between the groups there are no rows, and nothing to draw
        heights[~fit.supported(x)] = np.nan
    ax.set(xlabel=literal(fit.design.columns[0]), ylabel="ratio p/q", xlim=span, yscale="log")
    scale = _BARS / _tallest(fit, (p, q), edges)
    _histograms(ax, fit, (p, q), edges, scale, transform=ax.get_xaxis_transform())
    ax.plot(x, heights, "-", color=FIT, lw=2, label="estimated ratio")


def _map(ax: Any, fit: Answer, X_p: Array, X_q: Array) -> None:
    design, spans = fit.design, [*map(window, X_p.T, X_q.T)]
    centres = (np.arange(_MESH) + 0.5) / _MESH
    mesh = np.reshape(np.meshgrid(*(low + (high - low) * centres for low, high in spans)), (2, -1))
    is_named = (design.user or design.encoder).layout.named
    logs = fit.log_ratio(dict(zip(design.columns, mesh, strict=True)) if is_named else mesh.T)
    seen = np.abs(fit.divergence.log_ratio(fit.problem.Q @ fit.delta + fit.intercept))
    limit = max(np.quantile(seen[seen < np.inf], 0.99), _FLATTEST)
    ax.set(xlabel=literal(design.columns[0]), ylabel=literal(design.columns[1]), xlim=spans[0], ylim=spans[1])
    colours = {"cmap": "PuOr_r", "vmin": -limit, "vmax": limit, "alpha": 0.4, "label": "log-ratio"}
    placing = {"extent": np.ravel(spans), "origin": "lower", "aspect": "auto", "interpolation": "bilinear"}
    ax.imshow(logs.clip(-limit, limit).reshape(_MESH, _MESH), **colours, **placing)
    for layer in by_fate(fit):
        if len(rows := (X_p, X_q)[layer.sample][layer.shares > 0.5]):
            shown = rows[:: len(rows) // _MOST_POINTS + 1].clip(*np.transpose(spans))
            label, marker = layer.label + at_the_edge(rows, *spans), "x" if layer.is_out else "."
            ax.plot(*shown.T, marker, color=layer.colour, label=label, ms=3.5, clip_on=False)


def _histograms(
    ax: Any, fit: Answer, samples: tuple[Array, Array], edges: Array, scale: float = 1, **style: Any
) -> None:
    """Each sample's layers, stacked."""
    tops = [np.zeros(len(edges) - 1)] * 2
    for k, label, shares, colour, is_out in by_fate(fit):
        feet = tops[k]
        tops[k] = feet + scale * _density(samples[k], shares * fit.problem.given[k].masses, edges)
        label += at_the_edge(samples[k][shares > 1e-6], (edges[0], edges[-1]))
        look = {"ec": "white", "hatch": 4 * "/\\"[k], "alpha": 0.7} if is_out else {"alpha": 0.5}
        ax.stairs(tops[k], edges, baseline=feet, fill=True, fc=colour, lw=0, label=label, **look | style)


def _edges(span: Window, rows: int) -> Array:
    return np.linspace(*span, int(np.clip(1.5 * np.sqrt(rows), 15, 70)))


def _density(values: Array, masses: Array, edges: Array) -> Array:
    return np.histogram(values.clip(edges[0], edges[-1]), edges, weights=masses)[0] / np.diff(edges)


def _tallest(fit: Answer, samples: tuple[Array, Array], edges: Array) -> float:
    return max(_density(samples[k], fit.problem.given[k].masses, edges).max() for k in (0, 1))
