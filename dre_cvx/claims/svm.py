"""Section 8.1: the symmetric problem and the support vector machine."""

from typing import Any

import cvxpy as cp
import numpy as np

from .._utils import Array, as_number
from ..datasets import cube
from ..errors import DREError
from ..model import Model
from ..penalties import L2
from ..problems import SymmetricProblem
from ..solving import certified
from .common import VALUE_TOL, general_claim, own, same_delta, solved, tilted
from .report import Comparison
from .steps import Steps, control, given, plot

_TOL = 1e-9  # for scikit-learn's SVM, so that its own error is far below that of the comparison


@general_claim("Proposition 2", "Without normalisers, (16) at t0 = 1 is the bias-free SVM with C = 1/(2λn).")
def proposition_2(
    X_p: Any = None, X_q: Any = None, *, lam: float = 0.1, n: int = 200, d: int = 5, seed: int = 0
) -> Steps:
    """Proposition 2: without its normalisers, (16) is the hinge-loss SVM with no bias and C = 1/(2λn). ::

        min_δ  (1/n) Σ (1 − δ·p_i)₊ + (1/n) Σ (1 + δ·q_j)₊ + λ‖δ‖²

    That is solved in cvxpy and compared with scikit-learn's ``LinearSVC``. The controls are (16) with its normalisers,
    and the SVM with 2C; or, where so light a penalty leaves the SVM as it is, with the first of
    C/10, C/100, … that moves it.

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
    problem = _problem(X_p, X_q, lam, n, d, seed)
    P, Q = problem.P + problem.origin, problem.Q + problem.origin  # with no bias, the origin matters
    yield given("n_p = n_q", len(P) == len(Q), f"{len(P)} and {len(Q)} rows")
    n, delta = len(P), cp.Variable(P.shape[1], name="delta")
    hinges = cp.sum(cp.pos(1 - P @ delta)) / n + cp.sum(cp.pos(1 + Q @ delta)) / n
    bare = solved(Model(cp.Minimize(hinges + lam * cp.sum_squares(delta)), {})).delta
    svm, whole = _SVM(P, Q, 1 / (2 * lam * n)), certified(problem).delta
    if size := np.linalg.norm(svm.delta):
        yield {"‖δ of (16)‖ / ‖δ of the SVM‖": float(np.linalg.norm(whole) / size)}
    others = ((factor, _SVM(P, Q, factor / (2 * lam * n))) for factor in (2, *0.1 ** np.arange(1, 7)))
    factor, other = next((pair for pair in others if pair[1].against(svm.delta).fails), (1, svm))
    controls = {f"the SVM with {factor:g}C": (bare, other), "the normalisers kept": (whole, svm)}
    yield from _compared("(16) without normalisers", bare, svm, controls)


@general_claim("Proposition 2, exact form", "(16) at t0 = 1 is the bias-free SVM on shifted and scaled rows.")
def proposition_2_exact(
    X_p: Any = None, X_q: Any = None, *, lam: float = 0.1, n: int = 200, d: int = 5, seed: int = 0
) -> Steps:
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
    problem = _problem(X_p, X_q, lam, n, d, seed)
    P, Q, delta = problem.P, problem.Q, certified(problem).delta
    (m_q, g_q), (m_p, g_p) = _tangent(Q, delta), _tangent(P, -delta)
    yield given("g_q > 0 and g_p > 0", min(g_q, g_p) > 0, f"g_q = {g_q:.3g}, g_p = {g_p:.3g}")
    C, weights = 1 / (2 * lam), np.concatenate([g_q * problem.a, g_p * problem.b])
    shifted = _SVM((P - m_q) / g_q, (Q - m_p) / g_p, C, weights)
    yield from _compared("(16)", delta, shifted, {"no shift": (delta, _SVM(P / g_q, Q / g_p, C, weights))})


def _problem(X_p: Any, X_q: Any, lam: float, n: int, d: int, seed: int) -> SymmetricProblem:
    lam = as_number(lam, "lam", "a finite λ > 0", lambda v: 0 < v < np.inf)
    if not own(X_p=X_p, X_q=X_q):
        data = cube(n, d, k=1 if d == 1 else 2, outlier_share=0, seed=seed)
        X_p, X_q = data.X_p, data.X_q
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
            raise DREError(
                "scikit-learn's SVM did not converge, so there is nothing to compare with. "
                "Centre and scale the columns, or raise lam."
            )

    def objective(self, delta: Array) -> float:
        """As a share of its value at δ = 0."""
        return (delta @ delta / 2 + self.costs @ np.maximum(1 - self.signed @ delta, 0)) / self.costs.sum()

    def against(self, delta: Array) -> Comparison:
        size = max(np.linalg.norm(delta), np.linalg.norm(self.delta))
        # Two δs that are both zero to the solvers' accuracy show nothing.
        distance = float(np.linalg.norm(delta - self.delta) / size) if size > VALUE_TOL else np.nan
        excess = self.objective(delta) - self.objective(self.delta)
        return same_delta("‖δ − δ of the SVM‖ / ‖δ‖", distance, excess)


def _compared(label: str, delta: Array, svm: _SVM, controls: dict[str, Any]) -> Steps:
    """The claim that `delta` is the SVM's. Each control is another such pair, by its description."""
    ends = [np.min([delta, svm.delta]), np.max([delta, svm.delta])]
    yield svm.against(delta)
    yield from (control(text, other.against(own)) for text, (own, other) in controls.items())
    series = [("measured", label, delta, svm.delta), ("bound", "equality", ends, ends)]
    series += [("control", text, own, other.delta) for text, (own, other) in controls.items()]
    yield plot("coefficient of δ, from cvxpy", "coefficient of scikit-learn's SVM", *series)
