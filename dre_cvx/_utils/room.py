"""Refusing work before its memory is taken."""

from ..errors import TooLargeError

_COPIES = 5  # of a matrix, while it is factorised
_BYTES_A_COLUMN = 400  # for its name, its scales and the solver's vectors
FEWER_FEATURES = "fewer features, or an L1 penalty that keeps few"


def require_room(rows: int, columns: int, limit: float, what: str) -> None:
    """For a matrix of features."""
    if (needed := max(8 * rows, _BYTES_A_COLUMN) * columns) > limit:
        raise TooLargeError(
            f"{what} would take {rows:,} rows × {columns:,} columns = {needed / 1e9:.3g} GB, over the "
            f"limit of {limit / 1e9:.3g} GB. Use fewer rows or columns, or raise max_feature_bytes."
        )


def require_working_room(rows: int, columns: int, limit: float, remedy: str = FEWER_FEATURES) -> None:
    """For a matrix that a solver makes several copies of."""
    if (needed := 8 * _COPIES * rows * columns) > limit:
        raise TooLargeError(
            f"This needs about {needed / 1e9:.3g} GB for matrices of {rows:,} × {columns:,}, over the limit of "
            f"{limit / 1e9:.3g} GB. Use {remedy}; or raise max_feature_bytes."
        )
