"""A target's margins, read as they are published."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils import Displayed, Frozen, Table, as_number
from ..libraries import pd
from ..tables import CROSS, MISSING, Derived, as_frame, is_series, label_of, series_of

_STATISTICS = {"mean", "sd", "median", "quantiles"}
_UNITS = 10.0 ** np.arange(9, -7, -1)  # to which a figure may have been rounded
_COARSEST, _FINEST = 0.01, 1e-6  # rounding, as a share


class Margin(NamedTuple):
    """A column's `target`: its mean, or its levels' shares. These were given to the nearest `unit`, of a `total`."""

    column: Derived
    target: Any
    unit: float = _FINEST
    total: float = 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Margins(Frozen, Displayed):
    """The result of `margins`. Its `targets` give each column's mean, its statistics or its levels' figures."""

    targets: dict[Any, Any]

    def each(self) -> list[Margin]:
        return [margin for name, target in self.targets.items() for margin in _read(name, target)]

    def _blocks(self) -> list[str | Table]:
        rows = [
            [column.name, level, value]
            for column, target, *_ in self.each()
            for level, value in (target.items() if isinstance(target, dict) else [("(mean)", target)])
        ]
        return ["Margins", Table(["column", "level", "target"], rows, limit=len(rows))]


def margins(targets: Any, *more: Any) -> Margins:
    """A target population given by its margins, to pass to `fit` as the numerator.

    The fit is then raking: the weights nearest to the survey's own, in `fit`'s divergence, that meet every margin.
    The survey's other columns are ignored, and the target adds nothing to any standard error.

    Parameters
    ----------
    targets, *more : mapping, Series or data frame
        A mapping gives for each column its mean; or its levels' shares, percentages or counts; or any of "mean", "sd",
        "median" and "quantiles", as in ``{"quantiles": {0.25: 31, 0.75: 58}}``. A tuple of columns, with tuples of
        levels, is a joint margin. A Series is one margin, whose index names its columns; and so is a frame of those
        columns and then the figures. A frame of "variable", a level and a figure holds several.

    Returns
    -------
    Margins

    Notes
    -----
    The level None stands for a missing value. Where a margin has none, the respondents who did not answer keep their
    share of the weight, and it holds among the rest. Margins that agree only to their last digit are reconciled.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> survey = {"sex": ["f", "m", "m", "m"], "age": [50, 30, 40, 50]}
    >>> solution = dre.fit(dre.margins({"sex": {"f": 50, "m": 50}, "age": 45.0}), survey)
    >>> dre.balancing_weights(solution).round(3)
    array([2.   , 0.667, 0.667, 0.667])
    """
    named = _distinct("margins", (pair for each in (targets, *more) for pair in _named(each)))
    found = Margins({k: _distinct(k, v.items()) if hasattr(v, "items") else v for k, v in named.items()})
    counts = [each for each in found.each() if each.total not in (1, 100)]
    totals = {each.column.name: each.total for each in counts}
    rounding = sum(len(each.target) * each.unit * each.total for each in counts)
    if counts and np.ptp([*totals.values()]) > rounding:
        raise ValueError(f"The counts sum to {totals}, so they are not of one population. Give shares.")
    return found


def _named(targets: Any) -> Iterator[tuple[Any, Any]]:
    """Each margin's column or columns, with its target."""
    if is_series(targets) and all(names := getattr(getattr(targets, "index", None), "names", [None])):
        yield _key(names), targets
    elif hasattr(targets, "items") and (isinstance(targets, Mapping) or is_series(targets)) and len(targets):
        yield from ((_key(name if isinstance(name, tuple) else [name]), own) for name, own in targets.items())
    elif isinstance(targets, Mapping) or (frame := as_frame(targets, "It")) is None or frame.shape[1] < 2:
        raise ValueError("margins takes a dict such as {'sex': {'f': 0.5, 'm': 0.5}}, a Series or a table.")
    else:
        rows = list(zip(*(series_of(frame, name).to_list() for name in frame.columns), strict=True))
        if frame.shape[1] != 3 or frame.columns[0].lower() != "variable":
            name = _key(frame.columns[:-1])
            rows = [(name, row[:-1] if row[2:] else row[0], row[-1]) for row in rows]
        for name in dict.fromkeys(row[0] for row in rows):
            yield name, _distinct(name, (row[1:] for row in rows if row[0] == name))


def _key(columns: Any) -> Any:
    return tuple(map(str, columns)) if len(columns) > 1 else str(columns[0])


def _distinct(name: Any, pairs: Any) -> dict[Any, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{name!r} has {key!r} twice. Give it once, with its figures added up.")
        found[key] = value
    return found


def _read(name: Any, target: Any) -> Iterator[Margin]:
    given, where = target if isinstance(target, dict) else {"mean": target}, f"The margin of {name!r}"
    if isinstance(name, tuple) or not (given and given.keys() <= _STATISTICS):
        yield _of_levels(name if isinstance(name, tuple) else (name,), given)
        return
    if "mean" in given:
        mean = as_number(given["mean"], where, "a finite mean, or a dict of shares")
        yield Margin(Derived(name, (name,), "mean"), mean)
    if "sd" in given:
        sd = as_number(given["sd"], where, "an sd > 0 with a mean", lambda v: v > 0 and "mean" in given)
        yield Margin(Derived(f"{name} (variance)", (name,), "variance", mean), sd**2)
    if quantiles := dict(given.get("quantiles", {})) | ({0.5: given["median"]} if "median" in given else {}):
        points = sorted([as_number(v, where, "finite quantiles") for v in pair] for pair in quantiles.items())
        shares, ends = np.diff([0, *(share for share, _ in points), 1]), tuple(end for _, end in points)
        if (shares <= 0).any() or (np.diff(ends) <= 0).any():
            raise ValueError(f"{where} takes quantiles that rise with their shares, which lie in (0, 1).")
        column = Derived(f"{name} (quantiles)", (name,), "quantiles", ends)
        yield Margin(column, dict(zip(column.bins, shares.tolist(), strict=True)))


def _of_levels(sources: tuple[str, ...], target: dict[Any, Any]) -> Margin:
    name, cells = CROSS.join(sources), [k if isinstance(k, tuple) else (k,) for k in target]
    where, takes = f"The margin of {name!r}", "shares, percentages or counts"
    if {len(cell) for cell in cells} != {len(sources)}:
        raise ValueError(f"{where} takes a figure for each level, or each tuple of levels.")
    figures = np.array([as_number(each, where, takes, lambda v: 0 <= v < np.inf) for each in target.values()])
    total, multiples = float(figures.sum()), figures / _UNITS[:, None]
    digit = max(_UNITS[np.isclose(multiples, multiples.round(), 1e-7, 0).all(axis=1)], default=0)
    unit = float(np.clip(digit / (total or 1), _FINEST, _COARSEST))
    are_counts = total >= 110 or (digit >= 1 and 1 < total <= 90)
    whole = total if are_counts else 1 if total < 10 else 100
    if abs(total / whole - 1) > len(cells) * unit * 0.51:
        raise ValueError(
            f"The figures of {name!r} sum to {total:.7g}, which is not 1 or 100 to their rounding. Add any level that "
            "is missing, or divide by that sum."
        )
    labels = [[MISSING if pd.isna(level) else label_of(level) for level in cell] for cell in cells]
    shares = _distinct(name, zip(map(CROSS.join, labels), (figures / total).tolist(), strict=True))
    known = tuple(tuple(dict.fromkeys(own)) for own in zip(*labels, strict=True))
    return Margin(Derived(name, sources, "levels", known), shares, unit, whole)
