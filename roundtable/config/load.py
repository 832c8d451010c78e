"""Read a project, root or pricing file, and put each mistake in it into the user's terms."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from roundtable.config.document import Document
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.config.root_schema import Mcp, RootConfig, Team
from roundtable.config.schema import Price, ProjectFile, RunConfig
from roundtable.config.sections import UserPath, suggest
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import find_secrets

T = TypeVar("T")

_MAPPING = "expected `key: value` lines, indented below this key"
_ADVICE = {
    "missing": "missing; add this key",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "list_type": "expected a list: `[a, b]`, or lines that start with `- `",
    "string_type": "expected text; put quotes around a value that holds `: ` or starts with { or [",
    "path_type": "expected a path",
    "int_parsing": "expected a whole number, in digits only",
    "float_parsing": "expected a number such as 2.5, with no unit, currency sign or comma",
    "bool_parsing": "expected true or false",
}


def load_project(document: Document, env: Mapping[str, str]) -> ProjectFile:
    return _validate(document, ProjectFile, _surroundings(document, env))


def load_root_config(root: Root, env: Mapping[str, str]) -> tuple[RootConfig, Document]:
    document = Document(root.config_file, env, optional=True)
    return _validate(document, RootConfig, _surroundings(document, env) | {"folder": root.path}), document


def load_mcp(root: Root, env: Mapping[str, str]) -> Mcp:
    """Finding the gateway needs no keys, nor the rest of the file to be right."""
    document = Document(root.config_file, env, allow_unset=True, optional=True)
    return _validate(document, _Listening, _surroundings(document, env) | {"folder": root.path}).mcp


def load_team(root: Root, env: Mapping[str, str]) -> Team:
    document = Document(root.config_file, env, allow_unset=True, optional=True)
    document.data = {key: value for key, value in document.data.items() if key in Team.model_fields}
    return _validate(document, Team, _surroundings(document, env))


def load_policy(root: Root, env: Mapping[str, str]) -> Policy:
    return _validate(Document(root.own_folder / "policy.yaml", env, optional=True), Policy, None)


def secrets_at(root: Root, env: Mapping[str, str]) -> dict[str, str]:
    """With a configuration that cannot be read, those that their names give away."""
    try:
        return secrets_of(load_root_config(root, env)[0], env)
    except ConfigError:
        return find_secrets(env.items(), ())


def secrets_of(config: RunConfig, env: Mapping[str, str]) -> dict[str, str]:
    variables = [*env.items(), *config.tooling.env.items()]
    for provider in config.providers.values():
        variables += [*provider.env.items(), ("address", provider.address)]
    return find_secrets(variables, config.key_names)


class _Listening(BaseModel):
    mcp: Annotated[Mcp, BeforeValidator(lambda keys: keys or {}), Field(validate_default=True)] = {}  # type: ignore[assignment]


def project_folder(path: Path, env: Mapping[str, str]) -> Path:
    """Where a project keeps its runs. Reading them needs no keys, nor the rest of the file to be right."""
    document = Document(path, env, allow_unset=True)
    found = _validate(document, _Whereabouts, _surroundings(document, env))
    return found.runs_dir / found.project.name


class _Named(BaseModel):
    name: str


class _Whereabouts(BaseModel):
    project: _Named
    runs_dir: Annotated[
        UserPath, BeforeValidator(lambda path: path or "runs"), Field(validate_default=True)
    ] = Path("runs")


def _surroundings(document: Document, env: Mapping[str, str]) -> dict[str, Any]:
    return {"folder": document.path.absolute().parent, "home": env.get("HOME") or Path.home()}


def load_prices(path: Path, env: Mapping[str, str]) -> dict[str, Price]:
    return _validate(Document(path, env), dict[str, Price], None)


def prices_named_in(document: Document, path: Path | None, env: Mapping[str, str]) -> dict[str, Price]:
    """A mistake in the file is laid at the `pricing` key that names it."""
    with document.errors_at("pricing"):
        return load_prices(path, env) if path else {}


def _validate(document: Document, model: type[T], context: dict[str, Any] | None) -> T:
    try:
        return TypeAdapter(model).validate_python(document.data, context=context)
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(document, fault) for fault in error.errors()[:10])) from None


def _explain(document: Document, fault: ErrorDetails) -> str:
    details = fault.get("ctx", {})
    location = (*(part for part in fault["loc"] if part != "[key]"), *details.get("at", ()))
    if fault["type"] == "literal_error":
        what = "unknown key" if fault["loc"][-1] == "[key]" else "unknown value"
        problem = f"{what}; {suggest(str(fault['input']), re.findall(r'[a-z_]{3,}', details['expected']))}"
    else:
        problem = _ADVICE.get(fault["type"]) or fault["msg"].replace("Input should be", "expected")
    return document.message_at(location, problem)
