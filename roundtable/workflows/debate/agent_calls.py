"""The model calls of a debate: a speaker's turn, a ballot and the observer's summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from roundtable.agents.client import AgentClient
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.retry import PromptTooLong
from roundtable.core.errors import Halted, SeatFailed
from roundtable.journal.journal import Journal
from roundtable.providers.stream import ToolPreview
from roundtable.providers.turn import Turn
from roundtable.workflows.debate.cache_points import cache_points
from roundtable.workflows.debate.prompt_builder import PromptBuilder, PromptSpec
from roundtable.workflows.debate.records import INTERJECTION, Message, MessageKind
from roundtable.workflows.debate.snapshot import RepoSnapshot
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.voting import ballot_schema, read_ballot

# How much of the history to send at each try, for a model whose window is smaller than we thought.
HISTORY_SHARES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)

SchemaFor = Callable[[Turn], dict[str, Any]]


class NoAnswer(Exception):
    """A seat failed, after its retries and its fallback. The message says how."""


@dataclass(frozen=True)
class Reply:
    """What a seat said, the tools that it used, and notes on how the call went."""

    text: str
    tools: list[ToolPreview]
    notes: list[str]

    def as_message(self, key: str, kind: MessageKind, round: int, agent: str | None) -> Message:
        return Message(key=key, kind=kind, round=round, agent=agent, **vars(self))


class DebateCalls:
    """Asks a debate's seats, with as much of the history as fits each model's window."""

    def __init__(self, spec: DebateSpec, journal: Journal, snapshot: RepoSnapshot) -> None:
        self._spec, self._snapshot = spec, snapshot
        self._client = AgentClient(journal)
        self._prompts = PromptBuilder(spec.params, spec.personas)

    def speak(self, step: str, prompt_spec: PromptSpec, parallel_calls: int = 1) -> Reply:
        assert prompt_spec.agent
        return self._ask(
            step, prompt_spec.agent, self._spec.seats[prompt_spec.agent], prompt_spec, parallel_calls
        )

    def vote(self, step: str, prompt_spec: PromptSpec, answers: int, parallel_calls: int) -> Reply:
        """Ask an agent to rank the final answers, of which there are `answers`, and check its ballot."""
        assert prompt_spec.agent

        def schema(template: Turn) -> dict[str, Any]:
            return ballot_schema(answers, tight=template.provider.is_embedded)

        templates = [_without_tools(template) for template in self._spec.seats[prompt_spec.agent]]
        return self._ask(
            step,
            prompt_spec.agent,
            templates,
            prompt_spec,
            parallel_calls,
            schema,
            lambda text: read_ballot(text, answers),
        )

    def observe(self, step: str, prompt_spec: PromptSpec, speakers: Sequence[str]) -> Reply:
        """Ask the observer for the summary.

        The built-in observer has no provider of its own, so it tries those of `speakers` in order.
        """
        if prompt_spec.agent:
            return self.speak(step, prompt_spec)
        borrowed = [
            _without_tools(template, named_agent=None)
            for seat in speakers
            for template in self._spec.seats[seat]
        ]
        return self._ask(step, speakers[0], borrowed, prompt_spec)

    def _ask(
        self,
        step: str,
        seat: str,
        templates: Sequence[Turn],
        prompt_spec: PromptSpec,
        parallel_calls: int = 1,
        schema: SchemaFor | None = None,
        check: Callable[[str], object] = str,
    ) -> Reply:
        """Ask a seat, with less history each time that the prompt is too long. Raises `NoAnswer`."""

        def accept(answer: Answer) -> Reply:
            check(answer.text)
            return Reply(answer.text, answer.outcome.tools, answer.outcome.warnings)

        keys = (message.key for message in prompt_spec.messages if message.key.startswith(INTERJECTION))
        interjections = [int(key.removeprefix(INTERJECTION)) for key in keys]
        shares = list(HISTORY_SHARES)
        while True:
            build_prompt = partial(self._prompt, seat, prompt_spec, schema, shares.pop(0), templates[0])
            is_summary = prompt_spec.role == "observer"
            question = Question(
                step,
                seat,
                templates,
                build_prompt,
                may_pass_caps=is_summary,
                keeps_cut_reply=True,
                # A reply in a parallel round would stay unstored while an earlier speaker's is awaited.
                defers_storing=parallel_calls == 1,
                parallel_calls=parallel_calls,
                reader=prompt_spec.agent or "the observer",
                quoted_messages=interjections,
            )
            try:
                return self._client.ask(question, accept)
            except SeatFailed as failure:
                if not (isinstance(failure, PromptTooLong) and shares):
                    raise NoAnswer(failure.reasons) from None
            except Halted as halt:
                if halt.cap == "usage_limit" and templates[0].agent.on_usage_limit != "halt":
                    raise NoAnswer(str(halt)) from None
                raise

    def _prompt(
        self,
        seat: str,
        prompt_spec: PromptSpec,
        schema: SchemaFor | None,
        share: float,
        first: Turn,
        template: Turn,
    ) -> Prompt:
        place = self._snapshot.place(seat) if template.mode == "read" else None
        files = None
        if not place and template.agent.context_chars and seat in self._spec.workspaces:
            topic = "\n".join(message.text for message in prompt_spec.messages if message.kind == "topic")
            files = self._snapshot.files(topic, template.agent.context_chars)
        built = self._prompts.prompt(prompt_spec, template, files, share)
        notes = [note for note in (_fallback_note(template, first), built.notice) if note]
        points = cache_points(self._spec, prompt_spec, template, built.message_ends)
        reply_schema = schema(template) if schema else None
        return Prompt(built.parts, reply_schema, place, notes=notes, cache_points=points)


def _without_tools(template: Turn, **changes: Any) -> Turn:
    agent = template.agent.model_copy(update={"context_chars": None})
    return template.model_copy(update={"mode": "answer", "mcp": None, "agent": agent, **changes})


def _fallback_note(turn: Turn, first: Turn) -> str | None:
    """Return a note that a fallback answered, or None if `turn` is for the first provider and model."""
    names = [turn.provider_name, first.provider_name]
    if names[0] == names[1]:
        names = [f"{each.provider_name} ({each.model or 'default model'})" for each in (turn, first)]
    return " answered in place of ".join(names) if names[0] != names[1] else None
