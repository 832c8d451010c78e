"""`roundtable pr`, which opens or updates a run's pull request, and can follow it."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from roundtable.cli.changes import run_option
from roundtable.cli.follow import follow_run
from roundtable.cli.forge_waits import Waits
from roundtable.cli.options import NAME, environment, json_option, repository_option, run_change_options
from roundtable.cli.output import can_ask, say, show, show_json, warn
from roundtable.cli.trust import asking_for_trust
from roundtable.client.actions import approvals, connect
from roundtable.client.interrupts import Interrupts
from roundtable.client.launch import Launch
from roundtable.client.pull_requests import following
from roundtable.client.pull_requests.ci_files import NeedsApproval
from roundtable.client.pull_requests.following import FollowOptions, Look
from roundtable.client.pull_requests.opening import (
    Opened,
    OpenOptions,
    is_left_to_following,
    open_pull_request,
)
from roundtable.config.load import load_merged_config
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.escape import escape_controls
from roundtable.forges.connect import Connection
from roundtable.journal.records import Run
from roundtable.repo.trust import require_trust
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import FoundRun, branch_of, find_run
from roundtable.views.pull_requests import pull_request_view
from roundtable.views.runs import run_headline
from roundtable.views.store import Store


@click.command()
@run_option
@click.option("--draft", is_flag=True, help="Open it as a draft. A run that did not succeed needs this.")
@click.option("--base", type=NAME, metavar="BRANCH", help="Default: the branch that the run started from.")
@click.option(
    "--include-unpushed", is_flag=True, help="Even if the run started from work that is not pushed."
)
@click.option("--follow", is_flag=True, help="Answer checks and reviews until it is merged or closed.")
@click.option("--once", is_flag=True, help="Follow for one look.")
@click.option("--max-rounds", type=click.IntRange(0, 1000), metavar="N", help="Of following. Default: 5.")
@run_change_options
@repository_option
@json_option
def pr(
    run_id: str | None,
    draft: bool,
    base: str | None,
    include_unpushed: bool,
    follow: bool,
    once: bool,
    root: Root,
    as_json: bool,
    **flags: Any,
) -> int:
    """Push a run's branch, and open or update its pull request on GitHub or Gitea.

    With --follow, a failed check, a writer's review or a conflict becomes a `continue`, a push and a reply.
    It never merges, never force-pushes, and pushes no other branch.
    """
    env, options = environment(), FollowOptions(**flags, may_retry=True)
    if not (follow or once) and (
        options.caps or options.allow_test_changes or options.max_rounds is not None
    ):
        raise click.UsageError("the caps and --allow-test-changes are for following; add --follow or --once")
    found = find_run(root, env, run_id, with_branch=True, warn=warn)
    if (follow or once) and not found.project_file:  # ask now, and not when the first comment comes
        asking_for_trust(partial(require_trust, found.root, env, trust=options.trust, run_id=found.run.id))
    with closing(_Command(found, env, OpenOptions(draft, base, include_unpushed), options)) as command:
        last = command.look() if once else command.follow() if follow else None
        opened = None if last else command.open()
    view = pull_request_view(found.store, found.run.id)
    if last and (once or last.is_last):
        say(escape_controls(last.text))
    if as_json:
        about = {"run_id": found.run.id, "branch": branch_of(found.store, found.run)}
        show_json(about | (view.as_json() if view else {"pr": None}) | {"following": last and last.state})
    elif view:
        show(view.record.url)
    return last.exit_status if last else int(bool(opened and opened.record.state != "open"))


class _Command:
    """One `pr` command. It connects when it first needs to, since the forge may be down at its start."""

    def __init__(
        self, found: FoundRun, env: Mapping[str, str], opening: OpenOptions, options: FollowOptions
    ) -> None:
        self._found, self._env, self._opening, self._options = found, env, opening, options
        self._connection: Connection | None = None
        self._has_opened = False

    def close(self) -> None:
        if self._connection:
            self._connection.forge.close()

    def _connected(self) -> Connection:
        self._connection = self._connection or Connection(self._found.root, self._env)
        return self._connection

    def open(self) -> Opened:
        return open_asking(self._found, self._env, self._connected(), self._opening)

    def look(self) -> Look:
        found, env = self._found, self._env
        try:
            if not (self._has_opened or is_left_to_following(found, env, self._connected())):
                self.open()
        except RoundtableError as error:
            if error.code in ("run_still_running", "run_taken_over"):
                return Look("working", f"Waiting: {error}")
            if error.code != "checkout_not_ready" and (reason := following.reason_to_wait(error)):
                return reason
            # After a denial, a reviewer can still ask for that change to be taken out.
            # And another follower may just have ended a round that failed.
            if error.code not in ("approval_denied", "needs_force") or not pull_request_view(
                found.store, found.run.id
            ):
                raise
        self._has_opened = True
        return following.look(found, env, self._connected(), self._work, self._options, say)

    def follow(self) -> Look:
        poll_s = load_merged_config(self._found.root, self._env)[0].forge.poll_s
        waits, shown = Waits(poll_s), ""
        while not (last := self.look()).is_last and not Interrupts.count:
            if last.text != shown:
                say(escape_controls(shown := last.text))
            if last.state == "paused":
                waits.back_off(last.retry_after_s)
            elif last.state != "answered":
                waits.poll()
        return replace(last, exit_status=Interrupted.exit_status) if Interrupts.count else last

    def _work(self, launch: Launch) -> None:
        project = self._found.project_file or self._found.root.path
        follow_run(launch, self._env, project=project, as_json=False, finish=_say_headline)


def _say_headline(folder: ProjectFolder, run: Run, *, project: Path, as_json: bool) -> int:
    say(escape_controls(run_headline(Store(folder), run)))
    return 0


def open_asking(
    found: FoundRun, env: Mapping[str, str], connection: Connection, options: OpenOptions
) -> Opened:
    """Open or update a pull request. At a terminal, show any change to CI's files and ask about it."""
    try:
        opened = open_pull_request(found, env, connection, options)
    except NeedsApproval as refusal:
        if not can_ask():
            raise
        say(refusal.approval.reason_md)
        with Interrupts().raising():
            if not click.confirm("Push that?", err=True):
                raise
        with connect(found.root, env) as table:
            approvals.approve(table, refusal.approval.id)
        opened = open_pull_request(found, env, connection, options)
    say(f"{escape_controls(opened.in_words)}.")
    return opened
