"""How often each quick check is verified over seeds: ``python -m benchmarks.claim_seeds [CLAIM ...]``."""

import argparse

from dre_cvx._utils import Table, with_progress
from dre_cvx.claims import Report, verify
from dre_cvx.claims.suite import STEPS


def row(reports: tuple[Report, ...]) -> list[str]:
    """The counts, and how near any test came to failing and any control to holding."""
    tests = [test.tightness for report in reports for test in report.tests]
    controls = [control for report in reports for control in report.controls]
    weakest = min(max(test.tightness for test in control.tests) for control in controls)
    others = "; ".join(f"{seed}: {report.reason}" for seed, report in enumerate(reports) if not report.ok)
    counts = [
        f"{sum(map(bool, reports))}/{len(reports)}",
        f"{sum(c.breaks for c in controls)}/{len(controls)}",
    ]
    return [reports[0].claim, *counts, f"{max(tests):.3g}", f"{weakest:.2g}", others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="*", metavar="CLAIM")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--n-jobs", type=int, default=-1)
    arguments = parser.parse_args()
    summaries = [
        verify(*arguments.claims, quick=True, seed=seed, n_jobs=arguments.n_jobs, progress=False)
        for seed in with_progress(range(arguments.seeds), "seeds")
    ]
    header = ["claim", "verified", "controls broken", "tightest test", "weakest control", "other verdicts"]
    rows = [row(reports) for reports in zip(*summaries, strict=True)]
    print(Table(header, rows, limit=len(rows)).text())
    reports = [report for summary in summaries for report in summary]
    steps = [report.step(k).ok for report in reports for k, name in STEPS.items() if name == report.claim]
    print(f"{sum(steps)} of {len(steps)} numbered steps verified")


if __name__ == "__main__":
    main()
