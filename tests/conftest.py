import gc
import os

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    """The workers fill the cores, so BLAS's threads could only spin."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks the imported modules again


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def samples(rng):
    """200 rows a side in three columns; the first ten numerator rows are outliers."""
    X_p, X_q = rng.normal(size=(2, 200, 3))
    X_p += [0.8, -0.5, 0.0]
    X_p[:10] += [7, -5, 0]
    return X_p, X_q


@pytest.fixture
def stays_sparse(monkeypatch):
    """Keep even a small part of a sparse matrix sparse."""
    monkeypatch.setattr(
        "dre_cvx._utils.SparseRows.like", lambda rows, X: type(rows)(X, 1e9) if min(X.shape) else X.toarray()
    )
