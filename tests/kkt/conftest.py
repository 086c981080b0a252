import pytest


@pytest.fixture
def stays_sparse(monkeypatch):
    """Keep even a small part of a sparse matrix sparse."""
    monkeypatch.setattr(
        "dre_cvx._utils.SparseRows.like", lambda rows, X: type(rows)(X, 1e9) if min(X.shape) else X.toarray()
    )
