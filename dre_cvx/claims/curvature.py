"""Sections 8.3 and 8.4: the likelihood is strongly concave, and so the L1 estimate is near δ*."""

from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from .._utils import Array, as_number, as_vector
from ..datasets import cube
from ..penalties import L1
from ..problems import TrimmedProblem
from ..tables import as_matrix, require_finite
from .common import directions, has_full_rank, identity, inequality, log_ratios, sup, tilted
from .report import ROUNDING
from .samples import own_or_drawn, paper_claim
from .stating import claim
from .steps import Steps, at_most, control, equal, fitted, given, plot

_PAIRED_ROWS = 200  # the sum over pairs is quadratic in the rows, and the identity holds on any subset
_ROOM = 1.001  # for a step that can be an equality
_ESTIMATED = "The least variance on the cone can only be estimated. This estimate is from above, and so is κ."
_VACUOUS = "The theorem's λ is so large that δ_fit = 0: it holds, and says nothing. That takes more rows."
_STEP, _STEP_TOL = 3e-3, 1e-4  # a second difference is off by about the square of its step


@paper_claim("Lemma 1", "−∇²L = ν Cov_u(Q) is at least ν cov(Q)/(2C_r²), and even ν cov(Q)/C_r.")
@own_or_drawn(partial(cube, k=1), n=1000, d=5)
def lemma_1(X_q: Any, *, seed: int) -> Steps:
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
    rng, Q = np.random.default_rng(seed), as_matrix(X_q, "X_q")
    require_finite(Q, "X_q", [f"x{j}" for j in range(Q.shape[1])])
    yield has_full_rank(Q)
    # The lemma does not change under a linear map of the rows, and this one makes cov(Q) = I.
    Q = np.linalg.qr((Q - Q.mean(axis=0)) / Q.std(axis=0))[0] * np.sqrt(len(Q))
    deltas = (sizes := np.linspace(0.05, 1, 12))[:, None] * directions(rng, 12, Q.shape[1])
    inverse = np.array([np.exp(log_ratios(Q, delta).min()) for delta in deltas])  # 1/C_r
    yield given("r ≥ 1/C_r on X_q", inverse.min() > 0, f"1/C_r ≥ {inverse.min():.3g}")
    probes, problem = directions(rng, 12, Q.shape[1]), TrimmedProblem(Q, Q, 1)
    differences, covariances, pairs = np.transpose([*map(partial(_curvatures, Q), deltas, probes)])
    name, tol = "against second differences", _STEP_TOL * sup(differences)
    yield equal(f"Cov_u(Q) {name}", differences, covariances, tol=tol)
    yield identity(f"½ Σ over pairs {name}", differences, pairs / 2, "the ½ dropped", pairs, tol)
    *least, far = (np.linalg.eigvalsh(-problem.at(delta).hessian)[0] for delta in [*deltas, 10 * deltas[-1]])
    series: list[Any] = [("measured", "least eigenvalue of Cov_u(Q)", sizes, least)]
    for name, floor in {"1/(2C_r²)": inverse**2 / 2, "1/C_r": inverse}.items():
        yield at_most(f"{name} against the least curvature", floor, least)
        yield {f"at ‖δ‖ = 1, the least curvature over {name}": least[-1] / floor[-1]}
        series += [("bound", f"the floor {name}", sizes, floor)]
    yield control("the C_r of δ = 0, at ‖δ‖ = 10", at_most("1/(2C_r²) against the least curvature", 0.5, far))
    series += [("bound", "the control's floor", [0.05, 10], [0.5, 0.5]), ("control", "‖δ‖ = 10", [10], [far])]
    yield plot("‖δ‖, in units where cov(Q) = I", "curvature", *series, xscale="log", yscale="log")


@claim("Lemma 1, in full", "For d > n, the floor on the curvature has a term in ‖u‖₁.", deterministic=False)
def lemma_1_in_full(n: int = 200, d: int = 300, seed: int = 0) -> Steps:
    """(23): −uᵀ∇²L(δ* + u) u ≥ ν (κ′‖u‖² − c‖u‖₁²/√n) / (2C_r²), from the sparsest u to one that moves no score.

    κ′ = ⅓ is the cube's variance. With c/√n the largest entry of cov(Q) − κ′I, Assumption 2 holds for every u.
    """
    data = cube(n, d, seed=(rng := np.random.default_rng(seed)))
    problem, covariance = TrimmedProblem(data.X_p, data.X_q, data.nu), np.cov(data.X_q.T, ddof=0)
    sparse = [np.pad(directions(rng, 1, k)[0], (0, d - k)) for k in np.geomspace(1, d, 12).astype(int)]
    us = np.array([*sparse, np.linalg.eigh(covariance)[1][:, 0]]) / 2
    curvatures = [-u @ problem.at(data.delta + u).hessian @ u for u in us]
    scales = np.array([data.nu * np.exp(2 * log_ratios(data.X_q, data.delta + u).min()) / 2 for u in us])
    floors, price = scales * np.sum(us**2, axis=1) / 3, sup(covariance - np.eye(d) / 3)
    name = "(23) the floor against the curvature"
    yield at_most(name, floors - scales * price * np.abs(us).sum(axis=1) ** 2, np.maximum(curvatures, 0))
    yield control("the term in ‖u‖₁ left out", at_most(name, floors, np.maximum(curvatures, 0)))
    yield {"c": price * n**0.5}


