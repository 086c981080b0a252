"""The proof that there is no maximiser: a direction along which every δ is beaten.

Far along v, the objective's slope is S(v) = (trimmed sum of the leads p_i·v − max_j q_j·v) − R's far slope. If
S(v) > 0 the problem is unbounded. If S(v) = 0 and Qv is not constant, every δ is beaten by δ + v. Each lead is
judged against its own rounding, so neither a small weight nor a large unit can tip the verdict.

Under bounds on the ratio, the largest mean that they allow takes the place of max_j. S(v) = 0 proves nothing if the
ratio can reach its limits, as χ²'s does; but under soft trimming it is enough that Pv is not constant.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress

import numpy as np

from .._utils import Array, Indices
from .._utils.sparse_rows import joined, least_squares
from ..conic import ConicForm
from ..errors import TooLargeError
from ..objective import Sample
from ..storage import Stored
from .arithmetic import Side, Statement, last_kept, position, score
from .bound import Inequality
from .cones import contains
from .losses import Exponential

_LEVEL = 1e-13  # of its terms: a lead that is made of several columns, and cancels to this, is 0
_FAINT = 1e-10  # of a direction's largest entry, in spreads: that tolerance could hide what it does
_NOISE = 1e-6  # of the largest: an entry of a guess, or a lead, that is meant to be 0
_MINOR = 1e-3  # of the largest entry of an iterate that is running away
_MOST_COLUMNS = 50  # that are tried singly, in each direction
_DEPENDENT = 1e-9  # a singular value of the level rows, over the largest


@dataclass(frozen=True)
class Ray(Stored):
    direction: Array
    slope: float


def checked_ray(stated: Statement, z: Array) -> Ray | None:
    """The ray along z, if it is one. z is a direction for δ, and then for the conic form's own variables.

    Under a fixed threshold it shows only that no loss rises and some fall, unless they are all 0 already.
    """
    v = z[: len(stated.spread)]
    if not (v.any() and np.isfinite(z).all()) or stated.l2[v != 0].any() or not _is_allowed(stated.custom, z):
        return None
    prices = np.concatenate([stated.lasso_slope(v), [] if stated.custom is None else stated.custom.c])
    moves = np.concatenate([v, [] if stated.custom is None else z])
    terms, doubt_of_leads, varies = [-prices * moves], 0.0, False
    level = not (prices.astype(bool) & moves.astype(bool)).any()  # every term is 0, and not by underflow
    for side in stated.sides:
        (lead, doubt), (behind, doubt_behind) = leads(side, v, stated.spread)
        is_soft = side.trimming is not None and side.trimming.is_strict
        # Beside a share, nobody asks whether a hinge has any loss left.
        if side.nu is not None or stated.sides[0].nu is None or is_soft:
            varies |= side.normaliser.is_strict and bool((behind < -doubt_behind).any())
        varies |= is_soft and bool((lead - doubt).max() > ((lead + doubt).min() if side.nu else 0))
        if side.nu is None and (lead < doubt).any():
            return None
        if side.nu is not None:
            weights = _lowest(lead, side.masses, side.nu)
            level &= not (lead[weights > 0].any() or doubt[weights > 0].any())
            terms.append(weights[weights > 0] * lead[weights > 0])
            doubt_of_leads += float(weights[weights > 0] @ doubt[weights > 0])
    slope, sizes = math.fsum(np.concatenate(terms)), np.abs(np.concatenate(terms)).sum()
    rounding = doubt_of_leads + 10 * _LEVEL * sizes
    unit = np.hypot.reduce(v)
    if slope > rounding:
        return Ray(v / unit, float(slope / unit))
    is_rational = all(np.count_nonzero(v[block]) < 2 for block in stated.blocks)
    if varies and not level and is_rational and slope >= -rounding:
        level = _exact_slope(stated.sides, v, prices, moves) >= 0
    return Ray(v / unit, 0.0) if level and varies else None


def leads(side: Side, v: Array, spread: Array) -> list[tuple[Array, Array]]:
    """For the rows, then the reference rows: how far each is past the foremost reference row, and the rounding."""
    used = np.flatnonzero(v)
    is_faint = (entries := np.abs(v * spread)[used]) < _FAINT * entries.max()
    v, rows, reference = side.sign * v[used], side.rows[:, used], side.reference.rows[:, used]
    u = side.normaliser.foremost(reference, side.reference.masses, v)
    front, found, is_mixed = u @ reference, [], side.normaliser.is_bounded
    front_size = u @ np.abs(reference) @ np.abs(v) if len(used) > 1 or is_mixed else 0  # else signs are exact
    row = front * (not is_mixed)  # a mean would fill in sparse rows
    for offsets in (rows - row, reference - row):
        lead, sizes = offsets @ v - (front - row) @ v, np.abs(offsets) @ np.abs(v)
        rounding = _LEVEL * (sizes + front_size)
        is_level = (np.abs(lead) <= rounding) & (np.abs(offsets) @ is_faint == 0) & (not is_mixed)
        found.append((np.where(is_level, 0, lead), np.where(is_level, 0, rounding)))
    (lead, doubt), (behind, doubt_behind) = found
    overtaken = 0 if is_mixed else (behind + doubt_behind).max()  # how far another row may really be in front
    return [(lead, doubt + overtaken), (behind, doubt_behind)]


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
    share = 1 if nu == 1 else np.clip((nu - weights.sum()) / masses[tied].sum(), 0, 1)
    weights[tied] = share * masses[tied]
    return weights


def _exact_slope(sides: list[Side], v: Array, prices: Array, moves: Array) -> Fraction:
    """S(v) in rational arithmetic, for when its terms cancel."""
    exact = np.vectorize(Fraction, otypes=[object])
    slope, used = -exact(prices) @ exact(moves), np.flatnonzero(v)
    for side in (side for side in sides if side.nu is not None):
        direction, curve = exact(side.sign * v[used]), side.normaliser
        masses, rows = _distinct(side.sample, used, exact)
        b, reference = _distinct(side.reference, used, exact)
        if curve.is_bounded:
            curve = replace(curve, low=_short(curve.low), high=_short(min(curve.high, 1e300)))
        lead = (rows - curve.foremost(reference, b, direction) @ reference) @ direction
        left = _short(side.nominal_mass)
        for value, mass in sorted(zip(lead, masses, strict=True)):
            slope += min(mass, left) * value
            left -= min(mass, left)
    return slope


def _distinct(sample: Sample, columns: Indices, exact: Callable[[Array], Array]) -> tuple[Array, Array]:
    distinct, counts = np.unique(np.c_[sample.masses, sample.rows[:, columns]], axis=0, return_counts=True)
    masses = exact(distinct[:, 0]) * counts.astype(object)
    return masses / masses.sum(), exact(distinct[:, 1:])


def _short(number: float) -> Fraction:
    """The short fraction that a share or a bound stands for."""
    short = Fraction(number).limit_denominator(10**6)
    return short if float(short) == number else Fraction(number)


def _loss_must_fall(stated: Statement, v: Array, delta: Array, weights: list[Array]) -> bool:
    """Whether any maximiser would have a loss that the ray lowers, so that there is none.

    Without the reference rows that the ray leaves behind, every log-ratio is larger. That problem is bounded as
    any other is, and its bound holds for every δ that is as good as this one.
    """
    faces, improves = [], []
    for side in stated.sides:
        level = leads(side, v, stated.spread)[1][0] == 0
        stays = level & (score(side, delta).points > np.log(_NOISE))
        if not stays.any():
            return False
        face = Sample(side.reference.rows[stays], side.reference.masses[stays])
        faces.append(replace(side, reference=face))
        improves.append(not level.all())
    whole, part = position(stated, delta, 0.0), position(replace(stated, sides=faces), delta, 0.0).centred()
    # Under the hinge any weights will do, and one that is only noise would hold nothing.
    firm = [
        w if side.trimming else w * (w > _NOISE * side.masses) for w, side in zip(weights, faces, strict=True)
    ]
    inequality = Inequality(part, firm, quick=False)
    inequality.g += abs(part.value - whole.value) + whole.doubt
    if (bound := inequality.bound()) is None:
        return False
    for point in compress(part.points, improves):
        highest = point.margins + bound.score_errors(point.side.rows, point.mean)
        if (~bound.is_free(point.side.rows, point.mean) & (highest < -_NOISE)).any():
            return True
    return False


def find_ray(
    stated: Statement,
    hints: Sequence[Array],
    weights: list[Array] | None = None,
    complete: Callable[[Array], Array | None] = lambda v: None,
) -> Ray | None:
    """A checked ray, if one can be found. Nothing in the search is trusted.

    Under a fixed threshold, that takes a near-optimal hint and its `weights`. Custom terms take a solver to
    `complete` a direction with their own variables.
    """
    hinged = stated.sides[0].nu is None
    barred = (stated.l2 > 0) | (hinged & (stated.l1 > 0))
    prices = np.where(barred, np.inf, stated.l1)  # of a step far along each column
    first = stated.sides[0]
    may_clear = hinged and not (first.trimming and first.trimming.is_strict)  # a finite δ may have no loss
    can_tell = weights and not stated.custom and isinstance(first.normaliser, Exponential)
    if stated.unknown or barred.all() or (may_clear and not can_tell):
        return None
    with np.errstate(all="ignore"), suppress(TooLargeError):  # a full row makes sparse differences dense
        for guess in _guesses(stated, hints, prices):
            for z in _sharpened(stated, np.where(barred, 0, guess), complete):
                ray = checked_ray(stated, z)
                if ray and (not may_clear or _loss_must_fall(stated, z, hints[0], weights or [])):
                    return ray
    return None


def _guesses(stated: Statement, hints: Sequence[Array], prices: Array) -> Iterator[Array]:
    """Single columns first, as they make the clearest message; then what the hints suggest."""
    up, down = (_far_slopes(stated, sign) - prices >= -_NOISE * stated.spread for sign in (1, -1))
    if stated.sides[0].nu is None:  # its proof needs a bound on what the ray leaves, so take them all
        yield 1.0 * up - down
    for sign, columns in ((1, up), (-1, down)):
        for k in sorted(np.flatnonzero(columns), key=(up & down).item)[:_MOST_COLUMNS]:  # constant ones last
            yield sign * np.eye(1, len(prices), int(k))[0]
    for hint in hints:
        size = np.abs(hint * stated.spread)
        yield np.where(size > _MINOR * size.max(), hint, 0)
        yield hint  # beside nearly collinear columns, its minor entries matter
        yield from np.outer([1, -1], _off_the_face(stated, hint))  # rows that are long gone give δ no sign


def _far_slopes(stated: Statement, sign: int) -> Array:
    """At most what the sides gain far along each column. The kept rows' mean lead is at most that of all the rows."""
    slopes = 0 * stated.spread
    for side in stated.sides:
        rows, reference = sign * side.sign * side.rows, sign * side.sign * side.reference.rows
        edge = side.reference.masses @ reference if side.normaliser.is_bounded else reference.max(axis=0)
        if side.nu:
            slopes += side.nu * (side.masses @ rows - edge)
        else:
            slopes[rows.min(axis=0) < edge] = -np.inf
    return slopes


