"""The `dre-cvx` command."""

import io
import os
import runpy
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from inspect import isfunction
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from . import __version__
from ._utils import Table, listing
from .datasets import diabetes
from .errors import DREError
from .problems import TrimmedProblem
from .solving import certified, solve

_INSTALLED = Path(__file__).parent / "lessons"
LESSONS = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[1] / "notebooks"  # or in a clone
_FOR_THE_COURSE = ("jupyterlab", "ipywidgets", "causaldata", "skimage", "statsmodels")


def main(argv: Sequence[str] | None = None) -> int:
    """0 on success, 1 if a claim is not verified or the work fails, 2 for bad arguments, and 130 after Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console without Greek still gets its answer
    try:
        arguments = _parser().parse_args(argv)
        arguments.command = shlex.join(["dre-cvx", *(sys.argv[1:] if argv is None else argv)])
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        print("dre-cvx: interrupted", file=sys.stderr)
        return 130
    except (DREError, OSError) as error:
        print(f"dre-cvx: {error}", file=sys.stderr)
        return 1


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="dre-cvx", description="Trimmed density ratio estimation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="fit a real table with four mistyped values").set_defaults(run=_demo)

    verify = commands.add_parser("verify", help="check the claims of the paper's appendix, or your own")
    which = "such as 'Lemma 2', an equation's number, or a Python file of claims (default: the appendix's)"
    verify.add_argument("claims", nargs="*", type=_claim, metavar="CLAIM", help=which)
    verify.add_argument("--quick", action="store_true", help="smaller samples: seconds, not minutes")
    verify.add_argument("--html", type=_writable, metavar="FILE", help="write every report as one page")
    verify.add_argument("--details", action="store_true", help="print every report in full")
    workers = partial(_whole, 1, special="-1")
    verify.add_argument("--n-jobs", type=workers, default=-1, metavar="N", help="workers (default: -1, all)")
    verify.set_defaults(run=_verify)

    figures = commands.add_parser("figures", help="redraw the paper's figures from real fits")
    figures.add_argument("directory", type=Path, metavar="DIR", help="where to write the PNG files")
    figures.set_defaults(run=_figures)

    course = commands.add_parser("course", help="copy the course's notebooks into a folder")
    course.add_argument("directory", type=Path, metavar="DIR", help="no file already there is changed")
    course.set_defaults(run=_course)

    for command in (verify, figures):
        command.add_argument("--seed", type=partial(_whole, 0), default=0, help="of the data (default: 0)")
    return parser


def _claim(text: str) -> list[Any]:
    """A built-in claim by its name, or those that a file defines."""
    from .claims.suite import named

    if text.endswith(".py"):
        return _claims_in(Path(text))
    try:
        return [named(text)]
    except ValueError as error:
        raise ArgumentTypeError(f"{error} Quote a name that has a space.") from error


def _claims_in(file: Path) -> list[Any]:
    sys.path.insert(0, str(file.resolve().parent))  # as for a script, which may import its neighbours
    try:
        names = runpy.run_path(str(file), run_name="__claims__")
    except Exception as error:
        raise ArgumentTypeError(f"{file} raised {type(error).__name__}: {error}") from error
    found = [f for f in _functions(names) if hasattr(f, "claim") and f.__module__ == "__claims__"]
    if not found:
        raise ArgumentTypeError(f"{file} defines no function under @dre_cvx.claims.claim(...).")
    return found


def _functions(value: Any, depth: int = 3) -> list[Any]:
    """Those in a file's names, or in its lists and dicts of them."""
    if isinstance(value, dict | list | tuple) and depth:
        items = value.values() if isinstance(value, dict) else value
        return [function for item in items for function in _functions(item, depth - 1)]
    return [value] if isfunction(value) else []


def _writable(text: str) -> Path:
    """Found out now, and not after minutes of work."""
    if (path := Path(text)).is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ArgumentTypeError(f"takes a file in a folder that exists and is writable, not {text!r}")
    return path


