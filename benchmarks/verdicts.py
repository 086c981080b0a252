"""The table that each attempt to fool the workbench ends in."""

from collections import Counter

from joblib import Parallel, delayed
from tqdm import tqdm

from .timing import header, row

VERDICTS = RIGHT, UNDECIDED, UNJUDGED, FALSE = "right", "undecided", "the judge failed", "false"


def report(trial, start, stop):
    """Run `trial`, which gives a case's two labels and its verdict, and count the verdicts under each label."""
    calls = (delayed(trial)(index) for index in range(start, stop))
    results = list(tqdm(Parallel(-1, return_as="generator")(calls), total=stop - start, mininterval=10))
    header("cases", "number", *VERDICTS)
    for label in ["all", *(name for k in (0, 1) for name in sorted({r[k] for r in results} - {None}))]:
        counts = Counter(verdict for *labels, verdict in results if label in ("all", *labels))
        row(label, counts.total(), *(counts[verdict] for verdict in VERDICTS))
    for verdict in VERDICTS[1:]:
        cases = [start + k for k, result in enumerate(results) if result[2] == verdict]
        print(f"{verdict}: {len(cases) / len(results):.2%}", cases[:100])
