"""The choices that δ's fit needs, in their order: the penalty, the levels, ν, and then λ and the features."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from .. import tuning
from .._utils import scatter
from ..errors import DREError, NotCertifiedError, UnboundedError
from ..features import GaussianKernel, Quadratic, Splines
from ..losses import KL, Hinge
from ..penalties import L2, Tunable
from ..problems import Problem, TrimmedProblem
from ..results import UNDECIDED, Cause, Decisions, Ridge, Solution, separating_column
from ..solving import certified, with_lambda
from ..tables import Samples, expanded, on_identifiers, resolve_features
from . import cross_validation as cv
from .nu import as_trimming, choose_nu
from .regions import on_shared_columns

_NULL = 1e-10  # an eigenvalue of the correlations that is rounding


class Request(NamedTuple):
    """The arguments of `fit` that its choices depend on. `terms` are the constraints and the loss."""

    nu: Any = "auto"
    penalty: Any = "auto"
    terms: Mapping[str, Any] = {}
    features: Any = None
    partial_overlap: bool = True
    folds: int = 5
    seed: int = 0
    show: bool = True
    screen: bool = True
    decay: bool = False

    @property
    def stated_penalty(self) -> Any:
        return None if is_auto(self.penalty) else self.penalty

    @property
    def is_plain(self) -> bool:
        """Whether the user has left ν open, and given neither a penalty nor constraints."""
        return is_auto(self.nu) and self.stated_penalty is None and self.terms.get("constraints") is None


class Choice(NamedTuple):
    problem: TrimmedProblem
    decisions: Decisions
    fit: Solution | None = None  # if choosing ν has solved it already


def choose(samples: Samples, request: Request) -> Choice:
    """The problem for the bulk of these encoded samples."""
    penalty = request.stated_penalty
    if request.is_plain:
        require_no_identifier(samples)
    if is_auto(request.features):
        if any(getattr(penalty, setting, None) is not None for setting in ("factors", "groups")):
            raise ValueError("features='auto' varies the features, so a penalty has no factors or groups.")
        ridge = Ridge(Cause.FEATURES) if penalty is None and is_auto(request.nu) else None
        return _under(L2("auto") if penalty is None else penalty, ridge, samples, request)
    if request.is_plain and is_auto(request.penalty):
        return _penalised_if_needed(samples, request)
    return _under(penalty, None, samples, request)


def _penalised_if_needed(samples: Samples, request: Request) -> Choice:
    """With a ridge if the rows are too few, before or after reweighting. Disjoint samples get none, and raise."""
    problem = _problem(samples, request.features, None, request)
    rows = min(problem.p.size, problem.q.size)
    can_tune = rows >= max(request.folds, tuning.ROWS_A_COEFFICIENT)
    ridge = too_few_rows(problem) if can_tune else None
    if not ridge or _are_disjoint(problem, request.seed):
        try:
            plain = _with_nu(_on_shared_levels(problem, None, request), request)
            if not can_tune or not (ridge := too_few_rows(plain.problem, plain.fit)):
                return plain
        except (UnboundedError, NotCertifiedError):
            if rows < tuning.FEW or not request.partial_overlap or _are_disjoint(problem, request.seed):
                raise
            ridge = Ridge(Cause.NO_MAXIMISER)
    factors = None if problem.design.is_on_one_scale else cv.deviations(problem) ** 2
    penalty = L2("auto", factors=factors) if can_tune else cv.pilot(problem).penalty
    return _under(penalty, ridge, samples, request)


def _under(penalty: Any, ridge: Ridge | None, samples: Samples, request: Request) -> Choice:
    """`ridge` says why `fit` chose this penalty, if it did."""
    tune = isinstance(penalty, Tunable) and is_auto(penalty.lam)

    def problem_of(rows: Samples, features: Any) -> TrimmedProblem:
        stated = replace(penalty, lam=1.0) if tune else penalty
        return _on_shared_levels(_problem(rows, features, stated, request), ridge, request)

    if not (tune or is_auto(request.features)):
        return _with_nu(problem_of(samples, request.features), request, Decisions(ridge=ridge))
    sets = _feature_sets(samples, request, tune)
    # The simplest features say which rows to distrust, as richer ones would bend towards them.
    steadied = cv.pilot(problem_of(samples, sets[0][1]))
    look = choose_nu(_under_the_papers_loss(steadied), request.show) if is_auto(request.nu) else None
    first = look or certified(steadied)
    kept, some = first.weights / np.where(steadied.a > 0, steadied.a, 1), samples
    if len(sets) > 1 and max(len(samples.a), len(samples.b)) > tuning.SAMPLED:
        p, q = steadied.sampled(tuning.SAMPLED)
        kept, some = kept[p], samples.take(p, q)
    problems = {label: problem_of(some, features) for label, features in sets}
    curve = cv.cross_validate(problems, kept, tune, request.folds, request.seed, request.show)
    label, features = sets[curve.chosen[0]]
    problem = problems[label] if some is samples else problem_of(samples, features)
    if tune:  # the best λ follows the noise: its variance for a ridge, and its sd for a lasso
        now, then = (1 / each.p.size + 1 / each.q.size for each in (problem, problems[label]))
        curve = replace(curve, lam=curve.lam * (now / then) ** (0.5 if np.any(cv.kinks_of(problem)) else 1))
        problem = with_lambda(problem, curve.lam[curve.chosen])
    del problems  # before the largest fit
    return _with_nu(problem, request, Decisions(ridge=ridge, cv_curve=curve), look)


def _problem(samples: Samples, features: Any, penalty: Any, request: Request) -> TrimmedProblem:
    samples = expanded(samples, features, together=penalty is None or isinstance(penalty, L2))
    return TrimmedProblem.of(samples, penalty, nu=1.0 if is_auto(request.nu) else request.nu, **request.terms)


def _under_the_papers_loss(problem: TrimmedProblem) -> TrimmedProblem:
    return problem if problem.has_the_papers_loss else problem.changed(divergence=KL(), trimming=Hinge())


def require_no_identifier(samples: Samples) -> None:
    if found := on_identifiers(samples.design.encoder.identifiers):
        raise ValueError(" ".join(found))


def _on_shared_levels(problem: TrimmedProblem, ridge: Ridge | None, request: Request) -> TrimmedProblem:
    """Without the levels that one sample lacks, unless the user's own ν or terms say what is to become of them."""
    if not request.partial_overlap:
        return problem
    if ridge or request.is_plain:
        return on_shared_columns(problem, only_common=bool(ridge))
    return on_shared_columns(problem, only_missing=True) if problem.design.encoder.missing else problem


