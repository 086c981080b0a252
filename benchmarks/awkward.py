"""Small awkward problems through every entry point and feature map: python -m benchmarks.awkward [COUNT]"""

import sys
from collections import Counter

from joblib import Parallel, delayed

from tests.solving.awkward import MAPS, OUTCOMES, study

from .timing import header, machine, row


def main(count=2100):
    machine()
    results = Parallel(-1)(delayed(study)(seed) for seed in range(count))
    header("features", *OUTCOMES, "changed by a restatement")
    for name in MAPS:
        own = [result for result in results if result[0] == name]
        ends = sum((result[1] for result in own), Counter())
        row(name, *(ends[each] for each in OUTCOMES), sum(bool(result[2]) for result in own))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
