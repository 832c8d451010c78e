"""A script that prints, as JSON, the commands and the settings of whichever Roundtable it can import.

It knows only the entry point, so it works on every release.
"""

import contextlib
import json
from unittest import mock

import click
from pydantic import BaseModel

from roundtable.cli import main

# Each settings file, with keys by which its pydantic model is recognised.
SETTINGS_FILES = {
    "project.yaml": {"project", "providers", "agents"},
    "config.yaml": {"storage", "mcp", "agents"},
    "policy.yaml": {"approvals_required"},
    "roundtable.json": {"maxRounds"},
    "prices.yaml": {"input", "output"},
}


def top_command():
    """Return the click group that `main` runs."""
    with mock.patch.object(click.Command, "main", autospec=True) as run, contextlib.suppress(SystemExit):
        main()
    return run.call_args.args[0]


def subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)


def schema_of(file, keys):
    """Return the JSON schema of a settings file. Loading the commands has imported its model."""
    ours = {model for model in subclasses(BaseModel) if model.__module__.startswith("roundtable.config")}
    models = [model for model in ours if keys <= set(model.model_fields)]
    assert len(models) == 1, f"expected one model of {file}, with the keys {sorted(keys)}; found {models}"
    return models[0].model_json_schema()


if __name__ == "__main__":
    top = top_command()
    commands = top.to_info_dict(top.make_context("roundtable", [], resilient_parsing=True))
    settings = {file: schema_of(file, keys) for file, keys in SETTINGS_FILES.items()}
    print(json.dumps({"commands": commands, "settings": settings}, default=str))
