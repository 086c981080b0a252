"""The paper's problems in cvxpy. Each function returns an unsolved `Model` that reads like its equation.

Read them beside the paper. Scaling, retries and statuses are `dre.solve`'s business, not theirs.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .problems import Problem, SymmetricProblem, ThresholdProblem, TrimmedProblem
from .samples import Array, as_vector

__all__ = ["Model", "criterion", "primal", "delta_step", "dual", "fixed_threshold", "symmetric"]


class Model(cp.Problem):
    """A ``cvxpy.Problem`` whose constraints have names, as its variables do.

    Attributes
    ----------
    var_dict : dict
        The variables by name, such as "delta".
    constraint_dict : dict
        The constraints by name. A problem's own constraints are "custom0", "custom1" and so on.
    """

    def __init__(self, objective: Any, constraints: dict[str, Any]) -> None:
        super().__init__(objective, list(constraints.values()))
        self.constraint_dict = constraints


def criterion(problem: TrimmedProblem) -> Model:
    """Criterion (8), as printed. ::

        min_{δ, ε ≥ 0, t ≥ 0}  Σ a_i ε_i − ν t + R(δ)    subject to  δ·p_i − log N(δ) ≥ t − ε_i

    Its value is minus that of (9). Where t > 0, the multipliers of "hinge" are the weights of (9).

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.criterion(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    P, Q, a, b, nu = problem.P, problem.Q, problem.a, problem.b, problem.nu
    delta, R, custom = _coefficients(problem)
    epsilon, t = cp.Variable(len(P), name="epsilon"), cp.Variable(name="t")
    return Model(
        cp.Minimize(a @ epsilon - nu * t + R),
        {
            "hinge": P @ delta - _log_mean_exp(Q @ delta, b) >= t - epsilon,
            "slack": epsilon >= 0,
            "threshold": t >= 0,
            **custom,
        },
    )


def primal(problem: TrimmedProblem) -> Model:
    """Criterion (8) with τ = t + log N(δ), which takes the normaliser out of the n_p constraints. ::

        min_{δ, ε ≥ 0, τ}  Σ a_i ε_i − ν (τ − log N(δ)) + R(δ)    subject to  δ·p_i ≥ τ − ε_i

    It drops t ≥ 0, which cannot change δ when R ≥ R(0) = 0. So it equals minus (9) for every convex R, and the
    multipliers of "hinge" are always the weights of (9).

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.constraint_dict["hinge"].dual_value.round(3)
    array([0.2, 0.2, 0.2, 0.2, 0. ])
    """
    P, Q, a, b, nu = problem.P, problem.Q, problem.a, problem.b, problem.nu
    delta, R, custom = _coefficients(problem)
    epsilon, tau = cp.Variable(len(P), name="epsilon"), cp.Variable(name="tau")
    return Model(
        cp.Minimize(a @ epsilon - nu * (tau - _log_mean_exp(Q @ delta, b)) + R),
        {"hinge": P @ delta >= tau - epsilon, "slack": epsilon >= 0, **custom},
    )


def delta_step(problem: TrimmedProblem, weights: ArrayLike, contested: ArrayLike | None = None) -> Model:
    """The δ-subproblem of (9) for fixed weights. Its value bounds the optimum from above. ::

        max_δ  (Pᵀw)·δ − ν log N(δ) − R(δ)

    Parameters
    ----------
    problem : TrimmedProblem
    weights : array_like of shape (n_p,)
        Weights that sum to ν.
    contested : array_like of bool, optional
        Rows whose weights are not held fixed. They share their total weight as in `primal`, and the
        multipliers of "hinge" say how.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8)
    >>> round(float(dre.formulations.delta_step(problem, [0.2, 0.2, 0.2, 0.2, 0]).solve()), 4)
    0.1046
    """
    P, Q, a, b, nu = problem.P, problem.Q, problem.a, problem.b, problem.nu
    w = as_vector(weights, len(P), "weights")
    free = (
        np.zeros(len(P), dtype=bool) if contested is None else as_vector(contested, len(P), "contested") > 0
    )
    delta, R, constraints = _coefficients(problem)
    kept = (w[~free] @ P[~free]) @ delta
    if free.any():
        epsilon, tau = cp.Variable(free.sum(), name="epsilon"), cp.Variable(name="tau")
        kept += w[free].sum() * tau - a[free] @ epsilon
        constraints |= {"hinge": P[free] @ delta >= tau - epsilon, "slack": epsilon >= 0}
    return Model(cp.Maximize(kept - nu * _log_mean_exp(Q @ delta, b) - R), constraints)


def dual(problem: TrimmedProblem) -> Model:
    """(9) as one conic problem: swap max and min, and conjugate log N. ::

        min_{w, u, g}  ν KL(u ‖ b) + R*(g)    subject to  Pᵀw − ν Qᵀu = g,  0 ≤ w ≤ a,  Σ w = ν,  Σ u = 1

    Its value is that of (9), and δ is the multiplier of "moments". It needs the conjugate R*, so it takes the
    built-in penalties only.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.dual(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.constraint_dict["moments"].dual_value.round(2)
    array([1.1])
    """
    P, Q, a, b, nu = problem.P, problem.Q, problem.a, problem.b, problem.nu
    w, u = cp.Variable(len(P), name="w"), cp.Variable(len(Q), name="u")
    g, conjugate, domain = _conjugate(problem)
    KL = cp.sum(cp.rel_entr(len(Q) * u, len(Q) * b)) / len(
        Q
    )  # the factor cancels, and keeps the cones near 1
    return Model(
        cp.Minimize(nu * KL + conjugate),
        {
            "moments": P.T @ w - nu * (Q.T @ u) == g,
            "mass": cp.sum(w) == nu,
            "floor": w >= 0,
            "cap": w <= a,
            "simplex": cp.sum(u) == 1,
            **domain,
        },
    )


def fixed_threshold(problem: ThresholdProblem) -> Model:
    """(7), the slack form of (6). Its value is minus that of (6). ::

        min_{δ, ε ≥ 0}  Σ a_i ε_i + R(δ)    subject to  δ·p_i − log N(δ) ≥ t0 − ε_i

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.fixed_threshold(dre.ThresholdProblem([0, 1, 1, 1, 5], [0, 1], t0=1))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    P, Q, a, b, t0 = problem.P, problem.Q, problem.a, problem.b, problem.t0
    delta, R, custom = _coefficients(problem)
    epsilon = cp.Variable(len(P), name="epsilon")
    return Model(
        cp.Minimize(a @ epsilon + R),
        {"hinge": P @ delta - _log_mean_exp(Q @ delta, b) >= t0 - epsilon, "slack": epsilon >= 0, **custom},
    )


def symmetric(problem: SymmetricProblem) -> Model:
    """(15) and (16), the slack form of (14); or (13) if t0 is None. Its value is minus theirs. ::

        min_{δ, ε ≥ 0}  Σ a_i ε_i + Σ b_j ε'_j + R(δ)
        subject to   δ·p_i − log N(δ) ≥ t0 − ε_i,   −δ·q_j − log N₂(δ) ≥ t0 − ε'_j

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.symmetric(dre.SymmetricProblem([0, 1, 1, 1], [0, 1], t0=1))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    P, Q, a, b, t0 = problem.P, problem.Q, problem.a, problem.b, problem.t0
    delta, R, custom = _coefficients(problem)
    log_N, log_N2 = _log_mean_exp(Q @ delta, b), _log_mean_exp(-P @ delta, a)
    if t0 is None:
        return Model(cp.Minimize(log_N - (a @ P) @ delta + log_N2 + (b @ Q) @ delta + R), custom)
    epsilon, epsilon_q = cp.Variable(len(P), name="epsilon"), cp.Variable(len(Q), name="epsilon_q")
    return Model(
        cp.Minimize(a @ epsilon + b @ epsilon_q + R),
        {
            "hinge": P @ delta - log_N >= t0 - epsilon,
            "hinge_q": -Q @ delta - log_N2 >= t0 - epsilon_q,
            "slack": epsilon >= 0,
            "slack_q": epsilon_q >= 0,
            **custom,
        },
    )


def _log_mean_exp(scores: Any, masses: Array) -> Any:
    """log Σ_j b_j exp(s_j)."""
    if masses.min() == 0:
        scores, masses = scores[masses > 0], masses[masses > 0]
    return cp.log_sum_exp(scores + np.log(masses))


def _coefficients(problem: Problem) -> tuple[Any, Any, dict[str, Any]]:
    """The variable δ, its penalty R(δ), and the problem's own constraints on it."""
    l1, l2, custom = problem._l1, problem._l2, problem._custom
    delta, R = cp.Variable(len(l1), name="delta"), cp.Constant(0.0)
    if l1.any():
        R += cp.norm1(cp.multiply(l1[l1 > 0], delta[l1 > 0]))
    if l2.any():
        R += cp.sum_squares(cp.multiply(np.sqrt(l2[l2 > 0]), delta[l2 > 0]))
    if custom is None:
        return delta, R, {}
    return (
        delta,
        R + custom.expression(delta),
        {f"custom{k}": c for k, c in enumerate(custom.restrictions(delta))},
    )


def _conjugate(problem: Problem) -> tuple[Any, Any, dict[str, Any]]:
    """g, R*(g) and the domain of R*: g = l1·s + 2√l2·v with |s| ≤ 1, at the cost ‖v‖²."""
    if problem._custom is not None:
        raise ValueError(
            "The dual needs a built-in penalty and no constraints; use 'primal' or 'alternation'."
        )
    l1, l2 = problem._l1, problem._l2
    g, cost, domain = cp.Constant(0 * l1), cp.Constant(0.0), {}
    if l1.any():
        s = cp.Variable(len(l1), name="s")
        g, domain = g + cp.multiply(l1, s), {"subgradient_floor": s >= -1, "subgradient_cap": s <= 1}
    if l2.any():
        v = cp.Variable(len(l2), name="v")
        g, cost = g + cp.multiply(2 * np.sqrt(l2), v), cp.sum_squares(v)
    return g, cost, domain
