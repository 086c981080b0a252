"""A problem as the oracle reads it: data alone, so that no method of the problem has a say in the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from .._utils import Array, Indices, Mask, SparseRows, rows_of
from ..objective import Sample
from ..penalties import MOST_VARIABLES, ConicForm, split
from ..problems import Problem
from .scores import Side

# A subclass with one of these maximises something other than its sides less its penalty.
_REDEFINING = ("objective", "program")


@dataclass(frozen=True)
class Statement:
    """The sides, without their weightless rows, less Σ l1|δ| + Σ l2 δ² and any `custom` terms in cvxpy.

    In each of the `blocks`, the L1 terms join in one norm, ‖l1 ∘ δ‖₂.
    """

    sides: list[Side]
    masses: list[Array]  # of all the rows of each side
    l1: Array
    l2: Array
    blocks: tuple[Indices, ...]
    custom: ConicForm | None
    spread: Array
    shifted: Mask  # the columns from which an origin was taken, which may have rounded a far row
    names: tuple[str, ...]
    unknown: str | None  # what the oracle does not know of this problem's mathematics

    @property
    def is_sparse(self) -> bool:
        return any(isinstance(X, SparseRows) for X in (self.sides[0].rows, self.sides[0].reference.rows))

    def densely(self) -> "Statement":
        sides = [side.mapped(np.asarray) for side in self.sides]
        return replace(self, sides=sides)

    def lengths(self, values: Array) -> Array:
        """For each column, the length of `values` in its block, or their size if it is in none."""
        lengths = np.abs(values)
        for block in self.blocks:
            lengths[block] = np.hypot.reduce(values[block])
        return lengths

    def lasso_slope(self, delta: Array) -> Array:
        """The gradient of the L1 terms, and 0 at their kinks. Its product with δ is their value."""
        slope = self.l1 * np.sign(delta)
        for block in self.blocks:
            y = self.l1[block] * delta[block]
            slope[block] = self.l1[block] * (y / (np.hypot.reduce(y) or 1))
        return slope


def statement_of(problem: Problem) -> Statement:
    p, q = (
        Sample(rows, masses) if masses.min() > 0 else Sample(rows_of(rows, masses > 0), masses[masses > 0])
        for rows, masses in [(problem.P, problem.a), (problem.Q, problem.b)]
    )
    sides = [
        Side(*samples, nu if t0 is None else None, t0)
        for samples, (nu, t0) in zip([(p, q, 1), (q, p, -1)], problem.rules, strict=False)
    ]
    built_in, custom = split(problem.program.R, len(problem.spread))
    kind, unknown = type(problem), None
    for name in _REDEFINING:
        if getattr(kind, name, None) is not getattr(Problem, name, None):
            unknown = (
                f"the objective, as {kind.__name__} redefines {name}; change its rules or its penalty instead"
            )
    masses = [problem.a, problem.b][: len(sides)]
    form = None if custom is None else custom.form
    if custom is not None and form is None:
        unknown = f"the custom terms, whose conic form has over {MOST_VARIABLES} variables"
    return Statement(
        sides,
        masses,
        built_in.l1,
        built_in.l2,
        built_in.blocks,
        form,
        problem.spread,
        problem.origin != 0,
        problem.feature_names,
        unknown,
    )
