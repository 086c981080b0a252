"""The exercises' checks. Keep this folder beside the lessons; reading it gives the answers away."""

from . import convexity, practice, statistics  # noqa: F401 - they register their exercises
from .marking import check

__all__ = ["check"]
