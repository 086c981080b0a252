"""All that touches a conic solver: cvxpy's trees, the matrices that they compile to, and the one back end."""

from .form import MOST_VARIABLES, Cone, ConicForm, Witness, conic_form, sparse_form
from .solvers import Outcome, Setup, Status, clarabel_to, setups, unpack
from .trees import cp, elementwise, forget_numbers, keep_apart, nodes_of
