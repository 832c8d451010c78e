"""One worker's way to the journal, the integrator and the seats."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.answers import Answer, Question, ask
from roundtable.agents.grammar import tightened
from roundtable.agents.structured import strict_schema
from roundtable.core.errors import RoundtableError
from roundtable.journal.journal import Journal, StepResult, fingerprint
from roundtable.landing import rpc
from roundtable.landing.records import one, test_run_record
from roundtable.landing.replies import (
    TestRunRecord,
)
from roundtable.providers.turn import Place, Turn
from roundtable.store.rpc import AWAIT_GATEWAY, GATEWAY
from roundtable.workflows.team.commands import DropStep
from roundtable.workflows.team.prompts import PROMPTS
from roundtable.workflows.team.replies import Plan
from roundtable.workflows.team.spec import Seat, TeamSpec
from roundtable.workspace.view import Snapshot, View
from roundtable.workspace.workspace import Workspace

T = TypeVar("T")
R = TypeVar("R", bound=StepResult)


@dataclass(frozen=True)
class RepoContext:
    """The repository as a seat is shown it."""

    workspace: Workspace
    commit: str
    query: str
    first: Collection[str] = ()  # the paths that matter most

    @cached_property
    def files(self) -> Snapshot:
        return Snapshot(self.workspace, self.commit, self.query)

    def view(self, room: int) -> View:
        return self.files.view(self.query, room, self.first)


@dataclass(frozen=True)
class PromptSpec:
    template: str
    sight: RepoContext
    values: Mapping[str, Any] = field(default_factory=dict)
    shape: type[BaseModel] | None = None  # of the reply. None: plain text
    session: str | None = None  # turns that give the same name go on with one CLI session


@dataclass(frozen=True)
class TaskContext:
    spec: TeamSpec
    journal: Journal
    chairs: Mapping[str, threading.Lock]  # by seat: a worktree serves one turn at a time

    @property
    def epoch(self) -> dict[str, Any]:
        return {"run_id": self.spec.run_id, "epoch": self.journal.epoch}

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.journal.reader.snapshot()

    def once(self, step: str, result_type: type[R], work: Callable[[], R]) -> R:
        """A replay gets the first result, however the table has moved on since."""
        try:
            return self.journal.once(step, None, result_type, work)
        except RoundtableError:
            with contextlib.suppress(RoundtableError):
                self.journal.write(DropStep(key=self.journal.key(step, len(self.journal.attempts(step)))))
            raise

    def ask(self, step: str, seat: Seat, brief: PromptSpec, accept: Callable[[Answer], T]) -> T:
        turns = [self._turn(seat, blank, brief) for blank in seat.turns]
        with self.chairs[seat.id] if seat.has_files else contextlib.nullcontext():
            if seat.has_files and not seat.workspace.is_ready:
                seat.workspace.create(brief.sight.commit)
                seat.workspace.mark_ready(True)
            if seat.token:  # a CLI that finds no tools as it starts goes on without them
                self.journal.call(GATEWAY, AWAIT_GATEWAY, None)
            return ask(self.journal, Question(step, seat.id, turns, outlives_its_prompt=True), accept)

    def wait_for(self, job: int) -> None:
        """Raises the job's refusal."""
        rpc.wait_for(self.journal.call, job, bool, self.journal.check)

    def target(self) -> str:
        """A commit of what the run's patches land on, as it is now."""
        return self.spec.workspace.keep(rpc.snapshot(self.journal.call, self.spec.run_id))

    def test(self, proposal_id: str | None) -> TestRunRecord:
        job, test_run_id = rpc.enqueue_tests(
            self.journal.call, run_id=self.spec.run_id, proposal_id=proposal_id
        )
        self.wait_for(job)
        with self.snapshot() as db:
            return test_run_record(one(db, "test_runs", test_run_id, "test run"))

    def _turn(self, seat: Seat, blank: Turn, brief: PromptSpec) -> Turn:
        prompt = PROMPTS.parts(
            brief.template,
            seat=seat,
            goal=self.spec.goal,
            test_command=self.spec.tooling.test_command,
            sight=brief.sight,
            mode=blank.mode,
            room=blank.context_chars,
            **brief.values,
        )
        update: dict[str, Any] = {"prompt": self.journal.redact.everywhere(prompt)}
        if brief.shape and blank.mode != "agent":
            update["reply_schema"] = _schema(brief, brief.shape, blank)
        if blank.mode != "answer":
            update["place"] = Place(workspace=seat.workspace, commit=brief.sight.commit, keeps_edits=True)
        if brief.session and blank.mode == "agent":
            name = fingerprint(brief.session, blank.provider_name)
            update["session_file"] = seat.workspace.run_folder / "sessions" / name
        return blank.model_copy(update=update)


def _schema(brief: PromptSpec, shape: type[BaseModel], turn: Turn) -> dict[str, Any]:
    schema = strict_schema(shape)
    if not turn.provider.is_embedded:
        return schema
    view = brief.sight.view(turn.context_chars)
    schema = tightened(schema, 0, list(brief.sight.first), view.excerpted)
    if shape is Plan:  # a small model invents resources, and ties its tasks in knots
        task = schema["properties"]["tasks"] | {"minItems": 1}
        files = [f"file:{file.path}" for file in view.files]
        task["items"]["properties"] |= {
            "resources": {"type": "array", "items": {"enum": files}, "maxItems": 3}
            if files
            else {"const": []},
            "depends_on": {"const": []},
        }
        schema["properties"]["tasks"] = task
    return schema
