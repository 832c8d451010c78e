"""Reading what Python test code does apart from its tests and fixtures."""

import ast
import warnings


def parse(text: str) -> ast.Module | None:
    """Return the syntax tree of a file, or None if this version of Python cannot read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def without_fixtures(conftest: str) -> list[str]:
    """Return the statements of a conftest.py that take effect without any test asking for them."""
    if not (module := parse(conftest)):
        return [conftest]
    statements = (each for each in module.body if not isinstance(each, ast.Import | ast.ImportFrom))
    hooks = [
        each
        for each in ast.walk(module)
        if isinstance(each, ast.alias) and _is_hook(each.asname or each.name)
    ]
    try:
        return [ast.dump(each) for each in (*hooks, *filter(_acts_by_itself, statements))]
    except RecursionError:  # a very long expression
        return [conftest]


def _is_hook(name: str) -> bool:
    return name.startswith("pytest_")


def _acts_by_itself(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        decorators = " ".join(map(ast.unparse, statement.decorator_list))
        return _is_hook(statement.name) or "autouse" in decorators or "hookimpl" in decorators
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_docstring or isinstance(statement, ast.ClassDef))
