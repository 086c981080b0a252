"""Mutation testing of the oracle: python -m benchmarks.mutants KILLED.txt [PYTEST ARGUMENTS]

Each mutant changes one operator, constant or statement of `dre_cvx.kkt`. It runs in a fork, against the quick tests
that reach its line, until one fails. Survivors cost the most, so those that pass the likeliest tests meet the rest in
groups. A mutant counts as killed only if a test fails with it alone.

Survivors are printed. The others are added to KILLED.txt, and later runs skip them while their function is unchanged.
"""

import ast
import gc
import inspect
import os
import signal
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, count
from pathlib import Path
from zlib import crc32

import pytest
from _pytest.runner import runtestprotocol

from dre_cvx import kkt

MODULES = {module.__file__: module for _, module in inspect.getmembers(kkt, inspect.ismodule)}
SLOWEST = 0.03  # CPU seconds, for a test to be run against the mutants
ALONE = 0.08  # CPU seconds of tests, before a mutant joins a group
TIMEOUT = 2  # CPU seconds for each test
GROUP = 12

_PAIRS = [(ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or)]
_PAIRS += [(ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn)]
OPERATORS = {old: [new] for pair in _PAIRS for old, new in (pair, pair[::-1])} | {
    ast.Pow: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
}
_NAMES = [("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("any", "all")]
NAMES = {old: new for pair in _NAMES for old, new in (pair, pair[::-1])}


def variants(node, is_bound):
    """What may stand in the node's place. `is_bound` says whether a name has been given a value before."""

    def changed(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (changed(op=other()) for other in OPERATORS.get(type(op), []))
        case ast.Compare(ops=[op]):
            yield from (changed(ops=[other()]) for other in OPERATORS.get(type(op), []))
        case (
            ast.UnaryOp(operand=inner)
            | ast.Call(func=ast.Name("abs") | ast.Attribute(attr="abs"), args=[inner])
        ):
            yield inner
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(float(value)) if value and not 0.01 < value < 100:  # a tolerance or a limit
            yield from (ast.Constant(value * factor) for factor in (1e-3, 1e3))
        case ast.Constant(int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Name(name) if name in NAMES:
            yield changed(id=NAMES[name])
        case ast.Attribute(attr=name) if name in NAMES:
            yield changed(attr=NAMES[name])
    match node:
        case ast.Assign(targets=[ast.Name(name) | ast.Tuple([ast.Name(name), *_])]) if not is_bound(
            name, node
        ):
            pass  # dropping it would only raise NameError
        case ast.Assign() | ast.AugAssign() | ast.Expr(ast.Call() | ast.Yield()) | ast.If() | ast.For():
            yield ast.Pass()


def children(node):
    """Each node below this one, with a function that puts another in its place. Annotations are left out."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list"):
            continue
        for k, child in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(child, ast.AST):
                yield (
                    child,
                    lambda new, f=field, v=value, k=k: (
                        setattr(node, f, new) if k is None else v.__setitem__(k, new)
                    ),
                )
                yield from children(child)


def definitions(module):
    """Each function, method and constant, with the module or class that holds it."""
    for node in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(node, ast.ClassDef):
            yield from (
                (getattr(module, node.name), each) for each in node.body if isinstance(each, ast.FunctionDef)
            )
        elif isinstance(node, ast.FunctionDef | ast.Assign):
            yield module, node


def install(module, owner, definition):
    """Put the definition in force, wherever it has been imported."""
    made, definition.decorator_list = {}, []
    code = compile(ast.fix_missing_locations(ast.Module([definition], [])), module.__file__, "exec")
    exec(code, vars(module), made)
    for name, new in made.items():
        if isinstance(definition, ast.FunctionDef):
            old = vars(owner)[name]
            old = next((getattr(old, k) for k in ("fget", "func", "__func__") if hasattr(old, k)), old)
            old.__code__, old.__defaults__, old.__kwdefaults__ = (
                new.__code__,
                new.__defaults__,
                new.__kwdefaults__,
            )
        else:
            for other in MODULES.values():
                if name in vars(other):
                    setattr(other, name, new)


def passes(item):
    with warnings.catch_warnings(action="ignore"):
        return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=item.session))


@dataclass(eq=False)
class Mutant:
    key: str
    text: str
    place: tuple  # its module, its owner and its definition
    line: int
    tests: set  # that reach it, and that it has not passed yet
    mutate: Callable
    killed: bool = False


class Runner:
    """A pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, journal):
        self.journal, self.reaching, self.cost = journal, defaultdict(set), {}
        self.kills = defaultdict(Counter)  # of each test: by line, by definition and by module

    def pytest_runtestloop(self, session):
        self.items = session.items
        for k, item in enumerate(self.items):
            self.measure(k, item)
        places = [(module, *each) for module in MODULES.values() for each in definitions(module)]
        mutants = [mutant for place in places for mutant in self.mutants(place)]
        print(
            f"{len(mutants)} mutants; {len(self.cost)} quick tests, of {sum(self.cost.values()):.1f} s",
            flush=True,
        )
        gc.freeze()
        self.journal.touch()
        known = set(self.journal.read_text().splitlines())
        for mutant in mutants:
            mutant.killed = mutant.key in known
            if not mutant.killed:
                order = self.likeliest_first(mutant)
                spent = accumulate(self.cost[k] for k in order)
                self.try_alone(mutant, [k for k, total in zip(order, spent, strict=True) if total < ALONE])
        left = [mutant for mutant in mutants if not mutant.killed and mutant.tests]
        while left:
            group = list({mutant.place: mutant for mutant in reversed(left)}.values())[-GROUP:]
            self.try_together(group)
            left = [mutant for mutant in left if mutant not in group]
        print(*(mutant.text for mutant in mutants if not mutant.killed), sep="\n")
        for module in MODULES.values():
            fates = [mutant.killed for mutant in mutants if mutant.place[0] is module]
            print(f"{module.__name__}: {len(fates)} mutants, {sum(fates)} killed")
        return True

    def measure(self, k, item):
        """The first run fills the caches, the second is timed, and the third finds the lines that it reaches."""

        def trace(frame, event, _):
            if frame.f_code.co_filename in MODULES:
                self.reaching[frame.f_code.co_filename, frame.f_lineno].add(k)
                return trace

        item.repr_failure = lambda *_: "failed"  # a traceback costs more than the test
        if not passes(item):
            pytest.exit(f"{item.nodeid} fails without a mutant")
        start = time.process_time()
        passes(item)
        if (cost := time.process_time() - start) < SLOWEST:
            self.cost[k] = cost
            sys.settrace(trace)
            passes(item)
            sys.settrace(None)

    def mutants(self, place):
        path, definition = place[0].__file__, place[2]
        nodes, digest, numbers = list(children(definition)), crc32(ast.dump(definition).encode()), count()
        names = [
            (getattr(n, "id", None) or n.arg, n.lineno) for n, _ in nodes if isinstance(n, ast.Name | ast.arg)
        ]
        anywhere = set().union(*(tests for (file, _), tests in self.reaching.items() if file == path))

        def is_bound(name, statement):
            return any(each == name and line < statement.lineno for each, line in names)

        for node, put in nodes:
            for new in variants(node, is_bound):
                lines = range(node.lineno, node.end_lineno + 1)
                is_constant = isinstance(definition, ast.Assign) or node.lineno < definition.body[0].lineno
                tests = set().union(*([anywhere] if is_constant else (self.reaching[path, k] for k in lines)))
                before, after = (
                    ast.unparse(ast.fix_missing_locations(n)).split("\n")[0] for n in (node, new)
                )
                text = f"{Path(path).name}:{node.lineno}:{node.col_offset} {before} → {after}"
                yield Mutant(f"{digest} {next(numbers)}", text, place, node.lineno, tests, partial(put, new))

    def tallies(self, mutant):
        module, _, definition = mutant.place
        return self.kills[module, mutant.line], self.kills[definition], self.kills[module]

    def likeliest_first(self, mutant):
        tallies = self.tallies(mutant)
        return sorted(mutant.tests, key=lambda k: (*(-tally[k] for tally in tallies), self.cost[k]))

    def try_alone(self, mutant, tests):
        mutant.tests -= set(tests)
        if tests and (killer := self.first_failure([mutant], tests)) is not None:
            mutant.killed = True
            for tally in self.tallies(mutant):
                tally[killer] += 1
            with self.journal.open("a") as file:
                print(mutant.key, file=file)

    def try_together(self, group):
        """Its mutants are in different definitions. One that hides another can only make that one survive."""
        while group and (tests := sorted(set().union(*(mutant.tests for mutant in group)))):
            if (failure := self.first_failure(group, tests)) is None:
                return
            for mutant in group:
                self.try_alone(mutant, list(mutant.tests & {failure}))
                mutant.tests = {k for k in mutant.tests if k > failure}
            group = [mutant for mutant in group if not mutant.killed]

    def first_failure(self, mutants, tests):
        """The test that fails, crashes or runs out of time in a fork with these mutants; None if they all pass."""
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                for mutant in mutants:
                    mutant.mutate()
                    install(*mutant.place)
                for k in tests:
                    os.write(writing, b".")
                    signal.setitimer(signal.ITIMER_PROF, TIMEOUT)
                    if not passes(self.items[k]):
                        os._exit(1)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            begun = len(pipe.read())
        return tests[max(begun - 1, 0)] if os.waitpid(child, 0)[1] else None


if __name__ == "__main__":
    journal, *arguments = sys.argv[1:]
    options = ["-q", "-s", "-m", "not slow", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*options, *(arguments or ["tests/kkt"])], plugins=[Runner(Path(journal))]))
