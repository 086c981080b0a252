"""Run a claim on one case, and allow each test the error that the fits leave in its own quantity."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._utils import Array
from ..errors import UnboundedError
from ..watching import watching
from .chart import Chart
from .moves import CANCELLATION, Fits
from .report import Comparison, Control, Hypothesis, tightest
from .steps import Steps

_RISK = 1e-6  # that random moves understate an error
_MOST_AXES = 40  # past which a few random moves stand in for one along each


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
    unbounded: bool = False

    def of(self, kind: Any) -> list[Any]:
        return [step for step in self.steps if isinstance(step, kind)]

    @property
    def applies(self) -> bool:
        return all(hypothesis.met for hypothesis in self.of(Hypothesis))

    @property
    def tests(self) -> list[Comparison]:
        """Those that count."""
        return self.of(Comparison) if self.applies and not self.error else []

    @property
    def untested(self) -> str:
        """Why a case that meets the hypotheses has not had its tests."""
        if self.unbounded:
            return "had no maximiser (to leave those out, first yield given_maximiser(problem))"
        return "" if self.tests else "yielded no test (to leave those out, yield a given)"

    @property
    def outcomes(self) -> list[Any]:
        return [(t.holds, t.fails) for t in [*self.tests, *(tightest(c.tests) for c in self.of(Control))]]

    @property
    def entries(self) -> list[Comparison]:
        """Those of every test, the controls' included, in order."""
        tests = [*self.of(Comparison), *(test for control in self.of(Control) for test in control.tests)]
        return [entry for test in tests for entry in test.entries or [test]]

    @property
    def excesses(self) -> Array:
        return np.array([entry.excess for entry in self.entries])

    def allowing(self, errors: Any) -> "Trial":
        """With an error for each of the `entries`."""
        remaining = iter(np.broadcast_to(errors, len(self.entries)).tolist())

        def allowed(test: Comparison) -> Comparison:
            return tightest([replace(entry, allowance=next(remaining)) for entry in test.entries or [test]])

        tests = [*map(allowed, self.of(Comparison))]
        controls = [Control(control.text, [*map(allowed, control.tests)]) for control in self.of(Control)]
        return replace(self, steps=[*self.of(Hypothesis | Chart | dict | str), *tests, *controls])


def tried(start: Callable[[], Steps], *, raising: bool = False, to_refute: bool = False) -> Trial:
    """The steps that `start` gives, with their errors. A search `to_refute` needs those only where a test fails."""
    fits = Fits(warns=raising)
    trial = _run(start, fits, raising)
    if fits.uncertified:
        return trial.allowing(np.inf)
    if not (fits.axes and any(not test.rate and (test.fails or not to_refute) for test in trial.tests)):
        return trial.allowing(0.0)
    before = trial.excesses

    @np.errstate(all="ignore")
    def change(amounts: Array) -> Array:
        moved = Fits(amounts)
        after = _run(start, moved).excesses
        if moved.axes != fits.axes or after.shape != before.shape:  # it took another course
            return np.full(len(before), np.inf)
        return np.where(after == before, 0, np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf))

    # Whatever rests on a fit may also lose digits, in the scores and in itself. No small move shows that.
    own_rounding = CANCELLATION * np.nan_to_num([entry.size for entry in trial.entries], posinf=0)
    rests_on_fits = np.zeros(len(before), bool)
    if (np.abs(before) < own_rounding).any():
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
    trial = Trial()
    with watching(fits):
        try:
            for step in start():
                trial.steps += map(_checked, step if isinstance(step, tuple) else [step])
                if isinstance(step, Hypothesis) and not step.met:
                    break
        except Exception as error:
            if raising:
                raise
            trial.unbounded = isinstance(error, UnboundedError)
            trial.error = "" if trial.unbounded else described(error)
    return trial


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
