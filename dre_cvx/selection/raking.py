"""A numerator that is known only by its margins."""

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from .._utils import Array, Displayed, Frozen, Table, as_number, listing
from ..errors import DREError, UnboundedError
from ..losses import Bounded
from ..problems import TrimmedProblem
from ..solving import certified
from ..tables import MISSING, Reading, expanded, read_samples, without_weight_columns
from ..tables.frames import Column, as_frame, as_labels, index_of, plain, read_column, select
from .regions import on_shared_columns

_ADDS_UP = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class Margins(Frozen, Displayed):
    """The result of `margins`. Its `targets` give each column's mean, or its levels' shares."""

    targets: dict[str, float | dict[Any, float]]

    def _blocks(self) -> list[str | Table]:
        rows = [
            [name, str(level), value]
            for name, target in self.targets.items()
            for level, value in (target.items() if isinstance(target, dict) else [("(mean)", target)])
        ]
        return ["Margins", Table(["column", "level", "target"], rows, limit=len(rows))]


def margins(targets: Mapping[str, Any]) -> Margins:
    """A target population given by its margins, to pass to `fit` as the numerator.

    The fit is then raking: the weights nearest to the survey's own, in `fit`'s divergence, that meet every margin.
    The survey's other columns are ignored, and the target adds nothing to any standard error.

    Parameters
    ----------
    targets : mapping
        For each column, its mean; or a mapping or Series from its levels to shares that sum to 1. The level None
        stands for a missing value.

    Returns
    -------
    Margins

    Examples
    --------
    >>> import dre_cvx as dre
    >>> survey = {"sex": ["f", "m", "m", "m"], "age": [50, 30, 40, 50]}
    >>> solution = dre.fit(dre.margins({"sex": {"f": 0.5, "m": 0.5}, "age": 45.0}), survey)
    >>> dre.balancing_weights(solution).round(3)
    array([2.   , 0.667, 0.667, 0.667])
    """
    if not (isinstance(targets, Mapping) and targets):
        raise ValueError("margins takes a dict such as {'sex': {'f': 0.5, 'm': 0.5}, 'age': 45.0}.")
    return Margins({str(name): _checked(name, target) for name, target in targets.items()})


def _checked(name: str, target: Any) -> float | dict[Any, float]:
    if not hasattr(target, "items"):
        return as_number(target, f"The margin of {name!r}", "a finite mean, or a dict of shares")
    shares = {
        level: as_number(share, f"The level {level!r} of {name!r}", "a share ≥ 0", lambda v: 0 <= v < np.inf)
        for level, share in target.items()
    }
    if abs((total := sum(shares.values())) - 1) > _ADDS_UP:
        raise ValueError(
            f"The shares of {name!r} sum to {total:.7g}, not 1. Add any level that is missing, or divide by that sum."
        )
    return {level: share / total for level, share in shares.items()}


