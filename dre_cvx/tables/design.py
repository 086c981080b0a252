"""The map from users' tables to the feature matrices P and Q, fitted once for both samples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils import Array, Frozen, Indices, joined, require_room
from ..features import Basis
from ..objective import Sample
from .derived import Derivation
from .encoding import Encoder
from .frames import Column, require_finite
from .transformers import UserFeatures


@dataclass(frozen=True)
class Design(Frozen):
    """A table passes through the user's function, if any; the encoder; and a built-in basis, if any."""

    names: tuple[str, ...]
    user: UserFeatures | Derivation | None
    encoder: Encoder
    basis: Basis | None
    indexes: tuple[Any, Any]  # each sample's row labels, if it had any
    inputs: tuple[Array, Array] | None  # samples of one or two numeric columns before expansion, for plots
    remarks: tuple[str, ...] = ()  # on margins that were reconciled; and the words of format 0 or 1
    exact_target: bool = False  # whether the numerator stands for known margins, and so has no noise
    aside: tuple[Mapping[str, Column], ...] = ({}, {})  # each table's ignored columns
    # The indicators of no answer to a margin, each with the way in which the target follows its share.
    unanswered: tuple[tuple[int, Array], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.user or self.encoder).layout.columns

    @property
    def limit(self) -> float:
        return self.encoder.layout.limit

    @cached_property
    def levels(self) -> dict[str, dict[int, str]]:
        """Each category's features, with their levels. They come after those of any basis."""
        features, found = self.encoder.features, dict[str, dict[int, str]]()
        if self.basis is not None:
            features = [each for each in features if each[1] is not None]
        for k, (column, level) in enumerate(features, len(self.names) - len(features)):
            if level is not None and column not in (self.encoder.fills or ()):
                found.setdefault(column, {})[k] = level
        return found

    @cached_property
    def categories(self) -> list[Indices]:
        return [np.array(list(own)) for own in self.levels.values()]

    @property
    def is_on_one_scale(self) -> bool:
        """Splines and kernels are, by design."""
        return self.basis is not None and self.basis.nodes is None

    def unlabelled(self) -> Self:
        """The same features, with nothing that describes the rows one by one."""
        encoder = replace(self.encoder, missing=None)
        return replace(self, encoder=encoder, indexes=(None, None), inputs=None, aside=({}, {}))

    @cached_property
    def sources(self) -> dict[str, str]:
        """Each feature's name, and the column that it comes from. One made of several columns is its own source."""
        columns = self.encoder.layout.columns if self.encoder.layout.named else self.columns
        if self.names == columns:
            return dict(zip(columns, columns, strict=True))
        known = {f"{column}={level}": column for column, level in self.encoder.features if level is not None}
        known |= {f"{column}^2": column for column in columns} | {column: column for column in columns}
        transformed = self.user is not None and not self.encoder.layout.named
        return {name: known.get(name) or _source(name, known, transformed) for name in self.names}

    def sources_of(self, features: Any) -> list[str]:
        """Their columns, each once."""
        return list(dict.fromkeys(self.sources[self.names[k]] for k in features))

    def encoded(self, X: Any, lenient: bool = False) -> Array:
        """New rows before any basis, as a new array. If `lenient`, those with an unknown level are NaN."""
        return self.encoder.transform(self.user(X) if self.user else X, lenient)

    def features(self, matrix: Array) -> Array:
        """The features of `encoded` rows."""
        if self.basis is None or not (unknown := np.isnan(matrix[:, :1])).any():
            return self.expanded(matrix, "X")
        return np.where(unknown, np.nan, self.expanded(np.where(unknown, 0, matrix), "X"))

    def require_known_levels(self, sample: Sample) -> None:
        """A level that only rows of weight 0 had was given no indicator, so those rows cannot come back."""
        if any(sample.masses @ (sample.rows[:, own].sum(axis=1) == 0) for own in self.categories):
            raise ValueError("These weights restore rows with a level that is new; build a new problem.")

    def expanded(self, matrix: Array, name: str) -> Array:
        if self.basis is None:
            return matrix
        require_room(len(matrix), len(self.basis.names), self.limit, "The features")
        indicators = self.encoder.indicators
        with np.errstate(over="ignore", invalid="ignore"):
            expanded = self.basis.expand(np.asarray(matrix[:, ~indicators]))
        require_finite(expanded, name, self.names)
        if indicators.any():
            return joined([expanded, matrix[:, indicators]], axis=1)
        return np.asfortranarray(expanded)


def _source(name: str, known: dict[str, str], transformed: bool) -> str:
    """Splines are named "spline0(column)", and a scikit-learn transformer's features "step__column_detail"."""
    stems = [name]
    if transformed:
        stems.append(name.split("__", 1)[-1])
        while "_" in stems[-1]:
            stems.append(stems[-1].rpartition("_")[0])
    elif name.startswith("spline"):
        stems.append(name.partition("(")[2][:-1])
    return next((known[stem] for stem in stems if stem in known), name)
