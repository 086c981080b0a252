import os
from operator import methodcaller

import joblib
import numpy as np
import pytest

from dre_cvx._utils import parallel
from dre_cvx._utils.parallel import monte_carlo

draw = methodcaller("random")


def test_each_run_has_its_own_stream_whatever_the_number_of_runs():
    values = monte_carlo(draw, 30, 7)
    assert len(set(values)) == 30
    assert monte_carlo(draw, 5, 7) == values[:5]
    assert not set(monte_carlo(draw, 30, 8)) & set(values)


def test_a_seed_sequence_is_not_used_up_and_its_children_differ():
    root = np.random.SeedSequence(7)
    assert monte_carlo(draw, 3, root) == monte_carlo(draw, 3, root) == monte_carlo(draw, 3, 7)
    first, second = (monte_carlo(draw, 3, child) for child in root.spawn(2))
    assert not set(first) & set(second)


@pytest.mark.parametrize(
    "backend", ["threading", "multiprocessing", pytest.param("loky", marks=pytest.mark.slow)]
)
def test_every_back_end_gives_the_same_values(backend):
    expected = monte_carlo(draw, 21, 0)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert monte_carlo(draw, 21, 0) == expected


def test_progress_is_reported_before_the_last_run_starts(monkeypatch):
    started, seen = [], []

    def bar(results, label, total, show):
        for result in results:
            seen.append(len(started))
            yield result

    monkeypatch.setattr(parallel, "with_progress", bar)
    with joblib.parallel_config(backend="sequential"):
        monte_carlo(started.append, 40, 0)
    assert len(seen) == 40
    assert seen[0] < 40


def test_an_error_in_a_run_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        monte_carlo(lambda rng: 1 / 0, 3, 0)


@pytest.mark.slow
def test_the_runs_go_to_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        values, processes = zip(*monte_carlo(lambda rng: (rng.random(), os.getpid()), 21, 0), strict=True)
        assert set(processes) <= set(client.run(os.getpid).values()) - {os.getpid()}
    assert list(values) == monte_carlo(draw, 21, 0)
