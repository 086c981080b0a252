"""Judge a candidate: the KKT conditions, and then the proof that it is near a maximiser."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils import Array
from ..errors import TooLargeError
from ..penalties import Witness
from .accuracy import Errors, prove
from .certificate import ACCURACY, Certificate, rounded_up
from .existence import find_ray
from .position import position
from .rays import Ray
from .scores import EPSILON, Scored
from .statement import Statement
from .ties import SAME_MASS, best_weights, even_weights, find_ties, with_exact_mass

# Distances from the threshold, in units of the tolerance, within which rows may count as tied.
_TIE_BANDS = (1e-3, 1.0, 10.0)
_TOO_WIDE = 1000  # columns, for a bound to be sought for a δ that already fails


def examine(
    stated: Statement,
    delta: Array,
    weights: list[Array] | None,
    tol: float,
    witness: Witness | None = None,
    x: Array | None = None,
) -> Certificate:
    """The certificate of δ with these `weights`, one array for each side, or with the best ones.

    The bound is proved at the `witness`, if there is one, and carried over. Custom terms need a witness, and `x`:
    their conic form's variables at δ, or at the nearest point that satisfies the constraints.
    """
    with np.errstate(all="ignore"):  # an absurd δ gives NaN residuals, which fail
        certificate = _Examination(stated, delta, tol, witness, x).certificate(weights)
        in_doubt = certificate.unchecked and not certificate.failed
        if in_doubt and stated.is_sparse and len(delta) <= _TOO_WIDE:  # all the rows may prove more
            with suppress(TooLargeError):
                return _Examination(stated.densely(), delta, tol, witness, x).certificate(weights)
        return certificate


class _Examination:
    """One δ under examination. Rows of sample weight 0 are left out until the certificate is written."""

    def __init__(
        self, stated: Statement, delta: Array, tol: float, witness: Witness | None, x: Array | None
    ) -> None:
        self.stated, self.delta, self.tol, self.witness = stated, delta, tol, witness
        self.here = self.there = position(stated, delta, tol, x, witness)
        if witness is not None and not np.array_equal(witness.x, delta if x is None else x):
            self.there = position(stated, witness.x[: len(delta)], tol, witness.x, witness)
        self.points, self.penalty = self.here.points, self.here.penalty
        self.mass = max(side.nominal_mass for side in stated.sides)
        self.least_scale = self.mass * np.maximum(stated.spread, np.sqrt(stated.l2))
        self.band = _TIE_BANDS[0] * tol
        self.residuals: dict[str, Any] = {}
        self.unchecked = [stated.unknown] if stated.unknown else []
        if self.here.conic and self.there.conic and x is not None:
            moved = np.abs(x[: len(delta)] - delta) * stated.spread / (1 + np.abs(delta) * stated.spread)
            self.residuals["constraints"] = max(
                moved.max(), self.here.conic.violation, self.there.conic.violation
            )
        elif stated.custom is not None:
            self.unchecked.append("the custom terms, for which the solver found no multipliers")

    def certificate(self, given: list[Array] | None) -> Certificate:
        stated, first = self.stated, self.points[0]
        weights = self._search_weights() if given is None else _live(given, stated.masses)
        reported = given or [_scatter(w, a > 0, 0.0) for w, a in zip(weights, stated.masses, strict=True)]
        # Neither a trimmed row nor a constant in the objective has a say in this size.
        size = self.mass + sum(
            w @ np.abs(p.margins + p.threshold) for p, w in zip(self.points, weights, strict=True)
        )
        if any(side.nu for side in stated.sides):
            self.residuals["mass"] = _lost_mass(self.points, reported)
        self.residuals["bounds"] = max(map(_outside_bounds, reported, stated.masses)) / self.mass
        self.residuals["complementarity"] = sum(map(Scored.misplacement, self.points, weights)) / size
        worst, errors = (0, None) if self.unchecked else self._check_delta(weights, size)
        if errors and errors.relative > ACCURACY and self._is_held_by_a_curved_cone(weights):
            errors = replace(errors, relative=errors.carried, ratios_fixed=False)
        ray = self._settle(errors, weights) if self._passing and not self.unchecked else None
        places = [
            _scatter(self._places(point, w), masses > 0, 2)
            for point, w, masses in zip(self.points, weights, stated.masses, strict=True)
        ]
        return Certificate(
            tol=self.tol,
            _residuals={name: abs(float(value)) for name, value in self.residuals.items()},
            unchecked=tuple(self.unchecked),
            objective=self.here.value - (stated.custom.offset if stated.custom else 0),
            threshold=first.threshold,
            weights=reported[0],
            weights_q=reported[1] if len(reported) == 2 else None,
            places=places[0],
            places_q=places[1] if len(places) == 2 else None,
            threshold_q=self.points[1].threshold if len(places) == 2 else None,
            log_normaliser=first.log_normaliser,
            worst_feature=stated.names[worst],
            ray=ray,
            **self._proved(None if ray else errors),
        )

    def _check_delta(self, weights: list[Array], size: Any) -> tuple[int, Errors | None]:
        """Record stationarity and the gap. Return the least stationary column, and what could be proved."""
        gradient, scale = self._gradient_and_scale(weights)
        stationarity = np.abs(self.penalty.residual(gradient)) / scale
        self.residuals["stationarity"] = stationarity.max()
        errors, estimate = None, np.inf
        if self._passing or len(scale) <= _TOO_WIDE:
            if self.witness is not None:
                weights = _live(self.witness.weights, self.stated.masses)
            errors, estimate = prove(self.stated, self.here, self.there, weights)
        self.residuals["gap"] = (errors.gap if errors else estimate) / size
        return int(stationarity.argmax()), errors

    def _proved(self, errors: Errors | None) -> dict[str, Any]:
        """The certificate's bounds."""
        if errors is None:
            return {"gap": np.inf, "delta_error": np.full(len(self.delta), np.inf)}
        feasible = self.residuals.get("constraints", 0) <= self.tol
        return {
            "gap": float(errors.gap) if feasible else np.inf,
            "delta_error": errors.delta,
            "log_ratio_error": errors.log_ratio if errors.ratios_fixed else np.inf,
            "relative_error": errors.relative if errors.ratios_fixed else np.inf,
            "free": tuple(self.stated.names[k] for k in np.flatnonzero(np.isinf(errors.delta))),
        }

    @property
    def _passing(self) -> bool:
        return all(value <= self.tol for value in self.residuals.values())

    def _is_held_by_a_curved_cone(self, weights: list[Array]) -> bool:
        """Whether δ is stationary against the terms' own sizes, with a curved cone among those terms.

        No conic solver resolves such a cone well enough for a bound, if the data add no curvature of their own.
        """
        form, conic = self.stated.custom, self.here.conic
        if not (
            form
            and conic
            and self.witness
            and any(c.curved and self.witness.y[c.rows].any() for c in form.cones)
        ):
            return False
        gradient = self._gradient_and_scale(weights)[0]
        sizes = sum(map(Scored.term_sizes, self.points, weights)) + conic.sizes[: len(gradient)]
        return bool((np.abs(self.penalty.residual(gradient)) <= self.tol * sizes).all())

    def _settle(self, errors: Errors | None, weights: list[Array]) -> Ray | None:
        """With every residual small: say what keeps δ from being certified, or find that there is no maximiser."""
        in_doubt = errors is None or not errors.ratios_fixed
        if in_doubt and (ray := find_ray(self.stated, [self.delta], weights)):
            return ray
        if errors is None:
            self.unchecked.append("that a maximiser exists")
        elif not errors.relative <= ACCURACY:
            self.unchecked.append(
                f"that δ is near the maximiser: the objective is so flat that the log-ratios may be off by "
                f"{rounded_up(errors.log_ratio)}"
            )
        return None

    def _places(self, point: Scored, weights: Array) -> np.ndarray:
        """−1, 0 or 1 for each row. A fractional weight close to the threshold marks a tie too."""
        margins, masses = point.margins, point.side.masses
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
        # Where the scores are huge, their last digits move the gradient by more than `tol` of its terms.
        blur = 16 * EPSILON * max(np.abs(point.mean) @ np.abs(self.delta) for point in self.points)
        sizes = sum(map(Scored.term_sizes, self.points, weights)) * max(blur / self.tol, 1)
        return gradient, np.maximum(sizes, self.least_scale)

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
                exact = list(map(with_exact_mass, self.points, exact))  # the LP's own tolerance is coarser
                best = min(best, (self._miss(exact), band, exact), key=lambda entry: entry[0])
            if best[0] <= 0.1 * self.tol:
                break
        _, self.band, weights = best
        return weights or even

    def _miss(self, weights: list[Array]) -> float:
        gradient, scale = self._gradient_and_scale(weights)
        if _lost_mass(self.points, weights) > SAME_MASS:
            return np.inf
        return float(np.max(np.abs(self.penalty.residual(gradient)) / scale))


def _live(weights: list[Array], masses: list[Array]) -> list[Array]:
    return [np.clip(w, 0, a)[a > 0] for w, a in zip(weights, masses, strict=True)]


def _lost_mass(points: list[Scored], weights: list[Array]) -> float:
    return max(
        (abs(w.sum() / p.side.nu - 1) for p, w in zip(points, weights, strict=True) if p.side.nu), default=0
    )


def _outside_bounds(weights: Array, masses: Array) -> float:
    return float(np.abs(weights - np.clip(weights, 0, masses)).sum())


def _scatter(values: np.ndarray, live: np.ndarray, fill: float) -> np.ndarray:
    if len(values) == len(live):
        return values
    full = np.full(len(live), fill, dtype=values.dtype)
    full[live] = values
    return full
