"""The paper's equations in cvxpy. `dre_cvx.formulations` states each one, and offers it as a model to change.

`shown` and `label` change no value. They say how a part displays.
"""

from typing import Any, cast

import cvxpy as cp

from ._utils import Array, Mask
from .conic import keep_apart
from .latex import INSIDE, label, penalty, rule_symbol, shown
from .losses import KL
from .objective import Program, Side

SUFFIXES = ("", "_q")  # of the names that belong to side p, and to side q
_SCORED = {"": r"{{{}}}^\top P# \delta#", "_q": r"-{{{}}}^\top Q# \delta#"}  # a side's weighted scores


class Named(cp.Problem):
    """A cvxpy problem whose constraints have names, as its variables do."""

    def __init__(self, objective: Any, constraints: dict[str, Any]) -> None:
        super().__init__(objective, list(constraints.values()))
        keep_apart(self.args)
        self.constraint_dict = dict(constraints)


def criterion(program: Program) -> Named:
    """(8), as printed."""
    P, a, (side,) = program.P, program.a, program.sides
    delta, R, custom = _coefficients(program)
    epsilon, t = cp.Variable(len(P), name="epsilon"), cp.Variable(name="t")
    hinge, (paid, slack) = P @ delta - _log_N(side, delta) >= t - epsilon, _paid(side, a, epsilon)
    return Named(
        cp.Minimize(paid - _rule(side) * t + R), {"hinge": hinge, **slack, "threshold": t >= 0, **custom}
    )


def slack_form(program: Program, always_hinged: bool = False) -> Named:
    """(7), (8) or (16). A side that trims nothing needs no slacks, unless it is `always_hinged`."""
    delta, loss, custom = _coefficients(program)
    hinges, slacks = {}, dict[str, Any]()
    for side, suffix in zip(program.sides, SUFFIXES, strict=False):
        X, a, log_N = side.sign * side.rows, side.masses, _log_N(side, delta)
        if not (side.trims or (always_hinged and side.trimming.is_kinked)):  # (13)
            loss += log_N - shown((a @ X) @ delta, _SCORED[suffix].format("a#" if side.sign > 0 else "b#"))
            continue
        epsilon = cp.Variable(len(X), name=f"epsilon{suffix}")
        paid, slack = _paid(side, a, epsilon)
        slacks |= slack
        if side.t0 is None:  # (8)
            tau = cp.Variable(name=f"tau{suffix}")
            loss += paid - _rule(side) * (tau - log_N)
            hinges[f"hinge{suffix}"] = X @ delta >= tau - epsilon
        else:  # (7) and (16)
            loss += paid
            hinges[f"hinge{suffix}"] = X @ delta - log_N >= _rule(side) - epsilon
    return Named(cp.Minimize(loss), hinges | slacks | custom)


def delta_step(program: Program, weights: list[Array], contested: list[Mask]) -> Named:
    """The δ-subproblem of (9). Each side's `contested` rows are treated as in the slack form."""
    delta, R, constraints = _coefficients(program)
    value = -R
    for side, suffix, w, free in zip(program.sides, SUFFIXES, weights, contested, strict=False):
        X, a, log_N = side.sign * side.rows, side.masses, _log_N(side, delta)
        mass = w.sum() if side.t0 is None else w[~free].sum()
        fixed = log_N if side.t0 is None else log_N + _rule(side)
        value += shown((w[~free] @ X[~free]) @ delta, _SCORED[suffix].format(f"w{suffix}#")) - mass * fixed
        if free.any():
            epsilon = cp.Variable(free.sum(), name=f"epsilon{suffix}")
            cut = cp.Variable(name=f"tau{suffix}") if side.t0 is None else fixed
            paid, slack = _paid(side, a[free], epsilon)
            value += (w[free].sum() * cut if side.t0 is None else 0) - paid
            constraints |= {f"hinge{suffix}": X[free] @ delta >= cut - epsilon, **slack}
    return Named(cp.Maximize(value), constraints)


def dual(program: Program) -> Named:
    """(9) with max and min swapped, for a penalty that has a `conjugate` and a loss that has a `dual`."""
    R, f, psi = cast(Any, (program.R, program.divergence, program.trimming))
    g, cost, domain = R.conjugate()
    moments, constraints = 0, dict[str, Any]()
    for side, suffix in zip(program.sides, SUFFIXES, strict=False):
        X, a, Y, b = side.rows, side.masses, side.reference.rows, side.reference.masses
        w, u = cp.Variable(len(X), name=f"w{suffix}"), cp.Variable(len(Y), name=f"u{suffix}")
        m = label(cp.Variable(name=("share" if side.t0 is None else "m") + suffix), f"m{suffix}#")
        D, own, other = r"\mathrm{KL}" if isinstance(f, KL) else "D#", *"ab"[:: side.sign]
        cost += shown(
            f.dual(u if b.all() else u[b > 0], m, b[b > 0]), rf"{D}(u{suffix}# \,\|\, m{suffix}# {other}#)"
        )
        if side.trims and not side.is_kinked:
            cost += shown(psi.dual(w[a > 0], a[a > 0]), rf"-{{{own}#}}^\top {{\psi^*}}#(w{suffix}# / {own}#)")
        cost -= 0 if side.t0 is None else _rule(side) * m
        moments += side.sign * (X.T @ w - Y.T @ u)
        named = {"mass": cp.sum(w) == _rule(side)} if side.t0 is None else {}
        named |= {"floor": w >= 0, "cap": w <= a, "total": cp.sum(w) == m, "simplex": cp.sum(u) == m}
        named |= {} if isinstance(f, KL) else {"positive": u >= 0}  # KL's logarithm says as much
        named |= {} if b.all() else {"absent": u[b == 0] == 0}
        constraints |= {name + suffix: constraint for name, constraint in named.items()}
    return Named(cp.Minimize(cost), {"moments": moments == g, **constraints, **domain})


def _log_N(side: Side, delta: Any) -> Any:
    """Over the side's reference rows."""
    reference, suffix = side.reference.live, SUFFIXES[side.sign < 0]
    log_N = side.divergence.log_normaliser(side.sign * reference.rows @ delta, reference.masses, suffix)
    return shown(log_N, (r"\log N" if isinstance(side.divergence, KL) else "A") + rf"{suffix}#(\delta#)")


def _rule(side: Side) -> Any:
    """Its ν or its t0."""
    return label(cp.Constant(side.nu if side.t0 is None else side.t0), rule_symbol(side))


def _paid(side: Side, a: Array, epsilon: Any) -> tuple[Any, dict[str, Any]]:
    """−Σ a ψ(−ε), for rows that fall ε short of the threshold. Under the hinge that is Σ a ε, with ε ≥ 0."""
    suffix = SUFFIXES[side.sign < 0]
    if side.trimming.is_kinked:
        return a @ epsilon, {f"slack{suffix}": epsilon >= 0}
    text = rf"{{{'b' if suffix else 'a'}#}}^\top \psi#(-\epsilon{suffix}#)"
    return -shown(a @ side.trimming.expression(-epsilon), text), {}


def _coefficients(program: Program) -> tuple[Any, Any, dict[str, Any]]:
    """The variable δ, its penalty R(δ), and the problem's own constraints on it."""
    delta = cp.Variable(len(program.spread), name="delta")
    custom = {f"custom{k}": constraint for k, constraint in enumerate(program.R.restrictions(delta))}
    return delta, shown(program.R.expression(delta), penalty(program.R) or INSIDE), custom
