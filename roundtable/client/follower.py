"""Seeing a run through: start its actors, follow it, and take over if the store's owner goes."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping

from roundtable.cli.progress import Progress
from roundtable.client.interrupts import Interrupts
from roundtable.client.supervisor import ENDED, NoOwnerYet, SupervisorClient
from roundtable.core.errors import RoundtableError
from roundtable.providers import module_of
from roundtable.providers.turn import Turn
from roundtable.store.rpc import conductor_name
from roundtable_supervisor.locks import try_lock
from roundtable_supervisor.spec import ChildSpec, CrashReport


def modules_for(seats: Iterable[list[Turn]]) -> list[str]:
    """Of the providers that they call from this machine, for the fork server to import once."""
    return sorted({module_of(turn.provider) for turns in seats for turn in turns if not turn.cluster})


class RunFollower:
    def __init__(
        self, host: SupervisorClient, progress: Progress, children: Callable[[str], list[ChildSpec]]
    ) -> None:
        """`children` gives the run's actors for a sitting."""
        self._host, self._progress, self._children = host, progress, children
        self._run_id, self._conductor = progress.run_id, conductor_name(progress.run_id)
        self._epoch = ""
        self._restarts: dict[str, int] = {}  # of the actors that this run needs
        self._interrupts = Interrupts()

    @contextlib.contextmanager
    def attending(self) -> Iterator[None]:
        path = self._host.folder.tether(self._run_id)
        path.parent.mkdir(exist_ok=True)
        if (tether := try_lock(path, timeout_s=0.5)) is None:
            raise RoundtableError(f"run {self._run_id} is still going, under another command")
        try:
            self._interrupts.listen()
            with self._progress:
                yield
        finally:
            os.close(tether)

    def see_through(self) -> bool:
        """True when the run has ended; False when it has been interrupted and put away."""
        while not self._interrupts.count and not self._has_verdict():
            with contextlib.suppress(NoOwnerYet):
                self._keep_running()
                self._host.wait_for_events(self._run_id, self._progress.cursor, timeout=0.25)
        if not (ended := self._has_verdict()):
            self._stop()
        return ended

    def leave(self) -> None:
        """An owner stays until the runs of other commands have ended. Interrupted, it lets them take over."""
        last_straw, told = min(self._interrupts.count + 1, 2), False  # the next interrupt, or the second
        while not self._host.close(when_idle=self._interrupts.count < last_straw, timeout=0.25):
            with contextlib.suppress(NoOwnerYet):
                if not told and self._serves_others():
                    self._progress.note(
                        "staying to supervise other runs of this project; Ctrl-C hands them over"
                    )
                    told = True

    def _serves_others(self) -> bool:
        return any(
            name.startswith(conductor_name("")) and name != self._conductor and child["state"] == "running"
            for name, child in self._host.children(timeout=0.05).items()
        )

    def _has_verdict(self) -> bool:
        return self._progress.has_verdict(self._epoch)

    def _keep_running(self) -> None:
        children = self._host.children()
        for name, known in self._restarts.items():
            if (child := children.get(name)) and child["last_crash"]:
                crash = CrashReport(**child["last_crash"])
                if child["state"] == "failed":
                    raise RoundtableError(self._host.describe_crash(crash))
                if child["restarts"] > known:
                    self._restarts[name] = child["restarts"]
                    self._progress.warn(self._host.redact(str(crash)))
        conductor = children.get(self._conductor)
        if (not self._restarts or not conductor or conductor["state"] in ENDED) and not self._has_verdict():
            self._start(children)

    def _start(self, present: Mapping[str, Mapping[str, int]]) -> None:
        self._epoch, self._restarts = uuid.uuid4().hex, {}
        specs = self._children(self._epoch)
        self._host.start(specs)
        self._restarts = {spec.name: present.get(spec.name, {}).get("restarts", 0) for spec in specs}

    def _stop(self) -> None:
        self._progress.note("stopping")
        with contextlib.suppress(NoOwnerYet):  # then nothing of ours is running
            self._host.stop(self._conductor)
            while (
                self._interrupts.count < 2
                and self._host.children().get(self._conductor, {}).get("state") == "stopping"
            ):
                self._host.wait_for_events(self._run_id, self._progress.cursor, timeout=0.05)
                self._progress.refresh()
