"""Look for a case that breaks a claim, by climbing the claim's own margin."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from .._utils import Displayed, Table, with_progress
from .._utils.display import Code
from ..problems import Problem
from ..storage import Stored
from ..watching import Watcher, watching
from .instances import Drawn, Instance
from .report import Comparison
from .trial import Claim, tried

_FRESH = 0.2  # the share of the tries that start anew, rather than vary the nearest miss so far
_PATIENCE = 20  # tries, after which a claim that no small problem has suited gets more of its own cases


@dataclass(frozen=True, repr=False, eq=False)
class Search(Stored, Displayed):
    """The result of `counterexample`. It is true if one was found.

    Attributes
    ----------
    found : bool
    problem : a problem, any other case, or None
        The counterexample or, if there is none, the nearest miss.
    code : str
        Python that builds it. A penalty or constraints with no name are taken from this result, as ``search``.
    test : Comparison or None
        The test that fails there, or comes nearest. It has `quantity`, `measured`, `bound` and `allowance`.
    tries, applicable, errors : int
        How many cases were tried, met the hypotheses and were decided, and raised or had no maximiser.
    """

    claim: str
    problem: Any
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
        effort = f"Of {self.tries} cases in {self._seconds:.0f} s, {self.applicable} could be judged."
        if self.errors:
            effort += f" {self.errors} had no verdict; the first: {self._first_error}"
        if self.test is None:
            return [f"{self.claim}: nothing could be tested", effort]
        outcome = "{} is {} against {}.".format(*self.test.cells)
        if not self.found:
            title = f"{self.claim}: no counterexample found, which proves nothing"
            return [title, effort, f"At the nearest, {outcome}"]
        title = f"{self.claim}: refuted"
        if isinstance(self.problem, Problem):
            title += f" by {len(self.problem.P) + len(self.problem.Q)} rows"
        return [title, effort, outcome, Code(self.code)]


class Climb:
    """The case on which the claim is nearest to failing, so far. A longer search begins as a shorter one does."""

    def __init__(self, stated: Claim, seed: int) -> None:
        self.stated, self.seed, self.rng = stated, seed, np.random.default_rng(seed)
        self.tries = self.applicable = 0
        self.errors: list[str] = []
        self.best: Drawn | Instance | None = None
        self.test: Comparison | None = None

    @property
    def refuted(self) -> bool:
        return self.test is not None and self.test.fails

    def search(self, tries: int, progress: bool, deadline: float = np.inf) -> None:
        """The deadline spares the tries that the claim's own run makes."""
        for k in with_progress(range(tries), self.stated.name, show=progress):
            if self.refuted or (k >= self.stated.tries and time.monotonic() > deadline):
                break
            test = self._tightest(case := self._next(k))
            if test and (self.test is None or _nearness(test) >= _nearness(self.test)):
                self.best, self.test = case, test

    def simplify(self, deadline: float) -> None:
        while self.best and self.refuted:
            if not self.fails_on_any(takewhile(lambda _: time.monotonic() < deadline, self.best.simpler())):
                return

    def fails_on_any(self, cases: Iterable[Drawn | Instance]) -> bool:
        for case in cases:
            if (test := self._tightest(case)) and test.fails:
                self.best, self.test = case, test
                return True
        return False

    def _next(self, k: int) -> Drawn | Instance:
        if isinstance(self.best, Instance) and self.rng.random() > _FRESH:
            return self.best.varied(self.rng)
        drawn = Drawn(self.stated, self.seed, self.stated.runs + k)
        with suppress(Exception), watching(Watcher()):  # if `cases` raises, the trial of `drawn` records that
            if (k < _PATIENCE or isinstance(self.best, Instance)) and (whole := drawn.simpler()):
                return whole[0].few_rows(self.rng)
        return drawn

    def _tightest(self, case: Drawn | Instance) -> Comparison | None:
        trial = tried(lambda: self.stated.steps(case.problem()), to_refute=True)
        if any(test.rate for test in trial.tests):
            raise ValueError(f"{self.stated.name} states a rate, which no single problem can refute.")
        if trial.error or trial.unbounded:
            self.errors.append(trial.error or "It had no maximiser.")
        held = not trial.untested and all(test.holds for test in trial.tests)
        decided = trial.tests if held else [test for test in trial.tests if test.fails]
        self.tries += 1
        self.applicable += bool(decided)
        return max(decided, key=_nearness, default=None)


def _nearness(test: Comparison) -> tuple[bool, float]:
    """The excess, relative to the two sides. 0 ≤ 0 is no near miss, as it gives the search no slope."""
    size = abs(test.measured) + abs(test.bound)
    return test.fails, float(np.nan_to_num(test.excess / size, nan=-1)) if size else -2
