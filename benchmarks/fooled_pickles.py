"""Custom terms across a pickle and a new process, against cvxpy by hand: python -m benchmarks.fooling pickles

One interpreter stores a batch of cases, and a new one opens them. Before each case both wind cvxpy's count of its
objects back to below 100, so that the numbers overlap as in two runs of a short script.
"""

import pickle
import warnings
from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from joblib.externals.loky import ProcessPoolExecutor  # multiprocessing cannot spawn from joblib's workers

import dre_cvx as dre

from .verdicts import FALSE, RIGHT, UNDECIDED, UNJUDGED

_CLOSE = 1e-3  # in δ, which a ridge makes unique
SCRIPT = SimpleNamespace()  # a script's globals, which each process makes for itself


# Each hook reads `held`: a strength `lam`, a Variable `u`, and a Variable `boxed` between ±lam. None means SCRIPT.


def own_variable(held, delta):
    held = held or SCRIPT
    return held.lam * cp.norm1(held.u) + cp.sum_squares(delta - held.u) + _ridge(delta)


def inner_variable(held, delta):
    u = cp.Variable(2)
    return (held or SCRIPT).lam * cp.norm(u) + cp.norm1(delta - u) + _ridge(delta)


def no_variable(held, delta):
    return cp.sum(cp.huber(delta, (held or SCRIPT).lam)) + _ridge(delta)


def bounded_variable(held, delta):
    return cp.sum_squares(delta - (held or SCRIPT).boxed) + _ridge(delta)


def shared_variable(held, delta):
    held = held or SCRIPT
    return held.lam * cp.sum_squares(held.u - 1) + _ridge(delta)


def _link(held, delta):
    return [cp.cumsum(delta) == (held or SCRIPT).u]


def _ridge(delta):
    return 0.05 * cp.sum_squares(delta)


def _band(u, delta):
    return [cp.abs(delta - u) <= 0.1, cp.sum(u) == 0]


HOOKS = [own_variable, inner_variable, no_variable, bounded_variable, shared_variable]
USES = ["solved again", "certified again", "constrained", "swept in a model", "stored as a model"]


def _case(index):
    rng = np.random.default_rng([2022, index])
    case = SimpleNamespace(hook=HOOKS[index % len(HOOKS)], use=USES[index // len(HOOKS) % len(USES)])
    case.rows = rng.normal([1, -0.5], size=(10, 2)), rng.normal(size=(10, 2))
    case.lam, case.later = rng.uniform(0.02, 0.5, 2)
    case.is_global, case.is_parameter, case.changes = rng.random(3) < 0.5
    case.is_parameter |= case.use == "swept in a model"
    case.differs = case.is_global and rng.random() < (0.5 if case.is_parameter else 0.1)
    case.method, case.before = rng.choice(["auto", "primal"]), rng.integers(1, 100, 2)
    return case


def _objects(lam, is_parameter):
    lam = cp.Parameter(nonneg=True, value=lam) if is_parameter else lam
    return {"lam": lam, "u": cp.Variable(2), "boxed": cp.Variable(2, bounds=[-lam, lam])}


def _store(index):
    case = _case(index)
    ID_COUNTER.count = int(case.before[0])
    objects = SCRIPT if case.is_global else SimpleNamespace()
    vars(objects).update(_objects(case.lam, case.is_parameter))
    held = None if case.is_global else objects
    links = partial(_link, held) if case.hook is shared_variable else None
    problem = dre.TrimmedProblem(*case.rows, 0.8, partial(case.hook, held), constraints=links)
    if case.use == "stored as a model":
        return pickle.dumps((dre.formulations.primal(problem), None))
    solution = dre.solve(problem)
    if case.changes and case.is_parameter:
        objects.lam.value = case.later
    elif case.changes:
        objects.lam = case.later
    return pickle.dumps((solution, held))


def _open(index, stored):
    """δ, or None if the package says that it cannot vouch for one."""
    case = _case(index)
    ID_COUNTER.count = int(case.before[1])
    if case.is_global:
        vars(SCRIPT).update(_objects(case.later if case.differs else case.lam, case.is_parameter))
    u = cp.Variable(2, name="band")
    with warnings.catch_warnings(record=True, action="always") as caught:
        result, held = pickle.loads(stored)
        try:
            delta = _used(case, result, held or SCRIPT, u)
        except dre.NotCertifiedError:
            return None
    # That a parameter has changed is no excuse: the problem has to keep its values.
    doubts = [w for w in caught if w.category is dre.NotCertifiedWarning or "no longer" in str(w.message)]
    return None if doubts else delta


def _used(case, result, held, u):
    if case.use == "stored as a model":
        return dre.solve_model(result.with_constraints(band=_band(u, result.var_dict["delta"]))).delta
    problem = result.problem
    if case.use == "certified again":
        verdicts = [dre.certify(problem, result.delta + step).ok for step in (0, 0.05)]
        return result.delta if verdicts == [True, False] else np.nan
    if case.use == "swept in a model":
        model, held.lam.value = dre.formulations.primal(problem), case.later
        return dre.solve_model(model).delta
    if case.use == "constrained":
        links = problem.constraints or (lambda delta: [])
        problem = problem.replace(constraints=lambda delta: links(delta) + _band(u, delta))
    return dre.solve(problem, case.method).delta


def _by_hand(index):
    case = _case(index)
    held = SimpleNamespace(**_objects(case.later if case.use == "swept in a model" else case.lam, False))
    delta, (P, Q) = cp.Variable(2), case.rows
    constraints = _link(held, delta) if case.hook is shared_variable else []
    constraints += _band(cp.Variable(2), delta) if case.use in ("constrained", "stored as a model") else []
    fit = cp.sum_smallest(P @ delta, 8) / 10 - 0.8 * cp.log_sum_exp(Q @ delta)
    problem = cp.Problem(cp.Maximize(fit - case.hook(held, delta)), constraints)
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, max_step_fraction=0.8)
    return delta.value if problem.status == cp.OPTIMAL else None


def _in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, initializer=warnings.simplefilter, initargs=["ignore"]) as pool:
        return list(pool.map(function, *arguments))


def trials(indices):
    """For each case: the kind of term, what was done with it after loading, and the verdict."""
    deltas = _in_a_new_process(_open, indices, _in_a_new_process(_store, indices))
    with warnings.catch_warnings(action="ignore"):
        return [_judged(index, delta) for index, delta in zip(indices, deltas, strict=True)]


def _judged(index, delta):
    case, truth = _case(index), _by_hand(index)
    if delta is None or truth is None:
        verdict = UNDECIDED if delta is None else UNJUDGED
    else:
        verdict = RIGHT if np.allclose(delta, truth, rtol=0, atol=_CLOSE) else FALSE
    return case.hook.__name__.replace("_", " "), case.use, verdict
