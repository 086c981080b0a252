"""The order in which `fit` makes its choices: the rows to trust, the features and the penalty, and then ν."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..errors import NotCertifiedError, UnboundedError
from ..features import GaussianKernel, Quadratic, Splines
from ..penalties import L2, Tunable
from ..problems import TrimmedProblem
from ..results import RIDGE_ADDED, CVCurve, Solution
from ..solving import certified
from ..tables import Reading, fit_design, resolve_features
from . import shrinkage
from .cross_validation import cross_validate, pilot
from .nu import as_trimming, choose_nu
from .overlap import on_shared_columns
from .raking import Margins, raking_problem

_WIDTHS = (2.0, 1.0, 0.5, 0.25)  # multiples of a kernel's default width
_MOST_FEATURES = 400  # for a basis to be tried by features="auto"


@dataclass(frozen=True)
class Choice:
    problem: TrimmedProblem
    fit: Solution | None = None  # if choosing ν has solved it already
    cv_curve: CVCurve | None = None
    remarks: tuple[str, ...] = ()

    @property
    def solution(self) -> Solution:
        return self.fit or certified(self.problem)

    @property
    def kept(self) -> float:
        """The share of all the weight that is neither trimmed nor set aside."""
        problem = self.problem
        p, q = (
            np.average(masses > 0, weights=given)
            for masses, given in zip((problem.a, problem.b), problem.design.weights, strict=True)
        )
        return float(problem.nu * p * q)


@dataclass(frozen=True)
class Request:
    """The arguments of `fit`."""

    tables: tuple[Any, Any]
    weights: tuple[Any, Any]
    limit: float
    reading: Reading
    nu: Any = "auto"
    penalty: Any = "auto"
    constraints: Any = None
    features: Any = None
    partial_overlap: bool = True
    folds: int = 5
    seed: int = 0
    show: bool = True

    def choose(self) -> Choice:
        penalty = self.penalty
        if isinstance(self.tables[0], Margins) or isinstance(self.tables[1], Margins):
            return Choice(self._raking())
        if is_auto(self.features):
            for setting in ("factors", "groups"):
                if getattr(penalty, setting, None) is not None:
                    raise ValueError(
                        f"features='auto' tries several sets of features, so its penalty cannot have {setting}."
                    )
            return self._under(L2("auto") if penalty is None or is_auto(penalty) else penalty)
        if is_auto(penalty) and is_auto(self.nu) and self.constraints is None:
            return self._penalised_if_needed()
        return self._under(None if is_auto(penalty) else penalty)

    def _raking(self) -> TrimmedProblem:
        if isinstance(self.tables[1], Margins):
            raise ValueError("Margins are the numerator, so they come first: dre.fit(margins, survey).")
        given = {
            "nu": self.nu not in ("auto", 1),
            "features": self.features,
            "sample_weight_p": self.weights[0] is not None,
            "decay": self.reading.decay,
        }
        if unused := [name for name, value in given.items() if value]:
            raise ValueError(f"Margins have no rows, so {unused[0]} does not apply to them.")
        if is_auto(getattr(self.penalty, "lam", None)):
            raise ValueError(
                "Margins have no rows to cross-validate on; give λ a number, as in dre.L2(0.01)."
            )
        terms = {"penalty": None if is_auto(self.penalty) else self.penalty, "constraints": self.constraints}
        return raking_problem(*self.tables, self.weights[1], self.limit, self.reading, **terms)

    def _penalised_if_needed(self) -> Choice:
        problem = self._build(self.features, None)
        can_tune = shrinkage.can_tune(problem, self.folds)
        reason = can_tune and shrinkage.too_few_rows(problem)
        if not reason or shrinkage.are_disjoint(problem, self.seed):
            try:
                plain = self._with_nu(self._shared(problem))
                if not (reason := can_tune and shrinkage.too_few_effective_rows(cast(Solution, plain.fit))):
                    return plain
            except (UnboundedError, NotCertifiedError):
                if not (can_tune and self.partial_overlap) or shrinkage.are_disjoint(problem, self.seed):
                    raise
                reason = "there is no maximiser without one"
        choice = self._under(shrinkage.ridge(problem), chosen=True)
        return replace(choice, remarks=(f"{RIDGE_ADDED}, as {reason}; penalty=None turns that off.",))

    def _under(self, penalty: Any, chosen: bool = False) -> Choice:
        tune = isinstance(penalty, Tunable) and is_auto(penalty.lam)
        stated = replace(penalty, lam=1.0) if tune else penalty

        def build(features: Any = None) -> TrimmedProblem:
            return self._shared(self._build(features, stated), chosen)

        if not (tune or is_auto(self.features)):
            return self._with_nu(build(self.features))
        candidates = _candidates(build, self.features, tune, self.seed)
        first = _first_look([problem for _, problem in candidates], is_auto(self.nu))
        candidates = [(label, problem.replace(nu=_nu(first))) for label, problem in candidates]
        problem, curve = cross_validate(candidates, first.weights, tune, self.folds, self.seed, self.show)
        return replace(self._with_nu(problem), cv_curve=curve)

    def _build(self, features: Any, penalty: Any) -> TrimmedProblem:
        reading = replace(self.reading, together=penalty is None or isinstance(penalty, L2))
        data = fit_design(*self.tables, features, *self.weights, self.limit, reading)
        nu = 1.0 if is_auto(self.nu) else self.nu
        problem = TrimmedProblem.of_design(data, nu=nu, penalty=penalty, constraints=self.constraints)
        if self._is_free(problem):
            problem.design.require_no_identifier()
        return problem

    def _is_free(self, problem: TrimmedProblem) -> bool:
        """Whether nothing holds δ back from the limit that rows with no counterpart call for."""
        return (
            is_auto(self.nu) and self.partial_overlap and problem.penalty is None and self.constraints is None
        )

    def _shared(self, problem: TrimmedProblem, shrunk: bool = False) -> TrimmedProblem:
        if self._is_free(problem) or (self.partial_overlap and shrunk):
            return on_shared_columns(problem, only_missing=False, only_common=shrunk)
        if self.partial_overlap and problem.design.remarks:
            return on_shared_columns(problem, only_missing=True)
        return problem

    def _with_nu(self, problem: TrimmedProblem) -> Choice:
        if not is_auto(self.nu):
            return Choice(problem)
        fit = as_trimming(choose_nu(problem, self.partial_overlap, flexible=is_auto(self.features)))
        return Choice(cast(TrimmedProblem, fit.problem), fit)


def _nu(solution: Solution) -> float:
    return cast(TrimmedProblem, solution.problem).nu


def _candidates(
    build: Callable[..., TrimmedProblem], features: Any, tune: bool, seed: int
) -> list[tuple[str, TrimmedProblem]]:
    """The sets of features to compare, from simple to flexible."""
    candidates = []
    if is_auto(features):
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
        looks.append(choose_nu(problem, flexible=len(problems) > 1))
        if looks[-1].nu_curve and looks[-1].nu_curve.fits:
            return looks[-1]
    return min(looks, key=lambda look: look.nu_curve.least_misfit if look.nu_curve else np.inf)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
