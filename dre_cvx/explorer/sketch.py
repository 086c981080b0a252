"""The pictures of `plots.ratio` and `plots.scores`, quick enough for a slider."""

import numpy as np

from .._utils import Array
from ..datasets import Dataset
from ..plots.layers import (
    Layer,
    colour_limit,
    density,
    histograms,
    inputs,
    labelled,
    layers,
    log_ratio_map,
    log_ratios,
    reweighted,
    thresholds,
    window,
)
from ..plots.style import FIT
from ..results import Solution
from .canvas import INK, Canvas

NEAREST, FARTHEST = -4.0, 10.0  # the outliers' positions: wide enough for δ = 0 and for no maximiser
_DECADES = 3  # either side of 1. On a scale that followed the curve, every slope would look the same.
_MOST_POINTS = 1000


def sketch(solution: Solution, truth: Dataset | None = None) -> str:
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            samples = inputs(solution.problem)
            return _curve(solution, samples, truth) if samples[0].shape[1] == 1 else _map(solution, samples)
    except ValueError:  # not one or two numeric columns, or features that are undefined between the rows
        return _scores(solution)


def _curve(solution: Solution, samples: tuple[Array, Array], truth: Dataset | None) -> str:
    p, q = (X[:, 0] for X in samples)
    span = (
        (NEAREST - 1, FARTHEST + 1) if truth else window(p, q)
    )  # the axis stays still while the outliers move
    canvas, x = Canvas(span, (-_DECADES, _DECADES)), np.linspace(*span, 200)
    edges, stacks = histograms(solution, (p, q), span)
    scale = 1.1 * _DECADES / max(high.max() for *_, high in stacks)
    for layer, label, low, high in stacks:
        canvas.bars(
            edges, scale * low - _DECADES, scale * high - _DECADES, layer.colour, _opacity(layer), label
        )
    canvas.line(x, solution.log_ratio(x) / np.log(10), FIT, "estimated ratio", width=2.5)
    if truth:
        canvas.line(x, truth.log_ratio(x) / np.log(10), INK, "true ratio", dash="5 3")
    ticks = [(k, f"{10.0**k:g}") for k in range(-_DECADES, _DECADES + 1)]
    return canvas.html("x" if truth else solution.problem.design.columns[0], "ratio p/q", ticks)


def _map(solution: Solution, samples: tuple[Array, Array]) -> str:
    spans = [window(p, q) for p, q in zip(samples[0].T, samples[1].T, strict=True)]
    canvas, (x, y) = Canvas(*spans), np.meshgrid(*(np.linspace(*span, 48) for span in spans))
    canvas.field(log_ratio_map(solution, x, y), colour_limit(solution), "log-ratio")
    for layer in layers(solution):
        X, whole = samples[layer.sample], (solution.problem.a, solution.problem.b)[layer.sample]
        rows = X[layer.masses > whole / 2]
        canvas.dots(rows[:: len(rows) // _MOST_POINTS + 1], layer.colour, labelled(layer, X, *spans))
    xlabel, ylabel = solution.problem.design.columns[:2]
    return canvas.html(xlabel, ylabel)


def _scores(solution: Solution) -> str:
    scores = log_ratios(solution)
    edges, stacks = histograms(solution, scores, span := window(*scores))
    outline = density(scores[1], reweighted(solution), edges)
    canvas = Canvas(span, (0, top := 1.05 * max(outline.max(), *(high.max() for *_, high in stacks))))
    for layer, label, low, high in stacks:
        canvas.bars(edges, low, high, layer.colour, _opacity(layer), label)
    canvas.line(edges.repeat(2)[1:-1], outline.repeat(2), FIT, "denominator × ratio")
    for (at, label), dash in zip(thresholds(solution, span), ("5 3", "2 2"), strict=False):
        canvas.line([at, at], [0, top], INK, label, dash=dash)
    return canvas.html("score: log-ratio", "density")


def _opacity(layer: Layer) -> float:
    return 1 if layer.fate == "trimmed" else 0.5
