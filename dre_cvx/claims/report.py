"""What a check returns, and the one rule that turns it into a verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from .._utils import Array, Displayed, Table
from .._utils.display import Code
from ..storage import Stored
from .chart import Chart, Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROUNDING = 1e-12  # a few thousand times the spacing of floats near 1
_MOST_ROWS, _WIDEST = 20, 1e4  # of a chart; and the ratio at which it ends
_STATES = {(True, False): "holds", (False, True): "FAILS", (False, False): "UNDECIDED"}
_BREAKS = {True: "breaks", False: "DOES NOT BREAK"}
CASES = "cases that meet the hypotheses"
_WEAK = "the control '{}' breaks no test, so these data cannot tell it from the claim"
_FOUND = " A search found that on this case. If it is out of scope, add a given."


@dataclass(frozen=True)
class Hypothesis(Stored):
    text: str
    met: bool
    evidence: str


@dataclass(frozen=True, eq=False)
class Rate(Stored):
    """The points behind a fitted exponent."""

    sizes: Array
    errors: Array
    slope: float
    expected: float


@dataclass(frozen=True)
class Comparison(Stored):
    """The test ``measured <= bound``, where `measured` is known to within ± `uncertainty`.

    The errors of the fits behind the two sides can move their difference by up to `allowance`. A test whose margin
    is within those two neither holds nor fails, and nor does a NaN.
    """

    quantity: str
    measured: float
    bound: float
    uncertainty: float = 0.0
    allowance: float = 0.0
    rate: Rate | None = None
    size: float = field(default=0.0, repr=False, compare=False)  # of the numbers that were compared
    # All of an array's, until their errors show which is the tightest.
    entries: Sequence[Comparison] = field(default=(), repr=False, compare=False)
    sign: float = field(default=1.0, repr=False, compare=False)  # of a difference whose size is `measured`

    @property
    def holds(self) -> bool:
        return bool(self.measured + self.uncertainty + self.allowance <= self.bound)

    @property
    def fails(self) -> bool:
        rounding = ROUNDING * abs(self.bound) if math.isfinite(self.bound) else 0
        return bool(self.measured - self.uncertainty - self.allowance > self.bound + rounding)

    @property
    def excess(self) -> float:
        return float(self.measured - self.bound)

    @property
    def cells(self) -> list[str]:
        """The quantity, the measurement and the bound, for a table."""
        measured = f"{self.measured:.3g}" + (f" ± {self.uncertainty:.2g}" if self.uncertainty else "")
        return [self.quantity, measured, f"{self.bound:.3g}"]

    @property
    def doubt(self) -> str:
        """Why it neither holds nor fails."""
        said = f"{self.quantity} is {self.cells[1]}, which cannot be told from {self.cells[2]}"
        if self.allowance == math.inf:
            return f"{said}, as its error is unknown: see that each fit is certified, and each rerun alike"
        return said + f" with an error of {self.allowance:.0e}, so loosen the bound" * bool(self.allowance)

    @property
    def tightness(self) -> float:
        """measured / bound: near 1 the bound is tight, and above 1 it fails."""
        if self.bound > 0:
            return float(self.measured / self.bound)
        return 0.0 if self.excess <= 0 else math.inf


@dataclass(frozen=True)
class Control(Stored):
    """The claim's own tests, run again with one thing broken."""

    text: str
    tests: Sequence[Comparison]

    @property
    def breaks(self) -> bool:
        return any(test.fails for test in self.tests)


def tightest(tests: Sequence[Comparison]) -> Comparison:
    """The test that is nearest to failing, or fails by most."""
    return max(tests, key=lambda test: (test.fails, not test.holds, test.tightness, test.excess))


