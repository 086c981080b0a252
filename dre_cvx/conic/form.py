"""A penalty or a model as matrices and cones, which cvxpy compiles and does not solve."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from scipy import sparse

from .._utils import Array, Mask
from .trees import cp, keep_apart

MOST_VARIABLES = 5000  # the matrices are dense, and the oracle factors a square one
_FAR = 1e8  # a slack, in a row whose entries are about 1


class Cone(NamedTuple):
    kind: str  # "zero", "nonneg", "soc", "psd", "exp" or "pow"
    rows: slice
    powers: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return int(self.rows.stop - self.rows.start)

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

    def rescaled(self, scale: Array | float) -> Self:
        """On scale·δ in place of δ."""
        if np.ndim(scale) == 0:
            return self
        units = np.pad(1 / np.asarray(scale), (0, len(self.c) - np.size(scale)), constant_values=1)
        return replace(self, P=self.P * units * units[:, None], c=self.c * units, A=self.A * units)

    def shared_in_cones(self, values: Array, summary: Callable[[Array], Any] = np.max) -> Array:
        """With one value for all the rows of each curved cone, as only a common factor keeps it a cone."""
        values = values.copy()
        for cone in self.cones:
            if cone.curved:
                values[cone.rows] = summary(values[cone.rows])
        return values

    def relaxed(self, limit: float = _FAR) -> tuple[Self, Mask]:
        """The sparse form with 0 ≤ 1 for each bound of `limit` or more, which would swamp a solver; and their rows."""
        b, far = self.b.copy(), np.zeros(len(self.b), dtype=bool)
        for kind, rows, _ in self.cones:
            if kind == "nonneg":
                far[rows] = b[rows] >= limit
                b[rows][far[rows]] = 1
            elif kind == "soc" and b[rows][0] - np.abs(b[rows][1:]).sum() >= limit:
                far[rows], b[rows], b[rows.start] = True, 0, 1
        if not far.any():
            return self, far
        return replace(self, A=sparse.csc_array(sparse.diags_array(1.0 * ~far) @ self.A), b=b), far

    @property
    def digest(self) -> int:
        """A checksum, to nine digits so that another machine's rounding leaves it the same."""
        fractions, exponents = np.frexp(np.r_[self.P.ravel(), self.c, self.offset, self.A.ravel(), self.b])
        cones = " ".join(f"{cone.kind} {cone.rows.stop} {np.round(cone.powers, 9)}" for cone in self.cones)
        return crc32(np.ldexp(fractions.round(9), exponents).tobytes() + cones.encode())


@dataclass(frozen=True)
class Witness:
    """A solver's evidence about δ, none of which the oracle takes on trust."""

    delta: Array  # a point as near the maximiser as the solver can get
    weights: list[Array]
    x: Array  # the conic form's variables there; just `delta` if there is no conic form
    y: Array  # its multipliers


def conic_form(penalty: Any, width: int) -> ConicForm | None:
    """Of a penalty's `expression` and `restrictions`; None if it has more than `MOST_VARIABLES`."""
    delta = cp.Variable(width, name="delta")
    objective = cp.Minimize(penalty.expression(delta) + 0 * cp.sum(delta))
    keep_apart(model := cp.Problem(objective, penalty.restrictions(delta)))
    data, _, inverses = model.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    form, size = sparse_form(data), len(data["c"])
    if size > MOST_VARIABLES:
        return None
    first = data["param_prob"].var_id_to_col[delta.id]
    order = np.r_[first : first + width, :first, first + width : size]
    P, A = form.P[order][:, order].toarray(), form.A[:, order].toarray()
    return ConicForm(P, form.c[order], float(inverses[-1][cp.settings.OFFSET]), A, form.b, form.cones)


def sparse_form(data: dict[str, Any]) -> Any:
    """The data that cvxpy compiles for Clarabel, without its infinite bounds."""
    P = sparse.csc_array(data.get("P", (len(data["c"]),) * 2))
    whole = ConicForm(P, data["c"], 0.0, sparse.csc_array(data["A"]), data["b"], _cones(data["dims"]))
    form = whole.relaxed(np.inf)[0]
    if not np.isfinite(form.b).all():
        raise ValueError(
            "A cvxpy term holds NaN, or inf other than as a bound that is always met. Remove it."
        )
    return form


def _cones(dims: Any) -> list[Cone]:
    """In the order of their rows."""
    shapes: list[tuple[str, int, tuple[float, ...]]] = [("zero", dims.zero, ()), ("nonneg", dims.nonneg, ())]
    shapes += [("soc", n, ()) for n in dims.soc] + [("psd", n * (n + 1) // 2, ()) for n in dims.psd]
    shapes += [("exp", 3, ())] * dims.exp + [("pow", 3, (power, 1 - power)) for power in dims.p3d]
    shapes += [("pow", len(powers) + 1, tuple(powers)) for powers in getattr(dims, "pnd", ())]
    cones, start = [], 0
    for kind, size, powers in shapes:
        cones.append(Cone(kind, slice(start, start + size), powers))
        start += size
    return [cone for cone in cones if cone.size]
