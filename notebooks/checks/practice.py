"""Lessons 9, 10, 12 and 13: changed models and losses, and real data."""

import cvxpy as cp
import numpy as np

import dre_cvx as dre

from .marking import exercise, match, need


@exercise("9.1", "a function of δ that returns one cvxpy expression, a scalar")
def _(penalty):
    expression = penalty(delta := cp.Variable(18))
    need(len(expression.variables()) == 1, "The penalty still has a variable of its own.")
    need(expression.is_convex(), "cvxpy does not find that convex.")
    s = np.linspace(-1, 1, 200_001)
    for size, where in [(0.03, "Near 0"), (-0.6, "Far from 0")]:
        delta.value = np.full(18, size)
        match(expression.value, 18 * np.min(0.1 * np.abs(s) + (size - s) ** 2), f"{where}, the penalty")


@exercise("9.2", "a function of δ that returns a list of convex constraints, which some δ meets")
def _(constraints, grouped):
    bounded = dre.solve(grouped.problem.replace(penalty=None, constraints=constraints))
    need(np.array_equal(np.abs(bounded.delta) > 1e-6, grouped.delta != 0), "That fit keeps other channels.")
    tight = np.linalg.norm(bounded.delta) < np.linalg.norm(grouped.delta)
    need(
        np.allclose(bounded.delta, grouped.delta, atol=1e-3),
        f"The bound is too {'tight' if tight else 'loose'}.",
    )


@exercise("9.3", "a function of δ that returns a list of convex constraints, which some δ meets")
def _(cap, free, pieces):
    x = np.linspace(0, 2.5, 151)[:, None]  # it holds every knot
    rises = pieces(x) - pieces(x[:1])
    found = dre.solve(free.problem.replace(constraints=cap))
    need(np.max(rises @ found.delta) < np.log(3) + 1e-4, "Somewhere on [0, 2.5] the ratio passes the cap.")
    best = dre.solve(free.problem.replace(constraints=lambda delta: [rises @ delta <= np.log(3)]))
    need(
        found.objective > best.objective - 1e-5,
        "The cap holds, but the constraints forbid more than it does.",
    )


@exercise("10.1", "a list of the covariates' names")
def _(varying, solution, table):
    tied = table.iloc[solution.certificate.on]
    need(not isinstance(varying, str), "Put the names in a list.")
    for name in varying:
        need(name in table, f"There is no covariate {name!r}.")
        need(tied[name].nunique() > 1, f"The tied rows all have the same {name}.")
    need(
        set(varying) == set(tied.columns[tied.nunique() > 1]),
        "The tied rows differ in a covariate that you lack.",
    )


@exercise("10.2", "a function of a random generator that returns the quarters' positions")
def _(deal, quarters):
    first, second = (np.asarray(deal(np.random.default_rng(seed))) for seed in (0, 1))
    need(np.array_equal(np.sort(first), np.arange(quarters)), "Each quarter's position should appear once.")
    need(not np.array_equal(first, second), "Two generators give the same order.")
    blocks = first // 8
    need(np.count_nonzero(np.diff(blocks)) == blocks.max(), "A block of two years has been split up.")


@exercise("10.3", "δ, as an array")
def _(delta, late, early):
    def change(centre, scale):
        periods = ((X - centre(X)) / scale(X) for X in (late, early))
        return dre.fit(*periods, 1, dre.L1(0.3), features="pairwise").delta

    robust = change(lambda X: X.median(), lambda X: 1.4826 * (X - X.median()).abs().median())
    slips = {"is still that of the median and its absolute deviation.": robust}
    match(delta, change(lambda X: X.mean(), lambda X: X.std()), "δ", slips, atol=0.01)


@exercise("12.1", "a pair: 'p' or 'q', and a row's position")
def _(answer, plain):
    sample, row = answer
    need(sample in ("p", "q"), "The sample is 'p' or 'q'.")
    sizes = {
        name: np.linalg.norm(dre.sensitivity(plain, f"sample_weight_{name}").left, axis=1) for name in "pq"
    }
    need(
        sizes[sample].max() == max(map(max, sizes.values())), "A row of the other sample has more influence."
    )
    need(
        row == sizes[sample].argmax(), "That is the right sample, but another of its rows has more influence."
    )


@exercise("12.2", "a function of c that returns a model which can be solved")
def _(soft, plain, fair):
    price = fair.multipliers["group2"]
    free, cheap, dear = (dre.solve_model(soft(c * price)).value for c in (0, 0.5, 1.5))
    need(abs(free - plain.objective) < 1e-6, "At c = 0 this should be the plain fit.")
    need(cheap > free + 1e-4, "A shortfall costs nothing, or earns something.")
    need(cheap < fair.value - 1e-4, "At a low price the clinic should still fall short.")
    need(abs(dear - fair.value) < 1e-6, "No price that was tried gives the hard floor. Is the cost linear?")


@exercise("13.1", "a function of P and Q that returns δ, as an array")
def _(least_squares):
    P, Q = np.random.default_rng(0).uniform([[[0.1]], [[0]]], 1, (2, 40, 2)) @ [[1, 1], [0, 2]]
    right = dre.fit(P, Q, nu=1, divergence=dre.losses.ChiSquared()).delta
    slips = {
        "ignores the denominator's covariance.": P.mean(axis=0) - Q.mean(axis=0),
        "uses a covariance that divides by n − 1.": right * 39 / 40,
    }
    match(least_squares(P, Q), right, "δ", slips)


@exercise("13.2", "a function of x and U that returns one number")
def _(reach):
    x = np.random.default_rng(0).normal(40, 10, 120)
    for cap in (2, 5):
        r = cp.Variable(len(x), bounds=[0, cap])
        right = cp.Problem(cp.Maximize(r @ x / len(x)), [cp.mean(r) == 1]).solve(solver="CLARABEL")
        match(reach(x, cap), right, f"At U = {cap}, the mean", {"ignores the cap.": x.max()})


@exercise("13.3", "a function of s that returns a cvxpy expression, with one entry for each of s")
def _(conjugate):
    expression, points = conjugate(s := cp.Variable(4)), np.array([-4.0, -1, 0, 2])
    need(expression.is_convex(), "cvxpy does not find that convex.")

    def at(values):
        s.value = values
        return expression.value

    slopes, ratios = (at(points + 1e-5) - at(points - 1e-5)) / 2e-5, np.maximum(1 + points / 3, 0) ** 3
    need(
        not np.allclose(at(points), ratios),
        "That is the ratio itself, which has to be the conjugate's slope.",
    )
    match(slopes, ratios, "Its slope", atol=1e-6)
    need(np.allclose(at(0 * points), 0), "Its slope is right, but it is not 0 at s = 0.")
