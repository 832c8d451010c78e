"""The page of a debate."""

from collections.abc import Mapping

from roundtable.core.text import listing, plural
from roundtable.journal.records import Run
from roundtable.reports.html.model import Entry, Excerpt, ReportModel, step_activity
from roundtable.views.debates import DebateTranscript, DebateView, debate_transcript, debate_view
from roundtable.views.steps import Step, run_progress
from roundtable.views.store import Store
from roundtable.workflows.debate.records import Message


def build(store: Store, run: Run, env: Mapping[str, str]) -> ReportModel:
    progress, debate = run_progress(store, run), debate_view(store, run)
    said = debate_transcript(store, debate)
    answered = {call.name: call for call in progress.calls if call.status == "done"}
    entries = [
        message_entry(number, each, answered.get(each.key)) for number, each in enumerate(said.messages, 1)
    ]
    entry_of = {name: entries[position] for name, position in said.position_by_step().items()}
    return ReportModel(
        template="debate.html",
        template_values={"debate": debate, "said": said},
        progress=progress,
        title=debate.params.title,
        outcome=run.status,
        reason=debate_outcome(debate, said),
        transcript=entries,
        activities=[step_activity(progress, call, entry_of.get(call.name)) for call in progress.calls],
    )


def message_entry(number: int, message: Message, call: Step | None = None) -> Entry:
    speaker, heading = {
        "topic": ("", message.heading),
        "turn": (message.agent, f"round {message.round}"),
        "skipped": (message.agent, f"round {message.round}: skipped"),
        "interjection": ("", message.heading),
        "notice": ("", message.heading),
        "ballot": (message.agent, f"votes {' > '.join(message.ranking)}"),
        "summary": (message.agent or "observer", "summary"),
    }[message.kind]
    body = Excerpt.of(message.text)
    return Entry(f"remark-{number}", speaker or "", heading, body, call, message.tools, message.notes)


def debate_outcome(debate: DebateView, said: DebateTranscript) -> str:
    rounds = plural(len({turn.round for turn in said.turns}), "round")
    extent = f"{plural(len(said.turns), 'turn')} in {rounds}, among {listing(debate.params.agents)}."
    if not said.vote:
        return extent
    result = (
        f"ranks {said.vote.winner} first" if said.vote.winner else f"is a tie between {listing(said.leaders)}"
    )
    return f"{extent} The vote {result}."
