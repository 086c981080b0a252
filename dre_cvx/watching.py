"""How a claim sees the fits that a user's function makes. No argument can carry that, so it is a context variable.

This is the package's only hidden state. It is set only while a claim runs, and only in that thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Watcher:
    """Is handed each fit and each of the package's warnings. This one changes no fit, and shows no warning."""

    def fit_to_use(self, fit: Any) -> Any:
        return fit

    def shows(self, category: type[Warning]) -> bool:
        return False


_current: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Any outer watcher sees nothing meanwhile."""
    token = _current.set(watcher)
    try:
        yield
    finally:
        _current.reset(token)


def watched(fit: Any) -> Any:
    """Every fit, certified or not, passes through this once before it is used."""
    watcher = _current.get()
    return fit if watcher is None else watcher.fit_to_use(fit)


def is_shown(category: type[Warning]) -> bool:
    watcher = _current.get()
    return watcher is None or watcher.shows(category)
