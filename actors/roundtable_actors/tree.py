"""The supervision tree. Children stop in reverse order: conductors, then seats, and the writer last."""

from functools import partial

from roundtable.calling import STORAGE, conductor_name, seat_name
from roundtable.pipeline.spec import RunSpec
from roundtable_supervisor.spec import ChildSpec

PRELOAD = ("roundtable_actors.storage", "roundtable_actors.seat", "roundtable_actors.conductor")
# The window is long enough to hold that many restarts at the longest backoff.
_child = partial(ChildSpec, max_restarts=20, window_s=300)


def for_pipeline(spec: RunSpec, sitting: str) -> list[ChildSpec]:
    return [
        _child(STORAGE, "roundtable_actors.storage:Storage", {"path": str(spec.folder.database)}),
        *(_child(seat_name(seat), "roundtable_actors.seat:Seat") for seat in spec.seats),
        _child(
            conductor_name(spec.run_id),
            "roundtable_actors.conductor:PipelineConductor",
            {"spec": spec.model_dump(mode="json"), "sitting": sitting},
            restart="transient",
            shutdown_grace_s=15,  # to save the engineer's edits and write the report
            tether=str(spec.folder.tether(spec.run_id)),
        ),
    ]
