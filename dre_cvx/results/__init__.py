"""What comes back: immutable results, and the words that explain them."""

from .curves import CVCurve, NuCurve
from .decisions import UNDECIDED, Cause, Decisions, Outliers, Ridge
from .diagnostics import FitSummary, concerns
from .explanations import no_maximiser, separating_column, why_zero, zeroing_strength
from .groups import Group, percent
from .model_solution import ModelSolution
from .path import SYMBOLS, Grid, Path
from .reports import report
from .solution import Solution
from .words import on_identifiers, on_left_out, on_tables, unmatched
