"""The proof that there is no maximiser: a direction along which every δ is beaten.

Far along v, the objective's slope is S(v) = (trimmed sum of the leads p_i·v − max_j q_j·v) − R's far slope. If
S(v) > 0 the problem is unbounded. If S(v) = 0 and Qv is not constant, every δ is beaten by δ + v. Each lead is
judged against its own rounding, so neither a small weight nor a large unit can tip the verdict.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .._utils import Array
from ..penalties import ConicForm
from ..storage import Stored
from .cones import contains
from .scores import EPSILON, Side, last_kept
from .statement import Statement

_LEVEL = 1e-13  # of its terms: a lead that is made of several columns, and cancels to this, is 0


@dataclass(frozen=True)
class Ray(Stored):
    direction: Array
    slope: float


def checked_ray(stated: Statement, sides: list[Side], z: Array) -> Ray | None:
    """The ray along z, if it is one. z is a direction for δ, and then for the conic form's own variables.

    Under a fixed threshold it shows only that no loss rises and some fall, unless they are all 0 already.
    """
    v = z[: len(stated.spread)]
    if not (v.any() and np.isfinite(z).all()) or stated.l2[v != 0].any() or not _is_allowed(stated.custom, z):
        return None
    prices = np.concatenate([stated.lasso_slope(v), [] if stated.custom is None else stated.custom.c])
    moves = np.concatenate([v, [] if stated.custom is None else z])
    terms, doubts, varies = [-prices * moves], [EPSILON * np.abs(prices * moves)], False
    level = not (prices.astype(bool) & moves.astype(bool)).any()  # every term is 0, and not by underflow
    for side in sides:
        (lead, doubt), (behind, _) = leads(side, v)
        varies |= bool((behind < 0).any())
        if side.nu is None and lead.min() < 0:
            return None
        if side.nu is not None:
            weights = _lowest(lead, side.masses, side.nu)
            level &= not lead[weights > 0].any()
            terms.append(weights[weights > 0] * lead[weights > 0])
            doubts.append(weights[weights > 0] * doubt[weights > 0])
    slope, sizes = math.fsum(np.concatenate(terms)), np.abs(np.concatenate(terms)).sum()
    rounding = np.concatenate(doubts).sum() + 10 * _LEVEL * sizes
    unit = np.hypot.reduce(v)
    if slope > rounding:
        return Ray(v / unit, float(slope / unit))
    rational = all(np.count_nonzero(v[block]) < 2 for block in stated.blocks)
    if not level and not (rational and slope >= -rounding and _exact_slope(sides, v, prices, moves) >= 0):
        return None
    return Ray(v / unit, 0.0) if varies else None


def leads(side: Side, v: Array) -> list[tuple[Array, Array]]:
    """For the rows, then the reference rows: how far each is past the foremost reference row, and the rounding."""
    used = np.flatnonzero(v)
    v, rows, reference = side.sign * v[used], side.rows[:, used], side.reference.rows[:, used]
    front = reference[(reference @ v).argmax()]
    front = reference[((reference - front) @ v).argmax()]  # differences keep digits that an offset hides
    found = []
    for offsets in (rows - front, reference - front):
        lead, sizes = offsets @ v, np.abs(offsets) @ np.abs(v)
        level = _LEVEL * (sizes + (len(used) > 1) * np.abs(front * v) @ np.ones(len(used)) * (sizes > 0))
        found.append((np.where(np.abs(lead) <= level, 0, lead), np.where(np.abs(lead) <= level, 0, level)))
    return found


def _is_allowed(form: ConicForm | None, z: Array) -> bool:
    """Whether the custom terms stay feasible along z, and grow no faster than c·z."""
    if form is None:
        return True
    if (np.abs(form.P @ z) > _LEVEL * (abs(form.P) @ np.abs(z))).any():
        return False
    slack, rounding = -(form.A @ z), _LEVEL * (abs(form.A) @ np.abs(z))
    return all(contains(cone, slack[cone.rows], rounding[cone.rows]) for cone in form.cones)


def _lowest(lead: Array, masses: Array, nu: float) -> Array:
    """The weights of the share ν with the lowest leads."""
    cut = last_kept(lead, masses, nu)
    weights, tied = masses * (lead < cut), lead == cut
    weights[tied] = masses[tied] * (
        1 if nu == 1 else np.clip((nu - weights.sum()) / masses[tied].sum(), 0, 1)
    )
    return weights


def _exact_slope(sides: list[Side], v: Array, prices: Array, moves: Array) -> Fraction:
    """S(v) in rational arithmetic, for when its terms cancel. ν is read as the short fraction that it stands for."""
    exact = np.vectorize(Fraction, otypes=[object])
    slope, used = -exact(prices) @ exact(moves), np.flatnonzero(v)
    for side in (side for side in sides if side.nu is not None):
        direction = exact(side.sign * v[used])
        front = max(exact(np.unique(side.reference.rows[:, used], axis=0)) @ direction)
        rows, counts = np.unique(
            np.column_stack([side.masses, side.rows[:, used]]), axis=0, return_counts=True
        )
        masses = exact(rows[:, 0]) * counts.astype(object)
        short = Fraction(side.nominal_mass).limit_denominator(10**6)
        left = short if float(short) == side.nu else Fraction(side.nominal_mass)
        for lead, mass in sorted(
            zip(exact(rows[:, 1:]) @ direction - front, masses / masses.sum(), strict=True)
        ):
            slope += min(mass, left) * lead
            left -= min(mass, left)
    return slope
