"""A whole cvxpy model as matrices and cones, with a name for each row and column, and attempts to solve it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils import Array, Mask
from .._utils.quiet import SIGNALS, raise_if_interrupted, unpack_quietly
from ..model import Model
from ..penalties import ConicForm, sparse_form
from .conic import Setup, setups
from .local.engine import run_clarabel
from .proposals import Options, Status

_SWEEPS = 8
_ECOS_STATUSES = {0: Status.OPTIMAL, 1: Status.INFEASIBLE, 2: Status.UNBOUNDED, 10: Status.INACCURATE}
_CLARABEL_STATUSES = {
    "Solved": Status.OPTIMAL,
    "PrimalInfeasible": Status.INFEASIBLE,
    "DualInfeasible": Status.UNBOUNDED,
}


class Compiled:
    """The model as `solver` takes it: for ECOS, cvxpy writes squares as cones.

    A multiple of a formulation is divided by its factor, so that tolerances mean what they did.
    """

    def __init__(self, model: Model, solver: str) -> None:
        options = {"use_quad_obj": False} if solver == "ECOS" else {}
        plain = cp.Problem(model.objective, model.constraints)
        data, self._chain, self._inverses = plain.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts=options
        )
        self.model, self._layout, self._factor = model, data["param_prob"], model.factor or 1
        form = sparse_form(data)
        self.form = replace(form, P=form.P / self._factor, c=form.c / self._factor)

    @cached_property
    def names(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's constraint and each column's variable. What cvxpy adds is named after the constraint it serves."""
        by_id = {constraint.id: name for name, constraint in self.model.constraint_dict.items()}
        blocks = self._layout.constraints
        names = np.array([by_id.get(block.id, "") for block in blocks], dtype=object)
        rows = np.repeat(names, [block.size for block in blocks])
        columns = np.full(len(self.form.c), "", dtype=object)
        for variable in self.model.variables():
            if (first := self._layout.var_id_to_col.get(variable.id)) is not None:
                columns[first : first + self._layout.id_to_var[variable.id].size] = variable.name()
        added = sparse.csr_array(self.form.A[:, columns == ""])
        ties = sparse.hstack([added, _membership(self.form)])
        graph = sparse.block_array([[None, ties], [ties.T, None]])
        count, parts = connected_components(graph, directed=False)
        owners = np.full(count, "(objective and attributes)", dtype=object)
        owners[parts[: len(rows)][rows != ""]] = rows[rows != ""]
        columns[columns == ""] = owners[parts[len(rows) : len(rows) + added.shape[1]]]
        return np.where(rows == "", owners[parts[: len(rows)]], rows), columns

    @property
    def moments(self) -> Mask:
        """The rows of a dual's constraints on the moments."""
        return np.char.startswith(self.names[0].astype(str), "moments")

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """Sizes of each row and variable that bring the entries' logarithms nearest to 0, which a few outliers
        cannot upset. A curved cone's rows share one."""
        entries, cones = sparse.coo_array(self.form.A), _membership(self.form).indices
        i, j, logs = cones[entries.row], entries.col, np.log(np.abs(entries.data))
        rows, columns = np.zeros(cones.max(initial=0) + 1), np.zeros(len(self.form.c))
        for _ in range(_SWEEPS):
            columns = _means(j, rows[i] - logs, len(columns))
            rows = _means(i, logs + columns[j], len(rows))
        middle = np.median(rows[cones]) if len(cones) else 0
        return np.exp(rows[cones] - middle), np.exp(columns - middle)

    def scaled(self, rows: Array, columns: Array) -> ConicForm:
        form, R, C = self.form, sparse.diags_array(1 / rows), sparse.diags_array(columns)
        return replace(form, P=C @ form.P @ C, c=form.c * columns, A=R @ form.A @ C, b=form.b / rows)

    def run(self, setup: Setup, scaled: bool) -> "Proposal | None":
        rows, columns = (size if scaled else np.ones(len(size)) for size in self.units)
        even = self.scaled(rows, columns)
        even, far = even.relaxed() if scaled else (even, np.False_)  # the check sees every bound
        if (found := _RUN[setup.solver](even, setup)) is None:
            return None
        status, x, y, seconds, iterations = found
        return Proposal(self, setup, scaled, status, x * columns, y / rows * ~far, seconds, iterations)

    def unpack(self, found: "Proposal", status: Status) -> None:
        """Put a point into the model's variables and multipliers."""
        said = next((word for word, known in _CLARABEL_STATUSES.items() if known is status), "AlmostSolved")
        raw = SimpleNamespace(x=found.x, status=said, solve_time=found.seconds, iterations=found.iterations)
        raw.z, raw.obj_val = self._factor * found.y, self._factor * self.form.value(found.x)
        unpack_quietly(self.model, raw, self._chain, self._inverses)


