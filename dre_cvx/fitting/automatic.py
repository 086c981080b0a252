"""`fit`: two samples in, a certified ratio out, with whatever is left as "auto" chosen on the way."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from .._utils import as_count
from ..errors import DataWarning, UnboundedError, warn
from ..features import GaussianKernel, Quadratic, Splines
from ..penalties import L2, Hook, Penalty, Tunable
from ..problems import TrimmedProblem
from ..results import CVCurve, Solution
from ..solving import certified, solve
from ..tables import IDENTIFIES, MAX_FEATURE_BYTES, fit_design, resolve_features
from .cross_validation import cross_validate, pilot
from .decay import decay_note, decay_weights
from .nu import choose_nu
from .overlap import on_shared_columns, on_shared_face

_OPTIONS = signature(solve).parameters.keys() - {"problem"}
_WIDTHS = (2.0, 1.0, 0.5, 0.25)  # multiples of a kernel's default width
_MOST_FEATURES = 400  # for a basis to be tried by features="auto"


def fit(
    X_p: Any,
    X_q: Any,
    nu: float | Literal["auto"] = "auto",
    penalty: Penalty | Hook | None = None,
    *,
    constraints: Hook | None = None,
    features: Any = None,
    sample_weight_p: ArrayLike | None = None,
    sample_weight_q: ArrayLike | None = None,
    missing: Literal["indicate", "raise"] = "indicate",
    partial_overlap: bool = True,
    decay: bool = False,
    folds: int = 5,
    seed: int = 0,
    max_feature_bytes: float = MAX_FEATURE_BYTES,
    **options: Any,
) -> Solution:
    """Estimate p(x)/q(x) = exp(δ·f(x))/N(δ) from two samples: build a `TrimmedProblem` and `solve` it.

    Parameters
    ----------
    X_p : array, data frame or sparse matrix
        The numerator sample. It may hold outliers.
    X_q : array, data frame or sparse matrix
        The denominator sample. The columns of frames are matched by name.
    nu : float or "auto", default "auto"
        The share of the numerator to keep. "auto" chooses it by goodness of fit; see `Solution.nu_curve`.
    penalty : L1, L2, ElasticNet, GroupL1, Penalty or callable, optional
        A strength of "auto", as in ``dre.L2("auto")``, is cross-validated; see `Solution.cv_curve`.
    features : str, callable or scikit-learn transformer, optional
        As for `TrimmedProblem`. Also "auto", which cross-validates linear, quadratic, spline and kernel
        features, under ``dre.L2("auto")`` unless a penalty is given.
    constraints, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`.
    missing : {"indicate", "raise"}, default "indicate"
        NaN and null are a level of their own in a category. In a number they get an indicator, and the denominator's
        median. Empty rows and columns are set aside, and so are rows whose gap the other sample never has.
    partial_overlap : bool, default True
        With ``nu="auto"``, rows that have no counterpart, such as those of a level that the other sample lacks, are
        set aside: the denominator's get the ratio 0, and the numerator's an infinite one. Under a penalty that is
        done only if there is no maximiser. `Solution.set_aside` lists them.
    decay : bool, default False
        Weight both samples by exp(−‖(x − median)/MAD‖₄⁴ / 50d). That leaves the true δ as it is, and removes
        the outliers that trimming cannot: those in the denominator, and those with a low ratio. ν is then a
        share of that weight, and the ratio averages 1 over the weighted denominator.
    folds : int, default 5
        For cross-validation.
    seed : int, default 0
        For the folds, and for the kernel centres of ``features="auto"``.
    **options
        Passed to `solve`: `method`, `solver`, `tol`, `progress` and the rest.

    Returns
    -------
    Solution

    Warns
    -----
    DataWarning
        If no ν makes the model fit, and as for `solve`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(b=6)  # a fifth of the numerator is outliers, and δ* = 0.75
    >>> solution = dre.fit(data.X_p, data.X_q, nu="auto")
    >>> round(solution.problem.nu, 1), solution.delta.round(1)
    (0.8, array([0.7]))
    """
    _require_known(options)
    if missing not in ("indicate", "raise"):
        raise ValueError(f"missing takes 'indicate' or 'raise', not {missing!r}.")
    fading, reading = {}, (sample_weight_p, sample_weight_q, max_feature_bytes, missing == "indicate")
    if decay:
        fading = decay_weights(X_p, X_q, features, *reading)
    for setting in ("factors", "groups") if _is_auto(features) else ():
        if getattr(penalty, setting, None) is not None:
            raise ValueError(
                f"features='auto' tries several sets of features, so its penalty cannot have {setting}."
            )
    penalty = L2("auto") if penalty is None and _is_auto(features) else penalty
    tune = isinstance(penalty, Tunable) and _is_auto(penalty.lam)
    stated = {
        "nu": 1.0 if _is_auto(nu) else nu,
        "penalty": replace(penalty, lam=1.0) if isinstance(penalty, Tunable) and tune else penalty,
        "constraints": constraints,
    }
    free = _is_auto(nu) and partial_overlap  # to change the problem that was stated
    every_column = free and penalty is None and constraints is None

    def build(features: Any = None) -> TrimmedProblem:
        problem = TrimmedProblem.of_design(fit_design(X_p, X_q, features, *reading), **stated)
        identifiers = [note for note in problem.design.encoder.notes if IDENTIFIES in note]
        if identifiers and every_column:
            raise ValueError(" ".join(identifiers))
        problem = problem.replace(**fading) if decay else problem
        if every_column or (partial_overlap and problem.design.remarks):
            return on_shared_columns(problem, only_missing=not every_column)
        return problem

    cv_curve: CVCurve | None = None
    if tune or _is_auto(features):
        candidates = _candidates(build, features, tune, seed)
        first = _first_look([problem for _, problem in candidates], _is_auto(nu))
        candidates = [(label, problem.replace(nu=_nu(first))) for label, problem in candidates]
        folds, show = as_count(folds, "folds", least=2), options.get("progress", True)
        problem, cv_curve = cross_validate(candidates, first.weights, tune, folds, seed, show)
    else:
        problem = build(features=features)

    nu_curve = None
    if _is_auto(nu):
        chosen = _choose_nu_where_shared(problem) if free else choose_nu(problem)
        problem, nu_curve = cast(TrimmedProblem, chosen.problem), chosen.nu_curve
        if options.get("method", "auto") in ("auto", "structured"):
            options.setdefault("start", chosen.delta)
        if nu_curve and not nu_curve.fits:
            warn(repr(nu_curve), DataWarning)
    remarks = (decay_note(fading),) if decay else ()
    return replace(solve(problem, **options), nu_curve=nu_curve, cv_curve=cv_curve, remarks=remarks)


def _choose_nu_where_shared(original: TrimmedProblem) -> Solution:
    """`choose_nu`, leaving out each face that would otherwise leave no maximiser."""
    problem = original
    while True:
        try:
            return choose_nu(problem)
        except UnboundedError as error:
            if (shared := on_shared_face(problem, original, error.direction)) is None:
                raise
            problem = shared


def _require_known(options: dict[str, Any]) -> None:
    """Report a misspelt keyword as `fit`'s own, before any work is done."""
    for name in options.keys() - _OPTIONS:
        known = {*signature(fit).parameters, *_OPTIONS} - {"options"}
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, n=1))
        raise TypeError(f"fit() got an unexpected keyword argument {name!r}.{hint}")


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _nu(solution: Solution) -> float:
    return cast(TrimmedProblem, solution.problem).nu


def _candidates(
    build: Callable[..., TrimmedProblem], features: Any, tune: bool, seed: int
) -> list[tuple[str, TrimmedProblem]]:
    """The sets of features to compare, from simple to flexible."""
    candidates = []
    if _is_auto(features):
        candidates = [("linear features", build())]
        numeric = int(np.sum(~candidates[0][1].design.encoder.indicators))
        if numeric == 0:
            return candidates
        for label, expansion in [("quadratic features", Quadratic()), ("splines", Splines())]:
            if expansion.size(numeric) <= _MOST_FEATURES:
                candidates.append((label, build(features=expansion)))
        features = GaussianKernel(seed=seed)
    features = resolve_features(features)
    problem = build(features=features)
    basis = problem.design.basis
    width_is_open = isinstance(features, GaussianKernel) and features.width is None
    if not (tune and width_is_open and basis and basis.width):
        return [*candidates, ("a kernel" if candidates else "the given features", problem)]
    for width in basis.width * np.array(_WIDTHS):
        candidates.append((f"kernel width {width:.3g}", build(features=replace(features, width=width))))
    return candidates


def _first_look(problems: list[TrimmedProblem], choose: bool) -> Solution:
    """A pilot fit that says which rows to distrust: from the simplest features that fit, or else the best."""
    looks = []
    for problem in map(pilot, problems):
        if not choose:
            return certified(problem)
        looks.append(choose_nu(problem))
        if looks[-1].nu_curve and looks[-1].nu_curve.fits:
            return looks[-1]
    return min(looks, key=lambda look: look.nu_curve.least_misfit if look.nu_curve else np.inf)
