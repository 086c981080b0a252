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
from .parallel import blas_threads_for, monte_carlo, with_progress
from .sparse_rows import SparseRows, as_csr, is_matrix, is_worth_keeping_sparse, joined, rows_of
from .statistics import (
    SD_PER_MAD,
    inverse_root,
    quantile,
    reach,
    robust_scale,
    sampled_rows,
    scatter,
    spaced_rows,
    squared_lengths,
)
