"""The oracle. It reads a problem's numbers, shares no arithmetic with any solver, and does not import cvxpy."""

from .arithmetic import Overflow, Statement, statement_of
from .certificate import Certificate
from .model_check import NOT_THE_ORACLE, ModelCheck
from .oracle import examine
from .rays import Ray, find_ray
