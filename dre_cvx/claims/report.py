"""What a check returns, and the one rule that turns it into a verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._utils import Array, Displayed, Table
from .chart import SIZE, Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Hypothesis:
    text: str
    met: bool
    evidence: str


@dataclass(frozen=True, eq=False)
class Rate:
    """The points behind a fitted exponent."""

    sizes: Array
    errors: Array
    slope: float
    expected: float


@dataclass(frozen=True)
class Comparison:
    """The test ``measured <= bound``, where `measured` is known to within ± `uncertainty`.

    An interval that straddles the bound neither holds nor fails, and nor does a NaN. An excess within `allowance`,
    the error of the fits behind the measurement, counts as none; if that is infinite, no excess is decided.
    """

    quantity: str
    measured: float
    bound: float
    uncertainty: float = 0.0
    allowance: float = 0.0
    rate: Rate | None = None

    @property
    def holds(self) -> bool:
        return bool(
            self.measured + self.uncertainty
            <= self.bound + (self.allowance if self.allowance < math.inf else 0)
        )

    @property
    def fails(self) -> bool:
        return bool(self.measured - self.uncertainty > self.bound + self.allowance)

    @property
    def excess(self) -> float:
        return float(self.measured - self.bound)

    @property
    def cells(self) -> list[str]:
        """The quantity, the measurement and the bound, for a table."""
        measured = f"{self.measured:.3g}" + (f" ± {self.uncertainty:.2g}" if self.uncertainty else "")
        return [self.quantity, measured, f"{self.bound:.3g}"]

    @property
    def tightness(self) -> float:
        """measured / bound: near 1 the bound is tight, and above 1 it fails."""
        if self.bound > 0:
            return float(self.measured / self.bound)
        return 0.0 if self.holds else math.inf


@dataclass(frozen=True)
class Control:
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
class Report(Displayed):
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
        - "verified": every hypothesis is met, every test holds and every control breaks.
        - "does not apply": a hypothesis is not met.
        - "failed": the hypotheses are met and a test fails.
        - "inconclusive": no test fails, but one is undecided or a control does not break.
        - "error": the check raised an exception.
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

    @property
    def verdict(self) -> str:
        if self._error:
            return "error"
        if not all(hypothesis.met for hypothesis in self.hypotheses):
            return "does not apply"
        if any(test.fails for test in self.tests):
            return "failed"
        outcomes = [test.holds for test in self.tests] + [control.breaks for control in self.controls]
        return "verified" if self.tests and self.controls and all(outcomes) else "inconclusive"

    @property
    def reason(self) -> str:
        if self._error:
            return self._error
        if unmet := [
            f"{h.text} ({h.evidence})" if h.evidence else h.text for h in self.hypotheses if not h.met
        ]:
            return f"The hypothesis is not met: {'; '.join(unmet)}."
        if failed := [f"{t.quantity} is {t.cells[1]}, over {t.cells[2]}" for t in self.tests if t.fails]:
            return f"A test fails: {'; '.join(failed)}."
        doubts = [
            f"{t.quantity} is {t.cells[1]}, which cannot be told from {t.cells[2]}"
            for t in self.tests
            if not t.holds
        ]
        doubts += [
            f"the control '{c.text}' breaks no test, so these data cannot tell it from the claim"
            for c in self.controls
            if not c.breaks
        ]
        doubts += ["nothing was tested"] * (not self.tests) + [
            "there is no control to show that the tests can fail"
        ] * (not self.controls)
        return f"No test fails, but {'; and '.join(doubts)}." if doubts else ""

    @property
    def ok(self) -> bool:
        return self.verdict == "verified"

    def __bool__(self) -> bool:
        return self.ok

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the measurements against the bound, with the controls, and return the axes.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.claims.lemma_1().plot().get_title()
        'Lemma 1: verified'
        """
        from ..plots.style import axes

        if self._chart is None:
            raise ValueError(f"{self.claim} has nothing to plot. {self.reason}")
        return self._chart.draw(axes(ax, SIZE), self._title)

    @property
    def _title(self) -> str:
        return f"{self.claim}: {self.verdict}"

    def _blocks(self) -> list[str | Table]:
        hypotheses = [[h.text, "met" if h.met else "NOT MET", h.evidence] for h in self.hypotheses]
        tests = [
            [*_cells(t), "holds" if t.holds else "FAILS" if t.fails else "UNDECIDED"] for t in self.tests
        ]
        controls = [
            [c.text, *_cells(tightest(c.tests)), "breaks" if c.breaks else "DOES NOT BREAK"]
            for c in self.controls
        ]
        numbers = ["measured", "bound", "measured/bound", ""]
        tables = [
            Table(["HYPOTHESIS", "", "evidence"], hypotheses),
            Table(["TEST", *numbers], tests),
            Table(["CONTROL", "test", *numbers], controls),
            Table(["ALSO MEASURED, NOT TESTED", ""], list(self.measurements.items())),
        ]
        return [
            self._title,
            *filter(None, [self.statement, self.reason]),
            *(table for table in tables if table.rows),
            *self.remarks,
        ]

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self._chart.html(self._title) if self._chart else "")


def _cells(test: Comparison) -> list[str]:
    return [*test.cells, f"{test.tightness:.2g}" if test.bound > 0 else ""]
