"""Section 8.2: (8) is the max-min problem (9), its multipliers are the weights, and the case t = 0."""

from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

from .._utils import Array
from ..formulations import criterion, dual, primal
from ..methods.conditioning import standardise
from ..penalties import L1, L2, Hook, Penalty, Separable
from ..problems import SymmetricProblem, ThresholdProblem, TrimmedProblem, TwoSidedProblem
from ..results import ModelSolution
from ..solving import certified, certify, lambda_max
from . import common
from .common import DELTA_TOL, GAP, VALUE_TOL, Tests, any_cube, identity, same_answer, solved, sup
from .report import Hypothesis
from .samples import own_or_drawn, paper_claim
from .steps import Steps, at_most, control, equal, given, given_maximiser

_KKT_TOL = 1e-5  # multipliers are less accurate than the optimal value
_DEGENERATE = 10 * GAP**0.5  # where a row is on the threshold at a whole weight, a solver may be this far off
_SLACK_TOL = 1e-9  # the Slater point is evaluated, not solved for, so only rounding enters
_VISIBLE = 1e-3  # a smaller change in a weight, as a share of it, may be the solver's noise


@paper_claim("Proposition 1", "(8) is strictly feasible, and has the same δ as (9) and the opposite value.")
@own_or_drawn(any_cube, n=300, d=5)
def proposition_1(X_p: Any, X_q: Any, *, nu: float = 0.75, penalty: Penalty | Hook | None = None) -> Steps:
    """Proposition 1: criterion (8) and the max-min problem (9) have the same δ and opposite values.

    Each is solved by itself in cvxpy, on standardised columns. The Slater point δ = 0, ε = 0.2, t = 0.1 is
    put into (8)'s constraints. The control uses R = 5‖δ − c‖², for which R(0) > 0: there t ≥ 0 changes δ.

    Parameters
    ----------
    X_p, X_q : array_like, optional
        Your own samples. By default they come from `datasets.cube`.
    nu : float, default 0.75
        The share kept. On the generated samples this one puts rows on the threshold.
    penalty : any penalty, optional
        Its least value is found, to judge the hypothesis. One of your own has no conjugate for `formulations.dual`,
        so (9) is then solved by the structured solver.
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.proposition_1(penalty=dre.L1(0.01), n=100).verdict
    'verified'
    """
    problem = TrimmedProblem(X_p, X_q, nu, penalty)
    yield _is_least_at_zero(problem)
    yield given_maximiser(problem)
    R, spread = problem.program.R, problem.spread  # full rank makes δ unique, as does a ridge on every column
    if not isinstance(R, Separable) or len(R.strengths(spread)[1]) < len(spread):
        yield common.has_full_rank(problem.Q)
    problem = _standardised(problem)
    yield from _agreement(problem)
    model = criterion(problem)
    for name, entry in {"delta": 0.0, "epsilon": 0.2, "t": 0.1}.items():
        model.var_dict[name].value = np.full(model.var_dict[name].shape, entry)
    slack = -max(np.max(constraint.expr.value) for constraint in model.constraints)
    yield equal("|least slack at the Slater point − 0.1|", slack, 0.1, tol=_SLACK_TOL)

    # Along c the numerator's median is below the denominator's mean, so (9)'s threshold is negative.
    P, Q = problem.P / problem.spread, problem.Q / problem.spread
    c = np.eye(P.shape[1])[0] * (1 if np.median(P[:, 0]) <= Q[:, 0].mean() else -1)
    broken = _agreement(TrimmedProblem(P, Q, 0.5, lambda delta: 5 * cp.sum_squares(delta - c)))
    yield control("R = 5‖δ − c‖², so R(0) > 0", *broken)


