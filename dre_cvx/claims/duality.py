"""Section 8.2: (8) is the max-min problem (9), its multipliers are the weights, and the case t = 0."""

from typing import Any, cast

import cvxpy as cp
import numpy as np

from .._utils import Array
from ..datasets import cube
from ..formulations import Model, criterion, dual
from ..kkt import lambda_max_by_lp
from ..penalties import L1, L2, Penalty, Separable, Tunable
from ..problems import TrimmedProblem
from ..solvers.conditioning import standardise
from ..solving import certify
from .common import DELTA_TOL, GAP, VALUE_TOL, Draft, fitted, own, same_delta, solved, sup, value, weights_at
from .report import Comparison, Report

_KKT_TOL = 1e-5  # multipliers are less accurate than the optimal value
_SLACK_TOL = 1e-9  # the Slater point is evaluated, not solved for, so only rounding enters
_VISIBLE = 1e-3  # a smaller change in a weight, as a share of it, may be the solver's noise


def proposition_1(
    X_p: Any = None,
    X_q: Any = None,
    *,
    nu: float | None = None,
    penalty: Penalty | None = None,
    n: int = 300,
    d: int = 5,
    seed: int = 0,
) -> Report:
    """Proposition 1: criterion (8) and the max-min problem (9) have the same δ and opposite values.

    Each is solved by itself in cvxpy, on standardised columns. The Slater point δ = 0, ε = 0.2, t = 0.1 is
    put into (8)'s constraints. The control uses R = 5‖δ − c‖², for which R(0) > 0: there t ≥ 0 changes δ.

    Parameters
    ----------
    X_p, X_q : array_like, optional
        Your own samples. By default they come from `datasets.cube`.
    nu : float, optional
        The share kept. Your own samples need it; otherwise it is 0.75, which puts rows on the threshold.
    penalty : L1, L2 or ElasticNet, optional
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.proposition_1(penalty=dre.L1(0.01), n=100).verdict
    'verified'
    """
    draft = Draft(
        "Proposition 1", "(8) is strictly feasible, and has the same δ as (9) and the opposite value."
    )
    problem = _problem(X_p, X_q, nu, penalty, n, d, seed)
    draft.assume("R is convex and R ≥ R(0) = 0", True, f"penalty={penalty}")
    draft.assume_maximiser(fitted(problem))
    if not _strictly_convex(problem):  # either makes δ unique
        draft.assume_full_rank(problem.Q)
    if not draft.applies:
        return draft.untested()
    problem = _standardised(problem)
    draft.tests, gaps = _agreement(problem, dual(problem))
    draft.measured["Slater slack"] = slack = _slater_slack(problem)
    draft.test("|least slack at the Slater point − 0.1|", abs(slack - 0.1), _SLACK_TOL)

    # Along c the numerator's median is below the denominator's mean, so (9)'s threshold is negative.
    P, Q = problem.P / problem.spread, problem.Q / problem.spread
    c = np.eye(P.shape[1])[0] * (1 if np.median(P[:, 0]) <= Q[:, 0].mean() else -1)
    off_centre = TrimmedProblem(P, Q, 0.5, lambda delta: 5 * cp.sum_squares(delta - c))
    # The dual takes built-in penalties only. R = 5‖δ‖² − 10 c·δ + 5, and the linear term is a shift of P.
    broken, broken_gaps = _agreement(off_centre, dual(TrimmedProblem(P + 10 * c / 0.5, Q, 0.5, L2(5))), -5)
    control, coefficients = "R = 5‖δ − c‖², so R(0) > 0", np.arange(1, len(gaps) + 1)
    draft.control(control, broken)

    draft.plot("measured", "(8) against (9)", coefficients, gaps)
    draft.plot("bound", "tolerance", [0, len(gaps) + 1], [DELTA_TOL] * 2)
    draft.plot("control", control, coefficients, broken_gaps)
    return draft.report("coefficient", "relative difference of the two δs", yscale="log")


