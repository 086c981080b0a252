"""What comes back: immutable results, and the words that explain them."""

from .answer import Answer
from .decisions import UNDECIDED, Cause, CVCurve, Decisions, NuCurve, Outliers, Ridge
from .explanations import no_maximiser, separating_column, why_zero
from .groups import Group
from .model_solution import ModelSolution
from .path import SYMBOLS, Grid, Path
from .ratio import Ratio, load_ratio
from .solution import Solution
from .summary import FitSummary, balance, report, reweighted
from .words import SAMPLES, concerns, on_left_out, on_tables, percent, unmatched
