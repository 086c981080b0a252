"""The methods. Each is a generator of candidates, which `dre_cvx.solving` has the oracle judge in turn."""

from .history import Attempt, History, Round
from .proposals import Candidate, Options, Status
from .registry import METHODS, Method, plan
