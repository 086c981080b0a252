"""Users' terms as they stood when a problem was built, whatever becomes of the values that they refer to."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..conic import ConicForm, conic_form, cp, forget_numbers, keep_apart, nodes_of
from ..errors import DataWarning, warn
from ..storage import Stored, stored
from .convexity import checked_terms, require_values
from .protocol import Penalty


@stored
class _Trees(NamedTuple):
    """cvxpy expressions of one variable: the term, and then the constraints."""

    delta: Any
    live: list[Any]  # as `source` gave them
    frozen: list[Any]  # with constants for parameters, even those that an atom keeps outside its arguments
    parameters: list[tuple[Any, Any]]  # each of the user's, and its constant

    @classmethod
    def of(cls, source: Penalty, width: int, values: Sequence[Any] = ()) -> Self:
        delta = cp.Variable(width, name="delta")
        live = checked_terms(source.expression(delta), source.restrictions(delta))
        return cls.freezing(delta, live, values)

    @classmethod
    def freezing(cls, delta: Any, live: list[Any], values: Sequence[Any]) -> Self:
        """With the parameters at these `values` if they fit, and otherwise at their own."""
        keep_apart([delta, live])
        parameters, variables = nodes_of(cp.Parameter, live), nodes_of(cp.Variable, live)
        if [np.shape(value) for value in values] != [p.shape for p in parameters]:
            require_values(live)
            values = [deepcopy(p.value) for p in parameters]
        held = list(zip(parameters, map(cp.Constant, values), strict=True))
        copies = {id(p): value for p, value in held} | {id(v): _stand_in(v) for v in variables}
        bounds = [bound for v in variables if v.parameters() for bound in v.domain]
        return cls(delta, live, deepcopy(live + bounds, copies), held)

    def adopting(self, source: Penalty) -> Self:
        """The same terms on the variables and parameters that `source` takes from outside, and other code shares."""
        calls = [self, *(self.of(source, self.delta.size, self.values) for _ in range(2))]
        leaves = (nodes_of(cp.Variable | cp.Parameter, call.live) for call in calls)
        outside = {id(old): new for old, new, again in zip(*leaves, strict=True) if new is again}
        forget_numbers(self.live)  # a copy gets new ones
        return self.freezing(*deepcopy((self.delta, self.live), outside), self.values)

    @property
    def values(self) -> list[Any]:
        held = {id(p): constant for p, constant in self.parameters}
        return [held.get(id(p), p).value for p in nodes_of(cp.Parameter, self.live)]

    @property
    def digest(self) -> int | None:
        form = conic_form(self, self.delta.size)
        return form.digest if form else None

    def expression(self, delta: Any) -> Any:
        return self.frozen[0].tree_copy({id(self.delta): delta})

    def restrictions(self, delta: Any) -> list[Any]:
        return [tree.tree_copy({id(self.delta): delta}) for tree in self.frozen[1:]]


@dataclass(frozen=True, eq=False)
class Snapshot(Stored, Penalty):
    """`lam` times the term of `source`, under its constraints. `source` is called once in each process."""

    source: Any
    width: int
    lam: float = 1.0
    # From a pickle: the parameters' values and a digest of the terms or, if `source` no longer gave them, the trees.
    values: Sequence[Any] = field(default=(), repr=False)
    digest: int | None = field(default=None, repr=False)
    stored: _Trees | None = field(default=None, repr=False)

    @classmethod
    def of(cls, source: Penalty, width: int) -> Self:
        return cls(source, width).holding(_Trees.of(source, width))

    def holding(self, trees: _Trees) -> Self:
        vars(self)["trees"] = trees
        return self

    @cached_property
    def trees(self) -> _Trees:
        if (stored := self.stored) is not None:
            trees = _Trees.freezing(stored.delta, stored.live, stored.values)
            with suppress(Exception):  # whatever the user's function now raises, the problem is still whole
                return trees.adopting(self.source)
            return trees
        trees = _Trees.of(self.source, self.width, self.values)
        if self.digest is not None and self.digest != trees.digest:
            warn(
                "The penalty or constraints no longer give the terms that were stored, so this may be another problem. "
                "Restore the function and the values that it reads, and cvxpy's version; then load it again.",
                DataWarning,
            )
        return trees

    @cached_property
    def form(self) -> ConicForm | None:
        return conic_form(self, self.width)

    def expression(self, delta: Any) -> Any:
        return self.lam * self.trees.expression(delta)

    def restrictions(self, delta: Any) -> list[Any]:
        return self.trees.restrictions(delta)

    def times(self, lam: float) -> Self:
        return replace(self, lam=lam).holding(self.trees)

    def following(self) -> Self:
        """The same terms with the user's own parameters in them, for a model that is solved again as they change."""
        return replace(self).holding(self.trees._replace(frozen=self.trees.live))

    @property
    def changed_parameters(self) -> list[str]:
        return [p.name() for p, held in self.trees.parameters if _dense(p.value) != _dense(held.value)]

    def __getattr__(self, name: str) -> Any:
        if name in ("conjugate", "prox", "stiffness") and self.lam == 1:
            return getattr(self.source, name)
        raise AttributeError(name)

    def __getstate__(self) -> dict[str, Any]:
        """cvxpy's objects are stored only if `source` would no longer give them."""
        if "trees" not in vars(self):
            return dict(vars(self))
        state, values = {"source": self.source, "width": self.width, "lam": self.lam}, self.trees.values
        with suppress(Exception):
            if (digest := self.trees.digest) and digest == _Trees.of(self.source, self.width, values).digest:
                return state | {"values": values, "digest": digest}
        return state | {"trees": self.trees}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"stored" if name == "trees" else name: value for name, value in state.items()})


def _stand_in(variable: Any) -> Any:
    """The variable, or a twin without bounds if those hold parameters. It keeps its twin, for another hook."""
    if not variable.parameters():
        return variable
    twin = type(variable)(variable.shape, **variable.attributes | {"bounds": None})
    return vars(variable).setdefault("twin", twin)


def _dense(value: Any) -> Any:
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value).tolist()
