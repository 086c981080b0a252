"""`fit` as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from .._utils import Array, as_masses
from ..errors import DataWarning, UnboundedError, warn
from ..losses import Divergence, Trimming
from ..penalties import L2
from ..problems import TrimmedProblem
from ..results import Solution
from ..storage import Stored
from ..tables import as_frame, set_apart
from .automatic import fit


@dataclass(repr=False, eq=False)
class TrimmedDensityRatio(Stored, BaseEstimator):
    """The trimmed estimate of p(x)/q(x), for pipelines and grid searches.

    Both samples come stacked in `X`, so that the steps before this one treat them alike, and `y` marks the
    numerator. To correct covariate shift, mark the *target* rows: `predict` on the training rows then gives
    another estimator's ``sample_weight``. It also has `fit`, `score_samples` and `score`.

    Parameters
    ----------
    nu : float or "auto", default 1.0
    penalty : L1, L2, ElasticNet, callable or None, default "if_needed"
        By default it is as for `dre_cvx.fit`. But a pipeline needs an answer also where the samples do not overlap,
        so a problem with no maximiser then gets ``L2(1e-4)`` and a `DataWarning`.
    numerator : label, optional
        The value of `y` that marks the numerator. By default it is the greater of the two: 1, True, or the later
        in the alphabet, which gets a `DataWarning`.
    divergence, trimming, features, ignore, frequency_weights, missing, screen, partial_overlap, decay, seed, method
        As for `dre_cvx.fit`.

    Attributes
    ----------
    solution_ : Solution
        With the certificate, the summary and the trimmed rows, counted among the numerator's.
    coef_ : ndarray
        δ.
    nu_ : float
    classes_ : ndarray
        The denominator's label, then the numerator's.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> X, y = [[0], [1], [1], [1], [50], [0], [1]], [1, 1, 1, 1, 1, 0, 0]
    >>> dre.TrimmedDensityRatio(nu=0.8).fit(X, y).predict([[0], [1]]).round(6)
    array([0.5, 1.5])
    """

    nu: float | str = 1.0
    penalty: Any = "if_needed"
    _: KW_ONLY
    numerator: Any = None
    divergence: Divergence | None = None
    trimming: Trimming | None = None
    features: Any = None
    ignore: Any = None
    frequency_weights: bool | None = None
    missing: str = "indicate"
    screen: bool = True
    partial_overlap: bool = True
    decay: bool = False
    seed: int = 0
    method: str = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to stacked samples. One of the two labels in `y` marks the `numerator`."""
        try:
            self.solution_ = self._solution(X, y, sample_weight)
        except BaseException:  # neither a part of this fit nor an earlier one may answer for it
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
            raise
        self.coef_, self.nu_ = self.solution_.delta, self.solution_.problem.rules[0].nu
        return self

    def _solution(self, X: Any, y: Any, sample_weight: Any) -> Solution:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y, sample_weight = self._read(X, y, sample_weight, reset=True)
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise ValueError(f"Only binary classification is supported: y marks two samples, but is {kind}.")
        self.classes_ = self._ordered(np.unique(y))
        X_p, X_q, options = self._split(X, y, sample_weight)
        options |= {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options["penalty"] = "auto" if self.penalty == "if_needed" else self.penalty
        options.pop("numerator", None)
        try:
            solution = fit(X_p, X_q, **options)
        except UnboundedError as error:
            if self.penalty != "if_needed":
                raise
            warn(f"Fitting with penalty=dre.L2(1e-4), as without one: {error}", DataWarning)
            options["penalty"] = L2(1e-4)
            solution = fit(X_p, X_q, **options)
        return replace(solution, decisions=replace(solution.decisions, numerator=self.classes_.tolist()[-1]))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also a built-in penalty's or basis's, such as ``penalty__lam``."""
        params = super().get_params(deep)
        for name, value in list(params.items()) if deep else ():
            if is_dataclass(value) and not hasattr(value, "set_params"):
                params |= {f"{name}__{field.name}": getattr(value, field.name) for field in fields(value)}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of `get_params`. A built-in penalty or basis is immutable, so it is replaced."""
        super().set_params(**{key: params.pop(key) for key in list(params) if "__" not in key})
        for key in list(params):
            name, _, field = key.partition("__")
            if not hasattr(value := getattr(self, name, None), "set_params"):
                if value is None or key not in self.get_params():
                    example = "penalty=dre.L2(1) or features=dre.features.Splines()"
                    raise ValueError(f"{name}={value!r} has no parameter {field!r}. Start from {example}.")
                setattr(self, name, replace(value, **{field: params.pop(key)}))
        return super().set_params(**params)

    def _ordered(self, labels: np.ndarray) -> np.ndarray:
        """The denominator's label, then the numerator's."""
        names = labels.tolist()
        if self.numerator is None and isinstance(names[-1], str):
            warn(f"Taking y = {names[-1]!r} as the numerator; pass numerator= to choose.", DataWarning)
        if self.numerator is not None and self.numerator not in names:
            raise ValueError(f"numerator takes one of y's labels, {names}, not {self.numerator!r}.")
        return labels[::-1] if self.numerator == names[0] else labels

    def predict(self, X: Any) -> Array:
        """The ratio p(x)/q(x): the importance weight that makes a denominator row stand for the numerator."""
        check_is_fitted(self)
        return self.solution_.ratio(self._checked(X, reset=False))

    def score_samples(self, X: Any) -> Array:
        """The log-ratio."""
        check_is_fitted(self)
        return self.solution_.log_ratio(self._checked(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The trimmed objective on these rows, without the penalty; higher is better.

        It can compare penalties and features at one ν, which has to be low enough to trim the outliers of
        every fold. It cannot choose ν, because it rewards keeping outliers: use ``nu="auto"`` for that.
        """
        check_is_fitted(self)
        X_p, X_q, weights = self._split(*self._read(X, y, sample_weight, reset=False))
        problem, support, scores = self.solution_.problem, self.solution_.problem.support, []
        for X_own, w in zip((X_p, X_q), weights.values(), strict=True):
            encoded, rows = problem.read(X_own)
            # As in the fit, the bulk alone.
            in_fit = (support.places(encoded, rows) == 0) & ~np.isnan(rows[:, 0])
            w *= in_fit * (support.decay.weights(encoded) if support.decay else 1)
            scores.append(np.where(in_fit, rows @ self.coef_, 0))
        loss: dict[str, Any] = {"divergence": problem.divergence, "trimming": problem.trimming}
        return TrimmedProblem(scores[0], scores[1], self.nu_, **weights | loss).objective([1.0])

    def _checked(self, X: Any, reset: bool) -> Any:
        """Frames go on as they are, to be matched by name; anything else is checked as scikit-learn does."""
        if isinstance(X, Mapping) and not sparse.issparse(X) and (frame := as_frame(X, "X")) is not None:
            X = frame.to_native()
        if len(getattr(X, "shape", ())) == 2 and as_frame(X, "X") is not None:
            return validate_data(self, X, skip_check_array=True) if reset else X
        finite = self.missing == "raise" or "allow-nan"
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _read(self, X: Any, y: Any, weights: Any, reset: bool) -> tuple[Any, np.ndarray, Any]:
        X, weights, _ = set_apart(X, weights, [weights] if isinstance(weights, str) else [], "p")
        return self._checked(X, reset), column_or_1d(y, warn=True), weights

    def _split(self, X: Any, y: np.ndarray, sample_weight: Any) -> tuple[Any, Any, dict[str, Any]]:
        check_consistent_length(X, y)
        masses = as_masses(sample_weight, len(y), "sample_weight")
        p, q = np.flatnonzero(y == self.classes_[-1]), np.flatnonzero(y == self.classes_[0])
        if len(self.classes_) < 2 or len(p) + len(q) != len(y) or not (masses[p].any() and masses[q].any()):
            raise ValueError(
                "y must mark rows of both samples and no others, but has only one class of positive weight, or a "
                "new label. In cross-validation, pass cv=StratifiedKFold(shuffle=True)."
            )
        given = np.ones(len(y)) if sample_weight is None else np.array(sample_weight, dtype=float)
        weights = {"sample_weight_p": given[p], "sample_weight_q": given[q]}
        return _safe_indexing(X, p), _safe_indexing(X, q), weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags
