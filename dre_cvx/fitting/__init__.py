"""`fit` and its automatic choices."""

from .automatic import fit
