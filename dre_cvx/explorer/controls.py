"""Which sliders a call of `explore` gets, and which problem each setting of them stands for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._utils import as_count
from ..datasets import Dataset, outlier_setting
from ..errors import DREError, UnboundedError
from ..penalties import L1, Tunable
from ..problems import Problem, TrimmedProblem
from ..results import Solution
from ..selection import fit
from ..solving import lambda_grid, varied
from .screen import FARTHEST, NEAREST

if TYPE_CHECKING:
    from ipywidgets import VBox

_MOST_OUTLIERS = 0.5  # enough for no maximiser
_LAMBDA_STOPS = 50


def explore(
    X_p: Any = None,
    X_q: Any = None,
    *,
    nu: float | Literal["auto"] = "auto",
    penalty: Tunable | None = None,
    features: Any = None,
    sample_weight_p: ArrayLike | None = None,
    sample_weight_q: ArrayLike | None = None,
    seed: int = 0,
) -> VBox:
    """Sliders for the shares or thresholds and λ, over the ratio, the trimmed rows and the certificate. For Jupyter.

    Every move is solved and certified afresh, and the box beside a slider takes a typed value. Warnings, the reason
    for δ = 0 and the reason that there is no maximiser all appear in the view. A ratio of one column is drawn on a
    fixed scale, from 0.001 to 1000.

    Parameters
    ----------
    X_p, X_q : array, data frame or sparse matrix, optional
        The numerator and denominator samples. One or two numeric columns are drawn as by `plots.ratio`, and
        anything else as by `plots.scores`. Without samples, the data are `datasets.outlier_setting`, and two
        more sliders set the outliers' position and share. A problem of any kind and with any loss, or a solution, may
        stand alone in their place, and each of its shares or thresholds then gets a slider.
    nu : float or "auto", default "auto"
        Where the slider for ν, the share of the numerator that is kept, starts. With "auto" the view opens on
        `fit`'s answer, and what `fit` set aside stays aside; the outlier setting opens at its true 0.8.
    penalty : L1, L2, ElasticNet or GroupL1, optional
        The kind of penalty, and where the slider for λ starts. The default is `fit`'s, or ``dre.L1(0)``.
        The slider has a stop at 0, then rises geometrically until the penalty leaves nothing of δ.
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
    if find_spec("ipywidgets") is None:
        raise ImportError("dre.explore needs ipywidgets. Install the `notebooks` extra, and restart Jupyter.")
    from .view import Explorer, stepped

    _slider_penalty(penalty)
    weights = {"sample_weight_p": sample_weight_p, "sample_weight_q": sample_weight_q}
    options: Any = {"features": features, **weights}
    setting = partial(outlier_setting, seed=as_count(seed, "seed", least=0))
    sliders, caption = {}, ""
    if isinstance(X_p, Problem | Solution):
        if nu != "auto" or any(v is not None for v in (X_q, penalty, *options.values())):
            raise ValueError("explore takes a problem alone; change it first with problem.replace(...).")
        problem = X_p.problem if isinstance(X_p, Solution) else X_p
    elif (X_p is None) != (X_q is None):
        raise ValueError("explore takes both X_p and X_q, or neither for the paper's outlier setting.")
    elif X_p is None:
        if sample_weight_p is not None or sample_weight_q is not None:
            raise ValueError("Sample weights need your own samples: pass X_p and X_q too.")
        extreme = setting(FARTHEST, outlier_share=_MOST_OUTLIERS)  # it needs the largest λ
        problem = TrimmedProblem(extreme.X_p, extreme.X_q, 0.8 if nu == "auto" else nu, penalty, **options)
        sliders["b"] = stepped("outliers' position", 6.0, _stops(NEAREST, FARTHEST, 0.1))
        sliders["outlier_share"] = stepped("outliers' share", 0.2, _stops(0, _MOST_OUTLIERS, 0.01))
    elif nu == "auto":
        try:
            problem = fit(X_p, X_q, penalty=penalty or "auto", seed=seed, **options).problem
            caption = "The sliders start at dre.fit's answer."
        except UnboundedError:
            problem = TrimmedProblem(X_p, X_q, 1, penalty, **options)
            caption = "dre.fit finds no maximiser: ν starts at 1."
    else:
        problem = TrimmedProblem(X_p, X_q, nu, penalty, **options)

    # Real data may have only a few bad rows in a thousand.
    shares = _stops(0.01, 1, 0.01) + ([] if X_p is None else _stops(0.97, 1, 0.001))
    sides = [""] if len(problem.rules) == 1 else ["_p", "_q"]
    for (share, t0), side in zip(problem.rules, sides, strict=True):
        if t0 is not None:
            sliders[f"t0{side}"] = stepped(f"t0{side}, threshold", float(t0), _stops(0, 6, 0.05))
        elif f"nu{side}" in problem.parameters:
            sliders[f"nu{side}"] = stepped(f"ν{side}, share kept", float(share), shares)
    kind = _slider_penalty(problem.penalty)
    strengths = _lambda_stops(problem, kind)
    sliders["lam"] = stepped(f"λ, {type(kind).__name__} penalty", float(kind.lam), strengths)

    def posed(lam: float, **values: Any) -> tuple[Problem, Dataset | None]:
        data = setting(values.pop("b"), outlier_share=values.pop("outlier_share")) if X_p is None else None
        samples = TrimmedProblem(data.X_p, data.X_q, 1, features=features) if data else problem
        for name, value in values.items():
            samples = varied(samples, name, value)
        return samples.replace(penalty=replace(kind, lam=lam)), data

    return Explorer(sliders, posed, caption)


def _slider_penalty(penalty: Any) -> Tunable:
    if not isinstance(penalty, Tunable | None):
        raise ValueError(f"The slider for λ needs a built-in penalty, such as dre.L1(λ), not {penalty!r}.")
    return L1(0) if penalty is None else penalty


def _stops(first: float, last: float, step: float) -> list[float]:
    return (np.arange(first, last + step / 2, step).round(3) + 0.0).tolist()  # + 0 makes −0 into 0


def _lambda_stops(problem: Problem, penalty: Tunable) -> list[float]:
    """0, then round numbers from where no feature feels λ to where nothing is left of δ."""
    untrimmed = dict.fromkeys(problem.parameters, 1.0)  # λ_max is largest at ν = 1, and at any t0 above 0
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
