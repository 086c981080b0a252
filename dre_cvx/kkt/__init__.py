"""The oracle. It reads a problem's data, shares no code with any solver, and does not import cvxpy."""

from .certificate import Certificate
from .existence import Ray, find_ray
from .oracle import certify
from .zero import lambda_max

__all__ = ["Certificate", "Ray", "certify", "find_ray", "lambda_max"]
