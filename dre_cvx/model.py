"""A cvxpy model that keeps its names when it is changed, and `solve_model`, which checks what comes of that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from itertools import starmap
from operator import or_
from typing import Any

import cvxpy as cp
import numpy as np

from . import latex
from ._utils import as_number, listing
from .conic import Status, forget_numbers, keep_apart, nodes_of
from .equations import Named
from .errors import DataWarning, DREError, NotCertifiedError, NotCertifiedWarning, UnboundedError, warn
from .methods import Options
from .penalties import integer_terms, require_continuous, require_values
from .problems import Problem
from .results import ModelSolution, Solution
from .solving import certified
from .solving.models import HOLD, Checked, not_solved, search
from .watching import Watcher, watched, watching

_SAME_VALUE, _FLAT = 1e-5, 1e4  # a difference in the objective, and a log-ratio per spread
_HELD_BACK = (
    "The constraint t ≥ 0 changes this answer, as it can unless R ≥ R(0) and δ = 0 is allowed. For the δ of "
    "(9) and dre.solve, use formulations.primal, or without_constraints('threshold')."
)
_RECEDES = "The optimum is not attained: any δ is beaten by one further along the error's .direction."
_ADDED = rf"\underbrace{{\left({latex.INSIDE}\right)}}_{{\text{{added}}}}"


class Model(Named):
    """A ``cvxpy.Problem`` whose constraints have names, as its variables do.

    ``model.solve()`` with no arguments has the retries of `dre.solve_model`; with any, it is cvxpy's own.
    In Jupyter it displays as mathematics, with its edits marked.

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

    changed = False  # since it was built
    factor = 1.0
    written: Mapping[str, Any] = {}
    problem: Problem | None = None  # whose names and ratio its answer has
    parts: Mapping[str, tuple[Problem | None, float]] = {}  # if it is joined: each one's problem and `factor`
    defined: Sequence[str] = ()  # its symbols, in LaTeX

    def __init__(self, objective: Any, constraints: dict[str, Any], origin: Problem | None = None) -> None:
        super().__init__(objective, constraints)
        self.origin = origin  # the problem that has the same answer, or had before a change
        self.written = dict(constraints)  # the constraints before any change
        # How many times its objective holds a formulation's, which scales the multipliers.
        self.factor = float(origin is not None or "moments" in constraints)

    def __getstate__(self) -> dict[str, Any]:
        latex.name_constants(self)
        return vars(self) | {"origin": None, "problem": None, "parts": {}}  # their hooks may not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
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
            added = {f"{stem}{k}": each for k, each in enumerate(given)} if several else {stem: given}
            for name, constraint in added.items():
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
        known = [*self.constraint_dict]
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"The model has no constraint {unknown[0]!r}, only {listing(known, 20)}.")
        kept = {name: constraint for name, constraint in self.constraint_dict.items() if name not in names}
        return self._derived(self.objective, kept)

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
            sense = "minimised" if minimised else "maximised"
            shape = "convex" if minimised else "concave; subtract a penalty"
            raise ValueError(f"This objective is {sense}, so by cvxpy's rules a new term must be {shape}.")
        total = self.objective.expr + latex.shown(term, _ADDED)
        return self._derived(type(self.objective)(total), self.constraint_dict)

    def _derived(self, objective: Any, constraints: dict[str, Any]) -> "Model":
        model = Model(objective, constraints, self.origin)
        model.changed, model.factor, model.written = True, self.factor, self.written
        model.problem, model.parts, model.defined = self.problem, self.parts, self.defined
        model._require_distinct_names()
        return model

    def _repr_latex_(self) -> str:
        return latex.of_model(self)

    def _require_distinct_names(self) -> None:
        for name, count in Counter(variable.name() for variable in self.variables()).items():
            if count > 1:
                raise ValueError(f"Two variables are named {name!r}. Use the one in var_dict, or rename one.")

    def __add__(self, other: Any) -> Any:
        """cvxpy's sum of two problems. Constraints without a name of their own are "added0", "added1", …"""
        if super().__add__(other) is self:  # `sum` starts from 0
            return self
        named = dict(self.constraint_dict)
        theirs = {id(c): name for name, c in getattr(other, "constraint_dict", {}).items()}
        for constraint in other.constraints:
            if not any(constraint is own for own in named.values()):
                options = [theirs.get(id(constraint)), *(f"added{k}" for k in range(len(named) + 1))]
                named[next(name for name in options if name and name not in named)] = constraint
        total = self.objective.expr + latex.shown(other.objective.expr, _ADDED)
        model = self._derived(type(self.objective)(total), named)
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

    def take_up_edits(self) -> None:
        """Hand cvxpy what `constraint_dict` holds now. It takes a problem for immutable, so its caches have to go."""
        if list(map(id, self.constraint_dict.values())) != list(map(id, self.args[1])):
            for cache in [name for name in vars(self) if name.endswith("__cache__")]:
                delattr(self, cache)
            super().__init__(self.objective, self.constraint_dict)
            self.changed = True
        self._require_distinct_names()

    @property
    def constraints(self) -> list[Any]:
        return list(self.constraint_dict.values())

    def solve(self, *args: Any, **kwargs: Any) -> Any:
        """Solve in place, and return the optimal value. As in cvxpy, where there is none it sets a status."""
        self.take_up_edits()
        if args or kwargs or not self.is_dcp() or integer_terms(self):
            return super().solve(*args, **kwargs)
        try:
            solve_model(self)
        except DREError as error:
            if getattr(error, "solution", None) is None:
                super().solve(solver="CLARABEL")
            if self.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
                warn(str(error), NotCertifiedWarning)
        return self.value


