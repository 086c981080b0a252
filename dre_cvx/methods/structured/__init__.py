"""Newton's method for every problem, on NumPy and BLAS. See docs/structured-solver.md.

`newton` is the loop. `step` shrinks the problem at each δ to a small one, which `hinge_qp` solves: with `norms` under
a group lasso, and `wide` under a wide elastic net. `terms` solves it instead if there are users' cvxpy terms.
"""

from .newton import polish, structured
from .terms import far_variables, variables_at
