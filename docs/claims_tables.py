"""Rewrite the tables of docs/claims.md from one full run: ``python -m docs.claims_tables``."""

import re
from pathlib import Path

from dre_cvx._utils import Table
from dre_cvx.claims import Report, Summary, theorem_1, verify
from dre_cvx.claims.report import CASES, tightest
from dre_cvx.claims.suite import CHECKS, STEPS

PAGE = Path(__file__).with_name("claims.md")


COLUMNS = ["verdict", "controls broken", "tightest test", "measured", "bound", "measured/bound"]


def outcome(report: Report) -> list[str]:
    test, broken = tightest(report.tests), sum(control.breaks for control in report.controls)
    return [report.verdict, f"{broken} of {len(report.controls)}", *test.cells, f"{test.tightness:.2g}"]


def tables(summary: Summary) -> dict[str, Table]:
    steps = [[k, CHECKS[name][0].__name__, *outcome(summary[name].step(k))] for k, name in STEPS.items()]
    results, measured = [], []
    for report in summary:
        sizes = ", ".join(f"{name} = {size:,}" for name, size in CHECKS[report.claim][1].items())
        results.append([report.claim, sizes, *outcome(report)])
        measured += [[report.claim, k, f"{v:.3g}"] for k, v in report.measurements.items() if k != CASES]
    narrow, wide = summary["Theorem 1"], theorem_1(n=700, d=800)
    bounds = [report.plot().lines[0].get_xdata() for report in (narrow, wide)]
    names = ["the error ‖e‖", *(f"+ {test.quantity}" for test in narrow.tests[-6:-1])]
    chain = [[name, f"{a:.3g}", f"{b:.3g}"] for name, a, b in zip(names, *bounds, strict=True)]
    chain.append(
        ["the sharpest bound of the same argument", *(f"{r.tests[-1].bound:.3g}" for r in (narrow, wide))]
    )
    return {
        "map": Table(["step", "function", *COLUMNS], steps),
        "results": Table(["claim", "sizes", *COLUMNS], results),
        "chain": Table(["the bound on ‖e‖, once the proof puts", "d < n", "d > n"], chain),
        "measured": Table(["claim", "quantity", "value"], measured),
    }


def markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return "".join(
        "| " + " | ".join(re.sub(r"([|*])", r"\\\1", cell) for cell in row) + " |\n" for row in rows
    )


if __name__ == "__main__":
    text = PAGE.read_text(encoding="utf-8")
    for name, table in tables(verify(n_jobs=-1)).items():
        start, end = f"<!-- {name} -->\n\n", f"\n<!-- end of {name} -->"
        text = text[: text.index(start) + len(start)] + markdown(table) + text[text.index(end) :]
    PAGE.write_text(text, encoding="utf-8")
