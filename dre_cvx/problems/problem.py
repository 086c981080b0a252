"""What every problem shares: it is `Samples` under rules and a penalty, whose numbers are its `program`."""

from dataclasses import KW_ONLY, InitVar, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, Indices, as_number, as_vector, listing
from ..errors import DataWarning, warn
from ..latex import of_problem
from ..losses import KL, Divergence, Hinge, Tilt, Trimming
from ..objective import Pieces, Program, Rule, origin_and_spread
from ..penalties import Hook, Penalty, Snapshot, Sum, Tunable, fixed_constraints, fixed_penalty
from ..tables import MAX_FEATURE_BYTES, Reading, Samples, expanded, read_samples, weighted

_LEAST_KERNEL_SPREAD = 0.01
_INVOLVED = 1e-6  # of a direction's largest entry
_TERMS = ("penalty", "constraints", "divergence", "trimming")
_WEIGHTS = ("sample_weight_p", "sample_weight_q")


@dataclass(frozen=True, repr=False, eq=False)
class _Arguments:
    """What every problem takes. The tables come before its own fields, and the rest after them."""

    X_p: InitVar[Any]
    X_q: InitVar[Any]
    _: KW_ONLY
    constraints: Hook | None = None
    divergence: Divergence = KL()
    trimming: Trimming = Hinge()
    features: InitVar[Any] = None
    sample_weight_p: InitVar[Any] = None
    sample_weight_q: InitVar[Any] = None
    max_feature_bytes: InitVar[float] = MAX_FEATURE_BYTES


for _name in ("features", *_WEIGHTS, "max_feature_bytes"):
    delattr(_Arguments, _name)  # its default would read like the value that a problem was given


