"""The paper's equations in cvxpy. `dre_cvx.formulations` states each one, and offers it as a model to change.

`shown` and `label` change no value. They say how a part displays.
"""

from typing import Any, cast

import cvxpy as cp

from ._utils import Array, Mask
from .conic import keep_apart
from .latex import label, penalty, rule_symbol, shown
from .losses import KL
from .objective import Program, Side

SUFFIXES = ("", "_q")  # of the names that belong to side p, and to side q


class Named(cp.Problem):
    """A cvxpy problem whose constraints have names, as its variables do."""

    def __init__(self, objective: Any, constraints: dict[str, Any]) -> None:
        super().__init__(objective, list(constraints.values()))
        keep_apart(self.args)
        self.constraint_dict = dict(constraints)


def criterion(program: Program) -> Named:
    """(8), as printed."""
    (side,), (delta, R, custom) = program.sides, _coefficients(program)
    P, a = _sample(side)
    epsilon, t = cp.Variable(a.size, name="epsilon"), cp.Variable(name="t")
    paid, slack = _paid(side, a, epsilon)
    constraints = {"hinge": P @ delta - _log_N(side, delta) >= t - epsilon, **slack, "threshold": t >= 0}
    return Named(cp.Minimize(paid - _rule(side) * t + R), constraints | custom)


def slack_form(program: Program, always_hinged: bool = False) -> Named:
    """(7), (8) or (16). A side that trims nothing needs no slacks, unless it is `always_hinged`."""
    delta, loss, custom = _coefficients(program)
    hinges, slacks = {}, dict[str, Any]()
    for side, suffix in zip(program.sides, SUFFIXES, strict=False):
        (X, a), log_N = _sample(side), _log_N(side, delta)
        scores = side.sign * (X @ delta)
        if not (side.trims or (always_hinged and side.trimming.is_kinked)):  # (13)
            loss += log_N - a @ scores
            continue
        epsilon = cp.Variable(a.size, name=f"epsilon{suffix}")
        paid, slack = _paid(side, a, epsilon)
        slacks |= slack
        if side.t0 is None:  # (8)
            tau = cp.Variable(name=f"tau{suffix}")
            loss += paid - _rule(side) * (tau - log_N)
            hinges[f"hinge{suffix}"] = scores >= tau - epsilon
        else:  # (7) and (16)
            loss += paid
            hinges[f"hinge{suffix}"] = scores - log_N >= _rule(side) - epsilon
    return Named(cp.Minimize(loss), hinges | slacks | custom)


def delta_step(program: Program, weights: list[Array], contested: list[Mask]) -> Named:
    """The δ-subproblem of (9). Each side's `contested` rows are treated as in the slack form."""
    delta, R, constraints = _coefficients(program)
    value = -R
    for side, suffix, w, free in zip(program.sides, SUFFIXES, weights, contested, strict=False):
        X, log_N = side.sign * side.rows, _log_N(side, delta)
        mass = w.sum() if side.t0 is None else w[~free].sum()
        fixed = log_N if side.t0 is None else log_N + _rule(side)
        pull = label(w[~free] @ X[~free], r"(-Q^\top w_q)" if suffix else r"(P^\top w)")
        value += pull @ delta - mass * fixed
        if free.any():
            epsilon = cp.Variable(free.sum(), name=f"epsilon{suffix}")
            cut = cp.Variable(name=f"tau{suffix}") if side.t0 is None else fixed
            paid, slack = _paid(side, side.masses[free], epsilon)
            value += (w[free].sum() * cut if side.t0 is None else 0) - paid
            constraints |= {f"hinge{suffix}": X[free] @ delta >= cut - epsilon, **slack}
    return Named(cp.Maximize(value), constraints)


def dual(program: Program) -> Named:
    """(9) with max and min swapped, for a penalty that has a `conjugate` and a loss that has a `dual`."""
    R, f, psi = cast(Any, (program.R, program.divergence, program.trimming))
    g, cost, domain = R.conjugate()
    moments, constraints, D = 0, dict[str, Any](), r"\mathrm{KL}" if isinstance(f, KL) else "D"
    for side, suffix in zip(program.sides, SUFFIXES, strict=False):
        (X, cap), (Y, reference) = _sample(side), _sample(side, own=False)
        a, b = side.masses, side.reference.masses
        w, u = cp.Variable(len(a), name=f"w{suffix}"), cp.Variable(len(b), name=f"u{suffix}")
        m = label(cp.Variable(name=("share" if side.t0 is None else "m") + suffix), f"m{suffix}")
        divergence = f.dual(u if b.all() else u[b > 0], m, b[b > 0])
        cost += shown(divergence, rf"{D}(u{suffix} \,\|\, m{suffix} {reference.tex})")
        if side.trims and not side.is_kinked:
            cost += shown(psi.dual(w[a > 0], a[a > 0]), rf"(-{cap.tex}^\top \psi^*(w{suffix} / {cap.tex}))")
        cost -= 0 if side.t0 is None else _rule(side) * m
        moments += side.sign * (X.T @ w - Y.T @ u)
        named = {"mass": cp.sum(w) == _rule(side)} if side.t0 is None else {}
        named |= {"floor": w >= 0, "cap": w <= cap, "total": cp.sum(w) == m, "simplex": cp.sum(u) == m}
        named |= {} if isinstance(f, KL) else {"positive": u >= 0}  # KL's logarithm says as much
        named |= {} if b.all() else {"absent": u[b == 0] == 0}
        constraints |= {name + suffix: constraint for name, constraint in named.items()}
    balance = moments == label(g, penalty(R, dual=True))
    return Named(cp.Minimize(cost), {"moments": balance, **constraints, **domain})


def _sample(side: Side, own: bool = True) -> tuple[Any, Any]:
    """The side's own rows and masses, or its reference's: P and a, or Q and b."""
    sample = side.sample if own else side.reference
    rows, masses = ("P", "a") if own == (side.sign > 0) else ("Q", "b")
    return label(getattr(sample.rows, "csr", sample.rows), rows), label(sample.masses, masses)


def _log_N(side: Side, delta: Any) -> Any:
    """Over the side's reference rows."""
    reference, suffix = side.reference.live, SUFFIXES[side.sign < 0]
    log_N = side.divergence.log_normaliser(side.sign * reference.rows @ delta, reference.masses, suffix)
    return shown(log_N, (r"\log N" if isinstance(side.divergence, KL) else "A") + rf"{suffix}(\delta)")


def _rule(side: Side) -> Any:
    """Its ν or its t0."""
    return label(side.nu if side.t0 is None else side.t0, rule_symbol(side))


def _paid(side: Side, a: Any, epsilon: Any) -> tuple[Any, dict[str, Any]]:
    """−Σ a ψ(−ε), for rows that fall ε short of the threshold. Under the hinge that is Σ a ε, with ε ≥ 0."""
    suffix = SUFFIXES[side.sign < 0]
    if side.trimming.is_kinked:
        return a @ epsilon, {f"slack{suffix}": epsilon >= 0}
    return -(a @ label(side.trimming.expression(-epsilon), rf"\psi(-\epsilon{suffix})")), {}


def _coefficients(program: Program) -> tuple[Any, Any, dict[str, Any]]:
    """The variable δ, its penalty R(δ), and the problem's own constraints on it."""
    delta = cp.Variable(len(program.spread), name="delta")
    custom = {f"custom{k}": constraint for k, constraint in enumerate(program.R.restrictions(delta))}
    return delta, shown(program.R.expression(delta), penalty(program.R)), custom
