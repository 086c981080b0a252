"""Random edits of each formulation, against the same edit from scratch: python -m benchmarks.fooling edits

The judge never sees a formulation. It maximises over δ on the raw rows, so an edit of the dual is judged by what it
means for δ. It tells whether there is a maximiser by solving within boxes of several sizes.
"""

import pickle
import warnings
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

import dre_cvx as dre
from dre_cvx import formulations

from .verdicts import FALSE, RIGHT, UNDECIDED, UNJUDGED

_CLOSE = 1e-5  # in value, relatively; the judge's own solves are good to about 1e-8
_GAIN = 2e-10  # between two boxes, for the objective to be still rising


@dataclass
class Idea:
    """What an edited model is meant to say. Side p's weights w obey these; any side q is as in the paper."""

    P: np.ndarray
    Q: np.ndarray
    nu: float | None  # Σ w, if it is fixed
    t0: float = 0.0
    rule_q: tuple | None = None
    cap: float = 1.0  # w ≤ cap·a
    floor: float = 0.0  # w ≥ floor·a
    first_two: float = 0.0  # w₁ + w₂ is at least this
    at_least: bool = False  # Σ w ≥ ν, which is t ≥ 0
    prices: np.ndarray | float = 0.0  # of w
    spread_cost: float = 0.0  # of ‖w‖²
    ratio_cap: float | None = None
    dropped: int = 0  # of the denominator's first rows
    terms: list = field(default_factory=list)
    limits: list = field(default_factory=list)
    coercive: bool = False


def _side(idea, delta):
    """min over w of Σ w z, by linear programming duality, and its constraints."""
    n, m, log_N = len(idea.P), len(idea.Q), cp.Variable()
    scores, relief = (idea.Q @ delta - np.log(m))[idea.dropped :], 0
    if idea.ratio_cap:
        gamma = cp.Variable(scores.size, nonneg=True)
        scores, relief = scores - gamma, idea.ratio_cap * cp.sum(gamma) / m
    over, under, lift = cp.Variable(n, nonneg=True), cp.Variable(n, nonneg=True), cp.Variable(nonneg=True)
    t = cp.Variable(nonneg=idea.at_least) if idea.nu else idea.t0
    rest = idea.P @ delta - log_N + idea.prices - t + under - over - lift * (np.arange(n) < 2)
    value = (idea.nu or 0) * t + (idea.floor * cp.sum(over) - idea.cap * cp.sum(under)) / n
    value += idea.first_two * lift
    normalised = [log_N >= cp.log_sum_exp(scores) + relief]
    if idea.spread_cost:
        return value - cp.sum_squares(rest) / (4 * idea.spread_cost), normalised
    return value, [*normalised, rest == 0]


def from_scratch(idea):
    """A function from a box for δ to the best value in it, and that δ. The value is NaN if the solver fails."""
    d = idea.P.shape[1]
    delta, low, high = cp.Variable(d), cp.Parameter(d), cp.Parameter(d)
    P, Q = idea.P - idea.Q[0], idea.Q - idea.Q[0]
    value, constraints = _side(Idea(**vars(idea) | {"P": P, "Q": Q}), delta)
    if idea.rule_q:
        value_q, constraints_q = _side(Idea(-Q, -P, *idea.rule_q), delta)
        value, constraints = value + value_q, constraints + constraints_q
    constraints += [limit(delta) for limit in idea.limits] + [delta >= low, delta <= high]
    problem = cp.Problem(cp.Maximize(value - sum(term(delta) for term in idea.terms)), constraints)

    def within(radius, centre=0.0):
        low.value, high.value = np.zeros(d) + centre - radius, np.zeros(d) + centre + radius
        for tol, step in [(1e-11, 0.9), (1e-11, 0.7), (1e-9, 0.8)]:
            settings = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tol)
            try:
                problem.solve("CLARABEL", warm_start=False, max_step_fraction=step, **settings)
            except cp.SolverError:
                continue
            if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
                return problem.value, delta.value
        return np.nan, None

    return within


