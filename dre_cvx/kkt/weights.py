"""Find weights. Given δ alone, (20) fixes all but those of the rows on the threshold.

The oracle has one linear program: weight some rows so that their sum lands in a box. It is never built over all the
rows. They are gathered in pools that share a weight, and a pool is split while the LP's prices disagree about its
members; columns join as they are violated. When neither happens, the answer is the full LP's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Array, Indices
from .arithmetic import SAME_MASS, Position, Scored, chunks

NARROW_TIE, WIDE_TIE = 1e-3, 10.0  # distances from the threshold, in units of the tolerance
_FIRST_POOLS = 400
_FIRST_COLUMNS = 60
_NEGLIGIBLE = 1e-10  # a violation or a price, beside the LP solver's tolerance


@dataclass(frozen=True)
class Weighable:
    """Rows whose weights w ≥ 0 add ``sign · Σ w_i (row_i − centre)`` to the sum."""

    rows: Array
    centre: Array
    sign: int
    masses: Array
    capped: bool = True  # whether w ≤ masses
    total: float | None = None  # Σ w, if it is fixed
    cost: float = 0.0  # of each unit of weight


def search_weights(at: Position) -> list[Array]:
    """The first weights that make δ stationary, or else those that come nearest."""
    best, least = None, np.inf
    for weights in _tries(at):
        feasible = max(map(Scored.lost_mass, at.points, weights)) <= SAME_MASS
        if feasible and (miss := at.stationarity(weights).max()) < least:
            best, least = weights, miss
        if least <= 0.1 * at.tol:
            break
    return best or weights


def _tries(at: Position) -> Iterator[list[Array]]:
    """With a narrow notion of a tie and then a wide one, by least squares and then by the linear program."""
    searched, box = -1, at.penalty
    for is_wide in (False, True):
        settled, tied, sets = zip(*(_ties(at, point, is_wide) for point in at.points), strict=True)
        if (count := sum(map(len, tied))) == searched:
            return
        searched, offset = count, at.gradient(list(settled)) - box.centre
        even = _even_weights(sets, -offset, np.flatnonzero(box.halfwidth == 0), at.scale)
        yield list(map(_completed, at.points, settled, tied, even))
        if count and (found := weigh_rows(sets, offset, box.halfwidth, at.scale, good_enough=1e-12)):
            weights = map(_completed, at.points, settled, tied, found.weights)
            yield list(map(Scored.with_exact_mass, at.points, weights))  # the LP's own tolerance is coarser


def _ties(at: Position, point: Scored, is_wide: bool) -> tuple[Array, Indices, Weighable]:
    """The weights off the threshold, with 0 on it; the rows on it; and what those can add to the gradient."""
    side, band = point.side, np.array(NARROW_TIE * at.tol)
    if is_wide:  # and wider for far rows, whose scores magnify any error in δ
        distances = (np.abs((side.rows[k] - point.mean) / at.stated.spread).max(1) for k in chunks(side.rows))
        band = WIDE_TIE * at.tol * np.maximum(np.concatenate(list(distances)) / 10, 1)
    tied = np.flatnonzero((np.abs(point.margins) <= band) & (side.nu != 1 and not side.trimming))
    settled, masses = side.masses * ((point.margins < -band) | (side.nu == 1)), side.masses[tied]
    settled = settled if point.smooth_weights is None else point.smooth_weights
    left = None if side.nu is None else float(np.clip(side.nu - settled.sum(), 0, masses.sum()))
    rows = side.rows if len(tied) == len(settled) else side.rows[tied]
    return settled, tied, Weighable(rows, point.mean, side.sign, masses, total=left)


def _completed(point: Scored, settled: Array, tied: Indices, tie_weights: Array) -> Array:
    weights = settled.copy()
    weights[tied] = np.clip(tie_weights, 0, point.side.masses[tied])
    return weights


def _even_weights(sets: Sequence[Weighable], target: Array, columns: Indices, scale: Array) -> list[Array]:
    """The most even weights, by least squares, whose sum is `target` in `columns`.

    This settles rows in general position, and gives equal rows equal weights. It ignores the bounds on the
    weights, so the caller has to check the result.
    """
    weights, slopes, wanted = [], [], target[columns]
    for each in sets:
        mass, rows = each.masses.sum(), each.sign * (each.rows[:, columns] - each.centre[columns])
        weights.append(each.masses * (0.5 if each.total is None or not mass else each.total / mass))
        wanted -= weights[-1] @ rows
        if each.total is not None and mass:
            rows = rows - rows[0]  # so that equal rows cancel exactly, and no rounding is taken for a slope
            rows -= each.masses @ rows / mass  # a change that keeps Σ w
        slopes.append(rows * np.sqrt(each.masses)[:, None] / scale[columns])
    system, right = np.vstack(slopes).T, wanted / scale[columns]
    if not (np.isfinite(system).all() and np.isfinite(right).all()):
        return weights
    changes = np.split(np.linalg.lstsq(system, right)[0], [len(weights[0])])
    return [w + np.sqrt(each.masses) * c for w, each, c in zip(weights, sets, changes, strict=False)]


class Weighing(NamedTuple):
    value: float
    t: float
    weights: list[Array]
    direction: Array  # the columns' prices: the way in which the sum presses against the box
    total_prices: Array  # of each set's Σ w


def weigh_rows(
    sets: Sequence[Weighable],
    offset: Array,
    halfwidth: Array,
    scale: Array,
    good_enough: float,
    t_cost: float = 1.0,
) -> Weighing | None:
    """Minimise ``t_cost·t + Σ cost·w`` subject to ``|offset + sum| ≤ halfwidth + t·scale``.

    An infinite `halfwidth` leaves a column free. The search stops early at a value of `good_enough`, and returns
    None if the LP solver fails.
    """
    labels = [np.arange(n) * min(n, _FIRST_POOLS) // max(n, 1) for n in (len(each.rows) for each in sets)]
    columns = np.isfinite(halfwidth) & (np.isfinite(halfwidth).sum() <= _FIRST_COLUMNS)
    offset, halfwidth = offset / scale, halfwidth / scale
    while True:
        masses, means = zip(*map(_pooled, sets, labels), strict=True)
        A = np.vstack(means).T / scale[:, None]
        if (found := _solve(sets, masses, A[columns], offset[columns], halfwidth[columns], t_cost)) is None:
            return None
        achieved = offset + A @ np.concatenate(found.weights)
        excess = np.where(columns, 0, np.abs(achieved) - halfwidth - found.t)
        if violated := np.count_nonzero(excess > _NEGLIGIBLE):
            columns[np.argsort(-excess)[: min(violated, max(_FIRST_COLUMNS, columns.sum()))]] = True
            continue
        direction = np.zeros(len(scale))
        direction[columns] = found.direction / scale[columns]
        finer = [_split(*each, direction) for each in zip(sets, labels, found.total_prices, strict=True)]
        if found.value <= good_enough or all(map(np.array_equal, finer, labels)):
            shares = map(np.divide, found.weights, masses)
            weights = [each.masses * share[k] for each, share, k in zip(sets, shares, labels, strict=True)]
            return found._replace(weights=weights, direction=direction)
        labels = finer


def _pooled(each: Weighable, labels: Indices) -> tuple[Array, Array]:
    """Each pool's mass and mean contribution."""
    n = len(labels)
    mass = np.bincount(labels, each.masses).astype(float)
    shares = sparse.csc_array((each.masses / mass[labels], labels, np.arange(n + 1)), shape=(len(mass), n))
    return mass, each.sign * (shares @ each.rows - each.centre)