def _off_the_face(stated: Statement, delta: Array) -> Array:
    """Near a supremum, the rows that still have weight lie on a face. This is the part of δ that does not move them."""
    used, parts = np.flatnonzero(delta), [np.zeros((0, np.count_nonzero(delta)))]
    for point in (score(side, delta) for side in stated.sides):
        side = point.side
        heavy = side.reference.rows[point.u > _NOISE * side.reference.masses]
        tied = side.rows[np.abs(point.margins) < _NOISE]
        parts += [(rows - rows[0])[:, used] for rows in (heavy, tied) if len(rows)]
    scaled = delta * stated.spread
    scaled[used] = _across(joined(parts, 0) / stated.spread[used], scaled[used], np.inf)
    return scaled / stated.spread


def _across(rows: Array, v: Array, nearly: float) -> Array:
    """The nearest direction to v that is level on the rows which v moves by at most `nearly` of their size."""
    sizes = np.abs(rows).max(axis=1) if len(v) else np.zeros(len(rows))
    level = np.abs(rows @ v) < nearly * sizes
    rows = rows[level] / sizes[level, None]
    for _ in range(2 * v.any()):  # the second projection removes the first one's rounding
        v = v - least_squares(rows, rows @ v, _DEPENDENT)
    return v


def _sharpened(stated: Statement, v: Array, complete: Callable[[Array], Array | None]) -> Iterator[Array]:
    """Versions of a guess that may pass an exact check."""
    if not (v.any() and np.isfinite(v).all()):
        return
    v = v / np.abs(v).max()
    if stated.custom is None:
        yield v
        yield _levelled(stated, v)
    elif (z := complete(v)) is not None:
        yield _levelled(stated, z)


