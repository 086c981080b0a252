"""`sensitivity`: how the answer moves with a share, a threshold, λ, a row's weight or the row itself."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import scipy
from scipy.linalg import null_space, orth

from .._utils import Array, Displayed, Frozen, Indices, Mask, Table, listing, with_progress
from .._utils.sparse_rows import SparseRows
from ..methods import Options
from ..objective import Scores
from ..penalties import Separable, Tunable
from ..results import SYMBOLS, Solution
from ..solving import certified
from .influence import require_solution

_TIED = 1e-8  # in log-ratio
_WHOLE = 1e-7  # a share of a row's weight, or of a kink's slope, that is rounding
_SAME = 1e-6  # relative: two one-sided derivatives that agree
_COLLINEAR, _DEPENDENT = 1e-11, 1e-10  # singular values, over the largest
_ROWS = ("sample_weight_p", "sample_weight_q")
_SAMPLES = ("P", "Q")
_SPRING = 1e-10  # holds a threshold between two rows, or a direction that collinear columns leave free
_SATISFIED = 1e-7  # relative


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Frozen, Displayed):
    """The result of `sensitivity`. For sample weights, every array has a row for each row of the sample.

    For "P" and "Q", ``delta[i, k, j]`` is the derivative of δ_j in the kth feature of row i.

    Attributes
    ----------
    left, right : ndarray
        The derivatives of δ from below and from above. NaN where the parameter cannot move that way, as above ν = 1.
    delta : ndarray
        Their common value; NaN at a kink, where they differ.
    objective_left, objective_right : float or ndarray
        The same for the optimal value.
    parameter : str
    feature_names : tuple of str
    """

    parameter: str
    left: Array
    right: Array
    objective_left: Any
    objective_right: Any
    feature_names: tuple[str, ...]
    _spread: Array

    @property
    def delta(self) -> Array:
        size = np.abs(self.right * self._spread).max(axis=-1, keepdims=True)
        agree = np.abs(self.left - self.right) * self._spread <= _SAME * size + 1e-12
        return np.where(agree, self.right, np.nan)

    def _blocks(self) -> list[str | Table]:
        names, spread = self.feature_names, self._spread
        if self.parameter in _SAMPLES:
            sizes = np.linalg.norm(self.right * spread * spread[:, None], axis=2)
            order = np.argsort(-sizes.max(axis=1))
            rows = [[int(i), names[sizes[i].argmax()], sizes[i].max()] for i in order]
            title = f"The rows of {self.parameter} that move δ most, for a move of one spread"
            return [title, Table(["row", "feature", "‖δ's move‖ in spreads"], rows, limit=10)]
        if self.parameter in _ROWS:
            order = np.argsort(-np.linalg.norm(self.left * spread, axis=1))
            shown = sorted(np.argsort(-np.abs(self.left * spread).max(axis=0))[:6])
            rows = [[int(i), *(0.0 - self.left[i, shown])] for i in order]
            title = "The change in δ if a row is dropped, to first order, largest first"
            return [title, Table(["row", *(names[k] for k in shown)], rows, limit=10)]
        rows = [["(objective)", self.objective_left, self.objective_right]]
        rows += map(list, zip(names, self.left, self.right, strict=True))
        title = f"Derivatives in {SYMBOLS[self.parameter]}"
        return [title, Table(["", "from the left", "from the right"], rows)]


def sensitivity(solution: Solution, parameter: str) -> Sensitivity:
    """The derivatives of δ and of the optimal value, from differentiating the KKT conditions.

    The answer has kinks, as wherever ν·n is whole, so both one-sided derivatives are given. If the perturbation
    adds g to the gradient, δ moves by ::

        argmax_v  g·v − ½ vᵀHv,    H = m Cov_u(Q) + ∇²R

    over the v that keep the fractional rows on the threshold and the firmly zero coefficients at zero.

    Parameters
    ----------
    solution : Solution
        Under a built-in penalty or none, and without constraints.
    parameter : str
        "lam", or the problem's "nu" or "t0". With two sides those move both, and "nu_q" or "t0_q" one. With
        "sample_weight_p" or "sample_weight_q" it gives each row's **influence**: the derivative in the logarithm
        of its weight, so that dropping the row changes δ by about minus `left`. With "P" or "Q" it is the derivative
        in each feature of each row, which the chain rule takes on to a feature map's parameters. That is NaN for a
        row on the threshold if the tied rows can share their weight in many ways.

    Returns
    -------
    Sensitivity

    Notes
    -----
    Where collinear columns leave coefficients free, only the derivatives of the log-ratios mean anything.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> solution = dre.fit([3.0], [1.0], nu=1, penalty=dre.L2(0.5))  # δ = 1/λ
    >>> dre.sensitivity(solution, "lam").delta.round(6)
    array([-4.])
    >>> dre.sensitivity(dre.fit([0, 1, 1, 1], [0, 1], nu=1), "sample_weight_p").delta.round(4).ravel()
    array([-1.    ,  0.3333,  0.3333,  0.3333])
    """
    require_solution(solution, "sensitivity")
    problem = solution.problem
    if not isinstance(problem.program.R, Separable):
        raise ValueError("sensitivity knows the built-in penalties only; for your own, difference dre.path.")
    stated = [name for name in problem.parameters if getattr(problem, name) is not None]
    names = [*dict.fromkeys([*(name.partition("_")[0] for name in stated), *stated]), *_ROWS, *_SAMPLES]
    names += ["t0_p", "t0_q"] * ([rule.t0 is not None for rule in problem.rules] == [True, True])
    names += ["lam"] * isinstance(problem.penalty, Tunable)
    if parameter not in names:
        raise ValueError(f"parameter takes one of {listing(list(map(repr, names)))} here, not {parameter!r}.")
    if solution.method != "structured":  # ties and zeros have to be exact
        solution = certified(problem, options=Options(start=solution.delta, progress=False))
    both, signs = list(map(_Local(solution).facing, (False, True))), with_progress([-1, 1], "sensitivity")
    left, right = (np.add(*(local.derivatives(parameter, sign) for local in both)) for sign in signs)
    if parameter == "lam" and cast(Tunable, problem.penalty).lam == 0:
        left *= np.nan
    of_delta, of_value = (left[..., :-1], right[..., :-1]), (left[..., -1][()], right[..., -1][()])
    return Sensitivity(parameter, *of_delta, *of_value, problem.feature_names, problem.spread)


class _Local:
    """The problem near a maximiser, in v: δ's move along a `basis`, and then that of each side's threshold.

    A perturbation *pulls* on v, and *shifts* the `bounds` on it. The first of those fix each side's t0, if it has one.
    """

    def __init__(self, solution: Solution) -> None:
        self.problem, self.delta, self.up = solution.problem, solution.delta, False
        self.R = cast(Separable, self.problem.program.R)
        sides, weights = self.problem.program.at(self.delta).sides, (solution.weights, solution.weights_q)
        self.sides = list(zip(sides, weights, strict=False))
        self.subgradient = sum(scores.gradient(w) for scores, w in self.sides) - 2 * self.R.l2 * self.delta
        two_way, one_way = _movable(self.R, self.delta, self.subgradient, self.problem.spread)
        rows = len(self.problem.P) + len(self.problem.Q)
        self.problem.program.require_room(rows, two_way.shape[1] + one_way.shape[1])
        seen = self._orthogonal(two_way)
        self.is_unique = seen.shape == two_way.shape
        self.basis = np.hstack([seen, one_way, np.zeros((len(seen), len(sides)))])
        root, axes = self._root(self.basis), np.eye(self.basis.shape[1])
        self.H, self.thresholds = root.T @ root, axes[-len(sides) :]
        self.is_fixed = np.array([scores.side.t0 is not None for scores in sides])
        of_kinks = axes[seen.shape[1] : -len(sides)]
        self.bounds = np.vstack([-self.thresholds * self.is_fixed[:, None], of_kinks])
        self.signs = np.repeat([0, -1], [len(sides), one_way.shape[1]])
        self.margins, self.ties = [], list[tuple[Indices, Indices]]()
        for scores, threshold in zip(sides, self.thresholds, strict=True):
            margins = _along(scores.side.rows, scores.mean, scores.side.sign * self.basis) - threshold
            self.H += margins.T * scores.densities @ margins if scores.smooth else 0
            self.margins.append(margins)  # how each row moves against its threshold

    def facing(self, up: bool) -> Self:
        """With a threshold between two rows on the higher if `up`, where it goes if the kept weight has to grow."""
        own = copy(self)
        own.up, own.sides = up, [(_on_a_row(scores, w, up), w) for scores, w in self.sides]
        own.ties = [own.bound(*side, margins) for side, margins in zip(own.sides, own.margins, strict=True)]
        return own

    def _orthogonal(self, basis: Array) -> Array:
        """The same directions made orthogonal, but for those that move no log-ratio."""
        scores, w = self.sides[0]
        kept = _along(self.problem.P, scores.mean, basis)
        kept *= (np.sqrt(w) / np.abs(kept).max(axis=1, initial=1))[:, None]  # which shrinks far rows
        triangles = [np.linalg.qr(rows, mode="r") for rows in (self._root(basis), kept)]
        _, sizes, axes = np.linalg.svd(np.vstack(triangles), full_matrices=False)
        real = sizes > _COLLINEAR * sizes.max(initial=0)
        return basis @ axes[real].T / sizes[real]

    def _root(self, basis: Array) -> Array:
        """Rows whose squares sum to the curvature of the normalisers and of R, along the basis."""
        R = self.R
        roots = [np.sqrt(w.sum() * s.curvatures)[:, None] * _centred(s, basis) for s, w in self.sides]
        for block in R.blocks:
            if length := np.linalg.norm(y := (R.l1 * self.delta)[block]):
                rows = R.l1[block, None] * basis[block]
                roots.append((rows - np.outer(y, y @ rows) / length**2) / np.sqrt(length))
        return np.vstack([*roots, np.sqrt(2 * R.l2)[:, None] * basis])

    def bound(self, scores: Scores, w: Array, margins: Array) -> tuple[Indices, Indices]:
        """Bound the rows on the threshold, and return them with their bounds' positions. Repeats count as one.

        One at its full weight may sink below it, one at no weight may rise above it, and any other has to stay.
        """
        side, threshold = scores.side, scores.threshold
        is_near = np.abs(scores.own - threshold) <= _TIED * (1 + abs(threshold))
        tied = np.flatnonzero(is_near & (side.masses > 0) & side.trimming.is_kinked)
        rows, which = np.unique(margins[tied], axis=0, return_inverse=True)
        shares = np.bincount(which.ravel(), w[tied]) / np.bincount(which.ravel(), side.masses[tied])
        places = len(self.bounds) + which.ravel()
        self.bounds = np.vstack([self.bounds, rows])
        self.signs = np.append(self.signs, 1 * (shares >= 1 - _WHOLE) - (shares <= _WHOLE))
        return tied, places

    def derivatives(self, parameter: str, sign: int) -> Array:
        """Of δ and then of the value, as the parameter moves by `sign`; 0 where the threshold goes the other way."""
        if parameter in _SAMPLES:
            pulls, shifts, values = self._in_rows(_SAMPLES.index(parameter))
        elif parameter in _ROWS:
            pulls, shifts, values = self._in_weights(_ROWS.index(parameter))
        else:
            pulls, shifts, values = self._in_parameter(parameter)
        shifts[..., : len(self.sides)] *= self.is_fixed
        own = np.asarray((sign * pulls @ self.thresholds.sum(axis=0) > _WHOLE**2) == self.up)
        moves = sign * _responses(self.H, self.bounds, self.signs, sign * pulls[own], sign * shifts[own])
        found = np.zeros((*own.shape, len(self.delta) + 1))
        found[own] = np.column_stack([moves @ self.basis.T, np.asarray(values)[own]])
        return np.where(np.isnan(found).any(axis=-1, keepdims=True), np.nan, found)

    def _in_parameter(self, name: str) -> tuple[Array, Array, Any]:
        pull, shift, value = np.zeros(len(self.H)), np.zeros(len(self.bounds)), 0.0
        if name == "lam":
            unit = cast(Tunable, self.problem.penalty).unit(self.problem.design.sources)
            lengths = unit.norms(unit.l1 * self.delta)
            at_zero = np.divide(self.subgradient, self.R.l1, out=np.zeros(len(lengths)), where=self.R.l1 > 0)
            kinked = unit.l1 * np.divide(unit.l1 * self.delta, lengths, out=at_zero, where=lengths > 0)
            return -(kinked + 2 * unit.l2 * self.delta) @ self.basis, shift, -unit.value(self.delta)
        for k, (scores, w) in enumerate(self.sides):
            if self.is_fixed[k] and name in ("t0", f"t0_{'pq'[k]}"):
                shift[k], value = 1, value - w.sum()
            elif not self.is_fixed[k] and name in ("nu", f"nu_{'pq'[k]}"):
                pull += self.thresholds[k]
                value += scores.threshold - scores.log_normaliser
        return pull, shift, value

    def _in_weights(self, sample: int) -> list[Array]:
        """A row's mass grows, and all the masses shrink to make room."""
        masses = self.problem.pair[sample].masses
        pulls, shifts, values = self._nothing(sample)
        for k, (scores, w) in enumerate(self.sides):
            if k == sample:
                pulls += w[:, None] * self.margins[k]
                above = np.where((w > 0) | bool(scores.smooth), scores.own - scores.threshold, 0)
                values += masses * scores.side.trimming.value(above) if scores.smooth else w * above
            else:
                pulls -= scores.side.sign * w.sum() * scores.u[:, None] * _centred(scores, self.basis)
                shifts[:, k] = scores.normaliser_moves()
                values -= w.sum() * shifts[:, k]
        return [each - np.multiply.outer(masses, each.sum(axis=0)) for each in (pulls, shifts, values)]

    def _in_rows(self, sample: int) -> list[Array]:
        """An entry of a row moves its δ·x by a coefficient, and the gradient by the row's weight in it."""
        if not self.is_unique:
            raise ValueError("Collinear columns leave δ free until a row moves. Add an L2 penalty.")
        pulls, shifts, weights = self._nothing(sample)
        self.problem.program.require_room(len(pulls) * len(self.delta), len(self.delta) + len(self.bounds))
        crowded = np.zeros(len(pulls), dtype=bool)  # tied rows that can share their weight in many ways
        for k, (scores, w) in enumerate(self.sides):
            sign, (tied, places) = scores.side.sign, self.ties[k]
            if k != sample:
                weights -= sign * w.sum() * scores.u
                pulls -= w.sum() * scores.curvatures[:, None] * _centred(scores, self.basis)
                shifts[:, k] = sign * scores.u
                continue
            weights += sign * w
            pulls -= sign * scores.densities[:, None] * self.margins[k]
            if scores.side.trims and self.delta.any():
                leverages = np.sum(orth(self.bounds, _DEPENDENT) ** 2, axis=1)
                crowded[tied] = leverages[places] < np.bincount(places)[places] - _WHOLE
                shifts[tied, places] = sign * ~crowded[tied]
        pulls, shifts = (each[:, None] * self.delta[:, None] for each in (pulls, shifts))
        values = np.outer(weights, self.delta)
        values[crowded] = np.nan
        return [pulls + np.multiply.outer(weights, self.basis), shifts, values]

    def _nothing(self, sample: int) -> tuple[Array, Array, Array]:
        """A pull, a shift and a change in the value for each of its rows."""
        n = len(self.problem.pair[sample].rows)
        return np.zeros((n, len(self.H))), np.zeros((n, len(self.bounds))), np.zeros(n)


