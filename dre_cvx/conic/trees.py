"""A walk over cvxpy's expression trees, and the numbers by which cvxpy tells their nodes apart."""

from typing import Any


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
    from cvxpy.lin_ops.lin_utils import get_id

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
