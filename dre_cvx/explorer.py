"""`explore`: a certified fit behind sliders, for Jupyter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from . import plots
from ._utils import as_count
from ._utils.display import as_html
from .datasets import Dataset, outlier_setting
from .errors import DREError, UnboundedError, collected
from .penalties import L1, Tunable
from .plots.style import TRIMMED, TRUTH, with_legend
from .problems import Problem, TrimmedProblem
from .results import Solution, report
from .solving import lambda_grid, solve, varied

if TYPE_CHECKING:
    from ipywidgets import VBox

_NEAREST, _FARTHEST, _MOST_OUTLIERS = -4.0, 10.0, 0.5  # wide enough for δ = 0 and for no maximiser
_LAMBDA_STOPS = 50


def explore(
    X_p: Any = None,
    X_q: Any = None,
    *,
    nu: float = 0.8,
    penalty: Tunable | None = None,
    features: Any = None,
    sample_weight_p: ArrayLike | None = None,
    sample_weight_q: ArrayLike | None = None,
    seed: int = 0,
) -> VBox:
    """Sliders for the shares or thresholds and λ, over the ratio, the trimmed rows and the certificate. For Jupyter.

    Every move is solved and certified afresh. Warnings, the reason for δ = 0 and the reason that there is no
    maximiser all appear in the view. A ratio of one column is drawn on a fixed scale, from 0.001 to 1000.

    Parameters
    ----------
    X_p, X_q : array, data frame or sparse matrix, optional
        The numerator and denominator samples. One or two numeric columns are drawn by `plots.ratio`, and
        anything else by `plots.scores`. Without samples, the data are `datasets.outlier_setting`, and two
        more sliders set the outliers' position and share. A problem of any kind may stand alone in their place,
        and each of its shares or thresholds then gets a slider.
    nu : float, default 0.8
        Where the slider for ν, the share of the numerator that is kept, starts.
    penalty : L1, L2, ElasticNet or GroupL1, optional
        The kind of penalty, and where the slider for λ starts. The default is ``dre.L1(0)``. The slider has
        a stop at 0, then rises geometrically until the penalty leaves nothing of δ.
    features, sample_weight_p, sample_weight_q
        As for `TrimmedProblem`.
    seed : int, default 0
        For the outlier setting.

    Returns
    -------
    ipywidgets.VBox
        Leave it as a cell's last value to show it.

    Raises
    ------
    ImportError
        If ipywidgets, which comes with the ``notebooks`` extra, is missing.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> sliders = dre.explore().children[0].children
    >>> [slider.description for slider in sliders]
    ["outliers' position", "outliers' share", 'ν, share kept', 'λ, L1 penalty']
    >>> view = dre.explore([0, 1, 1, 1, 50], [0, 1], penalty=dre.L2(0.01))  # your own samples
    >>> view = dre.explore(dre.TwoSidedProblem([0, 1, 1, 1, 50], [0, 1, 0, 1, -50], 0.8, 0.8))
    """
    try:
        import ipywidgets as widgets
    except ImportError as error:
        raise ImportError(
            "dre.explore needs ipywidgets. Install it with `pip install ipywidgets`, or install dre-cvx with "
            "its `notebooks` extra; then restart Jupyter."
        ) from error
    if stated := isinstance(X_p, Problem):
        if nu != 0.8 or any(
            v is not None for v in (X_q, penalty, features, sample_weight_p, sample_weight_q)
        ):
            raise ValueError("explore takes a problem alone; change it first with problem.replace(...).")
        penalty = cast(Tunable, X_p.penalty)
    kind = L1(0) if penalty is None else penalty
    if not isinstance(kind, Tunable):
        raise ValueError(f"The slider for λ needs a built-in penalty, such as dre.L1(λ), not {kind!r}.")
    if (X_p is None) != (X_q is None) and not stated:
        raise ValueError("explore takes both X_p and X_q, or neither for the paper's outlier setting.")
    build = partial(TrimmedProblem, nu=nu, penalty=kind, features=features)
    setting = partial(outlier_setting, seed=as_count(seed, "seed", least=0))

    sliders = {}
    if stated:
        problem = X_p.replace(penalty=kind)
    elif X_p is not None:
        problem = build(X_p, X_q, sample_weight_p=sample_weight_p, sample_weight_q=sample_weight_q)
    elif sample_weight_p is None and sample_weight_q is None:
        extreme = setting(_FARTHEST, outlier_share=_MOST_OUTLIERS)  # it needs the largest λ
        problem = build(extreme.X_p, extreme.X_q)
        sliders["b"] = widgets.FloatSlider(
            6, min=_NEAREST, max=_FARTHEST, step=0.1, readout_format=".1f", description="outliers' position"
        )
        sliders["outlier_share"] = widgets.FloatSlider(
            0.2, min=0, max=_MOST_OUTLIERS, step=0.01, description="outliers' share"
        )
    else:
        raise ValueError("Sample weights need your own samples: pass X_p and X_q too.")
    # Real data may have only a few bad rows in a thousand.
    shares = [k / 1000 for k in range(1, 1001) if k % 10 == 0 or (k > 970 and X_p is not None)]
    for name, description, start, stops in [
        *_levels(problem, shares),
        ("lam", f"λ, {type(kind).__name__} penalty", kind.lam, _lambda_stops(problem, kind)),
    ]:
        # Not a FloatSlider: the browser would round the start to a step, which can let an outlier back in.
        options = [(f"{stop:g}", stop) for stop in sorted({start, *stops})]
        sliders[name] = widgets.SelectionSlider(options=options, value=start, description=description)

    def screen(lam: float, **values: Any) -> _Screen:
        outliers = {name: values.pop(name) for name in ("b", "outlier_share") if name in values}
        data = setting(**outliers) if outliers else None
        samples = build(data.X_p, data.X_q) if data else problem
        for name, value in values.items():
            samples = varied(samples, name, value)
        return _screen(samples.replace(penalty=replace(kind, lam=lam)), data)

    return _view(sliders, screen)


def _levels(problem: Problem, shares: list[float]) -> list[tuple[str, str, float, list[float]]]:
    """The name, description, start and stops of a slider for each side's share or threshold."""
    sliders = []
    suffixes = [""] if len(problem.rules) == 1 else ["_p", "_q"]
    for (nu, t0), suffix in zip(problem.rules, suffixes, strict=True):
        if t0 is not None:
            sliders.append((f"t0{suffix}", f"t0{suffix}, threshold", t0, [k / 20 for k in range(121)]))
        elif f"nu{suffix}" in problem.levels:
            sliders.append((f"nu{suffix}", f"ν{suffix}, share kept", nu, shares))
    return sliders


