"""`sensitivity`: how the answer moves with a share, a threshold, λ, a row's weight or the row itself."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.linalg import null_space, orth

from .._utils import Array, Displayed, Frozen, Indices, Mask, Table, listing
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
    optimum = _Optimum(solution)
    derivative = optimum.in_rows if parameter in _SAMPLES else optimum.derivative
    (left, below), (right, above) = (derivative(parameter, sign) for sign in (-1, 1))
    pick = slice(None) if parameter in _ROWS + _SAMPLES else 0
    derivatives = left[pick], right[pick], below[pick], above[pick]
    return Sensitivity(parameter, *derivatives, problem.feature_names, problem.spread)


class _Optimum:
    """A maximiser's local problem, in the coefficients that can move, scaled, and then one threshold for each side."""

    def __init__(self, solution: Solution) -> None:
        self.problem, self.delta = solution.problem, solution.delta
        self.sides = self.problem.program.at(self.delta).sides
        self.weights = [solution.weights, solution.weights_q][: len(self.sides)]
        self.gradients = list(map(Scores.gradient, self.sides, self.weights))
        self.R = R = cast(Separable, self.problem.program.R)
        self.subgradient = np.sum(self.gradients, axis=0) - 2 * R.l2 * self.delta
        free, one_way = _movable(R, self.delta, self.subgradient, self.problem.spread)
        kept = (self.problem.P - self.sides[0].mean) @ free
        shrinkage = np.abs(kept).max(axis=1, initial=1)  # of far rows
        kept *= (np.sqrt(solution.weights) / shrinkage)[:, None]
        # Nearly collinear columns are made orthogonal, and directions that move no log-ratio are left out.
        seen = np.linalg.qr(np.vstack([self._root(free), kept]), mode="r")
        _, sizes, axes = np.linalg.svd(seen, full_matrices=False)
        real = sizes > _COLLINEAR * sizes.max(initial=0)
        self.is_unique = real.sum() == free.shape[1]
        self.basis = np.hstack([free @ axes[real].T / sizes[real], one_way])
        self.rays, root = np.arange(real.sum(), self.basis.shape[1]), self._root(self.basis)
        self.H = np.pad(root.T @ root, (0, len(self.sides)))
        for k, scores in enumerate(self.sides):
            if scores.smooth:
                margins = self._margins(k, slice(None))
                self.H += margins.T * scores.densities @ margins

    def _margins(self, k: int, rows: Any) -> Array:
        """How some rows of side k move against its threshold."""
        scores, side = self.sides[k], self.sides[k].side
        images = side.sign * (side.rows[rows] - scores.mean) @ self.basis
        threshold = -np.eye(len(self.sides))[k] * (side.t0 is None)
        return np.hstack([images, np.tile(threshold, (len(images), 1))])

    def _root(self, basis: Array) -> Array:
        """Rows whose squares sum to the curvature of the normalisers and of R, along the basis."""
        R, roots = self.R, [(np.sqrt(2 * self.R.l2)[:, None] * basis)[self.R.l2 > 0]]
        for scores, w in zip(self.sides, self.weights, strict=True):
            roots.append(np.sqrt(w.sum()) * scores.hessian_root(basis))
        for block in R.blocks:
            if length := np.linalg.norm(y := (R.l1 * self.delta)[block]):
                rows = R.l1[block, None] * basis[block]
                roots.append((rows - np.outer(y, y @ rows) / length**2) / np.sqrt(length))
        return np.vstack(roots)

    def derivative(self, parameter: str, sign: int) -> tuple[Array, Array]:
        """Of δ and of the value, as the parameter moves by `sign`; one row for each perturbation."""
        pulls, needs, shifts, values = self._perturbation(parameter)
        moves = np.full((len(pulls), len(self.H)), np.nan)
        counted = [each.threshold if parameter in _ROWS else each.log_normaliser for each in self.sides]
        # Where the kept weight has to grow, a threshold can go up to the next row.
        for up in (False, True):
            rows = (sign * needs.sum(axis=1) > _WHOLE**2) == up
            if rows.any() and (cuts := self._thresholds(up, needs[rows].any(axis=0))) is not None:
                scaled = np.hstack([pulls[rows] @ self.basis, needs[rows]])
                moves[rows] = self._moves(self._cone(cuts), scaled, shifts[rows], sign)
                values[rows] += needs[rows] @ np.subtract(cuts, counted)
        if parameter == "lam" and sign < 0 and cast(Tunable, self.problem.penalty).lam == 0:
            moves[:] = np.nan
        possible = np.where(np.isnan(moves).any(axis=1), np.nan, 1)
        return moves[:, : self.basis.shape[1]] @ self.basis.T * possible[:, None] + 0.0, values * possible

    def in_rows(self, sample: str, sign: int) -> tuple[Array, Array]:
        """The same as each entry of P or of Q moves: that changes the row's score by δ, and its gradient directly."""
        if not self.is_unique:
            raise ValueError("Collinear columns leave δ free until a row moves. Add an L2 penalty.")
        own, count, (width, free) = _SAMPLES.index(sample), len(self.sides), self.basis.shape
        n, cuts = len(getattr(self.problem, sample)), self._thresholds(False, np.zeros(count, bool)) or []
        alone, crowded = self._tied_alone(own, cuts)
        self.problem.program.require_room(n * width, width + len(alone))
        # For each row: its weight in the gradient; and, per unit of δ·x, its pull and each margin's shift.
        weights, pulls, shifts = np.zeros(n), np.zeros((n, len(self.H))), np.zeros((n, count + len(alone)))
        for k, (scores, w) in enumerate(zip(self.sides, self.weights, strict=True)):
            side = scores.side
            if k == own:
                weights += side.sign * w
                pulls -= side.sign * scores.densities[:, None] * self._margins(k, slice(None))
                shifts[alone, count + np.arange(len(alone))] = side.sign
            else:
                weights -= side.sign * w.sum() * scores.u
                centred = (side.reference.rows - scores.centre) @ self.basis
                pulls[:, :free] -= w.sum() * scores.curvatures[:, None] * centred
                shifts[:, k] = -side.sign * scores.u * (side.t0 is not None)
        pulls, shifts = cast(Any, [np.kron(each, self.delta[:, None]) for each in (pulls, shifts)])
        pulls[:, :free] += np.kron(weights[:, None], self.basis)
        moves = self._moves(self._cone(cuts, own, alone), pulls, shifts, sign)[:, :free] @ self.basis.T
        slopes, values = moves.reshape(n, width, width), np.outer(weights, self.delta)
        if self.delta.any():
            slopes[crowded] = values[crowded] = np.nan
        return slopes + 0.0, values

    def _moves(self, cone: tuple[Array, ...], pulls: Any, shifts: Any, sign: int) -> Array:
        """Under smooth trimming a side's shift pulls too, as it changes the weights."""
        for k, scores in enumerate(self.sides):
            if scores.smooth:
                pulls = pulls - np.outer(shifts[:, k], scores.densities @ self._margins(k, slice(None)))
        return sign * _responses(self.H, *cone, sign * pulls, sign * shifts)  # type: ignore[call-arg]

    def _tied(self, k: int, cuts: list[float]) -> Indices:
        scores = self.sides[k]
        is_near = np.abs(scores.own - cuts[k]) <= _TIED * (1 + abs(cuts[k]))
        return np.flatnonzero(is_near & (scores.side.masses > 0) & (not scores.smooth))

    def _tied_alone(self, k: int, cuts: list[float]) -> tuple[Any, Any]:
        """The tied rows whose weights are determined, and the others."""
        if k == len(self.sides) or not self.sides[k].side.is_kinked:
            return [], []
        tied = self._tied(k, cuts)
        leverages = np.sum(orth(self._margins(k, tied), _DEPENDENT) ** 2, axis=1)
        return tied[leverages > 1 - _WHOLE], tied[leverages <= 1 - _WHOLE]

    def _perturbation(self, parameter: str) -> tuple[Array, Array, Array, Array]:
        """What it adds, at fixed δ, to the gradient, each side's missing weight, its margins, and the value."""
        count = len(self.problem.P if parameter == _ROWS[0] else self.problem.Q) if parameter in _ROWS else 1
        pulls, values = np.zeros((count, len(self.delta))), np.zeros(count)
        needs, shifts = np.zeros((2, count, len(self.sides)))
        if parameter == "lam":
            unit = cast(Tunable, self.problem.penalty).unit(self.problem.design.sources)
            lengths = unit.norms(unit.l1 * self.delta)
            at_zero = np.divide(self.subgradient, self.R.l1, out=np.zeros(len(lengths)), where=self.R.l1 > 0)
            kinked = unit.l1 * np.divide(unit.l1 * self.delta, lengths, out=at_zero, where=lengths > 0)
            pulls[0], values[0] = -kinked - 2 * unit.l2 * self.delta, -unit.value(self.delta)
        for k, (scores, w) in enumerate(zip(self.sides, self.weights, strict=True)):
            side, mass = scores.side, w.sum()
            moved = "nu" if side.t0 is None else "t0"
            is_moved = parameter in (moved, f"{moved}_{'pq'[k]}")
            if is_moved and side.t0 is None:
                needs[0, k] = 1
            elif is_moved:
                shifts[0, k], values[0] = -1, values[0] - mass
            elif parameter == _ROWS[k]:  # a row's mass grows, and all the masses shrink to make room
                pulls += side.sign * w[:, None] * (side.rows - scores.mean)
                pulls -= np.outer(side.masses, self.gradients[k])
                margins = np.where((w > 0) | bool(scores.smooth), scores.own - scores.threshold, 0)
                gains = side.masses * side.trimming.value(margins) if scores.smooth else w * margins
                values += gains - side.masses * gains.sum()
                needs[:, k] = (side.masses * mass - w) * (side.t0 is None and side.trims)
            elif parameter == _ROWS[1 - k]:  # the same in the normaliser
                pulls -= side.sign * mass * scores.u[:, None] * (side.reference.rows - scores.centre)
                pulls += side.sign * mass * np.outer(side.reference.masses, scores.mean - scores.centre)
                shifts[:, k] = -scores.normaliser_moves() * (side.t0 is not None)
                values -= mass * scores.normaliser_moves()
        return pulls, needs, shifts, values

    def _thresholds(self, up: bool, moved: Mask) -> list[float] | None:
        """On each side's scores: the lowest row with room for more weight, or the highest with weight to give."""
        cuts = []
        for scores, w, moves in zip(self.sides, self.weights, moved, strict=True):
            masses = scores.side.masses
            if scores.side.t0 is not None or scores.smooth:
                cuts.append(scores.threshold)
            elif moves and not scores.side.trimming.is_kinked:  # at ν = 1, where the threshold is infinite
                return None
            elif not (up and moves):
                cuts.append(scores.own[w > _WHOLE * masses].max())
            elif (room := w < (1 - _WHOLE) * masses).any():
                cuts.append(scores.own[room].min())
            else:
                return None
        return cuts

    def _cone(self, cuts: list[float], own: int = 0, alone: Any = ()) -> tuple[Array, Array, Array, Array]:
        """The equalities and the inequalities of `_responses`. Repeats of a tied row count as one.

        There is a shift for each side, and then one for each of the rows of side `own` that move `alone`.
        """
        count, width = len(self.sides), len(self.H)
        equal = [np.zeros((0, width + count + len(alone)))]
        at_most = [-np.eye(width, width + count + len(alone))[self.rays]]
        for k, (scores, w) in enumerate(zip(self.sides, self.weights, strict=True)):
            side, tied = scores.side, self._tied(k, cuts)
            singly = (tied[:, None] == np.array(alone)) & (k == own)
            shifts = np.tile(np.eye(count)[k], (len(tied), 1)), singly
            rows, which = np.unique(np.hstack([self._margins(k, tied), *shifts]), axis=0, return_inverse=True)
            shares = np.bincount(which.ravel(), w[tied]) / np.bincount(which.ravel(), side.masses[tied])
            equal.append(rows[(shares > _WHOLE) & (shares < 1 - _WHOLE)])
            at_most += [rows[shares >= 1 - _WHOLE], -rows[shares <= _WHOLE]]
        (E, e), (G, h) = (np.hsplit(np.vstack(rows), [width]) for rows in (equal, at_most))
        return E, e, G, h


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


