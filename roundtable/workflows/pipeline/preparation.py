"""Before any model call: fix the starting commit, and make a workspace ready."""

from functools import partial

from roundtable.checks.shell import Shell
from roundtable.core.errors import InputChanged
from roundtable.executors import executor_for
from roundtable.journal.journal import Journal, StepResult
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace.start import starting_commit


class Commit(StepResult):
    id: str
    warnings: list[str] = []
    note: str = ""

    @property
    def headline(self) -> str:
        return self.note or self.id[:10]


class Start(Commit):
    settings: dict[str, str]


def choose_start(spec: PipelineSpec, journal: Journal) -> Commit:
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


def make_ready(spec: PipelineSpec, journal: Journal, shell: Shell, base: str) -> Commit:
    """The commit is the base with whatever set-up changed."""
    work = partial(_set_up, spec, shell, base)
    prepared = journal.once("workspace", [base, spec.config.project.setup_command, spec.copies], Commit, work)
    if not spec.workspace.is_ready:  # cleaned away, spoiled by a seat, or cut off in being rebuilt
        work()
    return prepared


def _set_up(spec: PipelineSpec, shell: Shell, base: str) -> Commit:
    prepared, warnings = executor_for(shell.cluster).set_up(spec.config.project, shell, spec.copies, base)
    return Commit(id=prepared, warnings=warnings, note="ready")
