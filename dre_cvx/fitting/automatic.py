"""`fit`: two samples in, a certified ratio out, with whatever is left as "auto" chosen on the way."""

from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._utils import as_count
from ..errors import DataWarning, DREError, UnboundedError, warn
from ..penalties import Hook, Penalty
from ..results import Solution, concerns
from ..solving import solve
from ..tables import MAX_FEATURE_BYTES, WHICH_WEIGHTS, Reading
from .choices import Choice, Request, is_auto
from .raking import out_of_reach

_OPTIONS = signature(solve).parameters.keys() - {"problem"}
_DECAYED = "decay=True faded the far rows of both samples, so their means need not balance exactly."
_SAME_SHARE = 0.005  # of the numerator's weight


def fit(
    X_p: Any,
    X_q: Any,
    nu: float | Literal["auto"] = "auto",
    penalty: Penalty | Hook | Literal["auto"] | None = "auto",
    *,
    constraints: Hook | None = None,
    features: Any = None,
    sample_weight_p: ArrayLike | str | None = None,
    sample_weight_q: ArrayLike | str | None = None,
    frequency_weights: bool | None = None,
    missing: Literal["indicate", "raise"] = "indicate",
    screen: bool = True,
    partial_overlap: bool = True,
    decay: bool = False,
    folds: int = 5,
    seed: int = 0,
    max_feature_bytes: float = MAX_FEATURE_BYTES,
    **options: Any,
) -> Solution:
    """Estimate p(x)/q(x) = exp(δ·f(x))/N(δ) from two samples: build a `TrimmedProblem` and `solve` it.

    With a number for `nu`, it solves the problem as stated. With "auto" it sets gross errors aside, trims only on
    evidence, and adds a penalty if the rows are too few; the solution says what it did.

    Parameters
    ----------
    X_p : array, data frame, dict of columns or sparse matrix
        The numerator sample, or its `margins`.
    X_q : array, data frame, dict of columns or sparse matrix
        The denominator sample. The columns of frames are matched by name.
    nu : float or "auto", default "auto"
        The share of the numerator to keep. "auto" chooses it by goodness of fit; see `Solution.nu_curve`.
    penalty : L1, L2, ElasticNet, GroupL1, Penalty, callable, None or "auto", default "auto"
        A strength of "auto", as in ``dre.L2("auto")``, is cross-validated; see `Solution.cv_curve`. The default is
        no penalty; but with ``nu="auto"`` and too few rows for the columns, a ridge on the standardised columns.
    features : str, callable or scikit-learn transformer, optional
        As for `TrimmedProblem`. Also "auto", which cross-validates linear, quadratic, spline and kernel
        features, under ``dre.L2("auto")`` unless a penalty is given. With ``nu="auto"``, a basis or "auto" also
        trims the rows beyond the denominator's reach, towards which a flexible fit would bend.
    constraints, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`.
    frequency_weights : bool, optional
        Whether a sample weight of k stands for k observations, in every automatic choice and measure of noise.
        By default each row is one observation, as with survey weights, and a warning says if that mattered.
    missing : {"indicate", "raise"}, default "indicate"
        NaN and null are a level of their own in a category. In a number they get an indicator, and the denominator's
        median. Empty rows and columns are set aside, and so are rows whose gap the other sample never has.
    screen : bool, default True
        With ``nu="auto"``, set aside the rows of either sample that a gap, too wide for their column's tail, parts
        from the rest. Where the denominator has such rows, their ratio is 0.
    partial_overlap : bool, default True
        With ``nu="auto"``, rows that have no counterpart, such as those of a level that the other sample lacks, are
        set aside: the denominator's get the ratio 0, and the numerator's an infinite one. Under a penalty that is
        done only if there is no maximiser. `Solution.set_aside` lists them.
    decay : bool, default False
        Weight both samples by exp(−‖(x − median)/MAD‖₄⁴ / 50d), which leaves the true δ as it is, and needs no
        gap. ν is then a share of that weight. Rows whose weight vanishes are set aside.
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
    if frequency_weights not in (None, True, False):
        raise ValueError(f"frequency_weights takes True or False, not {frequency_weights!r}.")
    reading = Reading(missing == "indicate", screen and is_auto(nu), decay, frequency_weights)
    request = Request(
        (X_p, X_q),
        (sample_weight_p, sample_weight_q),
        max_feature_bytes,
        reading,
        nu,
        penalty,
        constraints,
        features,
        partial_overlap,
        as_count(folds, "folds", least=2),
        seed,
        options.get("progress", True),
    )
    choice = request.choose()
    if choice.fit or choice.cv_curve:
        _warn_if_counts_disagree(request, choice)
    if choice.fit is None or options.keys() - {"progress"}:
        if choice.fit and options.get("method", "auto") in ("auto", "structured"):
            options.setdefault("start", choice.fit.delta)
        try:
            solution = solve(choice.problem, **options)
        except UnboundedError as error:
            if choice.problem.design.exact_target:
                raise out_of_reach(choice.problem, error) from None
            raise
    else:
        solution = choice.fit
        solution.problem.program.R.value(solution.delta)  # as in `solve`
        for concern in concerns(solution.problem, solution.delta, solution.certificate):
            if not (choice.remarks and concern in solution.problem.design.encoder.notes):  # the ridge's job
                warn(concern, DataWarning)
    nu_curve = choice.fit.nu_curve if choice.fit else None
    if nu_curve and not nu_curve.fits:
        warn(repr(nu_curve), DataWarning)
    return replace(
        solution, nu_curve=nu_curve, cv_curve=choice.cv_curve, remarks=(*choice.remarks, *[_DECAYED] * decay)
    )


def _warn_if_counts_disagree(request: Request, choice: Choice) -> None:
    if not choice.problem.design.may_be_counted:
        return
    with suppress(DREError, ValueError):
        other = replace(request, reading=replace(request.reading, counted=True)).choose()
        lams = [getattr(each.problem.penalty, "lam", None) for each in (choice, other)]
        if lams[0] == lams[1] and abs(choice.kept - other.kept) <= _SAME_SHARE:
            return
    warn(f"The automatic choices would differ if the weights were counts. {WHICH_WEIGHTS}", DataWarning)


def _require_known(options: dict[str, Any]) -> None:
    """Report a misspelt keyword as `fit`'s own, before any work is done."""
    for name in options.keys() - _OPTIONS:
        known = {*signature(fit).parameters, *_OPTIONS} - {"options"}
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, n=1))
        raise TypeError(f"fit() got an unexpected keyword argument {name!r}.{hint}")
