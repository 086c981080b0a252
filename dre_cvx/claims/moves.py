"""Move fits as far as their certificates allow, so that a claim can see what that does to each of its quantities."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._utils import Array
from ..errors import NotCertifiedWarning
from ..methods import METHODS
from ..results import ModelSolution, Solution
from ..watching import Watcher

_NEGLIGIBLE = 1e-9  # an exact zero is believed if it is proved within this, both as it is and in log-ratio
_NO_BOUND = 1e7  # in log-ratio: what stands for an error that has no bound
CANCELLATION = 30 * np.finfo(float).eps  # in a score, for rows that lie up to so many spreads from 0
_SUMMED = 100  # residuals that may add up in the value of a model
_WIDE = 500  # columns, past which each coefficient moves by its own bound alone


class Fits(Watcher):
    """Counts the axes of the certified fits, d + 1 each, and moves them along those by the `amounts`, if given."""

    def __init__(self, amounts: Iterable[float] | None = None, warns: bool = False) -> None:
        self.amounts, self.warns = None if amounts is None else iter(amounts), warns
        self.axes, self.rounding = 0, 0.0
        self.approximate = self.rejected = self.doubts = 0

    @property
    def uncertified(self) -> bool:
        """Whoever names an approximate method means its answer as it stands. Any other doubt hides an error."""
        return max(self.rejected, self.doubts) > self.approximate

    def shows(self, category: type[Warning]) -> bool:
        self.doubts += issubclass(category, NotCertifiedWarning)
        return self.warns

    def fit_to_use(self, fit: Solution | ModelSolution) -> Solution | ModelSolution:
        if isinstance(fit, ModelSolution):
            self.axes += 1
            return fit if self.amounts is None else _moved_model(fit, next(self.amounts))
        if not fit.certificate.ok:
            self.rejected += 1
            self.approximate += any(method.name == fit.method and not method.exact for method in METHODS)
            return fit
        self.axes += (axes := len(fit.delta) + 1)
        self.rounding += CANCELLATION * float(1 + np.abs(fit.delta) @ fit.problem.spread)
        return fit if self.amounts is None else moved(fit, np.fromiter(self.amounts, float, axes))


def moved(fit: Solution, amounts: Array) -> Solution:
    """The maximiser is among the results for amounts in [−1, 1]. The last amount moves everything but δ."""
    problem, proof = fit.problem, fit.certificate
    box = np.minimum(proof.delta_error, _NO_BOUND / problem.spread)
    box[(fit.delta == 0) & (box * np.maximum(problem.spread, 1) < _NEGLIGIBLE)] = 0
    if not box.any():
        return fit
    before, u = problem.tilted(fit.delta)[0], problem.at(fit.delta).u
    mean = u @ problem.Q
    rounding = 4 * np.finfo(float).eps * (1 + np.abs(fit.delta) @ (np.abs(mean) + problem.spread))
    error = min(proof.log_ratio_error, _NO_BOUND) + rounding
    step = amounts[:-1]
    if len(box) <= _WIDE:
        # In units of the box, ‖step‖² ≤ d; and the log-ratios' variance under u is at most error². So the step lies in
        # an ellipsoid, which is thin where the errors of near-collinear columns cancel.
        rows = np.sqrt(u)[:, None] * (np.asarray(problem.Q) - mean) * box / error
        root = np.linalg.qr(np.vstack([rows, np.eye(len(box)) / np.sqrt(len(box))]), mode="r")
        step = np.sqrt(2) * solve_triangular(root, step)
    delta = fit.delta + box * step

    errors = {"objective": proof.gap + rounding, "threshold": error, "weights": error * (proof.places == 0)}
    if proof.places_q is not None:
        errors |= {"threshold_q": error, "weights_q": error * (proof.places_q == 0)}
    uneven = np.random.default_rng(0).uniform  # so that two of these cannot cancel
    changes = {k: getattr(proof, k) + amounts[-1] * e * uneven(1, 2, np.shape(e)) for k, e in errors.items()}
    changes["log_normaliser"] = proof.log_normaliser + problem.tilted(delta)[0] - before
    return replace(fit, delta=delta, certificate=replace(proof, **changes))


def _moved_model(found: ModelSolution, amount: float) -> ModelSolution:
    """Its check bounds nothing. But the value errs as the residuals do, and a point as their square root."""
    residual, uneven = max(found.check.worst, CANCELLATION), np.random.default_rng(0).uniform

    def shifted(values: Any) -> Any:
        if values is None or isinstance(values, list):
            return values and list(map(shifted, values))
        return values + amount * np.sqrt(residual) * np.abs(values).max(initial=0) * uneven(
            1, 2, np.shape(values)
        )

    variables = {name: shifted(values) for name, values in found.variables.items()}
    multipliers = {name: shifted(values) for name, values in found.multipliers.items()}
    value = found.value + amount * _SUMMED * residual * (1 + abs(found.value))
    return replace(found, value=value, variables=variables, multipliers=multipliers)
