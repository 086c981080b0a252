"""The numbers of a solution. `Solution` documents them, and adds the words."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from .._utils import Array, Mask
from ..kkt import Certificate
from ..methods import Attempt, History
from ..problems import Problem
from ..tables import Support
from .decisions import UNDECIDED, Decisions
from .groups import Groups, groups_of, supported
from .ratio import Ratio

_NO_WEIGHT = 1e-3  # of a row's mass


@dataclass(frozen=True, repr=False, eq=False)
class Answer(Ratio):
    problem: Problem
    delta: Array
    certificate: Certificate
    method: str
    solver: str | None
    history: History
    attempts: tuple[Attempt, ...]
    decisions: Decisions = UNDECIDED

    nu_curve = property(attrgetter("decisions.nu_curve"))
    cv_curve = property(attrgetter("decisions.cv_curve"))
    design = property(attrgetter("problem.design"))
    divergence = property(attrgetter("problem.divergence"))
    unmatched = property(attrgetter("support.unmatched"))
    weights = property(attrgetter("certificate.weights"))
    threshold = property(attrgetter("certificate.threshold"))
    objective = property(attrgetter("certificate.objective"))

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.decisions.support or self.problem.support

    @cached_property
    def pieces(self) -> tuple[Any, ...]:  # type: ignore[override]
        return tuple(fit and (fit.delta, fit.problem.origin, fit.intercept) for fit in self.fits)

    @property
    def fits(self) -> list[Any]:
        """Itself for the bulk, and then each group's own solution or None."""
        return [self, *(self.decisions.fits or [None] * len(self.support.left_out))]

    @property
    def groups(self) -> Groups:
        return groups_of(self.problem, self.support, self.fits)

    @property
    def kept(self) -> float:
        a, given = self.problem.a, self.problem.given[0]
        shares = np.divide(self.weights, a, out=np.zeros(len(a)), where=a > 0)
        return float(np.average(shares, weights=given.masses if self.support.given else given.weights))

    @cached_property
    def log_normaliser(self) -> float:
        decayed = self.problem.support.decay is not None
        return self.problem.tilted(self.delta).log_normaliser if decayed else self.certificate.log_normaliser

    @property
    def intercept(self) -> float:
        return -self.log_normaliser if self.certificate.intercept is None else self.certificate.intercept

    @property
    def trimmed(self) -> Mask:
        return (self.certificate.places == 1) | self.problem.support.mask(0, len(self.weights))

    @property
    def trimmed_index(self) -> Any:
        return _labels(self.trimmed, self.problem.design.indexes[0])

    @property
    def weights_q(self) -> Array:
        return self.problem.b if self.certificate.weights_q is None else self.certificate.weights_q

    @property
    def threshold_q(self) -> float | None:
        if self.certificate.threshold_q is None and len(self.problem.rules) == 2:  # stored by release 0.1.0
            scores = self.problem.program.at(self.delta).sides[1]
            return scores.threshold - scores.log_normaliser
        return self.certificate.threshold_q

    @property
    def trimmed_q(self) -> Mask:
        if self.certificate.places_q is None:  # no side q, or stored by release 0.1.0
            aside = self.problem.support.mask(1, len(self.weights_q))
            return aside | (self.weights_q < _NO_WEIGHT * self.problem.b)
        return self.certificate.places_q == 1

    @property
    def trimmed_index_q(self) -> Any:
        return _labels(self.trimmed_q, self.problem.design.indexes[1])

    @property
    def coefficients(self) -> dict[str, float]:
        return dict(zip(self.problem.feature_names, self.delta.tolist(), strict=True))

    @property
    def edges(self) -> Array:
        basis = self.problem.design.basis
        if basis is None or basis.nodes is None:
            raise AttributeError("edges needs features='pairwise' or features='quadratic'.")
        i, j = np.triu_indices(len(basis.nodes))
        matrix = np.zeros((len(basis.nodes),) * 2)
        matrix[i, j] = matrix[j, i] = self.delta[: len(basis.names)][-len(i) :]
        return matrix

    def supported(self, X: Any) -> Mask:
        """Whether each row of `X` lies where both tables had data. Elsewhere its ratio is an extrapolation.

        The row has to be in a matched region, with every feature and its score within both samples' range there. A
        range of n rows is widened by 1/log₂(2n) of its length. A level or a missing value that a sample lacked is
        outside it.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).supported([0.5, 30])
        array([ True, False])
        """
        within = supported(self.problem, self.support, self.delta, *self.problem.read(X, lenient=True))
        return within & (self.log_ratio(X, "nan") < np.inf)


def _labels(rows: Mask, index: Any) -> Any:
    return np.flatnonzero(rows) if index is None else index[rows]
