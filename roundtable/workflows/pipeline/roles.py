"""Putting a question to one of the pipeline's roles: its seat, its prompt, and the form of its reply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.grammar import tightened
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.config.schema import Role
from roundtable.core.errors import RoundtableError
from roundtable.executors.agent_env import how_to_test
from roundtable.journal.journal import Journal
from roundtable.providers.cli.sessions import session_file
from roundtable.providers.turn import Place, Turn
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.prompt_settings import settings_for, settings_in_old_prompt
from roundtable.workflows.pipeline.prompts import PROMPTS
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.spec import ENGINEERS_SESSION, PipelineSpec
from roundtable.workflows.pipeline.user_input import UserInput
from roundtable.workspace.view import Snapshot, View

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Engineer:
    """The model in the engineer's seat."""

    templates: list[Turn]
    level: int = 0  # its place under `escalate`
    takes_over_from: str = ""  # in the round in which it takes over, why the model before it failed
    parallel_calls: int = 1

    @property
    def session(self) -> str:
        return f"{ENGINEERS_SESSION}-{self.level}" if self.level else ENGINEERS_SESSION


class Roles:
    """Asks the roles about the task in `spec`, with the files and the facts as they are at that moment."""

    def __init__(
        self, spec: PipelineSpec, journal: Journal, build: BuildSteps, facts: Facts, user: UserInput
    ) -> None:
        self.spec, self._journal, self._build, self._facts, self._user = spec, journal, build, facts, user
        self._project, self._permission = spec.config.project, spec.config.engineer_permission
        self.engineer = Engineer(spec.seats.get("engineer", []))
        self._client = AgentClient(journal)
        self._task = "\n".join([self._project.objective, *self._project.requirements])
        self._snapshot = lru_cache(2)(lambda commit: Snapshot(spec.workspace, commit, self._task))

    def ask_for(self, shape: type[M], role: Role, step: str, template: str, **values: Any) -> M:
        return self.ask(shape, role, step, template, lambda answer: parse_reply(answer.text, shape), values)

    def ask(
        self,
        shape: type[BaseModel],
        role: Role,
        step: str,
        template: str,
        accept: Callable[[Answer], T],
        values: dict[str, Any],
    ) -> T:
        self._build.ensure_workspace()
        seat = self.seat_for(role)
        question = Question(
            step,
            seat,
            self.engineer.templates if role == "engineer" else self.spec.seats[seat],
            partial(self._prompt, shape, template, values, step if role == "engineer" else ""),
            may_pass_caps=role == "synthesizer",
            parallel_calls=self.engineer.parallel_calls,
            settings_in_old_prompt=partial(settings_in_old_prompt, role),
        )
        try:
            return self._client.ask(question, accept)
        finally:
            for attempt in self._journal.attempts(step):
                self._build.warn(*attempt.result.get("warnings", ()))

    def seat_for(self, role: Role) -> str:
        if not (seat := self.spec.config.seat_for(role)):
            raise RoundtableError(f"the run needs a seat for the {role}: add one under `agents`, and resume")
        return seat

    def _prompt(
        self, shape: type[BaseModel], template: str, values: dict[str, Any], work: str, turn: Turn
    ) -> Prompt:
        """`work` is the step's name if it is the engineer's, whose steps all share one CLI session."""
        spec, build, writable = self.spec, self._build, self._permission.paths
        setup = spec.test_setup.model_copy(update={"tooling": build.tests.tooling})
        parts = PROMPTS.parts(
            template,
            project=self._project,
            documents=spec.context_files,
            instructions=self._snapshot(build.prepared).instructions,
            view=partial(self.view, values),
            facts=self._facts,
            user=self._user,
            takes_over_from=self.engineer.takes_over_from,
            baseline=build.tests.baseline,
            how_to_test=how_to_test(setup.tooling, spec.redact),
            writable=writable,
            has_test_writer="test_writer" in spec.seats,
            mode=turn.mode,
            room=turn.context_chars,
            asks_about_test_changes=self._asks_about_test_changes(shape),
            **values,
        )
        schema = strict_schema(shape)
        if not self._asks_about_test_changes(shape):  # a model fills every field that its schema has
            schema["properties"].pop("test_changes", None)
            schema["required"] = list(schema["properties"])
        if turn.provider.is_embedded:
            excerpted = self.view(values, turn.context_chars).excerpted
            schema = tightened(schema, len(self._project.requirements), writable, excerpted)
        checkout = spec.workspace.source.folder if self._project.read_in_place else None
        place = Place(workspace=spec.workspace, commit=build.latest, live_checkout=checkout, work=work)
        session = session_file(spec.workspace, self.engineer.session, turn) if work else None
        return Prompt(parts, schema, setup.given_to(place, turn), session, settings=settings_for(spec, turn))

    def _asks_about_test_changes(self, shape: type[BaseModel]) -> bool:
        if shape is Plan:  # only a failing test needs to be named in advance
            baseline = self._build.tests.baseline
            return bool(baseline and (baseline.exit_status != 0 or baseline.named("failed")))
        return bool(self._facts.tests and self._facts.tests.changed)

    def view(self, values: dict[str, Any], max_chars: int) -> View:
        """Return the files that a seat without tools is shown, chosen by the task, the plan and the tests."""
        plan, tests, baseline = values.get("plan"), values.get("tests"), self._build.tests.baseline
        clues = [self._task, *([plan.summary, *plan.steps] if plan else [])]
        if tests:
            clues.append(tests.output)
        elif baseline and baseline.failure_output:
            clues.append(baseline.failure_output)
        return self._snapshot(self._build.latest).view(
            "\n".join(clues), max_chars, first=self._permission.paths
        )
