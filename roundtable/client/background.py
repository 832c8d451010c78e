"""Starting a prepared run under a command of its own, so that it outlives the process that prepared it."""

import contextlib
import pickle
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel

from roundtable.client.launch import Launch
from roundtable.client.operator import start_detached
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.text import clip
from roundtable.store.events import FollowedUp, RunResumed, RunStarted
from roundtable.views.events import latest_cursor, new_events
from roundtable.views.locate import FoundRun
from roundtable.views.store import Store
from roundtable_supervisor.clock import awake_time
from roundtable_supervisor.locks import is_locked

POLL_S, LEAVING_S = 0.05, 20


@dataclass(frozen=True)
class PreparedRun:
    """What the background command is sent. It holds API keys, so it goes through a pipe and not a file."""

    launch: Launch
    project: Path  # the run's project file, or else its root's folder


class _Pickler(pickle.Pickler):
    """Sends a model as its fields, as for an actor, since it may also have cached an open connection."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, BaseModel):
            return type(value).model_validate, (value.model_dump(mode="json"),)
        return NotImplemented


def start_in_background(prepared: PreparedRun, root: Root, env: Mapping[str, str]) -> None:
    """Start a pipeline, team or review, and return once it has begun. If it cannot, raise with the reason."""
    spec = prepared.launch.spec
    store, log = Store(spec.folder), spec.folder.path / spec.run_id / "background.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    cursor, printed_before = latest_cursor(store), log.stat().st_size if log.exists() else 0
    arguments = "continue", f"--run={spec.run_id}", "--prepared"
    process = start_detached(root, env, *arguments, log=log, stdin=subprocess.PIPE)
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:  # if it has died, its log says why
        _Pickler(process.stdin).dump(prepared)
    while True:
        has_exited = process.poll() is not None
        if _has_begun(prepared.launch, store, cursor):
            return
        if has_exited:
            printed = log.read_bytes()[printed_before:].decode(errors="replace")
            reason = clip(printed.rpartition("error: ")[2].strip(), 900)
            raise RoundtableError(reason or f"run {spec.run_id} did not begin; see {log}")
        time.sleep(POLL_S)


def wait_for_its_command(found: FoundRun) -> None:
    """Wait a little for the command of a run that has just ended. Until it leaves, the run cannot go on."""
    lock, give_up_at = found.store.folder.run_lock(found.run.id), awake_time() + LEAVING_S
    while found.run.status != "running" and is_locked(lock) and awake_time() < give_up_at:
        time.sleep(POLL_S)


def receive(pipe: BinaryIO) -> PreparedRun:
    """Read what `start_in_background` has sent to this process."""
    prepared: PreparedRun = pickle.load(pipe)
    return prepared


def _has_begun(launch: Launch, store: Store, cursor: int) -> bool:
    """Return whether the run has started or resumed since `cursor`, with the user's follow-up stored."""
    seen = {type(event) for event in new_events(store, cursor, launch.spec.run_id).events}
    return bool(seen & {RunStarted, RunResumed}) and (FollowedUp in seen or not launch.follow_up)
