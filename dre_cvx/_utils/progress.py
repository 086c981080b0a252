"""A progress bar that leaves nothing behind."""

import sys
from collections.abc import Iterable
from functools import cache
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")


def with_progress(items: Iterable[T], label: str, total: int | None = None, show: bool = True) -> Iterable[T]:
    """Iterate with a bar that appears once the work has taken two seconds."""
    in_jupyter = type(sys.stdout).__module__.startswith("ipykernel")  # which paints stderr red
    stream = sys.stdout if in_jupyter else sys.stderr
    if not show or stream is None:
        return items
    return _bar()(items, desc=label, total=total, delay=2, leave=False, file=stream)


@cache
def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # no thread that outlives it
        _lock = RLock()  # tqdm's own is a multiprocessing lock, which fixes the process's start method

    return Bar
