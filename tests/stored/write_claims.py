"""Store the datasets and the claims' results: python tests/stored/write_claims.py, with that release installed."""

import pickle
from pathlib import Path

import numpy as np

import dre_cvx as dre
from dre_cvx import claims, datasets


def every_dataset():
    return [
        datasets.outlier_setting(n=20),
        datasets.truncated_setting(n=20),
        datasets.cube(20, 3),
        datasets.truncated_cube(20, 3, leak=0.1),
        datasets.markov_network(4, n=20),
        datasets.diabetes(),
    ]


def papers_claims():
    summary = claims.verify("Lemma 1", "Lemma 2", quick=True)
    unmet, rates = claims.lemma_1([[1, 2], [2, 4], [3, 6]]), claims.theorem_2(n=2000, runs=2)
    return [summary, claims.proposition_1(n=60, d=2), unmet, rates]


def own_claims():
    def problems(rng):
        return dre.TrimmedProblem(rng.normal(1, size=30), rng.normal(size=30), 0.5, dre.L2(0.5))

    def at_least(least):
        @claims.claim(f"δ ≥ {least}", cases=problems, runs=3)
        def large(problem):
            delta = dre.solve(problem).delta
            yield claims.at_most("−δ", -delta, -least)
            yield claims.control("δ ≥ 99", claims.at_most("−δ", -delta, -99))

        return large

    @claims.claim("Broken", cases=problems, runs=2)
    def broken(problem):
        yield problem.nothing

    true, false = at_least(-99), at_least(1)
    return [claims.verify(true, false, broken), *(claims.counterexample(c, tries=9) for c in (true, false))]


def readings(result):
    """What a user can read from a result, as plain values."""
    if isinstance(result, datasets.Dataset):
        arrays = [result.X_p, result.X_q, result.delta, result.outliers, result.log_ratio(result.X_p)]
        return [repr(result), result.features, *(np.round(1.0 * each, 10) for each in arrays)]
    if isinstance(result, claims.Summary):
        return [result.ok, *(readings(result[report.claim]) for report in result)]
    if isinstance(result, claims.Report):
        tests = [(t.quantity, t.measured, t.bound, t.holds, t.fails) for t in result.tests]
        hypotheses = [(h.text, h.met, h.evidence) for h in result.hypotheses]
        controls = [(c.text, c.breaks) for c in result.controls]
        lines = [line.get_xydata() for line in result.plot().lines] if tests else []
        return [result.claim, result.verdict, hypotheses, tests, controls, dict(result.measurements), lines]
    return [
        result.found,
        result.code,
        result.tries,
        result.test.measured,
        dre.solve(result.problem).delta.round(6),
    ]


if __name__ == "__main__":
    results = every_dataset() + papers_claims() + (own_claims() if hasattr(claims, "claim") else [])
    with (Path(__file__).parent / f"{dre.__version__}.claims").open("xb") as file:
        pickle.dump([(pickle.dumps(result, protocol=5), readings(result)) for result in results], file, 5)