def kkt_conditions(
    X_p: Any = None,
    X_q: Any = None,
    *,
    nu: float | None = None,
    penalty: Penalty | None = None,
    n: int = 300,
    d: int = 5,
    seed: int = 0,
) -> Report:
    """(18)-(20): where t > 0, the multipliers α of (8) are the weights of (9). ::

        (18)  Σ α_i = ν        (19)  α_i + α'_i = 1/n
        (20)  α_i = 1/n where z_i < t,  α_i = 0 where z_i > t

    The multipliers are the conic solver's own. Sorting meets (18)-(20) at any δ, so stationarity in δ is
    tested too. The controls are t = 0, a wrong δ, and weights rounded to 0 or 1/n if any are fractional.

    Parameters
    ----------
    X_p, X_q, nu, penalty, n, d, seed
        As for `proposition_1`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.kkt_conditions(n=100).verdict
    'verified'
    """
    draft = Draft(
        "(18)-(20)", "The multipliers of (8) sum to ν, and are 1/n below the threshold t and 0 above it."
    )
    problem = _problem(X_p, X_q, nu, penalty, n, d, seed)
    draft.assume_maximiser(fitted(problem))
    if not draft.applies:
        return draft.untested()
    problem = _standardised(problem)
    delta, t, alpha, alpha_slack = _multipliers(problem)
    draft.assume("t > 0 at the optimum", t > DELTA_TOL, f"t = {t:.3g}")
    if not draft.applies:
        return draft.untested()
    a, margins = problem.a, _log_ratios(problem, delta) - t
    draft.tests = _conditions(problem, delta, t, alpha, alpha_slack)

    # No gradient at 0 exceeds the range of the data, so this penalty makes δ = 0 and t = 0.
    ranges = np.ptp(np.vstack([problem.P, problem.Q]), axis=0)
    flat = problem.replace(nu=min(problem.nu, 0.5), penalty=L1(1, factors=ranges))
    at_zero = _multipliers(flat)
    draft.control("t = 0, under a large L1 penalty", _conditions(flat, *at_zero))
    wrong = delta + 0.5
    w = weights_at(problem, wrong)
    last_kept = _log_ratios(problem, wrong)[w > 0].max()
    draft.control("weights sorted at δ̂ + 0.5", _conditions(problem, wrong, last_kept, w, a - w))
    hard = a * np.round(alpha / a)
    if np.abs(hard - alpha).sum() > _VISIBLE * problem.nu:
        draft.control("weights rounded to 0 or 1/n", _conditions(problem, delta, t, hard, a - hard))

    draft.measured["rows with a fractional weight"] = int(np.sum(np.abs(alpha / a - 0.5) < 0.5 - _VISIBLE))
    draft.measured["Σ α / ν at t = 0"] = float(at_zero[2].sum() / flat.nu)
    differ = np.abs(w / a - alpha / a) > _VISIBLE
    draft.plot("measured", "the solver's multipliers", margins, alpha / a)
    draft.plot("bound", "pattern (20)", [min(margins.min(), 0), 0, 0, max(margins.max(), 0)], [1, 1, 0, 0])
    draft.plot("control", "sorted at δ̂ + 0.5, where they differ", margins[differ], (w / a)[differ])
    return draft.report("log-ratio above the threshold, z − t", "weight, n·α")


def footnote(
    X_p: Any = None, X_q: Any = None, *, nu: float | None = None, n: int = 300, d: int = 5, seed: int = 0
) -> Report:
    """The footnote to Proposition 1: where t = 0 is optimal, the solution is δ = 0, ε = 0.

    That is no rare case. Under an L1 penalty it is every λ above λ_max = min_w ‖Σ w_i (p_i − mean q)‖∞. The
    test solves (8) at 1.05 λ_max and beyond, and the control at 0.95 λ_max.

    Parameters
    ----------
    X_p, X_q, nu, n, d, seed
        As for `proposition_1`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.footnote(n=100).verdict
    'verified'
    """
    draft = Draft(
        "Footnote", "With the penalty λ‖δ‖₁ and λ > λ_max, (8) has t = 0, and with it δ = 0 and ε = 0."
    )
    problem = _problem(X_p, X_q, nu, None, n, d, seed)
    draft.measured["λ_max"] = top = lambda_max_by_lp(problem, np.ones(problem.P.shape[1]))
    draft.assume("ν < 1, so that t is unique", problem.nu < 1, f"ν = {problem.nu:.4g}")
    draft.assume("λ_max > 0", top > VALUE_TOL * problem.spread.min(), f"λ_max = {top:.4g}")
    draft.assume_maximiser(fitted(problem.replace(penalty=L1(0.95 * top))))
    if not draft.applies:
        return draft.untested()
    shares, names = np.array([0.95, 0.975, 1.05, 1.1]), {"t": "t", "delta": "‖δ‖∞", "epsilon": "‖ε‖∞"}
    models = [solved(criterion(_standardised(problem.replace(penalty=L1(s * top))))) for s in shares]
    sizes = {label: np.array([sup(value(model, name)) for model in models]) for name, label in names.items()}
    # The objective rises from 0 with a slope of only λ − λ_max, which magnifies the solver's gap.
    reach = np.max(np.abs(problem.P - problem.Q.mean(axis=0)))
    noise = GAP * max(reach, problem.spread.max()) / (0.05 * top)
    draft.tests = [Comparison(label, size[2:].max(), DELTA_TOL, noise) for label, size in sizes.items()]
    below = [Comparison(label, size[0], DELTA_TOL, noise) for label, size in sizes.items()]
    draft.control("λ = 0.95 λ_max", below)
    for label, size in sizes.items():
        draft.plot("measured", label, shares[2:], size[2:], joined=True)
    for label, size in sizes.items():
        draft.plot("control", label, shares[:2], size[:2], joined=True)
    draft.plot("bound", "tolerance", shares, [DELTA_TOL] * 4)
    return draft.report("λ / λ_max", "size at the optimum of (8)", yscale="log")


