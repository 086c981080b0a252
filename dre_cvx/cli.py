"""The `dre-cvx` command."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from . import __version__


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dre-cvx", description="Trimmed density ratio estimation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="fit a real table with four mistyped values").set_defaults(run=_demo)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console without Greek still gets its answer
    arguments = parser.parse_args(argv)
    return int(arguments.run(arguments))


def _demo(_: argparse.Namespace) -> int:
    from .demo import demo

    demo()
    return 0
