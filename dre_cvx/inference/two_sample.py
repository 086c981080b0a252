"""Did anything change, where, how, and by how much?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Displayed, Frozen, Table, as_count
from ..errors import DataWarning, DREError, warn
from ..results import Solution, on_left_out, on_tables, unmatched
from ..selection import Margins, Request, after_levels, choose, far_groups, require_no_identifier, with_groups
from ..tables import WHICH_WEIGHTS, Reading, Samples, as_names, expanded, read_samples
from .changes import Change, in_means, in_the_rest
from .estimates import Divergence, divergence, shown
from .hotelling import holm
from .sampling import Sampling, Survey

_MEANS = 0.7  # of the level; the other kinds of change share the rest
_LEVEL = 0.05  # for a change to be listed
_SIZES = {
    "mean": "{:+.2g} sd",
    "levels": "{:.1%} of the rows moved",
    "features": "up to {:.2g} sd",
    "spread": "×{:.2f}",
    "shape": "{:.1%} of the rows moved",
    "far values": "{:.1%} of those rows moved",
    "missing": "{:+.1%} of the rows",
    "far rows": "{:+.1%} of the rows",
}


@dataclass(frozen=True, repr=False, eq=False)
class TwoSampleTest(Frozen, Displayed):
    """The result of `two_sample_test`. It unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    pvalue : float
        For any change between the tables.
    columns : dict
        For each source column, a p-value for any change in it, adjusted for the number of columns.
    changes : tuple
        Each test's `column`, `kind`, `size` and adjusted `pvalue`, least first. The sizes, from the denominator to
        the numerator, are: for "mean", in standard deviations, and for "features", the largest of those; for "spread",
        the ratio of those deviations; for "shape", the Kolmogorov distance, and for "far values", that among the far
        rows; for "levels", the total variation; and for "missing" and "far rows", the difference in their shares.
    statistic, bulk_pvalue : float
        Hotelling's statistic and its p-value, for a change in the features' means apart from the far rows.
    divergence : Estimate
        KL(p‖q) within `fit`'s model, corrected for optimism; NaN if the samples do not overlap.
    method : {"asymptotic", "permutation", "Rao-Scott"}
        Of the test of the means.
    notes : tuple of str
    """

    statistic: float
    pvalue: float
    columns: dict[str, float]
    divergence: Divergence
    method: str
    notes: tuple[str, ...]
    bulk_pvalue: float
    changes: tuple[Change, ...]
    _lead: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def _blocks(self) -> list[str | Table]:
        rows = []
        for name, pvalue in sorted(self.columns.items(), key=lambda pair: pair[1]):
            rows.append([name, _described([c for c in self.changes if c.column == name]), shown(pvalue)])
        return [
            *self._lead,
            f"Two-sample test: p {shown(self.pvalue, '= ')}. For the means of the bulk alone, p "
            f"{shown(self.bulk_pvalue, '= ')} ({self.method}).",
            Table(["column", "change", "adjusted p-value"], rows),
            *[".columns and .changes have them all."] * (len(rows) > Table.limit),
            *repr(self.divergence).splitlines(),
            *self.notes,
        ]


def _described(changes: list[Change]) -> str:
    """The clear changes. Any other change alters the shape too, so that is named only if it stands out."""
    clear = [c for k, c in enumerate(changes) if c.pvalue <= _LEVEL and (c.kind != "shape" or k == 0)]
    said = [c.kind if np.isnan(c.size) else f"{c.kind} {_SIZES[c.kind].format(c.size)}" for c in clear]
    return "; ".join(said) or "none found"


def two_sample_test(
    X_p: Any,
    X_q: Any,
    *,
    features: Any = None,
    ignore: Any = None,
    sample_weight_p: ArrayLike | str | None = None,
    sample_weight_q: ArrayLike | str | None = None,
    frequency_weights: bool | None = None,
    seed: int = 0,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> TwoSampleTest:
    """Test whether two tables differ: in their means, or in any column's spread, shape, missing values or far rows.

    The means get 70% of the level. Their test is the score test of δ = 0 at ν = 1, on the rows that are not far out.
    With Δ the difference between the features' means and S their covariance, ::

        statistic = ΔᵀS⁻¹Δ / (1/n_p + 1/n_q)

    Its p-value is asymptotic unless a few rows, or many columns, would spoil that. It then comes from 999 permutations.
    The columns' other tests share the remaining 30%, so the whole is a weighted Bonferroni test.

    Parameters
    ----------
    X_p, X_q : tables, as for `fit`
    features : str, callable or scikit-learn transformer, optional
        Whose means are compared; "quadratic" adds correlations. They are learnt from the pooled rows.
    ignore, sample_weight_p, sample_weight_q, frequency_weights
        As for `fit`.
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        As for `standard_errors`; a column that one of them names is not tested. Each statistic then gets Rao and
        Scott's correction.
    seed : int, default 0

    Returns
    -------
    TwoSampleTest

    Examples
    --------
    >>> import numpy as np, dre_cvx as dre
    >>> new, old = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> new[:20, 0] = 999
    >>> result = dre.two_sample_test(new, old)
    >>> result.pvalue < 0.001, result.bulk_pvalue > 0.05, result.changes[0][:2]
    (True, True, ('x0', 'far rows'))
    >>> dre.two_sample_test(new * [1, 2], old).changes[0][:2]
    ('x1', 'spread')
    """
    if isinstance(X_p, Margins) or isinstance(X_q, Margins):
        raise TypeError("two_sample_test needs rows. For margins, use dre.coefficient_table on their fit.")
    rng = np.random.default_rng(as_count(seed, "seed", least=0))
    survey = Survey(clusters_p, clusters_q, strata_p, strata_q)
    ignore = [*as_names(ignore), *(name for name in survey if isinstance(name, str))]
    reading = Reading(allow_missing=True, counted=frequency_weights, blind=True, ignore=ignore)
    samples = read_samples(X_p, X_q, features, sample_weight_p, sample_weight_q, reading)
    require_no_identifier(samples)
    sampling = Sampling.of(samples, survey)
    if samples.may_be_counted:
        warn(f"These p-values would be smaller if the weights were counts. {WHICH_WEIGHTS}", DataWarning)
    far = far_groups(samples)
    bulk = samples.without(*far)
    statistic, bulk_pvalue, method, of_means = in_means(expanded(bulk, features, blind=True), sampling, rng)
    others = list(in_the_rest(bulk, sampling))
    share = _MEANS if others else 1.0
    adjusted = holm(np.array([change.pvalue for change in others])) / (1 - _MEANS)
    others = [change._replace(pvalue=min(float(p), 1.0)) for change, p in zip(others, adjusted, strict=True)]
    changes = [*(change._replace(pvalue=min(change.pvalue / share, 1.0)) for change in of_means), *others]
    columns: dict[str, float] = {}
    for change in changes:
        columns[change.column] = min(change.pvalue, columns.get(change.column, 1.0))
    changes.sort(key=lambda change: change.pvalue)
    pvalue = min([bulk_pvalue / share, 1.0, *(change.pvalue for change in others)])

    request = Request(features=features, seed=seed)
    size, lead = _divergence(samples.without(*after_levels(samples, far)), request, sampling)
    notes = (*on_tables(samples), *on_left_out(samples.support))
    return TwoSampleTest(statistic, pvalue, columns, size, method, notes, bulk_pvalue, tuple(changes), lead)


def _divergence(bulk: Samples, request: Request, sampling: Sampling) -> tuple[Divergence, tuple[str, ...]]:
    """That of the fit which `fit` would choose, and the sentence on any unmatched share."""
    try:
        choice = choose(bulk, request)
    except DREError:
        reason = "No ratio could be fitted; dre.fit says why."
        return Divergence(np.nan, np.nan, (reason,), "KL divergence", 0, 0), ()
    solution = replace(cast(Solution, choice.fit), decisions=with_groups(choice, bulk))
    return divergence(solution, sampling), tuple(unmatched(solution.groups))
