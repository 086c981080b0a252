"""What a picture of a fit shows, whoever draws it: the window, and the rows by what became of them."""

from typing import Any, NamedTuple

import numpy as np

from .._utils import Array, Mask
from ..problems import Problem
from ..results import ModelSolution, Solution
from .style import DENOMINATOR, NUMERATOR, PURPLE, TRIMMED, TRIMMED_Q

Window = tuple[float, float]
_ROUNDING = 1e-9  # in a sum of weights
_FLATTEST = 1e-3  # the least range of the colour scale, which δ = 0 would shrink to a point
_TIED = 1e-6  # in a log-ratio


class Layer(NamedTuple):
    """The part of one sample's weight that met one fate: "kept", "tied" or "trimmed"."""

    sample: int
    fate: str
    label: str
    masses: Array
    colour: str


def as_fit(solution: Solution | ModelSolution) -> Any:
    return solution.as_fit() if isinstance(solution, ModelSolution) else solution


def by_fate(solution: Solution) -> list[Layer]:
    """The denominator's, then the numerator's. Rows that could share their weight in many ways get no fate."""
    problem, found = solution.problem, []
    for k, name, masses, weights, colour, cut_colour in [
        (1, "denominator", problem.b, solution.weights_q, DENOMINATOR, TRIMMED_Q),
        (0, "numerator", problem.a, solution.weights, NUMERATOR, TRIMMED),
    ]:
        tied, (aside, share) = _undecided(solution, k, masses, weights), _set_aside(problem, k)
        parts = [
            ("kept", ", kept", share * weights * ~tied, colour),
            ("tied", ", tied on the threshold", share * masses * tied, PURPLE if k == 0 else colour),
            ("trimmed", ", trimmed", share * np.maximum(masses - weights, 0) * ~tied, cut_colour),
            ("trimmed", ", set aside", aside, cut_colour),
        ]
        parts = [part for part in parts if part[2].sum() > _ROUNDING]
        is_whole = k == 1 and [fate for fate, *_ in parts] == ["kept"]
        found += [Layer(k, fate, name if is_whole else name + said, w, c) for fate, said, w, c in parts]
    return found


def _set_aside(problem: Problem, k: int) -> tuple[Array, float]:
    """The masses of a sample's rows that δ's fit leaves out, and the share of the others."""
    masses, given = (problem.a, problem.b)[k], problem.support.given
    aside = given[k] * (masses == 0) if given else 0 * masses
    return aside, float(1 - aside.sum())


def _undecided(solution: Solution, k: int, masses: Array, weights: Array) -> Mask:
    sides = solution.problem.program.at(solution.delta).sides
    if k >= len(sides) or not sides[k].side.is_kinked:
        return np.zeros(len(masses), bool)
    tied = (np.abs(sides[k].own - sides[k].threshold) <= _TIED) & (masses > 0)
    are_many, lose_weight = tied.sum() > len(solution.delta) + 1, (masses - weights) @ tied > 1e-6
    return tied & (are_many and lose_weight)


def inputs(problem: Problem) -> tuple[Array, Array]:
    design = problem.design
    if design.inputs is not None:
        return design.inputs
    is_transformed = design.user or design.basis or design.encoder.fills
    if is_transformed or set(design.encoder.kinds) != {"numbers"} or len(design.columns) > 2:
        raise ValueError(
            "plots.ratio needs samples of one or two numeric columns without gaps; use plots.scores for others."
        )
    return problem.P + problem.origin, problem.Q + problem.origin


def window(p: Array, q: Array) -> Window:
    """The range of the data, cut short of values so far out that the rest would shrink to a line."""
    low, high = np.quantile(q, [0.02, 0.98])
    low, high = min(low, np.quantile(p, 0.25)), max(high, np.quantile(p, 0.5))
    span = (high - low) or 1.0
    start, stop = max(min(p.min(), q.min()), low - 3 * span), min(max(p.max(), q.max()), high + 3 * span)
    return start - 0.03 * span, stop + 0.03 * span


def histograms(
    solution: Solution, samples: tuple[Array, Array], span: Window
) -> tuple[Array, list[tuple[Layer, str, Array, Array]]]:
    """The bins' edges; and each layer with its label, and its bars' feet and tops in its sample's stack."""
    edges = np.linspace(*span, int(np.clip(1.5 * np.sqrt(len(samples[0])), 15, 70)))
    tops, stacks = [np.zeros(len(edges) - 1)] * 2, []
    for layer in by_fate(solution):
        values, feet = samples[layer.sample], tops[layer.sample]
        has_mass = layer.masses > 1e-6 * layer.masses.max()
        tops[layer.sample] = feet + _density(values, layer.masses, edges)
        stacks.append((layer, layer.label + at_the_edge(values[has_mass], span), feet, tops[layer.sample]))
    return edges, stacks


def _density(values: Array, masses: Array, edges: Array) -> Array:
    return np.histogram(values.clip(edges[0], edges[-1]), edges, weights=masses)[0] / np.diff(edges)


def at_the_edge(rows: Array, *spans: Window) -> str:
    """For a label: how many of the rows lie outside the picture."""
    (low, high), rows = np.transpose(spans), rows.reshape(-1, len(spans))
    count = np.count_nonzero(((rows < low) | (rows > high)).any(axis=1))
    return f" ({count} far out, drawn at the edge)" if count else ""


def log_ratios(solution: Solution) -> tuple[Array, Array]:
    """The scores of the numerator's rows, and of the denominator's. Under KL they are the log-ratios."""
    problem, shift = solution.problem, solution.certificate.log_normaliser
    return problem.P @ solution.delta - shift, problem.Q @ solution.delta - shift


def score_label(solution: Solution) -> str:
    return "score: log-ratio" if solution.certificate.intercept is None else "score"


def log_ratio_map(solution: Solution, spans: list[Window], size: int) -> tuple[Array, Array, Array, float]:
    """A mesh over the two columns, the log-ratios on it, and the one at which the map's colours end."""
    x, y = np.meshgrid(*(np.linspace(*span, size) for span in spans))
    design, points = solution.problem.design, np.column_stack([x.ravel(), y.ravel()])
    is_named = (design.user or design.encoder).layout.named
    table = dict(zip(design.columns, points.T, strict=True)) if is_named else points
    seen = np.abs(solution.problem.log_ratios(solution.problem.Q, solution.delta))
    limit = max(np.quantile(seen[seen < np.inf], 0.99), _FLATTEST)
    return x, y, solution.log_ratio(table).clip(-2 * limit, 2 * limit).reshape(x.shape), float(limit)


def reweighted(solution: Solution, edges: Array) -> Array:
    """The density of the denominator's log-ratios under the ratio, with the kept rows' total."""
    u = solution.problem.program.sides[0].at(solution.delta).u
    total = solution.weights.sum() * _set_aside(solution.problem, 0)[1]
    return _density(log_ratios(solution)[1], total * u, edges)


def thresholds(solution: Solution, span: Window) -> list[tuple[float, str]]:
    """Each side's, as a log-ratio of p to q, with its label."""
    found = [(solution.threshold, f"threshold, {solution.threshold:.3g}")]
    if solution.threshold_q is not None:  # side q's scores fall as these rise
        p, q = solution.problem.program.at(solution.delta).sides
        cut = -(solution.threshold_q + q.log_normaliser) - p.log_normaliser
        found.append((cut, f"threshold on q/p, {solution.threshold_q:.3g}"))
    return [(at, label + " (off the scale)" * (not span[0] <= at <= span[1])) for at, label in found]
