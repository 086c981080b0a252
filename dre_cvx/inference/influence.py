"""How each row moves the fit, to first order: what every standard error here is made of.

At a maximiser the gradient G(δ) is 0. Drawing the rows afresh adds Σ ψ_i to it, and so moves δ by H⁻¹ Σ ψ_i, where
H = −∇G. docs/inference.md has ψ and H for each kind of side.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._utils import Array, counted, inverse_root, joined, scatter, squared_lengths
from ..objective import Sample, Scores
from ..penalties import Separable
from ..results import Solution
from ..solving import certify
from .sampling import Moves, Sampling

_PINNED = 1e5  # the density of the scores at a threshold on which many rows tie
_BANDWIDTH, _LEAST_NEIGHBOURS = 1.8, 20  # in sd·n^(−1/5), for a flat kernel; and in rows
_TIED = 1e-7  # in log-ratio
_SAME_SHARE = 0.003
_MOST_LEVERAGE = 0.9
_SQUARES = 3  # of d × d, for each one that a solver holds
_FEW, _FEW_A_COEFFICIENT = 30, 3  # effective rows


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
        problem.program.require_room(_SQUARES * len(solution.delta), len(solution.delta), "fewer features")
        self.solution, self.problem, self.R = solution, problem, cast(Separable, problem.program.R)
        self.sampling = sampling
        self.undoes_ridge = not as_fitted and solution.decisions.ridge is not None
        self.sides = problem.program.at(solution.delta).sides
        self.weights = self._even_weights()
        self.densities = list(map(self._densities, self.sides, self.weights))
        self.edge = sum(each.sum() for each in self.densities)  # the density of the scores at the thresholds
        self.has_atom = self.edge > _PINNED / 2
        self.smooth = np.sum([w.sum() * self.sides[k].hessian() for k, w in enumerate(self.weights)], axis=0)
        self.curvature, self.moves = self.smooth, list[Moves]()  # H is `smooth` if the weights are held
        for k, scores in enumerate(self.sides):
            at_edge, moves = self._side(k, scores)
            self.curvature, self.moves = self.curvature + at_edge, self.moves + moves
        for k, towards in problem.design.unanswered:
            self.moves[1].terms.append((problem.b * (problem.Q[:, k] - problem.q.mean[k]), towards))
        self.root, self.null = self._factored(ridge=not self.undoes_ridge)
        self.scaled = replace(sampling, factors=(self._factors(0), self._factors(1)))

    def _even_weights(self) -> list[Array]:
        """Where many rows tie, the solver's way of sharing their weight is arbitrary."""
        solution = self.solution
        many = len(solution.certificate.on) > len(solution.delta) + 1 and self.problem.program.trims
        if many and (even := certify(self.problem, solution.delta)).ok:
            return [even.weights, cast(Array, even.weights_q)][: len(self.sides)]
        return [solution.weights, solution.weights_q][: len(self.sides)]

    def _densities(self, scores: Scores, w: Array) -> Array:
        """Each row's part of the density of a side's scores at its threshold."""
        side, counts = scores.side, scores.side.sample.counts
        if not (side.is_kinked and w.any()):
            return scores.densities
        distances = np.abs(scores.own - scores.threshold)
        if counts @ (tied := distances <= _TIED) > len(self.solution.delta) + 1:
            return _PINNED * side.masses * tied / (side.masses @ tied)
        sd = np.sqrt(np.cov(scores.own[w > 0], aweights=w[w > 0], ddof=0))
        nearest = np.sort(distances[counts > 0])[: _LEAST_NEIGHBOURS + 1]
        reach = max(_BANDWIDTH * sd * counts.sum() ** -0.2, nearest[-1], 3 * _TIED)
        return side.masses * (distances < reach - _TIED) / (2 * reach)  # a level on the edge is no density

    def _side(self, k: int, scores: Scores) -> tuple[Array, list[Moves]]:
        """The threshold's part of a side's H; and the ψ of its own rows and of its reference's."""
        side, w, densities, H = scores.side, self.weights[k], self.densities[k], np.zeros(())
        centre = scores.mean if side.t0 is not None else w @ side.rows / w.sum()
        reference = _moves(1 - k, side.reference, -side.sign * w.sum() * scores.u, scores.centre)
        if density := densities.sum():
            (mean, H), curve = _at_threshold(scores, densities), self.solution.nu_curve
            if side.t0 is not None:  # the threshold moves with the normaliser
                H += density * np.outer(mean - centre, mean - centre)
                reference.terms.append((scores.normaliser_moves(), side.sign * density * (mean - centre)))
            elif curve is None or curve.chosen <= curve.covered - _SAME_SHARE:
                centre = mean  # but the number of rows beyond the denominator adds no noise
        return H, [_moves(k, side.sample, side.sign * w, centre), reference]

    def _factors(self, sample: int) -> Array:
        """Of its rows' influences. A fit bends towards its heaviest reference rows, which hides their noise."""
        factors, rows = self.sampling.factors[sample].copy(), self.problem.pair[sample].rows
        if sample == 0 and len(self.sides) == 1:
            return factors
        scores, mass = self.sides[1 - sample], self.weights[1 - sample].sum()
        h, live = scores.curvatures, np.flatnonzero(scores.curvatures)
        if self.sampling.is_plain and not self.R.kinks.any():
            distances = squared_lengths(rows, scores.centre, self.root)[live]
            leverage = h[live] / scores.side.reference.counts[live] * (1 / h.sum() + mass * distances)
            factors[live] /= (1 - leverage.clip(max=_MOST_LEVERAGE)) ** 0.75  # between HC2 and HC3
        if self.undoes_ridge:  # the step multiplies each row's weight by this
            moved = rows @ self.step - scores.centre @ self.step
            factors[live] *= 1 + h[live] / scores.u[live] * moved[live]
        return factors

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
        return self.scaled.covariance(self.moves)

    def of_outcomes(self, y_p: Array, y_q: Array) -> tuple[Array, Array]:
        """Their difference of means under the weights: its slope in δ, and each unit's part of its error.

        That is the gradient in one more column, whose coefficient is held at 0. Each outcome has to be centred.
        """
        first, mass = self.sides[0], self.weights[0].sum()
        p = replace(self.problem.p, rows=joined([self.problem.P, y_p[:, None]], axis=1))
        q = replace(self.problem.q, rows=joined([self.problem.Q, y_q[:, None]], axis=1))
        wider = replace(first, side=replace(first.side, sample=p, reference=q))
        at_edge, moves = self._side(0, wider)
        slope = -(at_edge + mass * wider.hessian())[-1, :-1] / mass
        direct = self.scaled.along(np.append(0 * slope, 1 / mass), moves)
        return slope, direct + self.scaled.along(self.root @ (slope @ self.root), self.moves)

    @property
    def is_stuck(self) -> bool:
        """Whether δ is 0 under trimming. Every score ties there, so nothing says which rows go."""
        return not self.solution.delta.any() and self.edge > 0 and self.problem.trimming.is_kinked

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


def _at_threshold(scores: Scores, densities: Array) -> tuple[Array, Array]:
    """The rows' mean there, and their covariance times the density. Under a kink both come from a local line."""
    near = np.flatnonzero(densities > _TIED * densities.max())
    rows, margins, w = scores.side.rows[near], scores.own[near] - scores.threshold, densities[near]
    margins[(np.abs(margins) <= _TIED) | (not scores.side.is_kinked)] = 0
    mean, middle = w @ rows / w.sum(), w @ margins / w.sum()
    spread = w @ (margins - middle) ** 2
    slope = w * (margins - middle) @ rows / spread if np.ptp(margins) > _TIED else 0 * mean
    return mean - middle * slope, scatter(rows, w, mean) - spread * np.outer(slope, slope)


def _moves(k: int, sample: Sample, slope: Array, centre: Array) -> Moves:
    """ψ_i = slope_i·(x_i − centre), less the row's share of their sum, as the masses have to add up to 1."""
    total = slope @ sample.rows - slope.sum() * centre
    return Moves(k, sample.rows, slope, [(slope, -centre), (sample.masses, -total)])
