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
_SHARES, _THRESHOLDS = (0.5, 1.0, 0.75, 0.8, 0.9), (1.0, 0.5, 2.0)  # simplest first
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
        live = [(np.asarray(X)[w > 0], w[w > 0]) for X, w in [(source.P, source.a), (source.Q, source.b)]]
        samples = [np.column_stack([X + source.origin, w / w.min()]) for X, w in live]
        return [Instance(source, samples, {name: getattr(source, name) for name in source.parameters})]

    def code(self) -> str:
        stream = f"np.random.SeedSequence({self.seed}, spawn_key=[{self.index}])"
        return f"problem = {self.stated.steps.__name__}.claim.cases(np.random.default_rng({stream}))"


@dataclass(frozen=True)
class Instance:
    """Rows under the kind, the penalty and the constraints of `source`. The last column is their weight."""

    source: Problem
    samples: list[Array]
    parameters: dict[str, Any]

    def few_rows(self, rng: np.random.Generator) -> Self:
        """With each column rounded to a power of ten about the size of its spread, or a tenth of that."""
        units = np.append(self._units / 10 ** rng.integers(2), 0.1)
        chosen = [X[rng.permutation(len(X))[: rng.choice(_ROWS)]] for X in self.samples]
        return replace(self, samples=[_tidy(np.round(X / units) * units) for X in chosen])

    def varied(self, rng: np.random.Generator) -> Self:
        """With a row or two moved by round amounts."""
        samples = [X.copy() for X in self.samples]
        for X in (samples[k] for k in rng.integers(2, size=rng.integers(1, 3))):
            row = X[rng.integers(len(X)), :-1]
            row[:] = _tidy(row + rng.choice(_STEPS, len(row)) * self._units)
        return replace(self, samples=samples)

    def simpler(self) -> Iterator[Self]:
        """One step simpler, the largest gains first: fewer columns, fewer rows, rounder parameters, rounder entries."""
        P, Q = self.samples
        for k in range(P.shape[1] - 1) if P.shape[1] > 2 else ():
            yield replace(self, samples=[np.delete(X, k, axis=1) for X in (P, Q)])
        for side, X in enumerate(self.samples):
            yield from (self._with(side, np.delete(X, rows, axis=0)) for rows in _blocks(len(X)))
        for rows in _blocks(len(P)) if len(P) == len(Q) else ():  # a claim may need samples of one size
            yield replace(self, samples=[np.delete(X, rows, axis=0) for X in (P, Q)])
        for name, value in self.parameters.items():
            options = _SHARES if name.startswith("nu") else _THRESHOLDS * (value is not None)
            for simpler in options[: options.index(value)] if value in options else options:
                yield replace(self, parameters=self.parameters | {name: simpler})
        for side, X in enumerate(self.samples):
            for place, entry in np.ndenumerate(X):
                is_weight = place[1] == X.shape[1] - 1
                for simpler in (x for x in _rounder(float(entry)) if x or not is_weight):
                    changed = X.copy()
                    changed[place] = simpler
                    yield self._with(side, changed)

    def problem(self) -> Problem:
        build: Any = type(self.source)
        return build(*(X[:, :-1] for X in self.samples), **self._arguments)

    def code(self) -> str:
        arguments = [_as_code(X[:, :-1], "") for X in self.samples]
        arguments += [f"{name}={_as_code(value, name)}" for name, value in self._arguments.items()]
        kind = type(self.source)
        prefix = "dre." if kind.__module__.startswith("dre_cvx") else ""
        code = f"problem = {prefix}{kind.__name__}({', '.join(arguments)})"
        return code + "  # search is what counterexample returned" * ("search.problem" in code)

    @property
    def _arguments(self) -> dict[str, Any]:
        terms = {name: getattr(self.source, name) for name in _TERMS}
        weights = {f"sample_weight_{s}": X[:, -1] for s, X in zip("pq", self.samples, strict=True)}
        terms = {name: term for name, term in terms.items() if term not in (None, KL(), Hinge())}
        return self.parameters | terms | {name: w for name, w in weights.items() if np.ptp(w)}

    @property
    def _units(self) -> Array:
        return np.power(10.0, np.log10(self.source.spread).round())

    def _with(self, side: int, X: Array) -> Self:
        return replace(self, samples=[self.samples[0], X] if side else [X, self.samples[1]])


def _blocks(count: int) -> list[slice]:
    """Halves, then quarters, and so on down to single rows."""
    sizes = [count >> halvings for halvings in range(1, count.bit_length())]
    return [slice(start, start + size) for size in sizes for start in range(0, count, size)]


def _rounder(entry: float) -> list[float]:
    """Candidates that are shorter to write, or as short and nearer to 0."""

    def complexity(x: float) -> tuple[int, float]:
        return len(f"{abs(x):.10g}".replace(".", "")), abs(x)

    options = {0.0, np.sign(entry), round(entry), round(entry / 2), float(f"{entry:.1g}"), round(entry, 1)}
    return sorted((float(x) for x in options if complexity(x) < complexity(entry)), key=complexity)


def _as_code(value: Any, argument: str) -> str:
    """Numbers and a built-in penalty in full, and a function by its name. One with none is the search's result's."""
    if isinstance(value, np.ndarray):
        return re.sub(r"\.0\b", "", str((value + 0.0).tolist()))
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
        effort = (
            f"Of {counted(self.tries, 'case')} in {self._seconds:.0f} s, it could judge {self.applicable}."
        )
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
