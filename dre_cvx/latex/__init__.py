"""Models and problems as mathematics. cvxpy has no LaTeX of its own, so `trees` walks its expressions."""

from .statements import definitions, name_constants, of_model, of_problem, penalty, rule_symbol
from .trees import INSIDE, label, mark_as_part, shown, tex, words
