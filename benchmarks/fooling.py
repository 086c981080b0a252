"""Try to fool the oracle or the workbench.

python -m benchmarks.fooling [sparse | edits | claims | pickles] [FIRST LAST]
"""

import sys
from collections import Counter
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from tests.kkt.hostile import TRAITS
from tests.kkt.trials import FAULTS, sparse_trial, trial

from . import fooled_claims, fooled_edits, fooled_pickles, verdicts
from .timing import header, machine, row


def main(first=0, last=100_000, trial=trial):
    machine()
    calls = (delayed(trial)(index, offer=index % 4 == 0) for index in range(first, last))
    report(list(tqdm(Parallel(-1, return_as="generator")(calls), total=last - first, mininterval=10)), first)


def report(results, first):
    outcomes = ("certified", "no bound", "unbounded", "undecided")
    header(
        "problems", "number", "certified", "of those, with no bound", "no maximiser", "undecided", "faults"
    )
    named = sorted(
        {label for labels, _, _ in results for label in labels} - {trait.__name__ for trait in TRAITS}
    )
    for label in ["all", *named, *(trait.__name__ for trait in TRAITS)]:
        chosen = [events for labels, events, _ in results if label == "all" or label in labels]
        counts = Counter(event for events in chosen for event in events)
        row(
            label.replace("_", " "),
            len(chosen),
            *(counts[name] for name in outcomes),
            sum(counts[name] for name in FAULTS),
        )
    print(dict(Counter(event for _, events, _ in results for event in events)))
    print(f"median log_ratio_error: {np.nanmedian([bound for _, _, bound in results]):.1e}")
    for name in (*FAULTS, "undecided"):
        print(name, [first + k for k, (_, events, _) in enumerate(results) if name in events][:100])


PARTS = {
    "sparse": partial(main, trial=sparse_trial),
    "edits": partial(verdicts.report, fooled_edits.trials),
    "claims": fooled_claims.report,
    "pickles": partial(verdicts.report, fooled_pickles.trials),
}

if __name__ == "__main__":
    cases = [int(word) for word in sys.argv[1:] if word not in PARTS]
    if part := next((PARTS[word] for word in sys.argv if word in PARTS), None):
        part(*cases or (100_000, 105_000))  # lower numbers served to develop the checks
    else:
        main(*cases)
