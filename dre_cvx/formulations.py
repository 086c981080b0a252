"""The paper's problems in cvxpy. Each function returns an unsolved `Model` that reads like its equation.

Read them beside the paper. Scaling, retries and statuses are `dre.solve`'s business, not theirs.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from ._utils import Array, as_vector
from .problems import Problem, Program

__all__ = ["Model", "criterion", "primal", "delta_step", "dual", "fixed_threshold", "symmetric"]

SUFFIXES = ("", "_q")  # of the names that belong to side p, and to side q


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


def criterion(problem: Problem | Program) -> Model:
    """Hinge losses under a threshold t that moves at the price ν: criterion (8), as printed. ::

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
    P, a, Q, b, nu = _one_share(problem)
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


def primal(problem: Problem | Program) -> Model:
    """The criterion with its normaliser taken out of the n_p constraints: (8) with τ = t + log N(δ). ::

        min_{δ, ε ≥ 0, τ}  Σ a_i ε_i − ν (τ − log N(δ)) + R(δ)    subject to  δ·p_i ≥ τ − ε_i

    It drops t ≥ 0, which cannot change δ when R ≥ R(0) = 0. So it equals minus (9) for every convex R, and the
    multipliers of "hinge" are always the weights of (9). Any other problem gets its own slack form.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.constraint_dict["hinge"].dual_value.round(3)
    array([0.2, 0.2, 0.2, 0.2, 0. ])
    """
    return sum_of_sides(problem, always_hinged=True)


def delta_step(problem: Problem | Program, weights: ArrayLike, contested: ArrayLike | None = None) -> Model:
    """The best δ for fixed weights, whose value bounds the optimum from above: the δ-subproblem of (9). ::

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
    P, a, Q, b, nu = _one_share(problem)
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


def dual(problem: Problem | Program) -> Model:
    """The best weights on both samples, as one conic problem: (9) with max and min swapped. ::

        min_{w, u, g}  ν KL(u ‖ b) + R*(g)    subject to  Pᵀw − ν Qᵀu = g,  0 ≤ w ≤ a,  Σ w = ν,  Σ u = 1

    Its value is that of (9), and δ is the multiplier of "moments". It needs the conjugate R*, which the
    built-in penalties have.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.dual(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.constraint_dict["moments"].dual_value.round(2)
    array([1.1])
    """
    P, a, Q, b, nu = _one_share(problem)
    w, u = cp.Variable(len(P), name="w"), cp.Variable(len(Q), name="u")
    if not hasattr(R := _program(problem).R, "conjugate"):
        raise ValueError(
            "The dual needs a built-in penalty and no constraints; use 'primal' or 'alternation'."
        )
    g, conjugate, domain = R.conjugate()
    n = len(Q)  # it cancels, and keeps the cones near 1
    KL = cp.sum(cp.rel_entr(n * u, n * b)) / n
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


def fixed_threshold(problem: Problem | Program) -> Model:
    """Hinge losses under a fixed threshold: (7), the slack form of (6), with minus its value. ::

        min_{δ, ε ≥ 0}  Σ a_i ε_i + R(δ)    subject to  δ·p_i − log N(δ) ≥ t0 − ε_i

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.fixed_threshold(dre.ThresholdProblem([0, 1, 1, 1, 5], [0, 1], t0=1))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    return sum_of_sides(problem)


def symmetric(problem: Problem | Program) -> Model:
    """Hinge losses on both samples: (15) and (16), the slack form of (14), or (13) if t0 is None. ::

        min_{δ, ε ≥ 0}  Σ a_i ε_i + Σ b_j ε'_j + R(δ)
        subject to   δ·p_i − log N(δ) ≥ t0 − ε_i,   −δ·q_j − log N₂(δ) ≥ t0 − ε'_j

    Its value is minus that of (14) or (13).

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.symmetric(dre.SymmetricProblem([0, 1, 1, 1], [0, 1], t0=1))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    return sum_of_sides(problem)


def sum_of_sides(problem: Problem | Program, always_hinged: bool = False) -> Model:
    """Any problem in slack form. A side that trims nothing needs no slacks, unless it is `always_hinged`."""
    delta, loss, custom = _coefficients(problem)
    hinges, slacks = {}, {}
    for side, suffix in zip(_program(problem).sides, SUFFIXES, strict=False):
        X, a, Y, b = side.sign * side.rows, side.masses, side.sign * side.reference, side.reference_masses
        log_N = _log_mean_exp(Y @ delta, b)
        if not (side.trims or always_hinged):  # (13)
            loss += log_N - (a @ X) @ delta
            continue
        epsilon = cp.Variable(len(X), name=f"epsilon{suffix}")
        slacks[f"slack{suffix}"] = epsilon >= 0
        if side.t0 is None:  # (8)
            tau = cp.Variable(name=f"tau{suffix}")
            loss += a @ epsilon - side.nu * (tau - log_N)
            hinges[f"hinge{suffix}"] = X @ delta >= tau - epsilon
        else:  # (7) and (16)
            loss += a @ epsilon
            hinges[f"hinge{suffix}"] = X @ delta - log_N >= side.t0 - epsilon
    return Model(cp.Minimize(loss), hinges | slacks | custom)


def _log_mean_exp(scores: Any, masses: Array) -> Any:
    """log Σ_j b_j exp(s_j)."""
    if masses.min() == 0:
        scores, masses = scores[masses > 0], masses[masses > 0]
    return cp.log_sum_exp(scores + np.log(masses))


def _coefficients(problem: Problem | Program) -> tuple[Any, Any, dict[str, Any]]:
    """The variable δ, its penalty R(δ), and the problem's own constraints on it."""
    R, delta = _program(problem).R, cp.Variable(problem.P.shape[1], name="delta")
    return delta, R.expression(delta), {f"custom{k}": c for k, c in enumerate(R.restrictions(delta))}


def _one_share(problem: Problem | Program) -> tuple[Array, Array, Array, Array, float]:
    """P, a, Q, b and ν, for the models that are about (8) and (9) alone."""
    if (nu := _program(problem).share) is None:
        raise ValueError("This model takes a TrimmedProblem; formulations.primal takes any problem.")
    return problem.P, problem.a, problem.Q, problem.b, nu


def _program(problem: Problem | Program) -> Program:
    return problem if isinstance(problem, Program) else problem.program
