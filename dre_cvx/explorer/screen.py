"""All that the explorer shows for one setting, as HTML."""

from .._utils.display import as_html
from ..datasets import Dataset
from ..errors import DREError, UnboundedError
from ..methods import Options
from ..plots.layers import layers
from ..plots.style import TRIMMED
from ..problems import Problem
from ..results import Solution, concerns, report
from ..solving import certified
from .sketch import sketch


def screen(problem: Problem, truth: Dataset | None) -> str:
    """Solve, and describe the answer or the reason that there is none."""
    try:
        solution = certified(problem, options=Options(progress=False))
    except UnboundedError as error:
        remedy = "a smaller ν or " * (problem.rules[0].t0 is None) + "a larger λ"
        return notice(f"No ratio to draw: try {remedy}", str(error))
    except DREError as error:
        return notice("No certified answer", *str(error).splitlines())
    picture = sketch(solution, truth)
    # The reason for δ = 0 moves to the top, where a long table cannot push it out of sight.
    notices = [
        notice("Note" if solution.delta.any() else "Why the ratio is flat", note) for note in solution.notes
    ]
    notices += doubts(solution)
    words = "".join(dict.fromkeys(notices)) + as_html(
        *report(solution), *([against(truth, solution)] if truth else [])
    )
    return (
        '<div style="display:flex;flex-wrap:wrap;gap:0 1.5em;line-height:1.4">'
        f'<div style="flex:3 1 420px;min-width:0;max-width:600px">{picture}{solution.certificate._repr_html_()}</div>'
        f'<div style="flex:2 1 260px;min-width:0;max-width:600px">{words}</div></div>'
    )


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
    if any(layer.fate == "tied" for layer in layers(solution)):
        return f"The rows tie, so the fit does not tell the {count} outliers from the rest. {slope}"
    share = solution.weights @ truth.outliers / solution.weights.sum()
    return f"The {count} outliers hold {share:z.1%} of the kept weight. {slope}"


def notice(title: str, *sentences: str) -> str:
    text = as_html(title, *sentences)
    return f'<div role="status" style="border-left:4px solid {TRIMMED};padding-left:0.8em">{text}</div>'
