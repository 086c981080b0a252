"""Timing and printing that the benchmarks share."""

import os
import platform
import time
from importlib.metadata import version

import numpy as np


def seconds(*calls, budget=3.0, least=3):
    """Each call's median time. The calls take turns, so that a change in load hits them all.

    One that takes over half a minute runs once.
    """
    times = [[] for _ in calls]
    for _ in range(least):
        for call, record in zip(calls, times, strict=True):
            spent = np.inf if record and record[0] > 30 else 0.0
            while spent < budget / least / len(calls):
                start = time.perf_counter()
                call()
                record.append(time.perf_counter() - start)
                spent += record[-1]
    return [float(np.median(record)) for record in times]


def show(value):
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def machine():
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "cvxpy", "scikit-learn"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}\n")
