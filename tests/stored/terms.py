"""A user's own functions. Stored pickles name them, so they stay here under these names."""

import cvxpy as cp
import numpy as np


def fused(delta):
    return 0.02 * cp.tv(delta) + 0.01 * cp.sum_squares(delta)


def ball(delta):
    return [cp.norm(delta) <= 0.6]


def with_tanh(X):
    return np.hstack([X, np.tanh(X)])


def age_and_plan(frame):
    return frame[["age", "plan"]]
