"""Where δ = 0 is the answer: the least such λ, and the largest such ν."""

from __future__ import annotations

import numpy as np

from ..errors import DREError
from ..problems import Problem, TrimmedProblem
from ..samples import Array
from .balance import Balance, Block, balance
from .sides import score, sides_of
from .ties import find_ties


def lambda_max(problem: Problem, factors: Array, delta: Array | None = None) -> float:
    """The least λ at which an L1 term λ Σ f_j|δ_j| zeroes every coefficient with f_j > 0.

    That is min_w max_j |gradient_j| / f_j over the weights that (20) allows. If some f_j are 0, pass the
    optimal `delta` with all other coefficients held at zero.
    """
    delta = np.zeros(len(factors)) if delta is None else delta
    points = [score(side, delta) for side in sides_of(problem._without_weightless_rows())]
    ties, spread = find_ties(points, 1e-7), problem._spread
    unit = np.median((spread / np.where(factors > 0, factors, np.nan))[factors > 0])
    halfwidth = np.where(factors > 0, 0, 1e-7 * spread)
    stretch = np.where(factors > 0, unit * factors, 1e-6 * spread)  # keeps a coarsely pooled LP feasible
    return float(unit * _solved(balance(ties.blocks, ties.gradient, halfwidth, stretch, spread)).stretch)


def nu_max(problem: TrimmedProblem) -> float:
    """The largest ν at which δ = 0 is optimal: max Σ w subject to |Σ w_i (p_i − mean q)| ≤ l1."""
    live, zero = problem._without_weightless_rows(), np.zeros(len(problem._l1))
    block = Block(live.P, live.b @ live.Q, 1, live.a, cost=-1.0)
    return min(1.0, -_solved(balance([block], zero, problem._l1, zero, problem._spread)).value)


def _solved(found: Balance | None) -> Balance:
    if found is None:
        raise DREError("The linear programme for δ = 0 failed. Look for columns with extreme values.")
    return found
