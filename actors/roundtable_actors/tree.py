"""The supervision tree. It stops from the top stage down: the gateway, conductors, seats, and the writer."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from roundtable.config.root import Root
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rpc import CLAIMS, GATEWAY, INTEGRATOR, SESSIONS, STORAGE, conductor_name, seat_name
from roundtable_supervisor.spec import ChildSpec

if TYPE_CHECKING:  # they bring pydantic, which a thin command does without
    from roundtable.client.endpoints import Endpoints
    from roundtable.workflows.debate.spec import DebateSpec
    from roundtable.workflows.pipeline.spec import PipelineSpec
    from roundtable.workflows.table.runner import TableSpec
    from roundtable.workflows.team.spec import TeamSpec

# What the fork server preloads.
_FOR_TURNS = ("roundtable_actors.storage", "roundtable_actors.seat", "roundtable.executors.local")
FOR_A_PIPELINE = (*_FOR_TURNS, "roundtable_actors.runners.pipeline")
FOR_A_DEBATE = (*_FOR_TURNS, "roundtable_actors.runners.debate")
FOR_THE_TABLE = ("roundtable_actors.storage", "roundtable_actors.services")
FOR_A_TABLE_RUN = ("roundtable_actors.storage", "roundtable_actors.runners.table")
FOR_A_TEAM = (
    *_FOR_TURNS,
    *FOR_THE_TABLE,
    "roundtable_actors.integrator",
    "roundtable_actors.runners.team",
)
FOR_A_RESIDENT = (*FOR_A_DEBATE, *FOR_A_TABLE_RUN, *FOR_A_TEAM, "roundtable_actors.gateway")
# The window is long enough to hold that many restarts at the longest backoff.
_child = partial(ChildSpec, max_restarts=20, window_s=300)


def storage(folder: ProjectFolder) -> ChildSpec:
    args = {"path": str(folder.database), "owner_lock": str(folder.owner_lock)}
    return _child(STORAGE, "roundtable_actors.storage:Storage", args)


def table(root: Root) -> list[ChildSpec]:
    return [
        storage(root.folder),
        _child(CLAIMS, "roundtable_actors.services:Claims", {"root": root.as_text()}),
        _child(SESSIONS, "roundtable_actors.services:Sessions", {"root": root.as_text()}),
    ]


def integrator(root: Root, env: Mapping[str, str]) -> ChildSpec:
    args = {"root": root.as_text(), "env": dict(env)}
    return _child(INTEGRATOR, "roundtable_actors.integrator:Integrator", args, shutdown_grace_s=30, stage=1)


def seat(agent: str) -> ChildSpec:
    return _child(seat_name(agent), "roundtable_actors.seat:Seat", stage=1)


def gateway(root: Root, endpoints: "Endpoints | None", env: Mapping[str, str]) -> ChildSpec:
    listening = endpoints.model_dump(mode="json") if endpoints else {}
    args = {"root": root.as_text(), "endpoints": listening, "env": dict(env)}
    return _child(GATEWAY, "roundtable_actors.gateway:Gateway", args, stage=3)


def for_pipeline(spec: "PipelineSpec", epoch: str) -> list[ChildSpec]:
    return _for_run("pipeline:PipelineConductor", spec, spec.seats, epoch, tethered=True)


def for_debate(spec: "DebateSpec", epoch: str, *, tethered: bool) -> list[ChildSpec]:
    """Untethered, it goes on when the command that began it has gone."""
    return _for_run("debate:DebateConductor", spec, spec.seats, epoch, tethered)


def for_table(spec: "TableSpec", epoch: str, *, tethered: bool) -> list[ChildSpec]:
    return _for_run("table:TableConductor", spec, (), epoch, tethered)


def for_team(
    spec: "TeamSpec", root: Root, env: Mapping[str, str], epoch: str, *, tethered: bool
) -> list[ChildSpec]:
    """A gateway that is up already is kept. Otherwise, seats that have tools get one with no port."""
    has_tools = any(each.token for each in spec.seats.values())
    return [
        *table(root),
        integrator(root, env),
        *([gateway(root, None, env)] if has_tools else []),
        *_for_run("team:TeamConductor", spec, spec.seats, epoch, tethered, {"tethered": tethered})[1:],
    ]


def _for_run(
    conductor: str,
    spec: "PipelineSpec | DebateSpec | TableSpec",
    seats: Iterable[str],
    epoch: str,
    tethered: bool,
    more: Mapping[str, Any] = {},
) -> list[ChildSpec]:
    args = {"spec": spec.model_dump(mode="json"), "epoch": epoch, **more}
    return [
        storage(spec.folder),
        *map(seat, seats),
        _child(
            conductor_name(spec.run_id),
            f"roundtable_actors.runners.{conductor}",
            args,
            restart="transient",
            shutdown_grace_s=15,  # to save the engineer's edits and write the report
            stage=2,
            tether=str(spec.folder.tether(spec.run_id)) if tethered else None,
        ),
    ]
