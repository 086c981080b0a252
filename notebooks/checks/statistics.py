"""Lessons 1, 2, 7, 8 and 11: what trimming does to an estimate."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm, truncnorm
from sklearn.linear_model import LogisticRegression

import dre_cvx as dre

from .marking import exercise, match, need, number


def _has_maximiser(X_p, X_q, nu):
    return not dre.path(dre.TrimmedProblem(X_p, X_q, nu), nu=[nu]).unbounded[0]


@exercise("1.1", "a function of g that returns two numbers")
def _(both_means, solution, X_p, X_q):
    def g(table):
        return table.bmi * table.bp

    reweighted, kept = both_means(g)
    slips = {"leaves the ratio out.": g(X_q).mean()}
    match(reweighted, np.mean(solution.ratio(X_q) * g(X_q)), "The denominator's mean", slips)
    slips = {"includes the trimmed rows, which the ratio does not describe.": g(X_p).mean()}
    match(kept, g(X_p)[~solution.trimmed].mean(), "The numerator's mean", slips)


@exercise("1.2", "a function of two tables that returns one number")
def _(logistic):
    rows = np.random.default_rng(0).normal([[[0.3, 1, -0.5]], [[0, 0, 0]]], size=(2, 1000, 3))
    slopes = LogisticRegression(C=1e6).fit(np.vstack(rows), np.repeat([1, 0], 1000)).coef_[0]
    slips = {"is that of age.": slopes[0], "is that of blood pressure.": slopes[2]}
    found = number(logistic(*(pd.DataFrame(X, columns=["age", "bmi", "bp"]) for X in rows)))
    need(abs(found) > 0.1, "The coefficient is about 0. Do the labels say which table a row came from?")
    match(found, slopes[1], "On another pair of tables, the coefficient", slips, rtol=0.02)


@exercise("2.1", "a function of δ* and ν that returns one number")
def _(limit):
    for shift, nu in [(0.75, 0.8), (2, 0.6), (0.3, 0.5)]:
        bias = truncnorm.mean(-np.inf, norm.ppf(nu))
        slips = {
            "ignores the trimming.": shift,
            "uses the kept rows' sum, and not their mean.": shift + nu * bias,
            "is negative, but a negative δ would trim the other tail.": shift + bias,
        }
        match(limit(shift, nu), max(0, shift + bias), f"At δ* = {shift} and ν = {nu}, the limit", slips)


@exercise("2.2", "a whole number of rows")
def _(most):
    data = dre.datasets.outlier_setting(n=200, outlier_share=0)

    def survives(bad):
        return _has_maximiser(np.where(np.arange(200) < bad, 1e6, data.X_p[:, 0]), data.X_q, 0.9)

    most = number(most)
    need(most == int(most), "Give a whole number of rows.")
    need(survives(most), "With that many, there is no maximiser.")
    need(not survives(most + 1), "The fit survives one more.")


@exercise("7.1", "a pair of exponents")
def _(exponents):
    right, control = map(number, exponents)
    need(right < 0, "The error falls as n grows, so its exponent is negative.")
    need(right > -0.8, "That is the exponent of a squared error.")
    need(abs(right + 0.5) < 0.15, "The first exponent is off. Use many runs, over a wide range of n.")
    need(control > -0.35, "The control has the same rate, so it shows nothing. Break something.")


@exercise("7.2", "one number, the position b")
def _(b):
    def applies(position):
        data = dre.datasets.outlier_setting(position)
        return data.X_p[data.outliers].min() > data.X_p[~data.outliers].max()

    need(applies(number(b) + 0.05), "There, some outlier still scores below a good row.")
    need(not applies(number(b) - 0.05), "The lemma applies there, but also further left.")


@exercise("7.3", "a function of Q and δ that returns a matrix")
def _(floor):
    Q, delta = dre.datasets.cube(n=2000, d=3).X_q, np.array([0.5, -0.3, 0.2])
    u, covariance = softmax(Q @ delta), np.cov(Q.T)
    found, least = np.asarray(floor(Q, delta), dtype=float), len(Q) * u.min()
    need(found.shape == (3, 3), "The floor is a d × d matrix.")
    need(np.linalg.eigvalsh(np.cov(Q.T, aweights=u) - found)[0] >= 0, "That matrix is not below Cov_u(Q).")
    slips = {"is the lemma's own, which pays for two weights.": covariance * least**2 / 2}
    match(found, covariance * least, "The floor", slips, rtol=2e-3)


@exercise("8.1", "a function of two samples and ν that returns one number")
def _(lambda_max):
    data = dre.datasets.cube(n=200, d=5, seed=1)
    right, untrimmed = (
        dre.lambda_max(dre.TrimmedProblem(data.X_p, data.X_q, nu, dre.L1(1))) for nu in (0.8, 1)
    )
    slips = {"ignores the trimming.": untrimmed, "uses weights that sum to 1, and not to ν.": right / 0.8}
    match(lambda_max(data.X_p, data.X_q, 0.8), right, "On another cube, λ_max", slips)


@exercise("8.2", "a function of a solution that returns one number")
def _(slope):
    data = dre.datasets.outlier_setting(n=200)
    below, here, above = (dre.fit(data.X_p, data.X_q, 0.7025 + step) for step in (-1e-4, 0, 1e-4))
    slips = {"is the kept rows' mean score, but only one row's weight changes.": here.objective / 0.7025}
    match(
        slope(here),
        (above.objective - below.objective) / 2e-4,
        "Against a difference quotient, the slope",
        slips,
    )


@exercise("8.3", "a function of two samples that returns one number")
def _(swapped):
    data = dre.datasets.outlier_setting(n=500, outlier_share=0.05)
    slips = {"still trims the numerator.": dre.fit(data.X_p, data.X_q, 0.95).delta}
    match(swapped(data.X_p, data.X_q), -dre.fit(data.X_q, data.X_p, 0.95).delta, "The δ of p/q", slips)


@exercise("8.4", "one number, a share")
def _(share, shift):
    firms = max(shift.groups[1:], key=lambda group: group.share_q)
    weights = np.asarray(dre.balancing_weights(shift))
    slips = {
        "is the firms' before they are reweighted.": firms.share_q,
        "is of the whole numerator, but the weights cannot stand for all of it.": firms.share_p,
    }
    match(share, weights[firms.rows_q].sum() / weights.sum(), "That share", slips)


@exercise("11.1", "one number, λ")
def _(lam):
    data = dre.datasets.outlier_setting()
    right = dre.lambda_max(dre.TrimmedProblem(data.X_p, data.X_q, 0.8, dre.L1(1)))
    match(
        lam,
        right,
        "That λ",
        {"is the gap between the means, but the target falls by λ/ν.": right / 0.8},
        rtol=0.05,
    )


@exercise("11.2", "one number, the position b")
def _(b):
    near, far = (dre.datasets.outlier_setting(number(b) + step, outlier_share=0.4) for step in (-0.1, 0.1))
    need(_has_maximiser(near.X_p, near.X_q, 1), "That b is too high: the maximiser is lost before it.")
    need(not _has_maximiser(far.X_p, far.X_q, 1), "That b is too low: there is still a maximiser beyond it.")


@exercise("11.3", "one number, the target")
def _(aim):
    data = dre.datasets.outlier_setting(-3)
    slips = {
        "is the mean of all the rows.": data.X_p.mean(),
        "is the good rows' mean, but they are not the ones that are kept.": data.X_p[~data.outliers].mean(),
    }
    match(aim, np.sort(data.X_p[:, 0])[:4000].mean(), "The target", slips, atol=0.02)
