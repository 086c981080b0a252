"""From a user's tables to `Samples`, and back to names."""

from .beside import WHICH_WEIGHTS, as_names, read_beside, read_outcome, require_found, set_apart, weighted
from .columns import on_identifiers
from .derived import CROSS, Derivation, Derived
from .design import Design
from .encoding import Encoder, Layout
from .frames import ROLES, Column, as_frame, as_matrix, index_of, is_series, require_finite, select, series_of
from .levels import MISSING, label_of, plain, spellings
from .reading import MAX_FEATURE_BYTES, Reading, decayed, expanded, read_samples, resolve_features
from .samples import LeftOut, Reason, Region, Samples, Support, along, log_share_ratios
