"""The record of how an answer was reached."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Table, counted
from ..storage import Stored


@dataclass(frozen=True, eq=False)
class Round(Frozen):
    """One round of an iterative method.

    Attributes
    ----------
    delta : ndarray
    lower : float
        The objective at `delta`, which bounds the optimum from below.
    upper : float
        The value of the round's δ-step, which bounds it from above; infinite if there is none.
    weights, weights_q : ndarray or None
        The weights of the δ-step, for side p and any side q. Only the alternation loops record them.
    contested : int
        How many rows' weights the δ-step was free to move.
    """

    delta: Array
    lower: float
    upper: float = np.inf
    weights: Array | None = None
    contested: int = 0
    weights_q: Array | None = None


def _stacked(name: str) -> Any:
    return property(lambda history: np.array([getattr(each, name) for each in history]))


@dataclass(frozen=True, repr=False, eq=False)
class History(Stored, Displayed, Sequence[Round]):
    """The rounds of a solve, as a sequence. A single conic solve has one.

    Attributes
    ----------
    delta, lower, upper : ndarray
        The rounds' values, stacked.
    cycle : int or None
        The length of the cycle that the plain alternation loop fell into, if it did.
    """

    rounds: tuple[Round, ...]
    cycle: int | None = None

    def __len__(self) -> int:
        return len(self.rounds)

    def __getitem__(self, index: Any) -> Any:
        return self.rounds[index]

    delta, lower, upper = _stacked("delta"), _stacked("lower"), _stacked("upper")

    def _blocks(self) -> list[str | Table]:
        rows = [
            [k, f"{r.lower:.8g}", f"{r.upper:.8g}", f"{r.upper - r.lower:.1e}", r.contested]
            for k, r in enumerate(self.rounds, start=1)
        ]
        ending = f", ending in a cycle of length {self.cycle}" if self.cycle else ""
        header = ["round", "lower bound", "upper bound", "difference", "contested rows"]
        return [f"History of {counted(len(self), 'round')}{ending}", Table(header, rows)]


@dataclass(frozen=True)
class Attempt(Stored):
    """One try at an answer, and what became of it.

    Attributes
    ----------
    method : str
    solver : str or None
        The cvxpy solver.
    settings : str
        Its options.
    status : str
        What the solver said.
    verdict : str
        What the oracle said.
    """

    method: str
    solver: str | None
    settings: str
    status: str
    verdict: str

    def __str__(self) -> str:
        used = f" with {self.solver} ({self.settings})" if self.solver else ""
        return f"{self.method}{used}: {self.status}; {self.verdict}"
