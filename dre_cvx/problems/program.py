"""A problem's mathematics, without its names: what the methods solve and transform."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils import Array
from ..penalties import Penalty
from .sides import Rule, Scores, Side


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
    def entries(self) -> int:
        return self.P.size + self.Q.size

    def at(self, delta: Array) -> "Point":
        sides = tuple(side.at(delta) for side in self.sides)
        return Point(self, delta, sides, sum(side.value for side in sides) - self.R.value(delta))

    def on_rows(self, p: Any, q: Any) -> Self:
        """The same programme on the rows that `p` and `q` select, with their masses summing to 1 again."""
        P, Q, a, b = np.ascontiguousarray(self.P[p]), np.ascontiguousarray(self.Q[q]), self.a[p], self.b[q]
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
