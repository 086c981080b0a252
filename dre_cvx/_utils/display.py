"""One description of a result, shown as text in a terminal and as HTML in Jupyter."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ..storage import Stored, stored


@dataclass(frozen=True)
class Table(Stored):
    """Rows of cells under a header. Past `limit` rows, the rest are only counted, with a `note`."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    limit: int = 20
    note: str = ""

    def _cells(self) -> list[list[str]]:
        rows = [self.header, *self.rows[: self.limit]]
        return [[f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]

    def _rest(self) -> list[str]:
        more = len(self.rows) - self.limit
        return [f"… {more} more. {self.note}".strip()] if more > 0 else []

    def text(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(f"  {line}" for line in lines + self._rest())

    def html(self) -> str:
        header, *body = self._cells()
        rows = [_row("th", header), *(_row("td", cells) for cells in body)]
        return f'<table style="margin-left:0">{"".join(rows)}</table>' + "".join(map(_block, self._rest()))


@stored
class Code(str):
    """A block of text that is to be pasted, so HTML shows it as it is."""


class Displayed:
    """Mixin that builds ``repr`` and Jupyter's HTML from `_blocks`: a title, then sentences and tables."""

    def _blocks(self) -> list[str | Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(b.text() if isinstance(b, Table) else b for b in self._blocks())

    def _repr_html_(self) -> str:
        return as_html(*self._blocks())


def as_html(title: str | Table, *blocks: str | Table) -> str:
    """A title, then sentences and tables, with all their text escaped."""
    body = "".join(map(_block, blocks))
    heading = f"<p><strong>{literal(str(title))}</strong></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{body}</div>'


def listing(items: Any, limit: int = 8) -> str:
    """Join the first few items with commas, and count the rest."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(str(item) for item in items[:limit]) + more


def counted(number: float, noun: str = "row") -> str:
    return f"{number:.0f} {noun}{'s' * (not 0.5 < number < 1.5)}"


def quoted(items: Any, limit: int = 8) -> str:
    return listing(list(map(repr, items)), limit)


def _block(block: str | Table) -> str:
    if isinstance(block, Code):
        return f'<pre style="white-space:pre-wrap">{literal(block)}</pre>'
    return block.html() if isinstance(block, Table) else f"<p>{literal(block)}</p>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{literal(c)}</{tag}>' for c in cells) + "</tr>"


def literal(text: str) -> str:
    # A dollar sign in an element of its own cannot pair up with another to start MathJax.
    return escape(text).replace("$", "<span>$</span>") if text.count("$") > 1 else escape(text)
