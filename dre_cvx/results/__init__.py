"""What comes back: immutable results, and the words that explain them."""

from .curves import MISFIT_LIMIT, CVCurve, NuCurve
from .diagnostics import FitSummary, concerns, denominator_weights
from .explanations import no_maximiser
from .path import SYMBOLS, Path
from .solution import Solution, report
