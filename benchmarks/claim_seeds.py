"""How often each quick check is verified over seeds: ``python -m benchmarks.claim_seeds [CLAIM ...]``."""

import argparse

from dre_cvx._utils import Table, with_progress
from dre_cvx.claims import Report, verify


def row(reports: tuple[Report, ...]) -> list[str]:
    """The count, and how near any test came to failing and any control to holding."""
    tests = [test.tightness for report in reports for test in report.tests]
    controls = [max(test.tightness for test in c.tests) for report in reports for c in report.controls]
    others = ", ".join(f"{seed}: {report.verdict}" for seed, report in enumerate(reports) if not report.ok)
    count = f"{sum(report.ok for report in reports)}/{len(reports)}"
    return [reports[0].claim, count, f"{max(tests):.2g}", f"{min(controls):.2g}", others]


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
    header = ["claim", "verified", "tests: largest measured/bound", "controls: least", "other verdicts"]
    print(Table(header, [row(reports) for reports in zip(*summaries, strict=True)]).text())


if __name__ == "__main__":
    main()
