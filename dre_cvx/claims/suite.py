"""All the checks at once, by name."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

from .._utils import Displayed, Table, as_count, with_progress
from .curvature import lemma_1, theorem_1
from .duality import footnote, kkt_conditions, no_duality_gap, proposition_1
from .outliers import lemma_2, theorem_2
from .report import Report, tightest
from .stating import Claim, described
from .svm import proposition_2, proposition_2_exact
from .truncation import lemma_3, lemma_4, theorem_3

# Each claim in the appendix's order, with its sizes in a full run. A quick run uses the functions' defaults.
CHECKS: dict[str, tuple[Callable[..., Report], dict[str, int]]] = {
    "Proposition 1": (proposition_1, {"n": 1000, "d": 10}),
    "(18)-(20)": (kkt_conditions, {"n": 1000, "d": 10}),
    "Footnote": (footnote, {"n": 1000, "d": 10}),
    "The general dual": (no_duality_gap, {"n": 1000, "d": 10}),
    "Proposition 2": (proposition_2, {"n": 2000, "d": 20}),
    "Proposition 2, exact form": (proposition_2_exact, {"n": 1000, "d": 10}),
    "Lemma 1": (lemma_1, {"n": 20_000, "d": 10}),
    "Theorem 1": (theorem_1, {"n": 20_000, "d": 200}),
    "Lemma 2": (lemma_2, {"n": 20_000}),
    "Theorem 2": (theorem_2, {"n": 64_000, "d": 16, "runs": 100}),
    "Lemma 3": (lemma_3, {"n": 200_000}),
    "Lemma 4": (lemma_4, {"n": 200_000}),
    "Theorem 3": (theorem_3, {"n": 64_000, "d": 16, "runs": 100}),
}

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Claims</title>
<meta name="viewport" content="width=device-width">
<style>
body { font-family: sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
td, th { padding: .25em .7em; border-bottom: 1px solid #ddd }
img { max-width: 100% }
hr { margin: 2em 0 }
</style>"""


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Displayed):
    """The reports of `verify`, shown as one table. Iterate over it, or index it by a claim's name.

    `to_html` gives every report and chart as one page.

    Attributes
    ----------
    reports : tuple of Report
    ok : bool
        True if every claim is verified.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.verify("Lemma 1", quick=True)["Lemma 1"].verdict
    'verified'
    """

    reports: tuple[Report, ...]

    @property
    def ok(self) -> bool:
        return all(self.reports)

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    def __getitem__(self, claim: str) -> Report:
        reports = {_bare(report.claim): report for report in self.reports}
        return reports[_bare(claim)] if _bare(claim) in reports else reports[_bare(named(claim))]

    def to_html(self) -> str:
        """One page with the table, and every report with its chart. It needs no other file and no network."""
        parts = "<hr>".join(part._repr_html_() for part in (self, *self.reports))
        return f"{_HEAD}<body>{parts}</body></html>"

    def _blocks(self) -> list[str | Table]:
        header = ["claim", "verdict", "controls broken", "tightest test", "measured", "bound"]
        title = f"{sum(report.ok for report in self)} of {len(self)} claims verified"
        return [
            title,
            Table(header, [_row(report) for report in self], limit=len(self)),
            *(f"{r.claim}: {r.reason}" for r in self if not r.ok),
        ]


def verify(
    *claims: str | Callable[..., Report],
    quick: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Summary:
    """Check claims, the appendix's or your own, on generated data. This is ``dre-cvx verify``.

    Parameters
    ----------
    *claims : str or a function made by `claim`
        Names such as "Lemma 2", or those of the functions, such as "lemma_2". The default is all the built-in ones.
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
    checks = dict(map(resolved, claims)).items() if claims else CHECKS.values()
    reports = []
    for check, full in with_progress(checks, "claims", show=progress):
        options = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
        taken = {name: value for name, value in options.items() if name in signature(check).parameters}
        try:
            reports.append(check(**taken, **({} if quick else full)))
        except Exception as error:
            stated = vars(check)["claim"]
            reports.append(Report(stated.name, stated.statement, (), _error=described(error)))
    return Summary(tuple(reports))


def resolved(claim: Any) -> tuple[Callable[..., Report], dict[str, int]]:
    """A claim's function and its full sizes, from that function or a built-in one's name."""
    if isinstance(getattr(claim, "claim", None), Claim):
        return claim, dict(CHECKS.values()).get(claim, {})
    if callable(claim):
        raise TypeError(
            f"{getattr(claim, '__name__', claim)} is not a claim; decorate it with @dre.claims.claim(name)."
        )
    return CHECKS[named(claim)]


def named(claim: str) -> str:
    """A claim's own name, from that or its function's, in any case and with any punctuation."""
    for name, (check, _) in CHECKS.items():
        if isinstance(claim, str) and _bare(claim) in (_bare(name), _bare(check.__name__)):
            return name
    raise ValueError(f"There is no claim {claim!r}. The claims are {', '.join(map(repr, CHECKS))}.")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _row(report: Report) -> Sequence[str]:
    if not report.tests:
        return [report.claim, report.verdict, "", "", "", ""]
    test, broken = tightest(report.tests), sum(control.breaks for control in report.controls)
    return [report.claim, report.verdict, f"{broken} of {len(report.controls)}", *test.cells]
