"""Formats 0 and 1, which named each class by its module. Their objects open with the answers that they had."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

State = dict[str, Any]
Make = Callable[[str, Any], Any]  # today's object of a kind, from its fields

# The modules that those pickles name, and that are gone.
FORMER_MODULES = """
    _compat curves custom design diagnostics display encoding estimator history paths solution transformers
    fitting fitting.estimator fitting.raking solvers solvers.history
    problems.pieces problems.program problems.sides results.curves results.diagnostics tables.decay tables.support
    inference.divergence kkt.existence problems.two_sided
""".split()  # noqa: SIM905
_FORMER_KINDS = {"Summary": "FitSummary"}
_PARTS_OF_PIECES = ("Point", "Side", "Scores")  # which are computed again

# Format 0's attributes that lost their underscore, and those that are now derived when needed.
_RENAMED = {"_design", "_spread", "_places", "_log_normaliser", "_ray", "_worst_feature", "_remarks"}
_DERIVED = {"_l1", "_l2", "_custom", "_notes"}
_REASONS = {
    "empty": "empty",
    "decay=True left it no weight": "faded",
    "a gap sets it apart from the other values": "far",
}


def stand_in_for_former_modules(package: str, class_of: Callable[[str], type]) -> None:
    """``pickle.load`` imports the package before any module of it, and then finds these."""

    def named(name: str) -> Any:
        if name == "require_format":  # format 1 stored its number as a call of this
            return int
        if name in _PARTS_OF_PIECES:
            return type(name, (), {})
        try:
            if name[0].isupper() or name == "_Trees":
                return class_of(_FORMER_KINDS.get(name, name))
        except KeyError:
            pass
        raise AttributeError(f"No stored class is named {name!r}.")

    for path in FORMER_MODULES:
        module = sys.modules[f"{package}.{path}"] = ModuleType(f"{package}.{path}")
        vars(module)["__getattr__"] = named


def migrated(version: int, kinds: list[str], state: State, make: Make) -> State:
    """Today's attributes for an object whose class and bases have these names."""
    if version == 0:
        state = {k[1:] if k in _RENAMED else k: value for k, value in state.items() if k not in _DERIVED}
    for kind in kinds:
        if kind in _MIGRATIONS:
            state = _MIGRATIONS[kind](state, make)
    return state


def _basis(state: State, make: Make) -> State:
    """It held a function, and scikit-learn's transformers for splines."""
    expand: Any = state.pop("expand")
    formula, settings = getattr(expand, "func", expand).__name__[1:], list(getattr(expand, "args", ()))
    if formula == "splines":
        settings[2] = [None if spline is None else spline.knots.ravel() for spline in settings[2]]
    return state | {"formula": formula, "settings": tuple(settings)}


def _problem(state: State, make: Make) -> State:
    """Its design held the sample weights, and the rows that were left out."""
    design = dict(vars(state["design"]))
    old, sizes = design.pop("support", None), (len(state["a"]), len(state["b"]))
    state = _samples(state, make, design.pop("weights", (None, None)), design.pop("counted", False))
    support = make("Support", _support(old, sizes, make) if old else {})
    return state | {"design": make("Design", design), "support": support}


def _samples(state: State, make: Make, weights: Any = (None, None), counted: Any = False) -> State:
    for name, rows, masses, given in zip("pq", "PQ", "ab", weights, strict=True):
        fields = {"rows": state.pop(rows), "masses": state.pop(masses), "weights": given, "counted": counted}
        state[name] = make("Sample", fields)
    return state


def _pieces(state: State, make: Make) -> State:
    point, program = state["_point"], vars(state["_point"].program)
    fields = {name: program[name] for name in ("P", "Q", "a", "b", "rules", "R", "spread", "limit")}
    program = make("Program", _samples(fields, make))
    return {"_program": program, "_delta": point.delta, "_given": state["_weights"]}


