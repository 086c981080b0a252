"""Two samples, with the design that made their features and the record of the rows that are left out."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from .._utils import Array, Frozen
from ..objective import Sample
from .design import Design
from .frames import MISSING
from .support import LeftOut, Support

_WHOLE = Support()


class Samples(Frozen):
    """The numerator `p` and the denominator `q`. `without` is the one way to leave rows out."""

    p: Sample
    q: Sample
    design: Design
    support: Support

    def __init__(self, p: Sample, q: Sample, design: Design, support: Support = _WHOLE) -> None:
        self._set(p=p, q=q, design=design, support=support)

    def changed(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        other._set(**self.__getstate__() | changes)
        return other

    @property
    def P(self) -> Array:
        return self.p.rows

    @property
    def Q(self) -> Array:
        return self.q.rows

    @property
    def a(self) -> Array:
        return self.p.masses

    @property
    def b(self) -> Array:
        return self.q.masses

    @property
    def pair(self) -> tuple[Sample, Sample]:
        return self.p, self.q

    @cached_property
    def undecayed(self) -> tuple[Sample, Sample]:
        """The pair without any ω."""
        return self._under(self.support.undecayed(self.a, 0), self.support.undecayed(self.b, 1))

    @cached_property
    def given(self) -> tuple[Sample, Sample]:
        """The pair before any row that has a value was left out."""
        return self._under(*self.support.given) if self.support.given else self.undecayed

    @property
    def may_be_counted(self) -> bool:
        """Whether the weights look like counts, and the user has not said what they are."""
        unsaid = [each.weights for each in self.pair if each.counted is None and each.weights is not None]
        return any(w.max() > 1 for w in unsaid) and not any((w % 1).any() for w in unsaid)

    def _under(self, a: Array, b: Array) -> tuple[Sample, Sample]:
        return replace(self.p, masses=a), replace(self.q, masses=b)

    def without(self, *groups: LeftOut) -> Self:
        """With a mass of 0 on these groups' rows too."""
        support = replace(self.support, left_out=(*self.support.left_out, *groups))
        return self.on_support(support.measured(*self.given)) if groups else self

    def on_support(self, support: Support) -> Self:
        p, q = self._under(*support.masses())
        return self.changed(p=p, q=q, support=support)

    def reweighted(self, a: Array, b: Array) -> Self:
        """The same observations under other masses, as in a resample, with no memory of the rows left out."""
        support = replace(self.support, left_out=(), given=None)
        return self.changed(p=self.p.reweighted(a), q=self.q.reweighted(b), support=support)

    def take(self, p: Any, q: Any) -> Self:
        """The rows that these masks or positions select, with the same features and no memory of the others."""
        return self.changed(
            p=self.p.take(p), q=self.q.take(q), design=self.design.unlabelled(), support=_WHOLE
        )

    def part(self, p: Array, q: Array) -> Self:
        """Likewise, with these shares of each row."""
        shares = self.reweighted(self.a * p, self.b * q)
        return shares.take(shares.a > 0, shares.b > 0)

    def lacking(self) -> list[tuple[str, str, list[str]]]:
        """Each category's name, a sample's, and the levels that only the other sample has."""
        design, found = self.design, list[tuple[str, str, list[str]]]()
        if not design.categories:
            return found
        in_p, in_q = self.p.mean > 0, self.q.mean > 0
        for own in design.categories:
            column = design.sources[design.names[own[0]]]
            for sample, lacks in [("X_q", in_p & ~in_q), ("X_p", in_q & ~in_p)]:
                levels = [design.names[k].removeprefix(f"{column}=") for k in own[lacks[own]]]
                levels = [level for level in levels if level != MISSING]
                if levels and column not in design.encoder.identifiers:
                    found.append((column, sample, levels))
        return found
