"""Uncertainty about a fit."""

from .derivatives import Sensitivity, sensitivity
from .resampling import Bootstrap, bootstrap
