"""Lessons 3 to 6: duality, optimality and the algorithms."""

import cvxpy as cp
import numpy as np

import dre_cvx as dre

from .marking import exercise, match, need, number


def _cube():
    data = dre.datasets.cube(n=100, d=3, k=2, outlier_share=0.1, seed=1)
    return data.X_p, data.X_q


@exercise("3.1", "a function of P, Q, ν and λ that returns a cp.Problem")
def _(linear_form):
    model = linear_form(*_cube(), 0.85, 0.02)
    need(isinstance(model, cp.Problem), "Return a cp.Problem.")
    need(model.is_dcp(), "cvxpy does not find that model convex.")
    affine = all(side.is_affine() for constraint in model.constraints for side in constraint.args)
    need(affine, "A constraint is not linear: log N(δ) belongs in the objective alone.")
    value = model.solve(solver="CLARABEL")
    need(
        np.isfinite(value),
        f"The model is {model.status}. Is each ε still at least 0, and log N still paid for?",
    )
    match(abs(value), dre.fit(*_cube(), 0.85, dre.L2(0.02)).objective, "The size of the optimal value")


@exercise("3.2", "a function of P, Q, ν and λ that returns δ, as an array")
def _(lasso_dual):
    right, free = (dre.fit(*_cube(), 0.85, penalty).delta for penalty in (dre.L1(0.1), None))
    match(lasso_dual(*_cube(), 0.85, 0.1), right, "δ", {"is that of exact balance, λ = 0.": free}, atol=2e-3)


@exercise("3.3", "a pair of values of δ, each with two entries")
def _(ends, highest):
    a, b = np.asarray(ends, dtype=float)
    need(a.shape == (2,), "Each end is a δ of two entries.")
    above = (highest(a) + highest(b)) / 2 > highest((a + b) / 2) + 1e-6
    need(above, "Between those two, the chord's midpoint is not above the function.")


@exercise("4.1", "a dict with the starter's three keys, and for each an array of n weights")
def _(wrong, problem, delta):
    for first in ("mass", "complementarity", "stationarity"):
        failed = dre.certify(problem, delta, wrong[first]).failed
        need(failed, f"The weights for {first!r} pass every condition.")
        need(failed[0] == first, f"The weights for {first!r} first fail {failed[0]!r}.")


@exercise("4.2", "a function of g, δ and λ that returns one number")
def _(violation):
    for case, g, delta, right in [
        ("a positive δ", [0.2], [2], 0.3),
        ("a negative δ", [0.2], [-2], 0.7),
        ("δ = 0 and a small gradient", [-0.2], [0], 0),
        ("δ = 0 and a large gradient", [-0.9], [0], 0.4),
        ("several entries", [0.6, 0.1, -0.7], [1, 0, 0], 0.2),
    ]:
        match(violation(np.array(g), np.array(delta, dtype=float), 0.5), right, f"For {case}, the violation")


@exercise("4.3", "a function of a solution that returns a count")
def _(fractional):
    for d in (1, 5, 20):
        data = dre.datasets.cube(
            300, d, k=min(d, 2), outlier_share=0.1
        )  # the lesson's n, which an answer may use
        solution = dre.fit(data.X_p, data.X_q, 0.8)
        shares = np.round(300 * solution.weights, 6)
        slips = {
            "includes the rows with the full weight 1/n.": np.count_nonzero(shares),
            "includes the rows with no weight.": np.count_nonzero(shares < 1),
        }
        match(fractional(solution), np.count_nonzero(shares % 1), f"For d = {d}, the count", slips)


@exercise("5.1", "a function of a problem and w that returns two numbers")
def _(bracket):
    problem = dre.TrimmedProblem(*_cube(), 0.8, dre.L2(0.01))
    w = problem.at([1, 0, 1]).weights
    step = dre.solve_model(dre.formulations.delta_step(problem, w))
    (lower, upper), best = bracket(problem, w), dre.solve(problem).objective
    need(lower <= best + 1e-6, "The lower bound is above the optimum.")
    need(upper >= best - 1e-6, "The upper bound is below the optimum.")
    match(upper, step.value, "The upper bound")
    match(lower, problem.objective(step.delta), "The lower bound")


@exercise("5.2", "an array with one weight for each numerator row")
def _(found, exact):
    n, found = len(exact.weights), np.asarray(found, dtype=float)
    need(found.shape == (n,), "Give one weight for each numerator row.")
    need(np.isclose(found.sum(), exact.weights.sum()), "The weights do not sum to ν.")
    need(np.any(np.round(n * found, 6) % 1), "Each weight is 0 or 1/n, as in any single step.")
    need(
        n * np.abs(found - exact.weights).max() < 0.1,
        "Some are far from optimal. Have the steps that you use settled?",
    )


@exercise("5.3", "one number, the power k")
def _(power):
    power = number(power)
    need(
        power >= 0, "A negative k says that a shorter step stalls at a larger error. Is a ratio upside down?"
    )
    need(
        power > 0.7,
        f"k = {power:.2g} is too low. A short step takes longer to stall: use only the last errors of each run.",
    )
    need(
        power < 1.25,
        f"k = {power:.2g} is too high. It is the change in log(error) over the change in log(η), in one base; "
        "and a run's typical error, not its least.",
    )


@exercise("6.1", "a function of P, Q and λ that returns two arrays")
def _(heavy, P, Q, svm):
    machine, symmetric = heavy(P, Q, 100)
    match(machine, svm(P, Q, 100), "The SVM's δ", {"is twice too long.": 2 * svm(P, Q, 100)}, rtol=0.02)
    right = dre.solve(dre.SymmetricProblem(P, Q, 1, dre.L2(100))).delta
    match(symmetric, right, "The symmetric δ", {"leaves the normalisers out.": right / 2}, rtol=0.02)


@exercise("6.2", "one row: an array of two numbers")
def _(row, P, Q, svm):
    row = np.asarray(row, dtype=float).reshape(2)

    def lengths(rows):
        return np.linalg.norm(
            [svm(rows, Q, 0.1), dre.solve(dre.SymmetricProblem(rows, Q, 1, dre.L2(0.1))).delta], axis=1
        )

    machine, symmetric = lengths(np.vstack([P[1:], row])) / lengths(P)
    need(symmetric < 0.9, "That row hardly shortens the symmetric δ.")
    need(symmetric < machine / 2, "The symmetric δ shrinks, but not yet twice as much as the SVM's.")
