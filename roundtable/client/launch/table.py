"""Preparing a table run, with or without a team."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roundtable.client.launch import Launch
from roundtable.config.kept_gates import KeptGates
from roundtable.config.load import load_root_config, secrets_of
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, RoundtableError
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
    allow_test_changes: Sequence[str] = ()


def prepare(root: Root, env: Mapping[str, str], request: TableRequest, say: Callable[[str], None]) -> Launch:
    """Return the launch of a new or resumed table run.

    The run gets a team if it is `auto`, or if implementers are configured and it is not `headless`.
    """
    config, _ = load_root_config(root, env)
    root.reader.verify()
    opening = OpenTableRun(run_id=_run_id(root, request), goal=request.goal, resume=request.resume)
    with root.reader.snapshot(or_empty=True) as db:
        earlier, branch = opening.run_to_resume(db), runs.branch_of(db, opening.run_id)
        kept = runs.kept_gates(db, opening.run_id)
    allowed = [*(kept.allowed_by_flag if kept else ()), *request.allow_test_changes]
    opening = opening.model_copy(update={"gates": KeptGates.read(root, env, allowed)})
    auto = request.auto or bool(earlier and earlier["team"] == "auto")
    spec = TableSpec(
        run_id=opening.run_id,
        folder=root.folder,
        secrets=secrets_of(config, env),
        turn_timeout_s=config.turn_timeout_s,
        **request.pace,
    )
    spec.max_iterations = spec.max_iterations or int(request.headless and not auto)
    has_implementers = any(role == "implementer" for role, _ in config.seats.values())
    if not auto and (request.headless or not has_implementers):
        return Launch(spec, opening)

    preflight = TeamPreflight(root, env, say, opening.gates)
    goal = earlier["goal"] if earlier else request.goal or ""
    if auto and not goal.strip():
        raise ConfigError(f"run {spec.run_id} has no goal for a chair to plan; begin one with --goal")
    if branch is None:
        branch = preflight.branch_for(spec.run_id, auto, is_new=not earlier)
    team = preflight.spec(spec, goal, auto, branch or None)
    return Launch(
        team, opening.model_copy(update={"team": "auto" if auto else "interactive", "branch": team.branch})
    )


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
