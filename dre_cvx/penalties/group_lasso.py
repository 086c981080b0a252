"""The group lasso, as a user states it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._utils import listing
from .elastic_net import Tunable
from .separable import Separable

Grouped = Separable  # pickles of format 1 look it up here


@dataclass(frozen=True, repr=False)
class GroupL1(Tunable):
    """The group lasso R(δ) = λ Σ_g ‖f_g ∘ δ_g‖₂, which sets whole groups of coefficients to exactly zero.

    Parameters
    ----------
    lam : float or "auto"
        The strength λ ≥ 0. With "auto", `fit` chooses it by cross-validation.
    groups : list of lists, optional
        Each holds features' positions in δ, or names; a source column's name stands for all of its features. A feature
        that is not listed is a group by itself. By default a group is the features of one source column, such as
        a category's levels or a spline's basis.
    factors : sequence or mapping, optional
        One for each feature, as for `L1`. A group's size does not change them; for the common weighting, give
        each feature the square root of its group's size.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.cube(n=500, d=6)  # only the first two columns matter
    >>> dre.fit(data.X_p, data.X_q, 0.8, dre.GroupL1(0.1, [[0, 1], [2, 3], [4, 5]])).delta != 0
    array([ True,  True, False, False, False, False])
    """

    groups: Any = None

    _l1_share = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups is not None:
            groups = tuple(tuple(map(_member, _listed(group))) for group in _listed(self.groups))
            object.__setattr__(self, "groups", groups)
            _require_disjoint([member for group in groups for member in group])

    def unit(self, features: Mapping[str, str]) -> Separable:
        lasso, by_source = super().unit(features), dict[str, list[int]]()
        for k, source in enumerate(features.values()):
            by_source.setdefault(source, []).append(k)
        groups = list(by_source.values()) if self.groups is None else self._positions([*features], by_source)
        penalised = (np.array(group)[lasso.l1[group] > 0] for group in groups)
        return replace(lasso, blocks=tuple(block for block in penalised if len(block) > 1))

    def _positions(self, names: list[str], by_source: dict[str, list[int]]) -> list[list[int]]:
        known: dict[str | int, list[int]] = {key: [k] for k, name in enumerate(names) for key in (k, name)}
        known.update(by_source.items())
        if unknown := [repr(member) for group in self.groups for member in group if member not in known]:
            features = f"{listing(names)}, at positions 0 to {len(names) - 1}"
            raise ValueError(f"groups holds {listing(unknown)}, but the features are {features}.")
        groups = [[k for member in group for k in known[member]] for group in self.groups]
        _require_disjoint([names[k] for group in groups for k in group])
        numbers = [member for group in self.groups for member in group if isinstance(member, int)]
        if numbers and max(numbers) < len(by_source) < len(names):
            raise ValueError(
                f"groups holds positions that could be those of the columns, {listing([*by_source])}, or of the "
                f"{len(names)} features made of them. Give names instead."
            )
        return groups


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not (np.iterable(values) and (members := list(values))):
        raise ValueError(f"groups takes non-empty lists in a list, as in [[0, 1], ['age']], not {values!r}.")
    return members


def _member(member: Any) -> str | int:
    if isinstance(member, bool) or not isinstance(member, str | Integral):
        raise ValueError(f"groups takes the features' positions or names, not {member!r}.")
    return str(member) if isinstance(member, str) else int(member)


def _require_disjoint(members: list[Any]) -> None:
    if len(set(members)) < len(members):
        raise ValueError(
            f"groups holds {max(members, key=members.count)!r} more than once, but groups may not overlap. "
            "For overlapping ones, write the penalty as a function of δ."
        )
