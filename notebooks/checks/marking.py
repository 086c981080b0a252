"""Marking an attempt: say what is wrong with it, and never what is right."""

import warnings
from dataclasses import dataclass
from html import escape

import numpy as np

import dre_cvx as dre

EXERCISES = {}


class Wrong(Exception):
    """What a student is told."""


@dataclass(frozen=True, repr=False)
class Mark:
    exercise: str
    fault: str = ""

    def __bool__(self):
        return not self.fault

    def __repr__(self):
        return f"Exercise {self.exercise}: " + (f"not yet. {self.fault}" if self.fault else "correct.")

    def _repr_html_(self):
        colour = "#009E73" if self else "#E69F00"
        return f'<p style="border-left:4px solid {colour};padding-left:0.8em">{escape(repr(self))}</p>'


def check(name, attempt, *given):
    """Mark an attempt at the exercise of that name. `given` is what the check needs from the lesson."""
    try:
        with warnings.catch_warnings(action="ignore"):
            EXERCISES[name](_guarded(attempt) if callable(attempt) else _filled(attempt), *given)
    except Wrong as wrong:
        return Mark(name, str(wrong))
    except (TypeError, ValueError, AttributeError, LookupError, dre.DREError) as error:
        if name not in EXERCISES:
            raise ValueError(f"There is no exercise {name!r}; names are like '1.2'.") from None
        return Mark(name, f"The answer is not of the form that the question asks for ({error}).")
    return Mark(name)


def exercise(name):
    return lambda function: EXERCISES.setdefault(name, function)


def need(condition, fault):
    if not condition:
        raise Wrong(fault)


def match(found, right, what, slips=None, rtol=1e-3, atol=1e-9):
    """Fail unless `found` is `right`. `slips` maps the description of a likely mistake to the value that it gives."""
    found, right = np.squeeze(np.asarray(found, dtype=float)), np.squeeze(right)
    form = f"have the shape {right.shape}" if right.shape else "be one number"
    need(found.shape == right.shape, f"{what} should {form}, but has the shape {found.shape}.")
    need(np.isfinite(found).all(), f"{what} is not finite.")
    if np.allclose(found, right, rtol, atol):
        return
    for slip, value in {"has the wrong sign.": -right, **(slips or {})}.items():
        need(not np.allclose(found, np.squeeze(value), rtol, atol), f"{what} {slip}")
    if right.shape:
        raise Wrong(
            f"{what} is wrong in {np.sum(~np.isclose(found, right, rtol, atol))} of {right.size} entries."
        )
    raise Wrong(f"{what} is too {'high' if found > right else 'low'}.")


def _filled(answer):
    parts = (
        answer.values()
        if isinstance(answer, dict)
        else answer
        if isinstance(answer, tuple | list)
        else [answer]
    )
    need(all(part is not ... for part in parts), "Replace each ... with your answer, and run the cell again.")
    need(answer is not None, "There is no answer. Is a `return` missing?")
    return answer


def _guarded(function):
    def call(*arguments):
        try:
            answer = function(*arguments)
        except Exception as error:
            if "ellipsis" in str(error).lower():
                _filled(...)
            raise Wrong(f"Your function raised {type(error).__name__}: {error}") from error
        return _filled(answer)

    return call
