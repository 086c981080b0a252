"""Small fits against an earlier commit, in processes that take turns: python -m benchmarks.release [COMMIT]"""

import io
import subprocess
import sys
import tarfile
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from .timing import header, machine, row, seconds, show

ROOT = Path(__file__).parents[1]


def work():
    """Each call, and how many fits it makes. The samples have 10% outliers, 4 sd out."""
    import dre_cvx as dre

    def samples(n, d, seed):
        P, Q = np.random.default_rng(seed).normal(size=(2, n, d))
        P[: n // 10] += 4 / np.sqrt(d)
        return P + 0.75 / np.sqrt(d), Q

    def fits(n, d, *nu):
        drawn = [samples(n, d, seed) for seed in range(8)]
        return lambda: [dre.fit(P, Q, *nu) for P, Q in drawn], len(drawn)

    network, lasso = dre.datasets.markov_network(30), dre.L1(0.7 * np.log(30) / np.sqrt(500))
    return {
        **{f"{n}×{d}": fits(n, d, 0.9) for n, d in [(60, 3), (4000, 2), (4000, 15)]},
        "a Markov network of 30 nodes, L1": (
            partial(dre.fit, network.X_p, network.X_q, network.nu, lasso, features="pairwise"),
            1,
        ),
        "the default call at 4000×15": fits(4000, 15),
        "200 resamples of 400×4": (partial(dre.bootstrap, dre.fit(*samples(400, 4, 0), 0.9), 200), 1),
    }


def serve():
    """Make the call that each line of the input names, and say when it is done."""
    warnings.simplefilter("ignore")
    calls = work()
    for name in sys.stdin:
        calls[name.strip()][0]()
        print(flush=True)


def ask(process, name):
    print(name, file=process.stdin, flush=True)
    process.stdout.readline()


def main(commit="fb0abfe"):
    machine()
    archive = subprocess.run(["git", "archive", commit, "dre_cvx"], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as earlier, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(earlier, filter="data")
        code = "import sys; sys.path.insert(0, sys.argv[1]); from benchmarks.release import serve; serve()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8", "cwd": ROOT}
        processes = [
            subprocess.Popen([sys.executable, "-c", code, each], **pipes) for each in (ROOT, earlier)
        ]
        header("work, with its certificates", "now", commit, "speed-up")
        for name, (_, count) in work().items():
            now, then = seconds(*(partial(ask, process, name) for process in processes), least=5)
            row(name, show(now / count), show(then / count), f"{then / now:.1f}×")
        for process in processes:
            process.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