def _with_nu(
    problem: TrimmedProblem, request: Request, decisions: Decisions = UNDECIDED, look: Solution | None = None
) -> Choice:
    if not is_auto(request.nu):
        return Choice(problem, decisions)
    try:
        fit = choose_nu(_under_the_papers_loss(problem), request.show, request.partial_overlap, look)
    except UnboundedError:
        if not problem.has_the_papers_loss:
            certified(problem)  # the user's own loss says best why
        raise
    if problem.has_the_papers_loss:
        fit = as_trimming(fit)
    else:
        stated = fit.problem.changed(divergence=problem.divergence, trimming=problem.trimming)
        fit = replace(certified(stated), decisions=fit.decisions)
    decisions = replace(fit.decisions, ridge=decisions.ridge, cv_curve=decisions.cv_curve)
    return Choice(cast(TrimmedProblem, fit.problem), decisions, fit)


def _feature_sets(samples: Samples, request: Request, tune: bool) -> list[tuple[str, Any]]:
    """Those to compare, from simple to flexible."""
    features, sets = request.features, list[tuple[str, Any]]()
    if is_auto(features):
        sets, numeric = [("linear features", None)], int(np.sum(~samples.design.encoder.indicators))
        if numeric == 0:
            return sets
        bases = [("quadratic features", Quadratic()), ("splines", Splines())]
        sets += [(label, basis) for label, basis in bases if basis.size(numeric) <= tuning.MOST_COLUMNS]
        features = GaussianKernel(seed=request.seed)
    features = resolve_features(features)
    if tune and isinstance(features, GaussianKernel) and features.width is None:
        basis = expanded(samples.take(*samples.sampled(tuning.SAMPLED)), features).design.basis
        if basis and basis.width:
            widths = basis.width * np.array(tuning.WIDTHS)
            return [*sets, *((f"kernel width {w:.3g}", replace(features, width=w)) for w in widths)]
    return [*sets, ("a kernel" if sets else "the given features", features)]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def too_few_rows(problem: Problem, fit: Solution | None = None) -> Ridge | None:
    """The reason for a ridge, if there is one: in the smaller sample, or in the denominator as a `fit` weights it.

    Coefficients after the first count. The rank tells how many there are, however the categories were coded.
    """
    cause, rows, each = Cause.ROWS, min(problem.p.size, problem.q.size), tuning.ROWS_A_COEFFICIENT
    if fit:
        cause, each = Cause.EFFECTIVE_ROWS, tuning.EFFECTIVE_ROWS_A_COEFFICIENT
        rows = problem.q.effective_size(problem.tilted(fit.delta).u)
    if rows < each * ((d := len(problem.spread)) - 1) and d <= tuning.MOST_COLUMNS:
        sd, samples = cv.deviations(problem), (problem.p.live, problem.q.live)
        moments = sum(scatter(own.rows / sd, own.masses, problem.q.mean / sd) for own in samples)
        d = int(np.linalg.matrix_rank(moments, _NULL, hermitian=True)) if np.isfinite(moments).all() else d
    return Ridge(cause, float(rows), d) if rows < each * (d - 1) else None


def _are_disjoint(problem: TrimmedProblem, seed: int) -> bool:
    """Whether one column, or a fit to the other rows, tells nearly every row's sample.

    With many columns, some direction separates any two samples; but it fails on rows that it has not seen.
    """
    if separating_column(problem, range(len(problem.spread))):
        return True
    problem = cv.in_fixed_order(problem.replace(nu=1.0))[0]
    penalised, kept, within = cv.pilot(problem), np.ones(len(problem.a)), []
    with suppress(DREError):
        for p, q in cv.splits(problem, kept, 2, np.random.default_rng(seed)):
            delta = cv.rough_fit(cv.part(penalised, 1 - p, 1 - q, kept))
            test = cv.part(problem, p, q, kept)
            within.append(test.a @ (test.P @ delta <= (test.Q @ delta).max()))
    return bool(within) and bool(np.mean(within) < tuning.LEAST_OVERLAP)
