"""All that the explorer shows for one setting, as HTML."""

import numpy as np

from .._utils.display import as_html
from ..datasets import Dataset
from ..errors import DREError, UnboundedError
from ..methods import Options
from ..plots.fits import draw_ratio, draw_scores
from ..plots.layers import tied_rows
from ..plots.style import TRIMMED, TRUTH
from ..problems import Problem
from ..results import Solution, concerns, report
from ..solving import certified
from .canvas import Canvas

NEAREST, FARTHEST = -4.0, 10.0  # the outliers' positions: wide enough for δ = 0 and for no maximiser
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
    notices = [notice(title, *solution.notes)] * bool(solution.notes) + doubts(solution)
    sentences = report(solution) + ([against(truth, solution)] if truth else [])
    picture, words = sketch(solution, truth), "".join(notices) + as_html(*sentences)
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
    if tied_rows(solution, 0).any():
        return f"The rows tie, so the fit does not tell the outliers from the rest. {slope}"
    share = solution.weights @ truth.outliers / solution.weights.sum()
    return f"Outliers, {count} in all, hold {share:z.1%} of the kept weight. {slope}"


def notice(title: str, *sentences: str) -> str:
    text = as_html(title, *sentences).replace("lower nu", "lower ν")  # as the slider has it
    return f'<div role="status" style="border-left:4px solid {TRIMMED};padding-left:0.8em">{text}</div>'


def sketch(solution: Solution, truth: Dataset | None = None) -> str:
    """The picture of `plots.ratio` or else of `plots.scores`, quick enough for a slider."""
    canvas, span = Canvas(), (NEAREST - 1, FARTHEST + 1)  # still, while the outliers move
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            draw_ratio(canvas, solution, span if truth else None)
    except ValueError:  # not one or two numeric columns, or features that are undefined between the rows
        draw_scores(canvas, solution)
    if truth and canvas.is_log:
        canvas.plot(span, truth.ratio(span), "--", TRUTH, "true ratio")
    return canvas.html()
