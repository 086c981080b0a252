"""Models as mathematics, the results of edited ones, and joined ones."""

import pickle
import re

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dre_cvx as dre
from dre_cvx import latex
from dre_cvx.formulations import Model, criterion, delta_step, dual, join, primal
from dre_cvx.losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Hinge, Soft

X_p, X_q = np.random.default_rng(0).normal([[[0.8, -0.5]], [[0, 0]]], size=(2, 30, 2))
PROBLEM = dre.TrimmedProblem(X_p, X_q, 0.75, dre.L2(0.1))
LOSSES = [
    (KL(), Hinge()),
    (ChiSquared(), Soft(0.3)),
    (EmpiricalLikelihood(), Hinge()),
    (Bounded(0.2, 5), Soft(1)),
]
x, X = cp.Variable(3, name="x"), cp.Variable((2, 2), name="X")


def bare(thing):
    """Its LaTeX without the spacing and the braces."""
    return re.sub(
        r"\\[, ]|\\q?quad|\\mathrm|\\mathbf|[ {}]",
        "",
        thing if isinstance(thing, str) else thing._repr_latex_(),
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (-(x[0] - 2 * x[1]), "-(x[0]-2x[1])"),
        (-3 * (x + 1), "-3(x+1)"),
        ((x - 1) ** 2, "(x-1)^2"),
        (cp.sum(x[1:] + 1), r"1^\top(x[1:]+1)"),
        (cp.norm(x, 3) / 2, r"\frac\|x\|_32"),
        (cp.sum(X, axis=0), "sum(X,0)"),
        (cp.norm(X, 2, axis=1), "pnorm(X,2,1,1024)"),
        (cp.huber(x, 2), "huber(x,2)"),
        (np.arange(3.0) @ x + cp.sum(cp.multiply(np.arange(3.0), x)), r"C_1^\topx+1^\top(C_2\circx)"),
        (1e-7 * x, "10^-7x"),
        (cp.Parameter(name="gamma") * cp.Variable(name="a$b#"), r"\gammaa\$b\sharp"),
    ],
)
def test_an_expression_keeps_its_signs_its_brackets_and_its_settings(expression, expected):
    assert bare(latex.trees.numbered(latex.tex(expression))) == expected


def test_a_model_has_symbols_for_its_numbers():
    text = bare(criterion(PROBLEM))
    assert r"minimize&a^\top\epsilon-\nut+\lambda_2\|\delta\|_2^2" in text
    assert r"t-\epsilon\leP\delta-\logN(\delta)[hinge]" in text
    assert "boxed" not in text


def test_edits_are_marked_and_survive_a_pickle():
    model = dual(PROBLEM)
    w, u, m = (model.var_dict[name] for name in ("w", "u", "share"))
    edited = model.without_constraints("mass", "floor").with_term(cp.sum_squares(w))
    text = bare(edited := edited.with_constraints(mass=cp.sum(w) == 0.7, low=u <= 3 * m * PROBLEM.b))
    assert r"\boxed1^\topw=0.7[mass\text,replaced]" in text
    assert r"\boxedu\le3mb[low\text,added]" in text  # b, though a has the same numbers
    assert r"\textremoved[floor]" in text
    assert r"\underbrace\left(\|w\|_2^2\right)_\textadded" in text
    assert r"w\lea[cap]" in text
    assert "mass" in bare(fresh := pickle.loads(pickle.dumps(dual(PROBLEM))))
    assert r"w\lea[cap]" in bare(fresh)
    assert bare(pickle.loads(pickle.dumps(edited))) == text


@pytest.mark.parametrize(("divergence", "trimming"), LOSSES, ids=repr)
def test_every_problem_and_model_defines_its_loss(divergence, trimming):
    loss = {"penalty": dre.ElasticNet(0.1), "divergence": divergence, "trimming": trimming}
    kinds = {
        dre.TrimmedProblem: [0.8],
        dre.ThresholdProblem: [1],
        dre.SymmetricProblem: [1],
        dre.TwoSidedProblem: [0.8, 1],
    }
    for problem in (kind(X_p, X_q, *rules, **loss) for kind, rules in kinds.items()):
        for text in (each._repr_latex_() for each in (problem, primal(problem), dual(problem))):
            assert text.count("{") == text.count("}")
            assert not re.search("C_|#|@", text)
            assert ("f^*(s) =" in text) == (divergence != KL())
            assert (r"\log N" in text or "{KL}" in text) == (divergence == KL())
            assert (r"\psi(s) =" in text) == (trimming != Hinge())


def test_a_problem_shows_a_users_own_terms_and_loss():
    class Hellinger(dre.losses.Divergence):
        def conjugate(self, s):
            return 4 * cp.inv_pos(2 - s) - 2

    own = {
        "penalty": lambda d: cp.norm(d) + d[0],
        "constraints": lambda d: [d >= 0],
        "divergence": Hellinger(),
    }
    text = bare(PROBLEM.replace(**own))
    assert all(part in text for part in (r"-(\|\delta\|_2+\delta[0])", r"0\le\delta", "f^*(s)=4(2-s)^-1-2"))


