"""The search for a ray. Nothing here is trusted: `rays` checks each guess."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from .._utils import Array
from ..objective import Sample
from .bound import Inequality
from .pooled_lp import Block, weigh_rows
from .position import position
from .rays import Ray, checked_ray, leads
from .scores import Side, score
from .statement import Statement

_NOISE = 1e-6  # of the largest: an entry of a guess, or a lead, that is meant to be 0
_MINOR = 1e-3  # of the largest entry of an iterate that is running away
_INFLATE = 1 + 1e-6  # takes an epigraph's variables strictly inside their cones
_DEPENDENT = 1e-9  # a singular value of the level rows, over the largest
_FARTHEST = 1e6  # spreads, for the rows of a linear programme


def find_ray(
    stated: Statement,
    hints: Sequence[Array],
    weights: list[Array] | None = None,
    complete: Callable[[Array], Array | None] = lambda v: None,
) -> Ray | None:
    """A checked ray, if one can be found.

    Under a fixed threshold, that takes a near-optimal hint and its `weights`. Custom terms take a solver to
    `complete` a direction with their own variables.
    """
    hinged = stated.sides[0].nu is None
    limit = np.where((stated.l2 > 0) | (hinged & (stated.l1 > 0)), np.inf, stated.l1)
    if stated.unknown or np.isinf(limit).all() or (hinged and weights is None):
        return None
    with np.errstate(all="ignore"):
        for guess in _guesses(stated, hints, limit):
            for z in _sharpened(stated, np.where(np.isfinite(limit), guess, 0), complete):
                ray = checked_ray(stated, stated.sides, z)
                if ray and (not hinged or _loss_must_fall(stated, z, hints[0], cast(list[Array], weights))):
                    return ray
    return None


def _guesses(stated: Statement, hints: Sequence[Array], limit: Array) -> Iterator[Array]:
    """Single columns first, as they make the clearest message; then the hints; then linear programmes."""
    sides, spread = stated.sides, stated.spread
    for sign in (1, -1):
        at_most = -limit
        for side in sides:  # the kept rows' mean lead is at most that of all the rows
            edge = (
                side.reference.rows.max(axis=0) if sign * side.sign > 0 else side.reference.rows.min(axis=0)
            )
            at_most = at_most + sign * side.sign * side.nominal_mass * (side.masses @ side.rows - edge)
        for k in np.flatnonzero(at_most >= -_NOISE * spread):
            yield sign * (np.arange(len(limit)) == k).astype(float)
    for hint in hints:
        size = np.abs(hint * spread)
        yield np.where(size > _MINOR * size.max(), hint, 0)
        yield hint
    for side in sides:
        yield _steepest([side] if side.nu is None else sides, side, limit, spread)


def _sharpened(stated: Statement, v: Array, complete: Callable[[Array], Array | None]) -> Iterator[Array]:
    """Versions of a guess that may pass an exact check."""
    if not (v.any() and np.isfinite(v).all()):
        return
    v = v / np.abs(v).max()
    if stated.custom is None:
        yield v
        yield _levelled(stated, v)
    elif (z := complete(v)) is not None:
        yield (z := _levelled(stated, z))
        yield np.concatenate([z[: len(v)], _INFLATE * z[len(v) :]])


def _levelled(stated: Statement, z: Array) -> Array:
    """The nearest direction along which every row that is almost level is exactly so."""
    v, own = np.split(z, [len(stated.spread)])
    own_scale = np.abs(v * stated.spread).max() / (np.abs(own).max(initial=0) or 1)
    scale = np.append(stated.spread, np.full(len(own), own_scale))
    scaled = z * scale / np.abs(z * scale).max()
    used = np.abs(scaled) > _NOISE
    blocks = [] if stated.custom is None else [stated.custom.P, stated.custom.A]
    for side in stated.sides:
        front = side.reference.rows[(side.reference.rows @ (side.sign * v)).argmax()]
        blocks += [np.pad(rows - front, [(0, 0), (0, len(own))]) for rows in (side.rows, side.reference.rows)]
    rows = np.vstack(blocks)[:, used] / scale[used]
    rows = rows[rows.any(axis=1)]
    rows /= np.abs(rows).max(axis=1, keepdims=True, initial=0)
    level = rows[np.abs(rows @ scaled[used]) <= _NOISE]
    for _ in range(2 * used.any()):  # the second projection removes the first one's rounding
        scaled[used] -= np.linalg.lstsq(level, level @ scaled[used], rcond=_DEPENDENT)[0]
    z = np.where(np.abs(scaled) > _NOISE, scaled, 0) / scale
    return z / np.abs(z[: len(v)]).max()


def _loss_must_fall(stated: Statement, z: Array, delta: Array, weights: list[Array]) -> bool:
    """Whether any maximiser would have a loss that the ray lowers, so that there is none.

    Without the reference rows that the ray leaves behind, every log-ratio is larger. That problem is bounded as
    any other is, and its bound holds for every δ that is as good as this one.
    """
    v, faces, improves = z[: len(delta)], [], []
    if stated.custom is not None:
        return False
    for side in stated.sides:
        level = leads(side, v)[1][0] == 0
        stays = level & (score(side, delta).log_ratios > np.log(_NOISE))
        face = replace(side, reference=Sample(side.reference.rows[stays], side.reference.masses[stays]))
        if not stays.any():
            return False
        faces.append(face)
        improves.append(not level.all())
    whole, part = (position(replace(stated, sides=sides), delta, 0.0) for sides in (stated.sides, faces))
    inequality = Inequality(stated, part.centred(), weights, quick=False)
    inequality.g += abs(part.value - whole.value) + whole.doubt
    if (bound := inequality.bound()) is None:
        return False
    for point in compress(part.points, improves):
        highest = point.margins + bound.score_errors(point.side.rows, point.mean)
        if (~bound.is_free(point.side.rows, point.mean) & (highest < -_NOISE)).any():
            return True
    return False


def _steepest(sides: list[Side], probed: Side, limit: Array, spread: Array) -> Array:
    """The direction in which the kept rows' mean is nearest to leaving the hull of `probed`'s reference rows.

    Write the reference weights as u = η·b + u'. Measured from the mean under b, the first part adds nothing, so
    the programme minimises Σ u' = 1 − η, and its prices are the direction.
    """
    blocks = []
    for side in sides:
        middle = np.median(side.reference.rows, axis=0)
        rows, reference = (_pulled_in(X - middle, spread) for X in (side.rows, side.reference.rows))
        even = np.full(len(reference), 1 / len(reference))  # only the rows' hull matters, not their masses
        centre = even @ reference
        blocks.append(
            Block(rows, centre, side.sign, side.masses / side.nominal_mass, side.nu is not None, total=1.0)
        )
        total, cost = (None, 1.0) if side is probed else (1.0, 0.0)
        blocks.append(Block(reference, centre, -side.sign, even, False, total, cost))
    zero = np.zeros(len(limit))
    found = weigh_rows(
        blocks, zero, limit / probed.nominal_mass, spread, spread, stretch_cost=1e5, good_enough=0.9
    )
    return zero if found is None else found.direction


def _pulled_in(rows: Array, spread: Array) -> Array:
    return np.clip(rows, -_FARTHEST * spread, _FARTHEST * spread)
