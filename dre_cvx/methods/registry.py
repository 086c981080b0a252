"""Which penalties each method takes and which options it reads. "auto" and the errors follow from that."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

from ..objective import Program
from ..penalties import split
from .proposals import Candidate, Options


@dataclass(frozen=True)
class Method:
    """The generator `name` in `module`, which is imported only when it is needed."""

    name: str
    module: str
    options: set[str]
    needs: str = "expression"  # what it asks of the penalty
    exact: bool = True  # an approximate method's answer comes back with a warning
    automatic: bool = False

    def takes(self, program: Program) -> bool:
        return hasattr(program.R, self.needs)

    def __call__(self, program: Program, options: Options) -> Iterator[Candidate]:
        return getattr(import_module(self.module, __package__), self.name)(program, options)


_WIDE, _ROWS_A_COLUMN = 50, 5
_CONIC, _ITERATIVE = {"solver", "solver_options"}, {"max_iter", "start"}

METHODS = [  # "auto" tries the automatic ones in this order
    Method("structured", ".structured", _ITERATIVE, automatic=True),
    Method("primal", ".in_cvxpy", _CONIC, automatic=True),
    Method("dual", ".in_cvxpy", _CONIC, needs="conjugate"),
    Method("alternation", ".in_cvxpy", _CONIC | _ITERATIVE),
    Method("plain_alternation", ".in_cvxpy", _CONIC | _ITERATIVE, exact=False),
    Method("subgradient", ".subgradient", _ITERATIVE | {"step_size"}, needs="prox", exact=False),
]


def plan(program: Program, name: str, options: Options) -> list[Method]:
    """The methods to try, in order. Each takes the problem and reads every option that was given."""
    given = {option for option, value in vars(options).items() if value is not None} - {"progress"}
    available = [method for method in METHODS if method.takes(program)]
    if name == "auto":
        chosen = [method for method in available if method.automatic]
        if _is_wide_and_custom(program):
            chosen.reverse()
        given -= {"start"}  # only ever a hint
    else:
        chosen = [method for method in available if method.name == name]
    if not chosen:
        names = [method.name for method in available]
        raise ValueError(f"method takes 'auto' or, for this problem, one of {names}, not {name!r}.")
    if suited := [method for method in chosen if given <= method.options]:
        return suited
    nearest = min(chosen, key=lambda method: len(given - method.options))
    unused = min(given - nearest.options)
    raise ValueError(f"method {nearest.name!r} does not use {unused}; it takes {sorted(nearest.options)}.")


def _is_wide_and_custom(program: Program) -> bool:
    """Then each of the structured solver's conic steps is about as large as the whole model."""
    d = len(program.spread)
    return (
        d > _WIDE
        and len(program.P) + len(program.Q) < _ROWS_A_COLUMN * d
        and split(program.R, d)[1] is not None
    )
