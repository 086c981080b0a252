"""The user's process is theirs: its signals, warning filters, start method and streams."""

import os
import signal
import subprocess
import sys
import warnings
from textwrap import dedent

import cvxpy as cp
import numpy as np
import pytest
from joblib import parallel_config

import dre_cvx as dre
from dre_cvx import cli
from dre_cvx._utils.parallel import monte_carlo
from dre_cvx.plots import paper

needs_ecos = pytest.mark.skipif("ECOS" not in cp.installed_solvers(), reason="ECOS has no wheel here")


def run(script):
    done = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.parametrize(
    ("module", "entry", "call"),
    [
        pytest.param("ecos", "solve", "dre.solve(problem, 'primal', solver='ECOS')", marks=needs_ecos),
        pytest.param(
            "ecos",
            "solve",
            "dre.solve_model(dre.formulations.primal(problem), solver='ECOS')",
            marks=needs_ecos,
        ),
        ("scs.SCS", "solve", "dre.solve(problem, 'primal', solver='SCS')"),
    ],
)
def test_ctrl_c_inside_a_conic_solver_interrupts(module, entry, call):
    printed = run(f"""
        import os, signal, threading, {module.partition(".")[0]}
        import numpy as np, dre_cvx as dre
        from threadpoolctl import threadpool_info, threadpool_limits

        calls, real = [], {module}.{entry}
        def entered(*args, **kwargs):
            calls.append(1)
            threading.Timer(0.3, os.kill, (os.getpid(), {signal.SIGINT.value})).start()
            return real(*args, **kwargs)
        {module}.{entry} = entered

        signal.signal(signal.SIGINT, signal.default_int_handler)
        problem = dre.TrimmedProblem(*np.random.default_rng(0).normal([[[0.3]], [[0]]], size=(2, 20_000, 5)), 0.9)
        threadpool_limits(2, "blas")
        before = {{pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}}
        try:
            {call}
        except KeyboardInterrupt:
            after = {{pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}}
            print("interrupted", len(calls), before.items() <= after.items())
    """)
    assert "interrupted 1 True" in printed


def test_ctrl_c_on_the_command_line_has_no_traceback(monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cli, "_demo", interrupted)
    assert cli.main(["demo"]) == 130
    assert capsys.readouterr().err == "dre-cvx: interrupted\n"


def test_a_threaded_bootstrap_never_touches_the_warning_filters(monkeypatch):
    X_p, X_q = np.random.default_rng(0).normal([[[0.5]], [[0]]], size=(2, 60, 2))
    solution = dre.fit(X_p, X_q, 0.9, constraints=lambda delta: [cp.norm(delta) <= 0.2])
    before, entered = list(warnings.filters), []
    enter = warnings.catch_warnings.__enter__
    monkeypatch.setattr(
        warnings.catch_warnings,
        "__enter__",
        lambda self: (entered.append(sys._getframe(1).f_globals["__name__"]), enter(self))[1],
    )
    with parallel_config("threading", n_jobs=2):
        dre.bootstrap(solution, 12)
    dre.solve(solution.problem, "primal")
    assert warnings.filters == before
    assert not [name for name in entered if name.startswith("dre_cvx")]


@pytest.mark.slow
def test_warnings_from_worker_processes_reach_the_caller_once():
    def task(rng):
        warnings.warn("from a worker", UserWarning, stacklevel=1)
        return os.getpid()

    with pytest.warns(UserWarning, match="from a worker") as caught:
        assert os.getpid() not in monte_carlo(task, 6, seed=0, n_jobs=2)
    assert len(caught) == 1


@pytest.mark.slow
def test_a_progress_bar_leaves_the_start_method_free_and_needs_no_stderr():
    printed = run("""
        import multiprocessing, sys, threading, time
        from dre_cvx._utils import with_progress

        list(with_progress(range(3), "work"))
        multiprocessing.set_start_method("spawn")
        sys.stderr = None
        print(sum(time.sleep(0.8) or k for k in with_progress(range(4), "work")), threading.active_count())
    """)
    assert printed == "6 1\n"


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ({"eps_abs": 1e-7, "eps_rel": 1e-8}, (1e-7, 1e-8)),
        ({"eps": 1e-8}, (1e-8, 1e-8)),
        ({"eps_rel": 1e-8}, (1e-9, 1e-8)),
    ],
)
def test_scs_gets_the_users_tolerances(monkeypatch, given, used):
    import scs

    seen, real = [], scs.SCS.__init__
    monkeypatch.setattr(scs.SCS, "__init__", lambda *args, **kw: (seen.append(kw), real(*args, **kw))[1])
    problem = dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], 0.8)
    settings = dre.solve(problem, "primal", solver="SCS", solver_options=given).attempts[0].settings
    assert (seen[0]["eps_abs"], seen[0]["eps_rel"]) == used
    assert settings == "eps_abs={}, eps_rel={}".format(*used)


def test_figures_keeps_a_file_that_is_in_the_way(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(paper, "FIGURES", {"line": lambda seed, ax: ax.plot([0, 1])})
    (tmp_path / "line.png").write_text("mine")
    for _ in range(2):
        assert cli.main(["figures", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["line.old1.png", "line.png"]
    assert (tmp_path / "line.old1.png").read_text() == "mine"
    assert capsys.readouterr().err.count("kept the earlier line.png as line.old1.png") == 1
