"""Solutions along a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Mask, Table, counted
from .solution import Solution

SYMBOLS = {"nu": "ν", "lam": "λ", "t0": "t0", "nu_p": "ν_p", "nu_q": "ν_q", "t0_p": "t0_p", "t0_q": "t0_q"}


def _stacked(name: str, fill: Any, sample: int | None = None) -> Any:
    """A path's attribute: each solution's own, or `fill` where there is none; for every row, if of a `sample`."""

    def stack(path: Any) -> Any:
        values = [None if solution is None else getattr(solution, name) for solution in path]
        shape = () if sample is None else path.rows[sample]
        return np.array([np.full(shape, fill) if value is None else value for value in values])

    return property(stack)


def _across(name: str) -> Any:
    """A grid's attribute: each path's own."""
    return property(lambda grid: np.array([getattr(path, name) for path in grid.paths]))


@dataclass(frozen=True, repr=False, eq=False)
class Path(Frozen, Displayed, Sequence[Solution | None]):
    """The result of `path`: a sequence with a `Solution` for each value, or None where there is none.

    Attributes
    ----------
    parameter : {"nu", "lam", "t0", "nu_p", "nu_q", "t0_p", "t0_q"}
    values : ndarray of shape (points,)
    solutions : tuple of Solution or None
    delta : ndarray of shape (points, d)
        NaN where there is no maximiser.
    objective, threshold, threshold_q : ndarray of shape (points,)
    weights, weights_q : ndarray of shape (points, rows)
        Likewise. So is `threshold_q` where there is no side q.
    trimmed, trimmed_q : ndarray of bool, shape (points, rows)
        False where there is no maximiser.
    unbounded, failed : ndarray of bool
        Where there is no maximiser, and where no answer could be certified. The arrays treat both alike.
    feature_names : tuple of str
    """

    parameter: str
    values: Array
    solutions: tuple[Solution | None, ...]
    feature_names: tuple[str, ...]
    rows: tuple[int, int]  # of each sample
    failed: Mask

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: Any) -> Any:
        return self.solutions[index]

    @property
    def unbounded(self) -> Mask:
        return np.array([solution is None for solution in self]) & ~self.failed

    @property
    def delta(self) -> Array:
        return np.array([np.full(len(self.feature_names), np.nan) if s is None else s.delta for s in self])

    objective = _stacked("objective", np.nan)
    threshold = _stacked("threshold", np.nan)
    threshold_q = _stacked("threshold_q", np.nan)
    weights = _stacked("weights", np.nan, sample=0)
    weights_q = _stacked("weights_q", np.nan, sample=1)
    trimmed = _stacked("trimmed", False, sample=0)
    trimmed_q = _stacked("trimmed_q", False, sample=1)

    def _blocks(self) -> list[str | Table]:
        symbol = SYMBOLS[self.parameter]
        rows = [
            [value, "not certified" if failed else "no maximiser", "", ""]
            if s is None
            else [value, s.objective, np.count_nonzero(s.delta), s.trimmed.sum() + s.trimmed_q.sum()]
            for value, s, failed in zip(self.values, self, self.failed, strict=True)
        ]
        proved = sum(s is not None and s.certificate.ok for s in self)
        return [
            f"Path over {counted(len(self), 'value')} of {symbol}: {proved} certified, "
            f"{self.unbounded.sum()} with no maximiser, {self.failed.sum()} failed",
            Table([symbol, "objective", "non-zero δ", "trimmed rows"], rows),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Grid(Frozen, Displayed):
    """The result of `grid`: a `Path` over λ for each share or threshold.

    Attributes
    ----------
    parameter : {"nu", "t0"}
    values, lam : ndarray
        That parameter's values, which index the rows of every array below, and λ's, which index the columns.
    paths : tuple of Path
    delta : ndarray of shape (values, λs, d)
    objective : ndarray
    zero, unbounded, failed : ndarray of bool
        Where δ = 0, where there is no maximiser, and where no answer could be certified.
    """

    parameter: str
    values: Array
    paths: tuple[Path, ...]

    @property
    def lam(self) -> Array:
        return self.paths[0].values

    delta = _across("delta")
    objective = _across("objective")
    unbounded = _across("unbounded")
    failed = _across("failed")

    @property
    def zero(self) -> Mask:
        return np.all(self.delta == 0, axis=2)

    def _blocks(self) -> list[str | Table]:
        symbol, zero, unbounded = SYMBOLS[self.parameter], self.zero, self.unbounded
        rows = [
            [value, min(self.lam[flat], default=""), max(self.lam[none], default="")]
            for value, flat, none in zip(self.values, zero, unbounded, strict=True)
        ]
        return [
            f"Grid of {len(self.values)} × {len(self.lam)} values of {symbol} and λ: δ = 0 at {zero.sum()} of them, "
            f"no maximiser at {unbounded.sum()}, and no certificate at {self.failed.sum()}",
            Table([symbol, "δ = 0 from λ", "no maximiser up to λ"], rows),
        ]
