"""Look for a case that breaks a claim, by climbing its margin over problems that are held as plain numbers."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from .._utils import Array, Displayed, Table, counted, with_progress
from .._utils.display import Code
from ..losses import KL, Hinge
from ..penalties import Tunable
from ..problems import Problem
from ..storage import Stored
from ..watching import Watcher, watching
from .report import Comparison
from .trial import UNBOUNDED, Claim, tried

_ROWS = (2, 2, 3, 3, 4, 6)  # of each sample; the fewer, the sooner a climb gets anywhere
_TERMS = ("penalty", "constraints", "divergence", "trimming")
_STEPS = (-5, -2, -0.5, 0, 0.5, 2, 5)
_tidy = np.vectorize(lambda x: float(f"{x:.10g}"))  # 0.3, not 0.30000000000000004
_FRESH = 0.2  # the share of the tries that start anew, rather than vary the nearest miss so far
_PATIENCE = 20  # tries, after which a claim that no small problem has suited gets more of its own cases


@dataclass(frozen=True)
class Drawn:
    """One of a claim's own cases, which need not be a problem."""

    stated: Claim
    seed: int
    index: int

    def problem(self) -> Any:
        stream = np.random.SeedSequence(self.seed, spawn_key=[self.index])
        return self.stated.cases(np.random.default_rng(stream))

    def simpler(self) -> list["Instance"]:
        """A problem, as plain numbers."""
        if not isinstance(source := self.problem(), Problem):
            return []
        live = [np.asarray(X)[w > 0] + source.origin for X, w in [(source.P, source.a), (source.Q, source.b)]]
        return [Instance(source, *live)]

    def code(self) -> str:
        stream = f"np.random.SeedSequence({self.seed}, spawn_key=[{self.index}])"
        return f"problem = {self.stated.steps.__name__}.claim.cases(np.random.default_rng({stream}))"


@dataclass(frozen=True)
class Instance:
    """Rows of equal weight, under the kind, the parameters and the terms of `source`."""

    source: Problem
    P: Array
    Q: Array

    def few_rows(self, rng: np.random.Generator) -> Self:
        """With each column rounded to a power of ten about the size of its spread, or a tenth of that."""
        units = self._units / 10 ** rng.integers(2)
        P, Q = (X[rng.permutation(len(X))[: rng.choice(_ROWS)]] for X in (self.P, self.Q))
        return replace(self, P=_tidy(np.round(P / units) * units), Q=_tidy(np.round(Q / units) * units))

    def varied(self, rng: np.random.Generator) -> Self:
        """With a row or two moved by round amounts."""
        samples = self.P.copy(), self.Q.copy()
        for X in (samples[k] for k in rng.integers(2, size=rng.integers(1, 3))):
            row = X[rng.integers(len(X))]
            row[:] = _tidy(row + rng.choice(_STEPS, len(row)) * self._units)
        return replace(self, P=samples[0], Q=samples[1])

    def simpler(self) -> Iterator[Self]:
        """One step simpler, the largest gains first: fewer columns, fewer rows, rounder entries."""
        P, Q = self.P, self.Q
        for k in range(P.shape[1]) if P.shape[1] > 1 else ():
            yield replace(self, P=np.delete(P, k, axis=1), Q=np.delete(Q, k, axis=1))
        if len(P) == len(Q):  # a claim may need samples of one size
            yield from (replace(self, P=p, Q=q) for p, q in zip(_shorter(P), _shorter(Q), strict=True))
        for variants in (_shorter, _rounder):
            yield from (replace(self, P=X) for X in variants(P))
            yield from (replace(self, Q=X) for X in variants(Q))

    def problem(self) -> Problem:
        build: Any = type(self.source)
        return build(self.P, self.Q, **self._arguments)

    def code(self) -> str:
        rows = [re.sub(r"\.0\b", "", str((X + 0.0).tolist())) for X in (self.P, self.Q)]
        arguments = [f"{name}={_as_code(value, name)}" for name, value in self._arguments.items()]
        kind = type(self.source)
        prefix = "dre." if kind.__module__.startswith("dre_cvx") else ""
        code = f"problem = {prefix}{kind.__name__}({', '.join(rows + arguments)})"
        return code + "  # search is what counterexample returned" * ("search.problem" in code)

    @property
    def _arguments(self) -> dict[str, Any]:
        terms = [name for name in _TERMS if getattr(self.source, name) not in (None, KL(), Hinge())]
        return {name: getattr(self.source, name) for name in [*self.source.parameters, *terms]}

    @property
    def _units(self) -> Array:
        return np.power(10.0, np.log10(self.source.spread).round())


def _shorter(X: Array) -> Iterator[Array]:
    """Without a half of its rows, then without a quarter, and so on down to single rows."""
    for size in (len(X) >> halvings for halvings in range(1, len(X).bit_length())):
        yield from (np.delete(X, slice(start, start + size), axis=0) for start in range(0, len(X), size))


def _rounder(X: Array) -> Iterator[Array]:
    """With one entry at 0, or rounded to one digit or two."""
    for place, entry in np.ndenumerate(X):
        for rounded in sorted({0, float(f"{entry:.1g}"), float(f"{entry:.2g}")} - {entry}, key=abs):
            changed = X.copy()
            changed[place] = rounded
            yield changed


def _as_code(value: Any, argument: str) -> str:
    """A number or a built-in term in full, and a function by its name. One with none is the search's result's."""
    if argument not in _TERMS:
        return repr(value)
    if type(value).__module__.startswith("dre_cvx.losses"):
        return f"dre.losses.{value!r}"
    if isinstance(value, Tunable):
        changed = [f.name for f in fields(value)[1:] if getattr(value, f.name) != f.default]
        settings = "".join(f", {name}={getattr(value, name)!r}" for name in changed)
        return f"dre.{type(value).__name__}({value.lam!r}{settings})"
    name = getattr(value, "__name__", "")
    return name if name.isidentifier() else f"search.problem.{argument}"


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
        tried = f"{counted(self.tries, 'case')} in {self._seconds:.0f} s"
        effort = f"Of {tried}, it could judge {self.applicable}."
        if self.errors:
            effort += f" {self.errors} had no verdict; the first: {self._first_error}"
        if self.test is None:
            return [f"{self.claim}: nothing could be tested", effort]
        outcome = "{} is {} against {}.".format(*self.test.cells)
        if not self.found:
            title = f"{self.claim}: no counterexample found, which proves nothing"
            return [title, effort, f"At the nearest, {outcome}"]
        case = self.problem
        rows = f" by {len(case.P) + len(case.Q)} rows" if isinstance(case, Problem) else ""
        return [f"{self.claim}: refuted{rows}", effort, outcome, Code(self.code)]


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
        if trial.error or trial.untested == UNBOUNDED:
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
