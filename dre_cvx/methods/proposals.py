"""What a method is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._utils import Array
from ..conic import Setup, Status, Witness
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


@dataclass(frozen=True)
class Candidate:
    """What a method proposes, in the user's units. `delta` is None if the solver gave nothing."""

    delta: Array | None
    status: Status
    detail: str = ""  # shown in place of the status
    witness: Witness | None = None  # exact weights and multipliers, which only Newton's method has
    setup: Setup | None = None  # of a cvxpy method
    rounds: list[Round] = field(default_factory=list)
    cycle: int | None = None
