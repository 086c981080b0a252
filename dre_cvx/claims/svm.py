"""Section 8.1: the symmetric problem and the support vector machine."""

from functools import partial
from typing import Any

import numpy as np

from .._utils import Array, as_number
from ..errors import DREError
from ..formulations import symmetric
from ..penalties import L2
from ..problems import SymmetricProblem
from ..solving import certified
from .common import DELTA_TOL, VALUE_TOL, any_cube, identity, log_ratios, same_delta, solved, tilted
from .report import Comparison
from .samples import own_or_drawn, paper_claim
from .steps import Steps, control, given

_TOL = 1e-9  # for scikit-learn's SVM, so that its own error is far below that of the comparison
_clean_cube = partial(any_cube, outlier_share=0)


@paper_claim("Proposition 2", "Without normalisers, (16) at t0 = 1 is the bias-free SVM with C = 1/(2λn).")
@own_or_drawn(_clean_cube, n=200, d=5)
def proposition_2(X_p: Any, X_q: Any, *, lam: float = 0.1) -> Steps:
    """Proposition 2: without its normalisers, (16) is the hinge-loss SVM with no bias and C = 1/(2λn). ::

        min_δ  (1/n) Σ (1 − δ·p_i)₊ + (1/n) Σ (1 + δ·q_j)₊ + λ‖δ‖²

    `formulations.symmetric` is edited to that, and compared with scikit-learn's ``LinearSVC``. The controls are (16)
    with its normalisers, and the SVM with 2C; or, where so light a penalty leaves the SVM as it is, with the first of
    C/10, C/100, … that moves it. The steps (13) to (16) are checked on the way.

    Parameters
    ----------
    X_p, X_q : array_like, optional
        Your own samples, the positive and the negative class. By default they come from `datasets.cube`.
    lam : float, default 0.1
        The strength λ > 0 of the penalty.
    n, d, seed : int
        The rows, columns and seed of the generated samples.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.proposition_2(n=50).verdict
    'verified'
    """
    problem = _problem(X_p, X_q, lam)
    P, Q = problem.P + problem.origin, problem.Q + problem.origin  # with no bias, the origin matters
    yield given("n_p = n_q", len(P) == len(Q), f"{len(P)} and {len(Q)} rows")
    model, C = symmetric(problem), 1 / (2 * lam * len(P))
    delta, slack, slack_q = (model.var_dict[name] for name in ("delta", "epsilon", "epsilon_q"))
    hinges = {"hinge": P @ delta >= 1 - slack, "hinge_q": -Q @ delta >= 1 - slack_q}
    bare = solved(model.without_constraints(*hinges).with_constraints(**hinges)).delta
    svm, whole = _SVM(P, Q, C), certified(problem).delta
    yield svm.against(bare)
    yield from _to_the_slack_form(problem, solved(model), lam)
    if size := np.linalg.norm(svm.delta):
        yield {"‖δ of (16)‖ / ‖δ of the SVM‖": float(np.linalg.norm(whole) / size)}
    yield control("the normalisers kept", svm.against(whole))
    others = ((factor, _SVM(P, Q, factor * C)) for factor in (2, *0.1 ** np.arange(1, 7)))
    factor, other = next((pair for pair in others if pair[1].against(svm.delta).fails), (1, svm))
    yield control(f"the SVM with {factor:g}C", other.against(bare))


def _to_the_slack_form(problem: SymmetricProblem, found: Any, lam: float) -> Steps:
    """Each of (13) to (16), written out here, against the problem and the model that users get."""
    P, Q = problem.P, problem.Q
    delta, R = found.delta, lam * found.delta @ found.delta
    z, y, inverse = log_ratios(Q, delta, P), log_ratios(P, -delta, Q), -log_ratios(Q, delta)
    untrimmed = problem.replace(t0=None).objective(delta) + R
    name = "(13) mean log r + mean log r₂"
    yield identity(name, untrimmed, z.mean() + y.mean(), "1/r for r₂", z.mean() + inverse.mean())
    hinges = np.minimum([z - 1, y - 1], 0)
    trimmed = hinges.mean(axis=1).sum() - R
    yield identity("(14) the objective", problem.objective(delta), trimmed, "no trimming", untrimmed - R)
    name = "(15) the slack form's value is minus (14)'s"
    yield identity(name, certified(problem).objective, -found.value, "its sign kept", found.value)
    slacks = [found.variables["epsilon"], found.variables["epsilon_q"]]
    name = "(16) each slack is its row's hinge"
    yield identity(name, slacks, -hinges, "N for N₂", -np.minimum([z - 1, inverse - 1], 0), DELTA_TOL)


