"""What `refresh.py` runs inside a lesson's kernel, beside the lesson."""

import re
import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from checks import check

import dre_cvx as dre

_MOST_PIXELS, _LEAST_TEXT = 860, 11  # a notebook's column in a window of 1280 pixels; legible text
_WRONG_TYPES = [None, ..., "text", {}, np.nan, np.ones((2, 3, 4)), lambda: 1]


def starter(name, attempt, *given):
    _helps(check(name, attempt, *given), "the starter")


def solution(name, attempt, *given):
    """It passes; a near miss is told how it misses; and so is an answer of the wrong type."""
    assert (mark := check(name, attempt, *given)), mark
    _helps(mark := check(name, _spoilt(attempt), *given), "a near miss")
    assert "The answer should be" not in mark.fault, mark
    for wrong in _WRONG_TYPES:
        _helps(check(name, wrong, *given), repr(wrong))
        _helps(check(name, lambda *_, wrong=wrong: wrong, *given), f"a function that returns {wrong!r}")


def _helps(mark, what):
    assert not mark, f"{what} passes"
    assert re.fullmatch(r"\S+( \S+){2,}[.?]", mark.fault), f"{what} gets no sentence: {mark}"
    assert not re.search(r"Error|\bobject\b|operand", mark.fault), f"{what} gets Python's words: {mark}"


def _spoilt(answer):
    match answer:
        case dre.formulations.Model():
            return answer.with_term(cp.Constant(0.1))
        case cp.Problem():
            return cp.Problem(1.5 * answer.objective, answer.constraints)
        case dict():
            return {key: _spoilt(value) for key, value in answer.items()}
        case tuple():
            return tuple(map(_spoilt, answer))
        case list():
            return answer[:-1]
        case str():
            return answer
        case cp.Expression():
            return 1.5 * answer
    return (
        (lambda *arguments: _spoilt(answer(*arguments))) if callable(answer) else 1.5 * np.abs(answer) + 0.1
    )


def watch_figures():
    """Make ``plt.show`` report what makes a figure hard to read."""
    show = plt.show

    def checked():
        for figure in map(plt.figure, plt.get_fignums()):
            for fault in figure_faults(figure):
                print("A figure is unfit:", fault, file=sys.stderr)
        show()

    plt.show = checked


def figure_faults(figure):
    legends = [legend for ax in figure.axes if (legend := ax.get_legend()) and legend.get_visible()]
    figure.canvas.draw()
    faults = ["it is too wide"] * bool(figure.bbox.width > _MOST_PIXELS)
    titles = [ax.title.get_window_extent() for ax in figure.axes if ax.get_title()]
    others = [ax.get_window_extent() for ax in figure.axes if ax.get_label() == "<colorbar>"]
    if any(box.count_overlaps(titles + others) > 1 for box in titles):
        faults.append("a title runs into its neighbour")
    engine = figure.get_layout_engine()
    figure.set_layout_engine("none")  # or the axes would grow into the room that a legend leaves
    boxes = [legend.get_window_extent().padded(-4) for legend in legends]
    plt.setp(legends, visible=False)
    if legends:
        figure.canvas.draw()
    for legend, box in zip(legends, boxes, strict=True):
        name = legend.texts[0].get_text()
        if legend.texts[0].get_fontsize() * figure.dpi / 72 < _LEAST_TEXT:
            faults.append(f"the legend with {name!r} is too small")
        (left, bottom), (right, top) = box.get_points().clip(0).astype(int)
        beneath = np.asarray(figure.canvas.buffer_rgba())[::-1][bottom:top, left:right]
        if box.count_overlaps(boxes) > 1 or (beneath.size and np.ptp(beneath, axis=(0, 1)).any()):
            faults.append(f"the legend with {name!r} covers something")
    plt.setp(legends, visible=True)
    figure.set_layout_engine(engine)
    return faults
