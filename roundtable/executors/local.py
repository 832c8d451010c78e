"""The executor for this machine. A cluster's nodes also do their jobs with it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from roundtable.checks.shell import CommandResult, Shell
from roundtable.checks.suite import SuiteRun, run_suite
from roundtable.config.schema import Tooling
from roundtable.core.disk import require_room, temporary_folder
from roundtable.core.errors import SetUpFailed
from roundtable.core.secrets import Redactor
from roundtable.core.text import clip, listing
from roundtable.executors.agent_env import with_test_env
from roundtable.providers import provider_for
from roundtable.providers.failures import ProviderError
from roundtable.providers.stream import Outcome, Stream
from roundtable.providers.turn import Turn
from roundtable.sandbox import scratch_folder
from roundtable.workspace import ignored, left_out, unfinished
from roundtable.workspace.copies import copy_in
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace

AfterSetUp = Callable[[WorkingTree, str], None]  # gets the files, and the commit of set-up's changes


def answer(turn: Turn, stream: Stream, outcome: Outcome, redact: Redactor) -> None:
    disks = [turn.place.workspace.path] if turn.place and not turn.place.live_checkout else []
    disks += [turn.place.workspace.repository] if turn.place and turn.mode == "agent" else []
    disks += [temporary_folder(turn.env)] if turn.provider.type != "api" else []
    require_room(disks)
    try:
        _answer(turn, stream, outcome, redact)
    except ProviderError:
        require_room(disks)  # a program reports a full disk only in its own words
        raise


def _answer(turn: Turn, stream: Stream, outcome: Outcome, redact: Redactor) -> None:
    provider, place = provider_for(turn.provider), turn.place
    if turn.provider.type == "api" and place is None:
        provider.answer(turn, Path(os.devnull), stream)  # it runs no program, so it needs no folder
    elif place is None:
        # Use an empty folder: some CLIs inline any file that a prompt names, even with their tools off.
        with scratch_folder(turn.sandbox) as nowhere:
            provider.answer(turn, nowhere, stream)
    elif place.live_checkout:
        provider.answer(turn, place.live_checkout, stream)  # the user's own files are never reset
    else:
        workspace, editing = place.workspace, turn.mode == "agent"
        with workspace.at(place.commit) as tree:
            if editing:
                if place.keeps_edits:
                    tree = unfinished.restore(workspace, tree, place.work)
                workspace.edits.begin(tree, place.work)
            workspace.begin_watch(tree, dependencies=turn.mode != "answer")
            try:
                provider.answer(with_test_env(turn, tree, redact), tree.folder, stream)
                if editing:
                    outcome.warnings += workspace.edits.recover_job_commits(tree)
                    outcome.commit = workspace.edits.commit(tree)
            finally:
                _tidy_up(workspace, tree, editing, outcome)
                if editing and not outcome.commit:
                    outcome.warnings += workspace.edits.save(tree.git)
                    outcome.has_unfinished_edits = bool(unfinished.latest(workspace, place.work, tree.commit))


def set_up(
    tooling: Tooling, shell: Shell, copies: list[str], base: str, then: AfterSetUp | None = None
) -> tuple[str, list[str]]:
    workspace = shell.workspace
    with workspace.created_at(base) as (tree, warnings):
        if copies:
            if tracked := sorted(workspace.objects.entries(base, copies).keys() & copies):
                warnings.append(f"git tracks these copy_files, so they stay as committed: {listing(tracked)}")
            for name in copies:
                copy_in(workspace, name)
            tree.reset()
        tree.make_folder()
        if tooling.setup_command:
            result = shell.with_declared_env(tooling).run(
                tooling.setup_command, tree, tooling.setup_timeout_s, _without_hard_links(tooling, shell)
            )
            if result.exit_status != 0:
                output = clip(result.output, 3000)
                raise SetUpFailed(f"setup_command failed ({result.headline}):\n{output}".strip())
        prepared = workspace.keep(tree.snapshot("Set-up"))
        if then:
            then(tree, prepared)
        ignored.record_set_up(tree.git, workspace.set_up_files)
    workspace.mark_set_up(base)
    return prepared, warnings


def _without_hard_links(tooling: Tooling, shell: Shell) -> dict[str, str]:
    """Return the variables that make uv and pnpm copy from their caches, unless the user has set them.

    Through a hard link, an edit to an installed file would reach the cache and every other workspace.
    """
    variables = {"UV_LINK_MODE": "copy"}
    if "pnpm" in (tooling.setup_command or ""):  # npm warns of a setting that it does not know
        variables["npm_config_package_import_method"] = "clone-or-copy"
    return {name: value for name, value in variables.items() if name not in shell.variables}


def test(tooling: Tooling, shell: Shell, commit: str, since: str, only: Sequence[str]) -> SuiteRun:
    with shell.workspace.at(commit) as tree:
        return run_suite(tooling, shell, tree, since, only)


def run(tooling: Tooling, shell: Shell, commit: str, since: str, command: str) -> CommandResult:
    with shell.workspace.at(commit) as tree:
        return shell.run_guarded(command, tree, since, tooling.test_timeout_s)


def _tidy_up(workspace: Workspace, tree: WorkingTree, editing: bool, outcome: Outcome) -> None:
    """Undo a seat's changes that no commit will hold, where possible, and record them in `outcome`.

    Otherwise the tests could depend on files that the delivered branch lacks.
    """
    undone, untracked = [], tree.untracked()
    if not editing and tree.may_have_changed(untracked):
        undone, untracked = tree.undo_changes(), tree.untracked()
    added, altered = workspace.end_watch(untracked)
    if editing:
        outcome.left_out = left_out.written_by_author(workspace, outcome.commit or tree.commit, added)
        found = {
            "edits inside a submodule cannot be kept": tree.changed_submodules(),
            f"git ignores these new files, so they were moved to {workspace.set_aside_folder}": added,
            "the engineer altered ignored files, which no commit holds, so set-up runs again": altered,
        }
    else:
        found = {"a read-mode seat changed files, which was undone": undone + added + altered}
    if altered:
        workspace.mark_ready(False)  # only a new set-up restores the altered files
    outcome.warnings += [f"{what}: {listing(paths)}" for what, paths in found.items() if paths]
