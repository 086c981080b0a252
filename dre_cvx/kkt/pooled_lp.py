"""The oracle's one linear programme: weight some rows so that their sum lands in a box.

Tie weights, λ_max and the existence of a maximiser are all of this form. The LP is never built over all the
rows. Rows are pooled into groups that share a weight, and a group is split while the LP's prices disagree
about its members; columns join as they are violated. When neither happens, the answer is the full LP's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._utils import Array, Indices

_FEW_ROWS = 400
_FEW_COLUMNS = 60
_EPSILON = 1e-10


@dataclass(frozen=True)
class Block:
    """Weights w ≥ 0 that add ``sign · Σ w_i (row_i − centre)`` to the sum."""

    rows: Array
    centre: Array
    sign: int
    masses: Array
    capped: bool = True  # whether w ≤ masses
    total: float | None = None  # Σ w, if it is fixed
    cost: float = 0.0  # of each unit of weight


@dataclass(frozen=True)
class Weighing:
    value: float
    stretch: float
    weights: list[Array]
    direction: Array  # the columns' prices: the way in which the sum presses against the box


def weigh_rows(
    blocks: list[Block],
    offset: Array,
    halfwidth: Array,
    stretch: Array,
    scale: Array,
    *,
    stretch_cost: float = 1.0,
    good_enough: float = -np.inf,
    far: float = np.inf,
) -> Weighing | None:
    """Minimise ``stretch_cost·t + Σ cost·w`` subject to ``|offset + sum| ≤ halfwidth + t·stretch``.

    `scale` is each column's typical size. An infinite `halfwidth` leaves a column free. The search stops
    early at a value of `good_enough`, and returns None if the LP solver fails. That refuses extreme
    entries, so the weight of a row that is more than `far` scales out is measured in a smaller unit.
    """
    labels = [np.arange(len(b.rows)) * min(len(b.rows), _FEW_ROWS) // max(len(b.rows), 1) for b in blocks]
    bound = np.isfinite(halfwidth)
    columns = bound & (bound.sum() <= _FEW_COLUMNS)
    while True:
        pools = [_pool(block, label) for block, label in zip(blocks, labels, strict=True)]
        solved = _solve_pooled(blocks, pools, offset, halfwidth, stretch, scale, columns, stretch_cost, far)
        if solved is None:
            return None
        value, t, amounts, direction, total_prices = solved
        achieved = offset + sum(amount @ means for amount, (_, means) in zip(amounts, pools, strict=True))
        excess = np.where(columns, 0, (np.abs(achieved) - halfwidth - t * stretch) / scale)
        if (violated := np.count_nonzero(excess > _EPSILON)) > 0:
            columns[np.argsort(-excess)[: min(violated, max(_FEW_COLUMNS, columns.sum()))]] = True
            continue
        finer = [
            _split(b, g, direction, price) for b, g, price in zip(blocks, labels, total_prices, strict=True)
        ]
        if value <= good_enough or all(map(np.array_equal, finer, labels)):
            weights = [
                block.masses * (amount / mass)[label]
                for block, amount, (mass, _), label in zip(blocks, amounts, pools, labels, strict=True)
            ]
            return Weighing(value, t, weights, direction)
        labels = finer


def _pool(block: Block, labels: Indices) -> tuple[Array, Array]:
    """Each group's mass and mean contribution."""
    n = len(labels)
    mass = np.bincount(labels, block.masses).astype(float)
    shares = sparse.csc_array((block.masses / mass[labels], labels, np.arange(n + 1)), shape=(len(mass), n))
    return mass, block.sign * (shares @ block.rows - block.centre)


def _split(block: Block, labels: Indices, direction: Array, total_price: float) -> Indices:
    """Separate the rows that the prices would give more weight from the rest of their group."""
    reduced_cost = block.cost + block.sign * (block.rows @ direction - block.centre @ direction) - total_price
    keys = 2 * labels + (reduced_cost < -_EPSILON)
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def _solve_pooled(
    blocks: list[Block],
    pools: list[tuple[Array, Array]],
    offset: Array,
    halfwidth: Array,
    stretch: Array,
    scale: Array,
    columns: np.ndarray,
    stretch_cost: float,
    far: float,
) -> tuple[float, float, list[Array], Array, Array] | None:
    from scipy.optimize import linprog

    sizes = [len(mass) for mass, _ in pools]
    owner = np.append(np.repeat(np.arange(len(blocks)), sizes), -1)  # the last variable is t
    unit = float(max(1, sum(sizes)))  # brings the weights near 1, where the solver's tolerances apply
    A = np.vstack([means[:, columns] for _, means in pools]).T / scale[columns, None]
    limits = unit * np.concatenate([((halfwidth + s * offset) / scale)[columns] for s in (-1, 1)])
    if not (np.isfinite(A).all() and np.isfinite(limits).all() and np.isfinite(offset / scale).all()):
        return None
    give = (stretch / scale)[columns, None]
    fixed = [k for k, block in enumerate(blocks) if block.total is not None]
    caps = [np.where(b.capped, unit * mass, np.inf) for b, (mass, _) in zip(blocks, pools, strict=True)]
    stride = np.append(1 / np.maximum(np.abs(A).max(axis=0, initial=0) / far, 1), 1)
    result = linprog(
        stride * np.append(np.repeat([block.cost for block in blocks], sizes), stretch_cost),
        A_ub=stride * np.block([[A, -give], [-A, -give]]),
        b_ub=limits,
        A_eq=stride * (owner == np.array(fixed)[:, None]),
        b_eq=unit * np.array([blocks[k].total for k in fixed]),
        bounds=np.column_stack([np.zeros(len(owner)), np.concatenate([*caps, [np.inf]]) / stride]),
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False},
    )
    if not result.success:
        return None
    upper, lower = np.split(result.ineqlin.marginals, 2)
    direction, total_prices = np.zeros(len(scale)), np.zeros(len(blocks))
    direction[columns] = (lower - upper) / scale[columns]
    total_prices[fixed] = result.eqlin.marginals
    amounts = np.split(np.maximum(stride * result.x, 0)[:-1] / unit, np.cumsum(sizes)[:-1])
    return result.fun / unit, result.x[-1] / unit, amounts, direction, total_prices
