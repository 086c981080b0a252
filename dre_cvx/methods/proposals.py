"""What a method is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .._utils import Array
from ..penalties import Witness
from .history import Round


@dataclass(frozen=True)
class Options:
    """The arguments of `solve` that reach a method."""

    solver: str | None = None
    solver_options: Mapping[str, Any] | None = None
    max_iter: int | None = None
    start: Array | None = None
    step_size: float | None = None
    progress: bool = True


class Status(StrEnum):
    """How a method says that it ended. It steers what is tried next, and proves nothing."""

    OPTIMAL = "optimal"
    INACCURATE = "optimal_inaccurate"
    UNBOUNDED = "unbounded"
    INFEASIBLE = "infeasible"
    OUT_OF_STEPS = "user_limit"
    FAILED = "solver_error"
    CONVERGED = "converged"
    STALLED = "stalled at the limit of rounding"
    ESCAPED = "the iterates escape to infinity"  # such a δ is only a hint of the direction


@dataclass(frozen=True)
class Candidate:
    """What a method proposes, in the user's units. `delta` is None if the solver gave nothing."""

    delta: Array | None
    status: Status
    detail: str = ""  # shown in place of the status
    weights: list[Array] | None = None  # for each side
    exact_weights: bool = False  # False for a conic solver's multipliers, which the oracle can better
    witness: Witness | None = None  # the multipliers of custom terms, if the method has them
    solver: str | None = None
    settings: str = ""
    rounds: list[Round] = field(default_factory=list)
    cycle: int | None = None
