"""Users' terms as they stood when a problem was built, whatever becomes of the values that they refer to."""

import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .conic_form import ConicForm, conic_form
from .convexity import checked_constraints, checked_term
from .protocol import Penalty


class _Trees(NamedTuple):
    """cvxpy expressions of one variable, and the values that their parameters had."""

    delta: Any
    term: Any
    constraints: list[Any]
    parameters: list[tuple[Any, Any]]

    @classmethod
    def of(cls, source: Penalty, width: int) -> Self:
        import cvxpy as cp

        delta = cp.Variable(width, name="delta")
        term, constraints = (
            checked_term(source.expression(delta)),
            checked_constraints(source.restrictions(delta)),
        )
        model = cp.Problem(cp.Minimize(term), constraints)
        if model.is_mixed_integer():
            raise ValueError(
                "penalty and constraints must be convex, which rules out integer and boolean variables."
            )
        if unset := [parameter.name() for parameter in model.parameters() if parameter.value is None]:
            raise ValueError(f"The cvxpy parameter {unset[0]} needs a value before the problem is built.")
        return cls(delta, term, constraints, [(p, cp.Constant(copy(p.value))) for p in model.parameters()])

    def at(self, tree: Any, delta: Any) -> Any:
        return tree.tree_copy({id(old): new for old, new in [(self.delta, delta), *self.parameters]})

    def fingerprint(self) -> list[Any]:
        trees = [self.at(tree, self.delta) for tree in (self.term, *self.constraints)]
        texts = [re.sub(r"var\d+", "", str(tree)) for tree in trees]
        return texts + [_dense(constant.value) for tree in trees for constant in tree.constants()]


@dataclass(frozen=True, eq=False)
class Snapshot(Penalty):
    """`lam` times the term of `source`, under its constraints. `source` is called once."""

    source: Any
    width: int
    lam: float = 1.0

    @cached_property
    def trees(self) -> _Trees:
        return _Trees.of(self.source, self.width)

    @cached_property
    def form(self) -> ConicForm | None:
        return conic_form(self, self.width)

    def expression(self, delta: Any) -> Any:
        return self.lam * self.trees.at(self.trees.term, delta)

    def restrictions(self, delta: Any) -> list[Any]:
        return [self.trees.at(constraint, delta) for constraint in self.trees.constraints]

    def times(self, lam: float) -> Self:
        other = replace(self, lam=lam)
        vars(other)["trees"] = self.trees
        return other

    @property
    def changed_parameters(self) -> list[str]:
        return [p.name() for p, held in self.trees.parameters if _dense(p.value) != _dense(held.value)]

    def __getattr__(self, name: str) -> Any:
        if name in ("conjugate", "prox", "stiffness") and self.lam == 1:
            return getattr(self.source, name)
        raise AttributeError(name)

    def __getstate__(self) -> dict[str, Any]:
        """cvxpy's objects are stored only if `source` would no longer give them."""
        state = {"source": self.source, "width": self.width, "lam": self.lam}
        if "trees" in vars(self):
            with suppress(Exception):
                if _Trees.of(self.source, self.width).fingerprint() == self.trees.fingerprint():
                    return state
            state["trees"] = self.trees
        return state


def _dense(value: Any) -> Any:
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value).tolist()
