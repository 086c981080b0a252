"""Uncertainty about a fit."""

from .coefficients import CoefficientTable
from .resampling import Bootstrap  # pickles of format 0 look it up here
