"""Criterion (8) typed into cvxpy as the paper prints it: the peer that needs no toolkit."""

import warnings

import cvxpy as cp
import numpy as np


def criterion_8(P, Q, nu, solver, l1=0.0, l2=0.0, a=None, b=None):
    """Return δ, or None, and the solver's status."""
    a = np.full(len(P), 1 / len(P)) if a is None else a
    b = np.full(len(Q), 1 / len(Q)) if b is None else b
    delta, epsilon, t = cp.Variable(P.shape[1]), cp.Variable(len(P), nonneg=True), cp.Variable(nonneg=True)
    objective = a @ epsilon - nu * t
    if np.any(l1):
        objective += cp.norm1(cp.multiply(l1, delta))
    if np.any(l2):
        objective += cp.sum_squares(cp.multiply(np.sqrt(l2), delta))
    log_ratio = P @ delta - cp.log_sum_exp(Q @ delta + np.log(b))
    model = cp.Problem(cp.Minimize(objective), [log_ratio >= t - epsilon])
    try:
        with warnings.catch_warnings(action="ignore"):
            model.solve(solver=solver)
    except cp.SolverError:
        return None, "solver_error"
    return delta.value, model.status
