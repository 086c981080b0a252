"""How far outliers move a fit, with its trimming and without."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._utils import SD_PER_MAD, as_number, listing, with_progress
from ..errors import UnboundedError
from ..losses import KL
from ..methods import Options
from ..problems import Problem, TrimmedProblem
from ..solving import certified
from .style import FIT, GREY, TRIMMED, axes, literal, with_legend

_QUIET = Options(progress=False)
_LOOKS = (TRIMMED, "--", 0.97), (FIT, ".-", 0.92)  # with the height of the marks for no maximiser


def influence(problem: Problem, feature: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The influence curve: a coefficient as one row, added to the numerator, moves away along its feature.

    The row starts at the numerator's median, and the other features stay there. Trimming stops it only on the side
    where its ratio is high. The untrimmed fit has the same divergence and penalty, so under KL it is KLIEP.

    Parameters
    ----------
    problem : any problem, or a solution
    feature : str, optional
        By default the one with the largest coefficient for its spread.
    ax : Axes, optional

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=2, k=1, outlier_share=0)
    >>> dre.plots.influence(dre.TrimmedProblem(data.X_p, data.X_q, 0.9)).get_ylabel()
    'δ of x0'
    """
    problem, k, _ = _chosen(problem, feature)
    distances = np.sinh(np.linspace(-1, 1, 25) * np.arcsinh(100))
    ax = _curves(problem, k, distances, [(each, 1 / (problem.p.size + 1)) for each in distances], ax)
    ax.set_xscale("symlog", linthresh=3)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("the added row's distance from the numerator's median (sd)")
    return with_legend(ax)


def breakdown(
    problem: Problem, feature: str | None = None, *, distance: float = 10, ax: Axes | None = None
) -> Axes:
    """A coefficient as outliers are added to the numerator, until they are half of it.

    Parameters
    ----------
    problem, feature, ax
        As for `influence`.
    distance : float, default 10
        From the numerator's median to the outliers, in robust standard deviations, towards the high ratios.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=200, d=2, k=1, outlier_share=0)
    >>> dre.plots.breakdown(dre.TrimmedProblem(data.X_p, data.X_q, 0.9)).get_ylabel()
    'δ of x0'
    """
    distance = as_number(distance, "distance", "a finite number of standard deviations")
    (problem, k, sign), shares = _chosen(problem, feature), np.linspace(0, 0.5, 26)
    ax = _curves(problem, k, shares, [(sign * distance, share) for share in shares], ax)
    if (nu := problem.rules[0].nu) < 1:
        ax.axvline(1 - nu, color=GREY, ls=":", label="the share trimmed, 1 − ν")
    ax.set_xlabel(f"share of the numerator that lies {distance:g} sd out")
    return with_legend(ax)


def _chosen(given: Any, feature: str | None) -> tuple[Problem, int, float]:
    """The problem, the feature's place, and the side of it on which the ratio is high."""
    if not isinstance(problem := getattr(given, "problem", given), Problem):
        raise TypeError(f"This plot takes a problem or a solution, not {type(given).__name__}.")
    if feature is not None and feature not in problem.feature_names:
        raise ValueError(f"feature takes one of {listing(problem.feature_names)}, not {feature!r}.")
    sizes = certified(problem, options=_QUIET).delta * problem.spread
    k = int(np.abs(sizes).argmax()) if feature is None else problem.feature_names.index(feature)
    return problem, k, -1 if sizes[k] < 0 else 1


def _curves(problem: Any, k: int, x: Any, outliers: Sequence[tuple[float, float]], ax: Axes | None) -> Axes:
    """Against x, the kth coefficient with each of the `outliers`: one more row's distance, and its share."""
    P, Q, ax = np.asarray(problem.P), np.asarray(problem.Q), axes(ax)
    median, sd = np.median(P[problem.a > 0], axis=0), SD_PER_MAD * problem.spread[k]
    terms = {"penalty": problem.program.R, "divergence": problem.divergence, "sample_weight_q": problem.b}
    own = {name: getattr(problem, name) for name in [*problem.parameters, "trimming"]}
    plain = "KLIEP" if isinstance(problem.divergence, KL) else "untrimmed"
    fits = {
        plain: partial(TrimmedProblem, nu=1, **terms),
        "trimmed" if problem.program.trims else "this problem": partial(problem.__class__, **own, **terms),
    }
    for name, (colour, line, height) in zip(fits, _LOOKS, strict=True):
        found = np.full(len(x), np.nan)
        for i, (distance, share) in enumerate(with_progress(outliers, name)):
            rows, weights = np.vstack([P, median]), np.append((1 - share) * problem.a, share)
            rows[-1, k] += distance * sd
            with suppress(UnboundedError):
                found[i] = certified(fits[name](rows, Q, sample_weight_p=weights), options=_QUIET).delta[k]
        ax.plot(x, found, line, color=colour, label=name)
        if len(gone := x[np.isnan(found)]):
            top, label = ax.get_xaxis_transform(), f"{name}: no maximiser"
            ax.plot(gone, [height] * len(gone), "x", color=colour, transform=top, label=label)
    ax.set(ylabel=f"δ of {literal(problem.feature_names[k])}", ymargin=0.15)
    return ax
