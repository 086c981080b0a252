"""Sections 8.3 and 8.4: the likelihood is strongly concave, and so the L1 estimate is near δ*."""

from typing import Any

import numpy as np

from .._utils import Array, as_number, as_vector
from ..datasets import cube
from ..penalties import L1
from ..problems import TrimmedProblem
from ..tables import as_matrix, require_finite
from .common import VALUE_TOL, directions, general_claim, has_full_rank, log_ratios, own, sup, tilted
from .report import ROUNDING, Comparison
from .steps import Steps, at_most, control, equal, fitted, given, plot

_PAIRED_ROWS = 200  # the sum over pairs is quadratic in the rows, and the identity holds on any subset
_STEP, _STEP_TOL = 3e-3, 1e-4  # a second difference is off by about the square of its step


@general_claim("Lemma 1", "−∇²L = ν Cov_u(Q) is at least ν cov(Q)/(2C_r²), and even ν cov(Q)/C_r.")
def lemma_1(X_q: Any = None, *, n: int = 1000, d: int = 5, seed: int = 0) -> Steps:
    """Lemma 1: L = Σ w_i z_i is strongly concave in δ. With u ∝ exp(Qδ) and C_r = 1/min_j r(q_j; δ), ::

        −∇²L / ν  =  Cov_u(Q)  =  ½ Σ_{i≠j} u_i u_j (q_i − q_j)(q_i − q_j)ᵀ  ⪰  cov(Q) / (2 C_r²)

    The sharper bound cov(Q) / C_r is tested too. Neither the numerator nor ν enters. The identities are
    compared with second differences of L, at random δ of growing size. The controls drop the ½, and use the
    C_r of δ = 0 at a large δ.

    Parameters
    ----------
    X_q : array_like, optional
        Your own denominator sample. By default it comes from `datasets.cube`.
    n, d : int
        The rows and columns of the generated sample.
    seed : int
        For that sample, and for the directions of δ.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.lemma_1([[0, 1], [1, 3], [2, 0], [5, 5]]).verdict
    'verified'
    """
    rng = np.random.default_rng(seed)
    Q = cube(n, d, k=1, seed=rng).X_q if X_q is None else as_matrix(X_q, "X_q")
    require_finite(Q, "X_q", [f"x{j}" for j in range(Q.shape[1])])
    yield has_full_rank(Q)
    # The lemma does not change under a linear map of the rows, and this one makes cov(Q) = I.
    Q = np.linalg.qr((Q - Q.mean(axis=0)) / Q.std(axis=0))[0] * np.sqrt(len(Q))
    sizes = np.linspace(0.05, 1, 12)
    deltas, probes = sizes[:, None] * directions(rng, 12, Q.shape[1]), directions(rng, 12, Q.shape[1])
    least = np.array([_least_curvature(Q, delta) for delta in deltas])
    inverse = np.array([np.exp(log_ratios(Q, delta).min()) for delta in deltas])  # 1/C_r
    yield given("r ≥ 1/C_r on X_q", inverse.min() > 0, f"1/C_r ≥ {inverse.min():.3g}")
    curvatures = [_curvatures(Q, delta, v) for delta, v in zip(deltas, probes, strict=True)]
    differences, covariances, pairs = np.transpose(curvatures)
    tol = _STEP_TOL * sup(differences)

    def identity(name: str, found: Array) -> Comparison:
        return equal(f"{name} against second differences", found, differences, tol=tol)

    yield from (identity("Cov_u(Q)", covariances), identity("½ Σ over pairs", pairs / 2))
    floors = {"1/(2C_r²)": inverse**2 / 2, "1/C_r": inverse}
    for name, floor in floors.items():
        yield at_most(f"{name} against the least curvature", floor, least)
        yield {f"at ‖δ‖ = 1, the least curvature over {name}": float(least[-1] / floor[-1])}

    far = _least_curvature(Q, 10 * deltas[-1])
    yield control("the ½ dropped", identity("Σ over pairs", pairs))
    yield control("the C_r of δ = 0, at ‖δ‖ = 10", at_most("1/(2C_r²) against the least curvature", 0.5, far))
    yield plot(
        "‖δ‖, in units where cov(Q) = I",
        "curvature",
        ("measured", "least eigenvalue of Cov_u(Q)", sizes, least),
        *(("bound", f"the floor {name}", sizes, floor) for name, floor in floors.items()),
        ("bound", "the control's floor, with C_r = 1", [sizes[0], 10], [0.5, 0.5]),
        ("control", "‖δ‖ = 10", [10], [far]),
        xscale="log",
        yscale="log",
    )


