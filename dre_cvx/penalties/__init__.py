"""R(δ): the protocol, the built-in penalties, and users' cvxpy terms."""

from .convexity import integer_terms, require_continuous, require_values
from .custom import Custom, Hook, Rescaled, Sum, fixed_constraints, fixed_penalty, following, split
from .elastic_net import L1, L2, ElasticNet, Tunable
from .group_lasso import GroupL1
from .protocol import Penalty
from .separable import Separable
from .snapshot import Snapshot