def _responses(H: Array, E: Array, e: Array, G: Array, h: Array, pulls: Array, shifts: Array) -> Array:
    """For each row g of `pulls` and s of `shifts`, the best v with Ev + e·s = 0 and Gv + h·s ≤ 0; NaN if there is none.

    Rows that share their binding inequalities are solved together, so thousands cost about as much as one.

    Under a perturbation that adds g to the gradient, δ and the thresholds move by the v that maximises g·v − ½ vᵀHv
    among the directions that cost nothing to first order. A tied row with a fractional weight has to stay on its
    threshold. One at its full weight may sink below it, and one at no weight may rise above it.
    """
    found, left = np.full(pulls.shape, np.nan), np.arange(len(pulls))
    starts, axes = _within(H, E, e, pulls, shifts)
    normals, free = G @ axes, _allowed(E)
    while len(left):
        first = left[0]
        excess = G @ starts[first] + h @ shifts[first]
        binding = _binding(normals, excess)
        tight, offsets = G[binding], h[binding]
        v = _within(H, np.vstack([E, tight]), np.vstack([e, offsets]), pulls[left], shifts[left])[0]
        sizes = _SATISFIED * (np.abs(v).max(axis=1, initial=0) + np.abs(pulls[left]).max(axis=1, initial=0))
        sizes += _SATISFIED * np.abs(shifts[left]).max(axis=1)
        misses = np.hstack([np.abs(v @ E.T + shifts[left] @ e.T), v @ G.T + shifts[left] @ h.T])
        feasible = misses.max(axis=1, initial=0) <= sizes
        prices = np.linalg.lstsq((tight @ free).T, ((pulls[left] - v @ H) @ free).T, rcond=_DEPENDENT)[0]
        done = feasible & (prices.min(axis=0, initial=0) >= -sizes)
        done[0] = feasible[0]
        found[left[done]] = v[done]
        left = left[1:][~done[1:]]
    return found


