"""The supervision tree: which actors run, with what arguments, and in which order they stop.

Higher stages stop first: the gateway and the backlog, then runners, then seats, notifiers and the integrator,
and the writer last.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from roundtable.config.root import Root
from roundtable.store.project_folder import ProjectFolder
from roundtable.store.rpc import (
    BACKLOG,
    CLAIMS,
    GATEWAY,
    INTEGRATOR,
    SESSIONS,
    STORAGE,
    WEB,
    notifier_name,
    runner_name,
    seat_name,
)
from roundtable.workflows import registry
from roundtable_supervisor.spec import ChildSpec

if TYPE_CHECKING:  # they import pydantic, which would slow down the commands that only need the table
    from roundtable.client.endpoints import Endpoints
    from roundtable.workflows.base.spec import RunSpec

TABLE_MODULES = ("roundtable_actors.storage", "roundtable_actors.services")
NOTIFIER_GRACE_S = 15  # to send the notice that a run has ended

# The window is long enough to hold that many restarts at the longest backoff.
_child = partial(ChildSpec, max_restarts=20, window_s=300)


def modules_for(kind: str) -> list[str]:
    """Return the modules that the fork server imports once, so that a run's actors start quickly."""
    modules = ["roundtable_actors.storage", "roundtable_actors.runner", registry.module_name(kind, "runner")]
    if registry.KINDS[kind].has_seats:
        modules += ["roundtable_actors.seat", "roundtable.executors.local"]
    if registry.KINDS[kind].uses_table:
        modules += [*TABLE_MODULES, "roundtable_actors.integrator"]
    return modules


def modules_for_daemon() -> list[str]:
    """Return the modules to preload for a daemon, which runs the gateway and may start runs at its root."""
    kinds = [name for name, kind in registry.KINDS.items() if kind.runs_at_root]
    return [*(module for kind in kinds for module in modules_for(kind)), "roundtable_actors.gateway"]


def storage(folder: ProjectFolder) -> ChildSpec:
    args = {"path": str(folder.database), "owner_lock": str(folder.owner_lock)}
    return _child(STORAGE, "roundtable_actors.storage:Storage", args)


def table(root: Root) -> list[ChildSpec]:
    """Return the writer, the claim manager and the session registry."""
    return [
        storage(root.folder),
        _child(CLAIMS, "roundtable_actors.services:Claims", {"root": root.as_text()}),
        _child(SESSIONS, "roundtable_actors.services:Sessions", {"root": root.as_text()}),
    ]


def integrator(root: Root, env: Mapping[str, str]) -> ChildSpec:
    args = {"root": root.as_text(), "env": dict(env)}
    return _child(INTEGRATOR, "roundtable_actors.integrator:Integrator", args, shutdown_grace_s=30, stage=1)


def seat(agent: str, backends: Sequence[str] = ()) -> ChildSpec:
    return _child(seat_name(agent), "roundtable_actors.seat:Seat", stage=1, preload=backends)


def seats(spec: "RunSpec") -> list[ChildSpec]:
    """Return a run's seats. The fork server imports the backends of each, such as an SDK, first."""
    from roundtable.providers import module_of

    return [
        seat(agent, [module_of(turn.provider) for turn in turns if not turn.cluster])
        for agent, turns in spec.templates.items()
    ]


def gateway(root: Root, endpoints: "Endpoints | None", env: Mapping[str, str]) -> ChildSpec:
    """Return the gateway. With no `endpoints`, it serves only seats, on their Unix socket."""
    listening = endpoints.model_dump(mode="json") if endpoints else {}
    args = {"root": root.as_text(), "endpoints": listening, "env": dict(env)}
    return _child(GATEWAY, "roundtable_actors.gateway:Gateway", args, stage=3)


def web(root: Root, endpoints: "Endpoints", env: Mapping[str, str]) -> ChildSpec:
    """Return the web server. It shows every store, so it has a supervisor of its own, which owns none."""
    args = {"root": root.as_text(), "endpoints": endpoints.model_dump(mode="json"), "env": dict(env)}
    return _child(WEB, "roundtable_actors.web:Web", args)


def backlog(root: Root, env: Mapping[str, str]) -> ChildSpec:
    """Return the actor that takes labelled issues. It stops before the runners, or it would resume them."""
    args = {"root": root.as_text(), "env": dict(env)}
    return _child(BACKLOG, "roundtable_actors.backlog:Backlog", args, stage=3)


def notifier(spec: "RunSpec", epoch: str, *, is_followed: bool, cursor: int | None = None) -> ChildSpec:
    """Return the actor that sends a notice for each of a run's events after `cursor`, or from now on."""
    from roundtable.views.events import latest_cursor
    from roundtable.views.store import Store

    args = spec.model_dump(mode="json", include={"run_id", "folder", "notify", "secrets"})
    return _child(
        # In the background, the notifier of the run's last epoch may still be up, and about to exit.
        notifier_name(spec.run_id, "" if is_followed else epoch),
        "roundtable_actors.notifier:NotifierActor",
        args | {"cursor": cursor or latest_cursor(Store(spec.folder)), "is_followed": is_followed},
        restart="transient",
        shutdown_grace_s=NOTIFIER_GRACE_S,
        stage=1,
        while_locked=str(spec.folder.run_lock(spec.run_id)) if is_followed else None,
    )


def for_run(spec: "RunSpec", env: Mapping[str, str], epoch: str, *, is_followed: bool) -> list[ChildSpec]:
    """Return every actor that a run needs. The supervisor keeps those that are up already.

    If `is_followed`, a command waits for the run, and the runner is stopped when that command ends. Otherwise
    the run goes on in the background.
    """
    services = [storage(spec.folder)]
    if root := spec.table_root:
        has_tools = any(map(spec.token_of, spec.templates))
        services = [*table(root), integrator(root, env), *([gateway(root, None, env)] if has_tools else [])]
    runner = _child(
        runner_name(spec.run_id),
        "roundtable_actors.runner:RunnerActor",
        {"kind": spec.kind, "spec": spec.model_dump(mode="json"), "epoch": epoch, "is_followed": is_followed},
        restart="transient",
        shutdown_grace_s=15,  # to save unfinished edits and write the report
        stage=2,
        while_locked=str(spec.folder.run_lock(spec.run_id)) if is_followed else None,
    )
    notifiers = [notifier(spec, epoch, is_followed=is_followed)] if spec.notify.settings.sends else []
    # The seats go last, so that the runner sets up and runs the first tests while their SDKs are imported.
    return [*services, *notifiers, runner, *seats(spec)]
