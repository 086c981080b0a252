"""cvxpy's expression trees: their values, a walk over them, and the numbers by which it tells their nodes apart."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils import Array
from ..libraries import cp


@np.errstate(all="ignore")
def elementwise(function: Callable[[Any], Any], points: Array) -> tuple[Array, Array]:
    """A cvxpy function's value and slope at each point. Outside its domain, they are infinite."""
    x = cp.Variable(points.size)
    x.value, expression = np.nan_to_num(points.ravel()), function(x)
    if getattr(expression, "shape", None) != x.shape or len(expression.variables()) != 1:
        raise ValueError(f"{function.__qualname__} has to give a cvxpy expression of each entry alone.")
    values = expression.value
    in_domain = (each.residual + 0 * x.value == 0 for each in expression.domain)
    inside = np.all([np.isfinite(values), *in_domain], axis=0)
    x.value, flat = np.where(inside, x.value, 0), False
    if (jacobian := expression.grad[x]) is None:  # as for most powers at 0, where they are flat
        nearby = (x.value + sign * (1 + np.abs(x.value)) for sign in (-1, 1))
        flat = np.any([function(cp.Constant(each)).value == values for each in nearby], axis=0)
        x.value = np.where(flat, 0, x.value)
        jacobian = expression.grad[x]
    slopes = np.nan if jacobian is None else jacobian.diagonal() if np.ndim(jacobian) == 2 else jacobian
    slopes = np.where(flat, 0, slopes)
    found = np.where(inside, values, np.inf), np.where(inside, slopes, np.copysign(np.inf, points.ravel()))
    return found[0].reshape(points.shape), found[1].reshape(points.shape)


def nodes_of(kind: Any, tree: Any) -> list[Any]:
    """Each node of a `kind` in a tree or a list of them, even those that an atom keeps outside its arguments."""
    found, waiting = {}, [tree]
    while waiting:
        if isinstance(node := waiting.pop(), list | tuple):
            waiting += reversed(node)
        elif hasattr(node, "tree_copy") and id(node) not in found:
            found[id(node)] = node
            waiting += reversed(vars(node).values())
    return [node for node in found.values() if isinstance(node, kind)]


def keep_apart(tree: Any) -> None:
    """Renumber each node that cvxpy could take for another.

    It counts from 1 in each process, so the number of an unpickled node may be in use here, or be yet to come.
    """
    get_id = cp.lin_ops.lin_utils.get_id
    newest, taken = get_id(), set()
    for node in (node for node in nodes_of(object, tree) if hasattr(node, "id")):
        if node.id > newest or node.id in taken:
            node.id = get_id()
        taken.add(node.id)
    if max(taken, default=0) > newest:
        forget_numbers(tree)


def forget_numbers(tree: Any) -> None:
    """Drop the compiled form that a node caches, with its number in it."""
    for node in nodes_of(object, tree):
        vars(node).pop("_lazy_canonical_form", None)
