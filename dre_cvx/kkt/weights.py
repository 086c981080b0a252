"""Find weights. Given δ alone, (20) fixes all but those of the rows on the threshold.

The oracle has one linear programme: weight some rows so that their sum lands in a box. It is never built over all the
rows. They are gathered in pools that share a weight, and a pool is split while the LP's prices disagree about its
members; columns join as they are violated. When neither happens, the answer is the full LP's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Array, Indices, Mask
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
    """With a narrow notion of a tie and then a wide one, by least squares and then by the linear programme."""
    searched, box = -1, at.penalty
    for band, spread in [(NARROW_TIE, None), (WIDE_TIE, at.stated.spread)]:
        ties = find_ties(at.points, band * at.tol, spread)
        if (count := sum(map(len, ties.tied))) == searched:
            return
        searched, offset = count, ties.gradient - box.centre
        yield even_weights(ties, box.centre, np.flatnonzero(box.halfwidth == 0), at.scale)
        if count and (
            found := weigh_rows(ties.sets, offset, box.halfwidth, at.scale, at.scale, good_enough=1e-12)
        ):
            yield list(map(Scored.with_exact_mass, at.points, ties.completed(found.weights)))


@dataclass(frozen=True)
class Ties:
    """Weights that satisfy (18)-(20), and the rows on which they may still move."""

    settled: list[Array]  # for each side, the weights off the threshold, with 0 on it
    tied: list[Indices]  # for each side, the rows on the threshold
    sets: list[Weighable]  # what those rows can add to the gradient
    gradient: Array  # of the settled weights

    def completed(self, tied_weights: list[Array]) -> list[Array]:
        weights = [settled.copy() for settled in self.settled]
        for w, tied, rows, found in zip(weights, self.tied, self.sets, tied_weights, strict=True):
            w[tied] = np.clip(found, 0, rows.masses)
        return weights


def find_ties(points: list[Scored], band: float, spread: Array | None = None) -> Ties:
    """Count rows within `band` of the threshold as tied.

    Given the columns' `spread`, the band widens for far rows, whose scores magnify any error in δ.
    """
    settled, ties, sets = [], [], []
    for point in points:
        side, bands = point.side, np.array(band)
        if spread is not None:
            sizes = [np.abs((side.rows[part] - point.mean) / spread).max(1) for part in chunks(side.rows)]
            bands = band * np.maximum(np.concatenate(sizes) / 10, 1)
        tied = np.flatnonzero((np.abs(point.margins) <= bands) & (side.nu != 1))
        weights, masses = side.masses * ((point.margins < -bands) | (side.nu == 1)), side.masses[tied]
        left = None if side.nu is None else float(np.clip(side.nu - weights.sum(), 0, masses.sum()))
        rows = side.rows if len(tied) == len(weights) else side.rows[tied]
        settled.append(weights)
        ties.append(tied)
        sets.append(Weighable(rows, point.mean, side.sign, masses, total=left))
    return Ties(settled, ties, sets, np.sum(list(map(Scored.gradient, points, settled)), axis=0))


def even_weights(ties: Ties, target: Array, columns: Indices, scale: Array) -> list[Array]:
    """The most even tie weights, by least squares, whose gradient is `target` in `columns`.

    This settles rows in general position, and gives equal rows equal weights. It ignores the bounds on the
    weights, so the caller has to check the result.
    """
    weights, slopes, wanted = [], [], (target - ties.gradient)[columns]
    for each in ties.sets:
        mass, rows = each.masses.sum(), each.sign * (each.rows[:, columns] - each.centre[columns])
        weights.append(each.masses * (0.5 if each.total is None or not mass else each.total / mass))
        wanted -= weights[-1] @ rows
        if each.total is not None and mass:
            rows = rows - rows[0]  # so that equal rows cancel exactly, and no rounding is taken for a slope
            rows -= each.masses @ rows / mass  # a change that keeps Σ w
        slopes.append(rows * np.sqrt(each.masses)[:, None] / scale[columns])
    system, right = np.vstack(slopes).T, wanted / scale[columns]
    if np.isfinite(system).all() and np.isfinite(right).all():
        changes = np.split(np.linalg.lstsq(system, right)[0], [len(weights[0])])
        weights = [
            w + np.sqrt(each.masses) * c for w, each, c in zip(weights, ties.sets, changes, strict=False)
        ]
    return ties.completed(weights)


class Weighing(NamedTuple):
    value: float
    stretch: float
    weights: list[Array]
    direction: Array  # the columns' prices: the way in which the sum presses against the box
    total_prices: Array  # of each set's Σ w


def weigh_rows(
    sets: list[Weighable],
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
    labels = [np.arange(n) * min(n, _FIRST_POOLS) // max(n, 1) for n in (len(each.rows) for each in sets)]
    columns = np.isfinite(halfwidth) & (np.isfinite(halfwidth).sum() <= _FIRST_COLUMNS)
    offset, halfwidth, stretch = offset / scale, halfwidth / scale, stretch / scale
    while True:
        masses, means = zip(*map(_pooled, sets, labels), strict=True)
        A = np.vstack(means).T / scale[:, None]
        if (found := _solve(sets, masses, A, offset, halfwidth, stretch, columns, stretch_cost, far)) is None:
            return None
        achieved, direction = offset + A @ np.concatenate(found.weights), found.direction / scale
        excess = np.where(columns, 0, np.abs(achieved) - halfwidth - found.stretch * stretch)
        if violated := np.count_nonzero(excess > _NEGLIGIBLE):
            columns[np.argsort(-excess)[: min(violated, max(_FIRST_COLUMNS, columns.sum()))]] = True
            continue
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
    sets: list[Weighable],
    masses: tuple[Array, ...],
    A: Array,
    offset: Array,
    halfwidth: Array,
    stretch: Array,
    columns: Mask,
    stretch_cost: float,
    far: float,
) -> Weighing | None:
    """The LP in some `columns`, with a variable for each pool and a last one for t."""
    from scipy.optimize import linprog

    A, give, counts = A[columns], stretch[columns, None], [len(mass) for mass in masses]
    if not (np.isfinite(A).all() and np.isfinite(offset).all()):
        return None
    owner = np.append(np.repeat(np.arange(len(sets)), counts), -1)
    unit = float(max(1, sum(counts)))  # brings the weights near 1, where the solver's tolerances apply
    fixed = [k for k, each in enumerate(sets) if each.total is not None]
    caps = [np.where(each.capped, unit * mass, np.inf) for each, mass in zip(sets, masses, strict=True)]
    stride = np.append(1 / np.maximum(np.abs(A).max(axis=0, initial=0) / far, 1), 1)
    result = linprog(
        stride * np.append(np.repeat([each.cost for each in sets], counts), stretch_cost),
        A_ub=stride * np.block([[A, -give], [-A, -give]]),
        b_ub=unit * np.concatenate([(halfwidth - offset)[columns], (halfwidth + offset)[columns]]),
        A_eq=stride * (owner == np.array(fixed)[:, None]),
        b_eq=unit * np.array([sets[k].total for k in fixed]),
        bounds=np.column_stack([np.zeros(len(owner)), np.concatenate([*caps, [np.inf]]) / stride]),
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False},
    )
    if not result.success:
        return None
    upper, lower = np.split(result.ineqlin.marginals, 2)
    direction, total_prices = np.zeros(len(columns)), np.zeros(len(sets))
    direction[columns], total_prices[fixed] = lower - upper, result.eqlin.marginals
    weights = np.split(np.maximum(stride * result.x, 0)[:-1] / unit, np.cumsum(counts)[:-1])
    return Weighing(result.fun / unit, result.x[-1] / unit, weights, direction, total_prices)
