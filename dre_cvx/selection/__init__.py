"""`fit` and its automatic choices."""

from .automatic import fit
from .choices import require_no_identifier
from .cross_validation import pilot
from .far_rows import far_groups
from .overlap import on_shared_columns, on_shared_rows
from .raking import Margins, margins
