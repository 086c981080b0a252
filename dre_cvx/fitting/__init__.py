"""`fit` and its automatic choices."""

from .automatic import fit
from .choices import Request
from .overlap import on_shared_face
from .raking import Margins, margins
