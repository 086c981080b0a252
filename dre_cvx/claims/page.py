"""The reports as one HTML page. A claim that is not verified is marked by a sign, a frame and an open report."""

from collections.abc import Sequence
from html import escape

from .._utils import Table
from .report import Report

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


def page(title: str, run: str, reports: Sequence[Report], steps: Table) -> str:
    index, sections = "", ""
    for k, report in enumerate(reports):
        heading = f"{'✓' if report else '✗'} {escape(report.claim)}: {report.verdict}"
        marked, opened = ("", "") if report else (' class="amiss"', " open")
        index += f'<li{marked}><a href="#claim-{k}">{heading}</a></li>'
        sections += (
            f'<section id="claim-{k}"{marked}><h2>{heading}</h2><p>{escape(report.statement)}</p>'
            f"<details{opened}><summary>Tests, controls and charts</summary>{report._repr_html_()}</details></section>"
        )
    if steps.rows:
        index += '<li><a href="#steps">The appendix, step by step</a></li>'
        sections += f'<section id="steps"><h2>The appendix, step by step</h2>{steps.html()}</section>'
    top = f"<h1>{escape(title)}</h1><p><code>{escape(run)}</code></p><nav><ul>{index}</ul></nav>"
    return f"{_HEAD}<body>{top}{sections}</body></html>"
