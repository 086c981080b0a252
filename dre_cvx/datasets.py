"""The paper's experiments as seeded generators, each with its truth, and one real example."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ._utils import Array, Frozen, Mask, as_count, as_number, counted
from .selection import fit
from .storage import migrations
from .tables import as_matrix

__all__ = [
    "Dataset",
    "outlier_setting",
    "outlier_limit",
    "truncated_setting",
    "cube",
    "truncated_cube",
    "markov_network",
    "diabetes",
]

_linear = _quadratic = migrations.former_function  # pickles of formats 0 and 1 look these up here


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Frozen):
    """Two samples and the truth behind them, which `ratio` and `log_ratio` evaluate.

    Attributes
    ----------
    X_p, X_q : ndarray
        The numerator and denominator samples.
    delta : ndarray
        The true coefficients δ*, for the features `features`.
    outliers : ndarray of bool
        The numerator's rows that ought to be trimmed.
    nu : float
        The share of the numerator to keep.
    features : str or None
        What to pass as ``features=`` for the model to be right.
    """

    name: str
    X_p: Array
    X_q: Array
    delta: Array
    outliers: Mask
    nu: float
    _intercept: float  # the log-ratio is δ*·f(x) plus this
    _cut: float = np.inf  # where δ*·f(x) is larger, q is 0
    features: str | None = None

    def log_ratio(self, X: ArrayLike) -> Array:
        """The true log-ratio at the rows of `X`."""
        rows, d = as_matrix(X, "X"), self.X_p.shape[1]
        if rows.shape[1] != d:
            had = counted(rows.shape[1], "column")
            raise ValueError(f"X has {had} but X_p has {d}. Pass one row for each point.")
        if self.features == "pairwise":
            i, j = np.triu_indices(d)
            rows = rows[:, i] * rows[:, j]
        scores = rows @ self.delta
        return np.where(scores <= self._cut, scores + self._intercept, np.nan)

    def ratio(self, X: ArrayLike) -> Array:
        """The true ratio at the rows of `X`."""
        return np.exp(self.log_ratio(X))

    def __repr__(self) -> str:
        shapes = f"X_p {self.X_p.shape}, X_q {self.X_q.shape}"
        return f"Dataset({self.name}: {shapes}, {counted(self.outliers.sum(), 'outlier')}, nu={self.nu:.4g})"


def outlier_setting(b: float = 6, *, n: int = 5000, outlier_share: float = 0.2, seed: Any = 0) -> Dataset:
    """Figure 6: N(0, 1) with outliers from U(b − 0.4, b + 0.4), over N(−0.75, 1). δ* = 0.75.

    Parameters
    ----------
    b : float, default 6
        The outliers' position. One seed gives the same other rows at every b.
    n : int, default 5000
        Rows in each sample.
    outlier_share : float, default 0.2
    seed : int, default 0

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(b=6, seed=0)
    >>> bool((dre.fit(data.X_p, data.X_q, nu=data.nu).trimmed == data.outliers).all())
    True
    """
    rng, outliers = np.random.default_rng(seed), _last_rows(n, outlier_share)
    X_p, X_q = rng.normal(size=(n, 1)), rng.normal(-0.75, size=(n, 1))
    X_p[outliers] = as_number(b, "b", "a finite position") + rng.uniform(-0.4, 0.4, (outliers.sum(), 1))
    return _with_outliers("outlier setting", X_p, X_q, np.array([0.75]), outliers, intercept=0.75**2 / 2)


def outlier_limit(b: float, nu: float = 0.8) -> float:
    """The δ that `outlier_setting` gives with endless data, at its default share of outliers.

    With l = b − 0.4, let τ solve 0.8 Φ(τ) + 0.2 clip((τ − l)/0.8, 0, 1) = ν, and c = clip(τ, l, l + 0.8).
    Then δ = max(0, 0.75 + ((c² − l²)/8 − 0.8 φ(τ))/ν). At ν = 1 that is KLIEP's 0.75 + 0.2 b.

    Parameters
    ----------
    b : float
        The outliers' position, at least −3.75: below that δ turns negative, and the formula does not hold.
    nu : float, default 0.8

    Examples
    --------
    >>> import dre_cvx as dre
    >>> round(dre.datasets.outlier_limit(b=1), 4), round(dre.datasets.outlier_limit(b=6, nu=1), 4)
    (0.6427, 1.95)
    """
    low = as_number(b, "b", "a position of at least −3.75", lambda v: -3.75 <= v < np.inf) - 0.4
    nu = as_number(nu, "nu", "a share in (0, 1]", lambda v: 0 < v <= 1)
    tau = scipy.optimize.brentq(
        lambda t: 0.8 * ndtr(t) + 0.2 * np.clip((t - low) / 0.8, 0, 1) - nu, -40, 40 + abs(b)
    )
    cut = np.clip(tau, low, low + 0.8)
    kept_sum = (cut**2 - low**2) / 8 - 0.8 * np.exp(-(tau**2) / 2) / np.sqrt(2 * np.pi)
    return float(max(0, 0.75 + kept_sum / nu))


def truncated_setting(nu: float = 0.5, *, n: int = 5000, seed: Any = 0) -> Dataset:
    """Figure 7: N(0, 1) over N(−0.5, 1) cut above at Φ⁻¹(ν). δ* = 0.5.

    The true ratio is p/(νq) below the cut. Above it q is zero, and the ratio is reported as NaN.

    Parameters
    ----------
    nu : float, default 0.5
        The share of the numerator's distribution that the denominator covers.
    n : int, default 5000
        Rows in each sample.
    seed : int, default 0

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.datasets.truncated_setting(nu=0.5, seed=0).ratio([0.0]).round(4)
    array([1.5671])
    """
    nu, n = as_number(nu, "nu", "a share in (0, 1]", lambda v: 0 < v <= 1), as_count(n, "n")
    rng, cut = np.random.default_rng(seed), float(ndtri(nu))
    X_p = rng.normal(size=(n, 1))
    X_q = ndtri((1 - rng.random((n, 1))) * ndtr(cut + 0.5)) - 0.5
    delta, intercept = np.array([0.5]), 0.125 + np.log(ndtr(cut + 0.5) / nu)
    return Dataset("truncated setting", X_p, X_q, delta, X_p[:, 0] > cut, nu, intercept, 0.5 * cut)


def cube(n: int = 2000, d: int = 10, *, k: int = 2, outlier_share: float = 0.2, seed: Any = 0) -> Dataset:
    """Bounded data, which meet the theorems' assumptions where Gaussians do not.

    Q is uniform on [−1, 1]^d, and P is Q tilted by δ* = (1, −1, 1, …, 0, …, 0). The outliers have their first
    k coordinates at 3 δ* ± 0.1.

    Parameters
    ----------
    n : int, default 2000
        Rows in each sample.
    d : int, default 10
    k : int, default 2
        The number of non-zero entries of δ*.
    outlier_share : float, default 0.2
    seed : int, default 0

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.datasets.cube(n=100, d=4).delta
    array([ 1., -1.,  0.,  0.])
    """
    rng, outliers = np.random.default_rng(seed), _last_rows(n, outlier_share)
    signs = (-1.0) ** np.arange(as_count(k, "k"))
    delta = np.pad(signs, (0, as_count(d, "d", least=k) - k))
    X_p, X_q = rng.uniform(-1, 1, (2, n, d))
    X_p[:, :k] = signs * np.log(np.exp(-1) + (X_p[:, :k] + 1) * np.sinh(1))  # the tilted law's inverse CDF
    X_p[outliers, :k] = 3 * signs + rng.uniform(-0.1, 0.1, (outliers.sum(), k))
    return _with_outliers("cube", X_p, X_q, delta, outliers, intercept=-k * np.log(np.sinh(1)))


def truncated_cube(
    n: int = 2000, d: int = 10, *, k: int = 2, nu: float = 0.5, leak: float = 0.0, seed: Any = 0
) -> Dataset:
    """`cube` with no outliers, and with Q cut at P's ν-quantile of δ*·x.

    The true ratio is p/(νq) below the cut, for the Q that does not leak, and is reported as NaN above it.

    Parameters
    ----------
    n, d, k, seed
        As for `cube`.
    nu : float, default 0.5
        The share of the numerator's distribution that the denominator covers, from 0.01 to 0.99.
    leak : float, default 0
        The share of the denominator's rows that are drawn from above the cut.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.truncated_cube(n=10_000)
    >>> round(float(data.outliers.mean()), 1)
    0.5
    """
    nu = as_number(nu, "nu", "a share from 0.01 to 0.99", lambda v: 0.01 <= v <= 0.99)
    rng = np.random.default_rng(seed)
    whole, leaking = cube(n, d, k=k, outlier_share=0, seed=rng), _last_rows(n, leak, "leak")
    X_q, delta, (cut, covered) = whole.X_q.copy(), whole.delta, _cube_cut(k, nu)
    if leaking.any() and covered > 0.999:
        raise ValueError("Hardly any of the cube lies above the cut, so Q cannot leak. Lower k or nu.")
    redrawn = np.arange(n)
    while len(redrawn):  # until each row lies on its own side of the cut
        is_above = X_q[redrawn, :k] @ delta[:k] > cut
        redrawn = redrawn[is_above != leaking[redrawn]]
        X_q[redrawn, :k] = rng.uniform(-1, 1, (len(redrawn), k))
    intercept = np.log(covered / nu) - k * np.log(np.sinh(1))
    return Dataset("truncated cube", whole.X_p, X_q, delta, whole.X_p @ delta > cut, nu, intercept, cut)


def markov_network(nodes: int = 20, *, n: int = 500, seed: Any = 0) -> Dataset:
    """A change in a Gaussian Markov network, as in the authors' demo.

    Each precision matrix is 2I + 0.45·adjacency. P's edges have probability 2/nodes (0.1 at the demo's 20
    nodes; a fixed probability would lose positive definiteness), and Q keeps each with probability 0.2. P has
    one more row, of 10s and −10s. With the features x_i x_j, i ≤ j, δ* is −0.45 on the changed edges. The
    demo keeps ν = 491/501 and uses L1 with λ = 0.7 log(nodes)/√n.

    Parameters
    ----------
    nodes : int, default 20
    n : int, default 500
        Clean rows in each sample.
    seed : int, default 0

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.markov_network()
    >>> data.X_p.shape, data.delta.shape, data.features
    ((501, 20), (210,), 'pairwise')
    """
    rng, nodes, n = np.random.default_rng(seed), as_count(nodes, "nodes", 2), as_count(n, "n")
    while True:
        draws = np.triu(rng.random((nodes, nodes)) * nodes, 1)
        graphs = [(draws > 0) & (draws < degree) for degree in (2, 0.4)]
        precisions = [2 * np.eye(nodes) + 0.45 * (graph | graph.T) for graph in graphs]
        if min(np.linalg.eigvalsh(precision)[0] for precision in precisions) > 0:
            break
    X_p, X_q = (rng.normal(size=(n, nodes)) @ np.linalg.inv(np.linalg.cholesky(m)) for m in precisions)
    X_p = np.vstack([X_p, np.where(np.arange(nodes) < nodes / 2, 10.0, -10.0)])
    delta = (precisions[1] - precisions[0])[np.triu_indices(nodes)]
    intercept = (np.linalg.slogdet(precisions[0])[1] - np.linalg.slogdet(precisions[1])[1]) / 2
    outliers, nu = np.arange(n + 1) == n, (n + 1 - max(n // 50, 1)) / (n + 1)
    return Dataset("Markov network", X_p, X_q, delta, outliers, nu, intercept, features="pairwise")


def diabetes(corrupted: int = 4) -> Dataset:
    """Real data: diabetes patients whose disease progressed more than the median, over the rest.

    The columns are age, body mass index and blood pressure, in the denominator's standard units. The data
    are those of Efron, Hastie, Johnstone and Tibshirani (2004), as shipped with scikit-learn. There is no
    true ratio, so `delta` and `ratio` are those of the untrimmed fit to the clean rows.

    Parameters
    ----------
    corrupted : int, default 4
        How many of the first numerator rows have their body mass index times 10: a lost decimal point.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.datasets.diabetes().delta.round(3)
    array([0.142, 0.962, 0.642])
    """
    from sklearn.datasets import load_diabetes

    table, progression = load_diabetes(scaled=False, return_X_y=True)
    raw, worse = table[:, [0, 2, 3]], progression > np.median(progression)
    mean, sd = raw[~worse].mean(axis=0), raw[~worse].std(axis=0)
    X_p, X_q = raw[worse], (raw[~worse] - mean) / sd
    clean = fit((X_p - mean) / sd, X_q, nu=1)
    outliers = np.arange(len(X_p)) < as_count(corrupted, "corrupted", least=0)
    if outliers.all():
        raise ValueError(f"corrupted takes fewer than the numerator's {len(X_p)} rows, not {corrupted}.")
    X_p[outliers, 1] *= 10
    X_p = (X_p - mean) / sd
    return _with_outliers("diabetes", X_p, X_q, clean.delta, outliers, clean.log_ratio([[0, 0, 0]])[0])


def _cube_cut(k: int, nu: float, cells: int = 4096) -> tuple[float, float]:
    """P's ν-quantile of δ*·x, and Q's mass below it. Under Q, δ*·x is a sum of k uniform variables."""
    one = np.exp(np.outer([1, 0], np.arange(cells) * 2 / cells))  # one coordinate's law under P and Q
    sums = np.fft.irfft(np.fft.rfft(one / one.sum(axis=1, keepdims=True), k * cells) ** k)
    cdf_p, cdf_q = np.cumsum(np.maximum(sums, 0), axis=1)
    edges = (2 * np.arange(k * cells) + k + 1) / cells - k
    cut = float(np.interp(nu, cdf_p, edges))
    return cut, float(np.interp(cut, edges, cdf_q))


def _last_rows(n: int, share: float, name: str = "outlier_share") -> Mask:
    share = as_number(share, name, "a share in [0, 1)", lambda v: 0 <= v < 1)
    return np.arange(as_count(n, "n")) >= max(n - round(share * n), 1)


def _with_outliers(name: str, X_p: Any, X_q: Any, delta: Array, outliers: Mask, intercept: float) -> Dataset:
    return Dataset(name, X_p, X_q, delta, outliers, float(np.mean(~outliers)), intercept)
