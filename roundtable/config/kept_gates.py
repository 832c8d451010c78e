"""The gates that a table run keeps from its start or its last resume: its policy and its test settings.

The files that they come from are in the user's checkout, where `git switch` or `git stash` can change them
or take them away while the run goes on.
"""

import contextlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from roundtable.config.document import Document
from roundtable.config.load import load_policy, load_root_config, validate_root_config
from roundtable.config.placement import Placement
from roundtable.config.policy import Policy
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import Tooling
from roundtable.config.task import TaskChoices, load_task_config, task_document
from roundtable.core.errors import ConfigError

KEPT_KEYS = {*Tooling.model_fields, *Placement.model_fields, "land"}
_REDACTED = re.compile(r"\[redacted:[^\]]*\]")
_restored: dict[tuple[Path, float], dict[str, Any]] = {}  # by the root and `read_at`


class KeptGates(BaseModel):
    """The record that the store keeps with a table run. The names of its fields are part of the format."""

    read_at: float
    policy: Policy
    # The `KEPT_KEYS` of config.yaml as they were written. No `${VARIABLE}` is expanded, and the store gets
    # a placeholder for a secret that the file spells out.
    settings: dict[str, Any]
    key_names: list[str]  # the variables that hold the providers' API keys, which tests must not get
    allowed_by_flag: list[str] = []  # the values of --allow-test-changes
    caps_by_flag: dict[str, float] = {}  # those of --max-calls and --max-cost, by their keys in `budget`
    task: TaskChoices | None = None  # set for a run of `roundtable do`

    @classmethod
    def read(
        cls,
        root: Root,
        env: Mapping[str, str],
        allowed_by_flag: Sequence[str] = (),
        caps_by_flag: Mapping[str, float] = {},
        task: TaskChoices | None = None,
    ) -> Self:
        """Return the gates that the root's files give now."""
        written = _as_written(root, env, task)
        return cls(
            read_at=time.time(),
            policy=load_policy(root, env),
            settings={key: value for key, value in written.items() if key in KEPT_KEYS},
            key_names=sorted(_load(root, env, task)[0].key_names),
            allowed_by_flag=list(dict.fromkeys(allowed_by_flag)),
            caps_by_flag=dict(caps_by_flag),
            task=task,
        )


def policy_for(root: Root, env: Mapping[str, str], kept: KeptGates | None) -> Policy:
    """Return a run's policy, tightened by the file's if that can be read. With no run, return the file's."""
    if not kept:
        return load_policy(root, env)
    with contextlib.suppress(ConfigError):
        if root.policy_file.exists():
            return kept.policy.tightened_by(load_policy(root, env))
    return kept.policy


def config_for(root: Root, env: Mapping[str, str], kept: KeptGates | None) -> tuple[RootConfig, Document]:
    """Return a run's configuration: its kept settings, and the other keys from the file if that can be read.

    With no run, return the file's configuration.
    """
    if not kept:
        return load_root_config(root, env)
    try:
        _, document = _load(root, env, kept.task)
    except ConfigError:
        document = Document(root.config_file, env, optional=True, text="")
    document.replace(KEPT_KEYS, _settings_of(root, env, kept))
    config = validate_root_config(document, root, env)
    config = config.model_copy(
        update={
            "allow_test_changes": [*config.allow_test_changes, *kept.allowed_by_flag],
            "budget": config.budget.with_caps(kept.caps_by_flag),
        }
    )
    config.add_key_names(kept.key_names)
    return config, document


def _load(root: Root, env: Mapping[str, str], task: TaskChoices | None) -> tuple[RootConfig, Document]:
    return load_task_config(root, env, task) if task else load_root_config(root, env)


def _as_written(root: Root, env: Mapping[str, str], task: TaskChoices | None) -> dict[str, Any]:
    if task:
        return task_document(root, env, task, expand=False).data
    return Document(root.config_file, None, optional=True).data


def _settings_of(root: Root, env: Mapping[str, str], kept: KeptGates) -> dict[str, Any]:
    """Return a run's settings, with the secrets that the files spell out in place of their placeholders.

    Those are remembered, so a process needs the files only once for each start or resume of a run.
    """
    if not _REDACTED.search(json.dumps(kept.settings)):
        return kept.settings
    if (key := (root.path, kept.read_at)) not in _restored:
        _restored[key] = _with_secrets(root.config_file, kept.settings, _as_written(root, env, kept.task))
    return _restored[key]


def _with_secrets(file: Path, stored: dict[str, Any], now_written: dict[str, Any]) -> dict[str, Any]:

    def restored(value: Any, written: Any, key: str) -> Any:
        if isinstance(value, dict):
            now = written if isinstance(written, dict) else {}
            return {name: restored(each, now.get(name), name) for name, each in value.items()}
        around_secrets = _REDACTED.split(json.dumps(value))
        if len(around_secrets) == 1:
            return value
        if not re.fullmatch(".+".join(map(re.escape, around_secrets)), json.dumps(written)):
            raise ConfigError(
                f"{file} no longer has the value of {key} that the run started with. That value holds a "
                "secret, so it was not stored. Put it back, or resume the run to use the file as it is"
            )
        return written

    settings: dict[str, Any] = restored(stored, now_written, "")
    return settings
