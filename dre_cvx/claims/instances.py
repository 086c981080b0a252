"""A small problem as plain numbers, which can be varied, simplified and printed as code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from .._utils import Array
from ..errors import collected
from ..penalties import Tunable
from ..problems import Problem

MOST_ROWS = 6  # of each sample
_SHARES = (0.5, 1.0, 0.75, 0.8, 0.9)  # simplest first


@dataclass(frozen=True)
class Instance:
    """A few rows, under the kind, the penalty and the constraints of `source`. The last column is their weight."""

    source: Problem
    samples: tuple[Array, Array]
    levels: dict[str, Any]

    @classmethod
    def drawn(cls, source: Any, rng: np.random.Generator) -> Self:
        """Rows of `source`, each column rounded to a power of ten about the size of its spread, or a tenth of that."""
        if not isinstance(source, Problem):
            raise ValueError(f"To search, cases has to return problems, not {type(source).__name__}.")
        digits, samples = rng.integers(2) - np.round(np.log10(source.spread)).astype(int), []
        for X, w in [(source.P, source.a), (source.Q, source.b)]:
            rows = rng.permutation(np.flatnonzero(w))[: rng.integers(2, MOST_ROWS + 1)]
            columns = [column.round(k) for column, k in zip((X[rows] + source.origin).T, digits, strict=True)]
            samples.append(np.column_stack([*columns, (w[rows] / w[rows].min()).round(1)]))
        return cls(source, (samples[0], samples[1]), {name: getattr(source, name) for name in source.levels})

    @property
    def _weights(self) -> dict[str, Array]:
        return {
            f"sample_weight_{s}": X[:, -1]
            for s, X in zip("pq", self.samples, strict=True)
            if np.ptp(X[:, -1])
        }

    def problem(self) -> Problem:
        build: Any = type(self.source)
        terms = {"penalty": self.source.penalty, "constraints": self.source.constraints}
        with collected():
            return build(*(X[:, :-1] for X in self.samples), **self.levels, **terms, **self._weights)

    def varied(self, rng: np.random.Generator) -> Self:
        """With a few entries moved by round amounts."""
        samples, steps = [X.copy() for X in self.samples], 10 ** np.round(np.log10(self.source.spread))
        for X in (samples[k] for k in rng.integers(2, size=rng.integers(1, 4))):
            row, column = rng.integers(X[:, :-1].shape)
            X[row, column] = float(
                f"{X[row, column] + rng.choice([-3, -1, -0.2, 0.2, 1, 3]) * steps[column]:.10g}"
            )
        return replace(self, samples=(samples[0], samples[1]))

    def simpler(self) -> Iterator[Self]:
        """One step simpler, the largest gains first: fewer columns, fewer rows, rounder levels, rounder entries."""
        P, Q = self.samples
        for k in range(P.shape[1] - 1) if P.shape[1] > 2 else ():
            yield replace(self, samples=(np.delete(P, k, axis=1), np.delete(Q, k, axis=1)))
        for side, X in enumerate(self.samples):
            yield from (self._with(side, np.delete(X, row, axis=0)) for row in range(len(X)) if len(X) > 1)
        for row in range(len(P)) if len(P) == len(Q) > 1 else ():  # a claim may need samples of one size
            yield replace(self, samples=(np.delete(P, row, axis=0), np.delete(Q, row, axis=0)))
        for name, level in self.levels.items():
            options = _SHARES if name.startswith("nu") else (1.0, 0.5, 2.0)
            for simpler in (
                options[: options.index(level)] if level in options else options * (level is not None)
            ):
                yield replace(self, levels=self.levels | {name: simpler})
        for side, X in enumerate(self.samples):
            for place, entry in np.ndenumerate(X):
                is_weight = place[1] == X.shape[1] - 1
                for simpler in (x for x in _rounder(float(entry)) if x or not is_weight):
                    changed = X.copy()
                    changed[place] = simpler
                    yield self._with(side, changed)

    def _with(self, side: int, X: Array) -> Self:
        return replace(self, samples=(self.samples[0], X) if side else (X, self.samples[1]))

    def code(self) -> str:
        arguments = [_written(X[:, :-1]) for X in self.samples]
        arguments += [f"{name}={level!r}" for name, level in self.levels.items()]
        terms = {"penalty": self.source.penalty, "constraints": self.source.constraints}
        arguments += [f"{name}={_as_code(term, name)}" for name, term in terms.items() if term is not None]
        arguments += [f"{name}={_written(weights)}" for name, weights in self._weights.items()]
        kind = type(self.source)
        code = f"problem = {'dre.' * kind.__module__.startswith('dre_cvx')}{kind.__name__}({', '.join(arguments)})"
        return code + "  # search is what counterexample returned" * ("search.problem" in code)


def _written(values: Array) -> str:
    return re.sub(r"\.0\b", "", str((values + 0.0).tolist()))


def _rounder(entry: float) -> list[float]:
    """Candidates that are shorter to write, or as short and nearer to 0."""

    def complexity(x: float) -> tuple[int, float]:
        return len(f"{abs(x):.10g}".replace(".", "")), abs(x)

    options = {0.0, np.sign(entry), round(entry), round(entry / 2), float(f"{entry:.1g}")}
    return sorted((float(x) for x in options if complexity(x) < complexity(entry)), key=complexity)


def _as_code(term: Any, argument: str) -> str:
    """A built-in penalty in full, and a function by its name. One with no name is that of the search's result."""
    if isinstance(term, Tunable):
        given = [
            (f.name, getattr(term, f.name)) for f in fields(term)[1:] if getattr(term, f.name) != f.default
        ]
        return f"dre.{type(term).__name__}({term.lam!r}{''.join(f', {name}={value!r}' for name, value in given)})"
    name = getattr(term, "__name__", "")
    return name if name.isidentifier() else f"search.problem.{argument}"
