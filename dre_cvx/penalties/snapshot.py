"""Users' terms as they stood when a problem was built, whatever becomes of the values that they refer to."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .conic_form import ConicForm, conic_form
from .convexity import checked_constraints, checked_term, require_values
from .protocol import Penalty


class _Trees(NamedTuple):
    """cvxpy expressions of one variable: the term, and then the constraints."""

    delta: Any
    live: list[Any]  # as `source` gave them
    frozen: list[Any]  # with copies of their parameters, even those that an atom keeps outside its arguments
    parameters: list[tuple[Any, Any]]  # each of the user's, and its copy

    @classmethod
    def of(cls, source: Penalty, width: int) -> Self:
        import cvxpy as cp

        delta = cp.Variable(width, name="delta")
        live = [checked_term(source.expression(delta)), *checked_constraints(source.restrictions(delta))]
        model = cp.Problem(cp.Minimize(live[0]), live[1:])
        if model.is_mixed_integer():
            raise ValueError(
                "penalty and constraints must be convex, which rules out integer and boolean variables."
            )
        require_values(model)
        copies: dict[int, Any] = {id(variable): variable for variable in model.variables()}
        frozen = deepcopy(live, copies)
        return cls(delta, live, frozen, [(p, copies[id(p)]) for p in model.parameters()])

    def at(self, trees: list[Any], delta: Any) -> list[Any]:
        import cvxpy as cp

        replacements = {id(self.delta): delta} | {
            id(held): cp.Constant(held.value) for _, held in self.parameters
        }
        return [tree.tree_copy(replacements) for tree in trees]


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
        return self.lam * self.trees.at(self.trees.frozen[:1], delta)[0]

    def restrictions(self, delta: Any) -> list[Any]:
        return self.trees.at(self.trees.frozen[1:], delta)

    def times(self, lam: float) -> Self:
        other = replace(self, lam=lam)
        vars(other)["trees"] = self.trees
        return other

    def following(self) -> Self:
        """The same terms with the user's own parameters in them, for a model that is solved again as they change."""
        other = replace(self)
        vars(other)["trees"] = _Trees(self.trees.delta, self.trees.live, self.trees.live, [])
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
        return state | {"trees": self.trees} if "trees" in vars(self) and not self._is_current() else state

    def _is_current(self) -> bool:
        try:
            then, now = self.form, replace(self).form
        except Exception:  # whatever the user's function now raises, the problem is still whole
            return False
        numbers = ("P", "c", "offset", "A", "b")
        return bool(then and now and all(np.array_equal(getattr(then, k), getattr(now, k)) for k in numbers))


def _dense(value: Any) -> Any:
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value).tolist()