@paper_claim("Theorem 1", "e = δ_fit − δ* lies in the cone ‖e_rest‖₁ ≤ 3‖e_S‖₁, and ‖e‖ ≤ 1.5√k λ/κ.")
@own_or_drawn(cube, n=4000, d=50)
def theorem_1(X_p: Any, X_q: Any, *, delta: Any, nu: float, lam: float | None = None, drawn: bool) -> Steps:
    """Theorem 1: if λ ≥ 2‖∇L(δ*, w*)‖∞, the L1 estimate is near δ*.

    With e = δ_fit − δ*, S the support of δ* and k its size, the three steps of the proof are tested ::

        ⟨∇L(δ*, w*) − ∇L(δ_fit, w*), e⟩ + ½λ‖e_rest‖₁ ≤ 1.5 λ‖e_S‖₁
        ‖e_rest‖₁ ≤ 3‖e_S‖₁
        ‖e‖ ≤ 1.5 √k λ / κ,    κ = ν λ_min(cov Q) / (2 C_r²)

    w* trims at δ*, which makes (11) hold with κ₂ = τ₂ = 0; that is tested too. The control is λ/100, and on
    generated samples also a fit with ν = 1. The chart shows what each step adds to the bound, beside the sharpest
    bound of the same argument: the one that bounds each row's ratio, and each entry of ∇L, by itself.

    Where cov(Q) is singular or nearly so, as with d > n, λ_min gives way to the least variance on the cone.
    That can only be estimated, here by the least on S and along e. The bound is then tighter than the theorem's.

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
    problem = TrimmedProblem(X_p, X_q, nu)
    truth = as_vector(delta, problem.P.shape[1], "delta")
    least = 2 * sup(problem.at(truth).gradient)
    lam = least if lam is None else as_number(lam, "lam", "a finite λ > 0", lambda v: 0 < v < np.inf)
    yield given("λ ≥ 2‖∇L(δ*, w*)‖∞ and λ > 0", lam >= least and lam > 0, f"{lam:.4g} against {least:.4g}")
    yield given("δ* ≠ 0", bool(truth.any()), f"k = {np.count_nonzero(truth)}")
    # (25) is often an equality, so the fit is proved more finely where the rows are sure to allow that.
    estimate = fitted(problem.replace(penalty=L1(lam)), 1e-10 if drawn and len(truth) < len(X_q) else 1e-6)
    yield given("a maximiser exists", estimate is not None)
    variance, is_exact = least_variance(np.asarray(problem.Q), problem.b, truth, estimate)
    where = "" if is_exact else " on S and along e"
    yield given(f"cov(X_q) is positive definite{where}", variance > 0, f"at least {variance:.3g}")
    yield from _proof(problem, truth, estimate, lam, variance)
    yield from filter(None, ["" if is_exact else _ESTIMATED, "" if np.any(estimate) else _VACUOUS])
    changes = {"λ/100": (problem.nu, lam / 100)}
    outliers_outweigh_it = sup(problem.replace(nu=1).at(truth).gradient) > 4 * lam
    if drawn and outliers_outweigh_it:
        changes["a fit with ν = 1"] = (1, lam)
    for text, (share, strength) in changes.items():
        broken = fitted(problem.replace(nu=share, penalty=L1(strength)))
        yield control(text, *islice(_proof(problem, truth, broken, strength, variance), 3))


def _proof(problem: TrimmedProblem, truth: Array, estimate: Any, lam: float, variance: float) -> Steps:
    """The three conclusions; (11), (24) and (25); and the chain of bounds, whose links multiply to bound / error."""
    if estimate is None:  # a control with no maximiser has an infinite error
        yield at_most("(26) the basic inequality", np.inf, 0)
        return
    e, S, nu, Q = estimate - truth, truth != 0, problem.nu, np.asarray(problem.Q)
    error, on, off = float(np.linalg.norm(e)), np.abs(e[S]).sum(), np.abs(e[~S]).sum()
    # As log r is concave in δ, a row's least ratio between δ* and δ_fit is at one of the ends.
    ratios = np.exp(np.minimum(log_ratios(Q, truth), log_ratios(Q, estimate)))
    inverse, kappa = float(ratios.min()), nu * variance * ratios.min() ** 2 / 2
    # This is ⟨∇L(δ*, w*) − ∇L(δ_fit, w*), e⟩, in which the numerator cancels.
    fall = nu * (tilted(Q, estimate)[1] - tilted(Q, truth)[1]) @ (Q @ e)
    yield at_most("(26) the basic inequality", fall + 0.5 * lam * off, 1.5 * lam * on * _ROOM)
    yield at_most("cone: ‖e_rest‖₁ against 3‖e_S‖₁", off, 3 * on)
    yield at_most("‖e‖ against 1.5√k λ/κ", error, 1.5 * np.sqrt(S.sum()) * lam / kappa if kappa else np.inf)

    at_truth = problem.at(truth)
    w = problem.at(estimate - ROUNDING**0.5 * e).weights  # of the best at δ_fit, those that face δ*
    slope, pull = -problem.at(estimate, w).gradient @ e, lam * (on + off)
    mismatch = (w - at_truth.weights) @ problem.P
    yield at_most("(11) ⟨∇L(δ_fit, w_fit) − ∇L(δ_fit, w*), e⟩", mismatch @ e, ROUNDING)
    name = "(24) κ‖e‖² against ½λ‖e‖₁ − ⟨∇L(δ_fit, w_fit), e⟩"
    yield inequality(name, kappa * error**2, pull / 2 + slope, "L for −L, as printed", pull / 2 - slope)
    name = "(25) λ‖e_rest‖₁ − ⟨∇L(δ_fit, w_fit), e⟩ against λ‖e_S‖₁"
    yield inequality(name, lam * off + slope, lam * on * _ROOM, "λ/10 for λ", lam * on / 10)

    chain = {
        "the error ‖e‖": 1.5 * lam * np.sqrt(S.sum()) * error,
        "√k‖e‖ for ‖e_S‖₁, and 0 for ‖e_rest‖₁": 1.5 * lam * on - 0.5 * lam * off,
        "½λ for each entry of ∇L(δ*, w*)": fall,
        "the least ratio 1/C_r for each row's": nu * np.var(Q @ e) * inverse,
        "2C_r² for C_r": nu * np.var(Q @ e) * inverse**2 / 2,
        "the least variance for that along e": kappa * error**2,
    }
    links = [at_most(name, less, more * _ROOM) for (_, more), (name, less) in pairwise(chain.items())]
    curvature = nu * least_variance(Q, ratios * problem.b, truth, estimate)[0]
    sharpest = np.linalg.norm(lam + np.abs(at_truth.gradient[S])) / curvature if curvature else np.inf
    yield from (*links, at_most("‖e‖ against the sharpest bound of this argument", error, sharpest * _ROOM))
    yield {"κ": kappa, "C_r": 1 / inverse if inverse else np.inf}
    bounds = error / np.cumprod([1, *(max(link.tightness * _ROOM, ROUNDING) for link in links)])
    rows = [f"{name}: {bound:.3g}" for name, bound in zip(chain, bounds, strict=True)]
    lost = "measured", "the appendix's argument", bounds, range(6), "-"
    best = "bound", f"its sharpest form: {sharpest:.3g}", [sharpest] * 2, [-1, 6]
    yield plot("the bound on ‖e‖, after this step", "what the proof puts for what", lost, best, rows=rows)


def least_variance(Q: Array, weights: Array, truth: Array, estimate: Any) -> tuple[float, bool]:
    """The least of Σ weights·(v·q − its mean)² over the unit vectors v, and True.

    If that is nearly 0, it is the least over those on S and that along e, which are in the cone; and False.
    """
    X = np.sqrt(weights)[:, None] * (Q - weights @ Q / weights.sum())
    variances, e = np.linalg.eigvalsh(X.T @ X), estimate - truth
    if variances[0] > variances.mean() / 100:
        return float(variances[0]), True
    on_S = np.linalg.eigvalsh(X[:, truth != 0].T @ X[:, truth != 0])[0]
    least = min(on_S, np.sum((X @ e) ** 2) / (e @ e))
    return float(least * (least > ROUNDING * variances[-1])), bool(truth.all())


def _curvatures(Q: Array, delta: Array, v: Array) -> tuple[Any, Any, Any]:
    """−∂²L/ν along v three ways: by differences, as Var_u(Qv), and as the sum over pairs without its ½."""
    Q = Q[:: -(-len(Q) // _PAIRED_ROWS)]
    s, h = Q @ v, _STEP / max(np.ptp(Q @ v), 1)
    # L is linear in δ but for −ν log N(δ).
    (below, _), (middle, u), (above, _) = (tilted(Q, delta + step * v) for step in (-h, 0, h))
    return (below - 2 * middle + above) / h**2, u @ (s - u @ s) ** 2, u @ np.subtract.outer(s, s) ** 2 @ u