def _within(H: Array, E: Array, e: Array, pulls: Array, shifts: Array) -> tuple[Array, Array]:
    """The maximisers under equalities alone, and axes of the directions that those allow, along which H is I."""
    base = -shifts @ np.linalg.lstsq(E, e, rcond=_DEPENDENT)[0].T
    free = _allowed(E)
    curvatures, turn = np.linalg.eigh(free.T @ H @ free)
    axes = free @ turn / np.sqrt(np.maximum(curvatures, _SPRING))
    return base + (pulls - base @ H) @ axes @ axes.T, axes


def _allowed(E: Array) -> Array:
    return null_space(np.linalg.qr(E, mode="r"), _DEPENDENT) if E.size else np.eye(E.shape[1])


def _binding(normals: Array, excess: Array) -> Indices:
    """Which rows bind at the shortest z with normals·z + excess ≤ 0: Lawson and Hanson's least distance program."""
    from scipy.optimize import nnls

    if excess.max(initial=0) <= 0 or not normals.size:
        return np.zeros(0, dtype=int)
    system = np.vstack([-normals.T, excess / np.abs(excess).max() * np.abs(normals).max()])
    return np.flatnonzero(nnls(system, np.eye(len(system))[-1], maxiter=30 * len(excess) + 100)[0])
