"""Preparing the run of a project file."""

from collections.abc import Sequence

from roundtable.client.launch import Launch
from roundtable.journal.history import named_run, run_to_resume
from roundtable.journal.records import Run, StoppedRun
from roundtable.store.database import Reader
from roundtable.store.project_folder import new_run_id
from roundtable.workflows.pipeline.preflight import PipelinePreflight


def prepare(
    preflight: PipelinePreflight, *, resume: bool, run_id: str | None, allow_test_changes: Sequence[str] = ()
) -> Launch | Run:
    """Return the launch of a new or resumed run, or the run itself if it has already succeeded."""
    folder = preflight.folder
    Reader(folder.database).verify()
    earlier = (named_run(folder, run_id) if run_id else run_to_resume(folder)) if resume else None
    if earlier and earlier.status == "succeeded":
        return earlier
    allowed_before = earlier.facts.get("allowed_by_flag", []) if earlier else []
    preflight.allow_test_changes(list(dict.fromkeys([*allowed_before, *allow_test_changes])))
    spec = preflight.spec(earlier.id if earlier else new_run_id())
    folder.create()
    return Launch(spec.model_copy(update={"before_resume": earlier and StoppedRun.of(earlier)}))
