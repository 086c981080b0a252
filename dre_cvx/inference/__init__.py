"""Uncertainty about a fit."""

from .coefficients import CoefficientTable, coefficient_table, standard_errors
from .derivatives import Sensitivity, sensitivity
from .estimates import Estimate
from .outcomes import balancing_weights, effect, reweighted_mean
from .resampling import Bootstrap, bootstrap
from .two_sample import TwoSampleTest, two_sample_test
