"""The table that each attempt to fool the workbench ends in."""

from collections import Counter

from joblib import Parallel, delayed
from tqdm import tqdm

from .timing import header, row

VERDICTS = RIGHT, UNDECIDED, UNJUDGED, FALSE = "right", "undecided", "the judge failed", "false"
_BATCH = 500


def report(trials, start, stop):
    """`trials` gives two labels and a verdict for each case in a range. Count the verdicts under each label."""
    calls = [delayed(trials)(range(k, min(k + _BATCH, stop))) for k in range(start, stop, _BATCH)]
    batches = tqdm(Parallel(-1, return_as="generator")(calls), total=len(calls))
    results = [result for batch in batches for result in batch]
    header("cases", "number", *VERDICTS)
    for label in ["all", *(name for k in (0, 1) for name in sorted({r[k] for r in results} - {None}))]:
        counts = Counter(verdict for *labels, verdict in results if label in ("all", *labels))
        row(label, counts.total(), *(counts[verdict] for verdict in VERDICTS))
    for verdict in VERDICTS[1:]:
        cases = [start + k for k, result in enumerate(results) if result[2] == verdict]
        print(f"{verdict}: {len(cases) / len(results):.2%}", cases[:100])
