"""Plots of fits, of choices, and the paper's figures. Each function takes ``ax=`` and returns it."""

from .by_feature import balance, coefficients, edges, set_aside
from .choices import breakdown, cv_curve, grid, influence, nu_curve, path
from .fits import ratio, scores
from .geometry import bounds, surface
from .paper import delta_against_b, figure_4, figure_5, figure_6, figure_7, markov_change, markov_roc

__all__ = [
    "ratio",
    "scores",
    "balance",
    "set_aside",
    "coefficients",
    "edges",
    "bounds",
    "surface",
    "nu_curve",
    "cv_curve",
    "path",
    "grid",
    "influence",
    "breakdown",
    "figure_4",
    "figure_5",
    "figure_6",
    "figure_7",
    "delta_against_b",
    "markov_change",
    "markov_roc",
]
