"""Seeing a run through: start its actors, follow it, and take over if the store's owner goes."""

import contextlib
import importlib
import signal
import uuid
from collections.abc import Mapping

from roundtable.calling import conductor_name
from roundtable.cli.host import Host, NoOwnerYet
from roundtable.cli.progress import Progress
from roundtable.errors import Interrupted, RoundtableError
from roundtable.pipeline.spec import RunSpec
from roundtable.providers import module_of
from roundtable_supervisor.spec import GAVE_UP, CrashReport

TREE = "roundtable_actors.tree"  # by name: imports go from the actors to the rules, never back
_ENDED = ("finished", "stopped", "failed")


class Attendant:
    def __init__(self, spec: RunSpec, env: Mapping[str, str], progress: Progress) -> None:
        self._spec, self._progress, self._redact = spec, progress, spec.redact
        self._tree = importlib.import_module(TREE)
        providers = {module_of(turn.provider) for turns in spec.seats.values() for turn in turns}
        self._host = Host(spec.folder, [*self._tree.PRELOAD, *sorted(providers)], env, self._redact)
        self._conductor = conductor_name(spec.run_id)
        self._sitting = ""
        self._restarts: dict[str, int] = {}  # of the actors that this run needs
        self._interrupts = 0

    def see_through(self) -> None:
        """Returns when the run has ended, or has been interrupted and put away."""
        self._count_interrupts()
        while not self._interrupts and not self._has_verdict():
            with contextlib.suppress(NoOwnerYet):
                self._keep_running()
                self._host.wait_for_events(self._progress.cursor, timeout=0.25)
        if not self._has_verdict():
            self._stop()

    def leave(self) -> None:
        """An owner stays until the runs of other commands have ended. Interrupted, it lets them take over."""
        last_straw, told = min(self._interrupts + 1, 2), False  # the next interrupt, or the second
        while not self._host.close(when_idle=self._interrupts < last_straw, timeout=0.25):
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
        run = self._progress.refresh()
        return bool(
            run and run.sitting == self._sitting and run.exit_status not in (None, Interrupted.exit_status)
        )

    def _keep_running(self) -> None:
        children = self._host.children()
        for name, known in self._restarts.items():
            if (child := children.get(name)) and child["last_crash"]:
                crash = CrashReport(**child["last_crash"])
                if child["state"] == "failed":
                    raise RoundtableError(self._redact(self._obituary(crash)))
                if child["restarts"] > known:
                    self._restarts[name] = child["restarts"]
                    self._progress.warn(self._redact(str(crash)))
        conductor = children.get(self._conductor)
        if (not self._restarts or not conductor or conductor["state"] in _ENDED) and not self._has_verdict():
            self._start(children)

    def _obituary(self, crash: CrashReport) -> str:
        if crash.reason.startswith(GAVE_UP):  # its own words are meant for the user
            return crash.reason.removeprefix(GAVE_UP)
        return (
            f"{crash.child} keeps crashing: it {crash.reason}. See {self._spec.folder.crash_log}, then resume"
        )

    def _start(self, present: Mapping[str, Mapping[str, int]]) -> None:
        self._sitting, self._restarts = uuid.uuid4().hex, {}
        specs = self._tree.for_pipeline(self._spec, self._sitting)
        self._host.start(specs)
        self._restarts = {spec.name: present.get(spec.name, {}).get("restarts", 0) for spec in specs}

    def _stop(self) -> None:
        self._progress.note("stopping")
        with contextlib.suppress(NoOwnerYet):  # then nothing of ours is running
            self._host.stop(self._conductor)
            while (
                self._interrupts < 2
                and self._host.children().get(self._conductor, {}).get("state") == "stopping"
            ):
                self._host.wait_for_events(self._progress.cursor, timeout=0.05)
                self._progress.refresh()

    def _count_interrupts(self) -> None:
        def count(*_: object) -> None:
            self._interrupts += 1

        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # as under nohup
                signal.signal(signum, count)
