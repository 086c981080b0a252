"""A numerator that is known only by its margins."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .. import tables
from .._utils import Array, inverse_root, quoted, require_working_room, scatter
from ..errors import DREError, UnboundedError
from ..libraries import pd
from ..losses import Bounded
from ..objective import Sample
from ..problems import TrimmedProblem
from ..results import Solution
from ..solving import certified, solve
from ..tables import MISSING, Column, Design, Encoder, Reading, Samples
from .margins import Margin, Margins
from .regions import on_shared_columns

_ROUNDED = 0.75  # units of a last digit: half for its own rounding, and some for that of its margin's sum


class OutOfReach(UnboundedError, ValueError):
    """A single margin that the survey cannot meet. It is as likely to be a slip, so it is a bad value too."""


def raked(
    target: Margins, survey: Any, weights: Any, reading: Reading, options: dict[str, Any], **terms: Any
) -> Solution:
    """The numerator is a few weighted rows that have the features' means that the margins ask for."""
    if isinstance(survey, Margins):
        raise ValueError("Margins are the numerator, so they come first: dre.fit(margins, survey).")
    samples = _read(margins := target.each(), survey, weights, reading)
    owners, levels = np.array(samples.design.encoder.features, dtype=object).T
    q, (row, units), unanswered = samples.q, np.zeros((2, len(owners))), []
    for margin in margins:
        own = owners == margin.column.name
        row[own], units[own] = _means(margin, list(levels[own]), q.live.rows[:, own.argmax()]), margin.unit
        if MISSING in levels[own] and not (isinstance(margin.target, dict) and MISSING in margin.target):
            k = int(np.argmax(own & (levels == MISSING)))
            towards = np.where(own, q.rows[int(np.argmax(q.rows[:, k]))] - row, 0)  # a row with no answer
            row += q.mean[k] * towards
            unanswered.append((k, towards))
            units[k] = 0
    units *= (row != 0) & samples.design.encoder.indicators
    moves = _reconciling(row, units, q, samples.design) if len(margins) > 1 else 0 * row
    remark = f"The margins agree only to their rounding, so shares moved by up to {abs(moves).max():.2g}."
    remarks = (remark,) * bool(abs(moves).max() > 1e-6)
    design = replace(samples.design, exact_target=True, unanswered=tuple(unanswered), remarks=remarks)
    samples = samples.changed(p=_rows_with_mean(row + moves, design.encoder), design=design)
    shared = on_shared_columns(problem := TrimmedProblem.of(samples, nu=1.0, **terms))
    problem = shared if shared.a.all() else problem
    try:
        return solve(problem, **options)
    except UnboundedError as error:
        raise UnboundedError(_out_of_reach(problem, error.direction), error.direction, error.slope) from None


def _read(margins: list[Margin], survey: Any, weights: Any, reading: Reading) -> Samples:
    """The survey as both samples, in the columns that the margins are about."""
    if (frame := tables.as_frame(survey, "X_q")) is None:
        raise ValueError("Margins are matched to columns by name, so X_q must be a data frame or a dict.")
    sources = list(dict.fromkeys(name for each in margins for name in each.column.sources))
    layout = tables.Layout.of(tables.select(frame, sources, "X_q", "the margins"), reading.limit)
    names = [*sources, *tables.as_names(reading.ignore), *[weights] * isinstance(weights, str)]
    _, weights, aside = tables.set_apart(survey, weights, names, "q")
    tables.require_found(names, aside)
    derivation = tables.Derivation(layout, tuple(each.column for each in margins))
    table, index = pd.DataFrame(derivation(survey, "X_q")), tables.index_of(survey)
    if empty := [name for name, column in table.items() if column.isna().all()]:
        raise ValueError(f"Nobody in the survey has a value of {quoted(empty)}.")
    q = tables.weighted(table, weights, reading.counted, index, "q")
    as_given = Reading(reading.limit, allow_missing=True, drop_empty=False)
    both = tables.read_samples(table, table, None, q.weights, q.weights, as_given)
    encoder = replace(both.design.encoder, missing=None, identifiers=())
    user = None if list(table) == sources else derivation
    design = replace(both.design, user=user, encoder=encoder, indexes=(None, index), aside=({}, aside))
    return both.changed(q=replace(q, rows=both.Q), design=design)


