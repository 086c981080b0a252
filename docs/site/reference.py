"""The API reference, from `__all__` and the docstrings; and the command line's, from its own help."""

import inspect
import io
import textwrap
from contextlib import redirect_stdout, suppress

from numpydoc.docscrape import NumpyDocString

import dre_cvx as dre
from dre_cvx.cli import main
from dre_cvx.kkt.model_check import ModelCheck
from dre_cvx.methods.history import Attempt, History
from dre_cvx.objective.pieces import Pieces
from dre_cvx.results import CVCurve, FitSummary, NuCurve

RETURNED = [FitSummary, NuCurve, CVCurve, History, Attempt, Pieces, ModelCheck]
COMMANDS = ["demo", "course", "verify", "figures"]


def write(source):
    """Return the pages' names."""
    (source / "api").mkdir()
    for name, text in (found := dict(pages())).items():
        (source / "api" / f"{name}.rst").write_text(text, encoding="utf-8")
    return [f"api/{name}" for name in found]


def pages():
    public = _public(dre)
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    errors = {name: value for name, value in classes.items() if issubclass(value, Exception)}
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    yield "functions", _page("Functions", ".. automodule:: dre_cvx", functions)
    classes = {name: value for name, value in classes.items() if name not in errors}
    yield "classes", _page("Problems, penalties and results", "", classes)
    parts = {f"{each.__module__}.{each.__name__}": each for each in RETURNED}
    yield "parts", _page("Parts of results", "Their attributes are public; their modules are not.", parts)
    yield "errors", _page("Errors and warnings", "Bad arguments raise ValueError or TypeError.", errors)
    for name, module in public.items():
        if inspect.ismodule(module):
            title = name.replace("dre_cvx", "dre")
            yield name.split(".")[-1], _page(title, f".. automodule:: {name}", _public(module))
    helps = (f"{name}\n{'-' * len(name)}\n\n.. code-block:: text\n\n{_help(name)}" for name in COMMANDS)
    yield "cli", "\n".join(["Command line\n============\n", *helps])


def _public(module):
    return {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}


def _page(title, opening, objects):
    lines = [title, "=" * len(title), "", opening, "", ".. currentmodule:: None", ""]
    lines += [".. autosummary::", "   :signatures: none", "", *(f"   ~{name}" for name in objects), ""]
    for name, value in objects.items():
        lines += _class(name, value) if inspect.isclass(value) else [f".. autofunction:: {name}", ""]
    return "\n".join(lines)


def _class(name, kind):
    """A result has attributes but no parameters: nobody calls its class, so its signature is private."""
    sections = NumpyDocString(inspect.getdoc(kind))
    is_result = sections["Attributes"] and not sections["Parameters"]
    lines = [f".. autoclass:: {name}{'()' if is_result else ''}", ""]
    for attribute in sections["Attributes"]:  # as objects of their own, which a search and a link can find
        names = "\n                  ".join(attribute.name.split(", "))
        lines += [
            f"   .. attribute:: {names}",
            *[f"      :type: {attribute.type}"] * bool(attribute.type),
            "",
        ]
        lines += [*(f"      {line}" for line in attribute.desc), ""]
    return lines + [f"   .. automethod:: {method}\n" for method in methods(kind)]


def methods(kind):
    """A method is public if it has an example, or if its class's docstring names it."""
    return [
        name
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if method.__module__.startswith("dre_cvx")
        and (">>>" in (method.__doc__ or "") or f"`{name}`" in kind.__doc__)
    ]


def _help(command):
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        main([command, "--help"])
    return textwrap.indent(text.getvalue(), "   ")
