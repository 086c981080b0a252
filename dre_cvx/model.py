"""A cvxpy problem whose constraints have names, and keep them when it is changed."""

from collections import Counter
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import cvxpy as cp

from ._utils import listing
from .penalties import integer_terms, keep_apart


class Model(cp.Problem):
    """A ``cvxpy.Problem`` whose constraints have names, as its variables do.

    ``model.solve()`` with no arguments has the retries of `dre.solve_model`; with any, it is cvxpy's own.

    Attributes
    ----------
    var_dict : dict
        The variables by name, such as "delta".
    constraint_dict : dict
        The constraints by name. A problem's own constraints are "custom0", "custom1" and so on. Editing it changes
        this model, where `with_constraints` makes a new one.

    Examples
    --------
    >>> import cvxpy as cp, dre_cvx as dre
    >>> model = dre.formulations.dual(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> changed = model.with_constraints(keep_last=model.var_dict["w"][4] >= 0.02)
    >>> dre.solve_model(changed).variables["w"][[0, 4]].round(4)
    array([0.2 , 0.02])
    """

    origin: Any = None  # the problem that it states, or did before it was `changed`
    changed = False
    factor = 1.0  # how many times its objective holds a formulation's, which scales the multipliers
    written: Mapping[str, Any] = {}  # the constraints before any change

    def __init__(self, objective: Any, constraints: dict[str, Any], origin: Any = None) -> None:
        super().__init__(objective, list(constraints.values()))
        keep_apart(self.args)
        self.constraint_dict, self.written = dict(constraints), dict(constraints)
        self.origin, self.factor = origin, float(origin is not None or "moments" in constraints)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"origin": None}  # its hooks may not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        keep_apart(self.args)
        self._cache.invalidate()  # it goes by the old numbers

    def is_as_written(self, name: str) -> bool:
        """Whether it has this constraint, and not a replacement for it."""
        return name in (now := self.constraint_dict) and now[name] is self.written.get(name, now[name])

    def with_constraints(self, **constraints: Any) -> "Model":
        """A new model with more constraints, on its variables or on new ones. A list gets the names x0, x1, …

        Examples
        --------
        >>> import dre_cvx as dre
        >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
        >>> list(model.with_constraints(gentle=model.var_dict["delta"] <= 1).constraint_dict)
        ['hinge', 'slack', 'gentle']
        """
        named = dict(self.constraint_dict)
        for stem, given in constraints.items():
            several = isinstance(given, list | tuple)
            for name, constraint in (
                {f"{stem}{k}": c for k, c in enumerate(given)}.items() if several else [(stem, given)]
            ):
                if name in named:
                    raise ValueError(f"The model has a constraint {name!r} already; see without_constraints.")
                if not (isinstance(constraint, cp.Constraint) and constraint.is_dcp()):
                    raise ValueError(f"{name} takes a cvxpy constraint that is convex by cvxpy's rules.")
                named[name] = constraint
        return self._derived(self.objective, named)

    def without_constraints(self, *names: str) -> "Model":
        """A new model without the named constraints.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> model = dre.formulations.criterion(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
        >>> list(model.without_constraints("threshold").constraint_dict)
        ['hinge', 'slack']
        """
        if unknown := [repr(name) for name in names if name not in self.constraint_dict]:
            raise ValueError(
                f"The model has no constraint {unknown[0]}, only {listing([*self.constraint_dict], 20)}."
            )
        return self._derived(
            self.objective, {k: c for k, c in self.constraint_dict.items() if k not in names}
        )

    def with_term(self, term: Any) -> "Model":
        """A new model with `term` added to the objective: convex if that is minimised, and concave if maximised.

        Examples
        --------
        >>> import cvxpy as cp, dre_cvx as dre
        >>> model = dre.formulations.primal(dre.TrimmedProblem([3.0], [1.0], nu=1))
        >>> dre.solve_model(model.with_term(cp.sum_squares(model.var_dict["delta"]) / 2)).delta.round(4)
        array([2.])
        """
        if not (isinstance(term, cp.Expression) and term.size == 1):
            raise ValueError("with_term takes one scalar cvxpy expression; sum a vector first.")
        minimised = isinstance(self.objective, cp.Minimize)
        if not (term.is_convex() if minimised else term.is_concave()):
            sense, shape = (
                ("minimised", "convex") if minimised else ("maximised", "concave; subtract a penalty")
            )
            raise ValueError(f"This objective is {sense}, so by cvxpy's rules a new term must be {shape}.")
        return self._derived(type(self.objective)(self.objective.expr + cp.sum(term)), self.constraint_dict)

    def _derived(self, objective: Any, constraints: dict[str, Any]) -> "Model":
        model = Model(objective, constraints, self.origin)
        model.changed, model.factor, model.written = True, self.factor, self.written
        for name, count in Counter(variable.name() for variable in model.variables()).items():
            if count > 1:
                raise ValueError(
                    f"Two variables are named {name!r}. Use this model's own, from its var_dict, or another name."
                )
        return model

    def __add__(self, other: Any) -> Any:
        """cvxpy's sum of two problems. Constraints without a name of their own are "added0", "added1", …"""
        if (total := super().__add__(other)) is self:  # `sum` starts from 0
            return self
        named = dict(self.constraint_dict)
        theirs = {id(c): name for name, c in getattr(other, "constraint_dict", {}).items()}
        for constraint in other.constraints:
            if not any(constraint is own for own in named.values()):
                options = [theirs.get(id(constraint)), *(f"added{k}" for k in range(len(named) + 1))]
                named[next(name for name in options if name and name not in named)] = constraint
        model = self._derived(total.objective, named)
        if isinstance(other, Model):
            model.factor, model.written = self.factor + other.factor, {**other.written, **self.written}
        return model

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Any:
        model = self._derived(super().__mul__(factor).objective, self.constraint_dict)
        model.factor *= abs(factor)
        return model

    __rmul__ = __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / divisor)

    @property
    def constraints(self) -> list[Any]:
        """Whatever `constraint_dict` holds now. cvxpy caches by them, so an edit starts the problem afresh."""
        current = list(self.constraint_dict.values())
        if list(map(id, current)) != list(map(id, super().constraints)):
            edited, named = self._derived(self.objective, self.constraint_dict), self.constraint_dict
            self.__dict__ = vars(edited) | {"constraint_dict": named}
        return current

    def solve(self, *args: Any, **kwargs: Any) -> Any:
        """Solve in place, and return the optimal value."""
        _ = self.constraints
        if args or kwargs or not self.is_dcp() or integer_terms(self):
            return super().solve(*args, **kwargs)
        above = import_module(".solving.models", __package__)  # the one call upwards
        return above.solve_in_place(self)