def _along(rows: Array, centre: Array, basis: Array) -> Array:
    """Centring first keeps digits, but would fill in sparse rows."""
    return rows @ basis - centre @ basis if isinstance(rows, SparseRows) else (rows - centre) @ basis


def _centred(scores: Scores, basis: Array) -> Array:
    return _along(scores.side.reference.rows, scores.centre, basis)


def _on_a_row(scores: Scores, w: Array, up: bool) -> Scores:
    """With a share's threshold on the lowest row that has room for more weight, or the highest that has any."""
    if scores.side.t0 is not None or scores.smooth:
        return scores
    if up and (room := w < (1 - _WHOLE) * scores.side.masses).any():
        return replace(scores, threshold=scores.own[room].min())
    return replace(scores, threshold=scores.own[w > _WHOLE * scores.side.masses].max())


def _movable(R: Separable, delta: Array, subgradient: Array, spread: Array) -> tuple[Array, Array]:
    """Directions for δ, as columns: the free ones, and the one-way ones of kinks whose slope is just used up."""
    at_zero = (R.l1 > 0) & (R.norms(delta) == 0)
    used = np.divide(subgradient, R.l1, out=np.zeros(len(delta)), where=at_zero)
    on_edge = R.norms(used) > 1 - _WHOLE
    free = np.flatnonzero(~at_zero)
    kinks = [block for block in R.blocks if on_edge[block[0]]]
    kinks += list(np.flatnonzero(on_edge & R.single)[:, None])
    basis = np.zeros((len(delta), len(free) + len(kinks)))
    basis[free, np.arange(len(free))] = 1 / np.hypot(spread, np.sqrt(R.l2))[free]
    for k, block in enumerate(kinks, start=len(free)):
        direction = used[block] / R.l1[block]
        basis[block, k] = direction / np.linalg.norm(direction * spread[block])
    return basis[:, : len(free)], basis[:, len(free) :]