def _problem(X_p: Any, X_q: Any, nu: Any, penalty: Any, n: int, d: int, seed: int) -> TrimmedProblem:
    if not (penalty is None or isinstance(penalty, Tunable)):
        raise ValueError(
            "penalty takes dre.L1, dre.L2, dre.ElasticNet or None here, as (9) needs its conjugate."
        )
    if own(X_p=X_p, X_q=X_q):
        return TrimmedProblem(X_p, X_q, nu, penalty)
    data = cube(n, d, k=1 if d == 1 else 2, seed=seed)
    return TrimmedProblem(data.X_p, data.X_q, 0.75 if nu is None else nu, penalty)


def _agreement(problem: TrimmedProblem, nine: Model, offset: float = 0) -> tuple[list[Comparison], Array]:
    """Solve (8) and `nine`, whose value is that of (9) less `offset`. Return the tests, and the δs' gaps."""
    eight, nine = solved(criterion(problem)), solved(nine)
    first, second = value(eight, "delta"), nine.constraint_dict["moments"].dual_value
    gaps = np.abs(first - second) / max(1, sup(first))
    excess = problem.objective(first) - problem.objective(second)
    # The solvers' own values: cvxpy's is infinite if rounding leaves an entry of u just below 0.
    total = eight.solution.opt_val + nine.solution.opt_val + offset
    size = max(1, float(value(eight, "t")))  # of the terms that cancel in (8)
    tests = [
        same_delta("‖δ of (8) − δ of (9)‖∞ / max(1, ‖δ‖∞)", sup(gaps), excess),
        Comparison("|value of (8) + value of (9)| / max(1, t)", abs(total) / size, VALUE_TOL),
    ]
    return tests, gaps


def _slater_slack(problem: TrimmedProblem) -> float:
    model = criterion(problem)
    for name, entry in {"delta": 0.0, "epsilon": 0.2, "t": 0.1}.items():
        model.var_dict[name].value = np.full(model.var_dict[name].shape, entry)
    return -max(float(np.max(constraint.expr.value)) for constraint in model.constraints)


def _multipliers(problem: TrimmedProblem) -> tuple[Array, float, Array, Array]:
    """δ, t, α and α' of (8)."""
    model = solved(criterion(problem))
    hinge, slack = (model.constraint_dict[name].dual_value for name in ("hinge", "slack"))
    return value(model, "delta"), float(value(model, "t")), hinge, slack


def _conditions(
    problem: TrimmedProblem, delta: Array, t: float, alpha: Array, alpha_slack: Array
) -> list[Comparison]:
    a, nu, margins = problem.a, problem.nu, _log_ratios(problem, delta) - t
    # Weighing each row by its distance from t spares (20) a tolerance for ties.
    misplaced = np.abs(a - alpha) @ np.maximum(-margins, 0) + np.abs(alpha) @ np.maximum(margins, 0)
    stationarity = certify(problem, delta, alpha, tol=_KKT_TOL).residuals["stationarity"]
    return [
        Comparison("(18) |Σ α / ν − 1|", abs(alpha.sum() / nu - 1), _KKT_TOL),
        Comparison("(19) Σ |α + α' − 1/n|", np.abs(alpha + alpha_slack - a).sum(), _KKT_TOL),
        Comparison("(20) Σ misplaced weight × |z − t|", misplaced, _KKT_TOL),
        Comparison("stationarity in δ", stationarity, _KKT_TOL),
    ]


def _standardised(problem: TrimmedProblem) -> TrimmedProblem:
    standard = standardise(problem.program).program
    return TrimmedProblem(standard.P, standard.Q, problem.nu, standard.R)


def _strictly_convex(problem: TrimmedProblem) -> bool:
    return len(cast(Separable, problem.program.R).strengths(problem.spread)[1]) == len(problem.spread)


def _log_ratios(problem: TrimmedProblem, delta: Array) -> Array:
    scores = problem.program.sides[0].at(delta)
    return scores.own - scores.log_normaliser
