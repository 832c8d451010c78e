"""The node's side of a job, which runs in the local executor with this machine's paths, keys and sandbox."""

import contextlib
import os
import threading
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.executors import local
from roundtable.executors.ray import transfer, tunnel
from roundtable.executors.ray.machine import Machine
from roundtable.executors.ray.messages import (
    Answer,
    Answered,
    CacheState,
    Examine,
    Job,
    Patch,
    Payload,
    Progress,
    Result,
    Run,
    SetUp,
    Test,
)
from roundtable.executors.ray.node_health import examine
from roundtable.executors.ray.repo_cache import RepoCache
from roundtable.executors.set_up import ensure_set_up
from roundtable.journal.journal import fingerprint
from roundtable.providers import readiness
from roundtable.providers.failures import CutShort, InterruptedForMessage, ProviderError
from roundtable.providers.live import live_text
from roundtable.providers.stream import Outcome, Steering, Stream
from roundtable.providers.turn import McpServer, NamedAgent, Place, Turn
from roundtable.sandbox import SandboxConfig
from roundtable.workspace import unfinished
from roundtable.workspace.workspace import Workspace


class NodeJob:
    """One job as it runs on a node. Set `stopping` to interrupt it."""

    def __init__(self, job: Job, env: Mapping[str, str]) -> None:
        self._job, self.machine, self.stopping = job, Machine(job.config, env), threading.Event()
        self._cache = job.base and RepoCache(job.base, self.machine.command_env({}))
        self._commit = job.base.commit if job.base else ""
        self._stream: Stream | None = None
        self._warnings: list[str] = []
        self._steerings: list[str] = []
        self._steerings_taken = self._steerings_read = 0

    def cache_state(self, node: str) -> CacheState:
        """Return what this node, whose address is `node`, already has for the job."""
        if not self._cache:
            return CacheState(node=node)
        return CacheState(node=node, tips=self._cache.tips, has_copies=self._cache.has_copies)

    def progress(self) -> Progress:
        if not self._stream:
            return Progress()
        return Progress(
            text=live_text(self._stream, self.machine.redact),
            usage=self._stream.usage(None),
            can_be_steered=self._stream.steer is not None,
            steerings_read=self._steerings_read,
        )

    def steer(self, text: str) -> None:
        """Pass the user's messages to the turn that is under way."""
        assert self._stream
        self._steerings.append(text)
        self._stream.interrupted.set()

    def _take_steering(self) -> Steering:
        texts = self._steerings[self._steerings_taken :]
        self._steerings_taken += len(texts)

        def mark_read() -> None:
            self._steerings_read += len(texts)

        return Steering("\n".join(texts), mark_read)

    def work(self, payload: Payload) -> Result:
        """Store the payload, do the job and return its result."""
        work = self._job.work
        if isinstance(work, Examine):
            findings = examine(work, self.machine, self._job.config, payload.tunnel)
            return Result(value={"findings": [asdict(finding) for finding in findings]})
        with contextlib.ExitStack() as stack:
            if self._cache:
                stack.enter_context(self._cache.checked_out(payload, self.machine.fill, self._check))
            prepared = self._prepare() if self._cache else None
            match work:
                case Answer():
                    return self._answer(
                        work,
                        stack.enter_context(tunnel.connected(payload.tunnel)) if payload.tunnel else None,
                    )
                case SetUp():
                    return Result(patch=self._patch(prepared))
                case Test(since=since, only=only):
                    return Result(
                        value=local.test(self._tooling, self._shell(), self._commit, since, only).model_dump()
                    )
                case Run(command=command, since=since):
                    result = local.run(self._tooling, self._shell(), self._commit, since, command)
                    return Result(value=result.model_dump())

    def _check(self) -> None:
        if self.stopping.is_set():
            raise Interrupted("the job was stopped")

    @property
    def _workspace(self) -> Workspace:
        assert self._cache
        return self._cache.workspace

    @property
    def _tooling(self) -> Tooling:
        given = self._job.config.tooling
        return given.model_copy(
            update=self.machine.filled(given.model_dump(include={"env", "setup_command"}))
        )

    def _shell(self, *, is_set_up: bool = True) -> Shell:
        """Return a shell for the node's worktree.

        An interpreter in the coordinator's checkout arrives as a relative path, which set-up creates here.
        """
        tooling, machine = self._tooling, self.machine
        if (python := tooling.python) and python.startswith("./"):
            made = self._workspace.path / python
            python = str(made) if is_set_up and os.path.lexists(made) else None
        env = machine.command_env(tooling.env)
        return Shell(
            self._workspace, env, python, machine.redact, self._check, machine.sandbox
        ).with_declared_env(tooling)

    def _prepare(self) -> str | None:
        """Create the worktree if needed. If the job needs set-up, ensure it and return the resulting commit.

        Set-up starts from the commit that the coordinator recorded, whichever node first ran it.
        """
        assert self._job.base
        if base := self._job.base.set_up_at:
            return ensure_set_up(self._tooling, self._shell(is_set_up=False), self._job.config.copies, base)
        if not self._workspace.is_ready:
            self._warnings = self._workspace.create(self._commit)
            self._workspace.mark_ready(True)
        return None

    def _patch(self, commit: str | None) -> Patch | None:
        if not commit:
            return None
        return transfer.patch(self._workspace.objects, self._commit, commit, self.machine.redact)

    def _answer(self, work: Answer, table: McpServer | None) -> Result:
        turn, outcome, error = self._localize_turn(work, table), Outcome(warnings=self._warnings), None
        editing = turn.place if turn.mode == "agent" else None
        if editing:
            self._receive_edits(editing.work, work.earlier_edits)
        self._stream = stream = Stream(turn, work.allowance, self.stopping)
        stream.take_steering = self._take_steering
        try:
            local.answer(turn, stream, outcome, self.machine.redact)
        except ProviderError as failure:
            error = failure
        except (RoundtableError, OSError) as failure:
            error = ProviderError.around_the_call(failure)
        try:
            patch = self._patch(self._unfinished_edits(editing.work) if error and editing else outcome.commit)
        except RoundtableError as failure:
            patch, error = None, error or ProviderError.around_the_call(failure)
        outcome.tools, outcome.session_id, outcome.answering_model = (
            stream.tools,
            stream.session_id,
            stream.model,
        )
        answered = Answered(
            text=stream.text,
            outcome=outcome.model_dump(warnings=False),
            usage=stream.usage(error),
            failure=error and error.failure,
            was_interrupted=isinstance(error, InterruptedForMessage),
            steerings_read=self._steerings_read,
            is_cut_short=isinstance(error, CutShort),
            left_out={
                path: self.machine.redact(Path(kept).read_bytes().decode())
                for path, kept in outcome.left_out.items()
            },
        )
        return Result(value=answered.model_dump(), patch=patch)

    def _localize_turn(self, work: Answer, table: McpServer | None) -> Turn:
        """Return the turn with this node's provider settings, environment, sandbox and paths."""
        turn, machine = work.turn, self.machine
        provider = machine.provider(turn.provider)
        sandbox = machine.sandbox if provider.has_tools else SandboxConfig()
        if provider.type == "api":
            readiness.require_usable(provider, machine.env)
        own = self._cache.folder if self._cache else None
        project = self._workspace.folder if own else machine.folder
        here = {
            "provider": provider,
            "sandbox": sandbox,
            "env": readiness.environment_for(provider, machine.env, sandbox) | machine.filled(turn.env),
            "login": readiness.separate_login(provider, machine.env, sandbox),
            "weights": self._weights(turn) if provider.is_embedded else None,
            "place": self._place(work) if own else None,
            "mcp": table,
            "home": own and turn.home and own / "home",
            "session_file": own and turn.session_file and own / "sessions" / turn.session_file.name,
            "named_agent": turn.named_agent and NamedAgent(name=turn.named_agent.name, project=project),
        }
        return turn.model_copy(update=here)

    def _place(self, work: Answer) -> Place:
        """Return this node's worktree, with the node's environment for the tests if the seat edits it."""
        place = Place(
            workspace=self._workspace,
            commit=self._commit,
            # A job that repeats a lost one has the same name here, and so finds the edits that never arrived.
            work=fingerprint(work.work, self._commit, work.earlier_edits),
            keeps_edits=work.keeps_edits,
        )
        if work.turn.mode == "agent":
            shell = self._shell()
            place.tooling = self._tooling.model_copy(update={"python": shell.python})
            place.test_env = dict(shell.env)
        return place

    def _weights(self, turn: Turn) -> str:
        return str(readiness.local_weights(turn.model, Path.home(), lambda _: self._check()))

    def _receive_edits(self, work: str, edits: str | None) -> None:
        """Record the edits that the coordinator sent, unless this node has already gone on from them."""
        unfinished.save_after_crash(self._workspace, work, self._commit)
        if edits and not self._workspace.edits.log.turns_at(work):
            self._workspace.edits.add_saved(work, self._commit, edits)

    def _unfinished_edits(self, work: str) -> str:
        return unfinished.latest(self._workspace, work, self._commit) or self._commit
