"""Uncertainty about a fit."""

from .resampling import Bootstrap, bootstrap