def _support(old: Any, sizes: tuple[int, int], make: Make) -> State:
    """Format 1 took far rows for deleted ones, so they have no share. Only the one-sided groups had one."""
    nobody, faces = np.zeros(0, dtype=np.intp), iter(old.regions)
    groups: list[State] = [{"reason": "far", "rows": (nobody, nobody), "region": each} for each in old.fences]
    lost = sum(len(group.rows) for group in old.left_out if group.sample and group.reason not in _REASONS)
    for group in old.left_out:
        rows, count = (nobody, group.rows) if group.sample else (group.rows, nobody), len(group.rows)
        reason = _REASONS.get(group.reason, "one-sided")
        groups.append({"reason": reason, "rows": rows, "column": group.column})
        if group.reason not in _REASONS:
            face = vars(next(faces))
            shares = (0.0, (1 - old.share) * count / lost) if group.sample else (count / sizes[0], 0.0)
            groups[-1] |= {"region": make("Region", face | {"expanded": True}), "shares": shares}
    left_out = tuple(make("LeftOut", each | {"reason": make("Reason", each["reason"])}) for each in groups)
    return {"left_out": left_out, "decay": old.decay, "omega": old.omega}


def _solution(state: State, make: Make) -> State:
    """It held the curves itself, and told of a ridge only in a sentence."""
    decided = {name: state.pop(name, None) for name in ("nu_curve", "cv_curve")}
    remarks = decided["remarks"] = state.pop("remarks", ())
    if any(remark.startswith("A ridge penalty was added") for remark in remarks):
        decided["ridge"] = make("Ridge", {"cause": make("Cause", "unrecorded")})
    return state | {"decisions": make("Decisions", decided)}


def _path(state: State, make: Make) -> State:
    """In format 0 no point could fail, and the samples' sizes were not kept."""
    problems = [each.problem for each in state["solutions"] if each is not None]
    rows, failed = state.pop("_rows", (0, 0)), state.pop("_failed", None)
    rows = (len(problems[0].a), len(problems[0].b)) if problems else rows
    failed = np.zeros(len(state["values"]), dtype=bool) if failed is None else failed
    return state | {"rows": rows, "failed": failed}


def _bootstrap(state: State, make: Make) -> State:
    """In format 0 no resample could fail, and no denominator row was held."""
    failed = state.pop("_failed", np.zeros(len(state["delta"]), bool))
    held_q = state.pop("_held_q", np.zeros(len(state["solution"].weights_q), bool))
    return state | {"failed": failed, "held_q": held_q}


def _region(state: State, make: Make) -> State:
    return {"columns": state["columns"], "normal": state["normal"], "offset": state["level"]}


def _encoder(state: State, make: Make) -> State:
    return {"missing" if name == "gaps" else name: value for name, value in state.items()}


def _test(state: State, make: Make) -> State:
    """Only the bulk's means were tested."""
    changes = tuple(
        make("Change", {"column": name, "kind": "mean", "size": np.nan, "pvalue": pvalue})
        for name, pvalue in state["columns"].items()
    )
    return state | {"bulk_pvalue": state["pvalue"], "changes": changes}


def _estimator(state: State, make: Make) -> State:
    """The settings that format 0 lacks are as it behaved."""
    plain = {"frequency_weights": False, "missing": "raise", "screen": False, "partial_overlap": False}
    return {"numerator": None, "ignore": None, "divergence": None, "trimming": None} | plain | state


def former_function() -> None:
    """Stands for one that a ``functools.partial`` names. Only the arguments are read."""


def _dataset(state: State, make: Make) -> State:
    """It held its true log-ratio as a function with its arguments, or as a fit's method."""
    truth = state.pop("_log_ratio")
    if hasattr(truth, "args"):
        return state | {"_intercept": truth.args[1], "_cut": truth.keywords.get("cut", np.inf)}
    return state | {"_intercept": truth(np.zeros((1, len(state["delta"]))))[0]}


_MIGRATIONS = {
    "Basis": _basis,
    "Dataset": _dataset,
    "Bootstrap": _bootstrap,
    "Encoder": _encoder,
    "Path": _path,
    "Problem": _problem,
    "Pieces": _pieces,
    "Region": _region,
    "Solution": _solution,
    "TwoSampleTest": _test,
    "TrimmedDensityRatio": _estimator,
}
