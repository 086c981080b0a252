"""What the oracle reports."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._utils import Array, Displayed, Frozen, Indices, Table
from .existence import Ray

MEANINGS = {
    "mass": "(18) the weights sum to ν",
    "bounds": "(19) 0 ≤ w ≤ a",
    "complementarity": "(20) full weight below the threshold, none above",
    "stationarity": "the gradient in δ is a subgradient of the penalty",
    "constraints": "δ satisfies the constraints",
    "gap": "the duality gap, relative to the objective",
    "maximiser": "a maximiser exists",
}


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Frozen, Displayed):
    """The oracle's verdict on one candidate; see `certify`.

    Attributes
    ----------
    ok : bool
        True if every condition was checked and holds.
    residuals : dict
        Scale-free residuals by name: "mass" (18), "bounds" (19), "complementarity" (20), "stationarity",
        "gap", and "constraints" for a constrained model. A condition that does not apply has no entry.
    failed : tuple of str
        The residuals above `tol`, and "maximiser" if there is none.
    unchecked : tuple of str
        What the oracle could not check, and why.
    gap : float
        How far the optimum can lie above `objective`; infinite if no feasible dual point was found.
    objective, threshold : float
        The problem's objective at δ, and the threshold on the log-ratio.
    weights : ndarray
        The numerator's weights, as given or as the oracle found them.
    weights_q : ndarray or None
        The denominator's, for a `SymmetricProblem`.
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

    @property
    def below(self) -> Indices:
        return np.flatnonzero(self.places == -1)

    @property
    def on(self) -> Indices:
        return np.flatnonzero(self.places == 0)

    @property
    def above(self) -> Indices:
        return np.flatnonzero(self.places == 1)

    @property
    def verdict(self) -> str:
        """One line: certified, or which conditions fail or went unchecked."""
        if self.ok:
            return f"certified (largest residual {max(self._residuals.values()):.1e})"
        reasons = [
            "there is no maximiser" if name == "maximiser" else f"{name} fails at {self._residuals[name]:.1e}"
            for name in self.failed
        ]
        return "NOT certified: " + "; ".join(reasons + [f"could not check {what}" for what in self.unchecked])

    def _blocks(self) -> list[str | Table]:
        rows = [
            [name, f"{value:.1e}", "FAILS" if name in self.failed else "ok", MEANINGS[name]]
            for name, value in self._residuals.items()
        ]
        if self.ok or self.ray is not None:
            rows.append(["maximiser", "", "ok" if self.ok else "FAILS", MEANINGS["maximiser"]])
        blocks: list[str | Table] = [
            f"KKT certificate at tolerance {self.tol:g}: {self.verdict}",
            Table(["condition", "residual", "", "meaning"], rows),
            f"Numerator rows below, on and above the threshold t = {self.threshold:.4g}: "
            f"{len(self.below)}, {len(self.on)}, {len(self.above)}.",
        ]
        if "stationarity" in self.failed:
            blocks.append(f"Stationarity fails most in {self.worst_feature}.")
        return blocks
