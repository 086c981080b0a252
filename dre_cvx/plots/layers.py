"""What a picture of a fit shows, whoever draws it: the window, and the rows by what became of them."""

from typing import NamedTuple, SupportsInt

import numpy as np

from .._utils import Array, Mask
from ..problems import Problem
from ..results import Solution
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


def layers(solution: Solution) -> list[Layer]:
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
            ("trimmed", ", trimmed", share * (masses - weights) * ~tied, cut_colour),
            ("trimmed", ", set aside", aside, cut_colour),
        ]
        parts = [part for part in parts if part[2].sum() > _ROUNDING]
        for fate, said, part, shade in parts:
            plain = k == 1 and fate == "kept" and len(parts) == 1
            found.append(Layer(k, fate, name + said * (not plain), part, shade))
    return found


def _set_aside(problem: Problem, k: int) -> tuple[Array, float]:
    """The masses of a sample's rows that δ's fit leaves out, and the share of the others."""
    masses, given = (problem.a, problem.b)[k], problem.design.support.given
    aside = given[k] * (masses == 0) if given else 0 * masses
    return aside, float(1 - aside.sum())


def _undecided(solution: Solution, k: int, masses: Array, weights: Array) -> Mask:
    sides = solution.problem.program.at(solution.delta).sides
    if k >= len(sides) or not sides[k].side.trims:
        return np.zeros(len(masses), bool)
    tied = (np.abs(sides[k].own - sides[k].threshold) <= _TIED) & (masses > 0)
    return tied & (tied.sum() > len(solution.delta) + 1 and (masses - weights) @ tied > 1e-6)


def inputs(problem: Problem) -> tuple[Array, Array]:
    design = problem.design
    if design.inputs is not None:
        return design.inputs
    plain = set(design.encoder.kinds) == {"numbers"} and not (
        design.user or design.basis or design.encoder.fills
    )
    if not plain or len(design.columns) > 2:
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
    for layer in layers(solution):
        values, feet = samples[layer.sample], tops[layer.sample]
        tops[layer.sample] = feet + density(values, layer.masses, edges)
        stacks.append((layer, labelled(layer, values, span), feet, tops[layer.sample]))
    return edges, stacks


def density(values: Array, masses: Array, edges: Array) -> Array:
    return np.histogram(values.clip(edges[0], edges[-1]), edges, weights=masses)[0] / np.diff(edges)


def labelled(layer: Layer, values: Array, *spans: Window) -> str:
    """Its label, with a count of the rows that lie outside the picture."""
    low, high = np.transpose(spans)
    rows = values[layer.masses > 1e-6 * layer.masses.max()].reshape(-1, len(spans))
    return layer.label + at_the_edge(np.count_nonzero(((rows < low) | (rows > high)).any(axis=1)))


def at_the_edge(count: SupportsInt) -> str:
    return f" ({count} far out, drawn at the edge)" * bool(count)


def log_ratios(solution: Solution) -> tuple[Array, Array]:
    """Of the numerator's rows, and of the denominator's."""
    problem, shift = solution.problem, solution.certificate.log_normaliser
    return problem.P @ solution.delta - shift, problem.Q @ solution.delta - shift


def log_ratio_map(solution: Solution, x: Array, y: Array) -> Array:
    """The log-ratio over a mesh of the two columns."""
    design, points = solution.problem.design, np.column_stack([x.ravel(), y.ravel()])
    is_named = (design.user or design.encoder).layout.named
    table = dict(zip(design.columns, points.T, strict=True)) if is_named else points
    return solution.log_ratio(table).reshape(x.shape)


def colour_limit(solution: Solution) -> float:
    """The log-ratio at which a map's colours end."""
    return float(max(np.quantile(np.abs(log_ratios(solution)[1]), 0.99), _FLATTEST))


def reweighted(solution: Solution) -> Array:
    """The denominator's masses times the ratio, with the kept rows' total."""
    b = solution.problem.b
    total = solution.weights.sum() * _set_aside(solution.problem, 0)[1]
    return b * np.exp(np.where(b > 0, log_ratios(solution)[1], 0)) * total


def thresholds(solution: Solution, span: Window) -> list[tuple[float, str]]:
    """Each side's, as a log-ratio of p to q, with its label."""
    found = [(solution.threshold, f"threshold, {solution.threshold:.3g}")]
    if solution.threshold_q is not None:  # side q's scores fall as these rise
        p, q = solution.problem.program.at(solution.delta).sides
        cut = -(solution.threshold_q + q.log_normaliser) - p.log_normaliser
        found.append((cut, f"threshold on q/p, {solution.threshold_q:.3g}"))
    return [(at, label + " (off the scale)" * (not span[0] <= at <= span[1])) for at, label in found]
