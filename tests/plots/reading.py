"""Read back what a plot drew, and work out without the package what it should have drawn."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax


def labelled(artists, label):
    """The one artist with this label, or else the one whose label starts with it."""
    exact = [artist for artist in artists if artist.get_label() == label]
    (found,) = exact or (artist for artist in artists if (artist.get_label() or "").startswith(label))
    return found


def line(ax, label):
    return labelled(ax.lines, label).get_xydata()


def bars(ax, label):
    """A histogram's `values`, `edges` and `baseline`, on the scale where the denominator's has area 1."""
    drawn = labelled(ax.patches, label).get_data()
    if ax.get_yscale() == "linear":
        return drawn
    whole = [each.get_data() for each in ax.patches if each.get_label().startswith("denominator")][-1]
    area = whole.values @ np.diff(whole.edges)
    return drawn._replace(values=drawn.values / area, baseline=drawn.baseline / area)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_histogram(drawn, rows, masses):
    """Each bar's area is the mass of the rows under it. The end bars also hold the rows beyond them."""
    index = np.searchsorted(drawn.edges[1:-1], np.ravel(rows), side="right")
    expected = np.bincount(index, np.broadcast_to(masses, index.shape), len(drawn.values))
    assert_allclose(drawn.values * np.diff(drawn.edges), expected, atol=1e-9)


def log_ratio(X, delta, X_q, b=None):
    """Equation (5) for linear features; `b` holds the denominator's weights, which sum to 1."""
    return X @ delta - logsumexp(X_q @ delta, b=1 / len(X_q) if b is None else b)


def exact_delta(p, q, nu):
    """The unpenalised δ for one column and a whole νn: it tilts q's mean to that of the rows kept."""
    p, q = np.sort(np.ravel(p)), np.ravel(q)
    kept = round(nu * len(p))
    target = np.clip(q.mean(), p[:kept].mean(), p[-kept:].mean())
    return brentq(lambda delta: softmax(delta * q) @ q - target, -50, 50)
