"""What the checks share: a draft of the report, the likelihood L = Σ w_i z_i, and bare conic solves."""

from typing import Any

import numpy as np

from .._utils import Array
from ..errors import DREError, UnboundedError
from ..formulations import Model
from ..problems import Problem, TrimmedProblem, kept_weights, tilt
from ..solvers import Options, Status
from ..solvers.conic import Setup, setups
from ..solving import certified
from .chart import Chart, Role, Series
from .report import Comparison, Control, Hypothesis, Report

# A conic solver closes the gap to GAP or better, and δ is only as accurate as the gap's square root.
GAP, VALUE_TOL, DELTA_TOL = 1e-9, 1e-6, 1e-4
ROUNDING = 1e-12  # a few thousand times the spacing of floats near 1
_RANK_TOL = 1e-7  # for singular values; its square, an eigenvalue of the covariance, is near that spacing


class Draft:
    """A `Report` that its check is still filling in: hypotheses first and, if they are met, the rest."""

    def __init__(self, claim: str, statement: str) -> None:
        self.claim, self.statement = claim, statement
        self.hypotheses: list[Hypothesis] = []
        self.tests: list[Comparison] = []
        self.controls: list[Control] = []
        self.measured: dict[str, float] = {}
        self.series: list[Series] = []

    def assume(self, text: str, met: bool, evidence: str) -> None:
        self.hypotheses.append(Hypothesis(text, met, evidence))

    def assume_maximiser(self, delta: Array | None) -> None:
        found = delta is not None
        self.assume("a maximiser exists", found, "certified" if found else "none; add an L2 penalty")

    def assume_full_rank(self, Q: Array) -> None:
        varying = Q[:, np.ptp(Q, axis=0) > 0]
        scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0)
        rank = int(np.linalg.matrix_rank(scaled, rtol=_RANK_TOL)) if varying.size else 0
        self.assume("cov(X_q) is positive definite", rank == Q.shape[1], f"rank {rank} of {Q.shape[1]}")

    @property
    def applies(self) -> bool:
        return all(hypothesis.met for hypothesis in self.hypotheses)

    def test(self, quantity: str, measured: float, bound: float, uncertainty: float = 0.0) -> None:
        self.tests.append(Comparison(quantity, measured, bound, uncertainty))

    def control(self, text: str, tests: list[Comparison]) -> None:
        self.controls.append(Control(text, tests))

    def plot(self, role: Role, label: str, x: Any, y: Any, joined: bool = False) -> None:
        self.series.append(Series(role, label, x, y, joined))

    def untested(self) -> Report:
        return Report(self.claim, self.statement, self.hypotheses)

    def report(self, xlabel: str, ylabel: str, **options: Any) -> Report:
        """The finished report. The arguments are for its chart's ``Axes.set``."""
        findings = self.hypotheses, self.tests, self.controls, self.measured
        return Report(self.claim, self.statement, *findings, Chart(xlabel, ylabel, self.series, options))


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
    """The certified δ̂, or None if there is no maximiser."""
    try:
        return certified(problem, options=Options(progress=False)).delta
    except UnboundedError:
        return None


def weights_at(problem: TrimmedProblem, delta: Array) -> Array:
    """The inner minimiser of (9): full weight on the share ν of the rows with the lowest δ·p."""
    return kept_weights(problem.P @ delta, problem.a, problem.nu)


def gradient(problem: TrimmedProblem, delta: Array, w: Array) -> Array:
    """∇L(δ, w) = Σ w_i (p_i − Σ u_j q_j), with u ∝ b·exp(Qδ)."""
    return w @ problem.P - w.sum() * tilt(problem.Q @ delta, problem.b)[1] @ problem.Q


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
    return Comparison(quantity, distance, DELTA_TOL, distance if flat else 0.0)


def value(model: Model, name: str) -> Array:
    return np.asarray(model.var_dict[name].value, dtype=float)
