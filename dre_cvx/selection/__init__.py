"""`fit`, and its choices of groups, ν and λ: each a function from samples to a decision with its evidence."""

from .automatic import fit, own_fit, with_groups
from .choices import Request, choose, require_no_identifier
from .cross_validation import pilot, two_valued
from .margins import Margins, margins
from .regions import after_levels, far_groups, on_shared_columns, on_shared_rows
