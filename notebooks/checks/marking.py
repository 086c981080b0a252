"""Marking an attempt: say what is wrong with it, and never what is right."""

import inspect
import traceback
import warnings
from dataclasses import dataclass
from html import escape

import numpy as np

EXERCISES = {}
_UNFILLED = "Replace each ... with your answer, and run the cell again."


class Wrong(BaseException):
    """What a student is told. It is no `Exception`, so that no library on its way rewords it."""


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
    if name not in EXERCISES:
        raise ValueError(f"There is no exercise {name!r}; names are like '1.2'.")
    form, judge = EXERCISES[name]
    try:
        with warnings.catch_warnings(action="ignore"):
            judge(_guarded(attempt) if callable(attempt) else _filled(attempt), *given)
    except Wrong as wrong:
        return Mark(name, str(wrong))
    except Exception:  # the check tripped over the answer, in words that would mean nothing to a student
        return Mark(name, f"The answer should be {form}.")
    return Mark(name)


def exercise(name, form):
    """`form` says what kind of thing the answer is."""
    return lambda judge: EXERCISES.setdefault(name, (form, judge))


def need(condition, fault):
    if not condition:
        raise Wrong(fault)


def number(answer):
    need(np.isfinite(value := np.asarray(answer, dtype=float).item()), f"The answer is {value}.")
    return value


def match(found, right, what, slips=None, rtol=1e-3, atol=1e-9):
    """Fail unless `found` is `right`. `slips` maps the description of a likely mistake to the value that it gives."""
    found, right = np.squeeze(np.asarray(found, dtype=float)), np.squeeze(right)
    form = f"have the shape {right.shape}" if right.shape else "be one number"
    has = f"has the shape {found.shape}" if found.shape else "is one number"
    need(found.shape == right.shape, f"{what} should {form}, but {has}.")
    need(np.isfinite(found).all(), f"{what} is not finite.")
    if np.allclose(found, right, rtol, atol):
        return
    for slip, value in {"has the wrong sign.": -right, **(slips or {})}.items():
        need(not np.allclose(found, np.squeeze(value), rtol, atol), f"{what} {slip}")
    if not right.shape:
        raise Wrong(f"{what} is too {'high' if found > right else 'low'}.")
    factor = np.sum(found * right) / np.sum(right**2)
    scaled = factor > 0 and np.allclose(found, factor * right, rtol, atol)
    need(not scaled, f"{what} has the right proportions, but is too {'large' if factor > 1 else 'small'}.")
    raise Wrong(
        f"{what} is wrong in {np.sum(~np.isclose(found, right, rtol, atol))} of {right.size} entries."
    )


def _filled(answer):
    parts = [*answer.values()] if isinstance(answer, dict) else answer
    need(all(part is not ... for part in (parts if isinstance(parts, tuple | list) else [parts])), _UNFILLED)
    need(answer is not None, "There is no answer. Is a `return` missing?")
    return answer


def _guarded(function):
    def call(*arguments):
        inspect.signature(function).bind(*arguments)  # other arguments are a fault of form
        try:
            answer = function(*arguments)
        except Exception as error:
            need(... not in function.__code__.co_consts, _UNFILLED)
            line = traceback.extract_tb(error.__traceback__)[1].line
            raise Wrong(f"Your function stops at `{line}`, with {type(error).__name__}: {error}") from error
        return _filled(answer)

    return call