def _split(each: Weighable, labels: Indices, total_price: float, direction: Array) -> Indices:
    """Separate the rows that the prices would give more weight from the rest of their pool."""
    reduced_cost = each.cost + each.sign * (each.rows @ direction - each.centre @ direction) - total_price
    keys = 2 * labels + (reduced_cost < -_NEGLIGIBLE)
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def _solve(
    sets: Sequence[Weighable],
    masses: Sequence[Array],
    A: Array,
    offset: Array,
    halfwidth: Array,
    t_cost: float,
) -> Weighing | None:
    """The LP with a variable for each pool, and a last one for t."""
    from scipy.optimize import linprog

    if not (np.isfinite(A).all() and np.isfinite(offset).all()):
        return None
    counts, ones = [len(mass) for mass in masses], np.ones((len(A), 1))
    owner = np.append(np.repeat(np.arange(len(sets)), counts), -1)
    unit = float(max(1, sum(counts)))  # brings the weights near 1, where the solver's tolerances apply
    fixed = [k for k, each in enumerate(sets) if each.total is not None]
    caps = [np.where(each.capped, unit * mass, np.inf) for each, mass in zip(sets, masses, strict=True)]
    result = linprog(
        np.append(np.repeat([each.cost for each in sets], counts), t_cost),
        A_ub=np.block([[A, -ones], [-A, -ones]]),
        b_ub=unit * np.concatenate([halfwidth - offset, halfwidth + offset]),
        A_eq=owner == np.array(fixed)[:, None],
        b_eq=unit * np.array([sets[k].total for k in fixed]),
        bounds=np.column_stack([np.zeros(len(owner)), np.concatenate([*caps, [np.inf]])]),
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False},
    )
    if not result.success:
        return None
    (upper, lower), total_prices = np.split(result.ineqlin.marginals, 2), np.zeros(len(sets))
    total_prices[fixed] = result.eqlin.marginals
    weights = np.split(np.maximum(result.x[:-1], 0) / unit, np.cumsum(counts)[:-1])
    return Weighing(result.fun / unit, result.x[-1] / unit, weights, lower - upper, total_prices)
