"""A debate's story."""

from collections.abc import Mapping

from roundtable.core.text import listing, plural
from roundtable.journal.records import Attempt, Run, title
from roundtable.reports.html.model import Entry, Excerpt, ReportModel, RunUsage
from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder
from roundtable.workflows.debate.records import Debate, Message, find_debate, transcript
from roundtable.workflows.debate.transcript import SKIPPED, Transcript


def story(folder: ProjectFolder, run: Run, env: Mapping[str, str]) -> ReportModel:
    with Reader(folder.database).snapshot() as db:
        ledger, debate = RunUsage.read(db, folder, run), find_debate(db, run.id)
        assert debate, "it is stored with its run"
        minutes = Transcript(debate.agenda, transcript(db, run.id))
    answers = {call.name: call for call in ledger.calls if call.status == "done"}
    entries = {
        each.key: _entry(at, each, answers.get(each.key)) for at, each in enumerate(minutes.remarks, 1)
    }
    activities = [
        ledger.activity(call, entry.heading, entry.anchor)
        if (entry := entries.get(call.name) or entries.get(call.name + SKIPPED))
        else ledger.activity(call, title(call.name))
        for call in ledger.calls
    ]
    summaries = minutes.of_this_part("summary")
    return ReportModel(
        ledger,
        title=debate.agenda.title,
        outcome=run.status,
        verdict=_verdict(debate, minutes),
        problems=debate.conclusion.problems,
        transcript=list(entries.values()),
        activities=activities,
        particulars={
            "debate": debate,
            "tally": minutes.tally,
            "summary": summaries[-1] if summaries else None,
        },
    )


def _entry(number: int, remark: Message, call: Attempt | None) -> Entry:
    speaker, heading = {
        "topic": ("", remark.heading),
        "turn": (remark.agent, f"round {remark.round}"),
        "skipped": (remark.agent, f"round {remark.round}: skipped"),
        "interjection": ("", remark.heading),
        "notice": ("", remark.heading),
        "ballot": (remark.agent, f"votes {' > '.join(remark.ranking)}"),
        "summary": (remark.agent or "observer", "summary"),
    }[remark.kind]
    said = Excerpt.of(remark.text)
    return Entry(f"remark-{number}", speaker or "", heading, said, call, remark.tools, remark.notes)


def _verdict(debate: Debate, minutes: Transcript) -> str:
    turns = minutes.of("turn")
    rounds = plural(len({turn.round for turn in turns}), "round")
    held = f"{plural(len(turns), 'turn')} in {rounds}, among {listing(debate.agenda.agents)}."
    if not minutes.tally:
        return held
    leaders = minutes.tally.leaders
    result = f"is a tie between {listing(leaders)}" if len(leaders) > 1 else f"ranks {leaders[0]} first"
    return f"{held} The vote {result}."
