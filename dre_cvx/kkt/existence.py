"""Whether a maximiser exists, and a checked direction of endless ascent where none does.

Far along v, the objective's slope is S(v) = (trimmed sum of Pv) − ν max_j q_j·v − Σ l1|v|. If S(v) > 0 the
problem is unbounded. If S(v) = 0 and Qv is not constant, every δ is beaten by δ + v.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils import Array
from ..problems import Problem
from .cuts import far_slope
from .pooled_lp import Block, weigh_rows
from .scores import Side, last_kept
from .statement import Statement, statement_of


@dataclass(frozen=True)
class Ray:
    direction: Array
    slope: float


def find_ray(problem: Problem, hints: Sequence[Array] = ()) -> Ray | None:
    """A checked ray of a problem that keeps a fixed share of its rows, if one can be found."""
    stated = statement_of(problem)
    sides = stated.sides
    if sides[0].nu is None or stated.unknown:
        return None  # under a fixed threshold, a ray proves nothing without a near-optimal δ
    if stated.custom is None:
        return settle_existence(stated, sides, hints)[1]
    limit, spread = np.where(stated.l2 > 0, np.inf, stated.l1), stated.spread
    for guess in _guesses(sides, hints, limit, spread) if hints else ():
        if ray := _checked(sides, guess, limit, spread):
            cost = far_slope(stated.custom, hints[0], ray.direction, spread)
            if ray.slope - cost > 1e-6 * ray.slope:
                return Ray(ray.direction, ray.slope - cost)
    return None


def settle_existence(stated: Statement, sides: list[Side], hints: Sequence[Array]) -> tuple[bool, Ray | None]:
    """Return (True, None) if a maximiser exists, (False, ray) if none does, and (False, None) if undecided.

    Under a fixed threshold the objective is at most 0, so any penalty stops a ray. The caller then passes only
    the sides that have a loss at a near-optimal δ: a ray of any one of them lowers that loss for ever.
    """
    hinged = any(side.nu is None for side in sides)
    limit = np.where((stated.l2 > 0) | (hinged & (stated.l1 > 0)), np.inf, stated.l1)
    if np.isinf(limit).all():
        return True, None
    exists = True
    for group in [[side] for side in sides] if hinged else [sides]:
        for guess in _guesses(group, hints, limit, stated.spread):
            if ray := _checked(group, guess, limit, stated.spread):
                return False, ray
        for side in group:
            inside, guess = _depth(group, side, limit, stated.spread)
            if not inside and (ray := _checked(group, guess, limit, stated.spread)):
                return False, ray
            exists &= inside
    return exists, None


def _guesses(sides: list[Side], hints: Sequence[Array], limit: Array, spread: Array) -> Iterator[Array]:
    """Single columns first, as they make the clearest message; then the hints, and their large entries."""
    means = [side.masses @ side.rows for side in sides]
    for sign in (1, -1):
        edges = [s.reference.max(axis=0) if sign * s.sign > 0 else s.reference.min(axis=0) for s in sides]
        at_most = sum(
            sign * s.sign * s.nominal_mass * (m - e) for s, m, e in zip(sides, means, edges, strict=True)
        )
        for j in np.flatnonzero(at_most - limit >= -1e-9 * spread):
            yield sign * (np.arange(len(limit)) == j).astype(float)
    for hint in hints:
        size = np.abs(hint * spread)
        yield np.where(size > 1e-3 * size.max(), hint, 0)
        yield hint


def _checked(sides: list[Side], direction: Array, limit: Array, spread: Array) -> Ray | None:
    free = np.isfinite(limit)
    v = np.where(free, direction, 0)
    if not (v.any() and np.isfinite(v).all()):
        return None
    v /= np.abs(v).max()
    v /= np.linalg.norm(v)
    slope, variation = -limit[free] @ np.abs(v[free]), 0.0
    for side in sides:
        reference = side.reference @ (side.sign * v)
        lead = side.rows @ (side.sign * v) - reference.max()
        variation = max(variation, np.ptp(reference))
        if side.nu is None:
            slope += min(lead.min(), 0)
        else:
            cut = last_kept(lead, side.masses, side.nu)
            slope += side.nu * cut + side.masses @ np.minimum(lead - cut, 0)
    rounding = 1e-11 * (np.abs(v) @ spread) * sides[0].nominal_mass
    if slope > rounding:
        return Ray(v, float(slope))
    return Ray(v, 0.0) if slope >= -rounding and variation > 1e5 * rounding else None


def _depth(sides: list[Side], probed: Side, limit: Array, spread: Array) -> tuple[bool, Array]:
    """Whether some dual point gives all of `probed`'s reference rows weight, and the LP's direction.

    Write those weights as u = η·b + u'. Measured from the mean under b, the first part adds nothing, so the
    LP minimises Σ u' = 1 − η. It is below 1 exactly when the kept rows' mean can lie strictly inside the hull.
    """
    blocks = []
    for side in sides:
        centre, mass = side.reference_masses @ side.reference, side.nominal_mass
        blocks.append(Block(side.rows, centre, side.sign, side.masses / mass, side.nu is not None, total=1.0))
        total, cost = (None, 1.0) if side is probed else (1.0, 0.0)
        blocks.append(Block(side.reference, centre, -side.sign, side.reference_masses, False, total, cost))
    zero = np.zeros(len(limit))
    found = weigh_rows(
        blocks, zero, limit / probed.nominal_mass, spread, spread, stretch_cost=1e5, good_enough=0.9
    )
    if found is None:
        return False, zero
    return found.value < 1 - 1e-9 and found.stretch < 1e-10, found.direction
