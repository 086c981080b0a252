"""Plots. Each function takes ``ax=`` and returns it."""
