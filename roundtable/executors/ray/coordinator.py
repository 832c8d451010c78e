"""The coordinator's side of the Ray executor. It keeps the commits, and runs none of the project's code."""

import contextlib
import socket
from collections.abc import Sequence
from pathlib import Path

from roundtable.checks.shell import CommandResult, Shell
from roundtable.checks.suite import SuiteRun
from roundtable.config.cluster import JobConfig
from roundtable.config.schema import Tooling
from roundtable.core.errors import NodeLost, RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.executors import local
from roundtable.executors.ray import connection, transfer, tunnel
from roundtable.executors.ray.cluster_health import COMMAND_RESOURCES, TURN_RESOURCES
from roundtable.executors.ray.messages import (
    Answer,
    Answered,
    CacheState,
    Job,
    JobBase,
    Payload,
    Progress,
    Result,
    Run,
    SetUp,
    Test,
)
from roundtable.journal.budget import MAX_LOST
from roundtable.journal.journal import fingerprint
from roundtable.journal.records import Usage
from roundtable.providers.failures import CutShort, InterruptedForMessage, ProviderError
from roundtable.providers.stream import Outcome, Steering, Stream
from roundtable.providers.turn import Turn
from roundtable.sandbox import SandboxConfig
from roundtable.workspace import left_out, unfinished
from roundtable.workspace.copies import last_changes
from roundtable.workspace.turn_edits import CUT_OFF_EDITS
from roundtable.workspace.workspace import Workspace


def answer(turn: Turn, stream: Stream, outcome: Outcome, redact: Redactor) -> None:
    """Run one model turn on a node, and copy its progress and result into `stream` and `outcome`."""
    assert turn.cluster
    cluster, place = turn.cluster, turn.place
    keeps_edits = bool(place and place.keeps_edits and turn.mode == "agent")
    edits = unfinished.latest(place.workspace, place.work, place.commit) if place and keeps_edits else None
    bare = turn.model_copy(update={"cluster": None, "place": None, "mcp": None, "sandbox": SandboxConfig()})
    work = Answer(
        turn=bare,
        allowance=stream.allowance,
        work=place.work if place else "",
        keeps_edits=keeps_edits,
        earlier_edits=edits,
    )
    # A seat that can only read has no use for what set-up makes.
    base = place.workspace.set_up_at if place and turn.mode == "agent" else None
    job_config = cluster.job_config
    if place and place.tooling:  # it has the commands that were detected
        job_config = job_config.model_copy(update={"tooling": place.tooling})
    builder = place and _JobBuilder(place.workspace, job_config, redact, place.commit, base, edits)
    job = builder.job(work) if builder else Job(config=cluster.job_config, work=work)

    steerings: list[Steering] = []
    marked = 0

    def steer(steering: Steering) -> None:
        steerings.append(steering)
        handle.actor.steer.remote(steering.text)

    def mark_read(count: int) -> None:
        nonlocal marked
        for steering in steerings[marked:count]:
            steering.mark_read()
        marked = count

    def follow(progress: Progress) -> None:
        stream.set_text(progress.text and f"{progress.text}\n")
        stream.remote_usage = progress.usage
        stream.steer = steer if progress.can_be_steered else None
        mark_read(progress.steerings_read)

    stream.remote_usage = Usage(cost_usd=0)  # nothing is spent until a node starts the job
    resources = TURN_RESOURCES | turn.provider.resources
    with (
        connection.worker(cluster, resources, stream.check_run_limits) as handle,
        contextlib.ExitStack() as tunnels,
    ):
        cache_state = handle.offer(job, redact)
        payload = builder.payload(cache_state) if builder else Payload()
        if turn.mcp and turn.mcp.socket:
            opening = tunnel.opened(cluster.settings, cache_state.node, turn.mcp.socket, turn.mcp.token)
            payload.tunnel = tunnels.enter_context(opening)
        stream.remote_usage = None
        try:
            result = handle.run_to_end(payload, follow)
        except ProviderError:
            if not (final_result := handle.stop()) or _apply_result(final_result, turn, stream, outcome):
                raise
            return  # the reply was complete before the job stopped, so keep it
    mark_read(result.value["steerings_read"])
    if failure := _apply_result(result, turn, stream, outcome):
        raise failure


def _apply_result(result: Result, turn: Turn, stream: Stream, outcome: Outcome) -> ProviderError | None:
    """Copy a node's result into `stream` and `outcome`, and commit its patch. Return its error, if any."""
    answered = Answered.model_validate(result.value)
    theirs = Outcome.model_validate(answered.outcome)
    stream.set_text(answered.text)
    stream.remote_usage, stream.tools = answered.usage, theirs.tools
    stream.session_id, stream.model = theirs.session_id, theirs.answering_model
    outcome.warnings += theirs.warnings
    if turn.place:
        outcome.left_out = left_out.keep(turn.place.workspace, answered.left_out)
    if result.patch and (place := turn.place):
        message = CUT_OFF_EDITS if answered.failure else "Engineer's edits"
        commit = transfer.commit_patch(place.workspace.objects, place.commit, result.patch, message)
        if answered.failure:
            place.workspace.edits.add_saved(place.work, place.commit, commit)
            outcome.has_unfinished_edits = commit != place.commit
        else:
            outcome.commit = place.workspace.keep(commit)
    if not answered.failure:
        return None
    if answered.was_interrupted:
        return InterruptedForMessage()
    return (CutShort if answered.is_cut_short else ProviderError).from_failure(answered.failure)