def _means(margin: Margin, levels: list[Any], values: Array) -> list[float]:
    """Of the margin's features, among those who answered. The first of them has these `values`."""
    name, target, nowhere = margin.column.name, margin.target, (np.zeros(0), np.inf)
    if not isinstance(target, dict):
        if not values.min() <= target <= values.max():
            span = f"the survey's values run from {values.min():g} to {values.max():g}"
            raise OutOfReach(f"The mean {target:g} of {name!r} is out of reach: {span}.", *nowhere)
        return [target, 0.0][: len(levels)]
    held = {tables.plain(level): level for level in levels}
    if unknown := sorted({level for level, share in target.items() if share}.difference(levels)):
        alike = "".join(f" It has {held[key]!r}." for key in map(tables.plain, unknown) if key in held)
        raise OutOfReach(
            f"The survey has nobody with the level {quoted(unknown)} of {name!r}.{alike} So that is out of reach: "
            f"spell it as the survey does, or merge it with another. Its levels are {quoted(levels)}.",
            *nowhere,
        )
    if unnamed := sorted(set(levels) - {*target, MISSING}):
        raise ValueError(f"Margin {name!r} lacks the survey's level {quoted(unnamed)}. Give its share, or 0.")
    return [target.get(level, 0.0) for level in levels]


def _reconciling(row: Array, units: Array, q: Sample, design: Design) -> Array:
    """Nested margins tie the features together. The move onto those ties, if the target's rounding allows it."""
    require_working_room(len(row), len(row), design.limit, "fewer levels")
    unwanted = q.rows @ (1.0 * (design.encoder.indicators & (row == 0)))
    b = q.masses * (unwanted == 0)
    mean = b @ q.rows / (b.sum() or 1)
    ties = inverse_root(scatter(q.rows, b, mean))[1].T
    moves = np.linalg.lstsq(ties * units, off := ties @ (mean - row), rcond=1e-9)[0]
    fits = np.abs(moves).max() <= _ROUNDED and np.allclose(ties @ (units * moves), off, rtol=0, atol=1e-9)
    stays_positive = (row + units * moves)[units > 0].min(initial=0) >= 0
    return units * moves * (fits and stays_positive)  # else they conflict


def _rows_with_mean(row: Array, encoder: Encoder) -> Sample:
    """Cut [0, 1] wherever some column passes to its next level. Each piece is a row, whose indicators are exact."""
    owners, options = np.array([column for column, _ in encoder.features]), list[Any]()
    for name, levels in zip(encoder.layout.columns, encoder.levels, strict=True):
        own, fill = row[owners == name], (encoder.fills or {}).get(name, 0)
        if levels is None:  # the mean among those who answered, and then no answer
            missing = own[1:].sum()
            options.append(([(own[0] - missing * fill) / (1 - missing), np.nan], [1 - missing], ()))
        else:
            options.append((np.arange(float(len(own))), np.cumsum(own)[:-1], levels))
    cuts = np.unique(np.concatenate([[0, 1], *(ends for _, ends, _ in options)]).round(14).clip(max=1))
    middles = (cuts[1:] + cuts[:-1]) / 2
    columns = [Column("labels", np.take(v, np.searchsorted(ends, middles)), own) for v, ends, own in options]
    return Sample(encoder.encode(columns), np.diff(cuts))


def _out_of_reach(problem: TrimmedProblem, direction: Array) -> str:
    why, remedy = "no positive weights on the survey's rows meet them all", "Merge"
    if problem.divergence.is_bounded and (wider := _reaching_bounds(problem)):
        why = "no ratios between {:g} and {:g} meet them all".format(*problem.divergence.limits)
        remedy = f"dre.losses.Bounded({wider.low:g}, {wider.high:g}) would. Or merge"
    names = quoted(problem.design.sources_of(problem.moved_by(direction)))
    remedy += " levels or drop a margin; or come near them, with penalty=dre.L2(0.01)"
    return f"The margins of {names} are out of reach: {why}. {remedy}."


def _reaching_bounds(problem: TrimmedProblem) -> Bounded | None:
    """Round bounds with a certified fit. Each in turn is then put back as near to the user's as it can be."""

    def reaches(bounds: list[float]) -> bool:
        with suppress(DREError):
            return certified(problem.changed(divergence=Bounded(*bounds))).certificate.ok
        return False

    bounds = [0.0, 2 / problem.b[problem.b > 0].min()]  # no ratio can be larger
    if not reaches(bounds):
        return None
    for k, given in enumerate(problem.divergence.limits):
        stops = np.geomspace(np.clip(given, 1e-3, 1e9), bounds[k] or 1e-3, 100)
        ends = [given, *(float(f"{stop:.2g}") for stop in stops if round(stop, 1) != 1), bounds[k]]
        options = [[*bounds[:k], end, *bounds[k + 1 :]] for end in ends if end < np.inf]
        bounds = options[bisect_left(options, True, hi=len(options) - 1, key=reaches)]
    return Bounded(*bounds)
