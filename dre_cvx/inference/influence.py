"""How each row moves the fit, to first order: what every standard error here is made of.

At a maximiser the gradient G(δ) is 0. Drawing the rows afresh adds Σ ψ_i to it, and so moves δ by H⁻¹ Σ ψ_i, where
H = −∇G. docs/inference.md has ψ and H for each kind of side.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._utils import Array, Indices, SparseRows, counted, inverse_root, squared_lengths
from ..objective import Scores
from ..penalties import Separable
from ..results import Solution
from ..solving import certify
from .sampling import Moves, Sampling

_NULL = 1e-11  # an eigenvalue, over the largest
_PINNED = 1e5  # the density of the scores at a threshold on which many rows tie
_BANDWIDTH, _LEAST_NEIGHBOURS = 1.8, 20  # in sd·n^(−1/5), for a flat kernel; and in rows
_SAME_SHARE = 0.003
_MOST_LEVERAGE = 0.9
_FEW, _FEW_A_COEFFICIENT = 30, 3  # effective rows


@dataclass(frozen=True)
class Edge:
    """The rows near a side's threshold, and the `density` of the scores there."""

    rows: Indices
    weights: Array
    margins: Array
    density: float

    def at_threshold(self, values: Array) -> tuple[Any, Array]:
        """The mean of these rows' values at the threshold, by a local line, and their weighted residuals."""
        root = np.sqrt(self.weights)
        design = np.column_stack([root, root * self.margins])
        scaled = (np.asarray(values).T * root).T
        line = np.linalg.lstsq(design, scaled)[0]
        return line[0], scaled - design @ line


def require_solution(solution: Any, caller: str) -> None:
    if not isinstance(solution, Solution):
        raise TypeError(f"{caller} takes the result of dre.fit or dre.solve, not {type(solution).__name__}.")


