"""Small claims that several tests share."""

import numpy as np

import dre_cvx as dre
from dre_cvx.claims import at_most, claim, control, given


def problems(rng):
    return dre.TrimmedProblem(rng.normal(1, size=(20, 2)), rng.normal(size=(20, 2)), 0.5, dre.L2(0.25))


@claim("Growth", "‖δ‖ grows with ν.", cases=problems)
def growth(problem):
    less, more = (np.linalg.norm(dre.solve(p).delta) for p in (problem, problem.replace(nu=1)))
    yield given("ν < 1", problem.nu < 1)
    yield at_most("‖δ‖ against that at ν = 1", less, more)
    yield control("the other way round", at_most("‖δ‖ at ν = 1", more, less))
