"""The methods. Each is a generator of candidates, which `dre_cvx.solving` has the oracle judge in turn."""

from ..conic import Status
from .history import Attempt, History, Round
from .proposals import Candidate, Options
from .registry import METHODS, Method
