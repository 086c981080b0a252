"""`counterexample`: look for a small problem that breaks a claim, by climbing the claim's own margin."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._utils import Displayed, Table, as_count, as_number, with_progress
from .._utils.display import Code
from ..problems import Problem
from .instances import Instance
from .on_problems import ON_PROBLEMS
from .report import Comparison, Report
from .stating import Claim, tried
from .suite import resolved

_FRESH = 0.5  # the share of the tries that start anew, rather than vary the nearest miss so far


@dataclass(frozen=True, repr=False, eq=False)
class Search(Displayed):
    """The result of `counterexample`. It is true if one was found.

    Attributes
    ----------
    found : bool
    problem : a problem or None
        The counterexample or, if there is none, the nearest miss.
    code : str
        Python that builds it. A penalty or constraints with no name are taken from this result, as ``search``.
    test : Comparison or None
        The test that fails there, or comes nearest. It has `quantity`, `measured`, `bound` and `allowance`.
    tries, applicable, errors : int
        How many problems were tried, met the hypotheses, and made the claim raise.
    """

    claim: str
    problem: Problem | None
    code: str
    test: Comparison | None
    tries: int
    applicable: int
    errors: int
    _first_error: str
    _seconds: float

    @property
    def found(self) -> bool:
        return self.test is not None and self.test.fails

    def __bool__(self) -> bool:
        return self.found

    def _blocks(self) -> list[str | Table]:
        effort = (
            f"Of {self.tries} small problems in {self._seconds:.0f} s, {self.applicable} met the hypotheses."
        )
        effort += f" {self.errors} had no verdict; the first: {self._first_error}" * bool(self.errors)
        if self.test is None or self.problem is None:
            return [f"{self.claim}: nothing could be tested", effort]
        quantity, measured, bound = self.test.cells
        outcome = (
            f"{quantity} is {measured} against {bound}; the fits' errors allow {self.test.allowance:.0e}."
        )
        if not self.found:
            return [
                f"{self.claim}: no counterexample found, which proves nothing",
                effort,
                f"At the nearest, {outcome}",
            ]
        rows = len(self.problem.P) + len(self.problem.Q)
        return [f"{self.claim}: refuted by {rows} rows", effort, outcome, Code(self.code)]


def counterexample(
    claim: str | Callable[..., Report],
    *,
    tries: int = 1000,
    seconds: float = 20,
    seed: int = 0,
    progress: bool = True,
) -> Search:
    """Search for a problem on which a deterministic claim fails, and shrink it to a few rows of round numbers.

    It takes a few rows of the claim's own cases, rounds them, and varies the nearest miss so far. A problem counts
    only if it meets the hypotheses and a test fails by more than the error bounds of the fits that the claim made.

    Parameters
    ----------
    claim : a function made by `claim` whose `cases` are problems, or a built-in claim
    tries : int, default 1000
    seconds : float, default 20
        It stops at whichever limit comes first. Shrinking may take half as long again.
    seed : int, default 0
    progress : bool, default True

    Returns
    -------
    Search

    Examples
    --------
    >>> import dre_cvx as dre
    >>> from dre_cvx.claims import at_most, claim, counterexample
    >>> def problems(rng):
    ...     return dre.TrimmedProblem(rng.normal(1, size=30), rng.normal(size=30), 0.5, dre.L2(0.5))
    >>> @claim("δ ≥ 0", cases=problems)
    ... def positive(problem):
    ...     yield at_most("−δ", -dre.solve(problem).delta, 0)
    >>> print(counterexample(positive).code)  # doctest: +ELLIPSIS
    problem = dre.TrimmedProblem([[...]], [[...]], nu=..., penalty=dre.L2(0.5))
    """
    stated: Claim = vars(resolved(claim)[0])["claim"]
    built_in, stated = stated.steps in ON_PROBLEMS, ON_PROBLEMS.get(stated.steps, stated)
    if not stated.deterministic:
        raise ValueError(
            f"{stated.name} holds only with high probability, so no single problem can refute it."
        )
    if stated.cases is None:
        raise ValueError(
            f"To search, {stated.name} needs cases=, a function from a NumPy generator to a problem."
        )
    seconds, began = as_number(seconds, "seconds", "a time > 0", lambda v: v > 0), time.monotonic()
    rng, search = np.random.default_rng(as_count(seed, "seed", least=0)), _Climb(stated, built_in)
    for _ in with_progress(range(as_count(tries, "tries")), stated.name, show=progress):
        search.consider(
            search.best.varied(rng)
            if search.best and rng.random() > _FRESH
            else Instance.drawn(stated.cases(rng), rng)
        )
        if search.refuted or time.monotonic() > began + seconds:
            break
    counts = search.tries, search.applicable, len(search.errors), "".join(search.errors[:1])
    deadline = time.monotonic() + seconds / 2
    while search.best and search.refuted and time.monotonic() < deadline:
        if not any(
            time.monotonic() < deadline and search.keeps_failing(simpler) for simpler in search.best.simpler()
        ):
            break
    problem, code = (search.best.problem(), search.best.code()) if search.best else (None, "")
    return Search(stated.name, problem, code, search.test, *counts, time.monotonic() - began)


class _Climb:
    """The instance on which the claim is nearest to failing, so far."""

    def __init__(self, stated: Claim, controls_last: bool) -> None:
        self.controls_last = controls_last  # so that they can be skipped
        self.stated, self.tries, self.applicable = stated, 0, 0
        self.errors: list[str] = []
        self.best: Instance | None = None
        self.test: Comparison | None = None

    @property
    def refuted(self) -> bool:
        return self.test is not None and self.test.fails

    def _tightest(self, instance: Instance) -> Comparison | None:
        try:
            trial = tried(self.stated, instance.problem(), controls=not self.controls_last)
        except (ValueError, IndexError):  # a penalty that needs the columns which were dropped
            return None
        if any(test.rate for test in trial.tests):
            raise ValueError(f"{self.stated.name} states a rate, which no single problem can refute.")
        self.errors += [trial.error] * bool(trial.error)
        decided = [test for test in trial.tests if test.holds or test.fails]
        return max(decided, key=_nearness) if trial.applies and decided else None

    def consider(self, instance: Instance) -> None:
        self.tries += 1
        if (test := self._tightest(instance)) is not None:
            self.applicable += 1
            if self.test is None or _nearness(test) >= _nearness(self.test):
                self.best, self.test = instance, test

    def keeps_failing(self, instance: Instance) -> bool:
        if fails := (test := self._tightest(instance)) is not None and test.fails:
            self.best, self.test = instance, test
        return fails


def _nearness(test: Comparison) -> tuple[bool, float]:
    """The excess, relative to the two sides. 0 ≤ 0 is no near miss, as it gives the search no slope."""
    size = abs(test.measured) + abs(test.bound)
    return test.fails, float(np.nan_to_num(test.excess / size, nan=-1)) if size > test.allowance else -2
