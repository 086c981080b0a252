"""The problems: each is a tuple of sides and a penalty."""

from .paper import SymmetricProblem, ThresholdProblem, TrimmedProblem
from .pieces import Pieces
from .problem import Problem
from .program import Point, Program
from .sides import Rule, Scores, Side, kept_weights, tilt, trimmed_sum
from .two_sided import TwoSidedProblem
