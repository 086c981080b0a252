"""A cvxpy expression in LaTeX. A node with a `label` is shown as that, and any other by its atom and its arguments."""

import re
from typing import Any

import numpy as np

from ..conic import cp, nodes_of

INSIDE = "@"  # in a label, the place of the node's own LaTeX
_GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi pi rho sigma tau phi psi omega"
_ESCAPES = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", "#": r"\sharp ", "<": r"\lt ", ">": r"\gt "}
_FORMS = {  # of atoms, by their class
    "norm1": r"\|{}\|_1",
    "norm_inf": r"\|{}\|_\infty",
    "Pnorm": r"\|{}\|_{{{node.original_p}}}",
    "normNuc": r"\|{}\|_*",
    "logistic": r"\log(1 + \exp({}))",
    "DivExpression": r"\frac{{{}}}{{{}}}",
}
_RELATIONS = {"Inequality": r"\le", "Equality": "=", "PSD": r"\succeq 0", "NonNeg": r"\ge 0", "Zero": "= 0"}


def label(value: Any, text: str) -> Any:
    """An expression, or numbers as a constant, to be displayed as `text`."""
    node = value if isinstance(value, cp.Expression) else cp.Constant(value)
    vars(node)["tex"] = text
    return node


def shown(scalar: Any, text: str) -> Any:
    """Likewise for a term of a sum. Its own sum keeps cvxpy from merging it with the terms around it."""
    return label(cp.sum(scalar if isinstance(scalar, cp.Expression) else cp.Constant(scalar)), text)


def mark_as_part(trees: Any, part: str) -> None:
    """Show each symbol as that of one part of a joined model."""
    for node in nodes_of(object, trees):
        if INSIDE not in (text := vars(node).get("tex", INSIDE)) and text != "0":
            label(node, f"{{{text}}}^{{({words(part)})}}")


def words(text: str) -> str:
    """A user's text, upright and as typed."""
    return r"\mathrm{" + "".join(_ESCAPES.get(c, "\\" * (c in "_{}$&% ") + c) for c in text) + "}"


def constraint(node: Any, unnamed: list[Any]) -> str:
    kind, sides = type(node).__name__, [tex(arg, unnamed) for arg in node.args]
    if kind in _RELATIONS:
        return " ".join([sides[0], _RELATIONS[kind], *sides[1:]])
    return rf"({', '.join(sides)}) \in {words(kind)}"


def tex(node: Any, unnamed: list[Any]) -> str:
    """Arrays with no label are called C₁, C₂, … by their place in `unnamed`, to which they are added."""
    return _sum(_terms(node, unnamed))


def _sum(terms: list[tuple[int, str]]) -> str:
    signed = " ".join(f"{'+' if sign > 0 else '-'} {text}" for sign, text in terms if text != "0")
    return signed.removeprefix("+ ") or "0"


def _terms(node: Any, unnamed: list[Any]) -> list[tuple[int, str]]:
    """Each with its sign."""
    kind, text = type(node).__name__, vars(node).get("tex", INSIDE)
    if text != INSIDE:
        return [(1, text.replace(INSIDE, tex(node.args[0], unnamed)) if INSIDE in text else text)]
    if kind == "Constant":
        return [_constant(node, unnamed)]
    if kind == "NegExpression":
        return [(-sign, text) for sign, text in _terms(node.args[0], unnamed)]
    if kind in ("AddExpression", "Promote") or (kind in ("Sum", "reshape") and node.args[0].size == 1):
        return [term for arg in node.args for term in _terms(arg, unnamed)]
    if kind not in ("multiply", "MulExpression"):
        return [(1, _atom(node, unnamed))]
    factors = [_terms(arg, unnamed) for arg in node.args]
    (sign, left), (other, right) = (each[0] if len(each) == 1 else (1, f"({_sum(each)})") for each in factors)
    if kind == "multiply" and left == "1":
        return [(sign * other, right)]
    if kind == "MulExpression" and node.args[0].ndim == 1:
        left = _raised(node.args[0], left, r"\top")
    if kind == "multiply" and all(arg.size > 1 and type(arg).__name__ != "Promote" for arg in node.args):
        left += r" \circ"
    return [(sign * other, left + (r" \cdot " if right[0].isdigit() else r"\, ") + right)]


def _atom(node: Any, unnamed: list[Any]) -> str:
    kind = re.sub("Approx|Atom", "", type(node).__name__)
    if not node.args:
        return _symbol(node.name())
    args = [tex(arg, unnamed) for arg in node.args]
    whole = getattr(node, "axis", None) is None
    if kind in _FORMS and whole:
        return _FORMS[kind].format(*args, node=node)
    if kind == "quad_over_lin" and whole and args[1] == "1":
        return rf"\|{args[0]}\|_2^2"
    if kind == "Sum" and node.args[0].ndim == 1:
        return r"\mathbf{1}^\top " + _bracketed(node.args[0], args[0])
    if kind == "Power" or (kind == "transpose" and node.ndim == 2):
        return _raised(node.args[0], args[0], tex(node.p, unnamed) if kind == "Power" else r"\top")
    if kind in ("index", "special_index"):
        return f"{_bracketed(node.args[0], args[0])}[{_key(node.get_data()[-1], unnamed)}]"
    settings = [each for each in node.get_data() or () if each is not None and each is not False]
    args += [tex(each, unnamed) if hasattr(each, "args") else words(str(each)) for each in settings]
    return f"{words(kind.lower())}({', '.join(args)})"


def _symbol(name: str) -> str:
    """Of a variable: "epsilon_q" is ε_q."""
    stem, _, rest = name.partition("_")
    if not (len(stem) == 1 and stem.isalpha()):
        stem = f"\\{stem}" if stem in _GREEK.split() else words(stem)
    return stem + (f"_{{{words(rest)}}}" if rest else "")


def _bracketed(node: Any, text: str) -> str:
    return f"({text})" if node.args or text.startswith("-") else text


def _raised(node: Any, text: str, power: str) -> str:
    return f"{{{_bracketed(node, text)}}}^{{{power}}}"


def _constant(node: Any, unnamed: list[Any]) -> tuple[int, str]:
    if node.size > 1:
        return 1, _called(node.value, unnamed) if abs(node.value).sum() else "0"
    value = float(np.sum(node.value))
    digits = re.sub(r"e\+?(-?)0?(\d+)", r" \\cdot 10^{\1\2}", f"{abs(value):.6g}")
    return -1 if value < 0 else 1, digits.removeprefix(r"1 \cdot ").replace("inf", r"\infty")


def _key(key: Any, unnamed: list[Any]) -> str:
    """As in Python."""
    if isinstance(key, tuple):
        return ", ".join(_key(each, unnamed) for each in key)
    if isinstance(key, slice):
        ends = ["" if end is None else str(end) for end in (key.start, key.stop, key.step)]
        return "{:}".join(ends).removesuffix("{:}")
    return str(key) if np.ndim(key) == 0 else _called(np.asarray(key), unnamed)


def _called(array: Any, unnamed: list[Any]) -> str:
    same = (k for k, other in enumerate(unnamed) if other is array or np.array_equal(other, array))
    if (place := next(same, len(unnamed))) == len(unnamed):
        unnamed.append(array)
    return f"C_{{{place + 1}}}"
