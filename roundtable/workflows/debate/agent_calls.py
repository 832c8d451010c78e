"""Putting a debate's question to a seat, within its model's window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from roundtable.agents.answers import Answer, Question, ask
from roundtable.core.errors import Halted, SeatFailed
from roundtable.journal.journal import Journal
from roundtable.providers.failures import overflowed
from roundtable.providers.stream import ToolPreview
from roundtable.providers.turn import Turn
from roundtable.workflows.debate.prompt_builder import PromptBuilder, PromptSpec
from roundtable.workflows.debate.records import Message, MessageKind
from roundtable.workflows.debate.snapshot import RepoSnapshot
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.voting import ballot_schema, read_ballot

SQUEEZES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # of a history, for a model whose window is less than we thought


class NoAnswer(Exception):
    """The seat failed, after its retries and its fallback. The message says how."""


@dataclass(frozen=True)
class Reply:
    text: str
    tools: list[ToolPreview]
    notes: list[str]

    def remark(self, key: str, kind: MessageKind, round: int, agent: str | None) -> Message:
        return Message(key=key, kind=kind, round=round, agent=agent, **vars(self))


class DebateCalls:
    def __init__(self, spec: DebateSpec, journal: Journal, reading: RepoSnapshot) -> None:
        self._spec, self._journal, self._reading = spec, journal, reading
        self._prompts = PromptBuilder(spec.agenda, spec.personas)

    def speak(self, step: str, brief: PromptSpec) -> Reply:
        assert brief.agent
        return self._ask(step, brief.agent, self._spec.seats[brief.agent], brief)

    def vote(self, step: str, brief: PromptSpec, answers: int) -> Reply:
        assert brief.agent
        blanks = [
            _without_tools(blank, reply_schema=ballot_schema(answers, tight=blank.provider.is_embedded))
            for blank in self._spec.seats[brief.agent]
        ]
        return self._ask(step, brief.agent, blanks, brief, lambda text: read_ballot(text, answers))

    def observe(self, step: str, brief: PromptSpec, heard: Sequence[str]) -> Reply:
        """The built-in observer borrows the provider of the first agent that was heard, then of the next."""
        if brief.agent:
            return self.speak(step, brief)
        borrowed = [
            _without_tools(blank, named_agent=None) for seat in heard for blank in self._spec.seats[seat]
        ]
        return self._ask(step, heard[0], borrowed, brief)

    def _ask(
        self,
        step: str,
        seat: str,
        blanks: Sequence[Turn],
        brief: PromptSpec,
        check: Callable[[str], object] = str,
    ) -> Reply:
        def accept(answer: Answer) -> Answer:
            check(answer.text)
            return answer

        for squeeze in SQUEEZES:
            fitted = [self._fill(blank, seat, brief, squeeze) for blank in blanks]
            turns = [turn for turn, _ in fitted]
            notes = [list(filter(None, [_stand_in(turn, turns[0]), notice])) for turn, notice in fitted]
            closing = brief.role == "observer"
            question = Question(step, seat, turns, closing=closing, is_remark=True, notes=notes)
            try:
                answer = ask(self._journal, question, accept)
            except SeatFailed as failure:
                if overflowed(failure.reasons) and squeeze != SQUEEZES[-1]:
                    continue
                raise NoAnswer(failure.reasons) from None
            except Halted as halt:
                if halt.cap == "usage_limit" and blanks[0].agent.on_usage_limit != "halt":
                    raise NoAnswer(str(halt)) from None
                raise
            break
        return Reply(answer.text, answer.outcome.tools, answer.outcome.warnings)

    def _fill(self, blank: Turn, seat: str, brief: PromptSpec, squeeze: float) -> tuple[Turn, str | None]:
        """The turn, and a notice if its history is compacted."""
        place = self._reading.place(seat) if blank.mode == "read" else None
        files = None
        if not place and blank.agent.context_chars and seat in self._spec.workspaces:
            topic = "\n".join(remark.text for remark in brief.remarks if remark.kind == "topic")
            files = self._reading.files(topic, blank.agent.context_chars)
        prompt, history = self._prompts.prompt(brief, blank, files, squeeze)
        turn = blank.model_copy(update={"prompt": self._journal.redact.everywhere(prompt), "place": place})
        return turn, history.notice


def _without_tools(blank: Turn, **changes: Any) -> Turn:
    agent = blank.agent.model_copy(update={"context_chars": None})
    return blank.model_copy(update={"mode": "answer", "mcp": None, "agent": agent, **changes})


def _stand_in(turn: Turn, first: Turn) -> str | None:
    names = [turn.provider_name, first.provider_name]
    if names[0] == names[1]:
        names = [f"{each.provider_name} ({each.model or 'default model'})" for each in (turn, first)]
    return " answered in place of ".join(names) if names[0] != names[1] else None