@paper_claim("Proposition 2, exact form", "(16) at t0 = 1 is the bias-free SVM on shifted and scaled rows.")
@own_or_drawn(_clean_cube, n=200, d=5)
def proposition_2_exact(X_p: Any, X_q: Any, *, lam: float = 0.1) -> Steps:
    """The exact form of Proposition 2: (16), normalisers and all, is an SVM on shifted and scaled rows.

    At the maximiser δ_fit let u ∝ exp(Qδ_fit), m_q = Qᵀu and g_q = 1 − KL(u ‖ uniform), and likewise m_p and g_p from
    exp(−Pδ_fit). The tangent to log N at δ_fit is δ·m_q − (1 − g_q), so a numerator row's hinge becomes ::

        g_q · (1 − δ·(p_i − m_q)/g_q)₊

    Hence δ_fit is the bias-free SVM on (p − m_q)/g_q against (q − m_p)/g_p, with sample weights g_q/n_p and
    g_p/n_q and C = 1/(2λ). The samples may differ in size. The control leaves out the shift.

    Parameters
    ----------
    X_p, X_q, lam, n, d, seed
        As for `proposition_2`.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.claims.proposition_2_exact(n=50).verdict
    'verified'
    """
    problem = _problem(X_p, X_q, lam)
    P, Q, delta = problem.P, problem.Q, certified(problem).delta
    (m_q, g_q), (m_p, g_p) = _tangent(Q, delta), _tangent(P, -delta)
    yield given("g_q > 0 and g_p > 0", min(g_q, g_p) > 0, f"g_q = {g_q:.3g}, g_p = {g_p:.3g}")
    C, weights = 1 / (2 * lam), np.concatenate([g_q * problem.a, g_p * problem.b])
    yield _SVM((P - m_q) / g_q, (Q - m_p) / g_p, C, weights).against(delta)
    yield control("no shift", _SVM(P / g_q, Q / g_p, C, weights).against(delta))


def _problem(X_p: Any, X_q: Any, lam: float) -> SymmetricProblem:
    lam = as_number(lam, "lam", "a finite λ > 0", lambda v: 0 < v < np.inf)
    return SymmetricProblem(X_p, X_q, t0=1, penalty=L2(lam))


def _tangent(rows: Array, delta: Array) -> tuple[Array, float]:
    """The tilted mean m, and g = 1 − KL, where KL = δ·m − log N(δ)."""
    log_normaliser, u = tilted(rows, delta)
    return u @ rows, float(1 - (u @ rows @ delta - log_normaliser))


class _SVM:
    """scikit-learn's solution of min ½‖δ‖² + C Σ s_i (1 − y_i δ·x_i)₊."""

    def __init__(self, positive: Array, negative: Array, C: float, weights: Array | None = None) -> None:
        from sklearn.svm import LinearSVC

        X, y = np.vstack([positive, negative]), np.repeat([1, -1], [len(positive), len(negative)])
        self.signed, self.costs = y[:, None] * X, C * (np.ones(len(X)) if weights is None else weights)
        svm = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=_TOL, max_iter=10**6, random_state=0)
        self.delta = svm.fit(X, y, sample_weight=weights).coef_[0]
        if svm.n_iter_ >= svm.max_iter:
            raise DREError("scikit-learn's SVM did not converge. Centre and scale the columns, or raise lam.")

    def objective(self, delta: Array) -> float:
        """As a share of its value at δ = 0."""
        return (delta @ delta / 2 + self.costs @ np.maximum(1 - self.signed @ delta, 0)) / self.costs.sum()

    def against(self, delta: Array) -> Comparison:
        size = max(np.linalg.norm(delta), np.linalg.norm(self.delta))
        # Two δs that are both zero to the solvers' accuracy show nothing.
        distance = float(np.linalg.norm(delta - self.delta) / size) if size > VALUE_TOL else np.nan
        excess = self.objective(delta) - self.objective(self.delta)
        return same_delta("‖δ − δ of the SVM‖ / ‖δ‖", distance, excess)
