"""A slider's move against one hand-written cvxpy solve in the same run: python -m benchmarks.explorer

A redraw is all that the kernel does: the data, the fit, its certificate, the text and the PNG.
"""

import time
from functools import partial
from itertools import cycle

import dre_cvx as dre

from .handwritten import criterion_8
from .timing import header, machine, row, seconds, show


def mover(view, word, values):
    """A call that moves one slider to the next of `values`."""
    (slider,) = [slider for slider in view.children[0].children if word in slider.description]
    values = cycle(values)
    return lambda: setattr(slider, "value", next(values))


def cpu_seconds(call, repeats=6):
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def cases():
    """A label, a move, and the peer's samples and ν."""
    paper = dre.datasets.outlier_setting()
    yield "outliers' position", mover(dre.explore(), "position", [5, 6]), paper, 0.8
    yield "ν", mover(dre.explore(), "ν", [0.79, 0.8]), paper, 0.8
    yield "ν, where δ = 0", mover(dre.explore(), "ν", [0.39, 0.4]), paper, 0.4
    for d in (2, 10):
        cube = dre.datasets.cube(5000, d)
        yield (
            f"ν, own samples of {d} columns",
            mover(dre.explore(cube.X_p, cube.X_q), "ν", [0.79, 0.8]),
            cube,
            0.8,
        )


def main():
    machine()
    header("move, at 5000 rows a side", "redraw", "mean CPU time", "(8) by hand in Clarabel", "redraw ÷ peer")
    for label, move, data, nu in cases():
        peer = partial(criterion_8, data.X_p, data.X_q, nu, "CLARABEL")
        status = peer()[1]
        ours, theirs = seconds(move, peer)
        row(label, show(ours), show(cpu_seconds(move)), f"{show(theirs)}, {status}", f"{ours / theirs:.2g}")


if __name__ == "__main__":
    main()