def _lambda_stops(problem: Problem, penalty: Tunable) -> list[float]:
    """0, then round numbers from where no feature feels λ to where nothing is left of δ."""
    untrimmed = dict.fromkeys(problem.levels, 1.0)  # λ_max is largest at ν = 1, and at any t0 above 0
    unit = problem.replace(**untrimmed, penalty=replace(penalty, lam=1.0))
    # The λ at which each feature's penalty is as large as its gradient (L1) or its curvature (L2).
    scales = np.concatenate(penalty.unit(problem.design.sources).strengths(problem.spread))
    if not len(scales):
        raise ValueError("Every penalty factor is 0, so the slider for λ would have no effect.")
    try:
        top = lambda_grid(unit, 1)[0]
    except DREError:  # at ν = 1 the means are equal, or the unpenalised features have no maximiser
        top = scales.max()
    # The top is raised so that rounding cannot take it below λ_max.
    grid = np.geomspace(min(scales.min() / 1000, top / 100), 1.1 * top, _LAMBDA_STOPS)
    return [0.0, *(float(f"{lam:.2g}") for lam in grid)]


@dataclass(frozen=True)
class _Screen:
    """All that the view shows for one setting. It is replaced whole, so no part outlives its setting."""

    notices: str
    report: str = ""
    certificate: str = ""
    picture: bytes = b""


