"""From a user's tables to the matrices P and Q, and back to names."""

from .design import MAX_FEATURE_BYTES, Design, Reading, fit_design, resolve_features
from .encoding import IDENTIFIES
from .frames import MISSING
from .matrices import as_matrix, require_finite
from .support import FAR_OUT, LeftOut, Region, Support
from .weights import WHICH_WEIGHTS, read_outcome, row_masses
