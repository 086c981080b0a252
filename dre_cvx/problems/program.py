"""A problem's mathematics, without its names: what the methods solve and transform."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils import (
    FEWER_FEATURES,
    Array,
    SparseRows,
    as_vector,
    column_variances,
    require_working_room,
    rows_of,
)
from ..penalties import Penalty
from .sides import Rule, Scores, Side

_SOLVED = 1e-3  # relative: how far a first-order solver's weights may be off


@dataclass(frozen=True, eq=False)
class Program:
    """Maximise the sum of the sides' terms, less R(δ).

    The first of `rules` makes side p, and a second makes side q. `spread` is each column's typical size.
    """

    P: Array
    Q: Array
    a: Array
    b: Array
    rules: tuple[Rule, ...]
    R: Penalty
    spread: Array
    limit: float = np.inf  # bytes, for a method's working memory

    def __post_init__(self) -> None:
        d = len(self.spread)
        if (self.P.shape, self.Q.shape) != ((len(self.a), d), (len(self.b), d)):
            raise ValueError("The rows, their masses and the columns' spreads differ in size.")
        shares_valid = all(0 < nu <= 1 if t0 is None else nu == 1 for nu, t0 in self.rules)
        if not (shares_valid and len(self.rules) in (1, 2)):
            raise ValueError(
                f"A problem has one or two rules, each a share in (0, 1] or a t0, not {self.rules}."
            )

    @cached_property
    def sides(self) -> tuple[Side, ...]:
        samples = [(self.P, self.a, self.Q, self.b, +1), (self.Q, self.b, self.P, self.a, -1)]
        return tuple(Side(*sample, *rule) for sample, rule in zip(samples, self.rules, strict=False))

    @property
    def share(self) -> float | None:
        """ν if the only side keeps a share of its rows, as in (8) and (9); otherwise None."""
        return self.rules[0].nu if len(self.rules) == 1 and self.rules[0].t0 is None else None

    @property
    def nominal_mass(self) -> float:
        """The most weight that the sides can keep, which sets the objective's scale."""
        return sum(rule.nu for rule in self.rules)

    @property
    def trims(self) -> bool:
        return any(side.trims for side in self.sides)

    @property
    def entries(self) -> int:
        return sum(X.csr.nnz if isinstance(X, SparseRows) else X.size for X in (self.P, self.Q))

    def require_room(self, rows: int, columns: int, remedy: str = FEWER_FEATURES) -> None:
        require_working_room(rows, columns, self.limit, remedy)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.P, SparseRows) or isinstance(self.Q, SparseRows)

    def variances(self) -> Array:
        """Of each column, within the samples."""
        return (column_variances(self.P, self.a) + column_variances(self.Q, self.b)) / 2

    def at(self, delta: Array) -> "Point":
        first = self.sides[0].at(delta)
        sides = (first, *(side.scored(-first.reference, -first.own) for side in self.sides[1:]))
        return Point(self, delta, sides, sum(side.value for side in sides) - self.R.value(delta))

    def per_side(self, values: Any, name: str) -> list[Array]:
        """A user's number for each row: one array or, with two sides, a pair."""
        if len(self.sides) == 2 and not (hasattr(values, "__len__") and len(values) == 2):
            raise ValueError(f"With two sides, {name} takes the pair (numerator's, denominator's).")
        parts = values if len(self.sides) == 2 else [values]
        return [as_vector(part, len(side.rows), name) for part, side in zip(parts, self.sides, strict=True)]

    def feasible(self, weights: Any) -> list[Array]:
        """`per_side` for weights, which have to satisfy (18) and (19) about as well as a solver's do."""
        parts = self.per_side(weights, "weights")
        for w, side in zip(parts, self.sides, strict=True):
            remedy = "Use those of a solution, or problem.at(delta).weights."
            if (outside := np.abs(w - w.clip(0, side.masses))).sum() > _SOLVED * side.nu:
                row = outside.argmax()
                raise ValueError(
                    f"weights must lie between 0 and the sample weights, but row {row} has {w[row]:.4g} and "
                    f"at most {side.masses[row]:.4g} is allowed; a mask is not a weight. {remedy}"
                )
            if side.t0 is None and abs(w.sum() - side.nu) > _SOLVED * side.nu:
                raise ValueError(f"weights must sum to ν = {side.nu:.6g}, not {w.sum():.6g}. {remedy}")
        return parts

    def on_rows(self, p: Any, q: Any) -> Self:
        """The same programme on the rows that `p` and `q` select, with their masses summing to 1 again."""
        P, Q = rows_of(self.P, p), rows_of(self.Q, q)
        a, b = self.a[p], self.b[q]
        return replace(self, P=P, Q=Q, a=a / a.sum(), b=b / b.sum())

    def without_weightless_rows(self) -> Self:
        return self if self.a.min() > 0 and self.b.min() > 0 else self.on_rows(self.a > 0, self.b > 0)


@dataclass(frozen=True, eq=False)
class Point:
    """A programme at one δ, where its objective is `value`."""

    program: Program
    delta: Array
    sides: tuple[Scores, ...]
    value: float

    def gradient(self) -> Array:
        """A supergradient of the sides' terms, without R."""
        return np.sum([scores.gradient() for scores in self.sides], axis=0)
