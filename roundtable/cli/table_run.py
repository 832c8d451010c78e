"""`roundtable run`, with no FILE: a table run."""

import contextlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from roundtable.cli.common import require_a_table, say
from roundtable.cli.log import Log
from roundtable.cli.progress import Progress
from roundtable.cli.ui_process import UiProcess, has_a_terminal
from roundtable.cli.verdict import show_verdict
from roundtable.client.daemon import AlreadyServed, Daemon, DaemonOptions
from roundtable.client.follower import RunFollower, modules_for
from roundtable.client.interrupts import Interrupts
from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.load import load_root_config, secrets_of
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError, Interrupted, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.gateway.manifest import refresh
from roundtable.journal.records import UNFINISHED, find_run
from roundtable.store.events import Event
from roundtable.store.project_folder import new_run_id
from roundtable.store.rows import Record
from roundtable.store.rpc import write
from roundtable.table import runs
from roundtable.table.tick import OpenTableRun
from roundtable.views.store import Store
from roundtable.workflows.table.runner import TableSpec
from roundtable.workflows.team.preflight import TeamPreflight
from roundtable.workflows.team.spec import TeamSpec
from roundtable_supervisor.spec import ChildSpec


def run_at_the_table(
    root: Root,
    env: Mapping[str, str],
    opening: Mapping[str, Any],
    pace: Mapping[str, Any],
    *,
    auto: bool,
    headless: bool,
    as_json: bool,
) -> int:
    require_a_table(root)
    config = load_root_config(root, env)[0]
    root.reader.verify()
    command = OpenTableRun(**{**opening, "run_id": _chosen(root, opening["run_id"], opening["resume"])})
    with root.reader.snapshot(or_empty=True) as db:
        earlier = command.earlier(db)  # a refusal should not cost a gateway's start
    auto |= bool(earlier and earlier["team"] == "auto")
    spec = TableSpec(run_id=command.run_id, folder=root.folder, turn_timeout_s=config.turn_timeout_s, **pace)
    spec.max_iterations = spec.max_iterations or int(headless and not auto)
    children, preload = partial(tree.for_table, spec, tethered=True), tree.FOR_A_TABLE_RUN
    if auto or (not headless and any(role == "implementer" for role, _ in config.seats.values())):
        team = _muster(root, env, spec, command, earlier, auto)
        command = command.model_copy(
            update={"team": "auto" if auto else "interactive", "branch": team.branch}
        )
        children = partial(tree.for_team, team, root, env, tethered=True)
        preload = [*modules_for(seat.turns for seat in team.seats.values()), *tree.FOR_A_TEAM]
    host = SupervisorClient(root.folder, env, Redactor(secrets_of(config, env)), preload)
    root.create()
    refresh(root, config.mcp)
    opens_ui = not (headless or as_json) and has_a_terminal(env)
    window = partial(UiProcess, root, env, spec.run_id) if opens_ui else None
    attend = partial(_attend, root, host, children, command, open_window=window, as_json=as_json)
    to_stderr, own_run = as_json or auto, spec.run_id if auto else None
    if auto:
        say(f"Run {spec.run_id}")
    if not headless and not root.folder.resident():
        residence = DaemonOptions(
            "run", spec.interval_s, any_port=True, inherits_runs=False, logs_to_stderr=to_stderr
        )
        resident = Daemon(root, env, residence)
        resident.log.own_run = own_run
        with contextlib.suppress(AlreadyServed), resident.serving():
            status = attend(resident.look_around)
            resident.look_around(now=True)
            if resident.is_busy and not Interrupts.count:
                say("staying to supervise other runs of this project; Ctrl-C stops that")
                resident.stay_while(lambda: resident.is_busy)
            return status
    log = Log(Store.of(root), host.redact, headless or to_stderr)
    log.own_run = own_run
    return attend(log.catch_up)


def _muster(
    root: Root,
    env: Mapping[str, str],
    spec: TableSpec,
    opening: OpenTableRun,
    earlier: Record | None,
    auto: bool,
) -> TeamSpec:
    muster, goal = TeamPreflight(root, env, say), earlier["goal"] if earlier else opening.goal or ""
    if auto and not goal.strip():
        raise ConfigError(f"run {spec.run_id} has no goal for a chair to plan; begin one with --goal")
    with root.reader.snapshot(or_empty=True) as db:
        branch = runs.branch_of(db, spec.run_id)
    if branch is None:
        branch = muster.branch_for(spec.run_id, auto, is_new=not earlier)
    return muster.spec(spec, goal, auto, branch or None)


def _chosen(root: Root, run_id: str | None, resume: bool) -> str:
    if run_id is not None:
        if not re.fullmatch(r"\w[\w.:-]{0,79}", run_id) or run_id.endswith((".log", ".lock")):
            raise ConfigError("--run names a folder: use up to 80 letters, digits and any of - _ . :")
        return run_id
    if not resume:
        return new_run_id()
    with root.reader.snapshot(or_empty=True) as db:
        if not (candidates := runs.active_runs(db) or runs.table_runs(db)):
            raise RoundtableError("there is no table run to resume; `roundtable run --goal TEXT` begins one")
    return str(candidates[-1]["id"])


def _attend(
    root: Root,
    host: SupervisorClient,
    children: Callable[[str], list[ChildSpec]],
    opening: OpenTableRun,
    meanwhile: Callable[[], None],
    *,
    open_window: Callable[[], UiProcess] | None,
    as_json: bool,
) -> int:
    ticking = _Ticking(root, opening.run_id, meanwhile, stays_open=opening.team != "auto")
    attendant = RunFollower(host, ticking, children)
    try:
        with attendant.attending(), contextlib.ExitStack() as closing:
            write(host.call, host.redact, opening)
            if open_window:
                ticking.window = closing.enter_context(contextlib.closing(open_window()))
            while (was_seen_through := attendant.see_through()) and ticking.is_given_more(host):
                pass
        meanwhile()
        with root.reader.snapshot() as db:
            ending = find_run(db, opening.run_id)
        assert ending
        status = show_verdict(root.folder, ending, project=root.path, as_json=as_json)
        return status if was_seen_through else Interrupted.exit_status
    finally:
        attendant.leave()


class _Ticking(Progress):
    """It prints nothing itself: the log tells of the whole table, and `meanwhile` keeps that going."""

    def __init__(self, root: Root, run_id: str, meanwhile: Callable[[], None], stays_open: bool) -> None:
        """If its window `stays_open`, a run that has done its tasks waits there for more."""
        super().__init__(Store.of(root), run_id)
        self.window: UiProcess | None = None
        self._stays_open = stays_open
        self._meanwhile, self._adjourned = meanwhile, set[str]()

    def __enter__(self) -> "_Ticking":
        return self

    def has_verdict(self, epoch: str) -> bool:
        run = self.refresh().run
        self._meanwhile()
        if self.window:
            self.window.is_open()
        return bool(run and (run.status not in UNFINISHED or epoch in self._adjourned))

    def is_given_more(self, host: SupervisorClient) -> bool:
        """Waits until it is, or until its window is closed."""
        while self._stays_open and self.window and not Interrupts.count:
            run = self.refresh().run
            if not run or run.status != "succeeded":
                return bool(run and run.status == "running" and not self._adjourned)
            if not self.window.is_open(goes_on=False):
                break
            self._meanwhile()
            host.wait_for_events(self.run_id, self.cursor, timeout=0.25)
        return False

    def _print_event(self, event: Event, spent: str) -> None:
        if event.type == "run.adjourned":
            self._adjourned.add(event.data["sitting"])
