"""The paper's problems in cvxpy. Each function returns an unsolved `Model` that reads like its equation.

Read them beside the paper. Scaling, retries and statuses are the business of `dre.solve` and `dre.solve_model`.

P and Q are ``problem.P`` and ``problem.Q``: the features less ``problem.origin``, which is the median of a column
that lies over 30 spreads from 0, and 0 for any other. Write your own terms on them too.
"""

from dataclasses import replace
from typing import Any, cast

import cvxpy as cp
import numpy as np

from .model import Model
from .objective import Program, Side
from .penalties import following
from .problems import Problem, TrimmedProblem

__all__ = ["Model", "criterion", "primal", "delta_step", "dual", "fixed_threshold", "symmetric"]

SUFFIXES = ("", "_q")  # of the names that belong to side p, and to side q


def criterion(problem: Problem | Program) -> Model:
    """Hinge losses under a threshold t that moves at the price ν: criterion (8), as printed. ::

        min_{δ, ε ≥ 0, t ≥ 0}  Σ a_i ε_i − ν t + R(δ)    subject to  δ·p_i − log N(δ) ≥ t − ε_i

    Its value is minus that of (9). Where t > 0, the multipliers of "hinge" are the weights of (9).
    That needs R ≥ R(0) and δ = 0 allowed. Otherwise t ≥ 0 can change δ, and `dre.solve_model` warns if it does.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.criterion(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    if (nu := _program(problem).share) is None:
        raise ValueError("criterion takes a TrimmedProblem; formulations.primal takes any problem.")
    P, a, (side,) = problem.P, problem.a, _program(problem).sides
    delta, R, custom = _coefficients(problem)
    epsilon, t = cp.Variable(len(P), name="epsilon"), cp.Variable(name="t")
    return Model(
        cp.Minimize(a @ epsilon - nu * t + R),
        {
            "hinge": P @ delta - _log_N(side, delta) >= t - epsilon,
            "slack": epsilon >= 0,
            "threshold": t >= 0,
            **custom,
        },
        problem,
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


def delta_step(problem: Problem | Program, weights: Any, contested: Any = None) -> Model:
    """The best δ for fixed weights, whose value bounds the optimum from above: the δ-subproblem of (9). ::

        max_δ  (Pᵀw)·δ − m log N(δ) − R(δ),    where m = Σ w

    A side with a threshold adds −t0·m, and a second side adds its own such terms.

    Parameters
    ----------
    problem : any of the four problems
    weights : array_like of shape (n_p,)
        Between 0 and the sample weights, and summing to ν if the problem has one. With two sides, a pair.
    contested : array_like of bool, optional
        Rows whose weights are not held fixed; with two sides, a pair. They are treated as in `primal`, and the
        multipliers of "hinge" are their weights.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8)
    >>> round(float(dre.formulations.delta_step(problem, [0.2, 0.2, 0.2, 0.2, 0]).solve()), 4)
    0.1046
    """
    program = _program(problem)
    masks = (
        program.per_side(contested, "contested")
        if contested is not None
        else [0 * s.masses for s in program.sides]
    )
    delta, R, constraints = _coefficients(problem)
    value = -R
    for (side, suffix), w, mask in zip(_sides(problem), program.feasible(weights), masks, strict=True):
        X, a, log_N, free = side.sign * side.rows, side.masses, _log_N(side, delta), mask > 0
        mass = w.sum() if side.t0 is None else w[~free].sum()
        value += (w[~free] @ X[~free]) @ delta - mass * (log_N + (side.t0 or 0))
        if free.any():
            epsilon = cp.Variable(free.sum(), name=f"epsilon{suffix}")
            cut = cp.Variable(name=f"tau{suffix}") if side.t0 is None else log_N + side.t0
            value += (w[free].sum() * cut if side.t0 is None else 0) - a[free] @ epsilon
            constraints |= {
                f"hinge{suffix}": X[free] @ delta >= cut - epsilon,
                f"slack{suffix}": epsilon >= 0,
            }
    return Model(cp.Maximize(value), constraints, None if masks[0].any() else _untrimmed(problem, weights))


def dual(problem: Problem | Program) -> Model:
    """The best weights on both samples, as one conic problem: (9) with max and min swapped. ::

        min_{w, u, m, g}  KL(u ‖ m·b) + R*(g)    subject to  Pᵀw − Qᵀu = g,  0 ≤ w ≤ a,  Σ u = Σ w = m,  Σ w = ν

    ν is in "mass" alone; m is the variable "share", and the tilted denominator is u/m. Under a threshold there is
    no "mass", and the variable "m" earns t0. A second side adds its own w_q and u_q, on −Q and −P. The value is the
    problem's, and δ is the multiplier of "moments". It needs the conjugate R*, which the built-in penalties have.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.dual(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> _ = model.solve()
    >>> model.constraint_dict["moments"].dual_value.round(2)
    array([1.1])
    """
    if not hasattr(R := _program(problem).R, "conjugate"):
        raise ValueError(
            "The dual needs a built-in penalty and no constraints; use 'primal' or 'alternation'."
        )
    g, cost, domain = R.conjugate()
    moments, constraints = 0, dict[str, Any]()
    for side, suffix in _sides(problem):
        X, a, Y, b = side.rows, side.masses, side.reference.rows, side.reference.masses
        w, u = cp.Variable(len(X), name=f"w{suffix}"), cp.Variable(len(Y), name=f"u{suffix}")
        m = cp.Variable(name=("share" if side.t0 is None else "m") + suffix)
        cost += side.divergence.divergence(u, m * b) - (side.t0 or 0) * m
        moments += side.sign * (X.T @ w - Y.T @ u)
        named = {"mass": cp.sum(w) == side.nu} if side.t0 is None else {}
        named |= {"floor": w >= 0, "cap": w <= a, "total": cp.sum(w) == m, "simplex": cp.sum(u) == m}
        constraints |= {name + suffix: constraint for name, constraint in named.items()}
    return Model(cp.Minimize(cost), {"moments": moments == g, **constraints, **domain}, problem)


def fixed_threshold(problem: Problem | Program) -> Model:
    """Hinge losses under a fixed threshold: (7).

    It is the slack form of (6), with minus its value::

        min_{δ, ε ≥ 0}  Σ a_i ε_i + R(δ)    subject to  δ·p_i − log N(δ) ≥ t0 − ε_i

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.fixed_threshold(dre.ThresholdProblem([0, 1, 1, 1, 5], [0, 1], t0=1))
    >>> _ = model.solve()
    >>> model.var_dict["delta"].value.round(2)
    array([1.1])
    """
    if [rule.t0 is None for rule in _program(problem).rules] != [False]:
        raise ValueError("fixed_threshold takes a ThresholdProblem; formulations.primal takes any problem.")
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
    program = _program(problem)
    if program.share is not None or any(rule.nu < 1 for rule in program.rules):
        raise ValueError("symmetric takes a SymmetricProblem; formulations.primal takes any problem.")
    if len(program.rules) == 1:  # its threshold serves both sides
        problem = replace(program, rules=2 * program.rules, R=following(program.R))
    return sum_of_sides(problem)


def sum_of_sides(problem: Problem | Program, always_hinged: bool = False) -> Model:
    """Any problem in slack form. A side that trims nothing needs no slacks, unless it is `always_hinged`."""
    delta, loss, custom = _coefficients(problem)
    hinges, slacks = {}, {}
    for side, suffix in _sides(problem):
        X, a, log_N = side.sign * side.rows, side.masses, _log_N(side, delta)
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
    return Model(cp.Minimize(loss), hinges | slacks | custom, problem)


def _untrimmed(problem: Any, weights: Any) -> Problem | None:
    """The δ-subproblem of (9) is ν times this problem, which the oracle knows."""
    if not (isinstance(problem, TrimmedProblem) and problem.program.share):
        return None
    w, R = np.clip(np.asarray(weights, dtype=float), 0, problem.a), cast(Any, problem.terms[0])
    return problem.reweighted(w, problem.b).replace(nu=1, penalty=R.times(getattr(R, "lam", 1) / w.sum()))


def _log_N(side: Side, delta: Any) -> Any:
    """Over the side's reference rows."""
    reference = side.reference.live
    return side.divergence.log_normaliser(side.sign * reference.rows @ delta, reference.masses)


def _coefficients(problem: Problem | Program) -> tuple[Any, Any, dict[str, Any]]:
    """The variable δ, its penalty R(δ), and the problem's own constraints on it."""
    R = following(problem.program.R) if isinstance(problem, Problem) else problem.R  # parameters stay live
    delta = cp.Variable(problem.P.shape[1], name="delta")
    return delta, R.expression(delta), {f"custom{k}": c for k, c in enumerate(R.restrictions(delta))}


def _sides(problem: Problem | Program) -> list[tuple[Side, str]]:
    return list(zip(_program(problem).sides, SUFFIXES, strict=False))


def _program(problem: Problem | Program) -> Program:
    return problem if isinstance(problem, Program) else problem.program