@general_claim("Theorem 1", "e = δ_fit − δ* lies in the cone ‖e_rest‖₁ ≤ 3‖e_S‖₁, and ‖e‖ ≤ 1.5√k λ/κ.")
def theorem_1(
    X_p: Any = None,
    X_q: Any = None,
    *,
    delta: Any = None,
    nu: float | None = None,
    lam: float | None = None,
    n: int = 4000,
    d: int = 50,
    seed: int = 0,
) -> Steps:
    """Theorem 1: if λ ≥ 2‖∇L(δ*, w*)‖∞, the L1 estimate is near δ*.

    With e = δ_fit − δ*, S the support of δ* and k its size, the three steps of the proof are tested ::

        ⟨∇L(δ*, w*) − ∇L(δ_fit, w*), e⟩ + ½λ‖e_rest‖₁ ≤ 1.5 λ‖e_S‖₁
        ‖e_rest‖₁ ≤ 3‖e_S‖₁
        ‖e‖ ≤ 1.5 √k λ / κ,    κ = ν λ_min(cov Q) / (2 C_r²)

    w* trims at δ*, which makes (11) hold with κ₂ = τ₂ = 0; that is tested too. The control is λ/100, and on
    generated samples also a fit with ν = 1.

    Parameters
    ----------
    X_p, X_q, delta, nu : optional
        Your own samples, their δ* and the share kept: all four or none. The default is `datasets.cube`.
    lam : float, optional
        By default the least that the theorem allows.
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.theorem_1().verdict, dre.claims.theorem_1(lam=1e-4).verdict
    ('verified', 'does not apply')
    """
    generated = not own(X_p=X_p, X_q=X_q, delta=delta, nu=nu)
    if generated:
        data = cube(n, d, seed=seed)
        X_p, X_q, delta, nu = data.X_p, data.X_q, data.delta, data.nu
    problem = TrimmedProblem(X_p, X_q, nu)  # type: ignore[arg-type]
    truth = as_vector(delta, problem.P.shape[1], "delta")
    least = 2 * sup(problem.at(truth).gradient)
    lam = least if lam is None else as_number(lam, "lam", "a finite λ > 0", lambda v: 0 < v < np.inf)
    estimate = fitted(problem.replace(penalty=L1(lam)))
    yield given("λ ≥ 2‖∇L(δ*, w*)‖∞ and λ > 0", lam >= least and lam > 0, f"{lam:.4g} against {least:.4g}")
    yield given("δ* ≠ 0", bool(truth.any()), f"k = {np.count_nonzero(truth)}")
    yield has_full_rank(problem.Q)
    yield given("a maximiser exists", estimate is not None)
    assert estimate is not None
    yield from (tests := _steps(problem, truth, estimate, lam))
    mismatch = (problem.at(estimate).weights - problem.at(truth).weights) @ problem.P
    yield at_most("(11) ⟨∇L(δ_fit, w_fit) − ∇L(δ_fit, w*), e⟩", mismatch @ (estimate - truth), ROUNDING)
    floor, inverse = kappa(problem, truth, estimate)
    yield {"κ": floor, "the bound on ‖e‖ under Lemma 1's sharper floor": tests[2].bound * inverse / 2}

    changes = {"λ/100": (problem.nu, lam / 100)}
    if generated:  # on other samples there may be nothing that needs trimming
        changes["a fit with ν = 1"] = (1, lam)
    steps = ["basic inequality", "cone", "error bound"]
    series = [("measured", f"λ = {lam:.3g}", steps, [test.tightness for test in tests])]
    for text, (share, strength) in changes.items():
        broken = _steps(problem, truth, fitted(problem.replace(nu=share, penalty=L1(strength))), strength)
        yield control(text, *broken)
        series.append(("control", text, steps, [test.tightness for test in broken]))
    series.append(("bound", "the bound", steps, [1.0] * 3))
    yield plot("step of the proof", "measured / bound", *series, yscale="symlog")


def _least_curvature(Q: Array, delta: Array) -> float:
    u = tilted(Q, delta)[1]
    centred = Q - u @ Q
    return float(np.linalg.eigvalsh(centred.T * u @ centred)[0])


def _curvatures(Q: Array, delta: Array, v: Array) -> tuple[Any, Any, Any]:
    """−∂²L/ν along v three ways: by differences, as Var_u(Qv), and as the sum over pairs without its ½."""
    Q = Q[:: -(-len(Q) // _PAIRED_ROWS)]
    s, h = Q @ v, _STEP / max(np.ptp(Q @ v), 1)
    # L is linear in δ but for −ν log N(δ).
    (below, _), (middle, u), (above, _) = (tilted(Q, delta + step * v) for step in (-h, 0, h))
    return (below - 2 * middle + above) / h**2, u @ (s - u @ s) ** 2, u @ np.subtract.outer(s, s) ** 2 @ u


def kappa(problem: TrimmedProblem, truth: Array, estimate: Array) -> tuple[float, float]:
    """Lemma 1's κ between δ* and δ_fit, and 1/C_r. As log r is concave in δ, it is least at one of the ends."""
    inverse = float(np.exp(min(log_ratios(problem.Q, end).min() for end in (truth, estimate))))
    variance = np.linalg.svd(problem.Q - problem.Q.mean(axis=0), compute_uv=False)[-1] ** 2 / len(problem.Q)
    return float(problem.nu * variance * inverse**2 / 2), inverse


def _steps(problem: TrimmedProblem, truth: Array, estimate: Array | None, lam: float) -> list[Comparison]:
    names = ["basic inequality (26)", "cone: ‖e_rest‖₁ against 3‖e_S‖₁", "‖e‖ against 1.5√k λ/κ"]
    if estimate is None:  # a control with no maximiser has an infinite error
        return [at_most(name, np.inf, 0.0) for name in names]
    e, S, w = estimate - truth, truth != 0, problem.at(truth).weights
    on, off = np.abs(e[S]).sum(), np.abs(e[~S]).sum()
    drop = (problem.at(truth, w).gradient - problem.at(estimate, w).gradient) @ e
    floor = kappa(problem, truth, estimate)[0]
    radius = 1.5 * np.sqrt(S.sum()) * lam / floor if floor else np.inf
    return [
        # With k = 1 this can be an equality, so it gets the tolerance to which δ_fit is certified.
        at_most(names[0], drop + 0.5 * lam * off, 1.5 * lam * on * (1 + VALUE_TOL)),
        at_most(names[1], off, 3 * on),
        at_most(names[2], float(np.linalg.norm(e)), radius),
    ]
