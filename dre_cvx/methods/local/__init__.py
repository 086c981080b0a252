"""Small conic problems around one δ, which polish an answer and give the oracle its evidence."""

from .model import LocalModel, far_variables, variables_at
from .newton import polish
