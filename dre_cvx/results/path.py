"""Solutions along a grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._utils import Array, Displayed, Frozen, Mask, Table
from .solution import Solution

SYMBOLS = {"nu": "ν", "lam": "λ", "t0": "t0", "nu_p": "ν_p", "nu_q": "ν_q"}


@dataclass(frozen=True, repr=False, eq=False)
class Path(Frozen, Displayed):
    """The result of `path`: a sequence with a `Solution` for each value, or None where there is no maximiser.

    Attributes
    ----------
    parameter : {"nu", "lam", "t0", "nu_p", "nu_q"}
    values : ndarray of shape (points,)
    solutions : tuple of Solution or None
    delta : ndarray of shape (points, d)
        NaN where there is no maximiser.
    objective : ndarray of shape (points,)
        Likewise.
    unbounded : ndarray of bool
    feature_names : tuple of str
    """

    parameter: str
    values: Array
    solutions: tuple[Solution | None, ...]
    feature_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.solutions)

    def __iter__(self) -> Iterator[Solution | None]:
        return iter(self.solutions)

    def __getitem__(self, index: int) -> Solution | None:
        return self.solutions[index]

    @property
    def unbounded(self) -> Mask:
        return np.array([solution is None for solution in self])

    @property
    def delta(self) -> Array:
        return np.array([np.full(len(self.feature_names), np.nan) if s is None else s.delta for s in self])

    @property
    def objective(self) -> Array:
        return np.array([np.nan if solution is None else solution.objective for solution in self])

    def _blocks(self) -> list[str | Table]:
        symbol = SYMBOLS[self.parameter]
        rows = [
            [value, "no maximiser", "", ""]
            if s is None
            else [value, s.objective, np.count_nonzero(s.delta), s.trimmed.sum() + s.trimmed_q.sum()]
            for value, s in zip(self.values, self, strict=True)
        ]
        proved = sum(s is not None and s.certificate.ok for s in self)
        return [
            f"Path over {len(self)} values of {symbol}: {proved} certified, {self.unbounded.sum()} with no maximiser",
            Table([symbol, "objective", "non-zero δ", "trimmed rows"], rows),
        ]