@dataclass(frozen=True, repr=False, eq=False)
class Report(Stored, Displayed):
    """One claim, checked. In Jupyter it shows its plot too.

    Attributes
    ----------
    claim, statement : str
    hypotheses : sequence
        Each has `text`, `met` and `evidence`. If one is not met, nothing is tested.
    tests : sequence
        Each has `quantity`, `measured`, `bound`, `holds`, `fails` and `tightness`, which is measured / bound.
        A Monte Carlo estimate has an `uncertainty`, the half-width of its 95% confidence interval.
    controls : sequence
        The negative controls. Each has `text`, `tests` and `breaks`.
    measurements : mapping
        Further numbers by description, such as a fitted rate. They do not enter the verdict.
    remarks : sequence of str
        How to read them.
    verdict : str
        - "verified": every hypothesis is met, every test holds and every control breaks. It is no proof.
        - "does not apply": a hypothesis is not met.
        - "failed": the hypotheses are met and a test fails.
        - "inconclusive": no test fails, but a test or a case is undecided, or a control does not break.
        - "error": the check raised an exception.
    shown : str
        What "verified" amounts to, such as "not refuted in 20 cases"; empty for any other verdict.
    searched : int
        On how many further cases the search for a counterexample found the tests to hold.
    counterexample : str
        Python that builds the case on which that search made a test fail; empty if there is none.
    reason : str
        Why the verdict is not "verified"; empty if it is.
    ok : bool
        True if the verdict is "verified".

    Examples
    --------
    >>> import dre_cvx as dre
    >>> report = dre.claims.lemma_1()
    >>> report.ok, [control.breaks for control in report.controls]
    (True, [True, True])
    """

    claim: str
    statement: str
    hypotheses: Sequence[Hypothesis]
    tests: Sequence[Comparison] = ()
    controls: Sequence[Control] = ()
    measurements: Mapping[str, float] = field(default_factory=dict)
    _chart: Chart | None = None
    _error: str = ""
    remarks: Sequence[str] = ()
    _untested: Sequence[str] = ()
    searched: int = 0
    counterexample: str = ""

    @property
    def verdict(self) -> str:
        return self._judgement()[0]

    @property
    def reason(self) -> str:
        return self._judgement()[1]

    def _judgement(self) -> tuple[str, str]:
        if self._error:
            return "error", self._error
        if unmet := [h for h in self.hypotheses if not h.met]:
            texts = (f"{h.text} ({h.evidence})" if h.evidence else h.text for h in unmet)
            return "does not apply", f"The hypothesis is not met: {'; '.join(texts)}."
        if failed := [f"{t.quantity} is {t.cells[1]}, over {t.cells[2]}" for t in self.tests if t.fails]:
            return "failed", f"A test fails: {'; '.join(failed)}.{_FOUND if self.counterexample else ''}"
        doubts = [*self._untested, *(test.doubt for test in self.tests if not test.holds)]
        doubts += [_WEAK.format(control.text) for control in self.controls if not control.breaks]
        if not self.tests:
            doubts.append("nothing was tested")
        if not self.controls:
            doubts.append("there is no control to show that the tests can fail")
        if doubts:
            return "inconclusive", f"No test fails, but {'; and '.join(doubts)}."
        return "verified", ""

    @property
    def shown(self) -> str:
        count = self.measurements.get(CASES, 1)
        unit = "experiment" if any(test.rate for test in self.tests) else "case"
        search = f", nor in a search of {self.searched} more" if self.searched else ""
        return f"not refuted in {count} {unit}{'s' * (count != 1)}{search}" if self.ok else ""

    @property
    def ok(self) -> bool:
        return self.verdict == "verified"

    def __bool__(self) -> bool:
        return self.ok

    def step(self, label: str) -> Report:
        """The report of one step: the tests whose names begin with `label`, and the controls that they are in.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.claims.lemma_2().step("(28)").verdict
        'verified'
        """

        def own(tests: Sequence[Comparison]) -> list[Comparison]:
            return [test for test in tests if test.quantity.startswith(label)]

        # A control that several steps share need not break each of them.
        parts = [(Control(control.text, own(control.tests)), control) for control in self.controls]
        controls = [part for part, whole in parts if part.breaks or len(part.tests) == len(whole.tests)]
        found = replace(self, claim=label, tests=own(self.tests), controls=controls, _chart=None)
        case = self.counterexample * any(test.fails for test in found.tests)
        return replace(found, statement=f"A step of {self.claim}: {self.statement}", counterexample=case)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the claim's chart, and return the axes.

        If it yields none of its own, this is measured / bound for each test: what each step gives away.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.claims.lemma_2().plot().get_xlabel()
        'measured / bound, cut off at 10⁻⁴ and 10⁴'
        """
        if not self.tests:
            raise ValueError(f"{self.claim} has nothing to plot. {self.reason}")
        return (self._chart or self._margins()).draw(self._title, ax)

    def _margins(self) -> Chart:
        tests = sorted(self.tests, key=lambda test: test.holds)[:_MOST_ROWS]
        broken = [tightest(control.tests) for control in self.controls[:_MOST_ROWS]]
        rows = list(dict.fromkeys(test.quantity for test in [*tests, *broken]))
        series = [Series("bound", "a test fails past this", [1, 1], [-1, len(rows)], False)]
        groups = {("measured", "as claimed"): tests, ("control", "one thing broken"): broken}
        for (role, label), marks in groups.items():
            ratios = np.clip([test.tightness for test in marks], 1 / _WIDEST, _WIDEST)
            series += [Series(role, label, ratios, [rows.index(t.quantity) for t in marks], False)]
        return Chart("measured / bound, cut off at 10⁻⁴ and 10⁴", "test", series, {"rows": rows})

    @property
    def _title(self) -> str:
        return f"{self.claim}: {self.verdict}" + (f" ({self.shown})" if self.ok else "")

    def _blocks(self) -> list[str | Table]:
        hypotheses = [[h.text, "met" if h.met else "NOT MET", h.evidence] for h in self.hypotheses]
        tests = [[t.quantity, _STATES[t.holds, t.fails], *_cells(t)[1:]] for t in self.tests]
        controls = [[c.text, _BREAKS[c.breaks], *_cells(tightest(c.tests))] for c in self.controls]
        numbers = ["measured", "bound", "measured/bound"]
        tables = [
            Table(["HYPOTHESIS", "", "evidence"], hypotheses, limit=len(hypotheses)),
            Table(["TEST", "", *numbers], tests, limit=len(tests)),
            Table(["CONTROL", "", "test", *numbers], controls, limit=len(controls)),
            Table(["ALSO MEASURED, NOT TESTED", ""], list(self.measurements.items())),
        ]
        said = filter(None, [self.statement, self.reason, Code(self.counterexample)])
        return [self._title, *said, *(table for table in tables if table.rows), *self.remarks]

    def _repr_html_(self) -> str:
        picture = (self._chart or self._margins()).html(self._title) if self.tests else ""
        return super()._repr_html_() + picture


def _cells(test: Comparison) -> list[str]:
    return [*test.cells, f"{test.tightness:.2g}" if test.bound > 0 else ""]
