"""A cvxpy expression in LaTeX. A node with a `label` is shown as that, and any other by its atom and its arguments."""

import re
from typing import Any

import numpy as np

from ..conic import cp, nodes_of

INSIDE = "@"  # in a label, the place of the node's own LaTeX
_GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi pi rho sigma tau phi psi omega"
_ESCAPES = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", "#": r"\sharp ", "<": r"\lt ", ">": r"\gt "}
_FORMS = {  # of atoms and constraints, by their class
    "norm1": r"\|{}\|_1",
    "Pnorm": r"\|{}\|_{{{node.original_p}}}",
    "DivExpression": r"\frac{{{}}}{{{}}}",
    "Inequality": r"{} \le {}",
    "Equality": "{} = {}",
}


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
            label(node, f"{{{_factor(text)}}}^{{({words(part)})}}")


def words(text: str) -> str:
    """A user's text, upright and as typed."""
    return r"\mathrm{" + "".join(_ESCAPES.get(c, "\\" * (c in "_{}$&% ") + c) for c in text) + "}"


def tex(node: Any) -> str:
    """Of an expression or a constraint. An array with no label is a C, whose subscript awaits `numbered`."""
    text = vars(node).get("tex", INSIDE)
    if INSIDE not in text:
        return text
    if isinstance(node, cp.Constant):
        return _constant(node.value)
    return text.replace(INSIDE, _atom(node) if node.args else _symbol(node.name()))


def numbered(text: str) -> str:
    """With its arrays called C₁, C₂, … in their order."""
    arrays = list(dict.fromkeys(re.findall(r"#\d+", text)))
    return re.sub(r"#\d+", lambda found: str(arrays.index(found[0]) + 1), text)


def _atom(node: Any) -> str:
    kind, args = re.sub("Approx|Atom", "", type(node).__name__), [tex(arg) for arg in node.args]
    first, whole = node.args[0], getattr(node, "axis", None) is None
    base = f"({args[0]})" if first.args or args[0].startswith("-") else args[0]
    match kind:
        case "AddExpression":
            return " + ".join(arg for arg in args if arg != "0").replace("+ -", "- ") or "0"
        case "NegExpression":
            return "0" if args[0] == "0" else f"-{_factor(args[0])}"
        case "multiply" | "MulExpression":
            return _product(node, *args)
        case "Promote" | "Sum" | "reshape" if first.size == 1:
            return args[0]
        case "Sum" if first.ndim == 1:
            return rf"\mathbf{{1}}^\top {base}"
        case "quad_over_lin" if whole and args[1] == "1":
            return rf"\|{args[0]}\|_2^2"
        case "Power":
            return f"{{{base}}}^{{{tex(node.p)}}}"
        case "transpose" if node.ndim == 2:
            return rf"{{{base}}}^\top"
        case "index" | "special_index":
            return f"{base}[{_key(node.get_data()[-1])}]"
    if kind in _FORMS and whole:
        return _FORMS[kind].format(*args, node=node)
    settings = [] if isinstance(node, cp.Constraint) else node.get_data() or []
    settings = [each for each in settings if each is not None and each is not False]
    args += [tex(each) if hasattr(each, "args") else words(str(each)) for each in settings]
    return f"{words(kind.lower())}({', '.join(args)})"


def _product(node: Any, left: str, right: str) -> str:
    if left in ("1", "-1"):
        return right if left == "1" else f"-{_factor(right)}"
    left = left if re.fullmatch(r"-[\d.]+", left) else _factor(left)
    right, is_matrix_product = _factor(right), not isinstance(node, cp.multiply)
    if is_matrix_product and node.args[0].ndim == 1:
        left = rf"{{({left})}}^\top" if node.args[0].args else rf"{{{left}}}^\top"
    if not is_matrix_product and all(a.size > 1 and type(a).__name__ != "Promote" for a in node.args):
        left += r" \circ"
    return left + (r" \cdot " if right[0].isdigit() else r"\, ") + right


def _factor(text: str) -> str:
    """In brackets, if it has a sign, or may be a sum or an entrywise product."""
    outside, count = text, 1
    while count:
        outside, count = re.subn(r"\([^()]*\)", "x", outside)
    return f"({text})" if re.search(r"^-| [+-] |\\circ", outside) else text


def _symbol(name: str) -> str:
    """Of a variable: "epsilon_q" is ε_q."""
    stem, _, rest = name.partition("_")
    if not (len(stem) == 1 and stem.isalpha()):
        stem = f"\\{stem}" if stem in _GREEK.split() else words(stem)
    return stem + (f"_{{{words(rest)}}}" if rest else "")


def _constant(value: Any) -> str:
    if np.prod(np.shape(value)) > 1:
        return f"C_{{#{id(value)}}}" if abs(value).sum() else "0"
    digits = re.sub(r"e\+?(-?)0?(\d+)", r" \\cdot 10^{\1\2}", f"{np.sum(value):z.6g}")
    return digits.replace("inf", r"\infty").removeprefix(r"1 \cdot ")


def _key(key: Any) -> str:
    """As in Python."""
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        ends = ["" if end is None else str(end) for end in (key.start, key.stop, key.step)]
        return "{:}".join(ends).removesuffix("{:}")
    return str(key) if np.ndim(key) == 0 else f"C_{{#{id(key)}}}"
