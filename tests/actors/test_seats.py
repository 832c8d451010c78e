"""Seat actors and the writer under a real supervisor, with no command above them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from roundtable.agents.seat import Job
from roundtable.config.schema import Budget
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.step_commands import StepKey
from roundtable.workflows.pipeline.inputs import from_file
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory, try_lock
from roundtable_supervisor.spec import ChildSpec
from roundtable_supervisor.supervisor import Supervisor
from roundtable_supervisor.wire import SUPERVISOR


def opening(epoch="s", **caps):
    return OpenRun(run_id="r", run_kind="pipeline", epoch=epoch, budget=Budget(**caps), facts={})


def key(name="a", attempt=1):
    return StepKey(run_id="r", name=name, attempt=attempt)


def test_of_eight_turns_asked_for_at_once_exactly_two_start(project, model):
    project.save()
    turn = (
        PipelinePreflight(from_file(project.file, project.env), project.env, print)
        .spec("r")
        .seats["critic"][0]
    )
    directory = socket_directory("roundtable-test", project.root)
    supervisor = Supervisor(directory, try_lock(project.root / "lock"), on_crash=print, env=project.env)
    store = {"path": str(project.root / "db"), "owner_lock": str(project.root / "lock")}
    tree = [ChildSpec("storage", "roundtable_actors.storage:Storage", store)]
    tree += [ChildSpec(f"seat:{n}", "roundtable_actors.seat:Seat") for n in range(2)]

    def take_turn(n):
        job = Job(key=key(str(n)), epoch="s", seat="x", input_hash="h", turn=turn)
        return client.call(f"seat:{n % 2}", "turn.take", job.model_dump(mode="json"))["halted_by"]

    try:
        with Client(directory) as client, ThreadPoolExecutor(8) as pool:
            client.call(SUPERVISOR, "start_children", list(map(asdict, tree)))
            client.call("storage", OpenRun.kind, opening(max_calls=2).model_dump())
            halts = list(pool.map(take_turn, range(8)))
    finally:
        supervisor.close()
    assert (halts.count("max_calls"), len(model.requests)) == (6, 2)
