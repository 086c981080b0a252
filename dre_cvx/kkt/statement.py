"""A problem as the oracle reads it: data alone, so that no method of the problem has a say in the verdict."""

from dataclasses import dataclass

from .._utils import Array, Mask
from ..penalties import MOST_VARIABLES, ConicForm, Separable, Sum, conic_form
from ..problems import Problem
from .scores import Side

# A subclass with one of these maximises something other than its sides less its penalty. The last two are 0.1.0's.
_REDEFINING = ("objective", "program", "_fit_term", "_scores")


@dataclass(frozen=True)
class Statement:
    """The sides, without their weightless rows, less Σ l1|δ| + Σ l2 δ² and any `custom` terms in cvxpy."""

    sides: list[Side]
    masses: list[Array]  # of all the rows of each side
    l1: Array
    l2: Array
    custom: ConicForm | None
    spread: Array
    shifted: Mask  # the columns from which an origin was taken, which may have rounded a far row
    names: tuple[str, ...]
    unknown: str | None  # what the oracle does not know of this problem's mathematics


def statement_of(problem: Problem) -> Statement:
    p, q = (
        (rows, masses) if masses.min() > 0 else (rows[masses > 0], masses[masses > 0])
        for rows, masses in [(problem.P, problem.a), (problem.Q, problem.b)]
    )
    sides = [
        Side(*samples, nu if t0 is None else None, t0)
        for samples, (nu, t0) in zip([(*p, *q, 1), (*q, *p, -1)], problem.rules, strict=False)
    ]
    R = problem.program.R
    built_in, custom = R.parts if type(R) is Sum else (R, None)
    if type(built_in) is not Separable:  # not even a subclass, whose mathematics may differ
        built_in, custom = Separable(0 * problem.spread, 0 * problem.spread), R
    kind, unknown = type(problem), None
    for name in _REDEFINING:
        if getattr(kind, name, None) is not getattr(Problem, name, None):
            unknown = (
                f"the objective, as {kind.__name__} redefines {name}; change its rules or its penalty instead"
            )
    masses = [problem.a, problem.b][: len(sides)]
    form = None if custom is None else conic_form(custom, len(problem.spread))
    if custom is not None and form is None:
        unknown = f"the custom terms, whose conic form has over {MOST_VARIABLES} variables"
    return Statement(
        sides,
        masses,
        built_in.l1,
        built_in.l2,
        form,
        problem.spread,
        problem.origin != 0,
        problem.feature_names,
        unknown,
    )
