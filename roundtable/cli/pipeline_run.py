"""`roundtable run FILE`"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from roundtable.cli.common import say
from roundtable.cli.progress import Progress
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, modules_for
from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.core.errors import Interrupted
from roundtable.journal.history import named_run, run_to_resume, runs_in
from roundtable.store.database import Reader
from roundtable.store.project_folder import new_run_id
from roundtable.views.store import Store
from roundtable.workflows.pipeline.preflight import PipelinePreflight


def run_a_pipeline(
    file: Path, env: Mapping[str, str], resume: bool, run_id: str | None, as_json: bool
) -> int:
    preflight = PipelinePreflight(file, env, say)
    folder, reader = preflight.folder, Reader(preflight.folder.database)
    reader.verify()
    earlier = (named_run(folder, run_id) if run_id else run_to_resume(folder)) if resume else None
    if earlier and earlier.status == "succeeded":
        say(f"Run {earlier.id} has already succeeded.")
        return show_verdict(folder, earlier, project=file, as_json=as_json)

    spec = preflight.spec(earlier.id if earlier else new_run_id())
    folder.create()
    host = SupervisorClient(
        folder, env, spec.redact, [*tree.FOR_A_PIPELINE, *modules_for(spec.seats.values())]
    )
    attendant = RunFollower(
        host, Progress(Store(folder, reader), spec.run_id), partial(tree.for_pipeline, spec)
    )
    try:
        with attendant.attending():
            attendant.see_through()
        ended = next((each for each in runs_in(folder) if each.id == spec.run_id), None)
        return (
            show_verdict(folder, ended, project=file, as_json=as_json) if ended else Interrupted.exit_status
        )
    finally:
        attendant.leave()
