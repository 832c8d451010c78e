"""Preparing a table run, with or without a team."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from roundtable.client.launch import Launch, RunChanges
from roundtable.config.kept_gates import KeptGates, config_for
from roundtable.config.load import secrets_of
from roundtable.config.notify import NotifySetup
from roundtable.config.root import Root
from roundtable.config.task import TaskChoices
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.repo.trust import trust_for_one_run
from roundtable.store.project_folder import new_run_id
from roundtable.table import runs
from roundtable.table.tick import OpenTableRun
from roundtable.workflows.table.spec import TableSpec
from roundtable.workflows.team.preflight import TeamPreflight


@dataclass(frozen=True)
class TableRequest:
    """The options of `roundtable run` without a file."""

    run_id: str | None = None
    goal: str | None = None
    resume: bool = False
    auto: bool = False
    headless: bool = False
    pace: Mapping[str, Any] = field(default_factory=dict)  # the fields of `TableSpec` that time its cycles
    changes: RunChanges = field(default_factory=RunChanges)
    task: TaskChoices | None = None  # for a new run of `roundtable do`
    fetch_models: bool = True  # unset by `doctor`, which must download nothing
    all_tests_must_pass: bool = False  # for this start, whatever `test_gate` says


def prepare(root: Root, env: Mapping[str, str], request: TableRequest, say: Callable[[str], None]) -> Launch:
    """Return the launch of a new or resumed table run.

    The run gets a team if it is `auto`, or if implementers are configured and it is not `headless`.
    """
    root.reader.verify()
    opening = OpenTableRun(run_id=_run_id(root, request), goal=request.goal, resume=request.resume)
    with root.reader.snapshot(or_empty=True) as db:
        earlier, branch = opening.run_to_resume(db), runs.branch_of(db, opening.run_id)
        kept = runs.stored_gates(db, opening.run_id)
    gates = _gates(root, env, request, kept)
    if request.all_tests_must_pass:
        gates.settings["test_gate"] = "pass"
    opening = opening.model_copy(update={"gates": gates})
    config, _ = config_for(root, env, opening.gates)
    auto = request.auto or bool(earlier and earlier["team"] == "auto")
    spec = TableSpec(
        run_id=opening.run_id,
        folder=root.folder,
        secrets=secrets_of(config, env),
        notify=NotifySetup.of(config.notify, root.path, env, config.key_names),
        turn_timeout_s=config.turn_timeout_s,
        **request.pace,
    )
    spec.max_iterations = spec.max_iterations or int(request.headless and not auto)
    has_implementers = any(role == "implementer" for role, _ in config.seats.values())
    if not auto and (request.headless or not has_implementers):
        return Launch(spec, opening)

    preflight = TeamPreflight(root, env, say, opening.gates, fetch_models=request.fetch_models)
    goal = earlier["goal"] if earlier else request.goal or ""
    if auto and not goal.strip():
        raise ConfigError(f"run {spec.run_id} has no goal for a chair to plan; begin one with --goal")
    if branch is None:
        branch = preflight.branch_for(spec.run_id, auto, is_new=not earlier)
    team = preflight.spec(spec, goal, auto, branch or None)
    if request.fetch_models:  # `doctor` starts nothing
        trust_for_one_run(root, env, spec.run_id)
    return Launch(
        team, opening.model_copy(update={"team": "auto" if auto else "interactive", "branch": team.branch})
    )


def _gates(root: Root, env: Mapping[str, str], request: TableRequest, kept: KeptGates | None) -> KeptGates:
    """Return the gates that the files give now, with the flags of this start and those that a run keeps."""
    allowed, caps = request.changes.allow_test_changes, request.changes.caps
    if not kept:
        return KeptGates.read(root, env, allowed, caps, request.task)
    caps = (kept.caps_by_flag if kept.task else {}) | caps  # or `run --resume` would lift the cap of a `do`
    return KeptGates.read(root, env, [*kept.allowed_by_flag, *allowed], caps, kept.task)


def _run_id(root: Root, request: TableRequest) -> str:
    """Return the id that the user gave, a new one, or for a resume that of the newest active run."""
    if (run_id := request.run_id) is not None:
        if not re.fullmatch(r"\w[\w.:-]{0,79}", run_id) or run_id.endswith((".log", ".lock")):
            raise ConfigError("--run names a folder: use up to 80 letters, digits and any of - _ . :")
        return run_id
    if not request.resume:
        return new_run_id()
    with root.reader.snapshot(or_empty=True) as db:
        if not (candidates := runs.active_runs(db) or runs.table_runs(db)):
            raise RoundtableError("there is no table run to resume; `roundtable run --goal TEXT` begins one")
    return candidates[-1]["id"]
