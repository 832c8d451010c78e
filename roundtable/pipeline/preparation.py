"""Before any model call: fix the starting commit, and make a workspace ready."""

import shutil
from functools import partial

from roundtable.checks.shell import Shell
from roundtable.errors import ConfigError, InputChanged
from roundtable.journal.journal import Journal, StepResult
from roundtable.pipeline.spec import RunSpec
from roundtable.text import clip, listing
from roundtable.workspace.start import starting_commit
from roundtable.workspace.workspace import Workspace


class Commit(StepResult):
    id: str
    warnings: list[str] = []
    note: str = ""

    @property
    def headline(self) -> str:
        return self.note or self.id[:10]


class Start(Commit):
    settings: dict[str, str]


def choose_start(spec: RunSpec, journal: Journal) -> Commit:
    project = spec.config.project
    settings = {key: str(getattr(project, key)) for key in ("repo", "base_ref", "include_uncommitted")}

    def choose() -> Start:
        commit, warnings = starting_commit(spec.workspace, project)
        return Start(id=spec.workspace.keep(commit), warnings=warnings, settings=settings)

    spec.workspace.initialise()
    start = journal.once("start", None, Start, choose)
    for key, was in start.settings.items():
        if was != settings[key]:
            raise InputChanged(
                f"cannot resume: project.{key} was {was} at step start, and is now {settings[key]}. "
                "Undo the change and resume, or start a new run"
            )
    return start


def make_ready(spec: RunSpec, journal: Journal, shell: Shell, base: str) -> Commit:
    """The commit is the base with whatever set-up changed."""
    set_up = partial(_set_up, spec, shell, base)
    prepared = journal.once(
        "workspace", [base, spec.config.project.setup_command, spec.copies], Commit, set_up
    )
    if not spec.workspace.is_ready:  # cleaned away, spoiled by a seat, or cut off in being rebuilt
        set_up()
    return prepared


def _set_up(spec: RunSpec, shell: Shell, base: str) -> Commit:
    workspace, project = spec.workspace, spec.config.project
    warnings = workspace.create(base)
    if tracked := sorted(workspace.objects.entries(base).keys() & spec.copies):
        warnings.append(f"git tracks these copy_files, so they stay as committed: {listing(tracked)}")
    for name in spec.copies:
        _copy(workspace, name)
    with workspace.at(base) as tree:
        if project.setup_command:
            result = shell.run(project.setup_command, tree, project.setup_timeout_s)
            if result.exit_status != 0:
                output = clip(result.output, 3000)
                raise ConfigError(f"setup_command failed ({result.headline}):\n{output}".strip())
        prepared = workspace.keep(tree.snapshot("Set-up"))
    workspace.mark_ready(True)
    return Commit(id=prepared, warnings=warnings, note="ready")


def _copy(workspace: Workspace, name: str) -> None:
    assert workspace.source.checkout
    original, copy = workspace.source.checkout / name, workspace.path / name
    if not copy.resolve().is_relative_to(workspace.path):
        return  # a tracked symlink already leads there
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(original, copy)
