"""Claims by name: `verify` them, or search longer for a `counterexample`."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

from .. import __version__
from .._utils import Displayed, Table, as_count, as_number, counted, with_progress
from ..storage import Stored
from ..watching import Watcher, watching
from .curvature import lemma_1, lemma_1_in_full, theorem_1
from .duality import footnote, kkt_conditions, no_duality_gap, proposition_1
from .losses import each_loss_has_no_gap, least_squares, logistic_regression, soft_trimming
from .rates import assumptions, tails, theorem_2, theorem_3
from .report import Report, tightest
from .samples import taken
from .search import Climb, Drawn, Search
from .svm import proposition_2, proposition_2_exact
from .trial import Claim, described
from .trimming import lemma_2, lemma_3, lemma_4, proof_of_lemma_3

# Each claim in the appendix's order, with its sizes in a full run. A quick run uses the functions' defaults.
CHECKS: dict[str, tuple[Callable[..., Report], dict[str, int]]] = {
    "Proposition 1": (proposition_1, {"n": 1000, "d": 10}),
    "(18)-(20)": (kkt_conditions, {"n": 1000, "d": 10}),
    "Footnote": (footnote, {"n": 1000, "d": 10}),
    "The general dual": (no_duality_gap, {"n": 1000, "d": 10}),
    "Proposition 2": (proposition_2, {"n": 2000, "d": 20}),
    "Proposition 2, exact form": (proposition_2_exact, {"n": 1000, "d": 10}),
    "Lemma 1": (lemma_1, {"n": 20_000, "d": 10}),
    "Lemma 1, in full": (lemma_1_in_full, {"n": 400, "d": 600}),
    "Theorem 1": (theorem_1, {"n": 20_000, "d": 200}),
    "Lemma 2": (lemma_2, {"n": 20_000}),
    "Assumptions 6 and 7": (assumptions, {"n": 100_000}),
    "The gradient's tails": (tails, {"n": 16_000, "runs": 1000}),
    "Rate with outliers": (theorem_2, {"n": 64_000, "d": 16, "runs": 100}),
    "Lemma 3": (lemma_3, {"n": 200_000}),
    "Proof of Lemma 3": (proof_of_lemma_3, {"n": 200_000}),
    "Lemma 4": (lemma_4, {"n": 200_000}),
    "Rate under truncation": (theorem_3, {"n": 64_000, "d": 16, "runs": 100}),
    "Each loss's dual": (each_loss_has_no_gap, {"runs": 5}),
    "Soft trimming": (soft_trimming, {"n": 20_000, "runs": 40}),
    "Logistic regression": (logistic_regression, {"runs": 20}),
    "Least squares": (least_squares, {"runs": 20}),
}
# A claim checks the appendix's steps from its first to the next claim's. A step's tests begin with its label.
_FIRST = {13: "Proposition 2", 17: "(18)-(20)", 23: "Lemma 1, in full", 24: "Theorem 1", 27: "Lemma 2"}
_FIRST |= {29: "The gradient's tails", 30: "Lemma 4", 31: "The gradient's tails", 32: "Proof of Lemma 3"}
STEPS = {f"({number})": name for first, name in _FIRST.items() for number in range(first, 41)}
STEPS |= dict.fromkeys(["Assumption 6", "Assumption 7"], "Assumptions 6 and 7")
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Claims, checked</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 1em/1.4 sans-serif; max-width: 62em; margin: 1em auto; padding: 0 .8em; overflow-wrap: break-word }
table { border-collapse: collapse; margin: 1em 0; display: block; overflow-x: auto; font-size: .9em }
td, th { padding: .25em .6em; border-bottom: 1px solid #ddd }
img { max-width: 100% }
section { border-top: 1px solid #bbb; margin: 1em 0 }
h2 { font-size: 1.15em }
.amiss { background: #fdeee6; border: 3px solid #b34000; padding: .2em .5em }
li.amiss { font-weight: bold }
@media (max-width: 40em) { table { font-size: .7em } td, th { padding: .25em } }
</style>"""


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Stored, Displayed):
    """The reports of `verify`, shown as one table. Iterate over it, or index it by a name that `verify` takes.

    `to_html` gives every report and chart as one page.

    Attributes
    ----------
    reports : tuple of Report
    run : str
        The version, the seed and the call that made it.
    ok : bool
        True if every claim is verified.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.verify("Lemma 1", quick=True)["Lemma 1"].verdict
    'verified'
    """

    reports: tuple[Report, ...]
    run: str = ""

    @property
    def ok(self) -> bool:
        return all(self.reports)

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    def __getitem__(self, claim: str | int) -> Report:
        reports = {_bare(report.claim): report for report in self}
        return reports[_bare(claim)] if _bare(claim) in reports else reports[_bare(named(claim))]

    def to_html(self) -> str:
        """One page with an index, and every report with its chart. It needs no other file and no network."""
        index, sections = "", ""
        for k, report in enumerate(self):
            heading = f"{'✓' if report else '✗'} {escape(report.claim)}: {report.verdict}"
            marked, opened = ("", "") if report else (' class="amiss"', " open")
            index += f'<li{marked}><a href="#claim-{k}">{heading}</a></li>'
            details = f"<summary>Tests, controls and chart</summary>{report._repr_html_()}"
            sections += f'<section id="claim-{k}"{marked}><h2>{heading}</h2><p>{escape(report.statement)}</p>'
            sections += f"<details{opened}>{details}</details></section>"
        top = f"<h1>{self._blocks()[0]}</h1><p><code>{escape(self.run)}</code></p><nav><ul>{index}</ul></nav>"
        return f"{_HEAD}<body>{top}{sections}</body></html>"

    def _blocks(self) -> list[str | Table]:
        header = ["claim", "verdict", "shown", "controls broken", "tightest test", "measured", "bound"]
        title = f"{sum(report.ok for report in self)} of {counted(len(self), 'claim')} verified"
        rows = []
        for report in self:
            broken = f"{sum(control.breaks for control in report.controls)} of {len(report.controls)}"
            numbers = [broken, *tightest(report.tests).cells] if report.tests else [""] * 4
            rows.append([report.claim, report.verdict, report.shown, *numbers])
        reasons = [f"{report.claim}: {report.reason}" for report in self if not report.ok]
        return [title, Table(header, rows, limit=len(self)), *reasons]


