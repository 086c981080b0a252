"""From a user's tables to the matrices P and Q, and back to names."""

from .design import MAX_FEATURE_BYTES, Design, fit_design, resolve_features, row_masses
from .encoding import IDENTIFIES
from .frames import MISSING
from .matrices import as_matrix, require_finite
from .support import LeftOut, Region, Support
