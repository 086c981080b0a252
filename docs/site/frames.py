"""The front page's explorer: a certified fit for every position of its sliders, drawn beforehand."""

import json
from itertools import product

import dre_cvx as dre
from dre_cvx._utils.display import as_html
from dre_cvx.explorer.screen import against, doubts, notice, sketch
from dre_cvx.solving import certified

STOPS = {
    "b": list(range(-4, 11)),
    "share": [0, 0.1, 0.2, 0.3],
    "nu": [k / 20 for k in range(10, 21)],
}


def frame(b, share, nu):
    data = dre.datasets.outlier_setting(b, outlier_share=share)
    try:
        solution = certified(dre.TrimmedProblem(data.X_p, data.X_q, nu))
    except dre.UnboundedError:
        return notice(
            "No maximiser", "The kept rows lie beyond the denominator, on average. Try a smaller ν."
        )
    verdict = f"δ = {solution.delta[0]:z.3f}, {solution.certificate.verdict}"
    return "\n".join([sketch(solution, data), as_html(verdict, against(data, solution)), *doubts(solution)])


def write(path):
    """Frames share most of their lines, so each is stored as a list of line numbers."""
    numbers = {}
    frames = [
        [numbers.setdefault(line, len(numbers)) for line in frame(*setting).splitlines()]
        for setting in product(*STOPS.values())
    ]
    fits = {"stops": STOPS, "lines": list(numbers), "frames": frames}
    path.write_text(f"const FITS = {json.dumps(fits, separators=(',', ':'))};\n", encoding="utf-8")
