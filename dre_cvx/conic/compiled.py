"""A whole cvxpy model as matrices and cones, with a name and a unit for each row and column."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils import Array, Indices
from .form import ConicForm, sparse_form
from .solvers import Outcome, Setup, unpack

_SWEEPS = 8


class Compiled:
    """A model with a `constraint_dict`, as `solver` takes it: for ECOS, cvxpy writes squares as cones.

    Its objective is divided by its `factor`, and by its coefficients' sum if that is tiny, since tolerances assume a
    size of about 1.
    """

    def __init__(self, model: Any, factor: float, solver: str) -> None:
        plain, options = cp.Problem(model.objective, model.constraints), {"use_quad_obj": solver != "ECOS"}
        compiled = plain.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts=options)
        data, self._chain, self._inverses = compiled
        self.model, self._layout, form = model, data["param_prob"], sparse_form(data)
        self.factor = min(factor or 1, (np.abs(form.c).sum() + abs(form.P).sum()) or 1)
        self.form = replace(form, P=form.P / self.factor, c=form.c / self.factor)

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
        ties = sparse.hstack([added, sparse.eye_array(len(rows), format="csr")[self._cones]])
        graph = sparse.block_array([[None, ties], [ties.T, None]])
        count, parts = connected_components(graph, directed=False)
        owners = np.full(count, "(objective and attributes)", dtype=object)
        owners[parts[: len(rows)][rows != ""]] = rows[rows != ""]
        columns[columns == ""] = owners[parts[len(rows) : len(rows) + added.shape[1]]]
        return np.where(rows == "", owners[parts[: len(rows)]], rows), columns

    @property
    def _cones(self) -> Indices:
        """A number for each row, which those of a curved cone share."""
        return self.form.shared_in_cones(np.arange(len(self.form.b), dtype=float)).astype(int)

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """Sizes of each row and variable that bring the entries' logarithms nearest to 0, which a few outliers
        cannot upset. A curved cone's rows share one."""
        entries, cones = sparse.coo_array(self.form.A), self._cones
        i, j, logs = cones[entries.row], entries.col, np.log(np.abs(entries.data))
        rows, columns = np.zeros(cones.max(initial=0) + 1), np.zeros(len(self.form.c))
        for _ in range(_SWEEPS):
            columns = _means(j, rows[i] - logs, len(columns))
            rows = _means(i, logs + columns[j], len(rows))
        middle = np.median(rows[cones]) if len(cones) else 0
        return np.exp(rows[cones] - middle), np.exp(columns - middle)

    @cached_property
    def scaled(self) -> ConicForm:
        """The form in those units."""
        form, (rows, columns) = self.form, self.units
        R, C = sparse.diags_array(1 / rows), sparse.diags_array(columns)
        return replace(form, P=C @ form.P @ C, c=form.c * columns, A=R @ form.A @ C, b=form.b / rows)

    def solve(self, setup: Setup, scaled: bool) -> Outcome | None:
        if not scaled:
            return setup.solve(self.form)
        point, (rows, columns) = setup.solve(self.scaled), self.units
        return None if point is None else point._replace(x=point.x * columns, y=point.y / rows)

    def unpack(self, point: Outcome, is_solved: bool) -> None:
        """Put a point into the model's variables and multipliers."""
        raw = SimpleNamespace(x=point.x, solve_time=point.seconds, iterations=point.iterations)
        raw.z, raw.obj_val = self.factor * point.y, self.factor * self.form.value(point.x)
        raw.status = "Solved" if is_solved else "AlmostSolved"  # in Clarabel's words
        unpack(self.model, raw, self._chain, self._inverses)


def _means(labels: Any, values: Array, count: int) -> Array:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, minlength=count), 1)
