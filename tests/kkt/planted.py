"""Problems whose maximiser is known because it was planted, and the oracle without any solver's help."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

import dre_cvx as dre
from dre_cvx._utils import SparseRows
from dre_cvx.conic import Cone, ConicForm, Witness
from dre_cvx.kkt import examine, statement_of

# The proof's own margins: a hundredth on the radius, and another on the ellipsoid.
RADIUS = AXES = 1.01


def array(values):
    return np.array(values, dtype=float)


def sparsely(stated):
    return replace(stated, sides=[side.mapped(lambda X: SparseRows(X, 1e9)) for side in stated.sides])


def judged(problem, delta, weights=None, tol=1e-6, *, witness=None, x=None, sparse=False, **changes):
    """`weights` has one entry for each side. The `changes` are to the oracle's statement of the problem."""
    stated = replace(statement_of(problem), **changes)
    stated = sparsely(stated) if sparse else stated
    weights = weights and [array(w) for w in weights]
    return examine(stated, array(delta), weights, tol, witness, None if x is None else array(x))


def witness_at(x, weights, y=(), width=None):
    return Witness(array(x)[:width], [array(w) for w in weights], array(x), array(y))


def form(c, A=(), b=(), cones=(), P=None, offset=0.0):
    """`cones` has a kind and a size for each, and perhaps its powers."""
    ends = np.cumsum([cone[1] for cone in cones], dtype=int)
    made = [Cone(kind, slice(end - n, end), *rest) for (kind, n, *rest), end in zip(cones, ends, strict=True)]
    P = np.zeros((len(c), len(c))) if P is None else array(P)
    return ConicForm(P, array(c), offset, array(A).reshape(len(b), len(c)), array(b), made)


def log_ratios(problem, delta):
    """Of the numerator's rows, and then the denominator's."""
    P, Q = np.asarray(problem.P), np.asarray(problem.Q)
    return np.r_[P @ delta, Q @ delta] - logsumexp(Q @ delta, b=problem.b)


def tilted(rows, masses, delta):
    """The rows' mean and covariance under the ratio."""
    u = softmax(rows @ delta + np.log(masses))
    return u @ rows, np.cov(rows.T, aweights=u, ddof=0).reshape(len(delta), -1)


def planted(delta, penalty=None, slope=0.0, nu=1.0, n=20, ties=0, Q=None, seed=0):
    """A problem whose gradient at δ is `slope`, and its weights there. `ties` rows are half kept."""
    rng, delta = np.random.default_rng(seed), array(delta)
    Q = rng.normal(0.5, 2, size=(n, len(delta))) if Q is None else Q
    P, b = rng.normal(size=(n, len(delta))), rng.uniform(0.5, 1.5, len(Q))
    P, first = P[np.argsort(P @ delta)], round(nu * n - ties / 2)
    tied = slice(first, first + ties)
    if ties:
        P[tied] -= np.outer((P[tied] - P[first]) @ delta, delta) / (delta @ delta)
    w = (np.arange(n) < first) / n
    w[tied] = 0.5 / n
    P += tilted(Q, b, delta)[0] + (slope - w @ P) / nu
    return dre.TrimmedProblem(P, Q, nu, penalty, sample_weight_q=b), w
