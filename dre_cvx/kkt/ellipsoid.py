"""The set of v with ‖Av‖ ≤ 1, where A may be ill-conditioned, singular or very wide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dtrtri

from .._utils import Array, Indices, Mask, SparseRows
from .scores import EPSILON, chunks

_TRUSTED = 1e-10  # the least eigenvalue, over the largest, that a Gram matrix gets right to a few digits
_RESOLVED = 1e13  # the largest condition number at which the rows themselves still do
_COLLINEAR = 1e-12  # a singular value, over the largest, that is rounding in the data
_OFF_NULL = 1e-10  # a row's cosine with a null direction that is more than rounding
_SAME = 1e-13  # relative: computed features, such as splines, that differ by rounding alone
_PROBES = 3


@dataclass(frozen=True)
class Ellipsoid:
    """Every such v is ``axes @ β + lone * γ`` with ‖β‖, ‖γ‖ ≤ 1, plus a direction that no row of A sees."""

    axes: Array  # only in `columns`, as they are 0 elsewhere
    columns: Indices
    lone: Array
    spanned: Array | None = None  # orthonormal columns that γ has no part along

    def reach(self, rows: Array, centre: Array) -> Array:
        """The largest value of (row − centre)·v, for each row."""
        count, lone = np.searchsorted(self.columns, len(centre)), self.lone[: len(centre)]
        used = slice(None) if count == len(centre) else self.columns[:count]
        axes, reach = self.axes[:count], np.empty(len(rows))
        middle = centre[used] @ axes
        for part in chunks(rows):
            piece = rows[part]
            images = piece[:, used] @ axes
            images -= middle
            reach[part] = np.sqrt(np.einsum("ij,ij->i", images, images))
            if self.spanned is not None:
                rest, span = (np.asarray(piece) - centre) * lone, self.spanned[: len(centre)]
                reach[part] += np.sqrt(np.square(rest - rest @ span @ span.T).sum(axis=1))
            elif isinstance(piece, SparseRows):  # by the triangle inequality
                reach[part] += np.sqrt(np.square(piece) @ lone**2) + np.linalg.norm(centre * lone)
            elif lone.any():
                reach[part] += np.sqrt(np.square(piece - centre) @ lone**2)
        return reach

    @cached_property
    def widths(self) -> Array:
        """The largest value of each coordinate."""
        widths, top = self.lone.copy(), np.abs(self.axes).max(axis=1, initial=np.finfo(float).tiny)
        widths[self.columns] += top * np.linalg.norm(self.axes / top[:, None], axis=1)
        return widths


@dataclass(frozen=True)
class NullSpace:
    """The directions that no row sees. A few generic ones stand for all that mix columns."""

    basis: Array  # of the other directions, as columns
    blank: Mask  # the columns that are zero in every row
    probes: Array  # in units of 1/scale
    scale: Array

    @property
    def free(self) -> Mask:
        return self.blank | self.probes.any(axis=1)

    def among(self, columns: Mask) -> "NullSpace":
        """The same, when these are the `columns` of a wider matrix whose others are held."""
        blank, probes, scale = (
            np.zeros(len(columns), dtype=bool),
            np.zeros((len(columns), _PROBES)),
            np.ones(len(columns)),
        )
        blank[columns], probes[columns], scale[columns] = self.blank, self.probes, self.scale
        return NullSpace(self.basis, blank, probes, scale)

    def parts(self, forms: Array, centre: Array | float = 0.0) -> Array:
        """Each row's value along the null directions, with rounding set to 0: its own, and a subtracted `centre`'s."""
        width = forms.shape[1]
        scaled = forms / self.scale[:width]
        mixed = scaled @ self.probes[:width]
        own = _OFF_NULL * (np.abs(scaled) @ (self.probes[:width] != 0))
        mixed[
            np.abs(mixed) <= own + _SAME * np.abs(centre / self.scale[:width]) @ np.abs(self.probes[:width])
        ] = 0
        blank = np.pad(forms[:, self.blank[:width]], [(0, 0), (0, self.blank[width:].sum())])
        return np.hstack([blank, mixed])


def null_space(rows: Array, held: Mask, scale: Array) -> NullSpace:
    """The null space within the columns that are not `held`. No row's size or column's unit has a say."""
    blank = ~held & ~rows.any(axis=0)
    columns = ~held & ~blank
    scale, balanced = scale.copy(), rows[:, columns][rows[:, columns].any(axis=1)]
    balanced = balanced / np.abs(balanced).max(axis=1, keepdims=True, initial=0) / scale[columns]
    basis, probes = np.eye(len(held))[:, held], np.zeros((len(held), _PROBES))
    if not columns.any():
        return NullSpace(basis, blank, probes, scale)
    for _ in range(2):
        balanced /= np.abs(balanced).max(axis=1, keepdims=True)
        sizes = np.maximum(np.abs(balanced).max(axis=0), np.finfo(float).tiny)
        balanced /= sizes
        scale[columns] *= sizes
    _, singular, axes = np.linalg.svd(np.linalg.qr(balanced, mode="r"), full_matrices=False)
    axes = axes[singular > _COLLINEAR * singular[0]]
    seen = np.zeros((len(held), len(axes)))
    seen[columns] = np.eye(len(axes)) if len(axes) == columns.sum() else axes.T
    if len(axes) < columns.sum():
        generic = np.random.default_rng(0).normal(size=(columns.sum(), _PROBES))
        for _ in range(2):  # the second projection removes the first one's rounding
            generic -= axes.T @ (axes @ generic)
        probes[columns] = generic * (np.abs(generic).max(axis=1, keepdims=True) > _COLLINEAR)
    return NullSpace(np.hstack([basis, seen / scale[:, None]]), blank, probes, scale)


def ellipsoid(rows: Array, diagonal: Array, lone: Mask, basis: Array | None) -> Ellipsoid | None:
    """A is `rows` over ``diag(diagonal)``; None if it is too near singular on the span of `basis`.

    The `lone` columns need no square matrix. Without a `basis` they are bounded by their diagonal entries alone,
    which is quick. With one, the part of them that the rows span joins the other columns, which is tight.
    """
    widths = np.divide(1, diagonal, out=np.zeros(len(lone)), where=lone)
    if basis is None and isinstance(rows, SparseRows):
        return _by_gram(rows, diagonal, lone, widths)
    joint = np.vstack([rows[:, ~lone] if lone.any() else rows, np.diag(diagonal[~lone])[diagonal[~lone] > 0]])
    spanned, leak = None, 0.0
    if basis is None or isinstance(rows, SparseRows):
        basis = np.eye(joint.shape[1]) if basis is None else basis
        # What the lone columns can cancel of the others.
        leak = float(np.sqrt(np.square(rows * widths).sum())) if lone.any() else 0.0
    elif lone.any():
        spanned = np.zeros((len(lone), min(len(rows), int(lone.sum()))))
        spanned[lone], images = np.linalg.qr((rows * widths)[:, lone].T)
        joint = block_diag(joint, np.eye(len(images)))
        joint[: len(rows), len(basis) :] = images.T
        basis = block_diag(basis, np.eye(len(images)))
    if (found := _whitening(joint, basis)) is None:
        return None
    others, along_span = np.split(found, [np.count_nonzero(~lone)])
    if spanned is None:
        return Ellipsoid((1 + leak) * others, np.flatnonzero(~lone), widths)
    axes = widths[:, None] * spanned @ along_span
    axes[~lone] = others
    return Ellipsoid(axes, np.arange(len(lone)), widths, spanned)


def _by_gram(rows: SparseRows, diagonal: Array, lone: Mask, widths: Array) -> Ellipsoid | None:
    """The quick case for sparse rows, by a Cholesky factor; None unless that is sure to have some correct digits."""
    joint = rows.csr[:, np.flatnonzero(~lone)]
    gram = (joint.T @ joint).toarray()
    gram.flat[:: len(gram) + 1] += diagonal[~lone] ** 2
    if not (np.isfinite(lengths := np.sqrt(gram.diagonal())).all() and lengths.all()):
        return None
    gram /= lengths
    gram /= lengths[:, None]
    if len(gram):
        gram, failed = dpotrf(gram.T, overwrite_a=True)
        # The largest eigenvalue is at most the trace, and the least at least 1/‖inverse factor‖².
        if (
            failed
            or not _TRUSTED * len(gram) * np.square(gram := dtrtri(gram, overwrite_c=True)[0]).sum() < 1
        ):
            return None
    gram *= (1.01 * (1 + np.sqrt(np.square(rows * widths).sum())) / lengths)[:, None]
    return Ellipsoid(gram, np.flatnonzero(~lone), widths)


def _whitening(rows: Array, axes: Array) -> Array | None:
    """Axes along which the rows are orthonormal. Each pass measures the last one's error on the rows themselves."""
    if axes.shape[1] == 0:
        return axes
    if len(rows) < axes.shape[1]:
        return None
    for _ in range(3):
        images = axes.T @ rows.T
        sizes = np.abs(images).max(axis=1)
        if not (np.isfinite(sizes).all() and sizes.all()):
            return None
        images /= sizes[:, None]
        gram = images @ images.T
        lengths = np.sqrt(gram.diagonal())
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        axes = axes / (sizes * lengths) @ (vectors / np.sqrt(np.maximum(values, EPSILON * values[-1])))
        if values[0] > _TRUSTED * values[-1]:
            condition = np.ones(len(rows)) @ np.abs(rows) / np.sqrt(len(rows)) @ np.abs(axes)
            return 1.01 * axes if condition.max() < _RESOLVED else None  # room for those few digits
    return None