@pytest.mark.parametrize(("divergence", "trimming"), LOSSES, ids=repr)
@pytest.mark.parametrize("formulation", [primal, dual])
def test_an_edited_model_reads_as_the_problem_that_it_has_become(formulation, divergence, trimming):
    problem = PROBLEM.replace(divergence=divergence, trimming=trimming)
    model = formulation(problem)
    if formulation is dual:
        model, other = model.without_constraints("mass"), problem.replace(nu=0.85)
        model = model.with_constraints(mass=cp.sum(model.var_dict["w"]) == 0.85)
    else:
        model, other = (
            model.with_term(cp.sum_squares(model.var_dict["delta"])),
            problem.replace(penalty=dre.L2(1.1)),
        )
    found, fit = pickle.loads(pickle.dumps(dre.solve_model(2 * model))), dre.solve(other)
    assert_allclose(found.ratio(X_q), fit.ratio(X_q), atol=1e-4)
    assert found.coefficients == pytest.approx(fit.coefficients, abs=1e-4)
    assert_allclose(found.weights, fit.weights, atol=1e-4)
    assert_array_equal(found.trimmed_index, fit.trimmed_index)


def test_the_plots_take_it():
    problem = dre.TrimmedProblem(X_p, X_q, 0.75, dre.L2(0.1), features="pairwise")
    found, fit = dre.solve_model(primal(problem)), dre.solve(problem)
    for plot in (dre.plots.ratio, dre.plots.balance):
        for ours, theirs in zip(plot(found).lines, plot(fit).lines, strict=True):
            assert_allclose(ours.get_xydata(), theirs.get_xydata(), atol=1e-4)
    assert_allclose(dre.plots.edges(found).images[0].get_array(), fit.edges, atol=1e-4)
    assert dre.plots.scores(found).lines[0].get_xdata()[0] == pytest.approx(fit.threshold, abs=1e-4)


def test_a_ratio_that_is_not_the_models_own_says_so():
    model = dual(PROBLEM)
    found = dre.solve_model(model.with_constraints(low=model.var_dict["u"] <= 1.2 * 0.75 * PROBLEM.b))
    with pytest.warns(dre.DataWarning, match="not the model's own ratio"):
        assert found.ratio(X_q).max() > 1.2
    with pytest.raises(AttributeError, match="needs the problem"):
        dre.solve_model(Model(model.objective, model.constraint_dict)).ratio(X_q)


@pytest.mark.parametrize("formulation", [primal, dual])
def test_joined_models_keep_their_own_answers_until_they_are_tied(formulation):
    problems = {
        "early": PROBLEM,
        "late": dre.TrimmedProblem(X_p[:20] + 1, X_q, 0.88, dre.L2(0.3), divergence=ChiSquared()),
    }
    both = join(early=2 * formulation(problems["early"]), late=formulation(problems["late"]))
    found = dre.solve_model(both / 4)
    for name, fit in ((name, dre.solve(problem)) for name, problem in problems.items()):
        assert_allclose(found.parts[name].ratio(X_q), fit.ratio(X_q), atol=1e-4)
        assert_allclose(found.parts[name].weights, fit.weights, atol=1e-4)
    assert "P^(late)" in bare(both)
    with pytest.raises(AttributeError, match=r"parts\['early'\]"):
        _ = found.delta


def test_a_model_joined_to_itself_and_tied_has_its_answer_and_follows_its_parameters():
    lam = cp.Parameter(nonneg=True, value=1.0)
    model = primal(PROBLEM.replace(penalty=lambda d: lam * cp.sum_squares(d)))
    both = join(a=model, b=model)
    tied = both.with_constraints(same=both.var_dict["a.delta"] == both.var_dict["b.delta"])
    lam.value = 0.1
    assert_allclose(dre.solve_model(tied).parts["b"].delta, dre.solve(PROBLEM).delta, atol=1e-5)
    assert "^(" not in bare(model)
    step = delta_step(PROBLEM, PROBLEM.at([1, 0]).weights)
    for wrong in ({"a": model, "b": step}, {"a": both}, {"a": PROBLEM}, {}):
        with pytest.raises((ValueError, TypeError), match="join takes"):
            join(**wrong)


def test_a_built_in_penalty_keeps_its_symbol_beside_constraints():
    problem = PROBLEM.replace(constraints=lambda delta: [cp.norm1(delta) <= 2])
    for text in map(bare, (problem, primal(problem))):
        assert all(part in text for part in (r"\lambda_2\|\delta\|_2^2", r"\|\delta\|_1\le2"))
