"""Checks, immutability, display, threads and quantiles; nothing of density ratios."""

from .checks import Array, Indices, Mask, as_count, as_masses, as_number, as_vector
from .display import Displayed, Table, listing
from .frozen import Frozen
from .progress import with_progress
from .quantiles import column_variances, quantile, reach, robust_scale, sampled_rows, spaced_rows
from .room import FEWER_FEATURES, require_room, require_working_room
from .sparse_rows import SparseRows, as_csr, is_matrix, is_worth_keeping_sparse, joined, rows_of
from .threads import blas_threads_for
