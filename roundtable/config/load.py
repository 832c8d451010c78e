"""Loads project, root, policy and pricing files, and reports each error with its file, line and key."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from roundtable.config.document import Document
from roundtable.config.forge import ForgeSettings
from roundtable.config.policy import Policy
from roundtable.config.root import OWN_FOLDER, Root
from roundtable.config.root_schema import Mcp, RootConfig, Team
from roundtable.config.schema import Price, ProjectFile, RunConfig
from roundtable.config.sections import UserPath, suggest
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import find_secrets
from roundtable.core.user_folders import home_folder, user_folder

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


class _McpKeys(BaseModel):
    """The part of a root's configuration that says where the gateway listens."""

    mcp: Annotated[Mcp, BeforeValidator(lambda keys: keys or {}), Field(validate_default=True)] = {}  # type: ignore[assignment]


class _ForgeKeys(BaseModel):
    forge: Annotated[ForgeSettings, BeforeValidator(lambda keys: keys or {})] = ForgeSettings()


class _ProjectName(BaseModel):
    name: str


class _RunFolderKeys(BaseModel):
    """The part of a project file that says where its runs are kept."""

    project: _ProjectName
    runs_dir: Annotated[
        UserPath, BeforeValidator(lambda path: path or "runs"), Field(validate_default=True)
    ] = Path("runs")


def load_project(document: Document, env: Mapping[str, str]) -> ProjectFile:
    """Validate a project file."""
    project = _validate(document, ProjectFile, _path_context(document, env))
    project.add_token_names(_token_names_in(user_defaults(env), env))
    if repo := project.project.repo:
        project.add_token_names(_token_names_in(repo / OWN_FOLDER / "config.yaml", env))
    return project


def load_root_config(root: Root, env: Mapping[str, str]) -> tuple[RootConfig, Document]:
    """Read and validate a root's config.yaml. The document is returned too, for locating later errors."""
    document = Document(root.config_file, env, optional=True)
    return validate_root_config(document, root, env), document


def load_merged_config(root: Root, env: Mapping[str, str]) -> tuple[RootConfig, Document]:
    """Return the same as `load_root_config`, with the user's defaults for the keys that the root leaves out.

    The root's file may have come with a clone, so call `repo.trust.require_trust` before obeying it.
    """
    document = merged_document(root, env)
    return validate_root_config(document, root, env), document


def user_defaults(env: Mapping[str, str]) -> Path:
    """Return the path of the user's own config.yaml, which may not exist."""
    return user_folder("config", env) / "config.yaml"


def merged_document(root: Root, env: Mapping[str, str], *, expand: bool = True) -> Document:
    """Read a root's config.yaml over the user's. Unless `expand` is set, variables stay as written."""
    files = (root.config_file, user_defaults(env))
    document, defaults = (Document(file, env if expand else None, optional=True) for file in files)
    document.add_defaults(defaults)
    return document


def validate_root_config(document: Document, root: Root, env: Mapping[str, str]) -> RootConfig:
    """Validate a root's config.yaml."""
    config = _validate(document, RootConfig, _path_context(document, env) | {"folder": root.path})
    config.add_token_names(config.forge.token_names | _token_names_in(user_defaults(env), env))
    return config


def load_forge(file: Path, env: Mapping[str, str]) -> ForgeSettings:
    """Read only the `forge` section of one config.yaml, ignoring errors in other sections."""
    return _validate(Document(file, env, allow_unset=True, optional=True), _ForgeKeys, None).forge


def backlog_label(root: Root, env: Mapping[str, str]) -> str | None:
    """Return `forge.label`, from the root's config.yaml or else the user's. Only `forge` is checked."""
    here = load_forge(root.config_file, env)
    return (here if "label" in here.model_fields_set else load_forge(user_defaults(env), env)).label


def _token_names_in(file: Path, env: Mapping[str, str]) -> set[str]:
    """Return the variables that may hold the token of a config.yaml's forge. Every kind of run hides them."""
    with contextlib.suppress(ConfigError, OSError):  # the commands that obey the file report its errors
        return load_forge(file, env).token_names
    return set()


