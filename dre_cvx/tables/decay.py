"""Sample weights that fade away from the bulk: the idea of Nagumo and Fujisawa (ICML 2024)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils import Array, Indices, Mask
from .._utils.quantiles import SD_PER_MAD
from ..features import standard_units
from ..storage import Stored

_FADED = 25  # an exponent past which ω is exactly 0, as exp(δ·x) may be huge out there


@dataclass(frozen=True, eq=False)
class Decay(Stored):
    """ω(x) = exp(−‖(x − median)/MAD‖₄⁴ / 50d) in d `columns`. It multiplies p and q alike, so the true δ stays."""

    columns: Indices
    median: Array
    mad: Array
    expanded = False  # as a region, it is one of the encoded columns

    @classmethod
    def of(cls, P: Array, Q: Array, a: Array, b: Array, columns: Indices) -> Self:
        median, spread = standard_units(np.vstack([P[:, columns], Q[:, columns]]), np.concatenate([a, b]) / 2)
        return cls(columns, median, spread / SD_PER_MAD)

    def weights(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            distances = np.sum(((rows[:, self.columns] - self.median) / self.mad) ** 4, axis=1)
        exponents = distances / (50 * max(len(self.columns), 1))
        return np.where(exponents < _FADED, np.exp(-exponents), 0)

    def holds(self, rows: Array) -> Mask:
        """Whether each row has faded away."""
        return self.weights(rows) == 0

    def farthest(self, rows: Array) -> Indices:
        return self.columns[np.abs((rows[:, self.columns] - self.median) / self.mad).argmax(axis=1)]
