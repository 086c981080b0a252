"""The oracle. It reads a problem's data, shares no code with any solver, and does not import cvxpy."""

from .certificate import Certificate
from .existence import Ray, find_ray
from .oracle import certify, examine
from .zero import lambda_max_by_lp

lambda_max = lambda_max_by_lp  # its name in release 0.1.0

__all__ = ["Certificate", "Ray", "certify", "examine", "find_ray", "lambda_max", "lambda_max_by_lp"]
