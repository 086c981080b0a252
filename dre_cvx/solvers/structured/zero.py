"""Where δ = 0 stops being the answer: the least such λ, and the largest such ν.

δ = 0 is optimal unless some direction v has  (trimmed sum of Pv) − ν mean(Qv) > Σ l1|v|.  Any such v bounds λ_max
from below and ν_max from above. Moving to that bound and looking again (Dinkelbach's method) ends in a few
solves, so neither needs an LP over the rows.
"""

from __future__ import annotations

import numpy as np

from ...problems import TrimmedProblem
from ...samples import Array
from ...trimming import trimmed_sum
from .newton import maximise

ACCURACY = 1e-6  # relative; the last step usually lands exactly


def lambda_max(problem: TrimmedProblem, factors: Array) -> float:
    """min_w max_j |Σ w_i (p_ij − mean q_j)| / f_j, for factors f > 0."""
    flat = _linearised(problem)
    mean, floor = flat.Q[0], 1e-9 * np.min(flat._spread / factors)
    lam, shrink, v = flat.nu * np.max(np.abs(flat.a @ flat.P - mean) / factors), 0.5, None
    while v is None:  # from above, where directions are sparse
        if lam <= floor:
            return 0.0
        lam, shrink = lam * shrink, shrink**1.5
        v = _ascent(flat._with(_l1=lam * factors))
    while v is not None:
        last = lam
        lam = (trimmed_sum(flat.P @ v, flat.a, flat.nu)[0] - flat.nu * mean @ v) / (factors @ np.abs(v))
        v = _ascent(flat._with(_l1=lam * factors * (1 + ACCURACY))) if lam > last * (1 + ACCURACY) else None
    return float(max(lam, last))


def nu_max(problem: TrimmedProblem) -> float:
    """max Σ w over 0 ≤ w ≤ a, subject to |Σ w_i (p_i − mean q)| ≤ l1."""
    flat, nu = _linearised(problem), 1.0
    while (v := _ascent(flat._with(nu=nu * (1 - ACCURACY)))) is not None:
        scores = flat.P @ v - flat.Q[0] @ v
        order = np.argsort(scores)
        shares, sums = (np.append(0, np.cumsum(x[order])) for x in (flat.a, flat.a * scores))
        rising = slice(len(sums) - 1 - np.argmin(sums[::-1]), None)
        last, nu = nu, float(np.interp(flat._l1 @ np.abs(v), sums[rising], shares[rising]))
        if not 0 < nu < last * (1 - ACCURACY):
            return min(nu, last)
    return nu


def _linearised(problem: TrimmedProblem) -> TrimmedProblem:
    """The problem with log N replaced by its tangent at 0, and a ridge term that keeps it bounded."""
    live = problem._without_weightless_rows()
    return live._with(Q=(live.b @ live.Q)[None], b=np.ones(1), _l2=problem._spread**2 / 2)


def _ascent(problem: TrimmedProblem) -> Array | None:
    v = maximise(problem, None, 300, show=False).trace[-1][0]
    return v if np.abs(v * problem._spread).max() > 1e-10 else None