def _view(sliders: dict[str, Any], screen: Callable[..., _Screen]) -> VBox:
    """Lay out the widgets, and show ``screen(**values)`` now and whenever a slider moves."""
    import ipywidgets as widgets

    status, picture = widgets.Label(), widgets.Image(format="png", layout={"width": "100%"})
    notices, description, certificate = (widgets.HTML().add_class("jp-RenderedHTMLCommon") for _ in range(3))
    left = widgets.VBox([picture, certificate], layout={"flex": "3 1 480px", "max_width": "640px"})
    right = widgets.VBox([notices, description], layout={"flex": "2 1 280px", "max_width": "640px"})

    def show(new: _Screen) -> None:
        left.layout.display = None if new.picture else "none"
        picture.value = new.picture
        for widget, html in (notices, new.notices), (description, new.report), (certificate, new.certificate):
            widget.value = f'<div style="line-height:1.4">{html}</div>'
        status.value = ""

    def redraw(change: Any = None) -> None:
        status.value = "Solving…"
        try:
            show(screen(**{name: slider.value for name, slider in sliders.items()}))
        except BaseException as error:  # an interrupt too; Jupyter shows nothing that a callback raises
            show(_Screen(_notice(f"Stopped by {type(error).__name__}", str(error))))
            raise

    for slider in sliders.values():
        slider.style.description_width, slider.layout.width = "10em", "34em"
        slider.observe(redraw, "value")
    redraw()
    # A view that shrank to a message would scroll the page, and pull the slider from under the pointer.
    results = widgets.Box([left, right], layout={"flex_flow": "row wrap", "min_height": "660px"})
    return widgets.VBox([widgets.Box([*sliders.values()], layout={"flex_flow": "row wrap"}), status, results])


def _screen(problem: Problem, truth: Dataset | None) -> _Screen:
    """Solve, and describe the answer or the reason that there is none."""
    with collected() as caught:
        try:
            solution = solve(problem, progress=False)
        except UnboundedError as error:
            return _Screen(
                _notice(
                    f"No ratio to draw: try {'a smaller ν or ' * (problem.rules[0].t0 is None)}a larger λ",
                    str(error),
                )
            )
        except DREError as error:
            return _Screen(_notice("No certified answer", *str(error).splitlines()))
        picture = _picture(solution, truth)
    # The reason for δ = 0 moves to the top, where a long table cannot push it out of sight.
    notices = [
        _notice("Note" if solution.delta.any() else "Why the ratio is flat", note) for note in solution.notes
    ]
    notices += [_notice(type(warning).__name__, str(warning)) for warning in caught]
    blocks = report(solution)
    if truth:
        share = solution.weights @ truth.outliers / problem.rules[0].nu
        blocks.append(
            f"The {truth.outliers.sum()} outliers hold {share:z.1%} of the kept weight. "
            f"The true log-ratio has slope {truth.delta[0]:g}."
        )
    distinct = "".join(dict.fromkeys(notices))
    return _Screen(distinct, as_html(*blocks), solution.certificate._repr_html_(), picture)


def _notice(title: str, *sentences: str) -> str:
    text = as_html(title, *sentences)
    return f'<div role="status" style="border-left:4px solid {TRIMMED};padding-left:0.8em">{text}</div>'


def _picture(solution: Solution, truth: Dataset | None) -> bytes:
    """A PNG. Drawing costs far more than solving, so it does without a layout engine and minor ticks."""
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            ax = plots.ratio(solution, ax=_axes())
    except ValueError:  # not one or two numeric columns, or features that are undefined between the rows
        ax = plots.scores(solution, ax=_axes())
    if ax.get_yscale() == "log":
        # On a scale that followed the curve, every slope would look the same.
        ax.minorticks_off()
        ax.set_ylim(1e-3, 1e3)
        ax.yaxis.set_major_formatter("{x:g}")
        if truth:
            _add_truth(ax, truth)
    png = BytesIO()
    ax.figure.canvas.print_png(png, pil_kwargs={"compress_level": 1})  # type: ignore[attr-defined]
    return png.getvalue()


def _axes() -> Axes:
    """Axes that pyplot does not know of, so Jupyter neither shows them again nor keeps them alive."""
    figure = FigureCanvasAgg(Figure((6.4, 3.6), dpi=150)).figure
    figure.set_layout_engine("none")  # whatever the user's rcParams say
    ax = figure.add_axes((0.13, 0.14, 0.84, 0.81))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _add_truth(ax: Axes, truth: Dataset) -> None:
    """Draw the true ratio, on an x axis that stays still while the outliers move."""
    x, legend = np.array([_NEAREST - 1, _FARTHEST + 1]), ax.get_legend()
    assert legend is not None
    (line,) = ax.plot(x, truth.ratio(x), color=TRUTH, ls="--", lw=1, label="true ratio")
    with_legend(ax, handles=[line, *legend.legend_handles], loc="upper left")
    ax.set(xlim=x, xlabel="x")
