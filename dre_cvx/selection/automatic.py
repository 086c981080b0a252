"""`fit`: two samples in, a certified ratio out, with whatever is left as "auto" chosen on the way."""

import math
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._utils import as_count, tuned_for
from ..errors import DataWarning, DREError, NotCertifiedError, UnboundedError, warn
from ..losses import KL, Divergence, Hinge, Trimming
from ..penalties import Hook, Penalty
from ..problems import TrimmedProblem
from ..results import Cause, Decisions, Ridge, Solution, concerns
from ..solving import certified, solve
from ..tables import MAX_FEATURE_BYTES, WHICH_WEIGHTS, Reading, Samples, decayed, read_samples
from ..tuning import ROWS_A_COEFFICIENT
from .choices import Choice, Request, choose, is_auto, too_few_rows
from .cross_validation import pilot
from .margins import Margins
from .raking import raked
from .regions import after_levels, far_groups, on_shared_columns

_OPTIONS = signature(solve).parameters.keys() - {"problem"}
_SAME_SHARE = 0.005  # of the numerator's weight


def fit(
    X_p: Any,
    X_q: Any,
    nu: float | Literal["auto"] = "auto",
    penalty: Penalty | Hook | Literal["auto"] | None = "auto",
    *,
    constraints: Hook | None = None,
    divergence: Divergence = KL(),
    trimming: Trimming = Hinge(),
    features: Any = None,
    ignore: Any = None,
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

    With a number for `nu`, it solves the problem as stated. With "auto" it makes groups of the far rows, fits δ to the
    rest, trims only on evidence of outliers, and adds a ridge if the rows are too few. `Solution.decisions` records it.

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
        features, under ``dre.L2("auto")`` unless a penalty is given.
    ignore : list of str, optional
        Columns of either frame that are no features, such as an identifier, a cluster or an outcome. The solution
        keeps them, so that `effect` and the like can take their names.
    divergence, trimming : from `dre_cvx.losses`, default KL() and Hinge()
        "auto" chooses ν under the paper's loss, so that the outliers are the same for all. No group could keep to
        the bounds of `losses.Bounded`, so that keeps all the denominator's rows in the fit.
    constraints, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`.
    frequency_weights : bool, optional
        Whether a sample weight of k stands for k observations, in every automatic choice and measure of noise.
        By default each row is one observation, as with survey weights, and a warning says if that mattered.
    missing : {"indicate", "raise"}, default "indicate"
        NaN and null are a level of their own in a category. In a number they get an indicator, and the denominator's
        median. Empty rows and columns are set aside, and so are rows that lack what the other sample never does.
    screen : bool, default True
        With ``nu="auto"``, set aside from δ's fit the rows that a gap, too wide for their column's tail, parts from
        the rest. They become `Solution.groups`, each with the ratio of the two samples' shares of it.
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
    for name in options.keys() - _OPTIONS:  # reported before any work is done
        known = {*signature(fit).parameters, *_OPTIONS} - {"options"}
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, n=1))
        raise TypeError(f"fit() got an unexpected keyword argument {name!r}.{hint}")
    if missing not in ("indicate", "raise"):
        raise ValueError(f"missing takes 'indicate' or 'raise', not {missing!r}.")
    if frequency_weights not in (None, True, False):
        raise ValueError(f"frequency_weights takes True or False, not {frequency_weights!r}.")
    reading = Reading(max_feature_bytes, missing == "indicate", frequency_weights, ignore=ignore)
    divergence, trimming = Divergence.checked(divergence), Trimming.checked(trimming)
    if decay and divergence != KL():
        raise ValueError("decay=True needs KL: only an exponential ratio keeps its δ when rows are faded.")
    terms = {"constraints": constraints, "divergence": divergence, "trimming": trimming}
    partial_overlap = partial_overlap and not divergence.is_bounded
    folds, show = as_count(folds, "folds", least=2), options.get("progress", True)
    request = Request(nu, penalty, terms, features, partial_overlap, folds, seed, show, screen, decay)
    if isinstance(X_p, Margins) or isinstance(X_q, Margins):
        _require_none_for_rows(request, sample_weight_p)
        return raked(X_p, X_q, sample_weight_q, reading, options, penalty=request.stated_penalty, **terms)

    own_features = None if is_auto(features) else features
    samples = read_samples(X_p, X_q, own_features, sample_weight_p, sample_weight_q, reading)
    with tuned_for(samples.entries if features is None else math.inf):  # a basis can be far larger
        choice = choose(bulk := _bulk(samples, request), request)
    if samples.may_be_counted and (choice.fit or choice.decisions.cv_curve):
        _warn_if_counts_disagree(samples, request, choice)
    return replace(_solved(choice, options), decisions=with_groups(choice, bulk))


def _bulk(samples: Samples, request: Request) -> Samples:
    if request.screen and is_auto(request.nu):
        far, is_bounded = far_groups(samples, request.show), request.terms["divergence"].is_bounded
        far = [group for group in far if not (is_bounded and len(group.rows[1]))]
        samples = samples.without(*(after_levels(samples, far) if request.partial_overlap else far))
    return decayed(samples) if request.decay else samples


def _solved(choice: Choice, options: dict[str, Any]) -> Solution:
    """The choice's own fit, unless the user has a say in how it is solved; with the warnings that it calls for."""
    solution, decisions = choice.fit, choice.decisions
    if solution is None or options.keys() - {"progress"}:
        if solution and options.get("method", "auto") in ("auto", "structured"):
            options = {"start": solution.delta} | options
        solution = solve(choice.problem, **options)
    else:
        solution.problem.program.R.value(solution.delta)  # as in `solve`
        for concern in concerns(solution.problem, solution.delta, solution.certificate, not decisions.ridge):
            warn(concern, DataWarning)
    curve = decisions.nu_curve  # of the exponential model, so it concerns another only through its ν
    if curve and not curve.fits and (curve.chosen < 1 or solution.problem.divergence == KL()):
        warn(repr(curve), DataWarning)
    return solution


def _warn_if_counts_disagree(samples: Samples, request: Request, choice: Choice) -> None:
    with suppress(DREError, ValueError):
        counted = samples.changed(p=replace(samples.p, counted=True), q=replace(samples.q, counted=True))
        problems = choice.problem, choose(_bulk(counted, request), request).problem
        lams = [getattr(each.penalty, "lam", None) for each in problems]
        kept = [each.nu * (samples.a @ (each.a > 0)) * (samples.b @ (each.b > 0)) for each in problems]
        if lams[0] == lams[1] and abs(kept[0] - kept[1]) <= _SAME_SHARE:
            return
    warn(f"The automatic choices would differ if the weights were counts. {WHICH_WEIGHTS}", DataWarning)


def _require_none_for_rows(request: Request, weights: Any) -> None:
    given = {"nu": request.nu not in ("auto", 1), "features": request.features, "decay": request.decay}
    given["sample_weight_p"] = weights is not None
    if unused := [name for name, value in given.items() if value]:
        raise ValueError(f"Margins have no rows, so {unused[0]} does not apply to them.")
    if is_auto(getattr(request.penalty, "lam", None)):
        raise ValueError("Margins have no rows to cross-validate on; give λ a number, as in dre.L2(0.01).")


def with_groups(choice: Choice, samples: Samples) -> Decisions:
    """The choice's record, completed. `samples` are the encoded ones that it was made from."""
    if (decisions := choice.decisions).support is None:
        return decisions
    bulk = choice.problem.on_support(decisions.support) if decisions.support.left_out else choice.problem
    if decisions.ridge:  # it gave the rare levels a finite ratio, but no weights can reach them
        more = on_shared_columns(bulk).support.left_out[len(bulk.support.left_out) :]
        bulk = bulk.without(*(replace(group, region=None) for group in more if len(group.rows[0])))
    fits, given = [], samples.changed(p=samples.given[0], q=samples.given[1])
    for group in bulk.support.left_out:
        rows = group.matched and all(map(len, group.rows)) and given.take(*group.rows)
        fits.append(own_fit(rows, bulk.divergence) if rows else None)
    return replace(decisions, support=bulk.support, fits=tuple(fits))


def own_fit(rows: Samples, divergence: Divergence) -> Solution | None:
    """A group's: linear and untrimmed, under a ridge where the bulk would get one. None for a few rows."""
    problem = TrimmedProblem.of(rows, nu=1.0, divergence=divergence)
    if min(problem.p.size, problem.q.size) < ROWS_A_COEFFICIENT:
        return None
    if not (ridge := too_few_rows(problem)):
        with suppress(UnboundedError, NotCertifiedError):
            if not (ridge := too_few_rows(problem, fit := certified(problem))):
                return fit
    with suppress(NotCertifiedError):
        decisions = Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER))
        return replace(certified(pilot(problem)), decisions=decisions)
    return None