def raking_problem(
    target: Margins, survey: Any, weights: Any, reading: Reading, **terms: Any
) -> TrimmedProblem:
    """The numerator is a few weighted rows that have exactly those margins."""
    import pandas as pd

    if isinstance(survey, Margins):
        raise ValueError("Margins are the numerator, so they come first: dre.fit(margins, survey).")
    index = index_of(survey)
    _, survey, _, weights = without_weight_columns(None, survey, None, weights)
    if (frame := as_frame(survey, "X_q")) is None:
        raise ValueError(
            "Margins are matched to columns by name, so X_q must be a data frame or a dict of columns."
        )
    names = list(target.targets)
    frame, columns, wanted = select(frame, names, "X_q", "the margins"), {}, {}
    for j, (name, margin) in enumerate(target.targets.items()):
        column = read_column(frame, names, j, "X_q", allow_missing=isinstance(margin, dict))
        read = _shares if isinstance(margin, dict) else _mean
        columns[name], wanted[name] = read(name, column, cast(Any, margin))
    # Cut [0, 1] wherever some column passes to its next level. Each piece is a row.
    ends = {name: np.cumsum(list(shares.values())) for name, shares in wanted.items()}
    cuts = np.unique(np.concatenate([[0], *ends.values()]).round(14).clip(max=1))
    middles = (cuts[1:] + cuts[:-1]) / 2
    rows = {name: np.array(list(wanted[name]))[np.searchsorted(ends[name][:-1], middles)] for name in names}
    categories = {name: "category" for name in names if isinstance(target.targets[name], dict)}
    tables = [pd.DataFrame(table).astype(categories) for table in (rows, columns)]
    if index is not None:
        tables[1].index = index
    as_given = replace(reading, counted=False, drop_empty=False)  # no answer has its own share
    samples = expanded(read_samples(tables[0], tables[1], None, np.diff(cuts), weights, as_given), None)
    encoder = replace(samples.design.encoder, missing=None, identifiers=())
    design = replace(samples.design, encoder=encoder, exact_target=True, indexes=(None, index))
    p, q = replace(samples.p, weights=None), replace(samples.q, counted=reading.counted)
    problem = TrimmedProblem.of(samples.changed(p=p, q=q, design=design), nu=1.0, **terms)
    shared = on_shared_columns(problem)
    return shared if shared.a.all() else problem


def _mean(name: str, column: Column, mean: float) -> tuple[Array, dict[Any, float]]:
    if column.kind != "numbers":
        raise ValueError(
            f"The margin of {name!r} is a mean, but the survey's column holds {column.kind}; give shares."
        )
    if not (low := column.values.min()) <= mean <= (high := column.values.max()):
        raise UnboundedError(
            f"The mean {mean:g} of {name!r} is out of reach: the survey's values run from {low:g} to {high:g}.",
            np.zeros(0),
            np.inf,
        )
    return column.values, {mean: 1.0}


def _shares(name: str, column: Column, shares: dict[Any, float]) -> tuple[np.ndarray, dict[Any, float]]:
    """The survey's column and the margin, with their levels spelt alike."""
    if column.kind not in ("labels", "numbers"):
        raise ValueError(f"The margin of {name!r} has levels, but the survey's column holds {column.kind}.")
    labels = np.where(column.missing, MISSING, as_labels(column.values.tolist()))
    coded = (int(k) if isinstance(k, bool | np.bool_) and column.kind == "numbers" else k for k in shares)
    levels = as_labels([MISSING if level is None or level != level else level for level in coded])
    wanted = dict(zip(levels, shares.values(), strict=True))
    held = set(labels)
    if unknown := [level for level, share in wanted.items() if share and level not in held]:
        lookalikes = sorted(level for level in held if plain(level) in map(plain, unknown))
        alike = "".join(f" It has {level!r}." for level in lookalikes)
        raise ValueError(
            f"The survey has nobody with the level {listing(list(map(repr, unknown)))} of {name!r}.{alike} Spell it "
            f"as the survey does, or merge it with another; its levels are {listing(sorted(map(repr, held)))}."
        )
    if unnamed := sorted(held - wanted.keys()):
        raise ValueError(
            f"The margin of {name!r} lacks the survey's level {listing(list(map(repr, unnamed)))}. Give it a share, "
            "which may be 0."
        )
    return labels, wanted


def out_of_reach(problem: TrimmedProblem, error: UnboundedError) -> UnboundedError:
    why, remedy = "no positive weights on the survey's rows meet them all", "Merge"
    if problem.divergence.is_bounded and (wider := _reaching_bounds(problem)):
        why = "no ratios between {:g} and {:g} meet them all".format(*problem.divergence.limits)
        remedy = f"dre.losses.Bounded({wider.low:g}, {wider.high:g}) would. Or merge"
    names = problem.design.sources_of(problem.moved_by(error.direction))
    return UnboundedError(
        f"The margins of {listing(list(map(repr, names)))} are out of reach: {why}. {remedy} levels or drop a margin; "
        "or come near them, with penalty=dre.L2(0.01).",
        error.direction,
        error.slope,
    )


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
