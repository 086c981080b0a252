"""Five false statements, each as a user would write it."""

import cvxpy as cp
import numpy as np
from sklearn.svm import LinearSVC

import dre_cvx as dre
from dre_cvx.claims import at_most, claim, control, equal, given


def problems(rng, penalty=dre.L2(0.25)):  # noqa: B008
    return dre.TrimmedProblem(rng.normal(1, size=(20, 2)), rng.normal(size=(20, 2)), 0.5, penalty)


@claim("(20) alone implies optimality", cases=problems)
def sorted_weights(problem):
    delta = np.ones(problem.P.shape[1])
    residuals = dre.certify(problem, delta, problem.at(delta).weights).residuals
    yield given("(20) holds", residuals["complementarity"] < 1e-12)
    yield at_most("the optimum", dre.solve(problem).objective, problem.objective(delta))


@claim("Plain alternation converges", cases=problems)
def plain_alternation(problem):
    found = dre.solve(problem, "plain_alternation")
    yield equal("the objective", found.objective, dre.solve(problem).objective, tol=1e-3)


def off_centre(delta):
    return cp.sum_squares(delta + 1)


@claim("Proposition 1 without R(0) = 0", cases=lambda rng: problems(rng, off_centre))
def proposition_1(problem):
    eight = dre.solve_model(dre.formulations.criterion(problem))
    yield equal("δ of (8) and of (9)", eight.delta, dre.solve(problem).delta, tol=1e-3)


@claim(
    "(16) is the SVM", cases=lambda rng: dre.SymmetricProblem(*rng.normal(size=(2, 20, 2)), 1, dre.L2(0.5))
)
def svm(problem):
    yield given("n_p = n_q", (n := len(problem.P)) == len(problem.Q))
    yield given("t0 = 1", problem.t0 == 1)
    model = LinearSVC(C=1 / n, loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
    model.fit(np.vstack([problem.P, problem.Q]), np.repeat([1, -1], n))
    yield equal("δ", dre.solve(problem).delta, model.coef_[0], tol=1e-3)


@claim("‖δ‖ grows with ν", cases=problems)
def growth(problem):
    less, more = (np.linalg.norm(dre.solve(p).delta) for p in (problem, problem.replace(nu=1)))
    yield given("ν < 1", problem.nu < 1)
    yield at_most("‖δ‖ against that at ν = 1", less, more)
    yield control("the other way round", at_most("‖δ‖ at ν = 1", more, less))


FALSE = [sorted_weights, plain_alternation, proposition_1, svm, growth]
