"""The problems as users state them: two tables, a rule for each side, and a penalty."""

from ..objective import Rule
from .paper import SymmetricProblem, ThresholdProblem, TrimmedProblem, TwoSidedProblem
from .problem import Problem