def _responses(H: Array, bounds: Array, signs: Array, pulls: Array, shifts: Array) -> Array:
    """For each pull g and shift s, the v that maximises g·v − ½ vᵀHv; NaN if there is none.

    Each entry of bounds·v + s has to be 0, at most 0 or at least 0, as its sign is 0, 1 or −1. All perturbations that
    press on the same bounds are solved together, so thousands cost about as much as one.
    """
    found, left = np.full(pulls.shape, np.nan), np.arange(len(pulls))
    starts, axes = _held(H, bounds, signs == 0, pulls, shifts)
    normals = signs[:, None] * bounds @ axes
    while len(left):
        g, s = pulls[left], shifts[left]
        # Which bind for the first of them, by Lawson and Hanson's least distance program.
        excess, tight = signs * (bounds @ starts[left[0]] + s[0]), signs == 0
        if excess.max() > 0 and normals.size:
            system = np.vstack([-normals.T, excess / np.abs(excess).max() * np.abs(normals).max()])
            pressed = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=30 * len(excess) + 100)[0]
            tight |= pressed > 0
        v = _held(H, bounds, tight, g, s)[0]
        prices = np.linalg.lstsq(bounds[tight].T, (g - v @ H).T, rcond=_DEPENDENT)[0].T
        misses, unmet = v @ bounds.T + s, g - v @ H - prices @ bounds[tight]
        rounding = _SATISFIED * np.abs(np.hstack([v @ H, g, s])).max(axis=1) + _WHOLE**2
        errors = np.hstack([np.where(tight, np.abs(misses), signs * misses), np.abs(unmet)])
        solved = errors.max(axis=1) <= rounding
        done = solved & ((signs[tight] * prices).min(axis=1, initial=0) >= -rounding)
        done[0] = solved[0]  # dependent bounds have many prices
        found[left[done]] = v[done]
        left = left[1:][~done[1:]]
    return found


def _held(H: Array, bounds: Array, tight: Mask, pulls: Array, shifts: Array) -> tuple[Array, Array]:
    """The maximisers on the `tight` bounds, and axes of the directions that those allow, along which H is I."""
    base = -shifts[:, tight] @ np.linalg.pinv(bounds[tight], _DEPENDENT).T
    free = null_space(np.linalg.qr(np.vstack([bounds[tight], 0 * H[0]]), mode="r"), _DEPENDENT)
    curvatures, turn = np.linalg.eigh(free.T @ H @ free)
    axes = free @ turn / np.sqrt(np.maximum(curvatures, _SPRING))
    return base + (pulls - base @ H) @ axes @ axes.T, axes
