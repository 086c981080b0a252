"""What comes back: immutable results, and the words that explain them."""

from .curves import MISFIT_LIMIT, RIDGE_ADDED, CVCurve, NuCurve
from .diagnostics import FitSummary, concerns
from .explanations import no_maximiser, separating_column
from .model_solution import ModelSolution
from .path import SYMBOLS, Grid, Path
from .set_aside import far_rows_differ, left_out_notes
from .solution import Solution, report
