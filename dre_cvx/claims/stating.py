"""`claim`: from a function that yields a claim's steps to one that returns its report."""

from collections import Counter
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial, wraps
from inspect import isgeneratorfunction, signature
from typing import Any

import numpy as np

from .._utils import as_count, counted
from .._utils.parallel import monte_carlo
from .chart import Chart
from .report import CASES, Comparison, Control, Hypothesis, Report, tightest
from .search import Climb
from .steps import Steps
from .trial import Claim, Trial, tried


def claim(
    name: str,
    statement: str = "",
    *,
    cases: Callable[[np.random.Generator], Any] | None = None,
    runs: int = 20,
    deterministic: bool = True,
    tries: int = 300,
) -> Callable[[Callable[..., Steps]], Callable[..., Report]]:
    """State a claim: decorate a function that yields its hypotheses, then its tests, then its controls.

    It yields `given`, then `equal`, `at_most` or `rate`, then `control`. It may also yield a dict of further
    measurements, a sentence that explains them, and a `plot`. The result is a function that returns a `Report`, as
    the paper's claims do, and that `verify` and `counterexample` take.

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
    tries : int, default 300
        The length of the search for a counterexample that a deterministic claim gets before it is called verified.
        It leaves the range of `cases`, so state with `given` whatever the claim needs of a problem.

    Notes
    -----
    To find each quantity's error, the function is run again with its fits moved within their certified bounds. So it
    should depend on its arguments alone. A case with no maximiser is undecided, unless `given_maximiser` leaves it out,
    and any other exception gives the verdict "error". Without `cases`, exceptions are raised, unless `verify` calls.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> from dre_cvx.claims import at_most, claim, control, given
    >>> def problems(rng):
    ...     return dre.TrimmedProblem(rng.normal(1, size=30), rng.normal(size=30), 0.8, dre.L2(0.1))
    >>> @claim("Shrinkage", "A larger λ gives a shorter δ.", cases=problems, tries=30)
    ... def shrinkage(problem):
    ...     before, after = (abs(dre.solve(problem.replace(penalty=dre.L2(lam))).delta[0]) for lam in (0.1, 0.2))
    ...     yield given("δ ≠ 0", before > 0)
    ...     yield at_most("|δ| at twice the λ", after, before)
    ...     yield control("the other way round", at_most("|δ| at half the λ", before, after))
    >>> report = shrinkage(runs=10)
    >>> report.verdict, report.shown  # doctest: +ELLIPSIS
    ('verified', 'not refuted in 10 cases, nor in a search of ... more')
    """
    if not (isinstance(name, str) and isinstance(statement, str)):
        raise TypeError('claim takes a name, as in @claim("Shrinkage", "A larger λ gives a shorter δ.").')
    if not (cases is None or callable(cases)):
        raise ValueError("cases takes a function from a NumPy generator to a problem.")
    runs, tries = as_count(runs, "runs"), as_count(tries, "tries", least=0)

    def decorate(steps: Callable[..., Steps]) -> Callable[..., Report]:
        if not isgeneratorfunction(steps):
            raise TypeError(f"{name} has to yield its steps, as in `yield at_most(...)`, not return them.")
        stated = Claim(name, statement, steps, cases, runs, deterministic, tries)

        def on_arguments(*args: Any, **kwargs: Any) -> Report:
            return _report(stated, [tried(partial(steps, *args, **kwargs), raising=cases is None)])

        def on_cases(
            *case: Any, seed: int = 0, runs: int = runs, n_jobs: int | None = None, progress: bool = True
        ) -> Report:
            if case:
                return on_arguments(*case)
            runs, seed = as_count(runs, "runs"), as_count(seed, "seed", least=0)
            trials = monte_carlo(partial(_drawn, stated), runs, seed, n_jobs, name, progress)
            return searched(_report(stated, trials), stated, seed, progress)

        check: Callable[..., Report] = on_cases if cases else on_arguments
        shown = signature(on_cases if cases else steps).replace(return_annotation="Report")
        vars(check).update(claim=stated, __signature__=shown)
        return wraps(steps, assigned=("__module__", "__name__", "__qualname__", "__doc__"))(check)

    return decorate


def _drawn(stated: Claim, rng: np.random.Generator) -> Trial:
    """The same case is drawn anew for each move of the fits, as it may hold a fit of its own."""
    return tried(lambda: stated.steps(stated.cases(deepcopy(rng))))


def searched(report: Report, stated: Claim, seed: int, progress: bool = False) -> Report:
    """The report after a short search for a counterexample, if it would otherwise be verified."""
    if not (report.ok and stated.deterministic) or any(test.rate for test in report.tests):
        return report
    climb = Climb(stated, seed)
    climb.search(stated.tries, progress)
    if climb.best and climb.test and climb.test.fails:
        others = [test for test in report.tests if test.quantity != climb.test.quantity]
        return replace(report, tests=[climb.test, *others], counterexample=climb.best.code())
    errors = [f"No verdict on {counted(len(climb.errors), 'case')}; first: {e}" for e in climb.errors[:1]]
    return replace(report, searched=climb.applicable, remarks=[*report.remarks, *errors])


def _report(stated: Claim, trials: list[Trial]) -> Report:
    """One case speaks for itself. Of several, each test shows its tightest and each control its most broken."""
    valid = [trial for trial in trials if trial.tests or trial.untested]
    cases = counted(len(trials), "case")

    def gathered(kind: type) -> list[Any]:
        return [step for trial in valid for step in trial.of(kind)]

    tests = _grouped((test.quantity, test) for test in gathered(Comparison))
    controls = _grouped((c.text, c) for c in gathered(Control))
    numbers = _grouped(item for measured in gathered(dict) for item in measured.items())
    measured = {name: each[0] if len(each) == 1 else float(np.median(each)) for name, each in numbers.items()}
    hypotheses, error = trials[0].of(Hypothesis), trials[0].error
    if len(trials) > 1:
        outcomes = _grouped((h.text, h.met) for trial in trials for h in trial.of(Hypothesis))
        hypotheses = [
            Hypothesis(text, bool(valid) or all(met), f"{met.count(False)} of {cases} left out")
            for text, met in outcomes.items()
        ]
        error = next((f"Case {k}: {trial.error}" for k, trial in enumerate(trials) if trial.error), "")
        measured[CASES] = len(valid)
    untested = Counter(trial.untested for trial in valid if trial.untested)
    doubts = [f"{count} of {cases} {why}" for why, count in untested.items()]
    most_broken = [max(cs, key=lambda c: (c.breaks, tightest(c.tests).excess)) for cs in controls.values()]
    chart = next(iter(gathered(Chart)), None) if tests else None
    findings = hypotheses, [*map(tightest, tests.values())], most_broken, measured, chart
    return Report(stated.name, stated.statement, *findings, error, valid[0].of(str) if valid else (), doubts)


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
