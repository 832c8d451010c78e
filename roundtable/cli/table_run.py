"""`roundtable run` with no FILE: a table run, with or without a team."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial

from roundtable.cli.follow import Finish, conclude
from roundtable.cli.log import Log
from roundtable.cli.options import require_a_table
from roundtable.cli.output import say
from roundtable.cli.progress import Progress
from roundtable.cli.ui_process import UiProcess, has_a_terminal
from roundtable.cli.verdict import show_verdict
from roundtable.client.daemon import AlreadyServed, Daemon, DaemonOptions
from roundtable.client.follower import POLL_S, RunFollower, client_for
from roundtable.client.interrupts import Interrupts
from roundtable.client.launch import Launch, table
from roundtable.client.supervisor import SupervisorClient
from roundtable.config.load import load_mcp
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted
from roundtable.gateway.manifest import refresh
from roundtable.journal.records import UNFINISHED
from roundtable.store.events import CyclesDone, Event
from roundtable.views.store import Store
from roundtable.workflows.team.spec import TeamSpec


def run_table(root: Root, env: Mapping[str, str], request: table.TableRequest, as_json: bool) -> int:
    """Start or resume a table run, log it until it ends, and return the exit status."""
    require_a_table(root)
    launch = table.prepare(root, env, request, say)
    root.create()
    refresh(root, load_mcp(root, env))
    spec = launch.spec
    auto = isinstance(spec, TeamSpec) and spec.auto
    opens_ui = not (request.headless or as_json) and has_a_terminal(env)
    follow = partial(_follow, root, env, launch, auto=auto, opens_ui=opens_ui, as_json=as_json)
    log = Log(Store.of(root), spec.redact, to_stderr=request.headless or as_json or auto)
    if auto:
        log.own_run = spec.run_id
        say(f"Run {spec.run_id}")
    if not request.headless and not root.folder.daemon():
        options = DaemonOptions("run", request.pace["interval_s"], any_port=True, inherits_runs=False)
        daemon = Daemon(root, env, options, lambda _: log)
        with contextlib.suppress(AlreadyServed), daemon.serving():
            status = follow(daemon.poll)
            daemon.poll(now=True)
            if daemon.is_busy and not Interrupts.count:
                say("staying to supervise other runs of this project; Ctrl-C stops that")
                daemon.stay_while(lambda: daemon.is_busy)
            return status
    return follow(log.catch_up)


def follow_team(root: Root, env: Mapping[str, str], launch: Launch, as_json: bool, finish: Finish) -> int:
    """Log a team's run on stderr until it ends, with no UI and no port, and return the exit status."""
    log = Log(Store.of(root), launch.spec.redact, to_stderr=True)
    log.own_run = launch.spec.run_id
    say(f"Run {log.own_run}")
    return _follow(root, env, launch, log.catch_up, auto=True, opens_ui=False, as_json=as_json, finish=finish)


def _follow(
    root: Root,
    env: Mapping[str, str],
    launch: Launch,
    poll: Callable[[], None],
    *,
    auto: bool,
    opens_ui: bool,
    as_json: bool,
    finish: Finish = show_verdict,
) -> int:
    run_id, client = launch.spec.run_id, client_for(launch.spec, env)
    display = _TableDisplay(root, run_id, poll, waits_for_more=not auto)
    with RunFollower(launch, env, client, display) as follower:
        with follower.following(), contextlib.ExitStack() as stack:
            if opens_ui:
                display.ui = stack.enter_context(contextlib.closing(UiProcess(root, env, run_id)))
            while (has_ended := follower.wait()) and display.wait_for_more_tasks(client):
                pass
        poll()
        run = follower.run()
        assert run, "a table run is stored before it is followed"
        status = conclude(root.folder, run, env, project=root.path, as_json=as_json, finish=finish)
        return status if has_ended else Interrupted.exit_status


class _TableDisplay(Progress):
    """Follows a table run and prints nothing itself: `poll` logs the events of the whole table."""

    def __init__(self, root: Root, run_id: str, poll: Callable[[], None], waits_for_more: bool) -> None:
        """Create the display. With `waits_for_more`, a finished run awaits tasks while its UI is open."""
        super().__init__(Store.of(root), run_id)
        self.ui: UiProcess | None = None
        self._waits_for_more = waits_for_more
        self._poll, self._finished_epochs = poll, set[str]()

    def __enter__(self) -> "_TableDisplay":
        return self

    def has_verdict(self, epoch: str) -> bool:
        run = self.refresh().run
        self._poll()
        if self.ui:
            self.ui.is_open()
        return bool(run and (run.status not in UNFINISHED or epoch in self._finished_epochs))

    def wait_for_more_tasks(self, client: SupervisorClient) -> bool:
        """Wait until the run is active again or its UI is closed, and return whether it is active."""
        while self._waits_for_more and self.ui and not Interrupts.count:
            run = self.refresh().run
            if not run or run.status != "succeeded":
                return bool(run and run.status == "running" and not self._finished_epochs)
            if not self.ui.is_open(run_continues=False):
                break
            self._poll()
            client.wait_for_events(self.run_id, self.cursor, timeout=POLL_S)
        return False

    def _print_event(self, event: Event, spent: str) -> None:
        if isinstance(event, CyclesDone):
            self._finished_epochs.add(event.sitting)
