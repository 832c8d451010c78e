"""What a review keeps from a pull request, whose code is a stranger's: settings of its own, and secrets."""

import re
from collections.abc import Mapping

from roundtable.config.load import secrets_of
from roundtable.config.root_schema import RootConfig
from roundtable.core.secrets import Redactor, command_environment
from roundtable.core.text import listing
from roundtable.workspace.branch import differences
from roundtable.workspace.git import FILE, SUBMODULE, Entry, Git

ONLY_IN_A_SANDBOX = "a pull request's code runs only in a sandbox"

# git obeys these outside the sandbox: it would clone any address, or pass a file to the user's filters.
_OBEYED_ON_THE_HOST = re.compile(r"(^|/)(\.gitmodules|\.gitattributes|\.lfsconfig|\.roundtable)(/|$)", re.I)
# Agent CLIs keep their settings in hidden files, in more of them with each release, and in a few others.
_FOR_AGENTS = re.compile(
    r"(^|/)(\.|(AGENTS?|CLAUDE|GEMINI|QWEN|GROK|CONTEXT|CRUSH)(\.\w+)?\.md$|(opencode|crush)\.jsonc?$)", re.I
)
_ATTRIBUTES = re.compile(r"(^|/)\.gitattributes$", re.I)
_CI_WORKFLOW = re.compile(r"\.(github|gitea|forgejo)/workflows/[^/.][^/]*\.ya?ml")


def commit_to_compare(git: Git, base: str, head: str) -> str:
    """Return the pull request's files with the base's git attributes, which choose the filters of a diff.

    Its own version of each changed .gitattributes is beside that, as .gitattributes.proposed.
    """
    changed = {
        path: entry for path, entry in differences(git, base, head).items() if _ATTRIBUTES.search(path)
    }
    before, changes = git.entries(base, changed) if changed else {}, dict[str, Entry | None]()
    for path, entry in changed.items():
        changes |= {
            path: before.get(path),
            f"{path}.proposed": entry or Entry(FILE, git.write_blobs([b""])[0]),
        }
    return git.commit(git.tree_with(head, changes), head, "With the base's attributes")


def commit_to_test(git: Git, base: str, head: str) -> str:
    """Return the pull request's files, with the base's version of those that are obeyed on this machine."""
    before, after = git.entries(base), git.entries(head)
    restored: dict[str, Entry | None] = {
        path: before.get(path) for path in before.keys() | after.keys() if _OBEYED_ON_THE_HOST.search(path)
    }
    for path, entry in after.items():
        if entry.mode == SUBMODULE and (path not in before or before[path].mode != SUBMODULE):
            restored[path] = None
    return git.commit(git.tree_with(head, restored), head, "With the base's settings")


def commit_to_read(git: Git, head: str) -> str:
    """Return the pull request's files without any that an agent CLI may obey.

    The base's go too, since its hooks and instructions can name files that the pull request has changed.
    """
    removed = dict.fromkeys(
        path
        for path, entry in git.entries(head).items()
        if not entry.is_file or (_FOR_AGENTS.search(path) and not _CI_WORKFLOW.fullmatch(path))
    )
    return git.commit(git.tree_with(head, removed), head, "Without settings for agents")


def without_secrets(config: RootConfig, env: Mapping[str, str]) -> tuple[RootConfig, list[str]]:
    """Return the configuration without `copy_files` and the secrets in `env`, and a warning if it had any."""
    redact = Redactor(secrets_of(config, env))
    kept = {
        name: value
        for name, value in command_environment(config.env, {}, ()).items()
        if redact(value) == value
    }
    withheld = [*config.copy_files, *(name for name in config.env if name not in kept)]
    warnings = [f"a pull request's code is not given {listing(withheld)}"] if withheld else []
    return config.model_copy(update={"env": kept, "copy_files": []}), warnings
