"""`roundtable run`, with no FILE: a table run."""

import contextlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from roundtable.calling import write
from roundtable.cli.attend import Attendant
from roundtable.cli.common import Interrupts, require_a_table, say, show_json, show_rows
from roundtable.cli.host import Host, tree
from roundtable.cli.log import Log
from roundtable.cli.progress import Progress
from roundtable.cli.resident import AlreadyServed, Residence, Resident
from roundtable.config.load import load_root_config, secrets_of
from roundtable.errors import ConfigError, Interrupted, RoundtableError
from roundtable.gateway.manifest import refresh
from roundtable.journal.records import find_run
from roundtable.keys import Redactor
from roundtable.project_folder import new_run_id
from roundtable.root import Root
from roundtable.store.events import Event
from roundtable.table import runs
from roundtable.table.conduct import TableSpec
from roundtable.table.tick import OpenTableRun


def run_at_the_table(
    root: Root,
    env: Mapping[str, str],
    opening: Mapping[str, Any],
    pace: Mapping[str, Any],
    *,
    headless: bool,
    as_json: bool,
) -> int:
    require_a_table(root)
    config = load_root_config(root, env)[0]
    root.reader.verify()
    command = OpenTableRun(**{**opening, "run_id": _chosen(root, opening["run_id"], opening["resume"])})
    with root.reader.snapshot(or_empty=True) as db:
        command.earlier(db)  # a refusal should not cost a gateway's start
    spec = TableSpec(run_id=command.run_id, folder=root.folder, turn_timeout_s=config.turn_timeout_s, **pace)
    host = Host(root.folder, env, Redactor(secrets_of(config, env)), tree.FOR_RUNS)
    root.create()
    refresh(root, config.mcp)
    if not headless and not root.folder.resident():
        residence = Residence(
            "run", spec.interval_s, any_port=True, inherits_debates=False, logs_to_stderr=as_json
        )
        resident = Resident(root, env, residence)
        with contextlib.suppress(AlreadyServed), resident.serving():
            status = _attend(root, host, spec, command, resident.look_around, as_json)
            resident.look_around(now=True)
            if resident.is_busy and not Interrupts.count:
                say("staying to supervise other runs of this project; Ctrl-C stops that")
                resident.stay_while(lambda: resident.is_busy)
            return status
    return _attend(
        root, host, spec, command, Log(root.reader, host.redact, headless or as_json).catch_up, as_json
    )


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
    host: Host,
    spec: TableSpec,
    opening: OpenTableRun,
    meanwhile: Callable[[], None],
    as_json: bool,
) -> int:
    attendant = Attendant(
        host, _Ticking(root, spec.run_id, meanwhile), partial(tree.for_table, spec, tethered=True)
    )
    try:
        with attendant.attending():
            write(host.call, host.redact, opening)
            was_seen_through = attendant.see_through()
        with root.reader.snapshot() as db:
            run, ending = runs.named_table_run(db, spec.run_id), find_run(db, spec.run_id)
        for problem in run["problems"]:
            say(f"{'error' if run['status'] == 'failed' else run['status']}: {problem}")
        if as_json:
            show_json(runs.summary(run))
        else:
            show_rows([["RUN", run["id"], run["status"], run["goal"]]])
        return (ending and ending.exit_status) or 0 if was_seen_through else Interrupted.exit_status
    finally:
        attendant.leave()


class _Ticking(Progress):
    """It prints nothing itself: the log tells of the whole table, and `meanwhile` keeps that going."""

    def __init__(self, root: Root, run_id: str, meanwhile: Callable[[], None]) -> None:
        super().__init__(root.reader, run_id)
        self._meanwhile, self._adjourned = meanwhile, set[str]()

    def __enter__(self) -> "_Ticking":
        return self

    def has_verdict(self, sitting: str) -> bool:
        run = self.refresh()
        self._meanwhile()
        return bool(run and (run.status != "running" or sitting in self._adjourned))

    def _tell(self, event: Event, spent: str) -> None:
        if event.type == "run.adjourned":
            self._adjourned.add(event.data["sitting"])
