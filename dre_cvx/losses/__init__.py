"""The two ingredients of the loss: a divergence, which makes the ratio of a score, and a trimming. ::

    max_{δ, t, c}  Σ a_i ψ(δ·p_i − t) + ν (t + c) − ν Σ b_j f*(δ·q_j + c) − R(δ)

The ratio is r(x) = f*′(δ·x + c), which averages 1 over the denominator, and a row's weight is a_i ψ′(δ·p_i − t).
The paper has `KL` and `Hinge`. Pass others as ``divergence=`` and ``trimming=``.
"""

from .curves import Tilt
from .divergences import KL, Bounded, ChiSquared, Divergence, EmpiricalLikelihood
from .trimmings import Hinge, Soft, Trimming

__all__ = ["KL", "ChiSquared", "EmpiricalLikelihood", "Bounded", "Divergence", "Hinge", "Soft", "Trimming"]