def truth(idea, within, whole_numbers):
    """What there is to find, and the best value."""
    best, delta = within(1e3)
    if np.isnan(best):
        return None, best
    if np.isinf(best):
        return "infeasible" if best < 0 else "unbounded", best
    if np.abs(delta).max() > 100:
        gains = np.diff([best, within(1e4)[0], within(1e5)[0]])
        if np.isnan(gains).any() or gains[0] > _CLOSE:
            return "unbounded" if gains[1] > 5 * gains[0] else None, np.inf
    # With small whole numbers and no term to hold it, a maximiser is near 0. Other rows leave a tie to chance.
    if whole_numbers and not idea.coercive and np.abs(delta).max() > 8:
        (near, _), (far, edge) = within(8), within(11)
        if np.isnan(near + far):
            return None, best
        if far - near > _GAIN and np.abs(edge).max() > 10 and best - far < 1e-2:
            return "not attained", best
    return "attained", best


# Each edit changes the idea, and returns the model with the same change.


def _replaced(model, rng, **constraints):
    if rng.random() < 0.3:
        model.constraint_dict.update(constraints)
        return model
    return model.without_constraints(*constraints.keys() & model.constraint_dict).with_constraints(
        **constraints
    )


def _with_cost(model, term):
    return model.with_term(term if isinstance(model.objective, cp.Minimize) else -term)


def mass(model, idea, rng):
    idea.nu, idea.at_least = rng.choice([0.25, 0.5, 0.75, 0.8, 1]), rng.random() < 0.2
    total = cp.sum(model.var_dict["w"])
    if idea.t0:  # a fixed mass earns a fixed t0
        idea.at_least, earned = False, idea.t0 * idea.nu
        idea.terms.append(lambda delta: earned)
    return _replaced(model, rng, mass=total >= idea.nu if idea.at_least else total == idea.nu)


def cap(model, idea, rng):
    idea.cap = rng.choice([0.9, 1.5, 2])
    return _replaced(model, rng, cap=model.var_dict["w"] <= idea.cap / len(idea.P))


def floor(model, idea, rng):
    idea.floor = rng.choice([0.1, 0.5])
    return _replaced(model, rng, floor=model.var_dict["w"] >= idea.floor / len(idea.P))


def group(model, idea, rng):
    idea.first_two = rng.choice([0.7, 1.5, 2, 2.5]) / len(idea.P)
    return model.with_constraints(group=cp.sum(model.var_dict["w"][:2]) >= idea.first_two)


def prices(model, idea, rng):
    idea.prices = rng.normal(size=len(idea.P))
    return model.with_term(idea.prices @ model.var_dict["w"])


def even_weights(model, idea, rng):
    idea.spread_cost = rng.uniform(0.1, 5)
    return model + cp.Problem(cp.Minimize(idea.spread_cost * cp.sum_squares(model.var_dict["w"])))


def ratio_cap(model, idea, rng):
    idea.ratio_cap, u = rng.choice([1.5, 2, 3]), model.var_dict["u"]
    return model.with_constraints(ratio=u <= idea.ratio_cap * cp.sum(u) / len(idea.Q))


def drop_a_row(model, idea, rng):
    idea.dropped = 1
    return model.with_constraints(dropped=model.var_dict["u"][0] == 0)


def moments(model, idea, rng):
    """The same balance with its sides swapped or scaled; or, for no penalty, on the raw rows and with some room."""
    left, right = model.constraint_dict["moments"].args
    if idea.terms or idea.rule_q:
        return _replaced(model, rng, moments=right == left if rng.random() < 0.5 else 3 * left == 3 * right)
    room = rng.uniform(0.01, 0.2)
    idea.terms.append(lambda delta: room * cp.norm1(delta))
    difference = idea.P.T @ model.var_dict["w"] - idea.Q.T @ model.var_dict["u"]
    return _replaced(model, rng, moments=cp.abs(difference) <= room)


