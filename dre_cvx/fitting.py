"""`fit`: two samples in, a certified ratio out."""

from __future__ import annotations

from typing import Any

from .api import solve
from .problems import TrimmedProblem
from .solution import Solution


def fit(
    X_p: Any,
    X_q: Any,
    nu: float,
    penalty: Any = None,
    *,
    constraints: Any = None,
    features: Any = None,
    sample_weight_p: Any = None,
    sample_weight_q: Any = None,
    **options: Any,
) -> Solution:
    """Build a `TrimmedProblem` and `solve` it."""
    problem = TrimmedProblem(
        X_p,
        X_q,
        nu,
        penalty,
        constraints=constraints,
        features=features,
        sample_weight_p=sample_weight_p,
        sample_weight_q=sample_weight_q,
    )
    return solve(problem, **options)
