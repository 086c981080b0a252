"""Section 8.5, the outlier setting: exactly the bad rows are trimmed, and δ_fit converges."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._utils import Array, Mask, as_vector
from ..datasets import cube
from ..problems import TrimmedProblem
from .common import directions, general_claim, own
from .rates import Sweep, checked_sample, rates
from .report import Comparison, Hypothesis
from .stating import claim
from .steps import Steps, at_most, control, given, plot

_WRONG_WEIGHT = 1e-6  # of a row's own; rounding in ν·n moves far less


@general_claim("Lemma 2", "With ν = |G|/n, the weights trim exactly the bad rows on a ball about δ*.")
def lemma_2(
    X_p: Any = None,
    X_q: Any = None,
    *,
    delta: Any = None,
    outliers: Any = None,
    n: int = 2000,
    d: int = 10,
    seed: int = 0,
) -> Steps:
    """Lemma 2: if the bad rows B clear the good rows G at δ*, exactly B is trimmed at every δ near δ*.

    The lemma's radius is ρ = (min_B z − max_G z) / (3 C_lip), where C_lip bounds ‖∇z‖. The exact radius is ::

        min δ*·(x_B − x_G) / ‖x_B − x_G‖

    The weights are computed at ρ and at 0.99 times the exact radius, in the worst direction and 100 random
    ones. The control is 1.01 times the exact radius.

    Parameters
    ----------
    X_p, X_q, delta, outliers : optional
        Your own samples, their δ* and a boolean mask of B: all four or none. The default is `datasets.cube`.
    n, d : int
        The rows and columns of the generated samples.
    seed : int
        For those samples, and for the directions.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(b=1)  # the outliers lie among the good rows
    >>> dre.claims.lemma_2(data.X_p, data.X_q, delta=data.delta, outliers=data.outliers).verdict
    'does not apply'
    """
    rng = np.random.default_rng(seed)
    if not own(X_p=X_p, X_q=X_q, delta=delta, outliers=outliers):
        data = cube(n, d, seed=rng)
        X_p, X_q, delta, outliers = data.X_p, data.X_q, data.delta, data.outliers
    problem = TrimmedProblem(X_p, X_q, 1)
    P, Q, bad = problem.P, problem.Q, np.asarray(outliers)
    if bad.dtype != bool or bad.shape != (len(P),) or bad.all() or not bad.any():
        raise ValueError(f"outliers takes {len(P)} booleans, one for each row of X_p, not all the same.")
    truth, problem = as_vector(delta, P.shape[1], "delta"), problem.replace(nu=float(np.mean(~bad)))
    clear, gap = _clear(P, truth, bad)
    yield clear
    # ∇z is a numerator row less a weighted mean of denominator rows.
    lipschitz = sum(np.linalg.norm(rows - Q.mean(axis=0), axis=1).max() for rows in (P, Q))
    rho, (radius, worst) = float(gap / (3 * lipschitz)), _exact_radius(P[bad], P[~bad], truth)
    around = np.vstack([worst, directions(rng, 100, len(truth))])

    def misweighted(distance: float, towards: Array) -> int:
        shares = (problem.at(truth + distance * v).weights / problem.a for v in towards)
        return max(int(np.sum(np.abs(share - ~bad) > _WRONG_WEIGHT)) for share in shares)

    def test(name: str, distance: float) -> Comparison:
        return at_most(f"rows with a wrong weight, at {name}", misweighted(distance, around), 0)

    yield from (test("the lemma's radius", rho), test("0.99 × the exact radius", 0.99 * radius))
    yield at_most("the lemma's radius against the exact one", rho, radius)
    yield control("1.01 × the exact radius", test("that radius", 1.01 * radius))
    yield {"‖δ*‖, the least radius of a ball about 0 that holds δ*": float(np.linalg.norm(truth))}
    inside, outside = radius * np.linspace(0, 0.99, 12), radius * np.linspace(1.01, 1.2, 6)
    counts = [misweighted(distance, around[:1]) for distance in (*inside, *outside)]
    yield plot(
        "‖δ − δ*‖, in the worst direction",
        "rows with a wrong weight",
        ("measured", "inside the exact radius", inside, counts[:12], "-"),
        ("control", "outside it", outside, counts[12:], "-"),
        ("bound", "the lemma's radius", [rho, rho], [0, max(counts)]),
        ("bound", "the exact radius", [radius, radius], [0, max(counts)]),
        yticks=np.unique(np.linspace(0, max(counts), 5).round()),
    )


@claim(
    "Rate with outliers",
    "At λ = ν√(log d/|G|) the error has Theorem 2's order, √(k log d/n). The theorem itself needs a larger λ.",
    deterministic=False,
)
def theorem_2(
    *,
    n: int = 8000,
    d: int = 8,
    runs: int = 48,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Steps:
    """The rate of Theorem 2: with outliers that clear the good rows G, ‖δ_fit − δ*‖ = O(√(k log d / n)).

    This is no check of the theorem, which needs λ ≥ 2‖∇L(δ*, w*)‖∞: the report says how seldom that is met.

    The data are `datasets.cube`, with ``ν = |G|/n`` and ``λ = ν √(log d / |G|)``. The exponents of n, k and log d are
    fitted, and each 95% confidence interval must lie within a margin of ∓½: 0.15 for n, and 0.25 for the
    others. The controls are ν = 0.7 and ν = 0.9, where the error stalls, and λ = 0, where it grows like √d.

    Parameters
    ----------
    n : int
        The most rows; at least 2000. The sweep over n starts at n/16; those over k and d use n/2 and n/8.
    d : int
        The columns in the sweeps over n and k; at least 8.
    runs : int
        Independent repeats of every sweep; the controls get a quarter as many. Too few leave the intervals
        wider than the margins, and the verdict inconclusive.
    seed : int
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    progress : bool, default True

    Examples
    --------
    >>> import dre_cvx as dre
    >>> report = dre.claims.theorem_2(n=4000, runs=3)
    >>> report.measurements["exponent of n"] < -0.25 < report.measurements["exponent of n with ν = 0.9"]
    True
    """
    data = checked_sample(cube, n, d, runs, seed)
    yield _clear(data.X_p, data.delta, data.outliers)[0]
    controls = [Sweep("n", cube, f"ν = {nu}", nu=nu) for nu in (0.7, 0.9)]
    yield from rates(cube, controls, n, d, runs, seed, n_jobs=n_jobs, show=progress)


def _clear(P: Array, delta: Array, bad: Mask) -> tuple[Hypothesis, float]:
    gap = float((P[bad] @ delta).min() - (P[~bad] @ delta).max())
    return given("the bad rows clear the good ones at δ*", gap > 0, f"min_B z − max_G z = {gap:.3g}"), gap


def _exact_radius(bad: Array, good: Array, delta: Array) -> tuple[float, Array]:
    """How far δ must move before some bad row ties with a good one, and in which direction."""
    nearest, scores = [], good @ delta
    for row in bad:  # one at a time, as all the pairs may not fit in memory
        radii = (row @ delta - scores) / cdist([row], good)[0]
        nearest.append((float(radii.min()), good[radii.argmin()] - row))
    radius, direction = min(nearest, key=lambda pair: pair[0])
    return radius, direction / np.linalg.norm(direction)
