"""From a user's tables to `Samples`, and back to names."""

from .design import Design
from .frames import MISSING, ROLES, as_matrix, require_finite
from .reading import (
    MAX_FEATURE_BYTES,
    WHICH_WEIGHTS,
    Reading,
    decayed,
    expanded,
    read_outcome,
    read_samples,
    resolve_features,
    weighted,
    without_weight_columns,
)
from .samples import LeftOut, Reason, Region, Samples, Support, log_share_ratios
