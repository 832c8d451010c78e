"""What a team's worker thread uses to reach the journal, the seats and the merge queue."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.grammar import tightened
from roundtable.agents.opening import Opening, opening
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.structured import strict_schema
from roundtable.core.errors import RoundtableError, SeatFailed
from roundtable.executors.agent_env import how_to_test
from roundtable.journal.journal import Journal, StepResult
from roundtable.journal.pauses import wait_out
from roundtable.landing import rpc
from roundtable.landing.records import row_by_id, test_run_record
from roundtable.landing.replies import TestRunRecord
from roundtable.providers.caching import share_a_cache, uses_cache
from roundtable.providers.cli.sessions import session_file
from roundtable.providers.turn import Place, Turn
from roundtable.store.rpc import AWAIT_GATEWAY, GATEWAY
from roundtable.workflows.team.additions import additions_of
from roundtable.workflows.team.machine import require_mended
from roundtable.workflows.team.prompts import PROMPTS
from roundtable.workflows.team.replies import Ballot, LaterPlan, Plan
from roundtable.workflows.team.shared_views import SharedViews
from roundtable.workflows.team.spec import Seat, TeamSpec
from roundtable.workspace.view import Snapshot, View
from roundtable.workspace.workspace import Workspace

T = TypeVar("T")
R = TypeVar("R", bound=StepResult)


@dataclass(frozen=True)
class RepoContext:
    """The repository at one commit, as a seat is shown it."""

    workspace: Workspace
    commit: str
    query: str  # the files that match this text best are shown
    first: Collection[str] = ()  # the paths that matter most

    @cached_property
    def files(self) -> Snapshot:
        return Snapshot(self.workspace, self.commit)


@dataclass(frozen=True)
class PromptSpec:
    """What a seat is to be asked: a template, its values, and the repository to show."""

    template: str
    repo: RepoContext
    values: Mapping[str, Any] = field(default_factory=dict)
    shape: type[BaseModel] | None = None  # the model of the reply, or None for plain text
    session: str | None = None  # turns that give the same name go on with one CLI session


@dataclass(frozen=True)
class TaskContext:
    """One worker's access to the run. Its journal can be stopped without stopping the other workers."""

    spec: TeamSpec
    journal: Journal
    seat_locks: Mapping[str, threading.Lock]  # by seat: a worktree serves one turn at a time
    shared_views: SharedViews

    def with_seat(self, seat: Seat) -> "TaskContext":
        """Return a context in which `seat` replaces the seat that has its id."""
        return replace(self, spec=self.spec.model_copy(update={"seats": self.spec.seats | {seat.id: seat}}))

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.journal.reader.snapshot()

    def once(self, step: str, result_type: type[R], work: Callable[[], R]) -> R:
        """Do a step that calls no model, or return its stored result.

        A replay gets the first result, even if tasks, claims or proposals have changed since.
        """
        return self.journal.once(step, None, result_type, work)

    def ask(
        self,
        step: str,
        seat: Seat,
        prompt_spec: PromptSpec,
        accept: Callable[[Answer], T],
        *,
        is_needed: bool = True,
    ) -> T:
        """Ask a seat, and return `accept(answer)`.

        A stored answer is used even if the prompt has changed. The run pauses for an outage only if the
        answer `is_needed`.
        """
        build_prompt, at_once = partial(self._prompt, seat, prompt_spec), self.spec.parallel_calls_with(seat)
        question = Question(
            step,
            seat.id,
            seat.templates,
            build_prompt,
            parallel_calls=at_once,
            is_worth_a_pause=is_needed and seat.role != "memory_oracle",
        )
        with self.workspace_of(seat, prompt_spec.repo.commit) if seat.has_files else contextlib.nullcontext():
            if self.spec.token_of(seat.id):  # a CLI looks for its tools only as it starts, so wait for them
                self.journal.call(GATEWAY, AWAIT_GATEWAY, None)
            try:
                return AgentClient(self.journal).ask(question, accept)
            except SeatFailed:
                outage = next((each.outage for each in self.journal.attempts(step)[-1:]), None)
                if outage and outage.is_of_the_machine and question.is_worth_a_pause:
                    raise RoundtableError(outage.text, code=outage.code) from None  # not the task's failure
                raise

    @contextlib.contextmanager
    def workspace_of(self, seat: Seat, commit: str) -> Iterator[None]:
        """Lock a seat's workspace. If it is not ready, create it at `commit`."""
        with self.seat_locks[seat.id]:
            if not seat.workspace.is_ready:
                seat.workspace.create(commit)
                seat.workspace.mark_ready(True)
            yield

    def wait_for(self, job: int) -> None:
        """Wait for a job of the merge queue to finish. Raises `Refused` if the job is refused."""
        self.wait_out(partial(rpc.wait_for, self.journal.call, job, bool, self.journal.check))

    def wait_out(self, work: Callable[[], T]) -> T:
        """Return `work()`. If this machine fails it, an unattended run pauses, and then repeats it."""
        return wait_out(self.journal, work, probe=partial(require_mended, self.spec))

    def target(self) -> str:
        """Return a commit with the current state of the branch or checkout that the run's patches land on."""
        return self.spec.workspace.keep(rpc.snapshot(self.journal.call, self.spec.run_id))

    def test(self, proposal_id: str | None) -> TestRunRecord:
        """Have the merge queue run the tests, with a proposal applied or with none, and return the result."""
        job, test_run_id = rpc.enqueue_tests(
            self.journal.call, run_id=self.spec.run_id, proposal_id=proposal_id
        )
        self.wait_for(job)
        with self.snapshot() as db:
            return test_run_record(row_by_id(db, "test_runs", test_run_id, "test run"))

    def view(self, repo: RepoContext, turn: Turn, *, is_cached: bool = True) -> View:
        """Return the files that a seat without tools is shown. For a cache, those for the goal come first."""
        room = turn.context_chars
        if not (self.spec.goal and is_cached and uses_cache(turn)):
            return repo.files.view(repo.query, room, repo.first)
        return self.shared_views.get(room, repo.commit).view(repo.files, repo.query, room, repo.first)

    def opening(self, repo: RepoContext, view: View | None, *, is_cached: bool = True) -> Opening:
        """Return the start of a prompt, which all seats have in common as far as their files are the same."""
        return opening(repo.files.instructions, self.spec.context_files, view, is_cached=is_cached)

    def _is_cached(self, seat: Seat, turn: Turn) -> bool:
        """Return whether the turn's model is likely to be sent the start of this prompt more than once."""
        is_asked_for_each_task = seat.role not in ("chair", "architect", "memory_oracle")
        readers = sum(share_a_cache(turn, each.templates[0]) for each in self.spec.seats.values())
        return is_asked_for_each_task or readers > 1

    def _prompt(self, seat: Seat, prompt_spec: PromptSpec, turn: Turn) -> Prompt:
        setup = self.spec.test_setup.at(self.spec.workspace, prompt_spec.repo.commit)
        has_files = turn.mode == "answer" and seat.role != "memory_oracle"
        is_cached = self._is_cached(seat, turn)
        view = self.view(prompt_spec.repo, turn, is_cached=is_cached) if has_files else None
        start = self.opening(prompt_spec.repo, view, is_cached=is_cached)
        parts = PROMPTS.parts(
            prompt_spec.template,
            seat=seat,
            goal=self.spec.goal,
            additions=additions_of(self.journal.run()),
            has_test_writer=bool(self.spec.seats_for("test_writer")),
            test_command=setup.tooling.test_command,
            how_to_test=how_to_test(setup.tooling, self.spec.redact),
            mode=turn.mode,
            room=turn.context_chars,
            **prompt_spec.values,
        )
        commit, session = prompt_spec.repo.commit, prompt_spec.session
        # Each round of a task starts from a commit of its own, so that commit names the work.
        place = Place(workspace=seat.workspace, commit=commit, work=commit if session else "")
        return Prompt(
            start.parts + parts,
            cache_points=start.cache_points,
            reply_schema=_schema(prompt_spec, prompt_spec.shape, turn, view) if prompt_spec.shape else None,
            place=setup.given_to(place, turn),
            session_file=session_file(seat.workspace, session, turn) if session else None,
        )


def _schema(prompt_spec: PromptSpec, shape: type[BaseModel], turn: Turn, view: View | None) -> dict[str, Any]:
    """Return the JSON Schema of the reply, which is stricter for the embedded model."""
    schema = strict_schema(shape)
    if not (turn.provider.is_embedded and view):
        return schema
    schema = tightened(schema, 0, list(prompt_spec.repo.first), view.excerpted)
    if shape is Ballot:  # a small model's mistaken tests would send sound patches back
        schema["properties"]["findings"] = {"const": []}
    if issubclass(shape, Plan):  # a small model invents resources, and dependencies that cannot be met
        task = schema["properties"]["tasks"] | {"minItems": 1}
        files = [f"file:{file.path}" for file in view.files]
        task["items"]["properties"] |= {
            "resources": {"type": "array", "items": {"enum": files}, "maxItems": 3}
            if files
            else {"const": []},
            "depends_on": {"const": []},
            "test_changes": {"const": []},
        }
        schema["properties"] |= {"tasks": task, "question": {"const": ""}}
        if shape is LaterPlan:
            task["items"]["properties"]["after"] = schema["properties"]["cancel"] = {"const": []}
    return schema
