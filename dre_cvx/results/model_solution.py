"""What `solve_model` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Table, listing
from ..kkt import NOT_THE_ORACLE, ModelCheck
from ..methods import Attempt


@dataclass(frozen=True, repr=False, eq=False)
class ModelSolution(Frozen, Displayed):
    """The optimum of a cvxpy model, as copies that a later solve does not change.

    Attributes
    ----------
    value : float
    variables : dict
        Each variable's value, by name.
    multipliers : dict
        Each constraint's multiplier, by name: what a unit more of it would cost.
    delta : ndarray
        The variable "delta" or, in a dual, the multiplier of "moments"; if you replaced that, the δ that it implies.
    check : ModelCheck
    attempts : tuple of Attempt
    """

    value: float
    variables: dict[str, Array]
    multipliers: dict[str, Any]
    check: ModelCheck
    attempts: tuple[Attempt, ...]
    _factor: float  # the multiplier of "moments" over δ; 0 if it is no multiple of δ

    @property
    def delta(self) -> Array:
        if "delta" in self.variables:
            return self.variables["delta"]
        if not (self._factor and "moments" in self.multipliers):
            raise AttributeError(
                "This model has neither a variable 'delta' nor a constraint 'moments' whose multiplier is sure to be "
                "δ. See its multipliers, but mind that an equality's changes sign with the order of its sides."
            )
        return self.multipliers["moments"] / self._factor

    def _blocks(self) -> list[str | Table]:
        variables = [[name, _first_few(value)] for name, value in self.variables.items()]
        worst = {name: max(residuals.values()) for name, residuals in self.check.constraints.items()}
        constraints = [
            [name, _first_few(value), f"{worst.get(name, np.nan):.0e}"]
            for name, value in self.multipliers.items()
        ]
        return [
            f"Value {self.value:.8g}: {self.check.verdict}",
            Table(["variable", "value"], variables),
            Table(["constraint", "multiplier", "residual"], constraints),
            NOT_THE_ORACLE,
        ]


def _first_few(values: Any) -> str:
    parts = values if isinstance(values, list) else [values]
    return listing([f"{value:z.4f}" for part in parts for value in np.ravel(part)], 4)
