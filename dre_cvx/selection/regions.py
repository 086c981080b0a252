"""Find the regions apart from the bulk: those that lie far out in the pooled rows, and those that one sample lacks.

A region cuts p and q alike, so it leaves the true δ as it is. What sets it apart is a gap too wide for chance.

Heavy tails have wide gaps too. But if x_(i) is the i-th farthest value, the spacings i·log(x_(i)/x_(i+1)) of any
smooth tail are close to independent exponentials (Rényi's representation). So the inner ones say how wide an outer
one may be.

If all the numerator lies on one face of the denominator's hull, the objective rises for ever as the ratio off that
face tends to 0. That limit is exact: it is the fit on the face, rescaled. Numerator rows past the face, where the
denominator has none, have no finite ratio.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from scipy.special import comb, fdtrc

from .. import tuning
from .._utils import (
    Array,
    Indices,
    Mask,
    SparseRows,
    listing,
    rows_of,
    sampled_rows,
    spaced_rows,
    with_progress,
)
from ..errors import UnboundedError
from ..methods import Options
from ..problems import Problem, TrimmedProblem
from ..results import Solution
from ..solving import certified
from ..tables import MISSING, LeftOut, Reason, Region, Samples, along

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_ON_FACE = 1e-9  # relative: a distance from a face that is rounding


class Gap(NamedTuple):
    """The rows with sign·x > cut are `ratio` times as far from the median as those inside."""

    sign: int
    cut: float
    ratio: float


class Tally:
    """A variable's distinct `values` in rising order, with their `counts` of rows."""

    def __init__(self, values: Array, counts: Array) -> None:
        values, counts = in_order(values, counts)
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        self.values = values[starts]
        self.counts = np.add.reduceat(counts, starts) if len(starts) < len(counts) else counts
        self.ranks = np.cumsum(self.counts)
        self.median = float(self.quantiles(0.5))

    def quantiles(self, shares: Any) -> Array:
        return self.values[np.searchsorted(self.ranks, shares * self.ranks[-1])]

    def gaps(self, chance: float, least: float = tuning.FAR) -> Iterator[Gap]:
        """Those of at `least` that ratio which luck would give with less than this `chance`, outermost first."""
        if len(self.values) < 3:
            return
        offsets, off_median = self.values - self.median, self.values != self.median
        distances, counts = in_order(np.abs(offsets[off_median]), self.counts[off_median])
        # Nothing within the usual distance is far, even from a median that most rows hold.
        usual = distances[min(np.searchsorted(np.cumsum(counts), counts.sum() / 2), (len(counts) - 1) // 2)]
        for sign in (1, -1):
            outwards = sign * offsets[::-sign]
            end = slice(np.count_nonzero(outwards > 0))
            tail = _Tail(
                np.append(np.maximum(outwards[end], usual), usual), self.counts[::-sign][end], distances[0]
            )
            room = tuning.MOST_FAR * self.ranks[-1]
            while found := tail.outermost(room, least, chance):
                beyond, distance, ratio = found
                yield Gap(sign, sign * self.median + distance, ratio)
                room -= tail.ranks[beyond - 1]
                tail = _Tail(tail.distances[beyond:], tail.counts[beyond:], tail.rounding)


def in_order(values: Array, *weights: Array) -> tuple[Array, ...]:
    """Rising, with their weights, and without those whose first weight is 0."""
    if not (live := weights[0] > 0).all():
        return in_order(*(each[live] for each in (values, *weights)))
    if all(np.ptp(each) == 0 for each in weights):  # then sorting the values alone is many times faster
        return np.sort(values), *weights
    order = np.argsort(values)
    return tuple(each[order] for each in (values, *weights))


class _Tail:
    """One end's falling `distances` from the median, and the `ranks`: how many rows lie at least that far out."""

    def __init__(self, distances: Array, counts: Array, rounding: float) -> None:
        self.distances, self.counts, self.rounding = distances, counts, rounding
        self.ranks = np.cumsum(counts)

    def outermost(self, room: float, least: float, chance: float) -> tuple[int, float, float] | None:
        """How many values lie beyond the first gap, a distance within it, and its ratio."""
        distances, ranks = self.distances, self.ranks
        outer = ranks[: np.count_nonzero(distances[:-1] >= least * distances[-1])]
        inner = np.searchsorted(ranks, outer + 1 + np.floor(tuning.STRAGGLERS * outer))
        ratios = distances[: len(outer)] / (distances[inner] + self.rounding)
        wide = np.flatnonzero((ratios >= least) & (outer <= room))
        # Neighbours share a gap, so the one with the most evidence speaks for them.
        for run in np.split(wide, np.flatnonzero(np.diff(wide) > 1) + 1) if len(wide) else ():
            spanned = ranks[inner[run] - 1] - ranks[run] + 1
            spacings = ranks[run] * np.log(ratios[run]) / spanned
            best = int(np.argmax(spacings * np.sqrt(spanned)))
            first = run[best]
            index, rows = self._index(inner[first], ranks[first])
            excess = spacings[best] / index
            if excess > tuning.EVIDENCE and fdtrc(2 * spanned[best], 2 * rows, excess) < chance:
                return *self._cut(first, inner[first]), float(ratios[first])
        return None

    def _index(self, start: int, beyond: float) -> tuple[float, float]:
        """Hill's estimate of the tail's weight inside a gap, and the number of spacings that it rests on."""
        skipped = self.ranks[start - 1]
        last = min(skipped + max(tuning.TAIL_ROWS, beyond), (skipped + self.ranks[-1]) / 2)
        stop = max(int(np.searchsorted(self.ranks, last)), start)
        spacings = -np.diff(np.log(self.distances[start : stop + 1] + self.rounding))
        rows = self.ranks[stop - 1] - skipped + tuning.FEW
        return (self.ranks[start:stop] @ spacings + tuning.FEW * tuning.USUAL_TAIL) / rows, rows

    def _cut(self, first: int, last: int) -> tuple[int, float]:
        """In the widest step among the stragglers, and near its inner side."""
        far, near = self.distances[first:last], self.distances[first + 1 : last + 1]
        k = int(np.argmax(far / (near + self.rounding)))
        return first + k + 1, float(min(far[k] / 2 + near[k] / 2, tuning.FAR * (near[k] + self.rounding)))


def far_groups(samples: Samples, show: bool = True) -> list[LeftOut]:
    """Rows past a gap in one column, then in several at once, and last those off a column's usual value."""
    bulk, encoder = _Bulk(samples, show), samples.design.encoder
    with np.errstate(all="ignore"):  # sentinels may overflow
        tallies = bulk.tallies(np.flatnonzero(~encoder.indicators))
        chance = tuning.FALSE_ALARM / (2 * len(tallies) + 2)
        bulk.take_ends(tallies, chance)
        if bulk.groups:  # errors may hide lesser ones, and make more of them likely
            bulk.take_ends(tallies := bulk.tallies(np.array(list(tallies))), tuning.ONCE_DIRTY * chance)
        # A column of a few values makes clusters of its own, so it has no say.
        measured = {k: tally for k, tally in tallies.items() if len(tally.values) > tuning.TAIL_ROWS}
        commonest = {k: tally.counts.max() / tally.ranks[-1] for k, tally in measured.items()}
        spread_out = {k: tally for k, tally in measured.items() if commonest[k] < 0.5}
        while 1 < len(spread_out) <= tuning.MOST_COLUMNS and bulk.take_cluster(spread_out, chance):
            pass
        features = encoder.features
        mostly = [
            k
            for k in measured
            if commonest[k] >= tuning.MOSTLY and features[k][0] not in (encoder.fills or ())
        ]
        # δ serves those other values better if they are too few for a fit of their own, or cross another column's.
        for k, sign in product(mostly if len(mostly) == 1 else (), (1.0, -1.0)):
            region = Region(np.array([k]), np.array([sign]), sign * measured[k].median)
            bulk.take(region, bulk.rows_in(region), np.inf, least=tuning.ROWS_A_COEFFICIENT * len(features))
    return bulk.groups


class _Bulk:
    """The rows that are left, as counts, and the `groups` that have been taken from them."""

    def __init__(self, samples: Samples, show: bool) -> None:
        self.matrices, self.names, self.show = (samples.P, samples.Q), samples.design.names, show
        self.counts = [samples.p.counts, samples.q.counts]
        self.left = self.sizes = np.array([k.sum() for k in self.counts])
        self.sampled = [
            sampled_rows(X, k, tuning.SAMPLED) for X, k in zip(self.matrices, self.counts, strict=True)
        ]
        self.groups: list[LeftOut] = []

    def tallies(self, columns: Indices) -> dict[int, Tally]:
        """Of the pooled rows, for the columns of over two values."""
        p, q = map(_values, self.matrices, self.counts, self.sampled, (columns, columns))
        pooled: Any = (Tally(*map(np.append, top, bottom)) for top, bottom in zip(p, q, strict=True))
        pooled = with_progress(pooled, "far rows", len(columns), self.show)
        return {int(k): tally for k, tally in zip(columns, pooled, strict=True) if len(tally.values) > 2}

    def rows_in(self, region: Region) -> list[Indices]:
        return [np.flatnonzero(region.holds(X)) for X in self.matrices]

    def sizes_of(self, rows: list[Indices]) -> Array:
        return np.array([counts[own].sum() for counts, own in zip(self.counts, rows, strict=True)])

    def take_ends(self, tallies: dict[int, Tally], chance: float) -> None:
        """Where regions cross, a row goes to the one that a table lacks, or else to the smaller."""
        found: list[Any] = []
        for k, gap in ((k, gap) for k, tally in tallies.items() for gap in tally.gaps(chance)):
            rows = self.rows_in(region := Region(np.array([k]), np.array([1.0 * gap.sign]), gap.cut))
            sizes = self.sizes_of(rows)
            found.append((sizes.min() >= tuning.FEW, sizes.sum(), len(found), region, rows, gap.ratio))
        for each in sorted(found):
            self.take(*each[3:])

    def take_cluster(self, tallies: dict[int, Tally], chance: float) -> bool:
        """Look for a gap along the direction in which the farthest rows lie."""
        columns, parts = np.array(list(tallies)), zip(self.matrices, self.counts, self.sampled, strict=True)
        some = np.vstack([rows_of(X, rows[k[rows] > 0])[:, columns] for X, k, rows in parts])
        low, middle, high = np.transpose(
            [each.quantiles(np.array([0.1, 0.5, 0.9])) for each in tallies.values()]
        )
        standard = (some - middle) / (high - low)
        radii = np.sqrt(np.einsum("ij,ij->i", standard, standard))
        if not np.isfinite(radii).all():
            return False
        farthest = standard[radii >= np.sort(radii)[-max(tuning.FEW, int(tuning.FARTHEST * len(radii)))]]
        normal = np.linalg.svd(farthest, full_matrices=False)[2][0] / (high - low)
        scores = [(X @ np.bincount(columns, normal, X.shape[1]))[:, None] for X in self.matrices]
        (p,), (q,) = map(_values, scores, self.counts, self.sampled, [np.zeros(1, dtype=int)] * 2)
        tally, before = Tally(*map(np.append, p, q)), len(self.groups)
        for gap in tally.gaps(chance):
            # In many columns, any few rows stand apart along their own direction; but not past their radius.
            many = tally.counts[gap.sign * tally.values > gap.cut].sum() >= tuning.FEW
            if many and gap.cut - gap.sign * tally.median > np.median(radii):
                region = Region(columns, gap.sign * normal, gap.cut)
                self.take(region, self.rows_in(region), gap.ratio, usual=middle)
        return len(self.groups) > before

    def take(self, region: Region, rows: list[Indices], ratio: float, least: int = 0, usual: Any = 0) -> None:
        """Make a group of a region's rows, if each sample has `least` of them and a bulk is left."""
        p, q = (own[counts[own] > 0] for own, counts in zip(rows, self.counts, strict=True))
        taken = self.sizes_of([p, q])
        left, (fewer, more) = self.left - taken, sorted(taken / self.sizes)
        second_mode = (
            fewer > tuning.STRAGGLERS * more and ratio < tuning.FAR**2
        )  # both tables have it, and it is near
        most_are_left = left.sum() >= (1 - tuning.MOST_FAR) * self.sizes.sum()
        leaves_a_bulk = most_are_left and min(left / self.sizes) >= tuning.LEAST_SHARE
        if not taken.any() or taken.min() < least or second_mode or not leaves_a_bulk:
            return
        columns, normal = region.columns, region.normal
        values = [np.asarray(X[own][:, columns]) for X, own in zip(self.matrices, (p, q), strict=True)]
        # So many that chance would not put one table's rows all past the other's.
        if comb(taken.sum(), taken.min()) > tuning.FALSE_ALARM**-2:
            (_, inner), (outer, _) = sorted((z.min(), z.max()) for z in (each @ normal for each in values))
            if inner < outer:
                farther = replace(region, offset=inner / 2 + outer / 2)
                self.take(farther, self.rows_in(farther), ratio, usual=usual)
                p, q = p[self.counts[0][p] > 0], q[self.counts[1][q] > 0]
        parts = (np.vstack(values).mean(axis=0) - usual) * normal
        order = np.argsort(-parts)  # the columns that do most to put them there come first
        leading = columns[order][: max(np.count_nonzero(parts >= parts.max() / 2), 1)]
        name, reason = listing([self.names[k] for k in leading], 3), Reason.UNUSUAL if least else Reason.FAR
        self.groups.append(
            LeftOut(reason, (p, q), name, Region(columns[order], normal[order], region.offset))
        )
        self.left = self.left - self.sizes_of([p, q])
        self.counts[0][p] = self.counts[1][q] = 0


def _values(X: Array, counts: Array, sampled: Indices, columns: Indices) -> Iterator[tuple[Array, Array]]:
    """Each column's values, and how many rows each stands for.

    A sparse column's zeros come as one. Of a long column only the ends are kept whole, and the rest is sampled.
    """
    if isinstance(X, SparseRows):
        total = counts.sum()
        for rows, values in map(X.stored, columns):
            yield np.append(values, 0), np.append(counts[rows], total - counts[rows].sum())
    elif len(sampled) >= np.count_nonzero(counts) or counts.max() > 1:
        yield from ((X[:, k], counts) for k in columns)
    else:
        some, total = X[sampled[counts[sampled] > 0]], counts.sum()
        low, high = np.quantile(
            some, [tuning.FARTHEST / 2, 1 - tuning.FARTHEST / 2], axis=0, method="nearest"
        )
        rows, places = np.divmod(np.flatnonzero((low > X) | (high < X)), X.shape[1])
        for k in columns:
            ends, inner = rows[places == k], some[(some[:, k] >= low[k]) & (some[:, k] <= high[k]), k]
            each = (total - counts[ends].sum()) / len(inner)
            yield np.append(X[ends, k], inner), np.append(counts[ends], np.full(len(inner), each))


def on_shared_columns(
    problem: AnyProblem, only_missing: bool = False, only_common: bool = False
) -> AnyProblem:
    """Without the rows that one column gives away, such as those of a level that the other sample lacks.

    With `only_common`, a level stays if chance could have kept it out of that sample.
    """
    shared = problem
    while True:
        live, faces = [shared.a > 0, shared.b > 0], []
        for k, sign in product(_suspects(shared), (1.0, -1.0)):
            wanted = problem.feature_names[k].endswith(f"={MISSING}") or not only_missing
            face = wanted and _off_face(shared, np.array([k]), np.array([sign]), live)
            if face and not (only_common and _may_be_chance(shared, face)):
                live[0][face.rows[0]] = live[1][face.rows[1]] = False
                faces.append(face)
        if not faces:  # one level's rows may have been the last of another's
            return shared if _shares_enough(problem, shared) else problem
        shared = shared.without(*faces)


def on_shared_rows(
    problem: AnyProblem, partial_overlap: bool = True, start: Array | None = None, show: bool = False
) -> tuple[AnyProblem, Solution | UnboundedError]:
    """Solve, and go on to the face that each ray points at. Return the last problem, with its solution or error."""
    shared = problem
    while True:
        try:
            return shared, certified(shared, options=Options(start=start, progress=show))
        except UnboundedError as error:
            is_plain = partial_overlap and shared.penalty is None and not shared.program.trims
            if is_plain and (smaller := on_shared_columns(shared)) is not shared:  # every lost level at once
                shared = smaller
                continue
            face = _face_along(shared, error.direction) if partial_overlap else None
            if not (face and _shares_enough(problem, smaller := shared.without(face))):
                return shared, error
            shared = smaller


def _face_along(problem: Problem, ray: Array) -> LeftOut | None:
    """A ray only has to rise. If the denominator is nearly flat along it, take the nearest that is exactly so."""
    columns = problem.moved_by(ray)
    spread = problem.spread[columns]
    rows = np.asarray(problem.Q[sampled_rows(problem.Q, problem.b, tuning.SAMPLED)][:, columns])
    rows, scaled = (rows - rows[0]) / spread, ray[columns] * spread
    flat = scaled - np.linalg.lstsq(rows, rows @ scaled, rcond=_ON_FACE)[0]
    is_near = np.linalg.norm(flat) > 0.9 * np.linalg.norm(scaled)
    return _off_face(
        problem, columns, flat / spread if is_near else ray[columns], [problem.a > 0, problem.b > 0]
    )


def _shares_enough(original: Problem, shared: Problem) -> bool:
    return bool(original.a[shared.a > 0].sum() >= tuning.LEAST_SHARE)


def _may_be_chance(problem: Problem, group: LeftOut) -> bool:
    """Whether its rows could all have fallen into one sample, in some column or other."""
    counts = [each.counts for each in problem.pair]
    sizes, taken = np.transpose(
        [(own.sum(), own[rows].sum()) for own, rows in zip(counts, group.rows, strict=True)]
    )
    return bool(taken @ np.log(sizes / sizes.sum()) > np.log(tuning.FALSE_ALARM / len(problem.spread)))


def _suspects(problem: Problem) -> Indices:
    """The columns in which one sample is constant, and the other is not the same."""
    samples = [(problem.P, problem.a), (problem.Q, problem.b)]
    columns = np.flatnonzero(np.any([_range(X[spaced_rows(w)]) == 0 for X, w in samples], axis=0))
    p, q = (_range(X[:, columns][w > 0]) == 0 for X, w in samples)
    return columns[p != q]


def _range(rows: Array) -> Array:
    return rows.max(axis=0) - rows.min(axis=0)


def _off_face(problem: Problem, columns: Indices, normal: Array, live: list[Mask]) -> LeftOut | None:
    """The face is where normal·x is largest in the denominator. One sample's `live` rows have to lie on it."""
    if problem.divergence.is_bounded:  # off the face, the ratio would leave its bounds
        return None
    p, q = (along(X, columns, normal) for X in (problem.P, problem.Q))
    offset, (live_p, live_q) = q[live[1]].max(), live
    slack = 0.0 if len(columns) == 1 else _ON_FACE * (abs(offset) + np.abs(normal) @ problem.spread[columns])
    past, short = live_p & (p > offset + slack), live_p & (p < offset - slack)
    behind = live_q & (q < offset - slack)
    named = problem.moved_by(np.bincount(columns, normal, len(problem.spread)).astype(float))
    column = listing(problem.design.sources_of(named))
    on = live_p & ~past & ~short
    if past.any() and on.any() and not (behind.any() and (short.any() or len(columns) == 1)):
        region = Region(columns, normal, offset + slack, expanded=True)
        return LeftOut.of(0, past, Reason.ONE_SIDED, column, region)
    if behind.any() and not (past.any() or short.any()):
        region = Region(columns, -normal, slack - offset, expanded=True)
        return LeftOut.of(1, behind, Reason.ONE_SIDED, column, region)
    return None


def after_levels(samples: Samples, far: list[LeftOut]) -> list[LeftOut]:
    """A level that the other table lacks has no counterpart in a far group either, so it comes first."""
    if not any(all(map(len, group.rows)) for group in far):
        return far
    whole = TrimmedProblem.of(samples, nu=1.0)
    levels: list[LeftOut] = []
    for level in on_shared_columns(whole).support.left_out[len(samples.support.left_out) :]:
        if any(np.isin(level.rows[k], group.rows[k]).any() for group in far for k in (0, 1)):
            far = [replace(group, rows=tuple(map(np.setdiff1d, group.rows, level.rows))) for group in far]
            face = cast(Region, level.region)
            unshifted = face.offset + float(face.normal @ whole.origin[face.columns])
            levels.append(replace(level, region=Region(face.columns, face.normal, unshifted)))
    return [*levels, *far]
