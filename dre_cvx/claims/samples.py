"""Where the paper's checks get their samples: from the user, from a generator, or from the search."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from itertools import takewhile
from typing import Any

import numpy as np

from .._utils import as_count
from ..penalties import L1, L2
from ..problems import TrimmedProblem
from .report import Control, Report
from .stating import claim, searched
from .steps import Steps
from .trial import Claim

Statement = Callable[..., Steps]
_TRIES = 6  # in the search, as each takes several conic solves


def own_or_drawn(draw: Callable[..., Any], n: int, d: int) -> Callable[[Statement], Statement]:
    """A function's arguments with no default are fields of a dataset, such as X_p and delta.

    The user passes all of them, or else they come from ``draw(n, d, seed=seed)``. So it gains those three arguments.
    """
    sizes = {"n": n, "d": d, "seed": 0}

    def decorate(steps: Statement) -> Statement:
        own = [each for each in signature(steps).parameters.values() if each.name not in ("seed", "drawn")]
        fields = [each.name for each in own if each.default is each.empty]
        own = [each.replace(default=None, annotation=Any) if each.name in fields else each for each in own]
        more = [Parameter(k, Parameter.KEYWORD_ONLY, default=v, annotation=int) for k, v in sizes.items()]

        @wraps(steps)
        def on_samples(*args: Any, **kwargs: Any) -> Steps:
            given = sizes | signature(on_samples).bind(*args, **kwargs).arguments
            if (missing := [name for name in fields if given.get(name) is None]) == fields:
                data = draw(given["n"], given["d"], seed=as_count(given["seed"], "seed", least=0))
                given |= {name: getattr(data, name) for name in fields}
            elif missing:
                raise ValueError(f"{missing[0]} is missing. Pass all of {', '.join(fields)}, or none.")
            yield from steps(**taken(steps, **given, drawn=bool(missing)))

        vars(on_samples).update(__signature__=Signature(own + more))
        return on_samples

    return decorate


def paper_claim(name: str, statement: str) -> Callable[[Statement], Callable[..., Report]]:
    """`claim`, for a function of samples. Its search passes those of small problems, up to its first lone control."""

    def decorate(steps: Statement) -> Callable[..., Report]:
        @wraps(steps)
        def on_problem(problem: TrimmedProblem) -> Steps:
            known = {"X_p": problem.P, "X_q": problem.Q, "nu": problem.nu, "penalty": problem.penalty}
            # Theorem 1 and Lemma 2 hold for any δ* that meets their hypotheses, so the first axis will do.
            truth, first = np.eye(len(problem.spread))[0], problem.P[:, 0]
            known |= {"delta": truth, "outliers": np.arange(len(first)) == first.argmax()}
            return takewhile(lambda step: not isinstance(step, Control), steps(**taken(steps, **known)))

        general = Claim(name, statement, on_problem, _problems, runs=0, deterministic=True, tries=_TRIES)

        @wraps(own_run := claim(name, statement)(steps))
        def check(*args: Any, **kwargs: Any) -> Report:
            return searched(own_run(*args, **kwargs), general, kwargs.get("seed", 0))

        vars(check).update(claim=general)
        return check

    return decorate


def taken(function: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """Those of the arguments that the function has."""
    return {name: value for name, value in arguments.items() if name in signature(function).parameters}


def _problems(rng: np.random.Generator) -> TrimmedProblem:
    P, Q = 2 * rng.normal(size=(2, 20, rng.integers(1, 4)))
    penalty = [None, L1(0.1), L2(0.1), L2(1)][rng.integers(4)]
    return TrimmedProblem(P + rng.uniform(0, 2), Q, rng.choice([0.5, 0.75, 0.9]), penalty)