def join(**models: Model) -> Model:
    """The sum of copies of the models, whose names gain a prefix: "delta" in ``early=`` becomes "early.delta".

    Tie them with `with_term` or `with_constraints`. The result of `solve_model` has each one's answer in `parts`.

    Examples
    --------
    >>> import cvxpy as cp, dre_cvx as dre
    >>> early, late = (dre.formulations.primal(dre.TrimmedProblem([x], [0], 1, dre.L2(0.5))) for x in (1, 3))
    >>> both = dre.formulations.join(early=early, late=late)
    >>> fused = both.with_term(0.5 * cp.norm1(both.var_dict["early.delta"] - both.var_dict["late.delta"]))
    >>> [part.delta.round(4) for part in dre.solve_model(fused).parts.values()]
    [array([1.5]), array([2.5])]
    """
    if not (models and all(name.isidentifier() and isinstance(each, Model) for name, each in models.items())):
        raise TypeError("join takes models by name, as in join(early=dre.formulations.primal(problem), ...).")
    if len({m.objective.NAME for m in models.values()}) > 1 or any(m.parts for m in models.values()):
        raise ValueError("join takes models that are all minimised or all maximised, and not joined already.")
    objectives, constraints, written = zip(*starmap(_renamed, models.items()), strict=True)
    joined = Model(sum(objectives), reduce(or_, constraints))
    joined.factor, joined.written = 1.0, reduce(or_, written)
    joined.parts = {part: (model.problem, model.factor) for part, model in models.items()}
    joined.defined = [rf"{latex.words(part)}:\ {line}" for part in models for line in models[part].defined]
    return joined


def _renamed(part: str, model: Model) -> tuple[Any, ...]:
    """Copies of its objective, and of its constraints now and as written. They keep the user's own parameters."""
    model.take_up_edits()
    latex.name_constants(model)
    trees = [model.objective, *model.constraints, *model.written.values()]
    copies = {id(parameter): parameter for parameter in nodes_of(cp.Parameter, trees)}
    for old in nodes_of(cp.Variable, trees):
        new = cp.Variable(old.shape, name=f"{part}.{old.name()}", **old.attributes)
        copies[id(old)] = latex.label(new, latex.tex(old))
    objective, *groups = deepcopy((model.objective, model.constraint_dict, model.written), copies)
    forget_numbers(trees := [objective, *groups[0].values()])
    latex.mark_as_part(trees, part)
    return objective, *({f"{part}.{name}": each for name, each in group.items()} for group in groups)


