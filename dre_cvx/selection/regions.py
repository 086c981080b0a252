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
from typing import Any, TypeVar, cast

import numpy as np
from scipy.special import comb, fdtrc

from .. import tuning
from .._utils import Array, Indices, Mask, listing, quantile, spaced_rows, with_progress
from .._utils.sparse_rows import SparseRows, joined, least_squares, rows_of
from ..errors import UnboundedError
from ..methods import Options
from ..objective import Sample
from ..problems import Problem, TrimmedProblem
from ..results import Solution
from ..solving import certified
from ..tables import MISSING, LeftOut, Reason, Region, Samples, along

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_ON_FACE = 1e-9  # relative: a distance from a face that is rounding


def in_order(values: Array, *weights: Array) -> tuple[Array, ...]:
    """Rising, with their weights, and without those whose first weight is 0."""
    if not (live := weights[0] > 0).all():
        return in_order(*(each[live] for each in (values, *weights)))
    if all((each == each[0]).all() for each in weights):  # sorting the values alone is far faster
        return np.sort(values), *weights
    order = np.argsort(values)
    return tuple(each[order] for each in (values, *weights))


class Tally:
    """A variable's distinct `values` in rising order, with their `counts` of rows."""

    def __init__(self, values: Array, counts: Array) -> None:
        self.values, self.counts = values, counts = in_order(values, counts)
        if not (rises := values[1:] != values[:-1]).all():
            starts = np.flatnonzero(np.append(True, rises))
            self.values, self.counts = values[starts], np.add.reduceat(counts, starts)
        self.ranks = np.cumsum(self.counts)
        self.median, self.size = float(self.quantiles(0.5)), self.ranks[-1]

    def quantiles(self, shares: Any) -> Array:
        return self.values[np.searchsorted(self.ranks, shares * self.ranks[-1])]

    def gaps(self, chance: float, least: float = tuning.FAR) -> Iterator[tuple[int, float, float]]:
        """The gaps of at `least` that ratio which luck gives with less than this `chance`, outermost first.

        Each is (sign, cut, ratio): the rows with sign·x > cut are `ratio` times as far from the median as those inside.
        """
        sizes, middle = np.abs(self.values - self.median), np.searchsorted(self.values, self.median)
        others, counts = np.delete(sizes, middle), np.delete(self.counts, middle)
        # Nothing within the usual distance is far, even from a median that most rows hold.
        usual = np.partition(others, rank := (len(others) - 1) // 2)[rank]
        if counts.min() < counts.max():
            usual = min(usual, quantile(others, counts / counts.sum(), 0.5))
        for sign, start in (ends := [(1, 0), (-1, 0)]):  # `start` values lie past the gaps found so far
            half = slice(middle, None) if sign > 0 else slice(middle + 1)
            distances = np.maximum(sizes[half][::-sign][start:], usual)
            ranks = np.cumsum(self.counts[half][::-sign][start:-1])  # the rows that far out
            outer = ranks[: np.count_nonzero(distances >= least * usual)]
            outer = outer[: np.searchsorted(outer, tuning.MOST_FAR * self.size, side="right")]
            inner = np.searchsorted(ranks, outer + 1 + np.floor(tuning.STRAGGLERS * outer))
            padded = distances + others.min()  # for rounding
            if not (is_wide := (ratios := distances[: len(outer)] / padded[inner]) >= least).any():
                continue
            # Neighbours share a gap, so the one with the most evidence speaks for them.
            evidence = outer * np.log(ratios) / np.sqrt(ranks[inner - 1] - outer + 1)
            for first, last in np.flatnonzero(np.diff(is_wide, prepend=0, append=0)).reshape(-1, 2):
                k = first + evidence[first:last].argmax()
                if _luck(padded, ranks, k, inner[k], ratios[k]) < chance:
                    # The cut is in the widest step among the stragglers, and near its inner side.
                    step = k + np.argmax(distances[k : inner[k]] / padded[k + 1 : inner[k] + 1])
                    cut = min(distances[step] / 2 + distances[step + 1] / 2, tuning.FAR * padded[step + 1])
                    yield sign, float(sign * self.median + cut), float(ratios[first:last].max())
                    ends.append((sign, start + step + 1))
                    break


def _luck(distances: Array, ranks: Array, outer: int, inner: int, ratio: float) -> float:
    """The chance of this ratio between two of the falling distances, by Hill's estimate of the tail inside them."""
    skipped = ranks[inner - 1]
    last = min(skipped + max(tuning.TAIL_ROWS, ranks[outer]), (skipped + ranks[-1]) / 2)
    stop = max(int(np.searchsorted(ranks, last)), inner)
    spacings = -np.diff(np.log(distances[inner : stop + 1])) @ ranks[inner:stop]
    rows, spanned = ranks[stop - 1] - skipped + tuning.FEW, skipped - ranks[outer] + 1
    hill = (spacings + tuning.FEW * tuning.USUAL_TAIL) / rows
    excess = ranks[outer] * np.log(ratio) / spanned / hill
    return float(fdtrc(2 * spanned, 2 * rows, excess)) if excess > tuning.EVIDENCE else 1.0


def sketch(sample: Sample) -> tuple[Array, Array]:
    """Rows and counts that stand for a long table: all those at a column's ends, and a sample of the rest."""
    X, counts = sample.rows, sample.counts
    if isinstance(X, SparseRows) or np.count_nonzero(counts) <= tuning.SAMPLED:
        return X, counts
    some = sample.sampled(tuning.SAMPLED)
    low, high = np.sort(X[some], axis=0)[[tuning.FEW, -tuning.FEW - 1]]
    ends = np.flatnonzero(((low > X) | (high < X)).any(axis=1))
    some = np.setdiff1d(some, ends)
    each = (counts.sum() - counts[ends].sum()) / (counts[some].sum() or 1)
    return rows_of(X, np.append(ends, some)), np.append(counts[ends], each * counts[some])


def far_groups(samples: Samples, show: bool = True) -> list[LeftOut]:
    """Rows past a gap in one column or in several at once, until none is left; then those off a usual value."""
    pool, encoder = _Pool(samples, show), samples.design.encoder
    with np.errstate(all="ignore"):  # sentinels may overflow
        tallies = pool.tallies(np.flatnonzero(~encoder.indicators).tolist())
        chance = first_chance = tuning.FALSE_ALARM / (2 * len(tallies) + 2)
        while pool.take_ends(tallies, chance) or pool.take_cluster(tallies, first_chance):
            # Errors may hide lesser ones, and make more of them likely.
            tallies, chance = pool.tallies(list(tallies)), tuning.ONCE_DIRTY * first_chance
    mostly = [k for k, share in _commonest(tallies).items() if share >= tuning.MOSTLY]
    mostly = [k for k in mostly if encoder.features[k][0] not in (encoder.fills or ())]
    # δ serves those other values better if they are too few for a fit of their own, or cross another column's.
    for k, sign in product(mostly if len(mostly) == 1 else (), (1, -1)):
        region = Region.beyond(k, sign, sign * tallies[k].median)
        if pool.sizes_in(region).min() >= tuning.ROWS_A_COEFFICIENT * len(encoder.features):
            pool.take(region, np.inf, [k], Reason.UNUSUAL)
    return pool.groups


def _commonest(tallies: dict[int, Tally]) -> dict[int, float]:
    """The share of each column's commonest value. One of a few values makes clusters of its own, so has no say."""
    return {k: t.counts.max() / t.size for k, t in tallies.items() if len(t.values) > tuning.TAIL_ROWS}


class _Pool:
    """A `sketch` of both samples' rows, in which those of the `groups` that are taken get a count of 0."""

    def __init__(self, samples: Samples, show: bool) -> None:
        (P, of_p), (Q, of_q) = map(sketch, samples.pair)
        self.rows, self.counts = joined([P, Q], axis=0), np.append(of_p, of_q)
        self.in_q = np.arange(len(self.rows)) >= len(P)
        self.sizes = np.bincount(self.in_q, self.counts)
        self.samples, self.live, self.show = samples, [samples.a > 0, samples.b > 0], show
        self.groups: list[LeftOut] = []

    def tallies(self, columns: list[int]) -> dict[int, Tally]:
        """For those of over two values."""
        found, total = {}, self.counts.sum()
        for k in with_progress(columns, "far rows", len(columns), self.show):
            if isinstance(self.rows, SparseRows):  # its zeros come as one
                rows, values = self.rows.stored(k)
                counts = self.counts[rows]
                found[k] = Tally(np.append(values, 0), np.append(counts, total - counts.sum()))
            else:
                found[k] = Tally(self.rows[:, k], self.counts)
        return {k: tally for k, tally in found.items() if len(tally.values) > 2}

    def sizes_in(self, region: Region) -> Array:
        return np.bincount(self.in_q, self.counts * region.holds(self.rows)).astype(float)

    def take_ends(self, tallies: dict[int, Tally], chance: float) -> bool:
        ends = [
            (Region.beyond(k, sign, cut), ratio, [k])
            for k, tally in tallies.items()
            for sign, cut, ratio in tally.gaps(chance)
        ]
        # Where regions cross, a row goes to the one that a table comes nearest to lacking.
        ends.sort(key=lambda end: sorted(self.sizes_in(end[0])))
        return sum(self.take(*end) for end in ends) > 0

    def take_cluster(self, tallies: dict[int, Tally], chance: float) -> bool:
        """Look for a gap along the direction in which the farthest rows lie."""
        columns = np.array([k for k, share in _commonest(tallies).items() if share < 0.5])
        if not 1 < len(columns) <= tuning.MOST_COLUMNS:
            return False
        low, middle, high = np.transpose([tallies[k].quantiles(np.array([0.1, 0.5, 0.9])) for k in columns])
        standard = np.asarray(self.rows[:, columns])
        standard -= middle
        standard /= high - low
        radii = np.where(self.counts > 0, np.sqrt(np.einsum("ij,ij->i", standard, standard)), 0)
        if not np.isfinite(radii).all():
            return False
        edge, usual = Tally(radii, self.counts).quantiles(np.array([1 - tuning.FARTHEST, 0.5]))
        farthest = standard[radii >= min(edge, np.partition(radii, -tuning.FEW)[-tuning.FEW])]
        direction = np.linalg.svd(farthest, full_matrices=False)[2][0]
        order, normal = np.argsort(-np.abs(direction)), direction / (high - low)
        leading = columns[order][: np.count_nonzero(direction**2 >= np.max(direction**2) / 2)]
        for sign, cut, ratio in Tally(standard @ direction, self.counts).gaps(chance):
            region = Region(columns[order], sign * normal[order], cut + sign * middle @ normal)
            # In many columns, any few rows stand apart along their own direction; but not past their radius.
            if cut > usual and self.sizes_in(region).sum() >= tuning.FEW:
                return self.take(region, ratio, leading)
        return False

    def take(self, region: Region, ratio: float, named: Any, reason: Reason = Reason.FAR) -> bool:
        """Make a group of a region's rows, unless it is a second mode: one that is near, and that both tables have."""
        taken = self.sizes_in(region)
        left, (fewer, more) = np.bincount(self.in_q, self.counts) - taken, sorted(taken / self.sizes)
        second_mode = fewer > tuning.STRAGGLERS * more and ratio < tuning.FAR**2
        most_are_left = left.sum() >= (1 - tuning.MOST_FAR) * self.sizes.sum()
        if not more or second_mode or not most_are_left or min(left / self.sizes) < tuning.LEAST_SHARE:
            return False
        # If one table's rows lie all past the other's, and are too many for chance, they are a group of their own.
        if comb(taken.sum(), taken.min()) > tuning.FALSE_ALARM**-2:
            values = along(self.rows, region.columns, region.normal)
            within = (values > region.offset) & (self.counts > 0)
            of_p, of_q = values[within & ~self.in_q], values[within & self.in_q]
            if (inner := min(of_p.max(), of_q.max())) < (outer := max(of_p.min(), of_q.min())):
                self.take(replace(region, offset=inner / 2 + outer / 2), ratio, named)
        self.counts[region.holds(self.rows)] = 0
        p, q = (np.flatnonzero(region.holds(self.samples.pair[k].rows) & self.live[k]) for k in (0, 1))
        self.live[0][p] = self.live[1][q] = False
        name = listing([self.samples.design.names[k] for k in named], 3)
        self.groups.append(LeftOut(reason, (p, q), name, region))
        return True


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
    rows = problem.Q[problem.q.sampled(tuning.SAMPLED)][:, columns]
    rows, scaled = (rows - rows[0]) / spread, ray[columns] * spread
    flat = scaled - least_squares(rows, rows @ scaled, _ON_FACE)
    is_near = np.linalg.norm(flat) > 0.9 * np.linalg.norm(scaled)
    normal = flat / spread if is_near else ray[columns]
    return _off_face(problem, columns, normal, [problem.a > 0, problem.b > 0])


def _shares_enough(original: Problem, shared: Problem) -> bool:
    return bool(original.a[shared.a > 0].sum() >= tuning.LEAST_SHARE)


def _may_be_chance(problem: Problem, group: LeftOut) -> bool:
    """Whether its rows could all have fallen into one sample, in some column or other."""
    sizes = np.array([problem.p.size, problem.q.size])
    taken = [each.counts[rows].sum() for each, rows in zip(problem.pair, group.rows, strict=True)]
    return bool(taken @ np.log(sizes / sizes.sum()) > np.log(tuning.FALSE_ALARM / len(problem.spread)))


def _suspects(problem: Problem) -> Indices:
    """The columns in which just one sample is constant. A few rows rule most of them out."""
    p, q = (_are_constant(each.rows[spaced_rows(each.masses)]) for each in problem.pair)
    columns = np.flatnonzero(p | q)
    p, q = (_are_constant(each.rows[:, columns][each.masses > 0]) for each in problem.pair)
    return columns[p != q]


def _are_constant(rows: Array) -> Mask:
    return rows.max(axis=0) == rows.min(axis=0)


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
