"""Sections 8.5 to 8.7: near δ*, the weights trim the right rows, under outliers or a truncated denominator."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._utils import Array, Mask, as_count, as_vector, quantile
from ..datasets import cube, truncated_cube
from ..problems import TrimmedProblem
from .common import directions, identity, inequality, log_ratios, sup, tilted
from .report import ROUNDING, Comparison, Hypothesis
from .samples import own_or_drawn, paper_claim
from .stating import claim
from .steps import Steps, at_most, control, equal, given, plot

_WRONG_WEIGHT = 1e-6  # of a row's own; rounding in ν·n moves far less
_RISK = 1e-6  # that the sample is farther from its population than a step allows
_SIGMAS = 5  # a normal error exceeds this many standard errors with probability 6e-7


@paper_claim("Lemma 2", "With ν = |G|/n, the weights trim exactly the bad rows on a ball about δ*.")
@own_or_drawn(cube, n=2000, d=10)
def lemma_2(X_p: Any, X_q: Any, *, delta: Any, outliers: Any, seed: int) -> Steps:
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
    rng, problem = np.random.default_rng(seed), TrimmedProblem(X_p, X_q, 1)
    P, Q, bad = problem.P, problem.Q, np.asarray(outliers)
    if bad.dtype != bool or bad.shape != (len(P),) or bad.all() or not bad.any():
        raise ValueError(f"outliers takes {len(P)} booleans, one for each row of X_p, not all the same.")
    truth, problem = as_vector(delta, P.shape[1], "delta"), problem.replace(nu=float(np.mean(~bad)))
    clear, room = clearance(P, truth, bad)
    yield clear
    # ∇z is a numerator row less a weighted mean of denominator rows.
    lipschitz = sum(np.linalg.norm(rows - Q.mean(axis=0), axis=1).max() for rows in (P, Q))
    rho = float(room / (3 * lipschitz))
    radius, worst = _exact_radius(P[bad], P[~bad], truth)
    around = np.vstack([worst, directions(rng, 100, len(truth))])

    def misweighted(name: str, distance: float) -> Comparison:
        shares = np.array([problem.at(truth + distance * v).weights for v in around]) / problem.a
        wrong = np.sum(np.abs(shares - ~bad) > _WRONG_WEIGHT, axis=1)
        return at_most(f"rows with a wrong weight, at {name}", wrong.max(), 0)

    yield misweighted("the lemma's radius", rho), misweighted("0.99 × the exact radius", 0.99 * radius)
    yield at_most("the lemma's radius against the exact one", rho, radius)
    z = problem.at(truth).scores
    name, unshifted = "(27) the clearance is the same in log-ratios", z[bad].min() - (P[~bad] @ truth).max()
    yield identity(name, room, z[bad].min() - z[~bad].max(), "log N taken off B alone", unshifted)

    def lost(distance: float) -> Comparison:
        rooms = np.array([clearance(P, truth + distance * v, bad)[1] for v in around])
        return at_most("(28) the clearance that u takes away", room - rooms, room)

    yield lost(rho)
    yield control("1.01 × the exact radius", misweighted("that radius", 1.01 * radius), lost(1.01 * radius))
    yield {"‖δ*‖, the least radius of a ball about 0 that holds δ*": float(np.linalg.norm(truth))}


def _gaussian(n: int, d: int, seed: int) -> SimpleNamespace:
    X_p = np.random.default_rng(seed).normal(size=(as_count(n, "n"), as_count(d, "d", least=2)))
    return SimpleNamespace(X_p=X_p, delta=0.5 * np.eye(d)[0], nu=0.5)


@claim("Lemma 3", "At δ* + e, w_fit and w* give gradients within A‖e‖ + B/√n.", deterministic=False)
@own_or_drawn(_gaussian, n=20_000, d=2)
def lemma_3(X_p: Any, *, delta: Any, nu: float, seed: int, drawn: bool) -> Steps:
    """Lemma 3: moving δ by e changes the weights, and through them the gradient, only a little. ::

        ‖∇L(δ* + e, w_fit) − ∇L(δ* + e, w*)‖∞  ≤  2 C_CDF C_lip C_p ‖e‖ + C_p / √n

    C_lip and C_p are the largest 2-norm and ∞-norm of a centred row. C_CDF is the least constant for which
    the share of rows within h of the threshold is at most C_CDF·h + 1/√n. Q cancels. The control
    moves the nearest 40% of the rows onto the threshold, and keeps the constants.

    Parameters
    ----------
    X_p, delta, nu : optional
        Your own numerator sample, its δ* and the share kept: all three or none. The default is N(0, I),
        δ* = (0.5, 0, …) and ν = 0.5. There the mismatch along the second axis is φ(0)‖e‖/‖δ* + e‖, a slope of
        φ(0)/0.5 at first, and that is tested too.
    n, d : int
        The rows and columns of the generated sample.
    seed : int
        For that sample, and for the directions of e.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.lemma_3().verdict
    'verified'
    """
    rng, problem = np.random.default_rng(seed), TrimmedProblem(X_p, X_p, nu)
    P, (n, d) = problem.P - problem.P.mean(axis=0), problem.P.shape
    truth = as_vector(delta, d, "delta")
    margins = P @ truth - quantile(P @ truth, problem.a, problem.nu)
    widths, excess = np.sort(np.abs(margins)), np.arange(1, n + 1) / n - 1 / np.sqrt(n)
    atom = np.mean(widths <= ROUNDING * widths[-1])
    yield given("δ*·x has no atom at its ν-quantile", atom < 1 / n**0.5, f"{atom:.2%} of the rows lie on it")
    can_move = d > 1 and problem.nu < 1
    yield given("d ≥ 2 and ν < 1, so that e can move weight", can_move, f"d = {d}, ν = {nu:.4g}")
    C_cdf = np.max(excess[excess > 0] / widths[excess > 0])
    C_lip, C_p = np.linalg.norm(P, axis=1).max(), sup(P)
    A, sizes = float(2 * C_cdf * C_lip * C_p), np.linalg.norm(truth) * np.geomspace(1e-5, 0.3, 10)
    bounds, towards = A * sizes + C_p / np.sqrt(n), directions(rng, 10, d)

    def mismatches(P: Array) -> Array:
        moved = TrimmedProblem(P, P, problem.nu)  # the weights do not depend on the denominator
        w = moved.at(truth).weights
        shifts = [[sup((moved.at(truth + s * v).weights - w) @ P) for v in towards] for s in sizes]
        return np.max(shifts, axis=1)

    nearest = np.abs(margins) <= widths[int(0.4 * n)]
    found, piled = mismatches(P), mismatches(P - np.outer(margins * nearest, truth) / (truth @ truth))
    quantity, atomic = "mismatch against A‖e‖ + B/√n", "a 40% atom at the quantile"
    yield at_most(quantity, found, bounds)
    yield {"A": A, "B": C_p, "largest mismatch / ‖e‖": float(found[-1] / sizes[-1])}
    if drawn:
        terms = n * (problem.at(truth + 0.1 * np.eye(d)[1]).weights - problem.at(truth).weights) * P[:, 1]
        exact, noise = 0.1 / np.hypot(0.5, 0.1) / np.sqrt(2 * np.pi), _SIGMAS * terms.std() / n**0.5
        yield equal("distance from the closed form at ‖e‖ = 0.1", -terms.mean(), exact, tol=noise)
        yield {"slope along the second axis": float(-terms.mean() / 0.1)}
    yield control(atomic, at_most(quantity, piled, bounds))
    moves = found > ROUNDING * C_p  # a log axis cannot show zeros
    measured = "measured", "the worst of 10 directions", sizes[moves], found[moves], "-"
    series = measured, ("bound", "A‖e‖ + B/√n", sizes, bounds), ("control", atomic, sizes, piled, "-")
    yield plot("‖e‖", "‖∇L(δ* + e, w_fit) − ∇L(δ* + e, w*)‖∞", *series, xscale="log", yscale="log")


@claim("Proof of Lemma 3", "Only rows in a thin zone T about the cut change sides.", deterministic=False)
def proof_of_lemma_3(n: int = 20_001, seed: int = 0) -> Steps:
    """(32) to (40), on a uniform square with δ* = (1, 0) and ν = ½, so that the population's cut is x₁ = 0.

    Each is tested at 12 directions and 5 lengths of u. L₁ and L₂ are from the Dvoretzky–Kiefer–Wolfowitz inequality.
    """
    rng = np.random.default_rng(seed)
    P, Q = rng.uniform(-1, 1, (2, n | 1, 2))  # an odd number, so that a row is on the border
    problem, truth, x, n = TrimmedProblem(P, Q, 0.5), np.array([1.0, 0]), P[:, 0], len(P)
    angles = rng.random() + np.arange(12) * np.pi / 6
    us = np.kron([[1e-7], [1e-3], [0.01], [0.1], [0.3]], np.transpose([np.cos(angles), np.sin(angles)]))
    start, ends, sizes = problem.at(truth), [problem.at(truth + u) for u in us], np.linalg.norm(us, axis=1)
    # The gradient of a log-ratio is its row less the tilted mean, which moves by at most 2‖u‖.
    shift = sizes * (np.linalg.norm(P - start.u @ Q, axis=1).max() + 2 * sizes)  # C_lip ‖u‖
    epsilon = 2 * np.sqrt(np.log(2 / _RISK) / 2 / n)  # L₁/√n and L₂/√n: the density is ½, and T has two ends
    zone, shares = 2 * shift + epsilon, np.array([end.weights * n for end in ends])
    border, kept, was_kept = np.abs(shares - 0.5) < 0.25, shares > 0.75, x < 0
    moved, norms = (kept != was_kept) & ~border, np.array([np.abs(P - end.u @ Q).max(axis=1) for end in ends])

    def most(values: Array, rows: Mask) -> Array:
        return np.where(rows, values, 0).max(axis=1)

    mismatch = [sup((end.weights - was_kept / n) @ (P - end.u @ Q)) for end in ends]
    whole, half = (np.mean(norms * (rows | border), axis=1) for rows in (moved, moved & kept))
    yield inequality("(32) the mismatch against M and the border", mismatch, whole, "M₂ left out", half)
    falls = [(start.scores - end.scores).max() for end in ends]
    yield inequality("(33) a score's fall against C_lip‖u‖", falls, shift, "half of C_lip", shift / 2)
    name, cut = "(34) the sample's cut is within L₁/√n of the population's", np.median(x)
    yield at_most(name, abs(cut), epsilon)
    yield control("x₁ to the power 1/9: no density at the cut", at_most(name, abs(cut) ** (1 / 9), epsilon))
    rises = [end.threshold - start.threshold for end in ends]
    yield inequality("(35) the threshold's rise against C_lip‖u‖", rises, shift, "C_lip/10", shift / 10)
    for name, reach, side in [
        ("(36) no row above T is kept", most(x, kept | was_kept), "above"),
        ("(37) every row below T is kept", most(-x, ~(kept & was_kept)), "below"),
        ("(38) M lies in T", most(abs(x), moved), "on both sides"),
    ]:
        yield inequality(name, reach, zone, f"T does not grow with u, {side}", epsilon)
    name, bound = "(39) Σ ‖x‖∞/n on T against (C_CDF‖u‖ + L/√n) C_p", (zone + epsilon) * norms.max()
    yield at_most(name, np.mean(norms * (abs(x) <= zone[:, None]), axis=1), bound)
    atom = np.mean(norms * (abs(x) <= np.maximum(zone, 0.4)[:, None]), axis=1)
    yield control("40% of the rows on the cut", at_most(name, atom, bound))
    yield inequality("(40) the border lies in T", most(abs(x), border), zone, "L₁ left out", 2 * shift)


@claim("Lemma 4", "‖∇L(δ*, w*)‖∞ ≤ sampling error + 2C_r²C_q × Q's leak.", deterministic=False)
@own_or_drawn(partial(truncated_cube, k=1), n=20_000, d=1)
def lemma_4(X_p: Any, X_q: Any, *, delta: Any, nu: float) -> Steps:
    """Lemma 4: the gradient at δ* is sampling error, plus a term in Q's rows B that leak past the cut. ::

        ‖∇L(δ*, w*)‖∞  ≤  a + 2 C_r² C_q |B| / n_q

    The cut is the numerator's ν-quantile of δ*·x. C_r bounds r and 1/r on X_q, and C_q its centred entries.
    The lemma leaves the constant in its sampling term a open; here a is five standard errors. The control
    omits the leak term.

    Parameters
    ----------
    X_p, X_q, delta, nu : optional
        Your own samples, their δ* and the share kept: all four or none. The default is `datasets.truncated_cube`
        with k = 1. Trimmed rows of X_p are added to X_q, for leaks of 0 to 20%.
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.lemma_4().verdict
    'verified'
    """
    given_rows = TrimmedProblem(X_p, X_q, nu)
    P, Q, truth = given_rows.P, given_rows.Q, as_vector(delta, given_rows.P.shape[1], "delta")
    # The lemma is about the true δ*, under which the gradient without the leak is only noise.
    size, error = _without_the_leak(given_rows, truth)[1:]
    yield given("δ* is the true ratio below the cut", size <= error, f"∇L = {size:.3g}, a = {error:.3g}")
    trimmed, points = P[given_rows.at(truth).weights == 0], []
    for share in (0, 0.01, 0.05, 0.25):
        problem = TrimmedProblem(P, np.vstack([Q, trimmed[: round(share * len(Q))]]), nu)
        (leak, _, error), size = _without_the_leak(problem, truth), sup(problem.at(truth).gradient)
        with np.errstate(over="ignore"):
            C_r, C_q = np.exp(sup(log_ratios(problem.Q, truth))), sup(problem.Q - problem.Q.mean(axis=0))
            term = 2 * C_r**2 * C_q * leak if leak else 0
        yield at_most(name := f"(30) ‖∇L(δ*, w*)‖∞ against λ, at a leak of {leak:.1%}", size, error + term)
        points.append([100 * leak, size, error + term, error])
    yield control("the leak term omitted", at_most(name, size, error))
    x, sizes, bounds, errors = np.transpose(points)
    series = ("bound", "the lemma's bound", x, bounds), ("control", "without the leak term", x, errors, "-")
    measured = "measured", "the gradient", x, sizes, "-"
    yield plot("share of Q past the cut, %", "‖∇L(δ*, w*)‖∞", measured, *series, yscale="log")


def clearance(P: Array, delta: Array, bad: Mask) -> tuple[Hypothesis, float]:
    room = float((P[bad] @ delta).min() - (P[~bad] @ delta).max())
    return given("the bad rows clear the good ones at δ*", room > 0, f"min_B z − max_G z = {room:.3g}"), room


def _exact_radius(bad: Array, good: Array, delta: Array) -> tuple[float, Array]:
    """How far δ must move before some bad row ties with a good one, and in which direction."""
    nearest, scores = [], good @ delta
    for row in bad:  # one at a time, as all the pairs may not fit in memory
        radii = (row @ delta - scores) / cdist([row], good)[0]
        nearest.append((float(radii.min()), good[radii.argmin()] - row))
    radius, direction = min(nearest, key=lambda pair: pair[0])
    return radius, direction / np.linalg.norm(direction)


def _without_the_leak(problem: TrimmedProblem, truth: Array) -> tuple[float, float, float]:
    """The share of Q past the cut; ‖∇L(δ*, w*)‖∞ without those rows; and five standard errors of that."""
    leaks = problem.Q @ truth > quantile(problem.P @ truth, problem.a, problem.nu)
    if leaks.all():
        return 1.0, np.inf, 0.0
    P, Q, w = problem.P, problem.Q[~leaks], problem.at(truth).weights
    u = problem.nu * tilted(Q, truth)[1]
    variance = sum(mass**2 @ (rows - mass @ rows / problem.nu) ** 2 for mass, rows in [(w, P), (u, Q)])
    return leaks.mean(), sup(w @ P - u @ Q), float(_SIGMAS * np.sqrt(np.max(variance)))
