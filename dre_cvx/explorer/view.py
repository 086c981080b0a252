"""The widgets: sliders, a box to type in beside each, and one block of HTML that is replaced whole."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets
from IPython.display import HTML, display

from .._utils import as_number
from ..datasets import Dataset
from ..problems import Problem
from .screen import notice, screen

_SLOW = 0.2  # seconds; a quicker fit would only make "Solving…" flicker

# A widget outlives its kernel as a dead picture, or as JupyterLab's "model not found". This note takes their place.
_NOTE = """<style>
.dre-explorer.jupyter-widgets-disconnected,
.jp-OutputArea:has(.dre-explorer:not(.jupyter-widgets-disconnected)) .dre-run,
.jp-OutputArea-child:has(.dre-run) + .jp-OutputArea-child:not(:has(.dre-explorer)) { display: none !important }
.dre-explorer .widget-vbox > * { height: 30px; margin: 2px; align-items: center }
.dre-explorer .widget-html-content, .dre-explorer > .widget-label { min-width: 0; height: auto; white-space: normal }
@media (max-width: 600px) {
  .dre-explorer .widget-vbox > * { height: 58px; flex-wrap: wrap }
  .dre-explorer .widget-slider .widget-label { width: 100% !important; text-align: left }
}
</style>
<p class="dre-run"><strong>To start the explorer, run this cell</strong> and any above that it depends on.</p>"""
_WIDE = {"grid_area": "auto / 1 / auto / -1", "width": "auto"}  # ipywidgets drops a grid_column


def stepped(description: str, start: float, stops: Sequence[float]) -> Any:
    """Not a FloatSlider: the browser would round the start to a step, which can let an outlier back in."""
    options = _options([start, *stops])
    return widgets.SelectionSlider(options=options, value=start, description=description, readout=False)


def _options(stops: Sequence[float]) -> list[tuple[str, float]]:
    return [(_text(stop), stop) for stop in sorted(set(stops))]


def _text(value: float) -> str:
    return f"{value:.15g}"


class Explorer(widgets.VBox):
    """Shows the fit of ``posed(**values)``, now and whenever a slider moves.

    Stale moves never reach it: while the kernel is busy, the browser keeps only each slider's latest value.
    """

    def __init__(
        self, sliders: dict[str, Any], posed: Callable[..., tuple[Problem, Dataset | None]], caption: str
    ) -> None:
        self._sliders, self._posed, self._took, self._paused = sliders, posed, 0.0, False
        box = partial(widgets.Text, continuous_update=False, layout={"width": "auto"})
        self._boxes = {name: box() for name in sliders}
        self._status = widgets.Label(layout={**_WIDE, "min_height": "28px"})
        # A view that shrank to a message would scroll the page, and pull the slider from under the pointer.
        self._results = widgets.HTML(layout={**_WIDE, "min_height": "660px"})
        self._results.add_class("jp-RenderedHTMLCommon")
        for name, slider in sliders.items():
            slider.style.description_width, slider.layout.width = "10em", "auto"
            slider.observe(self._redraw, "value")
            self._boxes[name].observe(partial(self._typed, name), "value")
        columns = [widgets.VBox([*column.values()]) for column in (sliders, self._boxes)]
        layout = {"display": "grid", "grid_template_columns": "minmax(0, 34em) 7em minmax(0, 1fr)"}
        super().__init__([*columns, self._status, self._results], layout=layout)
        self.add_class("dre-explorer")
        self._redraw()
        self._status.value = caption

    def _ipython_display_(self) -> None:
        display(HTML(_NOTE))
        display(self._repr_mimebundle_(), raw=True)

    def _values(self) -> dict[str, float]:
        return {name: slider.value for name, slider in self._sliders.items()}

    def _redraw(self, change: Any = None) -> None:
        if self._paused:
            return
        for name, slider in self._sliders.items():
            self._boxes[name].value = _text(slider.value)
        self._status.value, start = "Solving…" * (self._took > _SLOW), time.perf_counter()
        try:
            self._results.value = screen(*self._posed(**self._values()))
        except BaseException as error:  # an interrupt too; Jupyter shows nothing that a callback raises
            self._results.value = notice(f"Stopped by {type(error).__name__}", str(error))
            raise
        finally:
            self._status.value, self._took = "", time.perf_counter() - start

    def _typed(self, name: str, change: Any) -> None:
        slider = self._sliders[name]
        if change.new == _text(slider.value):
            return
        try:
            value = as_number(float(change.new.replace("−", "-")), name, "a number")
            self._posed(**self._values() | {name: value})
        except ValueError:  # its words are for those who write code
            (low, _), *_, (high, _) = slider.options
            remedy = f"Try a number from {low} to {high}."
            self._status.value = f"“{slider.description}” cannot be “{change.new}”. {remedy}"
            self._boxes[name].value = _text(slider.value)
        else:
            self._paused = True  # new options move the slider to the first of them
            slider.options = _options([value, *(stop for _, stop in slider.options)])
            slider.value, self._paused = value, False
            self._redraw()
