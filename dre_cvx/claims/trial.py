"""Run a claim on one case, and find each test's error by moving its fits as far as their certificates allow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._utils import Array
from ..errors import NotCertifiedWarning, UnboundedError
from ..methods import METHODS
from ..results import ModelSolution, Solution
from ..watching import Watcher, watching
from .chart import Chart
from .report import Comparison, Control, Hypothesis, tightest
from .steps import Steps

UNBOUNDED = "had no maximiser (to leave those out, first yield given_maximiser(problem))"
_NO_TEST = "yielded no test (to leave those out, yield a given)"
_RISK = 1e-6  # that random moves understate an error
_MOST_AXES = 40  # past which a few random moves stand in for one along each
_NEGLIGIBLE = 1e-9  # an exact zero is believed if it is proved within this, both as it is and in log-ratio
_NO_BOUND = 1e7  # in log-ratio: what stands for an error that has no bound
CANCELLATION = 30 * np.finfo(float).eps  # in a score, for rows that lie up to so many spreads from 0
_SUMMED = 100  # residuals that may add up in the value of a model
_WIDE = 500  # columns, past which each coefficient moves by its own bound alone


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    steps: Callable[..., Steps]
    cases: Any  # a function of a generator, or None
    runs: int
    deterministic: bool
    tries: int


@dataclass
class Trial:
    """What a claim yielded on one case, and why it stopped short if it did."""

    steps: list[Any] = field(default_factory=list)
    error: str = ""
    untested: str = ""  # why a case that meets the hypotheses has not had its tests

    def of(self, kind: Any) -> list[Any]:
        return [step for step in self.steps if isinstance(step, kind)]

    @property
    def tests(self) -> list[Comparison]:
        return self.of(Comparison)

    @property
    def outcomes(self) -> list[Any]:
        return [(t.holds, t.fails) for t in [*self.tests, *(tightest(c.tests) for c in self.of(Control))]]

    @property
    def entries(self) -> list[Comparison]:
        """Those of every test, the controls' included, in order."""
        tests = [*self.tests, *(test for control in self.of(Control) for test in control.tests)]
        return [entry for test in tests for entry in test.entries or [test]]

    @property
    def signed_excesses(self) -> Array:
        """A move that takes a difference through 0 would hardly show in its size."""
        return np.array([entry.sign * entry.measured - entry.bound for entry in self.entries])

    def allowing(self, errors: Any) -> "Trial":
        """With an error for each of the `entries`."""
        remaining = iter(np.broadcast_to(errors, len(self.entries)).tolist())

        def allowed(test: Comparison) -> Comparison:
            return tightest([replace(entry, allowance=next(remaining)) for entry in test.entries or [test]])

        tests = [*map(allowed, self.tests)]
        controls = [Control(control.text, [*map(allowed, control.tests)]) for control in self.of(Control)]
        return replace(self, steps=[*self.of(Hypothesis | Chart | dict | str), *tests, *controls])


class Fits(Watcher):
    """Counts the axes of the certified fits, d + 1 each, and moves them along those by the `amounts`, if given."""

    def __init__(self, amounts: Iterable[float] | None = None, warns: bool = False) -> None:
        self.amounts, self.warns = None if amounts is None else iter(amounts), warns
        self.axes, self.rounding = 0, 0.0
        self.approximate = self.rejected = self.doubts = 0

    @property
    def uncertified(self) -> bool:
        """Whoever names an approximate method means its answer as it stands. Any other doubt hides an error."""
        return max(self.rejected, self.doubts) > self.approximate

    def shows(self, category: type[Warning]) -> bool:
        self.doubts += issubclass(category, NotCertifiedWarning)
        return self.warns

    def fit_to_use(self, fit: Solution | ModelSolution) -> Solution | ModelSolution:
        if isinstance(fit, ModelSolution):
            self.axes += 1
            return fit if self.amounts is None else _moved_model(fit, next(self.amounts))
        if not fit.certificate.ok:
            self.rejected += 1
            self.approximate += any(method.name == fit.method and not method.exact for method in METHODS)
            return fit
        self.axes += (axes := len(fit.delta) + 1)
        self.rounding += CANCELLATION * float(1 + np.abs(fit.delta) @ fit.problem.spread)
        return fit if self.amounts is None else moved(fit, np.fromiter(self.amounts, float, axes))


def tried(start: Callable[[], Steps], *, raising: bool = False, to_refute: bool = False) -> Trial:
    """The steps that `start` gives, with their errors. A search `to_refute` needs those only where a test fails."""
    fits = Fits(warns=raising)
    trial = _run(start, fits, raising)
    if fits.uncertified:
        return trial.allowing(np.inf)
    if not (fits.axes and any(not test.rate and (test.fails or not to_refute) for test in trial.tests)):
        return trial.allowing(0.0)
    before = trial.signed_excesses

    @np.errstate(all="ignore")
    def change(amounts: Array) -> Array:
        moved = Fits(amounts)
        after = _run(start, moved).signed_excesses
        if moved.axes != fits.axes or after.shape != before.shape:  # it took another course
            return np.full(len(before), np.inf)
        return np.where(after == before, 0, np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf))

    # Whatever rests on a fit may also lose digits, in the scores and in itself. No small move shows that.
    own_rounding = CANCELLATION * np.nan_to_num([entry.size for entry in trial.entries], posinf=0)
    rests_on_fits = np.zeros(len(before), bool)
    if (np.abs([entry.excess for entry in trial.entries]) < own_rounding).any():
        rests_on_fits = change(np.full(fits.axes, 1 / CANCELLATION)) > 0
    for moves in _moves(fits.axes):
        errors = sum(np.maximum(change(move), change(-move)) for move in moves)
        rests_on_fits |= errors > 0
        judged = trial.allowing(errors + rests_on_fits * (fits.rounding + own_rounding))
        if judged.outcomes == trial.outcomes:
            break
    return judged


