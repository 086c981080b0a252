"""Judge a candidate against the KKT conditions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, as_number, as_vector, blas_threads_for
from ..penalties import Penalty
from ..penalties.probes import probes
from ..problems import Problem
from . import cuts
from .certificate import Certificate
from .existence import Ray, settle_existence
from .gap import repair
from .scores import Scored, score
from .statement import statement_of
from .stationarity import Subdifferential
from .ties import best_weights, even_weights, find_ties

# Distances from the threshold, in units of the tolerance, within which rows may count as tied.
_TIE_BANDS = (1e-3, 1.0, 10.0)


def certify(problem: Problem, delta: ArrayLike, weights: Any = None, *, tol: float = 1e-6) -> Certificate:
    """Judge any candidate, from anywhere, against the optimality conditions.

    With m the mean of the denominator's rows under u ∝ b·exp(Qδ), they are ::

        (18)  Σ w_i = ν        (19)  0 ≤ w_i ≤ a_i
        (20)  w_i = a_i where z_i < t,  w_i = 0 where z_i > t
        stationarity:  Σ w_i (p_i − m) ∈ ∂R(δ)

    and the existence of a maximiser, without which the residuals are small at any δ that is large enough.

    Parameters
    ----------
    problem : TrimmedProblem, ThresholdProblem or SymmetricProblem
    delta : array_like of shape (d,)
    weights : array_like of shape (n_p,), optional
        The weights of (9), which are the multipliers of (8) or (7). For a `SymmetricProblem`, the pair
        (α, β). By default the oracle finds the best ones for this δ.
    tol : float, default 1e-6
        The largest residual that passes.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import numpy as np, dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> dre.certify(problem, [np.log(3)]).ok
    True
    >>> dre.certify(problem, [1.01 * np.log(3)]).failed
    ('stationarity', 'gap')
    """
    if not isinstance(problem, Problem):
        raise TypeError(
            f"certify takes a problem, such as dre.TrimmedProblem(...), not {type(problem).__name__}."
        )
    tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)
    delta = as_vector(delta, problem.P.shape[1], "delta")
    masses = [problem.a, problem.b][: len(problem.rules)]
    return examine(problem, delta, None if weights is None else _as_weights(weights, masses), tol)


def examine(problem: Problem, delta: Array, weights: list[Array] | None, tol: float) -> Certificate:
    """`certify` for arguments that are already checked, with a list of weights, one for each side."""
    with blas_threads_for(problem.program.entries), np.errstate(all="ignore"):  # NaN residuals fail
        examination = _Examination(problem, delta, tol)
        return examination.certificate(examination.stated.masses, weights)


def _as_weights(weights: Any, masses: list[Array]) -> list[Array]:
    if len(masses) == 1:
        return [as_vector(weights, len(masses[0]), "weights")]
    if len(weights) != 2:
        raise ValueError("weights of a SymmetricProblem takes the pair (numerator's, denominator's).")
    return [as_vector(w, len(mass), "weights") for w, mass in zip(weights, masses, strict=True)]


class _Examination:
    """One δ under examination. Rows of sample weight 0 are left out until the certificate is written."""

    def __init__(self, problem: Problem, delta: Array, tol: float) -> None:
        self.problem, self.delta, self.tol = problem, delta, tol
        self.stated = stated = statement_of(problem)
        self.points = [score(side, delta) for side in stated.sides]
        self.mass = self.points[0].side.nominal_mass
        self.least_scale = self.mass * stated.spread
        self.penalty = Subdifferential.at(delta, stated.l1, stated.l2, tol / stated.spread)
        self.objective = sum(point.value for point in self.points)
        self.objective -= float(stated.l1 @ np.abs(delta) + stated.l2 @ delta**2)
        self.band, self.epsilon = _TIE_BANDS[0] * tol, 0.0
        self.residuals: dict[str, float] = {}
        self.unchecked: list[str] = [stated.unknown] if stated.unknown else []

    def certificate(self, masses: list[Array], given: list[Array] | None) -> Certificate:
        if not np.isfinite(self.objective):
            raise ValueError("delta is so large that the log-ratio overflows; check its units.")
        weights = None
        if given is not None:
            weights = [np.clip(w, 0, a)[a > 0] for w, a in zip(given, masses, strict=True)]
        if self.stated.custom is not None:
            weights = self._read_custom_model(self.stated.custom, weights)
        weights = weights or self._search_weights()
        reported = given or [_scatter(w, a > 0, 0.0) for w, a in zip(weights, masses, strict=True)]

        first, size = self.points[0], self.mass + abs(np.nan_to_num(self.objective))
        misplaced = sum(map(Scored.misplacement, self.points, weights))
        if first.side.nu is not None:
            self.residuals["mass"] = max(abs(w.sum() / self.mass - 1) for w in reported)
        self.residuals["bounds"] = max(map(_outside_bounds, reported, masses)) / self.mass
        self.residuals["complementarity"] = misplaced / size
        gap, ray, worst = (np.inf, None, 0) if self.unchecked else self._check_delta(weights, misplaced, size)
        return Certificate(
            tol=self.tol,
            _residuals={name: abs(float(value)) for name, value in self.residuals.items()},
            unchecked=tuple(self.unchecked),
            gap=abs(gap),
            objective=self.objective,
            threshold=first.threshold,
            weights=reported[0],
            weights_q=reported[1] if len(reported) == 2 else None,
            places=_scatter(self._places(weights[0]), masses[0] > 0, 2),
            log_normaliser=first.log_normaliser,
            worst_feature=self.problem.feature_names[worst],
            ray=ray,
        )

    def _check_delta(
        self, weights: list[Array], misplaced: float, size: float
    ) -> tuple[float, Ray | None, int]:
        """Record stationarity and the gap. Return the proved gap, any ray, and the least stationary column."""
        gradient, scale = self._gradient_and_scale(weights)
        stationarity = np.abs(self.penalty.residual(gradient)) / scale
        dual = repair(self.points, [w.sum() for w in weights], gradient, self.penalty, scale)
        gap, worst = misplaced + dual.gap + self.epsilon, int(stationarity.argmax())
        self.residuals |= {"stationarity": stationarity[worst], "gap": gap / size}
        if dual.strictly_feasible:
            return gap, None, worst
        passing = all(value <= self.tol for value in self.residuals.values())
        return np.inf, self._settle_existence(dual.step) if passing else None, worst

    def _places(self, weights: Array) -> np.ndarray:
        """−1, 0 or 1 for each numerator row. A fractional weight close to the threshold marks a tie too."""
        margins, masses = self.points[0].margins, self.points[0].side.masses
        places = (margins > self.band).astype(np.int8) - (margins < -self.band)
        close = np.flatnonzero(np.abs(margins) <= _TIE_BANDS[-1] * self.tol)
        places[close[np.abs(weights[close] / masses[close] - 0.5) < 0.499]] = 0
        return places

    def _gradient_and_scale(self, weights: list[Array]) -> tuple[Array, Array]:
        """The scale is each column's robust spread or, if that matters, the larger size of the summed terms.

        Those come from the rows that carry weight, so a trimmed outlier cannot inflate either.
        """
        gradient = np.sum(list(map(Scored.gradient, self.points, weights)), axis=0)
        if (np.abs(self.penalty.residual(gradient)) <= 1e-3 * self.tol * self.least_scale).all():
            return gradient, self.least_scale
        return gradient, np.maximum(sum(map(Scored.term_sizes, self.points, weights)), self.least_scale)

    def _search_weights(self) -> list[Array]:
        """The best weights under the narrowest notion of a tie that makes δ stationary."""
        target, halfwidth, scale = self.penalty.centre, self.penalty.halfwidth, self.least_scale
        best: tuple[float, float, list[Array]] = (np.inf, self.band, [])
        searched = -1
        bands = [(self.tol * band, None) for band in _TIE_BANDS]
        for band, spread in [*bands, (bands[-1][0], self.stated.spread)]:
            ties = find_ties(self.points, band, spread)
            tied = sum(map(len, ties.rows))
            if tied == searched:
                continue
            searched = tied
            even = even_weights(ties, target, np.flatnonzero(halfwidth == 0), scale)
            best = min(best, (self._miss(even), band, even), key=lambda entry: entry[0])
            if best[0] > 0.1 * self.tol and tied and (exact := best_weights(ties, target, halfwidth, scale)):
                best = min(best, (self._miss(exact), band, exact), key=lambda entry: entry[0])
            if best[0] <= 0.1 * self.tol:
                break
        _, self.band, weights = best
        return weights or even

    def _miss(self, weights: list[Array]) -> float:
        gradient, scale = self._gradient_and_scale(weights)
        lost = [abs(w.sum() / p.side.nu - 1) for p, w in zip(self.points, weights, strict=True) if p.side.nu]
        if max(lost, default=0) > 1e-11:
            return np.inf
        return float(np.max(np.abs(self.penalty.residual(gradient)) / scale))

    def _read_custom_model(self, custom: Penalty, weights: list[Array] | None) -> list[Array] | None:
        """Replace the penalty by the one subgradient of the whole custom model that fits best."""
        l1, l2, spread = self.stated.l1, self.stated.l2, self.stated.spread
        self.objective -= Penalty.value(custom, self.delta)
        reach = _TIE_BANDS[-1] * self.tol
        ties = find_ties(self.points, reach if weights is None else -1.0)
        if weights is not None:
            ties = replace(ties, gradient=self._gradient_and_scale(weights)[0], blocks=[])

        def lasso(delta: Array) -> tuple[Array, Array]:
            return np.array([l1 @ np.abs(delta)]), (l1 * np.sign(delta))[None]

        ties = replace(ties, gradient=ties.gradient - 2 * l2 * self.delta)
        try:
            terms, limits = probes(custom, len(spread))
            if limits:
                self.residuals["constraints"] = cuts.violation(limits, self.delta, spread)
            found = cuts.explain([lasso, *terms], limits, self.delta, ties, self.least_scale, spread, reach)
        except NotImplementedError as error:
            self.unchecked.append(f"stationarity in δ, because of {error}")
            return weights
        self.penalty = Subdifferential.at(self.delta, 0 * l1, l2, 0 * spread, shift=found.subgradient)
        self.epsilon = found.epsilon
        if weights is None:
            self.band = reach
        return weights or ties.complete(found.tied_weights)

    def _settle_existence(self, step: Array) -> Ray | None:
        sides = [p.side for p in self.points if p.side.nu is not None or p.value < -self.tol]
        exists, ray = settle_existence(self.stated, sides, [step])
        if self.stated.custom is not None:
            ray = None  # it is a ray of the model without the custom terms, which may well block it
        if not exists and ray is None:
            self.unchecked.append("that a maximiser exists")
        return ray


def _outside_bounds(weights: Array, masses: Array) -> float:
    return float(np.abs(weights - np.clip(weights, 0, masses)).sum())


def _scatter(values: np.ndarray, live: np.ndarray, fill: float) -> np.ndarray:
    if len(values) == len(live):
        return values
    full = np.full(len(live), fill, dtype=values.dtype)
    full[live] = values
    return full
