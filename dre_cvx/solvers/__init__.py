"""The methods. Each is a generator of candidates; `dre_cvx.api` has the oracle judge them in turn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..history import Round
from ..samples import Array

ESCAPED = "the iterates escape to infinity"  # a status: such a δ is only a hint of the direction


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
    status: str
    weights: Any = None
    exact_weights: bool = False  # False for a conic solver's multipliers, which the oracle can better
    solver: str | None = None
    settings: str = ""
    rounds: list[Round] = field(default_factory=list)
    cycle: int | None = None
