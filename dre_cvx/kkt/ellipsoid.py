"""The set of v with ‖Av‖ ≤ 1, where A may be ill-conditioned, singular or very wide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dpotrs, dpstrf, dtrtri

from .._utils import Array, Indices, Mask, SparseRows, joined
from .._utils.sparse_rows import gram_of
from .arithmetic import EPSILON, chunks

_TRUSTED = 1e-10  # the least eigenvalue, over the largest, that a Gram matrix gets right to a few digits
_WIDER = 1.01  # room for those few digits
_RESOLVED = 1e13  # the largest condition number at which the rows themselves still do
_COLLINEAR = 1e-12  # a singular value, over the largest, that is rounding in the data
_OFF_NULL = 1e-10  # a row's cosine with a null direction that is more than rounding
_SAME = 1e-13  # relative: computed features, such as splines, that differ by rounding alone
_PROBES = 3
_TINY = float(np.finfo(float).tiny)


@dataclass(frozen=True)
class Ellipsoid:
    """Every such v is ``axes @ β + lone * γ`` with ‖β‖, ‖γ‖ ≤ 1, plus a direction that no row of A sees."""

    axes: Array  # only in `columns`, as they are 0 elsewhere
    columns: Indices
    lone: Array
    spanned: Array | None = None  # orthonormal columns that γ has no part along

    def reach(self, rows: Array, centre: Array) -> Array:
        """The largest value of (row − centre)·v, for each row. They may stop short of the last columns."""
        count, lone = np.searchsorted(self.columns, len(centre)), self.lone[: len(centre)]
        if isinstance(rows, SparseRows):  # by the triangle inequality
            return abs(rows) @ self.widths[: len(centre)] + self.along(centre)
        used = slice(None) if count == len(centre) else self.columns[:count]
        axes, reach = self.axes[:count], np.empty(len(rows))
        middle = centre[used] @ axes
        for part in chunks(rows):
            images = rows[part, used] @ axes - middle
            reach[part] = np.sqrt(np.einsum("ij,ij->i", images, images))
            if lone.any():
                rest = rows[part] - centre
                rest *= lone
                if self.spanned is not None:
                    rest -= rest @ self.spanned[: len(centre)] @ self.spanned[: len(centre)].T
                reach[part] += np.sqrt(np.einsum("ij,ij->i", rest, rest))
        return reach

    def along(self, form: Array) -> float:
        """The largest value of form·v."""
        return self.reach(form[None], np.zeros(len(form)))[0]

    @cached_property
    def widths(self) -> Array:
        """The largest value of each coordinate."""
        widths, top = self.lone.copy(), np.abs(self.axes).max(axis=1, initial=_TINY)
        scaled = self.axes / top[:, None]
        widths[self.columns] += top * np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
        return widths


def ellipsoid(rows: Array, diagonal: Array, lone: Mask, basis: Array | None) -> Ellipsoid | None:
    """A is `rows` over ``diag(diagonal)``; None if it is too near singular.

    The `lone` columns need no square matrix, as their diagonal entries hold them. A `basis` spans the directions in the
    other columns that A sees. Without one, A has to see them all, and the answer is quicker and looser.
    """
    widths = np.divide(1, diagonal, out=np.zeros(len(lone)), where=lone)
    own, columns = diagonal[~lone], np.flatnonzero(~lone)
    if isinstance(rows, SparseRows):  # its basis is some of the columns
        seen = np.ones(len(own), dtype=bool) if basis is None else basis.any(axis=1)
        columns = columns[seen]
        axes = _by_gram(gram_of(SparseRows(rows.csr[:, columns], np.inf), np.ones(len(rows))).T, own[seen])
    else:
        joint = np.vstack([rows[:, ~lone] if lone.any() else rows, np.diag(own)[own > 0]])
        if basis is not None and lone.any():
            return _with_span(rows, joint, widths, lone, basis)
        axes = _by_whitening(joint, np.eye(len(own)) if basis is None else basis)
    if axes is None:
        return None
    if lone.any():  # they can cancel this much of the others
        axes *= 1 + np.sqrt(sum(np.sum(np.square(rows[part]) @ widths**2) for part in chunks(rows)))
    axes *= _WIDER
    return Ellipsoid(axes, columns, widths)


def _with_span(rows: Array, joint: Array, widths: Array, lone: Mask, basis: Array) -> Ellipsoid | None:
    """The part of the lone columns that the rows span joins the other columns, so that nothing leaks."""
    span, images = np.linalg.qr((rows * widths)[:, lone].T)
    joint = block_diag(joint, np.eye(len(images)))
    joint[: len(rows), len(basis) :] = images.T
    if (found := _by_whitening(joint, block_diag(basis, np.eye(len(images))))) is None:
        return None
    spanned = np.zeros((len(lone), len(images)))
    spanned[lone] = span
    axes = widths[:, None] * spanned @ found[len(basis) :]
    axes[~lone] = found[: len(basis)]
    return Ellipsoid(_WIDER * axes, np.arange(len(lone)), widths, spanned)


def _by_gram(gram: Array, diagonal: Array) -> Array | None:
    """Axes for sparse rows, from a Cholesky factor; None unless that is sure to have some correct digits."""
    if not len(gram):
        return gram
    gram[np.diag_indices_from(gram)] += diagonal**2
    if not (np.isfinite(gram.diagonal()).all() and gram.diagonal().min() > _TINY / EPSILON):
        return None
    units = 1 / np.sqrt(gram.diagonal())
    gram *= units
    gram *= units[:, None]
    factor, failed = dpotrf(gram, overwrite_a=True)
    axes = dtrtri(factor, overwrite_c=True)[0]
    # The largest eigenvalue is at most the trace, and the least at least 1/‖axes‖².
    trusted = not failed and _TRUSTED * len(axes) * np.einsum("ij,ij->", axes, axes) < 1
    axes *= units[:, None]
    return axes if trusted else None


def _by_whitening(rows: Array, axes: Array) -> Array | None:
    """Axes along which the rows are orthonormal. Each pass measures the last one's error on the rows themselves."""
    if axes.shape[1] == 0:
        return axes
    for _ in range(3):
        images = axes.T @ rows.T
        sizes = np.abs(images).max(axis=1, initial=0)
        if len(rows) < len(images) or not (np.isfinite(sizes).all() and sizes.all()):
            return None
        images /= sizes[:, None]
        gram = images @ images.T
        lengths = np.sqrt(gram.diagonal())
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        axes = axes / (sizes * lengths) @ (vectors / np.sqrt(np.maximum(values, EPSILON * values[-1])))
        if values[0] > _TRUSTED * values[-1]:
            condition = np.abs(rows).sum(axis=0) / np.sqrt(len(rows)) @ np.abs(axes)
            return axes if condition.max() < _RESOLVED else None
    return None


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

    def parts(self, forms: Array, centre: Array | float = 0.0) -> Array:
        """Each row's value along the null directions, with rounding set to 0: its own, and a subtracted `centre`'s."""
        width = forms.shape[1]
        probes, scaled = self.probes[:width], forms / self.scale[:width]
        mixed = scaled @ probes
        rounding = _OFF_NULL * (np.abs(scaled) @ (probes != 0))
        rounding += _SAME * np.abs(centre / self.scale[:width]) @ np.abs(probes)
        mixed[np.abs(mixed) <= rounding] = 0
        absent = np.zeros((len(forms), self.blank[width:].sum()))
        return joined([forms[:, self.blank[:width]], absent, mixed], 1)


