"""Where δ = 0 stops being the answer: the least such λ, and the largest such ν.

δ = 0 is optimal unless some direction v has  (trimmed sum of Pv) − ν mean(Qv) > Σ l1|v|.  Any such v bounds λ_max
from below and ν_max from above. Moving to that bound and looking again (Dinkelbach's method) ends in a few
solves, so neither needs an LP over the rows.
"""

from dataclasses import replace

import numpy as np

from ..._utils import Array
from ...penalties import Separable
from ...problems import Program, Rule, trimmed_sum
from .newton import MOST_STEPS, maximise

ACCURACY = 1e-6  # relative; the last step usually lands exactly
_NEGLIGIBLE = 1e-9  # in spreads: a λ that counts as 0; and a tenth of it, a direction that does


def lambda_max_by_ascent(program: Program, factors: Array) -> float:
    """min_w max_j |Σ w_i (p_ij − mean q_j)| / f_j, for factors f > 0."""
    flat, nu = _linearised(program), program.rules[0].nu
    mean, floor = flat.Q[0], _NEGLIGIBLE * np.min(flat.spread / factors)
    lam = nu * np.max(np.abs(flat.a @ flat.P - mean) / factors)
    shrink, v = 0.5, None
    while v is None:  # from above, where directions are sparse
        if lam <= floor:
            return 0.0
        lam, shrink = lam * shrink, shrink**1.5
        v = _ascent(flat, nu, lam * factors)
    while v is not None:
        last = lam
        lam = (trimmed_sum(flat.P @ v, flat.a, nu)[0] - nu * mean @ v) / (factors @ np.abs(v))
        v = _ascent(flat, nu, lam * factors * (1 + ACCURACY)) if lam > last * (1 + ACCURACY) else None
    return float(max(lam, last))


def nu_max(program: Program, kinks: Array) -> float:
    """max Σ w over 0 ≤ w ≤ a, subject to |Σ w_i (p_i − mean q)| ≤ kinks."""
    flat, nu = _linearised(program), 1.0
    while (v := _ascent(flat, nu * (1 - ACCURACY), kinks)) is not None:
        scores = flat.P @ v - flat.Q[0] @ v
        order = np.argsort(scores)
        shares, sums = (np.append(0, np.cumsum(x[order])) for x in (flat.a, flat.a * scores))
        rising = slice(len(sums) - 1 - np.argmin(sums[::-1]), None)
        last, nu = nu, float(np.interp(kinks @ np.abs(v), sums[rising], shares[rising]))
        if not 0 < nu < last * (1 - ACCURACY):
            return min(nu, last)
    return nu


def _linearised(program: Program) -> Program:
    """The programme with log N replaced by its tangent at 0."""
    live = program.without_weightless_rows()
    return replace(live, Q=(live.b @ live.Q)[None], b=np.ones(1))


def _ascent(flat: Program, nu: float, kinks: Array) -> Array | None:
    """A direction that beats δ = 0, if there is one. A ridge term keeps it finite."""
    bounded = replace(flat, rules=(Rule(nu),), R=Separable(kinks, flat.spread**2 / 2))
    v = maximise(bounded, None, MOST_STEPS, show=False).trace[-1][0]
    return v if np.abs(v * flat.spread).max() > _NEGLIGIBLE / 10 else None