def _levelled(stated: Statement, z: Array) -> Array:
    """The nearest direction along which every row that is almost level is exactly so."""
    v, own = np.split(z, [len(stated.spread)])
    own_scale = np.abs(v * stated.spread).max() / (np.abs(own).max(initial=0) or 1)
    scale = np.append(stated.spread, np.full(len(own), own_scale))
    scaled = z * scale / np.abs(z * scale).max()
    used = np.abs(scaled) > _NOISE
    parts = [np.zeros((0, len(z)))] if stated.custom is None else [stated.custom.P, stated.custom.A]
    parts, columns = [rows[:, used] for rows in parts], np.flatnonzero(used[: len(v)])
    for side in (side for side in stated.sides if not side.normaliser.is_bounded):  # else none is level
        reference, blank = side.reference.rows, used[len(v) :].sum()
        front = side.normaliser.foremost(reference, side.reference.masses, side.sign * v) @ reference
        for rows in (side.rows, reference):
            parts.append(joined([rows[:, columns] - front[columns], np.zeros((len(rows), blank))], 1))
    scaled[used] = _across(joined(parts, 0) / scale[used], scaled[used], _NOISE)
    z = np.where(np.abs(scaled) > _NOISE, scaled, 0) / scale
    return z / np.abs(z[: len(v)]).max()
