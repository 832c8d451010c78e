"""Preparing an earlier pipeline or team to run again, whatever it was started from and however it ended."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from roundtable.client.launch import Launch, RunChanges, pipeline, table
from roundtable.config.task import TaskChoices
from roundtable.core.errors import ConfigError
from roundtable.journal.pull_requests import open_round_of
from roundtable.repo.trust import require_trust
from roundtable.table.runs import stored_gates
from roundtable.views.locate import FoundRun
from roundtable.workflows.pipeline.inputs import from_file, from_task
from roundtable.workflows.pipeline.preflight import PipelinePreflight


def prepare(
    found: FoundRun, env: Mapping[str, str], changes: RunChanges, say: Callable[[str], None]
) -> Launch:
    """Return the launch that goes on with a run, under its files as they are now.

    The flags of its earlier starts still hold, unless `changes` replaces them.
    """
    run, root = found.run, found.root
    if run.kind not in ("pipeline", "team"):
        raise ConfigError(f"{run.id} is a {run.kind} run, and only a pipeline or a team can be continued")
    if not found.project_file:
        require_trust(root, env, trust=changes.trust, run_id=run.id)
    with found.store.snapshot() as db:
        all_must_pass = bool((round := open_round_of(db, run.id)) and round.all_tests_must_pass)
    if run.kind == "team":
        with root.reader.snapshot() as db:
            gates = stored_gates(db, run.id)
        changes = _with_earlier_caps(changes, gates.caps_by_flag if gates else {})
        request = table.TableRequest(run.id, resume=True, changes=changes, all_tests_must_pass=all_must_pass)
        return table.prepare(root, env, request, say)

    if found.project_file:
        source = from_file(found.project_file, env)
        if source.folder.database != found.store.folder.database:
            raise ConfigError(
                f"{found.project_file} no longer leads to run {run.id}",
                fix="put its `project.name` and `runs_dir` back as they were",
            )
    else:
        source = from_task(root, env, TaskChoices.model_validate(run.facts["task"]))
    if all_must_pass:
        project = source.config.project.model_copy(update={"test_gate": "pass"})
        source = replace(source, config=source.config.model_copy(update={"project": project}))
    changes = _with_earlier_caps(changes, run.facts.get("caps_by_flag", {}))
    return pipeline.launch(PipelinePreflight(source, env, say), run, changes)


def _with_earlier_caps(changes: RunChanges, earlier: Mapping[str, float]) -> RunChanges:
    return replace(changes, **{**earlier, **changes.caps})  # type: ignore[arg-type]
