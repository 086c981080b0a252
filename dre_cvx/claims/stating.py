"""`claim`: from a function that yields a claim's steps to one that returns its report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from inspect import Parameter, Signature, isgeneratorfunction, signature
from typing import Any

import numpy as np

from .._utils import as_count
from .._utils.parallel import monte_carlo
from ..errors import UnboundedError, collected
from ..results import Solution
from ..solving import recorded
from .chart import Chart, Series
from .report import Comparison, Control, Hypothesis, Report, tightest

Steps = Iterator[Any]
_ROUNDING = 1e-12  # of the two sides of an inequality


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    steps: Callable[..., Steps]
    cases: Callable[[np.random.Generator], Any] | None = None
    runs: int = 20
    deterministic: bool = True


def claim(
    name: str,
    statement: str = "",
    *,
    cases: Callable[[np.random.Generator], Any] | None = None,
    runs: int = 20,
    deterministic: bool = True,
) -> Callable[[Callable[..., Steps]], Callable[..., Report]]:
    """State a claim: decorate a function that yields its hypotheses, then its tests, then its controls.

    It yields `given`, then `equal`, `at_most` or `rate`, then `control`. It may also yield a dict of further
    measurements, a sentence that explains them, and a `plot`.
    The result is a function that returns a `Report`, as the paper's claims do, and
    that `verify` and `counterexample` take.

    Parameters
    ----------
    name, statement : str
    cases : callable, optional
        ``cases(rng)`` draws a problem, or anything else, for the function's one argument. The result is then called
        as ``f(seed=0, runs=20, n_jobs=None, progress=True)``, or as ``f(case)`` for a case of your own. Without
        `cases` it takes the function's own arguments.
    runs : int, default 20
        How many cases are drawn. A test has to hold on all that meet the hypotheses, and a control to break on one.
    deterministic : bool, default True
        False if it holds only with high probability, so that no single case refutes it.

    Notes
    -----
    On a case, an excess within the error bounds of the fits that it made does not count, no maximiser counts as an
    unmet hypothesis, and any other exception gives the verdict "error". Without `cases`, exceptions are raised,
    unless `verify` makes the call.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> from dre_cvx.claims import at_most, claim, control, given
    >>> def problems(rng):
    ...     return dre.TrimmedProblem(rng.normal(1, size=30), rng.normal(size=30), 0.8, dre.L2(0.1))
    >>> @claim("Shrinkage", "A larger λ gives a shorter δ.", cases=problems)
    ... def shrinkage(problem):
    ...     before, after = (abs(dre.solve(problem.replace(penalty=dre.L2(lam))).delta[0]) for lam in (0.1, 0.2))
    ...     yield given("δ ≠ 0", before > 0)
    ...     yield at_most("|δ| at twice the λ", after, before)
    ...     yield control("the other way round", at_most("|δ| at half the λ", before, after))
    >>> shrinkage().verdict
    'verified'
    """
    if not (isinstance(name, str) and isinstance(statement, str)):
        raise TypeError('claim takes a name, as in @claim("Shrinkage", "A larger λ gives a shorter δ.").')
    if not (cases is None or callable(cases)):
        raise ValueError("cases takes a function from a NumPy generator to a problem.")

    def decorate(steps: Callable[..., Steps]) -> Callable[..., Report]:
        if not isgeneratorfunction(steps):
            raise TypeError(
                f"{name} has to yield its steps, as in `yield at_most(...)`, and not return them."
            )
        stated = Claim(name, statement, steps, cases, as_count(runs, "runs"), deterministic)

        @wraps(steps, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def check(*args: Any, **kwargs: Any) -> Report:
            if cases is None:
                return _report(stated, [Trial().take(steps(*args, **kwargs))])
            return _report(stated, [tried(stated, *args, **kwargs)]) if args else _on_cases(stated, **kwargs)

        vars(check).update(claim=stated, __signature__=_signature(stated))
        return check

    return decorate


def _signature(stated: Claim) -> Signature:
    if stated.cases is None:
        return signature(stated.steps).replace(return_annotation="Report")
    case = Parameter("case", Parameter.POSITIONAL_ONLY, default=None)
    return Signature([case, *list(signature(_on_cases).parameters.values())[1:]], return_annotation="Report")


@dataclass
class Trial:
    """What a claim yielded on one case."""

    hypotheses: list[Hypothesis] = field(default_factory=list)
    tests: list[Comparison] = field(default_factory=list)
    controls: list[Control] = field(default_factory=list)
    measurements: dict[str, float] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    chart: Chart | None = None
    error: str = ""

    @property
    def applies(self) -> bool:
        return not self.error and all(hypothesis.met for hypothesis in self.hypotheses)

    def take(self, steps: Steps, fits: list[Solution] | None = None, controls: bool = True) -> Trial:
        """Run the steps. The errors of the `fits` made so far are allowed for in each test."""
        allowing = (lambda test: test) if fits is None else partial(_allowing, fits)
        for step in steps:
            match step:
                case Hypothesis():
                    self.hypotheses.append(step)
                    if not step.met:
                        self.tests, self.controls = [], []
                        break
                case Comparison():
                    self.tests.append(allowing(step))
                case Control() if not controls:
                    break
                case Control():
                    self.controls.append(Control(step.text, list(map(allowing, step.tests))))
                case Chart():
                    self.chart = step
                case Mapping():
                    self.measurements |= {name: _number(name, value) for name, value in step.items()}
                case str():
                    self.remarks.append(step)
                case _:
                    raise TypeError(
                        f"A claim yields given, equal, at_most, rate, control, plot, a dict or text, not {step!r}."
                    )
        return self


def tried(stated: Claim, case: Any, controls: bool = True) -> Trial:
    """The claim on one case. Whatever it raises is recorded."""
    trial = Trial()
    with recorded() as fits, collected():  # a claim may be about an approximate method, or awkward data
        try:
            trial.take(stated.steps(case), fits, controls)
        except UnboundedError:
            if not any(test.fails for test in trial.tests):  # some of its steps were never reached
                trial.hypotheses.append(Hypothesis("a maximiser exists", False, "none"))
        except Exception as error:
            trial.error = described(error)
    return trial


def _number(name: str, value: Any) -> Any:
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(f"The measurement {name!r} takes one number, not {value!r}.")
    return np.asarray(value).item()


def described(error: Exception) -> str:
    return f"It raised {type(error).__name__}: {error}"


def _allowing(fits: list[Solution], test: Comparison) -> Comparison:
    """The fits' proved errors, in δ, a log-ratio or the objective. Free coefficients have none to add."""
    errors = [
        max(c.log_ratio_error, c.gap, np.sum(c.delta_error, where=np.isfinite(c.delta_error)))
        for c in (fit.certificate for fit in fits)
    ]
    rounding = _ROUNDING * np.nan_to_num(max(abs(test.measured), abs(test.bound)), posinf=0)
    return test if test.rate else replace(test, allowance=float(sum(errors) + rounding))


