"""Checks, immutability, display, threads and statistics; nothing of density ratios."""

from .checks import (
    FEWER_FEATURES,
    Array,
    Indices,
    Mask,
    as_count,
    as_masses,
    as_number,
    as_vector,
    require_room,
    require_working_room,
)
from .display import Displayed, Table, counted, listing, quoted
from .frozen import Frozen
from .parallel import tuned_for, with_progress
from .sparse_rows import SparseRows, as_csr, is_matrix, joined, rows_of
from .statistics import (
    SD_PER_MAD,
    by_hash,
    inverse_root,
    quantile,
    reach,
    robust_scale,
    scatter,
    spaced_rows,
    squared_lengths,
)
