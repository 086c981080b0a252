"""A slider's move in JupyterLab, against one hand-written cvxpy solve in the same run: python -m benchmarks.explorer

A move lasts from the key press until the browser has painted the new fit. It needs Chromium and the `test` extra.
"""

import tempfile
from functools import partial
from pathlib import Path

import nbformat
import numpy as np

import dre_cvx as dre
from notebooks.refresh import METADATA
from tests.browser.driver import command, jupyterlab, launched, opened

from .handwritten import criterion_8
from .timing import header, machine, row, seconds, show

PAPER = "data = dre.datasets.outlier_setting(); samples = data.X_p, data.X_q"
CASES = {
    "the outliers' position": ("dre.explore()", 0),
    "ν": ("dre.explore()", 2),
    "ν, where δ = 0": ("dre.explore(nu=0.3)", 2),
    "t0 of `ThresholdProblem`": ("dre.explore(dre.ThresholdProblem(*samples, 1.5))", 0),
    "t0 of `SymmetricProblem`": ("dre.explore(dre.SymmetricProblem(*samples, 1.5))", 0),
    "ν of `TwoSidedProblem`": ("dre.explore(dre.TwoSidedProblem(*samples, 0.8, 0.9))", 0),
    "ν, 2 columns": ("data = dre.datasets.cube(5000, 2); dre.explore(data.X_p, data.X_q, nu=0.8)", 0),
    "ν, 10 columns": ("data = dre.datasets.cube(5000, 10); dre.explore(data.X_p, data.X_q, nu=0.8)", 0),
}
_WATCH = """() => { window.painted = new Promise(done => {
    let start;
    document.addEventListener("keydown", event => start = event.timeStamp, {once: true, capture: true});
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    observer.observe(document.querySelector(".dre-explorer .widget-html-content"), {childList: true});
}) }"""


def moves(page, slider, count=30):
    command(page, "notebook:run-all-cells")
    page.locator(".dre-explorer svg[role=img]").wait_for()
    page.locator(".noUi-handle").nth(slider).focus()
    for k in range(count):
        page.wait_for_timeout(200)
        page.evaluate(_WATCH)
        page.keyboard.press(("ArrowLeft", "ArrowRight")[k % 2])
        yield page.evaluate("painted") / 1000


def main():
    machine()
    data = dre.datasets.outlier_setting()
    (peer,) = seconds(partial(criterion_8, data.X_p, data.X_q, 0.8, "CLARABEL"))
    header("move, at 5000 rows a side", "median", "9 in 10 are under", f"median ÷ Clarabel's {show(peer)}")
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(folder) as address,
        launched("chromium") as browser,
    ):
        for k, (label, (code, slider)) in enumerate(CASES.items()):
            cell = nbformat.v4.new_code_cell(f"import dre_cvx as dre; {PAPER}\n{code}")
            nbformat.write(
                nbformat.v4.new_notebook(cells=[cell], metadata=METADATA), Path(folder, f"{k}.ipynb")
            )
            with opened(browser, address(f"{k}.ipynb")) as page:
                median, high = np.quantile(list(moves(page, slider)), [0.5, 0.9])
            row(label, show(median), show(high), f"{median / peer:.2f}")


if __name__ == "__main__":
    main()