def limit(model, idea, rng):
    c = rng.choice([-1, 0, 0.5, 2])
    limits = [lambda d: d >= c, lambda d: d <= c, lambda d: cp.sum(d) == c, lambda d: cp.norm(d) <= 1 + c / 2]
    idea.limits.append(limits[rng.integers(4)])
    return _replaced(model, rng, limit=idea.limits[-1](model.var_dict["delta"]))


def loose_limit(model, idea, rng):
    """It cannot bind, since the ridge holds δ."""
    size = cp.abs if rng.random() < 0.5 else cp.norm
    loose = size(model.var_dict["delta"]) <= rng.choice([1e10, 1e15, 1e19, np.inf])
    return ridge(model.with_constraints(loose=loose), idea, rng)


def ridge(model, idea, rng):
    lam, centre = cp.Parameter(nonneg=True, value=7.0), rng.choice([0, -2, 2])
    model = _with_cost(model, lam * cp.sum_squares(model.var_dict["delta"] - centre))
    lam.value = value = 10 ** rng.uniform(-2, 0)
    idea.terms.append(lambda delta: value * cp.sum_squares(delta - centre))
    idea.coercive = True
    return model


def lasso_or_tilt(model, idea, rng):
    c, shape = rng.choice([0.05, 0.25, 0.5]), cp.norm1 if rng.random() < 0.5 else cp.sum
    idea.terms.append(lambda delta: c * shape(delta))
    return _with_cost(model, idea.terms[-1](model.var_dict["delta"]))


def unconstrain(model, idea, rng):
    if "custom0" not in model.constraint_dict:
        return model.with_constraints()
    del idea.limits[0]
    return model.without_constraints("custom0")


def dearer_slack(model, idea, rng):
    idea.cap = rng.choice([1.25, 2])
    return model.with_term((idea.cap - 1) * cp.sum(model.var_dict["epsilon"]) / len(idea.P))


def free_threshold(model, idea, rng):
    idea.at_least = False
    return model.without_constraints("threshold")


_ON_WEIGHTS = [mass, mass, cap, floor, group, prices, even_weights, ratio_cap, drop_a_row, moments]
_ON_DELTA = [limit, loose_limit, ridge, lasso_or_tilt, unconstrain, unconstrain]
FORMULATIONS = {
    "`criterion`": (formulations.criterion, ["trimmed"], [*_ON_DELTA, dearer_slack, free_threshold]),
    "`primal`": (formulations.primal, ["trimmed", "threshold", "two-sided"], [*_ON_DELTA, dearer_slack]),
    "`dual`": (formulations.dual, ["trimmed"], _ON_WEIGHTS),
    "`dual`, other problems": (formulations.dual, ["threshold", "symmetric", "two-sided"], _ON_WEIGHTS),
    "`delta_step`": (lambda p: formulations.delta_step(p, p.nu * p.a), ["trimmed"], _ON_DELTA),
    "`fixed_threshold`": (formulations.fixed_threshold, ["threshold"], [*_ON_DELTA, dearer_slack]),
    "`symmetric`": (formulations.symmetric, ["symmetric"], [*_ON_DELTA, dearer_slack]),
}


def _rows(rng, whole_numbers):
    d, (n, m) = rng.integers(1, 3), rng.choice([4, 6, 8], size=2)
    if whole_numbers:
        P, Q = 1.0 * (rng.random((n, d)) < 0.8), 1.0 * (rng.random((m, d)) < 0.5)
    else:
        P, Q = rng.normal(0.4, size=(n, d)), rng.normal(size=(m + 4, d))
    offset = rng.choice([0, 0, 10, 1000], d)
    return P + offset, Q + offset


