"""Python's symbols, held to Python's own parser over every file of its standard library."""

import ast
import sysconfig
import warnings
from pathlib import Path

import pytest

from roundtable.symbols import symbols_in

LIBRARY = Path(sysconfig.get_path("stdlib"))
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def definitions_in(node, lines, scope=()):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, DEFINITIONS):
            yield ".".join((*scope, child.name)), first_line(child, lines), child.end_lineno
            yield from definitions_in(child, lines, (*scope, child.name))
        elif not isinstance(child, ast.expr):
            yield from definitions_in(child, lines, scope)


def first_line(definition, lines):
    """`ast` gives the line of a decorator's expression, which may come after that of its `@`."""
    if not definition.decorator_list:
        return definition.lineno
    upwards = range(definition.decorator_list[0].lineno, 0, -1)
    return next(line for line in upwards if lines[line - 1].lstrip().startswith(b"@"))


def variables_in(module):
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name):
                yield target.id, statement.lineno, statement.end_lineno


@pytest.mark.long
def test_symbols_agree_with_ast():
    files = symbols = refused = 0
    disagreements = {}
    for file in sorted(LIBRARY.rglob("*.py")):
        if {"site-packages", "dist-packages"} & set(file.relative_to(LIBRARY).parts):
            continue
        source = file.read_bytes()
        found = {(each.name, each.start_line, each.end_line) for each in symbols_in(file.name, source)}
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(source)
        except (SyntaxError, ValueError):
            refused += 1  # the library's own examples of bad syntax
            continue
        expected = {*definitions_in(module, source.split(b"\n")), *variables_in(module)}
        files, symbols = files + 1, symbols + len(expected)
        if found != expected:
            disagreements[file.relative_to(LIBRARY).as_posix()] = (expected - found, found - expected)

    print(f"\n{files} files and {symbols} symbols; ast refuses {refused} more files")
    for name, (missed, extra) in disagreements.items():
        print(f"{name}: {len(missed)} missed {sorted(missed)[:3]}, {len(extra)} extra {sorted(extra)[:3]}")
    assert files > 500
    assert disagreements == {}