def _drawn(stated: Claim, rng: np.random.Generator) -> Trial:
    assert stated.cases is not None
    try:
        case = stated.cases(rng)
    except Exception as error:
        return Trial(error=f"{described(error)} (in cases)")
    return tried(stated, case)


def _on_cases(
    stated: Claim, *, seed: int = 0, runs: int | None = None, n_jobs: int | None = None, progress: bool = True
) -> Report:
    count = stated.runs if runs is None else as_count(runs, "runs")
    seed = as_count(seed, "seed", least=0)
    return _report(stated, monte_carlo(partial(_drawn, stated), count, seed, n_jobs, stated.name, progress))


def _report(stated: Claim, trials: list[Trial]) -> Report:
    """One case speaks for itself. Of several, each test shows its tightest and each control its most broken."""
    error = next((f"Case {k}: " * (len(trials) > 1) + t.error for k, t in enumerate(trials) if t.error), "")
    valid, hypotheses = [trial for trial in trials if trial.applies], trials[0].hypotheses
    if len(trials) > 1:
        outcomes = _grouped((h.text, h.met) for trial in trials for h in trial.hypotheses)
        hypotheses = [
            Hypothesis(text, bool(valid) or all(met), f"{met.count(False)} of {len(trials)} cases left out")
            for text, met in outcomes.items()
        ]
    tests = _grouped((test.quantity, test) for trial in valid for test in trial.tests)
    controls = _grouped((c.text, c) for trial in valid for c in trial.controls)
    most_broken = [max(cs, key=lambda c: (c.breaks, tightest(c.tests).excess)) for cs in controls.values()]
    numbers = _grouped(item for trial in valid for item in trial.measurements.items())
    measured = {
        name: values[0] if len(values) == 1 else float(np.median(values)) for name, values in numbers.items()
    }
    measured |= {"cases that meet the hypotheses": len(valid)} if len(trials) > 1 else {}
    drawn = (valid[0].chart or _automatic_chart(tests, controls)) if tests else None
    return Report(
        stated.name,
        stated.statement,
        hypotheses,
        [*map(tightest, tests.values())],
        most_broken,
        measured,
        drawn,
        error,
        valid[0].remarks if valid else (),
    )


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _automatic_chart(tests: dict[str, list[Comparison]], controls: dict[str, list[Control]]) -> Chart:
    """Rates on logarithmic axes; anything else by how far each case is from its bound."""
    groups: list[tuple[Any, str, list[Comparison]]] = [("measured", *item) for item in tests.items()]
    groups += [("control", text, [tightest(c.tests) for c in found]) for text, found in controls.items()]
    if rates := [(role, label, found[0].rate) for role, label, found in groups if found[0].rate]:
        series = [
            Series(role, f"{label}: slope {r.slope:+.2f}", r.sizes, r.errors, True)
            for role, label, r in rates
        ]
        first = rates[0][2]
        line = first.errors[0] * (first.sizes / first.sizes[0]) ** first.expected
        series.append(Series("bound", f"slope {first.expected:+g}", first.sizes, line, False))
        return Chart("size", "root mean square", series, {"xscale": "log", "yscale": "log"})
    series = [
        Series(role, label, range(1, len(found) + 1), [t.excess for t in found], False)
        for role, label, found in groups
    ]
    count = max(len(found) for _, _, found in groups)
    sizes = np.abs(np.concatenate([one.y for one in series]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    least = 10 ** np.floor(np.log10(max(sizes.min(), 1e-7 * sizes.max()))) if len(sizes) else 1.0
    series.append(Series("bound", "a test fails above this", [0.5, count + 0.5], [0, 0], False))
    return Chart(
        "case",
        "measured − bound",
        series,
        {"linthresh": least, "xticks": range(1, count + 1, count // 10 + 1)},
    )
