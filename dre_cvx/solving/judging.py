"""`certify`: the oracle's verdict, with whatever evidence it needs fetched from a solver."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, as_number, as_vector, blas_threads_for
from ..conic import Witness, conic_form
from ..kkt import Certificate, Ray, examine, find_ray, statement_of
from ..methods import Options
from ..methods.conditioning import SENTINEL
from ..methods.structured import structured
from ..penalties import Separable
from ..problems import Problem


def certify(problem: Problem, delta: ArrayLike, weights: Any = None, *, tol: float = 1e-6) -> Certificate:
    """Judge any candidate, from anywhere, against the optimality conditions.

    With m the mean of the denominator's rows under u ∝ b·exp(Qδ), they are ::

        (18)  Σ w_i = ν        (19)  0 ≤ w_i ≤ a_i
        (20)  w_i = a_i where z_i < t,  w_i = 0 where z_i > t
        stationarity:  Σ w_i (p_i − m) ∈ ∂R(δ)

    Small residuals say little where the objective is flat. So it also proves that a maximiser exists, and bounds
    how far δ and the log-ratios are from it.

    Parameters
    ----------
    problem : any of the four problems
    delta : array_like of shape (d,)
    weights : array_like of shape (n_p,), optional
        The weights of (9), which are the multipliers of (8) or (7). For a problem with two sides, the pair
        (α, β). By default the oracle finds the best ones for this δ.
    tol : float, default 1e-6
        The largest residual that passes.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import numpy as np, dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> dre.certify(problem, [np.log(3)]).ok
    True
    >>> dre.certify(problem, [np.log(3) + 1e-7]).delta_error > 1e-7
    array([ True])
    >>> dre.certify(problem, [1.01 * np.log(3)]).failed
    ('stationarity', 'gap')
    """
    if not isinstance(problem, Problem):
        raise TypeError(
            f"certify takes a problem, such as dre.TrimmedProblem(...), not {type(problem).__name__}."
        )
    delta = as_vector(delta, problem.P.shape[1], "delta")
    given = None if weights is None else problem.program.per_side(weights, "weights")
    with blas_threads_for(problem.program.entries), np.errstate(all="ignore"):  # the oracle rejects NaN
        judge = Judge(problem, tol)
        certificate = None if judge.stated.custom else judge.certificate(delta, given)
        # A bound is tighter at a better point, and can be carried back from there.
        if certificate is None or (certificate.unchecked and not certificate.failed):
            certificate = judge.certificate(delta, given, judge.polish(delta))
        elif judge.stated.blocks and given is None and not certificate and (witness := judge.polish(delta)):
            # The oracle's own search for the tied rows' weights knows a block only by the box around it.
            helped = judge.certificate(delta, witness.weights, witness)
            certificate = helped if helped else certificate
        if judge.stated.custom and certificate.gap == np.inf:
            return replace(certificate, ray=judge.ray([delta]))
        return certificate


class Judge:
    """The oracle for one problem. A solver supplies witnesses, and has no other say."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.stated = problem, statement_of(problem)
        self.tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)

    def polish(self, delta: Array, interior: bool = False) -> Witness | None:
        """A better point near δ. An `interior` one is a second opinion, by other means."""
        from ..methods.local import polish

        program, custom = self.problem.program, self.stated.custom
        if not self.stated.blocks:
            return polish(program, custom, delta, interior and custom is not None)
        # A group lasso is exact in the structured solver. But only the polish handles sentinels, and it needs cones.
        if interior or max(np.abs(X / program.spread).max() for X in (program.P, program.Q)) > SENTINEL:
            form, bare = conic_form(program.R, len(delta)), Separable(0 * delta, 0 * delta)
            found: Any = form and polish(replace(program, R=bare), form, delta, interior=False)
        else:
            found = next(structured(program, Options(start=delta, progress=False)))
        return found and Witness(found.delta, found.weights, found.delta, np.zeros(0))

    def certificate(
        self, delta: Array, weights: list[Array] | None, witness: Witness | None = None
    ) -> Certificate:
        form, x = self.stated.custom, None
        if form is not None and witness is not None:
            from ..methods.local import variables_at

            slope = np.abs(form.slope(witness.x, witness.y)[: len(delta)] / self.stated.spread).max()
            same = np.array_equal(delta, witness.delta)
            x = witness.x if same else variables_at(form, delta, self.stated.spread, slope)
            weights = weights or witness.weights
        return examine(self.stated, delta, weights, self.tol, witness, x)

    def ray(self, hints: list[Array]) -> Ray | None:
        if (form := self.stated.custom) is None:
            return find_ray(self.stated, hints)
        from ..methods.local import far_variables

        return find_ray(self.stated, hints, complete=lambda v: far_variables(form, v, self.stated.spread))
