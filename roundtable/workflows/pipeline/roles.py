"""Putting a question to one of the pipeline's roles: its seat, its prompt, and the form of its reply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.grammar import tightened
from roundtable.agents.opening import Opening, opening
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.config.schema import Role
from roundtable.core.errors import RoundtableError
from roundtable.executors.agent_env import how_to_test
from roundtable.journal.journal import Journal
from roundtable.providers.caching import share_a_cache, uses_cache
from roundtable.providers.cli.sessions import session_file
from roundtable.providers.turn import Place, Turn
from roundtable.workflows.pipeline.build_steps import BuildSteps
from roundtable.workflows.pipeline.facts import Facts
from roundtable.workflows.pipeline.prompt_settings import settings_for, settings_in_old_prompt
from roundtable.workflows.pipeline.prompts import PROMPTS
from roundtable.workflows.pipeline.replies import Plan
from roundtable.workflows.pipeline.shown_files import ShownFiles
from roundtable.workflows.pipeline.spec import ENGINEERS_SESSION, PipelineSpec
from roundtable.workflows.pipeline.user_input import UserInput
from roundtable.workspace.view import View

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_SHOWN_NO_FILES: tuple[Role, ...] = ("interpreter", "experiment_critic", "synthesizer")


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
        self._files = ShownFiles(spec, build, facts, user)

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
            partial(self._prompt, role, shape, template, values, step if role == "engineer" else ""),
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
        self, role: Role, shape: type[BaseModel], template: str, values: dict[str, Any], work: str, turn: Turn
    ) -> Prompt:
        """`work` is the step's name if it is the engineer's, whose steps all share one CLI session."""
        spec, build, writable = self.spec, self._build, self._permission.paths
        setup = spec.test_setup.model_copy(update={"tooling": build.tests.tooling})
        has_files = turn.mode == "answer" and role not in _SHOWN_NO_FILES
        view = self.view(role, values, turn) if has_files else None
        start = self.opening(role, turn, view)
        parts = PROMPTS.parts(
            template,
            project=self._project,
            shows_old_files=view and view.commit != build.latest,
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
            excerpted = view.excerpted if view else []
            schema = tightened(schema, len(self._project.requirements), writable, excerpted)
        checkout = spec.workspace.source.folder if self._project.read_in_place else None
        place = Place(workspace=spec.workspace, commit=build.latest, live_checkout=checkout, work=work)
        session = session_file(spec.workspace, self.engineer.session, turn) if work else None
        return Prompt(
            start.parts + parts,
            schema,
            setup.given_to(place, turn),
            session,
            settings=settings_for(spec, turn),
            cache_points=start.cache_points,
        )

    def view(self, role: Role, values: dict[str, Any], turn: Turn) -> View:
        """Return the files that a seat without tools is shown."""
        return self._files.view(role, values, turn, self._readers(role, turn))

    def opening(self, role: Role, turn: Turn, view: View | None) -> Opening:
        """Return the start of a prompt, which all roles have in common as far as their files are the same."""
        documents = [] if self._lacks_documents(role) else self.spec.context_files
        return opening(self._files.instructions, documents, view, is_cached=bool(self._readers(role, turn)))

    def _lacks_documents(self, role: Role) -> bool:
        """Return whether the role is not shown the user's `context_files`, as a project's engineer is not."""
        return role == "engineer" and bool(self.spec.context_files) and not self._facts.task

    def _readers(self, role: Role, turn: Turn) -> set[Role]:
        """Return the roles that send the start of this prompt to the turn's model, if there are several."""
        if not uses_cache(turn) or self._lacks_documents(role):
            return set()
        roles: list[Role] = ["proposer", "critic"]
        if self.spec.config.writes_code:
            roles += ["test_writer", "engineer", "validator"]
        seats = self.spec.seats | {"engineer": self.engineer.templates}
        alike = (each for each in roles if seats.get(each) and not self._lacks_documents(each))
        readers = {each for each in alike if share_a_cache(turn, seats[each][0])}
        return readers if len(readers) > 1 else set()

    def _asks_about_test_changes(self, shape: type[BaseModel]) -> bool:
        if shape is Plan:  # only a failing test needs to be named in advance
            baseline = self._build.tests.baseline
            return bool(baseline and (baseline.exit_status != 0 or baseline.named("failed")))
        return bool(self._facts.tests and self._facts.tests.changed)
