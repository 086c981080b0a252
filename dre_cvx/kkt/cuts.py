"""Stationarity for a user's own penalty and constraints, which the oracle sees only as black boxes.

A subgradient taken at a point near δ is an ε-subgradient at δ, with an ε that convexity lets us compute. The
search collects such cuts, always probing in the direction of what is still unexplained, until a convex
combination of them (plus multiples of the constraints' normals) matches the gradient with a negligible ε.
"""

from dataclasses import dataclass

import numpy as np

from .._utils import Array
from ..penalties import Penalty
from ..penalties.probes import Probe, probes
from .pooled_lp import Block
from .ties import Ties

_MOST_ROUNDS = 400
_SUM_TO_ONE = 1e3  # the weight of the rows that make each combination convex


@dataclass(frozen=True)
class Explanation:
    subgradient: Array  # of the penalty plus the constraints' indicator
    epsilon: float
    tied_weights: list[Array]


def violation(limits: list[Probe], delta: Array, spread: Array) -> float:
    """How far δ is outside the constraints, to first order, in units of log-ratio."""
    distances = [0.0]
    for limit in limits:
        values, slopes = limit(delta)
        distances.append(np.max(values / np.maximum(np.linalg.norm(slopes / spread, axis=1), 1e-300)))
    return float(np.max(distances))


def far_slope(custom: Penalty, start: Array, direction: Array, spread: Array) -> float:
    """The penalty's slope along a ray, a log-ratio of 10¹² away; infinite if the ray leaves the constraints."""
    point = start + 1e12 * direction / np.abs(direction * spread).max()
    try:
        terms, limits = probes(custom, len(start))
        if violation(limits, start, spread) <= 1e-6 and violation(limits, point, spread) <= 1e3:
            return float(sum(term(point)[1][0] @ direction for term in terms))
    except NotImplementedError:
        pass
    return np.inf


def explain(
    terms: list[Probe],
    limits: list[Probe],
    delta: Array,
    ties: Ties,
    scale: Array,
    spread: Array,
    reach: float,
) -> Explanation:
    """Find the subgradient, and the tie weights, that bring the residual closest to zero."""
    from scipy.optimize import nnls

    at_delta = [term(delta)[0].item() for term in terms]
    convex = len(terms) + len(ties.blocks)  # owners whose coefficients sum to 1; the normals come last
    cuts: list[tuple[int, Array, float, Array | None]] = []  # owner, slope, ε, tie weights
    residual, best, stalled = ties.gradient, np.inf, 0
    for round_ in range(_MOST_ROUNDS):
        way = residual / scale**2
        probe = delta + way * (reach * bool(round_) / max(np.abs(way * spread).max(), 1e-300))
        for k, term in enumerate(terms):
            value, slope = term(probe)
            cuts.append((k, slope[0], at_delta[k] - (value + slope @ (delta - probe)).item(), None))
        for k, block in enumerate(ties.blocks, start=len(terms)):
            w = _lowest(block, way)
            cuts.append((k, -block.sign * (w @ block.rows - w.sum() * block.centre), 0.0, w))
        for limit in limits:
            values, slopes = limit(probe)
            slack = -(values + slopes @ (delta - probe))
            size = np.linalg.norm(slopes / spread, axis=1)
            near = np.flatnonzero((slack <= reach * size) & (size > 0))
            cuts += [(convex, slopes[i] / size[i], slack[i] / size[i], None) for i in near]

        owners, slopes, epsilons = (np.array([cut[k] for cut in cuts]) for k in range(3))
        epsilons, members = np.maximum(epsilons, 0), owners == np.arange(convex)[:, None]
        system = np.vstack([(slopes / scale).T, 1e-3 * epsilons, _SUM_TO_ONE * members])
        wanted = np.concatenate([ties.gradient / scale, [0], np.full(convex, _SUM_TO_ONE)])
        shares = nnls(system, wanted, maxiter=50 * len(cuts))[0]
        shares /= np.append(members @ shares, 1)[owners]
        residual = ties.gradient - shares @ slopes
        used = [(share, cut) for share, cut in zip(shares, cuts, strict=True) if share > 0]
        cuts = [cut for _, cut in used]
        miss = float(np.linalg.norm(residual / scale))
        best, stalled = min(best, miss), 0 if miss < 0.999 * best else stalled + 1
        if miss < 1e-11 or stalled == 10:
            break

    of_penalty = (owners < len(terms)) | (owners == convex)
    tied = [np.sum([s * c[3] for s, c in used if c[0] == k], axis=0) for k in range(len(terms), convex)]
    return Explanation((shares * of_penalty) @ slopes, float(shares @ epsilons), tied)


def _lowest(block: Block, way: Array) -> Array:
    """The tie weights that make the gradient smallest along `way`."""
    along = block.sign * (block.rows @ way - block.centre @ way)
    if block.total is None:
        return block.masses * (along < 0)
    order, weights = np.argsort(along), np.empty(len(along))
    masses = block.masses[order]
    weights[order] = np.clip(block.total - (np.cumsum(masses) - masses), 0, masses)
    return weights
