"""The page that opens for each kind of record."""

import json
from collections.abc import Callable, Iterator

from roundtable.core.errors import ConfigError, Refused
from roundtable.core.text import clip, duration, plural
from roundtable.store.rows import timestamp
from roundtable.tui import run_pages, subjects
from roundtable.tui.content import Document, Kind, Span, Subject, clock, diff_text, heading, labelled, status
from roundtable.tui.data_source import DataSource
from roundtable.tui.findings import finding_blocks
from roundtable.views.approvals import named_approval
from roundtable.views.claims import ClaimView, named_claim, resources_claimed_for
from roundtable.views.debates import find_debate_view, messages, waiting_interjections
from roundtable.views.events import named_event
from roundtable.views.proposals import ProposalDetails, ProposalView, latest_proposal_of, proposal_details
from roundtable.views.steps import open_calls, recent_calls, reply_text
from roundtable.views.tasks import dependencies, named_task
from roundtable.workflows.debate.records import Message

CALLS_SHOWN, REPLY_CHARS = 20, 2000


def page_loader(subject: Subject) -> Callable[[DataSource], Document]:
    if subject.kind == "debate":
        return _DebatePage(subject.id)
    return lambda source: _PAGES[subject.kind](source, subject.id)


class _DebatePage:
    """Loads a debate's page. It keeps the messages that it has read, so that each is read once."""

    def __init__(self, run_id: str) -> None:
        self._run_id, self._messages_read, self._transcript = run_id, 0, list[Span]()

    def __call__(self, source: DataSource) -> Document:
        if not (debate := find_debate_view(source.store, self._run_id)):
            raise Refused(f"there is no debate {self._run_id}", code="not_found")
        for message in messages(source.store, self._run_id, self._messages_read):
            self._messages_read += 1
            self._transcript += _message(message)
        run, blocks = debate.run, list(self._transcript)
        for call in open_calls(source.store, run.id) if run.status == "running" else ():
            so_far = source.live.partial_reply(call.seat or "", run.id)
            blocks += [Span(f"\n{call.title} …", "busy"), Span(so_far)]
        for text in waiting_interjections(source.store, run.id):
            blocks += [Span("\nYour interjection, for the next speaker", "warn"), Span(text)]
        blocks.append(
            Span(f"\n#{run.id} · {subjects.debate_state(debate).text} · {run.spend.in_words}", "dim")
        )
        blocks += [Span(problem, "bad") for problem in run.problems]
        blocks += [Span(run.pruned_note, "dim")] if run.pruned_note else []
        return Document(subjects.debate_subject(debate), blocks)


def _message(message: Message) -> Iterator[Span]:
    is_a_warning = message.kind in ("skipped", "notice", "interjection")
    yield Span(f"\n{message.heading}", "warn") if is_a_warning else heading(message.heading)
    yield from (Span(f"  {tool.name} {tool.input}", "dim") for tool in message.tools)
    yield Span(message.text.strip())
    yield from (Span(note, "dim") for note in message.notes)


def _task(source: DataSource, task_id: str) -> Document:
    task = named_task(source.store, task_id)
    needs = ", ".join(f"{each.title} ({each.status})" for each in dependencies(source.store, task_id))
    blocks = [
        Span(task.title, "strong"),
        *labelled(task=task_id, status=status(task.status).text, owner=task.owner, run=task.run_id),
        *labelled(needs=needs, claims=", ".join(resources_claimed_for(source.store, task_id))),
        Span(f"\n{task.body_md.strip()}"),
    ]
    if task.problem:
        blocks += [heading("Why it is set aside"), Span(task.problem, "bad")]
    if details := latest_proposal_of(source.store, task_id):
        blocks += [heading(f"Its proposal, {details.proposal.id}"), *_review(source, details)]
    return Document(subjects.task_subject(task), blocks)


def _proposal(source: DataSource, proposal_id: str) -> Document:
    details = proposal_details(source.store, proposal_id)
    proposal = details.proposal
    about = (
        f"{proposal.id} by {proposal.author} · revision {proposal.revision} · {status(proposal.status).text}"
    )
    blocks = [Span(proposal.title, "strong"), Span(about, "dim"), Span(details.summary_md.strip())]
    blocks += [Span(details.rejection, "bad")] if details.rejection else []
    return Document(subjects.proposal_subject(proposal), blocks + _review(source, details))


def _review(source: DataSource, details: ProposalDetails) -> list[Span]:
    """Return a proposal's gates, its votes and its diff."""
    votes = [
        Span(f"{vote.reviewer}: {status(vote.verdict).text}. {vote.reason_md}", status(vote.verdict).tone)
        for vote in details.votes
    ]
    votes += [
        Span(
            f"{each.reviewer or 'the scan'}: security {each.verdict}. {each.reason_md}",
            status(each.verdict).tone,
        )
        for each in details.security_reviews
    ]
    is_rejected = details.proposal.status == "rejected"
    return [
        *([] if is_rejected else [heading("Gates"), *_gates(source, details.proposal)]),
        heading("Votes"),
        *(votes or [Span("None yet.", "dim")]),
        *_findings(details),
        heading(f"Diff, of {plural(len(details.paths), 'file')}"),
        diff_text(details.patch),
    ]


