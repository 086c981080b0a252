"""The map from users' tables to the feature matrices P and Q."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .samples import Array, as_masses, as_matrix, require_finite


@dataclass(frozen=True)
class Design:
    """How a table becomes rows of features. It is fitted once, on both samples."""

    names: tuple[str, ...]

    def transform(self, X: Any) -> Array:
        """Return the features of new rows, as a new array."""
        matrix = as_matrix(X, "X")
        if matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} columns but the samples had {len(self.names)}. "
                "Pass one row for each point, as in [[x0, x1]]."
            )
        require_finite(matrix, "X", self.names)
        return matrix


def fit_design(
    X_p: Any, X_q: Any, features: Any, sample_weight_p: Any, sample_weight_q: Any
) -> tuple[Design, Array, Array, Array, Array]:
    """Check both samples. Return the design, new feature matrices P and Q, and masses a and b."""
    P, Q = as_matrix(X_p, "X_p"), as_matrix(X_q, "X_q")
    if P.shape[1] != Q.shape[1]:
        raise ValueError(f"X_p and X_q need the same columns, but have {P.shape[1]} and {Q.shape[1]}.")
    names = tuple(f"x{j}" for j in range(P.shape[1]))
    require_finite(P, "X_p", names)
    require_finite(Q, "X_q", names)
    a = as_masses(sample_weight_p, len(P), "sample_weight_p")
    b = as_masses(sample_weight_q, len(Q), "sample_weight_q")
    return Design(names), P, Q, a, b
