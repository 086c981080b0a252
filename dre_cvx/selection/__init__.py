"""`fit`, and its choices of groups, ν and λ: each a function from samples to a decision with its evidence."""

from .automatic import after_levels, fit, with_groups
from .choices import Request, choose, require_no_identifier
from .cross_validation import pilot
from .far_rows import far_groups
from .overlap import on_shared_columns, on_shared_rows
from .raking import Margins, margins