def set_up(tooling: Tooling, shell: Shell, copies: list[str], base: str) -> tuple[str, list[str]]:
    """Create the workspace, and run the set-up command on a node. Return the commit and any warnings.

    The local worktree is only for the user to look at. Each node sets up its own, with its first job there.
    """
    workspace = shell.workspace
    prepared, warnings = local.set_up(tooling.model_copy(update={"setup_command": None}), shell, copies, base)
    if tooling.setup_command:
        workspace.mark_ready(False)
        patch = _command(SetUp(), tooling, shell, base, set_up_at=base).patch
        assert patch
        prepared = workspace.keep(transfer.commit_patch(workspace.objects, base, patch, "Set-up"))
        workspace.mark_set_up(base)
    return prepared, warnings


def test(tooling: Tooling, shell: Shell, commit: str, since: str, only: Sequence[str]) -> SuiteRun:
    """Run the test command on a node, at `commit`."""
    result = _command(Test(since=since, only=list(only)), tooling, shell, commit, shell.workspace.set_up_at)
    return SuiteRun.model_validate(shell.redact.everywhere(result.value))


def run(tooling: Tooling, shell: Shell, commit: str, since: str, command: str) -> CommandResult:
    """Run one shell command on a node, at `commit`."""
    result = _command(Run(command=command, since=since), tooling, shell, commit, shell.workspace.set_up_at)
    return CommandResult.model_validate(shell.redact.everywhere(result.value))


def _command(
    work: SetUp | Test | Run, tooling: Tooling, shell: Shell, commit: str, set_up_at: str | None
) -> Result:
    """Run a job that calls no model. Repeating it is free, so it is repeated if its node is lost."""
    assert shell.cluster
    cluster = shell.cluster
    job_config = cluster.job_config.model_copy(update={"tooling": tooling.plain})
    since = None if isinstance(work, SetUp) else work.since
    builder = _JobBuilder(shell.workspace, job_config, shell.redact, commit, set_up_at, since)
    for _ in range(MAX_LOST):
        try:
            with connection.worker(
                cluster, COMMAND_RESOURCES | cluster.settings.resources, shell.check
            ) as handle:
                return handle.run_to_end(builder.payload(handle.offer(builder.job(work), shell.redact)))
        except NodeLost as loss:
            last = loss
    raise RoundtableError(f"a job was lost {MAX_LOST} times running; the last time, {last}")


class _JobBuilder:
    """Builds the job, and the payload of commits and files, for work that needs a workspace."""

    def __init__(
        self,
        workspace: Workspace,
        job_config: JobConfig,
        redact: Redactor,
        commit: str,
        set_up_at: str | None,
        other_commit: str | None,
    ) -> None:
        self._workspace, self._job_config, self._redact = workspace, job_config, redact
        self._commit, self._set_up_at = commit, set_up_at
        self._commits = set(filter(None, (commit, set_up_at, other_commit)))
        self._checkout = workspace.source.checkout
        self._copies = job_config.copies if set_up_at else []

    def job(self, work: Answer | SetUp | Test | Run) -> Job:
        workspace, checkout = self._workspace, self._checkout
        base = JobBase(
            # A deepened clone gets a new cache, since a bundle cannot extend a node's shallow history.
            project=_name_for(workspace.repository, *transfer.shallow_commits(workspace.objects)),
            workspace=_name_for(workspace.run_folder),
            subfolder=workspace.source.subfolder,
            borrowed=workspace.borrowed,
            object_format=workspace.objects.object_format,
            commit=self._commit,
            set_up_at=self._set_up_at,
            copies_stamp=fingerprint(last_changes(checkout, self._copies) if checkout else {}),
        )
        tooling = self._job_config.tooling
        if tooling.python and checkout and Path(tooling.python).is_relative_to(checkout):
            tooling = tooling.model_copy(update={"python": f"./{Path(tooling.python).relative_to(checkout)}"})
        return Job(config=self._job_config.model_copy(update={"tooling": tooling}), base=base, work=work)

    def payload(self, cache_state: CacheState) -> Payload:
        """Return the commits and copied files that the node does not have yet."""
        payload = transfer.make_payload(self._workspace, self._commits, set(cache_state.tips))
        if self._checkout and self._copies and not cache_state.has_copies:
            payload.copies = transfer.copies(self._checkout, self._copies, self._redact)
        return payload


def _name_for(path: Path, *more: str) -> str:
    """Return a name for a local path that is unique among the coordinators that share a cluster."""
    return fingerprint(socket.gethostname(), str(path), *more)[:16]
