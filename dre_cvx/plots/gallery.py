"""`dre-cvx figures`: every figure of `paper`, as a file."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import paper

FIGURES: dict[str, Callable[..., Axes]] = {
    "figure_4": paper.figure_4,
    "figure_5": paper.figure_5,
    "figure_6a": partial(paper.figure_6, nu=1),
    "figure_6b": partial(paper.figure_6, nu=0.8),
    "figure_7": paper.figure_7,
    "delta_against_b": paper.delta_against_b,
    "markov_change": paper.markov_change,
    "markov_roc": paper.markov_roc,
}


def write_figures(directory: Path, seed: int = 0) -> Iterator[tuple[Path, Path | None]]:
    """Write each figure, with no display. Yield its path, and where a different file of that name was moved."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, draw in FIGURES.items():
        figure, path = Figure(paper.SIZE, layout="constrained"), directory / f"{name}.png"
        ax = figure.subplots()
        ax.spines[["top", "right"]].set_visible(False)
        draw(seed=seed, ax=ax)
        figure.savefig(png := BytesIO(), format="png", dpi=150, bbox_inches="tight")
        earlier = None
        if path.exists() and path.read_bytes() != png.getvalue():
            free = (path.with_suffix(f".old{k}.png") for k in count(1))
            earlier = path.rename(next(each for each in free if not each.exists()))
        path.write_bytes(png.getvalue())
        yield path, earlier