class Proposal(NamedTuple):
    compiled: Compiled
    setup: Setup
    scaled: bool
    status: Status
    x: Array
    y: Array
    seconds: float
    iterations: int


def proposals(model: Model, solver: str | None, options: Mapping[str, Any] | None) -> Iterator[Proposal]:
    """`solve`'s solvers and settings, Clarabel's first as they reach further; on scaled data, then as they are."""
    tries = sorted(setups(Options(solver, options)), key=lambda setup: setup.solver)
    if tries[0].solver not in _RUN:
        raise ValueError(
            f"solver takes CLARABEL or ECOS here; for another, call model.solve(solver={solver!r})."
        )
    compiled = cache(partial(Compiled, model))
    for scaled in (True, False):
        for setup in tries:
            if found := compiled(setup.solver).run(setup, scaled):
                yield found


def _clarabel(form: ConicForm, setup: Setup) -> tuple[Status, Array, Array, float, int] | None:
    settings = clarabel.DefaultSettings()
    for name, value in {"verbose": False, **setup.settings}.items():
        if not hasattr(settings, name):
            raise ValueError(f"solver_options holds a setting that CLARABEL rejects: {name}")
        setattr(settings, name, value)
    upper = replace(form, P=sparse.csc_array(sparse.triu(form.P)), A=sparse.csc_array(form.A))
    if (found := run_clarabel(upper, settings)) is None:
        return None
    status = _CLARABEL_STATUSES.get(str(found.status).removeprefix("Almost"), Status.FAILED)
    status = Status.INACCURATE if str(found.status) == "AlmostSolved" else status
    return status, np.array(found.x), np.array(found.z), found.solve_time, found.iterations


def _ecos(form: ConicForm, setup: Setup) -> tuple[Status, Array, Array, float, int] | None:
    import ecos

    sizes = {
        kind: [int(c.rows.stop - c.rows.start) for c in form.cones if c.kind == kind] for kind in _ECOS_CONES
    }
    if sum(map(sum, sizes.values())) < len(form.b):
        if setup.named:
            raise ValueError("solver ECOS lacks a cone that this model needs; try CLARABEL.")
        return None
    order, equal, first = np.arange(len(form.b)), sum(sizes["zero"]), len(form.b) - 3 * len(sizes["exp"])
    order[first:] = order[first:].reshape(-1, 3)[:, [0, 2, 1]].ravel()  # its order within an exponential cone
    A, b = sparse.csr_matrix(form.A)[order], form.b[order]
    dims = {"l": sum(sizes["nonneg"]), "q": sizes["soc"], "e": len(sizes["exp"])}
    equalities = (A[:equal].tocsc(), b[:equal]) if equal else ()
    settings = {"verbose": False, **setup.settings}
    try:
        with SIGNALS:
            found = ecos.solve(form.c, A[equal:].tocsc(), b[equal:], dims, *equalities, **settings)
    except TypeError as error:
        raise ValueError(f"solver_options holds a setting that ECOS rejects: {error}") from error
    raise_if_interrupted("ECOS", found)
    info, y = found["info"], np.append(found["y"], found["z"])[order]
    status = _ECOS_STATUSES.get(info["exitFlag"], Status.FAILED)
    return status, found["x"], y, info["timing"]["runtime"], info["iter"]


_RUN = {"CLARABEL": _clarabel, "ECOS": _ecos}
_ECOS_CONES = ("zero", "nonneg", "soc", "exp")


def _membership(form: ConicForm) -> Any:
    """A 1 in each row, in a column that the rows of a curved cone share."""
    rows = np.arange(len(form.b))
    for cone in form.cones:
        if cone.curved:
            rows[cone.rows] = cone.rows.start
    return sparse.eye_array(len(rows), format="csr")[rows]


def _means(labels: Any, values: Array, count: int) -> Array:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, minlength=count), 1)