@paper_claim("(18)-(20)", "The multipliers of (8) sum to ν, and are 1/n below the threshold and 0 above.")
@own_or_drawn(any_cube, n=300, d=5)
def kkt_conditions(X_p: Any, X_q: Any, *, nu: float = 0.75, penalty: Penalty | Hook | None = None) -> Steps:
    """(18)-(20): where t > 0, the multipliers α of (8) are the weights of (9). ::

        (18)  Σ α_i = ν        (19)  α_i + α'_i = 1/n
        (20)  α_i = 1/n where z_i < t,  α_i = 0 where z_i > t

    The multipliers are the conic solver's own. Sorting meets (18)-(20) at any δ, so stationarity in δ is
    tested too. The controls are t = 0, a wrong δ, and weights rounded to 0 or 1/n if any are fractional.
    The steps on either side, the Lagrangian (17) and the dual (21) and (22), are checked at the same multipliers.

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
    problem = TrimmedProblem(X_p, X_q, nu, penalty)
    yield given_maximiser(problem)
    problem = _standardised(problem)
    found = solved(criterion(problem))
    delta, t, alpha, alpha_slack = point = _multipliers(found)
    yield given("t > 0 at the optimum", t > DELTA_TOL, f"t = {t:.3g}")
    for test in _conditions(problem, *point):
        doubt = test.measured if _KKT_TOL < test.measured < _DEGENERATE else 0
        yield at_most(test.quantity, test.measured, test.bound, uncertainty=doubt)

    a, nu, z = problem.a, problem.nu, common.log_ratios(problem.Q, delta, problem.P)
    R, tol = problem.program.R.value(delta), _KKT_TOL * max(1, abs(t))
    other_t, epsilon = t + 1, np.linspace(0, 1, len(a))
    lagrangian = -alpha @ (z - other_t + epsilon) - alpha_slack @ epsilon + a @ epsilon - nu * other_t + R
    name = "(17) the Lagrangian at any t and ε is the value of (8)"
    yield identity(name, found.value, lagrangian, "νt left out", lagrangian + nu * other_t, tol)
    name = "(21) −α·z + R is the value of (8)"
    yield identity(name, found.value, R - alpha @ z, "α = ν/n on every row", R - nu * a @ z, tol)
    least = linprog(z, A_eq=[np.ones(len(a))], b_eq=[nu], bounds=(0, a[0])).fun
    name = "(22) α·z is the least that its constraints allow"
    yield identity(name, alpha @ z, least, "no cap of 1/n", nu * z.min(), tol)

    # No gradient at 0 exceeds the range of the data, so this penalty makes δ = 0 and t = 0.
    ranges = np.ptp(np.vstack([problem.P, problem.Q]), axis=0)
    flat = problem.replace(nu=min(nu, 0.5), penalty=L1(1, factors=ranges))
    at_zero = _multipliers(solved(criterion(flat)))
    wrong, hard = problem.at(delta + 0.5), a * np.round(alpha / a)
    yield control("t = 0, under a large L1 penalty", _conditions(flat, *at_zero)[0])
    yield control("α left out", _conditions(problem, delta, t, 0 * alpha, alpha_slack)[1])
    yield control("α and α' swapped", _conditions(problem, delta, t, alpha_slack, alpha)[2])
    at_wrong = _conditions(problem, delta + 0.5, wrong.threshold, wrong.weights, a - wrong.weights)
    yield control("weights sorted at δ_fit + 0.5", *at_wrong)
    if np.abs(hard - alpha).sum() > _VISIBLE * nu:
        yield control("weights rounded to 0 or 1/n", *_conditions(problem, delta, t, hard, a - hard))
    yield {"rows with a fractional weight": int(np.sum(np.abs(alpha / a - 0.5) < 0.5 - _VISIBLE))}
    yield {"Σ α / ν at t = 0": float(at_zero[2].sum() / flat.nu)}


@paper_claim("Footnote", "With the penalty λ‖δ‖₁ and λ > λ_max, (8) has t = 0, and so δ = 0 and ε = 0.")
@own_or_drawn(any_cube, n=300, d=5)
def footnote(X_p: Any, X_q: Any, *, nu: float = 0.75) -> Steps:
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
    problem = TrimmedProblem(X_p, X_q, nu)
    yield {"λ_max": (top := lambda_max(problem))}
    yield given("ν < 1, so that t is unique", problem.nu < 1, f"ν = {problem.nu:.4g}")
    yield given("λ_max > 0", top > VALUE_TOL * problem.spread.min(), f"λ_max = {top:.4g}")
    yield given_maximiser(problem.replace(penalty=L1(0.95 * top)))
    # The objective rises from 0 with a slope of only λ − λ_max, which magnifies the solver's gap.
    reach = np.max(np.abs(problem.P - problem.Q.mean(axis=0)))
    noise = GAP * max(reach, problem.spread.max()) / (0.05 * top)

    def vanishing(share: float) -> Tests:
        found = solved(criterion(_standardised(problem.replace(penalty=L1(share * top))))).variables
        names = {"t": "t", "delta": "‖δ‖∞", "epsilon": "‖ε‖∞"}
        return [at_most(text, sup(found[key]), DELTA_TOL, uncertainty=noise) for key, text in names.items()]

    yield from (*vanishing(1.05), *vanishing(1.1))
    yield control("λ = 0.95 λ_max", *vanishing(0.95))


@paper_claim("The general dual", "Each of the four problems has a dual with no gap, whose multiplier is δ.")
@own_or_drawn(any_cube, n=200, d=4)
def no_duality_gap(X_p: Any, X_q: Any, *, nu: float = 0.75, t0: float = 0.5, lam: float = 0.02) -> Steps:
    """One dual serves every problem, as a sum over its sides. This is not in the paper. ::

        min  Σ_sides [ KL(u ‖ m·b) − t0·m ]  +  R*( Σ_sides Xᵀw − Yᵀu ),    0 ≤ w ≤ a,  Σ w = Σ u = m

    For each problem, `formulations.primal` and `formulations.dual` are solved apart in cvxpy, under ``L2(lam)``.
    The controls loosen each dual's cap to w ≤ 2a, which opens a gap.

    Parameters
    ----------
    X_p, X_q, nu, n, d, seed
        As for `proposition_1`. Both sides of the two-sided problem keep the share ν.
    t0, lam : float
        The threshold, and the strength λ > 0.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.no_duality_gap(n=50).verdict
    'verified'
    """
    base = TrimmedProblem(X_p, X_q, nu, L2(lam))
    yield given("R = λ‖δ‖² with λ > 0, so δ exists and is unique", lam > 0, f"λ = {lam:.4g}")
    base = _standardised(base)
    P, Q, R = base.P, base.Q, base.program.R
    problems = {
        "trimmed": base,
        "threshold": ThresholdProblem(P, Q, t0, R),
        "symmetric": SymmetricProblem(P, Q, None, R).replace(t0=t0),
        "two-sided": TwoSidedProblem(P, Q, base.nu, base.nu, R),
    }
    for name, problem in problems.items():
        against = partial(same_answer, f"{name}: primal against dual", problem, solved(primal(problem)))
        model = dual(problem)
        loosened = model.without_constraints("cap").with_constraints(cap=model.var_dict["w"] <= 2 * problem.a)
        yield from against(solved(model))
        yield control(f"{name}, with w ≤ 2a", against(solved(loosened))[1])


def _is_least_at_zero(problem: TrimmedProblem) -> Hypothesis:
    R, delta, text = problem.program.R, cp.Variable(len(problem.spread)), "R is convex and R ≥ R(0) = 0"
    if isinstance(R, Separable):
        return given(text, True, "it is built in")
    objective, restrictions = cp.Minimize(R.expression(delta) + 0 * cp.sum(delta)), R.restrictions(delta)
    at_zero = cp.Problem(objective, [*restrictions, delta == 0]).solve(solver="CLARABEL")
    least = cp.Problem(objective, restrictions).solve(solver="CLARABEL")
    met = abs(at_zero) <= VALUE_TOL and least >= -VALUE_TOL
    return given(text, met, f"R(0) = {at_zero:z.4f}, and its least value is {least:z.4f}")


def _agreement(problem: TrimmedProblem) -> Tests:
    """Solve (8) and (9) apart, and compare them."""
    has_dual = isinstance(problem.program.R, Separable)
    nine = solved(dual(problem)) if has_dual else certified(problem, "structured")
    return same_answer("(8) against (9)", problem, solved(criterion(problem)), nine)


def _multipliers(found: ModelSolution) -> tuple[Array, float, Array, Array]:
    """δ, t, α and α' of (8)."""
    return found.delta, float(found.variables["t"]), found.multipliers["hinge"], found.multipliers["slack"]


def _conditions(problem: TrimmedProblem, delta: Array, t: float, alpha: Array, alpha_slack: Array) -> Tests:
    a, nu, margins = problem.a, problem.nu, problem.at(delta).scores - t
    # Weighing each row by its distance from t spares (20) a tolerance for ties.
    misplaced = np.abs(a - alpha) @ np.maximum(-margins, 0) + np.abs(alpha) @ np.maximum(margins, 0)
    stationarity = certify(problem, delta, alpha, tol=_KKT_TOL).residuals["stationarity"]
    return [
        equal("(18) |Σ α / ν − 1|", alpha.sum() / nu, 1, tol=_KKT_TOL),
        at_most("(19) Σ |α + α' − 1/n|", np.abs(alpha + alpha_slack - a).sum(), _KKT_TOL),
        at_most("(20) Σ misplaced weight × |z − t|", misplaced, _KKT_TOL),
        at_most("stationarity in δ", stationarity, _KKT_TOL),
    ]


def _standardised(problem: TrimmedProblem) -> TrimmedProblem:
    standard = standardise(problem.program).program
    return TrimmedProblem(standard.P, standard.Q, problem.nu, standard.R)