def null_space(rows: Array, held: Mask, lone: Mask, scale: Array) -> NullSpace | None:
    """The null space within the columns that are not `held`; None if sparse rows leave it in doubt.

    The `lone` columns are among those held, and have no place in the basis. No row's size has a say.
    """
    is_sparse, scale = isinstance(rows, SparseRows), scale.copy()
    blank = ~held & (abs(rows).sum(axis=0) == 0)
    columns = ~held & ~blank
    basis, probes = np.eye(len(lone) - lone.sum())[:, held[~lone]], np.zeros((len(held), _PROBES))
    if not columns.any():
        return NullSpace(basis, blank, probes, scale)
    generic = np.random.default_rng(0).normal(size=(columns.sum(), _PROBES))
    balanced, scale[columns] = _balanced(rows[:, np.flatnonzero(columns)], scale[columns])
    axes, probes[columns] = (_by_pivots if is_sparse else _by_svd)(balanced, generic)
    seen = np.zeros((len(basis), axes.shape[1]))
    seen[columns[~lone]] = axes
    null = NullSpace(np.hstack([basis, seen / scale[~lone, None]]), blank, probes, scale)
    return None if is_sparse and null.free.any() and abs(null.parts(rows)).sum() else null


def _balanced(rows: Array, scale: Array) -> tuple[Array, Array]:
    """With 1 for the largest entry of each column, and about that in each row; and the columns' new scale."""
    tops = np.abs(rows).max(axis=1)
    balanced = rows / np.where(tops > 0, tops, 1)[:, None] / scale
    for _ in range(2):
        balanced /= np.maximum(np.abs(balanced).max(axis=1), _TINY)[:, None]
        sizes = np.maximum(np.abs(balanced).max(axis=0), _TINY)
        balanced, scale = balanced / sizes, scale * sizes
    return balanced, scale


def _by_svd(rows: Array, generic: Array) -> tuple[Array, Array]:
    """Axes that the rows see, and the `generic` directions made null."""
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
    axes = axes[singular > _COLLINEAR * singular[0]]
    if len(axes) == len(generic):
        return np.eye(len(axes)), 0 * generic
    for _ in range(2):  # the second projection removes the first one's rounding
        generic -= axes.T @ (axes @ generic)
    return axes.T, generic * (np.abs(generic).max(axis=1, keepdims=True) > _COLLINEAR)


def _by_pivots(rows: Array, probes: Array) -> tuple[Array, Array]:
    """The same from a pivoted Cholesky factor, which keeps sparse rows sparse. The axes are some of the columns."""
    gram = gram_of(rows, np.ones(len(rows)))
    lengths = np.sqrt(gram.diagonal().clip(1))
    factor, order, rank, _ = dpstrf(gram / np.outer(lengths, lengths), tol=_TRUSTED)
    probes[seen := order[:rank] - 1] = 0
    for _ in range(2):
        misses = ((rows @ probes).T @ rows).T[seen] / lengths[seen, None]
        probes[seen] -= dpotrs(factor[:rank, :rank], misses)[0] / lengths[seen, None]
    sizes = np.abs(probes).max(axis=1, keepdims=True)
    return np.eye(len(probes))[:, seen], probes * (sizes > _COLLINEAR * sizes.max())
