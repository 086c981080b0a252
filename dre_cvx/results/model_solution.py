"""What `solve_model` returns."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Table, listing
from ..errors import DataWarning, warn
from ..kkt import NOT_THE_ORACLE, ModelCheck
from ..losses import KL
from ..methods import Attempt
from .answer import Answer

_SOLVED = 1e-3  # of a weight: how far a conic solver's may be off


@dataclass(frozen=True, repr=False, eq=False)
class ModelSolution(Frozen, Displayed):
    """The optimum of a cvxpy model, as copies that a later solve does not change.

    If the model came from a problem and still has a δ, this has a `ratio` and a `log_ratio` too, and `plots.ratio`,
    `plots.scores`, `plots.balance` and `plots.edges` take it.

    Attributes
    ----------
    value : float
    variables : dict
        Each variable's value, by name.
    multipliers : dict
        Each constraint's multiplier, by name: what a unit more of it would cost.
    delta : ndarray
        The variable "delta" or, in a dual, the multiplier of "moments"; if you replaced that, the δ that it implies.
    coefficients : dict
        δ by feature name.
    weights, weights_q : ndarray
        The variable "w", or else the multipliers of "hinge", or else the problem's best weights at δ.
    trimmed, trimmed_index, trimmed_q
        The rows that have no weight or, under smooth trimming, less than half of theirs.
    parts : dict
        For `formulations.join`, each model's own `ModelSolution`, by its name. They share the value and the check.
    check : ModelCheck
    attempts : tuple of Attempt
    """

    value: float
    variables: dict[str, Array]
    multipliers: dict[str, Any]
    check: ModelCheck
    attempts: tuple[Attempt, ...]
    _factor: float  # the multiplier of "moments" over δ, and of "hinge" over the weights; 0 if there is none
    _problem: Any = None
    _parts: Any = ()  # by name, each one's `_factor` and `_problem`

    coefficients = property(attrgetter("_answer.coefficients"))
    weights, weights_q = property(attrgetter("_answer.weights")), property(attrgetter("_answer.weights_q"))
    trimmed, trimmed_q = property(attrgetter("_answer.trimmed")), property(attrgetter("_answer.trimmed_q"))
    trimmed_index = property(attrgetter("_answer.trimmed_index"))

    @property
    def delta(self) -> Array:
        if "delta" in self.variables:
            return self.variables["delta"]
        if self.parts:
            raise AttributeError(f"Each part has its own δ, as in .parts[{min(self.parts)!r}].delta.")
        if not (self._factor and "moments" in self.multipliers):
            raise AttributeError(
                "This model has neither a variable 'delta' nor a constraint 'moments' whose multiplier is sure to be "
                "δ. See its multipliers, but mind that an equality's changes sign with the order of its sides."
            )
        return self.multipliers["moments"] / self._factor

    @property
    def parts(self) -> dict[str, "ModelSolution"]:
        def own(named: dict[str, Any], part: str) -> dict[str, Any]:
            return {k.removeprefix(f"{part}."): v for k, v in named.items() if k.startswith(f"{part}.")}

        found = {}
        for part, source in dict(self._parts).items():
            numbers = own(self.variables, part), own(self.multipliers, part)
            found[part] = ModelSolution(self.value, *numbers, self.check, self.attempts, *source)
        return found

    def log_ratio(self, X: Any, unknown: Any = "raise") -> Array:
        """The problem's log-ratio under this δ, for each row of `X`; as `Solution.log_ratio`."""
        return self.as_fit().log_ratio(X, unknown)

    def ratio(self, X: Any, unknown: Any = "raise") -> Array:
        """The problem's ratio under this δ, which averages 1 over the denominator.

        An edit on the dual's u can give the model a ratio of another form, and a `DataWarning` then says so.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
        >>> found = dre.solve_model(model.with_constraints(gentle=model.var_dict["delta"] <= 1))
        >>> found.ratio([0, 1]).round(4), found.trimmed_index  # 2/(1 + e) and 2e/(1 + e)
        (array([0.5379, 1.4621]), array([4]))
        """
        return self.as_fit().ratio(X, unknown)

    def as_fit(self) -> Answer:
        """For whatever reads its ratio."""
        answer, u = self._answer, self.variables.get("u")
        tilted = answer.problem.at(self.delta).u
        if u is not None and (moved := np.abs(u - u.sum() * tilted).sum() / 2) > _SOLVED * u.sum():
            warn(
                f"The edits move {moved / u.sum():.1%} of the denominator's weight from where δ alone puts it, so this "
                "is not the model's own ratio. At the denominator's rows that is u / (u.sum() * problem.b).",
                DataWarning,
            )
        return answer

    @cached_property
    def _answer(self) -> Answer:
        delta, problem = self.delta, self._problem
        if problem is None:
            raise AttributeError("This needs the problem, which a model that you built or unpickled lacks.")
        sides = problem.program.at(delta).sides
        point: dict[str, Any] = {"weights_q": None, "places_q": None, "threshold_q": None}
        for scores, q in zip(sides, ("", "_q"), strict=False):
            a = scores.side.masses
            multipliers = np.divide(self.multipliers.get(f"hinge{q}", 0), self._factor or 1)
            w = self.variables.get(f"w{q}", multipliers)
            w = w if w.shape == a.shape else scores.weights()
            trimmed = w < (0.5 if scores.smooth else _SOLVED) * a
            last = scores.own.max(where=~trimmed & (a > 0), initial=-np.inf) - scores.log_normaliser
            point |= {f"weights{q}": w, f"places{q}": 1 * trimmed, f"threshold{q}": last}
        scale = {"log_normaliser": sides[0].log_normaliser, "intercept": None}
        scale |= {} if isinstance(problem.divergence, KL) else {"intercept": sides[0].intercept}
        no_proof: Any = SimpleNamespace(**point, **scale)
        return Answer(problem, delta.copy(), no_proof, "model", None, None, self.attempts)  # type: ignore[arg-type]

    def _blocks(self) -> list[str | Table]:
        variables = [[name, _first_few(value)] for name, value in self.variables.items()]
        worst = {name: max(residuals.values()) for name, residuals in self.check.constraints.items()}
        prices = [[k, _first_few(y), f"{worst.get(k, np.nan):.0e}"] for k, y in self.multipliers.items()]
        return [
            f"Value {self.value:.8g}: {self.check.verdict}",
            Table(["variable", "value"], variables),
            Table(["constraint", "multiplier", "residual"], prices),
            NOT_THE_ORACLE,
        ]


def _first_few(values: Any) -> str:
    parts = values if isinstance(values, list) else [values]
    return listing([f"{value:z.4f}" for part in parts for value in np.ravel(part)], 4)
