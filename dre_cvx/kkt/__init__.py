"""The oracle. It reads a problem's data, shares no arithmetic with any solver, and does not import cvxpy."""

from .attainment import receding_multipliers, receding_point, runs_off
from .certificate import Certificate
from .existence import find_ray
from .model_check import NOT_THE_ORACLE, ModelCheck, check_model, is_contradiction, is_ray
from .oracle import examine
from .position import Overflow
from .rays import Ray
from .statement import Statement, statement_of
from .zero import lambda_max_by_lp
