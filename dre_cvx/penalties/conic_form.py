"""Any penalty as matrices and cones, which cvxpy compiles and does not solve."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Array
from .protocol import Penalty

MOST_VARIABLES = 5000  # the matrices are dense, and the oracle factors a square one


class Cone(NamedTuple):
    kind: str  # "zero", "nonneg", "soc", "psd", "exp" or "pow"
    rows: slice
    powers: tuple[float, ...] = ()

    @property
    def curved(self) -> bool:
        return self.kind not in ("zero", "nonneg")


@dataclass(frozen=True)
class ConicForm:
    """R(δ) is the least ½ xᵀPx + c·x + offset with b − Ax in the cones, over the x that begin with δ."""

    P: Array
    c: Array
    offset: float
    A: Array
    b: Array
    cones: list[Cone]

    def value(self, x: Array) -> float:
        """Without the offset, which could swamp it."""
        return float(x @ (self.P @ x) / 2 + self.c @ x)

    def slope(self, x: Array, y: Array) -> Array:
        """The Lagrangian's gradient: a subgradient of R in δ, and 0 in the other variables if y is optimal."""
        return self.P @ x + self.c + self.A.T @ y


@dataclass(frozen=True)
class Witness:
    """A solver's evidence about δ, none of which the oracle takes on trust."""

    delta: Array  # a point as near the maximiser as the solver can get
    weights: list[Array]
    x: Array  # the conic form's variables there; just `delta` if there is no conic form
    y: Array  # its multipliers


def conic_form(penalty: Penalty, width: int) -> ConicForm | None:
    """None if it has more than `MOST_VARIABLES`."""
    import cvxpy as cp

    delta = cp.Variable(width, name="delta")
    model = cp.Problem(
        cp.Minimize(penalty.expression(delta) + 0 * cp.sum(delta)), penalty.restrictions(delta)
    )
    data, _, inverses = model.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    size = len(data["c"])
    if size > MOST_VARIABLES:
        return None
    first = data["param_prob"].var_id_to_col[delta.id]
    order = np.r_[first : first + width, :first, first + width : size]
    P = sparse.csr_array(data.get("P", (size, size))).toarray()[np.ix_(order, order)]
    offset = float(inverses[-1][cp.settings.OFFSET])
    return ConicForm(
        P, data["c"][order], offset, data["A"].toarray()[:, order], data["b"], cones_of(data["dims"])
    )


def cones_of(dims: Any) -> list[Cone]:
    """The cones of the data that cvxpy compiles for Clarabel, in the order of their rows."""
    shapes: list[tuple[str, int, tuple[float, ...]]] = [("zero", dims.zero, ()), ("nonneg", dims.nonneg, ())]
    shapes += [("soc", n, ()) for n in dims.soc] + [("psd", n * (n + 1) // 2, ()) for n in dims.psd]
    shapes += [("exp", 3, ())] * dims.exp + [("pow", 3, (power, 1 - power)) for power in dims.p3d]
    shapes += [("pow", len(powers) + 1, tuple(powers)) for powers in getattr(dims, "pnd", ())]
    ends = np.cumsum([length for _, length, _ in shapes])
    return [
        Cone(kind, slice(end - n, end), powers)
        for (kind, n, powers), end in zip(shapes, ends, strict=True)
        if n
    ]
