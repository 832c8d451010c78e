"""`roundtable run FILE`"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import click

from roundtable.cli.attend import Attendant
from roundtable.cli.common import environment, json_option, project_file, say
from roundtable.cli.progress import Progress
from roundtable.cli.verdict import show_verdict
from roundtable.errors import Interrupted, RoundtableError
from roundtable.pipeline.preflight import Preflight
from roundtable.project_folder import ProjectFolder, new_run_id
from roundtable.store.database import Reader
from roundtable_supervisor.locks import try_lock


@click.command()
@project_file
@click.option("--resume", is_flag=True, help="Go on with a run. No finished call is repeated.")
@click.option("--run", "run_id", metavar="ID", help="The run to resume. Default: the newest unfinished one.")
@json_option
def run(file: Path, resume: bool, run_id: str | None, as_json: bool) -> int:
    """Take a project file's objective to a tested branch and a report."""
    if run_id and not resume:
        raise click.UsageError("--run names a run to resume; add --resume")
    env = environment()
    preflight = Preflight(file, env, say)
    folder, reader = preflight.folder, Reader(preflight.folder.database)
    reader.verify()
    earlier = (folder.find(run_id) if run_id else folder.to_resume()) if resume else None
    if earlier and earlier.status == "succeeded":
        say(f"Run {earlier.id} has already succeeded.")
        return show_verdict(file, folder, earlier, as_json)

    spec = preflight.spec(earlier.id if earlier else new_run_id())
    folder.create()
    progress = Progress(reader, spec.run_id)
    attendant = Attendant(spec, env, progress)
    try:
        with _attending(folder, spec.run_id), progress:
            attendant.see_through()
        ended = next((each for each in folder.runs() if each.id == spec.run_id), None)
        return show_verdict(file, folder, ended, as_json) if ended else Interrupted.exit_status
    finally:
        attendant.leave()


@contextlib.contextmanager
def _attending(folder: ProjectFolder, run_id: str) -> Iterator[None]:
    folder.tether(run_id).parent.mkdir(exist_ok=True)
    if (tether := try_lock(folder.tether(run_id), patience_s=0.5)) is None:
        raise RoundtableError(f"run {run_id} is still going, under another command")
    try:
        yield
    finally:
        os.close(tether)
