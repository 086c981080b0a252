"""What the checks share: common hypotheses, tolerances and bare conic solves."""

from typing import Any

import numpy as np

from .._utils import Array
from ..errors import DREError, UnboundedError
from ..model import Model
from ..problems import Problem, tilt
from ..solvers import Options, Status
from ..solvers.conic import Setup, setups
from ..solving import certified
from .report import Comparison, Hypothesis
from .steps import at_most, given

# A conic solver closes the gap to GAP or better, and δ is only as accurate as the gap's square root.
GAP, VALUE_TOL, DELTA_TOL = 1e-9, 1e-6, 1e-4
ROUNDING = 1e-12  # a few thousand times the spacing of floats near 1
_RANK_TOL = 1e-7  # for singular values; its square, an eigenvalue of the covariance, is near that spacing


def has_maximiser(delta: Array | None) -> Hypothesis:
    return given(
        "a maximiser exists", delta is not None, "none; add an L2 penalty" if delta is None else "certified"
    )


def has_full_rank(Q: Array) -> Hypothesis:
    varying = Q[:, np.ptp(Q, axis=0) > 0]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    rank = int(np.linalg.matrix_rank(scaled, rtol=_RANK_TOL)) if varying.size else 0
    return given("cov(X_q) is positive definite", rank == Q.shape[1], f"rank {rank} of {Q.shape[1]}")


def own(**arguments: Any) -> bool:
    """Whether the user brought these, which only make sense together."""
    missing = [name for name, value in arguments.items() if value is None]
    if 0 < len(missing) < len(arguments):
        raise ValueError(
            f"{missing[0]} is missing. To check your own samples pass {', '.join(arguments)}; "
            "to check generated ones pass none of them."
        )
    return not missing


def fitted(problem: Problem) -> Array | None:
    """The certified δ_fit, or None if there is no maximiser."""
    try:
        return certified(problem, options=Options(progress=False)).delta
    except UnboundedError:
        return None


def log_ratios(Q: Array, delta: Array) -> Array:
    """log r(q_j; δ) for each row of the denominator."""
    return Q @ delta - tilt(Q @ delta, np.full(len(Q), 1 / len(Q)))[0]


def sup(values: Any) -> float:
    """The ∞-norm."""
    return float(np.max(np.abs(values)))


def directions(rng: np.random.Generator, count: int, d: int) -> Array:
    """Random unit vectors, as rows."""
    vectors = rng.normal(size=(count, d))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def solved(model: Model) -> Model:
    """Solve a model as it is written. Neither the oracle nor another formulation has a say in the answer."""
    # `solve` can ask for less, as the oracle catches what falls short. Here only the status vouches.
    ecos, clarabel = ("abstol", "reltol", "feastol"), ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    tries = [Setup("ECOS", dict.fromkeys(ecos, GAP / 10))] * (setups(Options())[0].solver == "ECOS")
    for gap, step in [(GAP / 1000, 0.9), (GAP, 0.9), (GAP, 0.7)]:
        tries.append(Setup("CLARABEL", {**dict.fromkeys(clarabel, gap), "max_step_fraction": step}))
    for setup in tries:
        if (status := setup.run(model)) is Status.OPTIMAL:
            return model
    raise DREError(
        f"No conic solver reached full accuracy ({status}), so the claim cannot be judged on these "
        "samples. Try fewer rows, columns of similar size, or an L2 penalty."
    )


def same_delta(quantity: str, distance: float, excess: float) -> Comparison:
    """Two solvers' δs agree. If they differ but their objectives, `excess` apart, do not, that is undecided:
    along so flat a direction neither solver can place δ."""
    flat = distance > DELTA_TOL and abs(excess) <= VALUE_TOL
    return at_most(quantity, distance, DELTA_TOL, uncertainty=distance if flat else 0.0)


def value(model: Model, name: str) -> Array:
    return np.asarray(model.var_dict[name].value, dtype=float)