class Influence:
    """ψ and H at a solution.

    A ridge that `fit` added is no part of the user's question. So unless `as_fitted`, it is left out of H, and
    estimates are to take one `step` towards the unpenalised fit.
    """

    def __init__(self, solution: Solution, sampling: Sampling, as_fitted: bool = False) -> None:
        problem = solution.problem
        if not isinstance(problem.program.R, Separable):
            raise ValueError("Errors need a built-in penalty and no constraints; use dre.bootstrap.")
        problem.program.require_room(len(solution.delta), len(solution.delta))
        self.solution, self.problem, self.R = solution, problem, cast(Separable, problem.program.R)
        self.sampling = sampling
        self.undoes_ridge = not as_fitted and solution.decisions.ridge is not None
        self.sides = problem.program.at(solution.delta).sides
        self.weights = self._even_weights()
        self.edges = [self._edge(k, scores) for k, scores in enumerate(self.sides)]
        self.moves = [Moves(each.rows, np.zeros(len(each.rows)), []) for each in problem.pair]
        # H, and the part of it that is left if the weights are held.
        self.smooth, self.curvature = np.sum([self._add_side(k) for k in range(len(self.sides))], axis=0)
        for k, towards in problem.design.unanswered:
            self._add(1, problem.b * (problem.Q[:, k] - problem.q.mean[k]), towards)
        self.factors = [np.ones(len(each.rows)) for each in problem.pair]  # of each row's influence
        self.root, self.null = self._factored(ridge=not self.undoes_ridge)
        self._allow_for_leverage()
        if self.undoes_ridge:  # the step multiplies each denominator row's weight by this
            first = self.sides[0]
            slopes = np.divide(first.curvatures, first.u, out=0 * first.u, where=first.u > 0)
            moved = slopes * (problem.Q @ self.step - first.centre @ self.step)
            self.factors[1] *= np.where(problem.b > 0, 1 + moved, 0)

    def _add(self, sample: int, amounts: Array, vector: Array, slope: Any = 0) -> None:
        self.moves[sample].slope[:] += slope
        self.moves[sample].terms.append((amounts, vector))

    @property
    def follows_the_rows(self) -> bool:
        """Whether ν was set to trim just the rows beyond the denominator, so that their number adds no noise."""
        curve = self.solution.nu_curve
        return curve is not None and curve.chosen > curve.covered - _SAME_SHARE

    @property
    def has_atom(self) -> bool:
        return any(edge and edge.density == _PINNED for edge in self.edges)

    def _even_weights(self) -> list[Array]:
        """Where many rows tie, the solver's way of sharing their weight is arbitrary."""
        solution = self.solution
        many = len(solution.certificate.on) > len(solution.delta) + 1 and self.problem.program.trims
        if many and (even := certify(self.problem, solution.delta)).ok:
            return [even.weights, cast(Array, even.weights_q)][: len(self.sides)]
        return [solution.weights, solution.weights_q][: len(self.sides)]

    def _edge(self, k: int, scores: Scores) -> Edge | None:
        side, w, counts = scores.side, self.weights[k], scores.side.sample.counts
        if not side.trims or not w.any():
            return None
        if scores.smooth:
            densities = scores.densities
            rows = np.flatnonzero(densities > _NULL * densities.max())
            total = densities.sum()
            return Edge(rows, densities[rows] / total, np.zeros(len(rows)), total) if total else None
        live = np.flatnonzero(counts)
        margins = scores.own[live] - scores.threshold
        sd = np.sqrt(np.cov(scores.own[w > 0], aweights=w[w > 0], ddof=0))
        if counts[tied := live[np.abs(margins) <= 1e-7]].sum() > len(self.solution.delta) + 1:
            return Edge(tied, side.masses[tied] / side.masses[tied].sum(), np.zeros(len(tied)), _PINNED)
        count = min(_LEAST_NEIGHBOURS, len(live) - 1)
        reach = max(_BANDWIDTH * sd * counts.sum() ** -0.2, np.partition(np.abs(margins), count)[count], 1e-7)
        near = np.abs(margins) <= reach
        mass = side.masses[live[near]].sum()
        return Edge(live[near], side.masses[live[near]] / mass, margins[near], float(mass / (2 * reach)))

    def _add_side(self, k: int) -> tuple[Array, Array]:
        """Add a side's part of ψ, and return its part of H without and with the threshold's terms."""
        scores, w, edge = self.sides[k], self.weights[k], self.edges[k]
        side, mass, own, other = scores.side, w.sum(), partial(self._add, k), partial(self._add, 1 - k)
        sign, total = side.sign, w @ side.rows
        H = smooth = mass * scores.hessian()
        centre = scores.mean if side.t0 is not None else total / mass
        other(mass * scores.u, sign * scores.centre, -sign * mass * scores.u)
        other(mass * side.reference.masses, sign * (scores.mean - scores.centre))  # the intercept moves too
        if edge is not None:
            mean, residuals = edge.at_threshold(side.rows[edge.rows])
            H = H + edge.density * residuals.T @ residuals
            if side.t0 is None:
                centre = centre if self.follows_the_rows else mean
            else:  # the threshold moves with the normaliser
                H += edge.density * np.outer(mean - centre, mean - centre)
                other(scores.normaliser_moves(), sign * edge.density * (mean - centre))
        own(w, -sign * centre, sign * w)
        own(side.masses, -sign * (total - mass * centre))
        return smooth, H

    def _allow_for_leverage(self) -> None:
        """A fit bends towards its heaviest reference rows, which hides their noise. This lies between HC2 and HC3."""
        for k, (scores, w) in enumerate(zip(self.sides, self.weights, strict=True)):
            rows, h = scores.side.reference.rows, scores.curvatures
            if isinstance(rows, SparseRows) or self.R.kinks.any() or not self.sampling.is_plain:
                continue
            live = np.flatnonzero(h)
            distances = squared_lengths(rows, scores.centre, self.root)[live]
            leverage = h[live] / scores.side.reference.counts[live] * (1 / h.sum() + w.sum() * distances)
            self.factors[1 - k][live] /= (1 - leverage.clip(max=_MOST_LEVERAGE)) ** 0.75

    @cached_property
    def gradient(self) -> Array:
        """Without the penalty."""
        return np.sum(list(map(Scores.gradient, self.sides, self.weights)), axis=0)

    @cached_property
    def step(self) -> Array:
        """Newton's, towards the fit with no penalty."""
        root = self.root if self.undoes_ridge or not self.R.l2.any() else self._factored(ridge=False)[0]
        return root @ (self.gradient @ root)

    def _factored(self, ridge: bool) -> tuple[Array, Array]:
        """A root of H⁻¹, and a basis of the null directions. A coefficient that a kink holds at 0 stays there."""
        delta, spread = self.solution.delta, self.problem.spread
        moving = np.flatnonzero((self.R.kinks == 0) | (self.R.norms(delta) > 0))
        H = (self.curvature + np.diag(2 * self.R.l2 * ridge))[np.ix_(moving, moving)]
        root, null = inverse_root(H, spread[moving] ** 2)
        placing = sparse.eye_array(len(delta), format="csc")[:, moving]
        return placing @ root, placing @ null

    @cached_property
    def noise(self) -> Array:
        """The variance of the gradient."""
        return self.sampling.covariance(*map(Moves.scaled, self.moves, self.factors))

    def totals(self, slope: Array, direct: list[Any]) -> Array:
        """Each unit's part of the error of a statistic with this `slope` in δ, which the rows also move directly."""
        v = self.root @ (slope @ self.root)
        return self.sampling.totals(*(self.factors[k] * (self.moves[k].along(v) + direct[k]) for k in (0, 1)))

    @property
    def is_stuck(self) -> bool:
        """Whether δ is 0 under trimming. Every score ties there, so nothing says which rows go."""
        return not self.solution.delta.any() and any(self.edges) and self.problem.trimming.is_kinked

    def doubts(self) -> list[str]:
        """Why the normal approximation may be poor."""
        found, problem = [], self.problem
        if self.is_stuck:
            found.append("The fit holds δ at 0, where under trimming it has no normal limit.")
        free = self.root.shape[1] * (not self.R.kinks.any())
        sizes = {"reweighted sample": problem.q.effective_size(self.sides[0].u)}
        if self.weights[0].any() and not problem.design.exact_target:
            sizes["sample that it is to resemble"] = problem.p.effective_size(self.weights[0])
        for name in (name for name, size in sizes.items() if size < max(_FEW, _FEW_A_COEFFICIENT * free)):
            found.append(f"The {name} is worth only {counted(sizes[name])}, so normality is doubtful.")
        return [f"{doubt} Compare dre.bootstrap." for doubt in found]
