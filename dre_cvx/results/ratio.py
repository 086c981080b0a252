"""A ratio apart from the rows that it was fitted to, and its form as JSON."""

import json
from dataclasses import replace
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._utils import Array, Displayed, Frozen, Table, quoted
from ..errors import DataWarning, warn
from ..losses import Divergence
from ..storage import FORMAT, Stored, load
from ..tables import MAX_FEATURE_BYTES, Design, Support, log_share_ratios

# All that an export may hold, so that loading one runs no code but ours.
_KINDS = {"Design", "Encoder", "Layout", "Basis", "Derivation", "Derived"}
_KINDS |= {"Support", "LeftOut", "Reason", "Region", "Decay"}
_KINDS |= {"KL", "ChiSquared", "EmpiricalLikelihood", "Bounded"}


class Ratio(Frozen, Displayed):
    """A fitted ratio, without its data or its certificate: the result of `load_ratio`. A `Solution` is one too."""

    design: Design
    support: Support
    divergence: Divergence
    pieces: tuple[Any, ...]  # δ, the origin and the intercept in each region; None where it is flat

    def ratio(self, X: Any, unknown: Literal["raise", "nan"] = "raise") -> Array:
        """The estimate of p(x)/q(x) for each row of `X`. Where it overflows to inf, use `log_ratio`.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).ratio([0, 1]).round(6)
        array([0.5, 1.5])
        """
        with np.errstate(over="ignore"):
            return np.exp(self.log_ratio(X, unknown))

    def log_ratio(self, X: Any, unknown: Literal["raise", "nan"] = "raise") -> Array:
        """log r(x) = δ·f(x) − log N(δ) for each row of `X`: equation (5); or log f*′(δ·f(x) + c).

        It is ∓inf in a group that only one sample has. A level or a missing value that neither sample had is an
        error, or with ``unknown="nan"`` gives NaN.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).log_ratio([1000]).round(2)  # 1000 log 3 − log 2
        array([1097.92])
        """
        if unknown not in ("raise", "nan"):
            raise ValueError(f"unknown takes 'raise' or 'nan', not {unknown!r}.")
        encoded = self.design.encoded(X, lenient=unknown == "nan")
        rows = self.design.features(encoded) - self.pieces[0][1]
        places = self.support.places(encoded, rows)
        found = log_share_ratios(self.support.shares)[places]
        for k in np.flatnonzero(np.bincount(places)):
            if self.pieces[k] is not None:
                (delta, origin, intercept), here = self.pieces[k], places == k
                scores = (encoded[here] - origin) @ delta if k else (rows @ delta)[here]
                found[here] += self.divergence.log_ratio(scores + intercept)
        return found

    def to_json(self) -> str:
        """The ratio without its data, as text for `load_ratio`.

        It holds the columns' names and levels, the features' scales, the groups' bounds and shares, and the
        coefficients. Features or a divergence of your own are code, so they need a pickle.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.load_ratio(dre.fit([0, 1, 1, 1], [0, 1], nu=1).to_json()).ratio([0, 1]).round(6)
        array([0.5, 1.5])
        """
        design = replace(self.design.unlabelled(), unanswered=())
        support = Support(tuple(replace(group, rows=()) for group in self.support.left_out))
        parts = {"design": design, "support": support, "divergence": self.divergence, "pieces": self.pieces}
        written = {name: _written(part) for name, part in parts.items()}
        if design.basis is not None and design.basis.width:
            warn("A kernel's centres are rows of the denominator, so this holds those rows.", DataWarning)
        if labels := [name for name in design.encoder.identifiers if name in design.levels]:
            warn(f"This holds the values of the identifier {quoted(labels)}, as its levels.", DataWarning)
        return json.dumps({"dre_cvx": FORMAT, **written}, allow_nan=False)

    def _blocks(self) -> list[str | Table]:
        rows = list(zip(self.design.names, self.pieces[0][0].tolist(), strict=True))
        return ["Density ratio p/q, without its data or its certificate", Table(["feature", "δ"], rows)]


def load_ratio(source: str | PathLike[str]) -> Ratio:
    """Open what `Solution.to_json` gave. Unlike a pickle, it cannot run code.

    Parameters
    ----------
    source : str or path
        The text, or a file that holds it.

    Returns
    -------
    Ratio

    Examples
    --------
    >>> import dre_cvx as dre
    >>> text = dre.fit({"plan": ["a", "b", "b", "b"]}, {"plan": ["a", "b"]}, nu=1).to_json()
    >>> dre.load_ratio(text).ratio({"plan": ["b"]}).round(6)
    array([1.5])
    """
    is_text = isinstance(source, str) and source.lstrip().startswith("{")
    try:
        parts = json.loads(str(source) if is_text else Path(source).read_bytes())
        version = parts.pop("dre_cvx")
        found = load(version, "Ratio", {name: _read(part, version) for name, part in parts.items()})
        if len(found.design.names) != len(found.pieces[0][0]):
            raise ValueError("its features and coefficients differ in number")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"load_ratio takes what solution.to_json() gave, but found {error!r}.") from error
    return found


def _written(value: Any) -> Any:
    """Plain values stay, tuples become lists, and all else names its kind."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray | dict):
        return {kind: value.tolist() if isinstance(value, np.ndarray) else value}
    if isinstance(value, list | tuple):
        return list(map(_written, value))
    if not isinstance(value, Stored | Enum):
        return value.item() if isinstance(value, np.generic) else value
    if kind not in _KINDS or not type(value).__module__.startswith(__name__.partition(".")[0]):
        raise ValueError("Your own features or divergence are code, which JSON cannot hold. Use a pickle.")
    if isinstance(value, Enum):
        return {kind: value.value}
    names = value.__dataclass_fields__  # type: ignore[attr-defined]
    return {kind: {name: _written(getattr(value, name)) for name in names if name not in ("limit", "aside")}}


def _read(value: Any, version: int) -> Any:
    if not isinstance(value, dict):
        return tuple(_read(each, version) for each in value) if isinstance(value, list) else value
    ((kind, fields),) = value.items()
    if kind in ("ndarray", "dict"):
        return np.array(fields) if kind == "ndarray" else fields
    if kind not in _KINDS:
        raise KeyError(kind)
    if isinstance(fields, dict):
        fields = {name: _read(each, version) for name, each in fields.items()}
    return load(version, kind, fields | {"limit": MAX_FEATURE_BYTES} if kind == "Layout" else fields)