def _findings(details: ProposalDetails) -> Iterator[Span]:
    for each in details.findings:
        yield heading(f"Findings on revision {each.revision}")
        yield from finding_blocks(each.findings)


def _gates(source: DataSource, proposal: ProposalView) -> list[Span]:
    try:
        gates = source.live.gates(source.store, proposal)
    except ConfigError as error:  # the votes and the diff are still worth reading
        return [Span(f"✗ policy: {error}", "bad")]

    def label(gate: str) -> str:
        has_counts = gate == "tests" and gates.test_counts is not None
        return f"tests ({gates.test_counts})" if has_counts else gate.replace("_", " ")

    ticks = (f"✓ {label(gate)}".replace(" ", "\N{NO-BREAK SPACE}") for gate in gates.passed)
    blocks = [Span("  ".join(ticks), "good")]
    for gate, problems in gates.failed.items():
        blocks += [Span(f"✗ {label(gate)}: {problem}", "bad") for problem in problems]
    if gates.not_needed:
        blocks.append(Span(f"· {', '.join(map(label, gates.not_needed))}: not needed", "dim"))
    if gates.unchecked:
        when = "checked at the landing" if proposal.is_open else "not run"
        blocks.append(Span(f"· {', '.join(gates.unchecked)}: {when}", "dim"))
    return blocks


def _approval(source: DataSource, approval_id: str) -> Document:
    approval = named_approval(source.store, approval_id)
    blocks = [
        Span(approval.subject, "strong"),
        *labelled(
            approval=approval_id, status=approval.status, asker=approval.requested_by, answer=approval.note
        ),
        Span(f"\n{approval.reason_md.strip()}"),
    ]
    if approval.proposal_id:
        details = proposal_details(source.store, approval.proposal_id)
        blocks += _review(source, details) if details.proposal.revision == approval.revision else []
    return Document(subjects.approval_subject(approval), blocks)


def _claim(source: DataSource, claim_id: str) -> Document:
    claim = named_claim(source.store, claim_id)
    blocks = [
        Span(claim.resource.id, "strong"),
        *labelled(claim=claim_id, holder=claim.agent_id, type=claim.claim_type, task=claim.task_id),
        *labelled(status=claim.status, rationale=claim.rationale, reason=claim.reason),
        *labelled(granted=timestamp(claim.created_at), expires=timestamp(claim.expires_at)),
    ]
    return Document(subjects.claim_subject(ClaimView.of(claim)), blocks)


def _seat(source: DataSource, seat: str) -> Document:
    """Return a seat's latest calls, and what it is saying now."""
    blocks = []
    for call in recent_calls(source.store, seat, CALLS_SHOWN):
        blocks.append(heading(f"{clock(call.began_at)}  {call.title}"))
        if call.ended_at is None:
            so_far = source.live.partial_reply(seat, call.run_id)
            blocks += [Span(f"{call.provider} is answering …", "busy"), Span(so_far)]
            continue
        took, tokens = duration(call.ended_at - call.began_at), plural(call.usage.tokens, "token")
        blocks.append(Span(f"{call.provider} · {call.status} · {took} · {tokens}", "dim"))
        if call.failure is not None:
            blocks.append(Span(call.failure, "bad"))
        if call.reply_id:
            blocks.append(Span(clip(reply_text(source.store, call).strip(), REPLY_CHARS)))
    return Document(Subject("seat", seat, seat), blocks or [Span("It has made no call lately.", "dim")])


def _actor(source: DataSource, name: str) -> Document:
    subject, owner = Subject("actor", name, name), source.live.owner
    actor = next((each for each in source.live.actors() or () if each.name == name), None)
    if not actor:
        return Document(
            subject, [Span(str(owner) if owner and name == "supervisor" else "It is not running.")]
        )
    blocks = labelled(pid=actor.pid, state=actor.state, restarts=str(actor.restarts))
    if crash := actor.last_crash:
        blocks += [heading("Its last crash"), Span(f"It {crash.reason}", "bad"), Span(crash.traceback)]
    return Document(subject, blocks)


def _event(source: DataSource, event_id: str) -> Document:
    event = named_event(source.store, int(event_id))
    blocks = labelled(event=event_id, at=timestamp(event.at), run=event.run_id)
    blocks.append(Span(f"\n{json.dumps(event.data, indent=2, ensure_ascii=False)}"))
    return Document(Subject("event", event_id, event.type), blocks)


_PAGES: dict[Kind, Callable[[DataSource, str], Document]] = {
    "run": run_pages.run_page,
    "plan": run_pages.plan_page,
    "diff": run_pages.diff_page,
    "task": _task,
    "proposal": _proposal,
    "approval": _approval,
    "claim": _claim,
    "seat": _seat,
    "actor": _actor,
    "event": _event,
}
