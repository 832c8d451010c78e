"""Preparing a pipeline run."""

from collections.abc import Sequence

from roundtable.client.launch import Launch, RunChanges
from roundtable.journal.history import named_run, run_to_resume
from roundtable.journal.records import Run, StoppedRun
from roundtable.store.database import Reader
from roundtable.store.project_folder import new_run_id
from roundtable.workflows.pipeline.preflight import PipelinePreflight


def prepare(
    preflight: PipelinePreflight, *, resume: bool, run_id: str | None, allow_test_changes: Sequence[str] = ()
) -> Launch | Run:
    """Return the launch of a project file's new or resumed run, or the run if it has already succeeded."""
    folder = preflight.folder
    Reader(folder.database).verify()
    earlier = (named_run(folder, run_id) if run_id else run_to_resume(folder)) if resume else None
    if earlier and earlier.status == "succeeded":
        return earlier
    prepared = launch(preflight, earlier, RunChanges(allow_test_changes=allow_test_changes))
    folder.create()
    return prepared


def launch(
    preflight: PipelinePreflight, earlier: Run | None, changes: RunChanges, run_id: str = ""
) -> Launch:
    """Return the launch of a new run, or of one more start of an `earlier` one."""
    if earlier:
        earlier.require_not_pruned()
    allowed_before = earlier.facts.get("allowed_by_flag", []) if earlier else []
    preflight.apply_flags(list(dict.fromkeys([*allowed_before, *changes.allow_test_changes])), changes.caps)
    spec = preflight.spec(earlier.id if earlier else run_id or new_run_id())
    return Launch(spec.model_copy(update={"before_resume": earlier and StoppedRun.of(earlier)}))
