"""The paper's problems in cvxpy. Each function returns an unsolved `Model`, which you can change.

Their few lines of cvxpy are in `dre_cvx/equations.py`: read them beside the paper. Scaling, retries and statuses are
the business of `dre.solve` and `dre.solve_model`.

P and Q are ``problem.P`` and ``problem.Q``: the features less ``problem.origin``, which is the median of a column
that lies over 30 spreads from 0, and 0 for any other. Write your own terms on them too.

Under another of `dre.losses`, log N(δ) becomes Σ b_j f*(δ·q_j + c) − c with a variable c, and Σ a_i ε_i becomes
−Σ a_i ψ(−ε_i) with no "slack" constraint. In the dual, KL becomes Σ m b_j f(u_j/m b_j).
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from . import equations
from ._utils import Array
from .latex import definitions
from .model import Model, join
from .objective import Program
from .penalties import following
from .problems import Problem, TrimmedProblem

__all__ = ["Model", "criterion", "primal", "delta_step", "dual", "fixed_threshold", "symmetric", "join"]


def criterion(problem: Problem) -> Model:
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
    if problem.program.share is None:
        raise ValueError("criterion takes a TrimmedProblem; formulations.primal takes any problem.")
    return _model(equations.criterion(_live(problem)), problem)


def primal(problem: Problem) -> Model:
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
    return _model(equations.slack_form(_live(problem), always_hinged=True), problem)


def delta_step(problem: Problem, weights: Any, contested: Any = None) -> Model:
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
    program = _live(problem)
    held = program.feasible(weights)
    marks = [0 * w for w in held] if contested is None else program.per_side(contested, "contested")
    step = equations.delta_step(program, held, [mark > 0 for mark in marks])
    return _model(step, problem, None if marks[0].any() else _untrimmed(problem, held[0]))


def dual(problem: Problem) -> Model:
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
    if not problem.program.has_dual:
        raise ValueError("The dual needs a built-in penalty, no constraints and a dual loss; use the primal.")
    return _model(equations.dual(problem.program), problem)


def fixed_threshold(problem: Problem) -> Model:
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
    if [rule.t0 is None for rule in problem.rules] != [False]:
        raise ValueError("fixed_threshold takes a ThresholdProblem; formulations.primal takes any problem.")
    return _model(equations.slack_form(_live(problem)), problem)


def symmetric(problem: Problem) -> Model:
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
    program = _live(problem)
    if program.share is not None or any(rule.nu < 1 for rule in program.rules):
        raise ValueError("symmetric takes a SymmetricProblem; formulations.primal takes any problem.")
    if len(program.rules) == 1:  # its threshold serves both sides, which makes it another problem
        return _model(equations.slack_form(replace(program, rules=2 * program.rules)), problem, None)
    return _model(equations.slack_form(program), problem)


def _live(problem: Problem) -> Program:
    """With the user's own cvxpy parameters in it, so that a model follows their values."""
    return replace(problem.program, R=following(problem.program.R))


def _model(named: equations.Named, problem: Problem, origin: Any = ...) -> Model:
    """Its `origin` is the problem that has the same answer, if that is not `problem` itself."""
    model = Model(named.objective, named.constraint_dict, problem if origin is ... else origin)
    model.factor, model.problem = 1.0, problem
    model.defined = definitions(problem.program, dual="moments" in named.constraint_dict)
    return model


def _untrimmed(problem: Problem, weights: Array) -> Problem | None:
    """The δ-subproblem of (9) is ν times this problem, which the oracle knows."""
    if not (isinstance(problem, TrimmedProblem) and problem.program.share):
        return None
    w, R = np.clip(weights, 0, problem.a), cast(Any, problem.terms[0])
    return problem.reweighted(w, problem.b).replace(nu=1, penalty=R.times(getattr(R, "lam", 1) / w.sum()))