@np.errstate(all="ignore")  # the check rejects NaN
def solve_model(
    model: Model,
    solver: str | None = None,
    *,
    tol: float = 1e-6,
    solver_options: Mapping[str, Any] | None = None,
) -> ModelSolution:
    """Solve a model from `dre.formulations`, changed or not, and check the answer against its own KKT conditions.

    cvxpy compiles it to  min ½ xᵀPx + c·x  with  s = b − Ax  in a cone K. A point x and multipliers y pass if ::

        s ∈ K,    y ∈ K*,    y·s = 0,    Px + c + Aᵀy = 0

    That is a check of the model, and not the oracle's certificate. Solvers, settings and scalings are tried in turn
    until one passes, and the model's variables are left at that point.

    Parameters
    ----------
    model : formulations.Model
    solver : {"CLARABEL", "ECOS"}, optional
    tol, solver_options
        As for `solve`.

    Returns
    -------
    ModelSolution

    Raises
    ------
    InfeasibleError
        If the constraints contradict each other. It names them.
    UnboundedError
        If the model is unbounded, or its optimum is not attained.
    NotCertifiedError
        If no attempt passes the check, the answer keeps running off as the tolerance falls, or an unchanged model
        misses its problem's certified optimum.

    Warns
    -----
    NotCertifiedWarning
        If before the change the objective was so flat that small residuals say little.
    DataWarning
        If t ≥ 0 changes the answer of `formulations.criterion`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> found = dre.solve_model(model.with_constraints(gentle=model.var_dict["delta"] <= 1))
    >>> found.delta.round(4), found.multipliers["gentle"].round(4), found.check.ok  # 0.6 − 0.8e/(1 + e)
    (array([1.]), array([0.0152]), True)
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"solve_model takes a model from dre.formulations, not {type(model).__name__}. For a problem call "
            "dre.solve, and for cvxpy's own write dre.formulations.Model(objective, {name: constraint})."
        )
    tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)
    model.take_up_edits()
    require_continuous(model)
    if not model.is_dcp():
        raise ValueError("solve_model takes a model that is convex by cvxpy's rules.")
    require_values(model)
    before = _oracles_answer(model)
    best = search(model, model.factor, solver, solver_options, tol)
    found = _unpacked(model, best)
    if not best.check.ok:
        raise not_solved(best.attempts, found)
    held_back = model.is_as_written("threshold") and best.is_held_by_its_threshold()
    if before is None or model.changed or held_back:
        _require_attained(best, found)
    if held_back:
        warn(_HELD_BACK, DataWarning)
    elif before is not None:
        _doubt_if_flat(model, found, before)
    return watched(found)


def _require_attained(best: Checked, found: ModelSolution) -> None:
    direction = best.receding_direction()
    if direction is not None and np.isfinite(direction).all():
        raise UnboundedError(f"{_RECEDES} {HOLD}", direction, 0.0)
    if direction is not None or not best.has_settled():
        found = replace(found, check=replace(best.check, settled=False))
        raise NotCertifiedError(f"The optimum may not be attained: δ keeps running off. {HOLD}", found)


def _oracles_answer(model: Model) -> Solution | None:
    """For the problem that the model came from, unless a parameter has changed since."""
    if model.origin is None or any(getattr(term, "changed_parameters", ()) for term in model.origin.terms):
        return None
    try:
        with watching(Watcher()):  # it is not the user's fit, and its doubts are not about the model
            solution = certified(model.origin, "structured", Options(progress=False))
    except DREError as error:
        if isinstance(error, UnboundedError) and not model.changed:
            raise
        return None
    return solution if solution.certificate.ok else None


def _unpacked(model: Model, best: Checked) -> ModelSolution:
    def source(problem: Problem | None, share: float, moments: str) -> tuple[float, Problem | None]:
        is_replaced = moments in model.constraint_dict and not model.is_as_written(moments)
        bare = problem and problem.replace(penalty=None, constraints=None)  # whose hooks may not pickle
        return 0.0 if is_replaced else share * model.factor, bare

    best.compiled.unpack(best.point, best.check.ok)
    variables = {variable.name(): np.array(variable.value) for variable in model.variables()}
    multipliers = {name: deepcopy(each.dual_value) for name, each in model.constraint_dict.items()}
    if model.origin and model.factor and not model.is_as_written("moments") and "delta" not in variables:
        variables |= best.implied_delta(model.origin.program)
    parts = {part: source(*each, f"{part}.moments") for part, each in model.parts.items()}
    value, whole = float(model.solution.opt_val), source(model.problem, 1, "moments")
    return ModelSolution(value, variables, multipliers, best.check, best.attempts, *whole, parts)


def _doubt_if_flat(model: Model, found: ModelSolution, before: Solution) -> None:
    """Where the objective is all but flat, points far from the optimum meet the KKT conditions to any tolerance."""
    if model.changed:
        if np.abs(before.delta * before.problem.spread).max() > _FLAT:
            doubt = "Before the change δ was huge, as with nearly collinear columns, so this may be far off."
            warn(doubt, NotCertifiedWarning)
        return
    values = [found.value, -found.value]
    if "delta" in model.var_dict:
        values.append(before.problem.objective(found.delta))
    if not np.isclose(values, before.objective, rtol=_SAME_VALUE, atol=_SAME_VALUE).any():
        doubt = "The residuals are small, but the objective is so flat that this misses the optimum."
        raise NotCertifiedError(f"{doubt} Use dre.solve.", found)
