"""Axes written straight to SVG. Matplotlib takes ten times as long to draw a fit as the solver takes to find it."""

import base64
from collections.abc import Sequence
from html import escape
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from .._utils import Array
from .._utils.display import literal
from ..plots.layers import Window
from ..plots.style import BLACK

_WIDTH, _HEIGHT, _LEFT, _TOP, _BELOW = 420, 230, 66, 10, 44
_INK = "currentColor"  # so that it suits a dark theme too
_DASHES = {"-": "none", "--": "5 3", ":": "2 2"}
_DECADES = 3  # either side of 1. On a scale that followed the curve, every slope would look the same.


class Canvas:
    """The few methods of matplotlib's `Axes` that `plots.fits` calls. `set` comes first, and `html` last."""

    def set(
        self, xlabel: str, ylabel: str, xlim: Window, ylim: Window = (-_DECADES, _DECADES), yscale: str = ""
    ) -> None:
        self.xlabel, self.ylabel = (label.replace(r"\$", "$") for label in (xlabel, ylabel))
        self.xlim, self.ylim, self.is_log = xlim, ylim, yscale == "log"
        self.marks, self.keys = list[str](), list[str]()

    def get_xaxis_transform(self) -> Window:
        """Heights as shares of the picture's."""
        return 0, 1

    def plot(self, x: Any, y: Any, form: str, color: str, label: str, lw: float = 1.2, **_: Any) -> None:
        """A line, which breaks where y is not a number; or else dots."""
        points = np.column_stack([self._across(x), self._down(np.log10(y) if self.is_log else y)])
        stroke = f'fill="none" stroke="{_INK if color == BLACK else color}"'
        if form in _DASHES:
            known = ~np.isnan(points[:, 1])
            straight = np.r_[False, np.abs(np.diff(points, 2, axis=0)).max(axis=1) < 1e-9, False]
            moves = np.where(np.r_[False, known[:-1]], "L", "M")
            drawn = np.flatnonzero(known & ~straight)
            path = "".join(f"{moves[k]}{points[k, 0]:.1f} {points[k, 1]:.1f}" for k in drawn)
            style, key = f'stroke-width="{lw}" stroke-dasharray="{_DASHES[form]}"', "M0 6H24"
        else:
            inside = points.clip(2, [_WIDTH - 2, _HEIGHT - 2]).tolist()
            path = "".join(f"M{a:.0f} {b:.0f}h0" for a, b in inside)
            style, key = 'stroke-width="3" stroke-linecap="round"', "M6 8h0M12 3h0M18 7h0"
        self._add(path, f"{stroke} {style}", label, key)

    def stairs(self, tops: Array, edges: Array, baseline: Array, fc: str, label: str, **style: Any) -> None:
        x, (low, high) = self._across(edges), self._down([baseline, tops], style.get("transform"))
        drawn = np.flatnonzero(high < low)
        bars = (f"M{x[k]:.0f} {low[k]:.1f}V{high[k]:.1f}H{x[k + 1]:.0f}V{low[k]:.1f}" for k in drawn)
        self._add("".join(bars), f'fill="{fc}" fill-opacity="{style.get("alpha", 1)}"', label, "M0 0H24V12H0")

    def imshow(self, values: Array, vmin: float, vmax: float, cmap: str, label: str, **_: Any) -> None:
        """It fills the picture, and its first row is the lowest."""
        self.marks.append(_image(values / vmax, cmap, _WIDTH, _HEIGHT))
        scale = _image(np.linspace(-1, 1, 24)[None], cmap, 24, 12)
        self._key(scale, f"{label}, from {vmin:.2g} to {vmax:.2g}")

    def _across(self, x: Any) -> Array:
        return _WIDTH * _shares(x, self.xlim)

    def _down(self, y: Any, span: Window | None = None) -> Array:
        return _HEIGHT * (1 - _shares(y, span or self.ylim))

    def _add(self, path: str, style: str, label: str, key: str) -> None:
        self.marks.append(f'<path data-label="{escape(label)}" d="{path}" {style}/>')
        self._key(f'<path d="{key}" {style}/>', label)

    def _key(self, symbol: str, label: str) -> None:
        self.keys.append(f'<span><svg width="24" height="12">{symbol}</svg> {literal(label)}</span>')

    def html(self) -> str:
        """One element on each line, with the legend below the axes."""
        axes = [f'<path d="M0 0V{_HEIGHT}H{_WIDTH}" fill="none" stroke="{_INK}"/>']
        for value in _ticks(self.xlim):
            x, text = self._across(value), _number(value)
            axes += [f'<path d="M{x:.0f} {_HEIGHT}v4" stroke="{_INK}"/>', _text(x, _HEIGHT + 18, text)]
        for value in _ticks(self.ylim):
            y, text = self._down(value), _number(10**value if self.is_log else value)
            axes += [f'<path d="M0 {y:.0f}h-4" stroke="{_INK}"/>', _text(-7, y + 4, text, "end")]
        axes.append(_text(_WIDTH / 2, _HEIGHT + 38, self.xlabel))
        axes.append(f'<g transform="rotate(-90)">{_text(-_HEIGHT / 2, 13 - _LEFT, self.ylabel)}</g>')
        box = f"{-_LEFT} {-_TOP} {_LEFT + _WIDTH + 20} {_TOP + _HEIGHT + _BELOW}"
        opening = (
            f'<div class="tex2jax_ignore mathjax_ignore"><svg viewBox="{box}" font-size="14" role="img" '
            f'aria-label="{escape(self.ylabel)} against {escape(self.xlabel)}" style="width:100%">\n'
            f'<svg width="{_WIDTH}" height="{_HEIGHT}">'
        )
        middle = f'</svg>{"".join(axes)}</svg><div style="display:flex;flex-wrap:wrap;gap:0 1em">'
        return "\n".join([opening, *self.marks, middle, *self.keys, "</div></div>"])


def _shares(values: Any, span: Window) -> Array:
    return ((np.asarray(values) - span[0]) / (span[1] - span[0])).clip(-99, 99)


def _ticks(span: Window) -> Sequence[float]:
    return [v for v in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*span) if span[0] <= v <= span[1]]


def _number(value: float) -> str:
    return f"{value:z.6g}".replace("-", "−")


def _text(x: Any, y: Any, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{_INK}">{escape(text)}</text>'


def _image(values: Array, cmap: str, width: int, height: int) -> str:
    imsave(png := BytesIO(), values, -1, 1, cmap, "png", "lower")
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    size = f'width="{width}" height="{height}"'
    return f'<image href="{source}" {size} preserveAspectRatio="none" opacity="0.4"/>'