def _write(path: Path, content: bytes) -> None:
    """The whole file, or none of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _whole(least: int, text: str, special: str | None = None) -> int:
    if text != special and not (text.isdecimal() and int(text) >= least):
        raise ArgumentTypeError(f"takes a whole number of at least {least}, not {text!r}")
    return int(text)


def _demo(_: Namespace) -> int:
    """Four mistyped values in a real table, and four ways to the same certified answer."""
    data = diabetes(corrupted=4)
    problem = TrimmedProblem(data.X_p, data.X_q, nu=data.nu)
    print(
        f"Diabetes: the {len(data.X_p)} patients who progressed most (numerator) over the other {len(data.X_q)}.\n"
        f"Rows {listing(np.flatnonzero(data.outliers))} have their body mass index multiplied by 10.\n"
    )
    solutions = {method: solve(problem, method) for method in ("primal", "dual", "alternation", "structured")}
    fits = {"untrimmed, ν = 1": certified(problem.replace(nu=1))}
    fits |= {f"{method}, ν = {data.nu:.3f}": solution for method, solution in solutions.items()}
    rows = [["clean data, ν = 1", *(f"{value:.3f}" for value in data.delta), "", ""]]
    for name, fit in fits.items():
        trimmed = listing(np.flatnonzero(fit.trimmed)) or "none"
        rows.append([name, *(f"{value:.3f}" for value in fit.delta), trimmed, fit.certificate.verdict])
    print(Table(["fit", "δ age", "δ bmi", "δ bp", "trimmed rows", "oracle"], rows).text())
    print(f"\n{solutions['alternation'].history}\n\n{solutions['alternation'].certificate}")
    return 0


def _verify(arguments: Namespace) -> int:
    from .claims.suite import STEPS, verify

    claims = chain(*arguments.claims)
    summary = verify(*claims, quick=arguments.quick, seed=arguments.seed, n_jobs=arguments.n_jobs)
    for report in summary:
        if arguments.details or not report.ok or report.claim in STEPS:
            print(report, end="\n\n")
    print(summary)
    if arguments.html:
        summary = replace(summary, run=f"dre_cvx {__version__}, seed {arguments.seed}: {arguments.command}")
        _write(arguments.html, summary.to_html().encode())
    return 0 if summary.ok else 1


def _figures(arguments: Namespace) -> int:
    from .plots import paper, style

    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name, draw in paper.FIGURES.items():
        path = arguments.directory / f"{name}.png"
        picture = style.png(partial(draw, seed=arguments.seed), paper.SIZE, dpi=150)
        if path.exists() and path.read_bytes() != picture:
            names = (path.with_suffix(f".old{k}.png") for k in count(1))
            earlier = path.rename(next(each for each in names if not each.exists()))
            print(f"dre-cvx: kept the earlier {path.name} as {earlier.name}", file=sys.stderr)
        _write(path, picture)
        print(path)
    return 0


def _course(arguments: Namespace) -> int:
    """Write each file of the lessons that the directory lacks."""
    sources, written = sorted([*LESSONS.glob("*.ipynb"), *LESSONS.glob("checks/*.py")]), 0
    for source in sources:
        target, content = arguments.directory / source.relative_to(LESSONS), source.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(target):
            _write(target, content)
            written += 1
        elif not (target.is_file() and target.read_bytes() == content):
            print(f"Kept your {target}; rename it and run this again to get a fresh copy.")
    print(f"Wrote {written} of {len(sources)} files. To begin:")
    print(f"  jupyter lab {shlex.quote(str(arguments.directory / '00_start_here.ipynb'))}")
    if missing := [name for name in _FOR_THE_COURSE if find_spec(name) is None]:
        print(f"The lessons also need dre-cvx's `notebooks` extra; missing here: {', '.join(missing)}.")
    return 0
