"""What the oracle reports."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils import Array, Displayed, Frozen, Table, listing
from .rays import Ray

ACCURACY = 1e-3  # of the log-ratios, for a certificate to be ok

MEANINGS = {
    "mass": "(18) the weights sum to ν",
    "bounds": "(19) 0 ≤ w ≤ a",
    "complementarity": "(20) full weight below the threshold, none above",
    "stationarity": "the gradient in δ is a subgradient of the penalty",
    "constraints": "δ satisfies the constraints",
    "gap": "the duality gap, relative to the kept log-ratios",
    "maximiser": "a maximiser exists",
    "accuracy": "no log-ratio that carries weight is further from a maximiser's",
}
_IF_SMOOTH = {"complementarity": "(20) w = a ψ′(score − threshold)"}


def _rows_at(place: int) -> Any:
    return property(lambda certificate: np.flatnonzero(certificate.places == place))


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Frozen, Displayed):
    """The oracle's verdict on one candidate; see `certify`.

    Attributes
    ----------
    ok : bool
        True if every residual is within `tol`, a maximiser exists, and the log-ratios are within 1e-3 of its
        own (relatively, where they exceed 1). If the verdict says that no bound is known, that last part is left out.
    delta_error : ndarray of shape (d,)
        A bound on ``|δ_k − δ*_k|`` for every maximiser δ*, in the features' units; infinite where there is none.
    log_ratio_error : float
        Likewise for the log-ratios of the rows that carry weight: the kept rows and the denominator's. Under
        another divergence than KL, it is for their scores δ·x + c, of which the ratio is a function.
    free : tuple of str
        The features whose coefficients nothing was found to hold, as with collinear columns.
    residuals : dict
        Scale-free residuals by name: "mass" (18), "bounds" (19), "complementarity" (20), "stationarity",
        "gap", and "constraints" for a constrained model. A condition that does not apply has no entry.
    failed : tuple of str
        The residuals above `tol`, and "maximiser" if there is none.
    unchecked : tuple of str
        What the oracle could not check, and why.
    gap : float
        How far the optimum can lie above `objective`; infinite if that could not be proved.
    objective, threshold : float
        The problem's objective at δ, and the threshold on the log-ratio.
    weights : ndarray
        The numerator's weights, as given or as the oracle found them.
    weights_q : ndarray or None
        The denominator's, for a problem with two sides.
    below, on, above : ndarray of int
        The numerator's rows by their place against the threshold. A row of sample weight 0 is in none.
    direction : ndarray or None
        If there is no maximiser, a direction in which the objective rises for ever.
    """

    tol: float
    _residuals: dict[str, float]
    unchecked: tuple[str, ...]
    gap: float
    objective: float
    threshold: float
    weights: Array
    weights_q: Array | None
    places: NDArray[np.int8]  # −1 below, 0 on, 1 above, 2 weightless
    log_normaliser: float
    worst_feature: str
    ray: Ray | None
    # Release 0.1.0 proved no bound, so its certificates load with these.
    delta_error: Any = np.inf
    log_ratio_error: float = np.inf
    relative_error: float = np.inf
    free: tuple[str, ...] = ()
    places_q: NDArray[np.int8] | None = None
    threshold_q: float | None = None
    intercept: float | None = None  # c, unless the divergence is KL
    is_smooth: bool = False  # its trimming

    @property
    def residuals(self) -> dict[str, float]:
        return dict(self._residuals)

    @property
    def failed(self) -> tuple[str, ...]:
        too_large = tuple(name for name, value in self._residuals.items() if not value <= self.tol)
        return too_large if self.ray is None else (*too_large, "maximiser")

    @property
    def ok(self) -> bool:
        return not (self.failed or self.unchecked)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def direction(self) -> Array | None:
        return None if self.ray is None else self.ray.direction.copy()

    below, on, above = _rows_at(-1), _rows_at(0), _rows_at(1)

    @property
    def verdict(self) -> str:
        """One line: certified, or which conditions fail or went unchecked."""
        if self.ok:
            what = "log-ratios" if self.intercept is None else "scores"
            free = f"; the coefficients of {listing(self.free)} are free" if self.free else ""
            if self.log_ratio_error == np.inf:
                return f"certified optimal, but no bound on the {what} is known{free}"
            if self.log_ratio_error > ACCURACY:
                return f"certified: {what} within a relative {rounded_up(self.relative_error)}{free}"
            return f"certified: {what} within {rounded_up(self.log_ratio_error)}{free}"
        reasons = [
            "there is no maximiser" if name == "maximiser" else f"{name} fails at {self._residuals[name]:.1e}"
            for name in self.failed
        ]
        return "NOT certified: " + "; ".join(reasons + [f"could not check {what}" for what in self.unchecked])

    def _blocks(self) -> list[str | Table]:
        meanings = MEANINGS | (_IF_SMOOTH if self.is_smooth else {})
        rows = [
            [name, f"{value:.1e}", "FAILS" if name in self.failed else "ok", meanings[name]]
            for name, value in self._residuals.items()
        ]
        if self.ok or self.ray is not None:
            rows.append(["maximiser", "", "ok" if self.ok else "FAILS", MEANINGS["maximiser"]])
        if self.log_ratio_error < np.inf:
            passed = "ok" if self.relative_error <= ACCURACY else "FAILS"
            rows.append(["accuracy", f"{self.log_ratio_error:.1e}", passed, MEANINGS["accuracy"]])
        blocks: list[str | Table] = [
            f"KKT certificate at tolerance {self.tol:g}: {self.verdict}",
            Table(["condition", "residual", "", "meaning"], rows),
            f"Numerator rows below, on and above the threshold t = {self.threshold:.4g}: "
            f"{len(self.below)}, {len(self.on)}, {len(self.above)}.",
        ]
        if self.places_q is not None:
            counts = ", ".join(str(np.count_nonzero(self.places_q == place)) for place in (-1, 0, 1))
            threshold = f"their threshold, {self.threshold_q:.4g}"
            blocks.append(f"Denominator rows below, on and above {threshold}: {counts}.")
        if "stationarity" in self.failed:
            blocks.append(f"Stationarity fails most in {self.worst_feature}.")
        return blocks


def rounded_up(bound: float) -> str:
    """One digit, which is still a bound."""
    digit = Context(prec=1, rounding=ROUND_CEILING).create_decimal_from_float(bound)
    return f"{digit:e}" if bound else "0"
