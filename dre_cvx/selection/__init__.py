"""Choosing ν by goodness of fit, and λ and the features by cross-validation."""
