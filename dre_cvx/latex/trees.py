"""A cvxpy expression in LaTeX. A node with a `label` is shown as that, and any other by its atom and its arguments."""

import re
from typing import Any

import numpy as np

from ..conic import cp

PART, INSIDE = "#", "@"  # in a label: the place of a joined model's name, and of the node's own LaTeX
_GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi pi rho sigma tau phi psi omega"
_ESCAPES = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", PART: r"\sharp ", "<": r"\lt ", ">": r"\gt "}
_CLOSED = {  # atoms that need no brackets, by their class
    "norm1": r"\|{}\|_1",
    "norm_inf": r"\|{}\|_\infty",
    "Pnorm": r"\|{}\|_{{{node.original_p}}}",
    "normNuc": r"\|{}\|_*",
    "abs": "|{}|",
    "exp": r"\exp({})",
    "log": r"\log({})",
    "logistic": r"\log(1 + \exp({}))",
    "maximum": r"\max({})",
    "minimum": r"\min({})",
}
_RELATIONS = {"Inequality": r"\le", "Equality": "=", "PSD": r"\succeq 0", "NonNeg": r"\ge 0", "Zero": "= 0"}


def label(node: Any, text: str) -> Any:
    vars(node)["tex"] = text
    return node


def shown(scalar: Any, text: str) -> Any:
    """A scalar that displays as `text`. The sum keeps cvxpy from merging its terms with those around it."""
    return label(cp.sum(scalar if isinstance(scalar, cp.Expression) else cp.Constant(scalar)), text)


def words(text: str) -> str:
    """A user's text, upright and as typed."""
    return r"\mathrm{" + "".join(_ESCAPES.get(c, "\\" * (c in "_{}$&% ") + c) for c in text) + "}"


def within(text: str, part: str) -> str:
    """With each symbol marked as that of one part of a joined model."""
    return text.replace(PART, f"^{{({words(part)})}}")


def constraint(node: Any, unnamed: list[Any]) -> str:
    kind, sides = type(node).__name__, [tex(arg, unnamed) for arg in node.args]
    if kind == "SOC" and node.args[1].ndim < 2:
        return rf"\|{sides[1]}\|_2 \le {sides[0]}"
    if kind in _RELATIONS:
        return " ".join([sides[0], _RELATIONS[kind], *sides[1:]])
    return rf"({', '.join(sides)}) \in {words(kind)}"


def tex(node: Any, unnamed: list[Any], abreast: int | None = None) -> str:
    """Arrays with no label are called C₁, C₂, … by their place in `unnamed`, to which they are added.

    With `abreast`, a sum goes on to a new line after so many terms.
    """
    terms = [term for term in _terms(node, unnamed) if term[1] != "0"]
    width = abreast or len(terms) or 1
    rest = [_sum([(1, "{}"), *terms[k : k + width]]) for k in range(width, len(terms), width)]
    return r" \\ & \quad ".join([_sum(terms[:width]), *rest])


def _sum(terms: list[tuple[int, str]]) -> str:
    signed = " ".join(f"{'+' if sign > 0 else '-'} {text}" for sign, text in terms if text != "0")
    return signed.removeprefix("+ ") or "0"


def _terms(node: Any, unnamed: list[Any]) -> list[tuple[int, str]]:
    """Each with its sign."""
    kind, text = type(node).__name__, vars(node).get("tex", INSIDE)
    if text != INSIDE:
        inside = tex(node.args[0], unnamed) if INSIDE in text else ""
        text = text.replace(PART, "").replace(INSIDE, inside)
        return [(-1, text[1:]) if text[0] == "-" else (1, text)]
    if kind == "Constant":
        return [_constant(node, unnamed)]
    if kind == "NegExpression":
        return [(-sign, text) for sign, text in _terms(node.args[0], unnamed)]
    if kind in ("AddExpression", "Promote") or (kind in ("Sum", "reshape") and node.args[0].size == 1):
        return [term for arg in node.args for term in _terms(arg, unnamed)]
    if kind not in ("multiply", "MulExpression"):
        return [(1, _atom(node, unnamed))]
    factors = [_terms(arg, unnamed) for arg in node.args]
    if [(1, "1")] in factors and kind == "multiply":
        return factors[factors[0] == [(1, "1")]]
    (sign, left), (other, right) = (each[0] if len(each) == 1 else (1, f"({_sum(each)})") for each in factors)
    if kind == "MulExpression" and node.args[0].ndim == 1:
        left = _raised(node.args[0], left, r"\top")
    elif kind == "multiply" and not any(map(_is_one_number, node.args)):
        left += r" \circ"
    elif kind == "multiply" and left == "1":
        return [(sign * other, right)]
    return [(sign * other, left + (r" \cdot " if right[0].isdigit() else r"\, ") + right)]


def _atom(node: Any, unnamed: list[Any]) -> str:
    kind = re.sub("Approx|Atom", "", type(node).__name__)
    if not node.args:
        return symbol(node.name()).replace(PART, "")
    args = [tex(arg, unnamed) for arg in node.args]
    whole = getattr(node, "axis", None) is None
    if kind in _CLOSED and whole:
        return _CLOSED[kind].format(", ".join(args), node=node)
    if kind == "DivExpression":
        return rf"\frac{{{args[0]}}}{{{args[1]}}}"
    if kind == "quad_over_lin" and whole:
        return rf"\|{args[0]}\|_2^2" if args[1] == "1" else rf"\frac{{\|{args[0]}\|_2^2}}{{{args[1]}}}"
    if kind == "Sum" and node.args[0].ndim == 1:
        return r"\mathbf{1}^\top " + _bracketed(node.args[0], args[0])
    if kind == "Power" or (kind == "transpose" and node.ndim == 2):
        return _raised(node.args[0], args[0], tex(node.p, unnamed) if kind == "Power" else r"\top")
    if kind in ("index", "special_index"):
        return f"{_bracketed(node.args[0], args[0])}[{_key(node.get_data()[-1], unnamed)}]"
    settings = [each for each in node.get_data() or () if each is not None and each is not False]
    args += [tex(each, unnamed) if hasattr(each, "args") else words(str(each)) for each in settings]
    return f"{words(kind.lower())}({', '.join(args)})"


def symbol(name: str) -> str:
    """Of a variable: "epsilon_q" is ε_q."""
    stem, _, rest = name.partition("_")
    if not (len(stem) == 1 and stem.isalpha()):
        stem = f"\\{stem}" if stem in _GREEK.split() else words(stem)
    return stem + (f"_{{{words(rest)}}}" if rest else "") + PART


def _bracketed(node: Any, text: str) -> str:
    return f"({text})" if node.args or text.startswith("-") else text


def _raised(node: Any, text: str, power: str) -> str:
    return f"{{{_bracketed(node, text)}}}^{{{power}}}"


def _is_one_number(node: Any) -> bool:
    return node.size == 1 or type(node).__name__ == "Promote"


def _constant(node: Any, unnamed: list[Any]) -> tuple[int, str]:
    if node.size > 1:
        is_zero = isinstance(node.value, np.ndarray) and not node.value.any()
        return 1, "0" if is_zero else _called(node.value, unnamed)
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
