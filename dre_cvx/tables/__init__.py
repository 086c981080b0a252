"""From a user's tables to the matrices P and Q, and back to names."""

from .design import Design
from .frames import MISSING
from .matrices import ROLES, as_matrix, require_finite
from .samples import MAX_FEATURE_BYTES, Reading, Samples, fit_design, read_samples, resolve_features
from .support import LeftOut, Reason, Region, Support, log_share_ratios
from .weights import WHICH_WEIGHTS, as_given, read_outcome, row_masses