def _terms(idea, rng, hooks):
    """The problem's own penalty and constraints."""
    lam, kind = 10 ** rng.uniform(-2, 0), rng.integers(5 if hooks else 4)
    parameter = cp.Parameter(nonneg=True, value=3.0)
    penalty, term = {
        2: (dre.L1(lam), lambda d: lam * cp.norm1(d)),
        3: (dre.L2(lam), lambda d: lam * cp.sum_squares(d)),
        4: (lambda d: parameter * cp.sum_squares(d + 1), lambda d: lam * cp.sum_squares(d + 1)),
    }.get(kind, (None, None))
    idea.terms, idea.coercive = [term] if term else [], kind >= 3
    idea.limits = [lambda d: d <= 2] if hooks and rng.random() < 0.4 else []
    return {"penalty": penalty, "constraints": idea.limits[0] if idea.limits else None}, parameter, lam


def edited(index):
    """A formulation's name, an edited model, the factor on its value, its idea, and whether its rows are whole."""
    rng, name = np.random.default_rng([2021, index]), [*FORMULATIONS][index % len(FORMULATIONS)]
    build, kinds, edits = FORMULATIONS[name]
    whole_numbers, kind = rng.random() < 0.5, rng.choice(kinds)
    rows, nu, t0 = _rows(rng, whole_numbers), rng.choice([0.5, 0.75, 0.9, 1]), rng.choice([0.3, 1, 2.5])
    make, levels, idea = {
        "trimmed": (dre.TrimmedProblem, [nu], Idea(*rows, nu, at_least=name == "`criterion`")),
        "threshold": (dre.ThresholdProblem, [t0], Idea(*rows, None, t0)),
        "symmetric": (dre.SymmetricProblem, [t0], Idea(*rows, None, t0, (None, t0))),
        "two-sided": (dre.TwoSidedProblem, [nu, 0.75], Idea(*rows, nu, rule_q=(0.75,))),
    }[kind]
    if name == "`delta_step`":
        idea.cap = nu
    terms, parameter, lam = _terms(idea, rng, hooks=build is not formulations.dual)
    problem = make(*rows, *levels, **terms)
    parameter.value = lam  # after the problem was built, as in a sweep that is run again
    model = build(problem)
    for edit in dict.fromkeys(rng.choice(edits, rng.integers(1, 3))):
        model = edit(model, idea, rng)
    factor = rng.choice([1, 1, 1, 2, -1, 1e-6, 1e6])
    model = model + model if factor == 2 else model if factor == 1 else float(factor) * model
    sign = 1 if "dual" in name or name == "`delta_step`" else -1
    return (
        name,
        pickle.loads(pickle.dumps(model)) if rng.random() < 0.1 else model,
        sign * factor,
        idea,
        whole_numbers,
    )


def trial(index):
    """The formulation, what there was to find, and the verdict on what `solve_model` said."""
    with warnings.catch_warnings(action="ignore"):
        name, model, factor, idea, whole_numbers = edited(index)
        within = from_scratch(idea)
        there_is, best = truth(idea, within, whole_numbers)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = dre.solve_model(model)
            delta = found.delta
        except dre.InfeasibleError:  # a dual is infeasible where δ is unbounded
            right = there_is == ("unbounded" if "dual" in name else "infeasible")
        except dre.UnboundedError as error:
            right = there_is == ("unbounded" if error.slope > 0 else "not attained")
        except (dre.NotCertifiedError, AttributeError):
            return name, there_is, UNDECIDED
        else:
            warned = {warning.category for warning in caught}
            if dre.NotCertifiedWarning in warned:
                return name, there_is, UNDECIDED
            values = [found.value / factor, within(1e-6, delta)[0]]
            there_is = None if np.isnan(values[1]) else there_is
            right = there_is == "attained" and np.allclose(values, best, rtol=_CLOSE, atol=_CLOSE)
            if right and name == "`criterion`" and idea.at_least:  # it has to say so if t ≥ 0 matters
                loss = from_scratch(Idea(**vars(idea) | {"at_least": False}))(1e3)[0] - best
                right = not loss < 1e-10 if dre.DataWarning in warned else not loss > _CLOSE
    return name, there_is, UNJUDGED if there_is is None else RIGHT if right else FALSE


def trials(indices):
    return [trial(index) for index in indices]
