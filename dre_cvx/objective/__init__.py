"""The objective in NumPy: numbers only, with no table, label or sentence."""

from .pieces import Pieces
from .program import Point, Program, Rule, Scores, Side, kept_weights
from .sample import Pair, Sample, origin_and_spread