class Problem(Samples, _Arguments):
    """A subclass is a dataclass of its `parameters` and then its `penalty`, and makes its `rules` of the former."""

    origin: Array  # the median of a column that lies far from 0, such as a timestamp; P and Q leave it out
    penalty: Penalty | Hook | None
    spread: Array

    def __post_init__(self, *arguments: Any) -> None:
        X_p, X_q, features, weight_p, weight_q, limit = arguments
        samples = read_samples(X_p, X_q, features, weight_p, weight_q, Reading(limit))
        self._build(expanded(samples, features), **vars(self))

    @classmethod
    def of(cls, samples: Samples, penalty: Any = None, constraints: Any = None, **parameters: Any) -> Self:
        """For a caller that reads the tables in its own way."""
        problem = object.__new__(cls)
        Problem._build(problem, samples, penalty=penalty, constraints=constraints, **parameters)
        return problem

    def _build(self, samples: Samples, **parameters: Any) -> None:
        (p, q), (origin, spread) = samples.pair, _scales(samples)
        if origin.any():
            p, q = replace(p, rows=p.rows - origin), replace(q, rows=q.rows - origin)
        state = samples.changed(p=p, q=q).__getstate__() | _with_checked_loss(parameters)
        self._complete(**state, origin=origin, spread=spread)

    def _complete(self, **state: Any) -> None:
        """Every problem comes through here, so none escapes the checks of its parameters and its penalty."""
        self._set(**state | {name: self._checked(name, state[name]) for name in self.parameters})
        _ = self.program

    @property
    def parameters(self) -> list[str]:
        """The names of its shares or thresholds."""
        return [field.name for field in fields(self) if field.name not in _TERMS]

    def _checked(self, name: str, value: Any) -> Any:
        """A parameter whose name starts with "nu" is a share, and any other is a threshold."""
        if not name.startswith("nu"):
            return as_number(value, name, "a finite threshold on the log-ratio")
        takes = f"the share of the {'denominator' if name == 'nu_q' else 'numerator'} to keep, in (0, 1]"
        takes += " (dre.fit also takes 'auto')" * (name == "nu")
        return as_number(value, name, takes, lambda v: 0 < v <= 1)

    def changed(self, **changes: Any) -> Self:
        """Terms that stay are not read again, so they keep their values and their compiled form."""
        stale = {"program", "given", "undecayed"}
        for argument in {"penalty", "constraints"} & changes.keys():
            stale |= {f"_fixed_{argument}", "_R"}
        other = object.__new__(type(self))
        Problem._complete(other, **{k: v for k, v in vars(self).items() if k not in stale} | changes)
        return other

    @cached_property
    def _fixed_penalty(self) -> Penalty:
        return fixed_penalty(self.penalty, self.design.sources)

    @cached_property
    def _fixed_constraints(self) -> Snapshot | None:
        return fixed_constraints(self.constraints, len(self.spread))

    @cached_property
    def _R(self) -> Penalty:
        penalty, constraints = self.terms
        return penalty if constraints is None else Sum((penalty, constraints))

    @property
    def terms(self) -> tuple[Penalty, Snapshot | None]:
        """The penalty and the constraints as they stood when they were given."""
        return self._fixed_penalty, self._fixed_constraints

    def warn_of_changed_parameters(self) -> bool:
        if changed := [name for term in self.terms for name in getattr(term, "changed_parameters", ())]:
            warn(
                f"The cvxpy parameter {listing(changed)} has changed, but a problem keeps the values that it was built "
                "with. For the new ones, use problem.replace(penalty=..., constraints=...).",
                DataWarning,
            )
        return bool(changed)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {k: v for k, v in vars(self).items() if isinstance(v, Snapshot)}

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Which rows side p keeps, and side q if there is one."""
        raise NotImplementedError

    @cached_property
    def program(self) -> Program:
        loss = self.divergence, self.trimming
        return Program(self.p, self.q, self.rules, self._R, self.spread, self.design.limit, *loss)

    def reordered(self, p: Indices, q: Indices) -> Self:
        """On these rows, in this order, and with scales that are measured on them."""
        other = self.take(p, q)
        return other.changed(spread=_scales(other)[1])

    def replace(self, **changes: Any) -> Self:
        """Return the same samples and fitted features, uncopied, under other parameters.

        Rows that `fit` set aside stay aside, and sample weights stay of the kind that it was told.

        Parameters
        ----------
        **changes
            Any of its shares, `t0`, `penalty`, `constraints`, `divergence`, `trimming` and sample weights.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.TrimmedProblem([0, 1, 2], [0, 1, 3], nu=0.9).replace(nu=0.5).nu
        0.5
        """
        weights = {name[-1]: changes.pop(name) for name in _WEIGHTS if name in changes}
        known = (*self.parameters, *_TERMS)
        if unknown := changes.keys() - known:
            raise TypeError(f"replace takes {', '.join(known)} and sample weights, not {min(unknown)}.")
        return (self._under_weights(weights) if weights else self).changed(**_with_checked_loss(changes))

    def _under_weights(self, weights: dict[str, Any]) -> Self:
        """All that follows from the sample weights: the counts, the groups' shares, the masses and the scales."""
        p, q = (
            weighted(given.rows, weights[name], given.counted, index, name) if name in weights else given
            for given, index, name in zip(self.given, self.design.indexes, "pq", strict=True)
        )
        other = self.changed(p=p, q=q).on_support(self.support.measured(p, q))
        for sample in other.pair:
            self.design.require_known_levels(sample)
        return other.changed(spread=_scales(other)[1])

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.design.names

    def moved_by(self, direction: Array) -> Indices:
        """The features that a direction moves by more than rounding."""
        sizes = np.abs(direction) * self.spread
        return np.flatnonzero(sizes > _INVOLVED * sizes.max())

    def read(self, X: Any, lenient: bool = False) -> tuple[Array, Array]:
        """New rows as encoded columns, and as features in the coordinates of `P` and `Q`."""
        encoded = self.design.encoded(X, lenient)
        return encoded, self.design.features(encoded) - self.origin

    def tilted(self, delta: Array) -> Tilt:
        """The ratio's log-normaliser, and the denominator's weights under it. Neither includes ω."""
        return self.divergence.tilt(self.Q.dot(delta), self.undecayed[1].masses)

    @property
    def has_the_papers_loss(self) -> bool:
        return (self.divergence, self.trimming) == (KL(), Hinge())

    def objective(self, delta: ArrayLike) -> float:
        """The value that the problem maximises, at any δ. Constraints are not checked.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.TrimmedProblem([1, 2, 9], [0], nu=2 / 3).objective([1.0])  # (1 + 2)/3: the 9 is trimmed
        1.0
        """
        return self.program.at(as_vector(delta, self.P.shape[1], "delta")).value

    def at(self, delta: ArrayLike, weights: Any = None) -> Pieces:
        """The scores, the best weights, the tilted denominator, the gradient and the Hessian at any δ.

        Parameters
        ----------
        delta : array_like of shape (d,)
        weights : array_like, optional
            Weights to hold fixed in place of the best ones; with two sides, a pair.

        Returns
        -------
        Pieces

        Examples
        --------
        >>> import dre_cvx as dre
        >>> at = dre.TrimmedProblem([1, 2, 9], [-1, 0], nu=2 / 3).at([0.6931472])  # log 2
        >>> at.weights.round(3), at.u.round(3), at.gradient.round(3), at.hessian.round(3)
        (array([0.333, 0.333, 0.   ]), array([0.333, 0.667]), array([1.222]), array([[-0.148]]))
        """
        held = None if weights is None else self.program.feasible(weights)
        return Pieces(self.program, as_vector(delta, self.P.shape[1], "delta"), held)

    def _repr_latex_(self) -> str:
        return of_problem(self)

    def __repr__(self) -> str:
        stated = "".join(f"{name}={_short(getattr(self, name))}, " for name in self.parameters)
        penalty = self.penalty if self.penalty is None or isinstance(self.penalty, Tunable) else "custom"
        own = (each for each in (self.divergence, self.trimming) if each not in (KL(), Hinge()))
        loss = "".join(f", {each!r}" for each in own)
        return (
            f"{type(self).__name__}(numerator {len(self.P)}×{self.P.shape[1]}, "
            f"denominator {len(self.Q)}×{self.Q.shape[1]}, "
            f"{stated}penalty={penalty}{loss}{', constrained' if self.constraints else ''})"
        )


def _with_checked_loss(given: dict[str, Any]) -> dict[str, Any]:
    kinds: dict[str, Any] = {"divergence": Divergence, "trimming": Trimming}
    return given | {name: kind.checked(given[name]) for name, kind in kinds.items() if name in given}


def _scales(samples: Samples) -> tuple[Array, Array]:
    design, (origin, spread) = samples.design, origin_and_spread(samples.p, samples.q)
    if design.basis is not None and design.basis.width:  # a narrow kernel is nearly 0 on most rows
        spread[: len(design.basis.names)] = spread[: len(design.basis.names)].clip(_LEAST_KERNEL_SPREAD)
    return origin, spread


def _short(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_short, value))})"
    return "None" if value is None else f"{value:.4g}"