def verify(
    *claims: str | int | Callable[..., Report],
    quick: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Summary:
    """Check claims, the appendix's or your own, on generated data. This is ``dre-cvx verify``.

    Parameters
    ----------
    *claims : str or a function made by `claim`
        Names such as "Lemma 2", or those of the functions, such as "lemma_2"; or a step's, such as "(33)", 33 or
        "Assumption 7". The default is all the built-in claims.
        One that raises gets the verdict "error", and does not stop the rest.
    quick : bool, default False
        Use each function's default sizes, which take seconds. The full sizes take minutes.
    seed : int, default 0
    n_jobs : int, optional
        Workers for the Monte Carlo runs, as in joblib. The default follows ``joblib.parallel_config``.
    progress : bool, default True

    Returns
    -------
    Summary

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.verify("Lemma 1", "lemma_2", quick=True).ok
    True
    """
    seed = as_count(seed, "seed", least=0)
    names = [*dict.fromkeys(claim if callable(claim) else named(claim) for claim in claims or CHECKS)]
    checks, reports = dict(map(resolved, names)), {}
    for check, full in with_progress(checks.items(), "claims", show=progress):
        options = taken(check, seed=seed, n_jobs=n_jobs, progress=progress)
        try:
            reports[check] = check(**options, **({} if quick else full))
        except Exception as error:
            stated = vars(check)["claim"]
            reports[check] = Report(stated.name, stated.statement, (), _error=described(error))
    wholes = ((name, reports[resolved(name)[0]]) for name in names)
    found = dict.fromkeys(whole.step(name) if name in STEPS else whole for name, whole in wholes)
    asked = "".join(f"{getattr(claim, '__name__', repr(claim))}, " for claim in claims)
    run = f"dre_cvx {__version__}, seed {seed}: dre.claims.verify({asked}{quick=}, {seed=})"
    return Summary(tuple(found), run)


def counterexample(
    claim: str | Callable[..., Report],
    *,
    tries: int = 1000,
    seconds: float = 20,
    seed: int = 0,
    progress: bool = True,
) -> Search:
    """Search for a problem on which a deterministic claim fails, and shrink it to a few rows of round numbers.

    It begins with the cases of the claim's own run at this seed, and so finds whatever that does. Then it takes a few
    rows of new cases, rounds them, and varies the nearest miss so far. Cases that are not problems are only drawn.
    One counts if it meets the hypotheses, and a test fails by more than the fits' errors can account for.

    Parameters
    ----------
    claim : a function made by `claim` with `cases`, or a built-in claim
    tries : int, default 1000
    seconds : float, default 20
        It stops at whichever comes first, but has time for the claim's own run. Shrinking may take half as long again.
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
    stated = vars(check := resolved(claim)[0])["claim"]
    if not stated.deterministic:
        raise ValueError(f"{stated.name} is only highly probable, so no single problem can refute it.")
    if stated.cases is None:
        raise ValueError(f"To search, {stated.name} needs cases=, a function from a generator to a problem.")
    seconds, began = as_number(seconds, "seconds", "a time > 0", lambda v: v > 0), time.monotonic()
    climb, tries = Climb(stated, as_count(seed, "seed", least=0)), as_count(tries, "tries")
    with watching(Watcher()):  # the advice that small problems bring is of no use here
        climb.fails_on_any(Drawn(stated, seed, index) for index in range(stated.runs))
        climb.search(tries, progress, began + seconds)
        counts = climb.tries, climb.applicable, len(climb.errors), "".join(climb.errors[:1])
        climb.simplify(time.monotonic() + seconds / 2)
        problem, code = (climb.best.problem(), climb.best.code()) if climb.best else (None, "")
    test = climb.test
    if not (climb.refuted or stated.runs) and (report := check(seed=seed)).verdict == "failed":
        # A built-in claim's own run is on samples that are none of its cases.
        problem, code, test = None, f"dre.claims.{check.__name__}(seed={seed})", tightest(report.tests)
    return Search(stated.name, problem, code, test, *counts, time.monotonic() - began)


def resolved(claim: Any) -> tuple[Callable[..., Report], dict[str, int]]:
    """A claim's function and its full sizes, from that function or a built-in one's name."""
    if isinstance(getattr(claim, "claim", None), Claim):
        return claim, dict(CHECKS.values()).get(claim, {})
    if callable(claim):
        raise TypeError(f"{claim!r} is not a claim; decorate it with @dre.claims.claim(name).")
    return CHECKS[STEPS.get(name := named(claim), name)]


def named(claim: str | int) -> str:
    """A claim's own name or a step's label, from that or a function's name, in any case and with any punctuation."""
    names = {_bare(check.__name__): name for name, (check, _) in CHECKS.items()}
    names |= {_bare(name): name for name in [*CHECKS, *STEPS]}
    if _bare(claim) not in names:
        known = f"{', '.join(map(repr, CHECKS))}; and the steps (13) to (40) and 'Assumption 6' and 7"
        raise ValueError(f"There is no claim {claim!r}. The claims are {known}.")
    return names[_bare(claim)]


def _bare(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()
