"""The columns that margins are about, made from a survey's: crossed levels, squared deviations and quantile bins."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..libraries import pd
from ..storage import Stored
from .encoding import Layout
from .frames import read_column
from .levels import MISSING

CROSS = " & "


@dataclass(frozen=True)
class Derived(Stored):
    """One column. Its `setting` is the margin's labels for each of the `sources`, the mean, or the bins' ends."""

    name: str
    sources: tuple[str, ...]
    kind: Literal["levels", "mean", "variance", "quantiles"]
    setting: Any = None

    def of(self, table: Any, columns: tuple[str, ...], name: str) -> Any:
        are_levels, places = self.kind == "levels", map(columns.index, self.sources)
        read = [read_column(table, j, name, as_labels=are_levels) for j in places]
        if are_levels:
            parts = [column.spelt(known) for column, known in zip(read, self.setting, strict=True)]
            crossed = sum((CROSS + part for part in parts[1:]), parts[0])
            for part, known in zip(parts, self.setting, strict=True):
                crossed = np.where((part == MISSING) & (MISSING not in known), MISSING, crossed)
            return pd.Series(crossed, dtype=object).mask(crossed == MISSING).astype("category")
        if (column := read[0]).kind not in ("numbers", "nothing"):
            raise ValueError(f"The margin of {self.name!r} is a mean or such, but it holds {column.kind}.")
        if self.kind == "quantiles":
            bins = np.where(column.missing, -1, np.searchsorted(self.setting, column.values))
            return pd.Categorical.from_codes(bins, self.bins)
        return column.values if self.kind == "mean" else (column.values - self.setting) ** 2

    @property
    def bins(self) -> list[str]:
        return [*(f"up to {end:.15g}" for end in self.setting), f"over {self.setting[-1]:.15g}"]


@dataclass(frozen=True)
class Derivation(Stored):
    """It stands where a user's own features would."""

    layout: Layout
    columns: tuple[Derived, ...]
    cross_fitted = False

    def __call__(self, X: Any, name: str = "X") -> dict[str, Any]:
        table = self.layout.align(X)
        return {each.name: each.of(table, self.layout.columns, name) for each in self.columns}
