"""Which programs each method takes and which options it reads. "auto" and the errors follow from that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module

from ..objective import Program
from .proposals import Candidate, Options
from .structured import structured
from .subgradient import subgradient

Generator = Callable[[Program, Options], Iterator[Candidate]]


@dataclass(frozen=True)
class Method:
    name: str
    run: Generator
    options: set[str]
    takes: Callable[[Program], bool] = lambda program: True
    exact: bool = True  # an approximate method's answer comes back with a warning
    automatic: bool = False


def _in_cvxpy(name: str) -> Generator:
    """So that cvxpy is loaded only when the method runs."""
    return lambda program, options: getattr(import_module(".in_cvxpy", __package__), name)(program, options)


_CONIC, _ITERATIVE = {"solver", "solver_options"}, {"max_iter", "start"}

METHODS = [  # "auto" tries the automatic ones in this order
    Method("structured", structured, _ITERATIVE, automatic=True),
    Method("primal", _in_cvxpy("primal"), _CONIC, automatic=True),
    Method("dual", _in_cvxpy("dual"), _CONIC, lambda program: program.has_dual),
    Method("alternation", _in_cvxpy("alternation"), _CONIC | _ITERATIVE),
    Method("plain_alternation", _in_cvxpy("plain_alternation"), _CONIC | _ITERATIVE, exact=False),
    Method(
        "subgradient",
        subgradient,
        _ITERATIVE | {"step_size"},
        lambda program: hasattr(program.R, "prox"),
        exact=False,
    ),
]
