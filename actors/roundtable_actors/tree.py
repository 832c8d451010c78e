"""The supervision tree. Children stop in reverse order: conductors, then seats, and the writer last."""

from roundtable.calling import STORAGE, conductor_name, seat_name
from roundtable.pipeline.spec import RunSpec
from roundtable_supervisor.spec import ChildSpec

PRELOAD = ("roundtable_actors.storage", "roundtable_actors.seat", "roundtable_actors.conductor")
FREE_RESTARTS = 20  # above the default, for actors whose death costs no call


def for_pipeline(spec: RunSpec, sitting: str) -> list[ChildSpec]:
    return [
        ChildSpec(
            STORAGE,
            "roundtable_actors.storage:Storage",
            {"path": str(spec.folder.database)},
            max_restarts=FREE_RESTARTS,
        ),
        *(ChildSpec(seat_name(seat), "roundtable_actors.seat:Seat") for seat in spec.seats),
        ChildSpec(
            conductor_name(spec.run_id),
            "roundtable_actors.conductor:PipelineConductor",
            {"spec": spec.model_dump(mode="json"), "sitting": sitting},
            restart="transient",
            max_restarts=FREE_RESTARTS,
            shutdown_grace_s=15,  # to save the engineer's edits and write the report
            tether=str(spec.folder.tether(spec.run_id)),
        ),
    ]