def _moves(axes: int) -> Iterator[Array]:
    """Sets of moves whose effects sum to a first-order bound: first a coarse one, which settles most tests.

    A random move has under 1/k of its usual effect with a chance below 1/k, and the usual effect is at least
    1/√axes of the worst.
    """

    def at_random(count: int) -> Array:
        return np.random.default_rng(0).normal(size=(count, axes)) * np.sqrt(axes) / _RISK ** (1 / count)

    yield at_random(1)
    yield from [np.eye(axes)] if axes <= _MOST_AXES else map(at_random, (2, 6))


def _run(start: Callable[[], Steps], fits: Fits, raising: bool = False) -> Trial:
    """Of a case that misses a hypothesis or raises, only the hypotheses count."""
    trial = Trial()
    try:
        with watching(fits):
            for step in start():
                trial.steps += map(_checked, step if isinstance(step, tuple) else [step])
                if isinstance(step, Hypothesis | tuple) and not all(h.met for h in trial.of(Hypothesis)):
                    return Trial(trial.of(Hypothesis))
    except Exception as error:
        if raising:
            raise
        if not isinstance(error, UnboundedError):
            return Trial(trial.of(Hypothesis), described(error))
        return replace(trial, untested=UNBOUNDED)
    return trial if trial.tests else replace(trial, untested=_NO_TEST)


def _checked(step: Any) -> Any:
    if not isinstance(step, Hypothesis | Comparison | Control | Chart | Mapping | str):
        kinds = "given, equal, at_most, rate, control, plot, a dict or text"
        raise TypeError(f"A claim yields {kinds}, not {step!r}.")
    for name, value in step.items() if isinstance(step, Mapping) else ():
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise TypeError(f"The measurement {name!r} takes one number, not {value!r}.")
    return {k: np.asarray(v).item() for k, v in step.items()} if isinstance(step, Mapping) else step


def described(error: Exception) -> str:
    return f"It raised {type(error).__name__}: {error}"


def moved(fit: Solution, amounts: Array) -> Solution:
    """The maximiser is among the results for amounts in [−1, 1]. The last amount moves everything but δ."""
    problem, proof = fit.problem, fit.certificate
    box = np.minimum(proof.delta_error, _NO_BOUND / problem.spread)
    box[(fit.delta == 0) & (box * np.maximum(problem.spread, 1) < _NEGLIGIBLE)] = 0
    if not box.any():
        return fit
    before, u = problem.tilted(fit.delta)[0], problem.at(fit.delta).u
    mean = u @ problem.Q
    rounding = 4 * np.finfo(float).eps * (1 + np.abs(fit.delta) @ (np.abs(mean) + problem.spread))
    error = min(proof.log_ratio_error, _NO_BOUND) + rounding
    step = amounts[:-1]
    if len(box) <= _WIDE:
        # In units of the box, ‖step‖² ≤ d; and the log-ratios' variance under u is at most error². So the step lies in
        # an ellipsoid, which is thin where the errors of near-collinear columns cancel.
        rows = np.sqrt(u)[:, None] * (np.asarray(problem.Q) - mean) * box / error
        root = np.linalg.qr(np.vstack([rows, np.eye(len(box)) / np.sqrt(len(box))]), mode="r")
        step = np.sqrt(2) * solve_triangular(root, step)
    delta = fit.delta + box * step

    errors = {"objective": proof.gap + rounding, "threshold": error, "weights": error * (proof.places == 0)}
    if proof.places_q is not None:
        errors |= {"threshold_q": error, "weights_q": error * (proof.places_q == 0)}
    uneven = np.random.default_rng(0).uniform  # so that two of these cannot cancel
    changes = {k: getattr(proof, k) + amounts[-1] * e * uneven(1, 2, np.shape(e)) for k, e in errors.items()}
    changes["log_normaliser"] = proof.log_normaliser + problem.tilted(delta)[0] - before
    return replace(fit, delta=delta, certificate=replace(proof, **changes))


def _moved_model(found: ModelSolution, amount: float) -> ModelSolution:
    """Its check bounds nothing. But the value errs as the residuals do, and a point as their square root."""
    residual, uneven = max(found.check.worst, CANCELLATION), np.random.default_rng(0).uniform

    def shifted(values: Any) -> Any:
        if values is None or isinstance(values, list):
            return values and list(map(shifted, values))
        size = np.sqrt(residual) * np.abs(values).max(initial=0)
        return values + amount * size * uneven(1, 2, np.shape(values))

    variables = {name: shifted(values) for name, values in found.variables.items()}
    multipliers = {name: shifted(values) for name, values in found.multipliers.items()}
    value = found.value + amount * _SUMMED * residual * (1 + abs(found.value))
    return replace(found, value=value, variables=variables, multipliers=multipliers)
