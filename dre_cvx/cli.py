"""The `dre-cvx` command."""

import argparse
import io
import runpy
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from inspect import isfunction
from itertools import chain
from pathlib import Path
from typing import Any

from . import __version__
from .errors import DREError

_FOR_THE_COURSE = ("jupyterlab", "ipywidgets", "causaldata", "skimage", "statsmodels")


def main(argv: Sequence[str] | None = None) -> int:
    """0 on success, 1 if a claim is not verified or the work fails, 2 for bad arguments, and 130 after Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console without Greek still gets its answer
    try:
        arguments = _parser().parse_args(argv)
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        print("dre-cvx: interrupted", file=sys.stderr)
        return 130
    except (DREError, OSError) as error:
        print(f"dre-cvx: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dre-cvx", description="Trimmed density ratio estimation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="fit a real table with four mistyped values").set_defaults(run=_demo)

    verify = commands.add_parser("verify", help="check the claims of the paper's appendix, or your own")
    which = "such as 'Lemma 2' or lemma_2, or a Python file of claims (default: the appendix's)"
    verify.add_argument("claims", nargs="*", type=_claim, metavar="CLAIM", help=which)
    verify.add_argument("--quick", action="store_true", help="smaller samples: seconds, not minutes")
    verify.add_argument("--html", type=Path, metavar="FILE", help="write the reports and charts as one page")
    verify.add_argument("--details", action="store_true", help="print every report in full")
    verify.add_argument("--n-jobs", type=_workers, default=-1, metavar="N", help="workers (default: -1, all)")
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
        raise argparse.ArgumentTypeError(f"{error} Quote a name that has a space.") from error


def _claims_in(file: Path) -> list[Any]:
    sys.path.insert(0, str(file.resolve().parent))  # as for a script, which may import its neighbours
    try:
        names = runpy.run_path(str(file), run_name="__claims__")
    except Exception as error:
        raise argparse.ArgumentTypeError(f"{file} raised {type(error).__name__}: {error}") from error
    found = [f for f in _functions(names) if hasattr(f, "claim") and f.__module__ == "__claims__"]
    if not found:
        raise argparse.ArgumentTypeError(f"{file} defines no function under @dre_cvx.claims.claim(...).")
    return found


def _functions(value: Any, depth: int = 3) -> list[Any]:
    """Those in a file's names, or in its lists and dicts of them."""
    if isinstance(value, dict | list | tuple) and depth:
        items = value.values() if isinstance(value, dict) else value
        return [function for item in items for function in _functions(item, depth - 1)]
    return [value] * isfunction(value)


def _whole(least: int, text: str) -> int:
    if not (text.isdecimal() and int(text) >= least):
        raise argparse.ArgumentTypeError(f"takes a whole number of at least {least}, not {text!r}")
    return int(text)


def _workers(text: str) -> int:
    return -1 if text == "-1" else _whole(1, text)


def _demo(_: argparse.Namespace) -> int:
    from .demo import demo

    demo()
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    from .claims import verify

    claims = chain(*arguments.claims)
    summary = verify(*claims, quick=arguments.quick, seed=arguments.seed, n_jobs=arguments.n_jobs)
    for report in summary:
        if arguments.details or not report.ok:
            print(report, end="\n\n")
    print(summary)
    if arguments.html:
        arguments.html.write_text(summary.to_html(), encoding="utf-8")
    return 0 if summary.ok else 1


def _figures(arguments: argparse.Namespace) -> int:
    from .plots.gallery import write_figures

    for path, earlier in write_figures(arguments.directory, arguments.seed):
        print(path)
        if earlier:
            print(f"dre-cvx: kept the earlier {path.name} as {earlier.name}", file=sys.stderr)
    return 0


def _course(arguments: argparse.Namespace) -> int:
    from .course import copy_course

    outcomes = dict(copy_course(arguments.directory))
    for path, outcome in outcomes.items():
        if outcome == "kept":
            print(f"Kept your {path}; rename it and run this again to get a fresh copy.")
    print(f"Wrote {[*outcomes.values()].count('written')} of {len(outcomes)} files. To begin:")
    print(f"  jupyter lab {shlex.quote(str(arguments.directory / '00_start_here.ipynb'))}")
    if missing := [name for name in _FOR_THE_COURSE if find_spec(name) is None]:
        print(f"The lessons also need dre-cvx's `notebooks` extra; missing here: {', '.join(missing)}.")
    return 0
