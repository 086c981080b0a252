"""Models and problems as mathematics. cvxpy has no LaTeX of its own, so `trees` walks its expressions."""

from .statements import criterion, definitions, name_constants, penalty, statement
from .trees import INSIDE, PART, constraint, label, shown, symbol, tex, within, words
