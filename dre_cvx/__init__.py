"""Trimmed density ratio estimation, with a certificate for every answer.

The same arguments mean the same everywhere: `X_p` is the numerator and `X_q` the denominator, `nu` is the share kept,
and `lam` is λ. What is in no ``__all__``, and an attribute that no docstring names, is private.

>>> import dre_cvx as dre
>>> solution = dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8)  # numerator first
>>> solution.ratio([0, 1]).round(6), solution.certificate.ok
(array([0.5, 1.5]), True)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import features, losses
from .errors import (
    DataWarning,
    DREError,
    InfeasibleError,
    NotCertifiedError,
    NotCertifiedWarning,
    TooLargeError,
    UnboundedError,
)
from .inference.coefficients import CoefficientTable, coefficient_table, standard_errors
from .inference.derivatives import Sensitivity, sensitivity
from .inference.estimates import Estimate
from .inference.outcomes import balancing_weights, effect, reweighted_mean
from .inference.resampling import Bootstrap, bootstrap
from .inference.two_sample import TwoSampleTest, two_sample_test
from .kkt import Certificate
from .penalties import L1, L2, ElasticNet, GroupL1, Penalty
from .problems import SymmetricProblem, ThresholdProblem, TrimmedProblem, TwoSidedProblem
from .results import Decisions, Grid, Group, ModelSolution, Path, Ratio, Solution, load_ratio
from .selection import Margins, fit, margins
from .solving import certify, grid, lambda_max, path, solve

if TYPE_CHECKING:
    from . import claims, datasets, formulations, plots
    from .explorer import explore
    from .model import solve_model
    from .selection.estimator import TrimmedDensityRatio

__version__ = "0.3.0"

__all__ = [
    "fit",
    "solve",
    "solve_model",
    "path",
    "grid",
    "certify",
    "lambda_max",
    "sensitivity",
    "bootstrap",
    "standard_errors",
    "coefficient_table",
    "two_sample_test",
    "balancing_weights",
    "reweighted_mean",
    "effect",
    "margins",
    "load_ratio",
    "explore",
    "TrimmedProblem",
    "ThresholdProblem",
    "SymmetricProblem",
    "TwoSidedProblem",
    "TrimmedDensityRatio",
    "L1",
    "L2",
    "ElasticNet",
    "GroupL1",
    "Penalty",
    "Solution",
    "Ratio",
    "Certificate",
    "Decisions",
    "Group",
    "ModelSolution",
    "Path",
    "Grid",
    "Sensitivity",
    "Bootstrap",
    "CoefficientTable",
    "TwoSampleTest",
    "Estimate",
    "Margins",
    "DREError",
    "UnboundedError",
    "InfeasibleError",
    "NotCertifiedError",
    "TooLargeError",
    "NotCertifiedWarning",
    "DataWarning",
    "claims",
    "datasets",
    "plots",
    "features",
    "losses",
    "formulations",
]

# Loaded on first use, as they bring in cvxpy, matplotlib or scikit-learn.
_LAZY_MODULES = {"claims", "datasets", "formulations", "plots"}
_LAZY_NAMES = {"TrimmedDensityRatio": "selection.estimator", "explore": "explorer", "solve_model": "model"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f".{name}", __name__)
    if name in _LAZY_NAMES:
        return getattr(import_module(f".{_LAZY_NAMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