def load_mcp(root: Root, env: Mapping[str, str]) -> Mcp:
    """Read only the `mcp` section, ignoring unset variables and errors in other sections."""
    document = Document(root.config_file, env, allow_unset=True, optional=True)
    return _validate(document, _McpKeys, _path_context(document, env) | {"folder": root.path}).mcp


def load_team(root: Root, env: Mapping[str, str]) -> Team:
    """Read only `agents` and `adapters`, ignoring unset variables and errors in other sections."""
    document = Document(root.config_file, env, allow_unset=True, optional=True)
    document.data = {key: value for key, value in document.data.items() if key in Team.model_fields}
    return _validate(document, Team, _path_context(document, env))


def load_policy(root: Root, env: Mapping[str, str]) -> Policy:
    """Read and validate a root's policy.yaml."""
    return _validate(Document(root.policy_file, env, optional=True), Policy, None)


def secrets_at(root: Root, env: Mapping[str, str]) -> dict[str, str]:
    """Return the secrets to redact for a root. If its configuration is broken, go by variable names alone."""
    for load in (load_merged_config, load_root_config):
        with contextlib.suppress(ConfigError):
            return secrets_of(load(root, env)[0], env)
    return find_secrets(env.items(), _token_names_in(user_defaults(env), env))


def secrets_of(config: RunConfig, env: Mapping[str, str]) -> dict[str, str]:
    """Return the secrets to redact for a configuration: each value, with its variable's name."""
    variables = [*env.items(), *config.tooling.env.items()]
    for provider in config.providers.values():
        variables += [*provider.env.items(), ("address", provider.address)]
    return config.notify.secrets | find_secrets(variables, config.key_names)


def project_folder(path: Path, env: Mapping[str, str]) -> Path:
    """Return the folder of a project's runs. Unset variables and errors in other keys are ignored."""
    document = Document(path, env, allow_unset=True)
    found = _validate(document, _RunFolderKeys, _path_context(document, env))
    return found.runs_dir / found.project.name


def load_prices(path: Path, env: Mapping[str, str]) -> dict[str, Price]:
    """Read a pricing file, which gives a price for each model's name."""
    return _validate(Document(path, env), dict[str, Price], None)


def prices_named_in(document: Document, path: Path | None, env: Mapping[str, str]) -> dict[str, Price]:
    """Read the pricing file at `path`, if there is one, and report its errors at the `pricing` key."""
    with document.errors_at("pricing"):
        return load_prices(path, env) if path else {}


def validated(document: Document, model: type[T], data: Mapping[str, Any]) -> T:
    """Validate data that was derived from a document, and report its errors at that document's keys."""
    try:
        return TypeAdapter(model).validate_python(data)
    except ValidationError as error:
        raise _explained(document, error) from None


def _path_context(document: Document, env: Mapping[str, str]) -> dict[str, Any]:
    """Return what validators need to resolve paths: the file's folder, and the home folder."""
    return {"folder": document.path.absolute().parent, "home": home_folder(env)}


def _validate(document: Document, model: type[T], context: dict[str, Any] | None) -> T:
    try:
        return TypeAdapter(model).validate_python(document.data, context=context)
    except ValidationError as error:
        raise _explained(document, error) from None


def _explained(document: Document, error: ValidationError) -> ConfigError:
    return ConfigError("\n".join(_explain(document, each) for each in error.errors()[:10]))


def _explain(document: Document, error: ErrorDetails) -> str:
    """Word one of pydantic's errors for the user."""
    details = error.get("ctx", {})
    location = (*(part for part in error["loc"] if part != "[key]"), *details.get("at", ()))
    if error["type"] == "literal_error":
        what = "unknown key" if error["loc"][-1] == "[key]" else "unknown value"
        problem = f"{what}; {suggest(str(error['input']), re.findall(r'[a-z_]{3,}', details['expected']))}"
    else:
        problem = _ADVICE.get(error["type"]) or error["msg"].replace("Input should be", "expected")
    return document.message_at(location, problem)
