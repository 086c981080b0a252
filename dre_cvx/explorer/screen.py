"""All that the explorer shows for one setting, as HTML."""

import numpy as np

from .._utils import Array
from .._utils.display import as_html
from ..datasets import Dataset
from ..errors import DREError, UnboundedError
from ..methods import Options
from ..plots import layers
from ..plots.style import FIT, TRIMMED
from ..problems import Problem
from ..results import Solution, concerns, report
from ..solving import certified
from .canvas import INK, Canvas

NEAREST, FARTHEST = -4.0, 10.0  # the outliers' positions: wide enough for δ = 0 and for no maximiser
_DECADES = 3  # either side of 1. On a scale that followed the curve, every slope would look the same.
_MOST_POINTS = 1000
_COLUMNS = """<div style="display:flex;flex-wrap:wrap;gap:0 1.5em;line-height:1.4">
<div style="flex:3 1 420px;max-width:600px;overflow-x:auto">{}</div>
<div style="flex:2 1 260px;max-width:600px;overflow-x:auto">{}</div></div>"""


def screen(problem: Problem, truth: Dataset | None) -> str:
    """Solve, and describe the answer or the reason that there is none."""
    try:
        solution = certified(problem, options=Options(progress=False))
    except UnboundedError as error:
        remedy = "a smaller ν or a larger λ" if problem.rules[0].t0 is None else "a larger λ"
        return notice(f"No ratio to draw: try {remedy}", str(error))
    except DREError as error:
        return notice("No certified answer", *str(error).splitlines())
    # The reason for δ = 0 moves to the top, where a long table cannot push it out of sight.
    title = "Note" if solution.delta.any() else "Why the ratio is flat"
    notices = [notice(title, note) for note in solution.notes] + doubts(solution)
    # The sliders state the problem.
    sentences = [each for each in report(solution) if not str(each).startswith(repr(problem))]
    sentences += [against(truth, solution)] if truth else []
    picture, words = sketch(solution, truth), "".join(dict.fromkeys(notices)) + as_html(*sentences)
    return _COLUMNS.format(picture + solution.certificate._repr_html_(), words)


def doubts(solution: Solution) -> list[str]:
    """A notice for each thing that `solve` would warn of."""
    certificate = solution.certificate
    found = [notice("DataWarning", each) for each in concerns(solution.problem, solution.delta, certificate)]
    return found if certificate.ok else [notice("NotCertifiedWarning", certificate.verdict), *found]


def against(truth: Dataset, solution: Solution) -> str:
    """What became of the known outliers, where the fit decides that."""
    count, slope = truth.outliers.sum(), f"The true log-ratio has slope {truth.delta[0]:g}."
    if not count:
        return slope
    if any(layer.fate == "tied" for layer in layers.by_fate(solution)):
        return f"The rows tie, so the fit does not tell the outliers from the rest. {slope}"
    share = solution.weights @ truth.outliers / solution.weights.sum()
    return f"Outliers, {count} in all, hold {share:z.1%} of the kept weight. {slope}"


def notice(title: str, *sentences: str) -> str:
    text = as_html(title, *sentences).replace("lower nu", "lower ν")  # as the slider has it
    return f'<div role="status" style="border-left:4px solid {TRIMMED};padding-left:0.8em">{text}</div>'


def sketch(solution: Solution, truth: Dataset | None = None) -> str:
    """The picture of `plots.ratio` or else of `plots.scores`, quick enough for a slider."""
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            X_p, X_q = layers.inputs(solution.problem)
            if X_p.shape[1] == 1:
                return _curve(solution, X_p[:, 0], X_q[:, 0], truth)
            return _map(solution, X_p, X_q)
    except ValueError:  # not one or two numeric columns, or features that are undefined between the rows
        return _scores(solution)


def _curve(solution: Solution, p: Array, q: Array, truth: Dataset | None) -> str:
    span = (NEAREST - 1, FARTHEST + 1) if truth else layers.window(p, q)  # still, while the outliers move
    canvas, x = Canvas(span, (-_DECADES, _DECADES)), np.linspace(*span, 200)
    edges, stacks = layers.histograms(solution, (p, q), span)
    scale = 1.1 * _DECADES / max(tops.max() for *_, tops in stacks)
    for layer, label, feet, tops in stacks:
        canvas.bars(edges, scale * feet - _DECADES, scale * tops - _DECADES, layer, label)
    canvas.line(x, solution.log_ratio(x).clip(-99, 99) / np.log(10), FIT, "estimated ratio", width=2.5)
    if truth:
        canvas.line(x, truth.log_ratio(x) / np.log(10), INK, "true ratio", dash="5 3")
    ticks = [(k, f"{10.0**k:g}") for k in range(-_DECADES, _DECADES + 1)]
    return canvas.html("x" if truth else solution.problem.design.columns[0], "ratio p/q", ticks)


def _map(solution: Solution, X_p: Array, X_q: Array) -> str:
    problem, spans = solution.problem, [*map(layers.window, X_p.T, X_q.T)]
    canvas = Canvas(*spans)
    _, _, values, limit = layers.log_ratio_map(solution, spans, 48)
    canvas.field(values, limit, "log-ratio")
    for layer in layers.by_fate(solution):
        X, whole = (X_q, problem.b) if layer.sample else (X_p, problem.a)
        rows = X[layer.masses > whole / 2]
        label = layer.label + layers.at_the_edge(rows, *spans)
        canvas.dots(rows[:: len(rows) // _MOST_POINTS + 1], layer.colour, label)
    return canvas.html(problem.design.columns[0], problem.design.columns[1])


def _scores(solution: Solution) -> str:
    scores = layers.log_ratios(solution)
    span = layers.window(*scores)
    edges, stacks = layers.histograms(solution, scores, span)
    outline = layers.reweighted(solution, edges)
    top = 1.05 * max(outline.max(), *(tops.max() for *_, tops in stacks))
    canvas = Canvas(span, (0, top))
    for layer, label, feet, tops in stacks:
        canvas.bars(edges, feet, tops, layer, label)
    canvas.line(edges.repeat(2)[1:-1], outline.repeat(2), FIT, "denominator × ratio")
    for (at, label), dash in zip(layers.thresholds(solution, span), ("5 3", "2 2"), strict=False):
        canvas.line([at, at], [0, top], INK, label, dash=dash)
    return canvas.html(layers.score_label(solution), "density")
