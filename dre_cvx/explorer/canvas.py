"""Axes written straight to SVG. Matplotlib takes ten times as long to draw a fit as the solver takes to find it."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO

import numpy as np
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._utils import Array
from .._utils.display import literal
from ..plots.layers import Layer, Window

_WIDTH, _HEIGHT, _LEFT, _TOP, _BELOW = 420, 230, 66, 10, 44
INK = "currentColor"  # so that it suits a dark theme too


class Canvas:
    """Marks in data units, each with its entry in a legend below the axes."""

    def __init__(self, x: Window, y: Window) -> None:
        self.x, self.y, self.marks, self.keys = x, y, list[str](), list[str]()

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> Array:
        across = (np.asarray(x) - self.x[0]) / (self.x[1] - self.x[0]) * _WIDTH
        down = (self.y[1] - np.asarray(y)) / (self.y[1] - self.y[0]) * _HEIGHT
        return np.column_stack(np.broadcast_arrays(across, down)).clip(-1e4, 1e4)

    def _add(self, path: str, style: str, label: str, key: str) -> None:
        self.marks.append(f'<path data-label="{escape(label)}" d="{path}" {style}/>')
        self.key(f'<svg width="24" height="12"><path d="{key}" {style}/></svg>', label)

    def key(self, symbol: str, label: str) -> None:
        self.keys.append(f"<span>{symbol} {literal(label)}</span>")

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str, label: str, width: float = 1.2, dash: str = "none"
    ) -> None:
        """It breaks where y is not a number."""
        points = self._pixels(x, y)
        known = ~np.isnan(points.sum(axis=1))
        straight = np.r_[False, np.abs(np.diff(points, 2, axis=0)).max(axis=1) < 1e-9, False]
        path = "".join(
            f"{'L' if k and known[k - 1] else 'M'}{points[k, 0]:.1f} {points[k, 1]:.1f}"
            for k in np.flatnonzero(known & ~straight)
        )
        style = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dash}"'
        self._add(path, style, label, "M0 6H24")

    def bars(self, edges: Array, low: Array, high: Array, layer: Layer, label: str) -> None:
        x, bottom, top = self._pixels(edges, 0)[:, 0], self._pixels(0, low)[:, 1], self._pixels(0, high)[:, 1]
        path = "".join(
            f"M{x[k]:.0f} {bottom[k]:.1f}V{top[k]:.1f}H{x[k + 1]:.0f}V{bottom[k]:.1f}"
            for k in np.flatnonzero(high > low)
        )
        opacity = 1 if layer.fate == "trimmed" else 0.5
        self._add(path, f'fill="{layer.colour}" fill-opacity="{opacity}"', label, "M0 0H24V12H0")

    def dots(self, rows: Array, colour: str, label: str) -> None:
        pixels = self._pixels(*rows.T).clip(2, [_WIDTH - 2, _HEIGHT - 2]).round().astype(int)
        path = "".join(f"M{x} {y}h0" for x, y in pixels.tolist())
        style = f'stroke="{colour}" stroke-width="3" stroke-linecap="round" stroke-opacity="0.7"'
        self._add(path, style, label, "M6 8h0M12 3h0M18 7h0")

    def field(self, values: Array, limit: float, label: str) -> None:
        """A map from −limit to limit, whose first row is the lowest."""
        self.marks.append(_image(values, limit, _WIDTH, _HEIGHT))
        ramp = _image(np.linspace(-1, 1, 24)[None], 1, 48, 12)
        self.key(f'<svg width="48" height="12">{ramp}</svg>', f"{label}, from {-limit:.2g} to {limit:.2g}")

    def html(self, xlabel: str, ylabel: str, yticks: Iterable[tuple[float, str]] | None = None) -> str:
        """One element on each line."""
        axes = [f'<path d="M0 0V{_HEIGHT}H{_WIDTH}" fill="none" stroke="{INK}"/>']
        for value, text in _ticks(self.x):
            x = self._pixels(value, 0)[0, 0]
            axes.append(f'<path d="M{x:.0f} {_HEIGHT}v4" stroke="{INK}"/>{_text(x, _HEIGHT + 18, text)}')
        for value, text in yticks or _ticks(self.y):
            y = self._pixels(0, value)[0, 1]
            axes.append(f'<path d="M0 {y:.0f}h-4" stroke="{INK}"/>{_text(-7, y + 4, text, "end")}')
        axes.append(_text(_WIDTH / 2, _HEIGHT + 38, xlabel))
        axes.append(f'<g transform="rotate(-90)">{_text(-_HEIGHT / 2, 13 - _LEFT, ylabel)}</g>')
        box = f"{-_LEFT} {-_TOP} {_LEFT + _WIDTH + 20} {_TOP + _HEIGHT + _BELOW}"
        opening = (
            f'<div class="tex2jax_ignore mathjax_ignore"><svg viewBox="{box}" font-size="14" role="img" '
            f'aria-label="{escape(ylabel)} against {escape(xlabel)}" style="width:100%">\n'
            f'<svg width="{_WIDTH}" height="{_HEIGHT}">'
        )
        middle = f'</svg>{"".join(axes)}</svg><div style="display:flex;flex-wrap:wrap;gap:0 1em">'
        return "\n".join([opening, *self.marks, middle, *self.keys, "</div></div>"])


def _ticks(span: Window) -> Sequence[tuple[float, str]]:
    values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*span)
    return [(v, f"{v:z.6g}".replace("-", "−")) for v in values if span[0] <= v <= span[1]]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(text)}</text>'


def _image(values: Array, limit: float, width: int, height: int) -> str:
    imsave(png := BytesIO(), values.clip(-limit, limit), -limit, limit, "PuOr_r", "png", "lower")
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    size = f'width="{width}" height="{height}"'
    return f'<image href="{source}" {size} preserveAspectRatio="none" opacity="0.4"/>'
