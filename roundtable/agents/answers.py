"""Get one usable answer for a step: from the journal if it is there, else from a seat."""

import difflib
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from roundtable.agents.retry import RetryDecision, next_retry
from roundtable.agents.seat import Job
from roundtable.core.errors import Halted, InputChanged, InvalidReply, SeatFailed
from roundtable.core.templates import Templates
from roundtable.core.text import clip, one_line
from roundtable.journal.budget import allowance, rate_limited_providers
from roundtable.journal.commands import Grant, RejectReply
from roundtable.journal.journal import Journal, fingerprint
from roundtable.journal.records import Attempt
from roundtable.providers.stream import Outcome, reservation
from roundtable.providers.turn import Turn
from roundtable.store.rpc import SLOT_TIMEOUT_S, TAKE_TURN, seat_name

_PROMPTS = Templates(Path(__file__).with_name("prompts"))

T = TypeVar("T")
LOOK_AGAIN_S = 1.0


@dataclass(frozen=True)
class Question:
    step: str
    seat: str
    turns: Sequence[Turn]  # for the seat's provider, then for its fallback
    closing: bool = False  # its first attempt may pass the caps
    is_remark: bool = False  # prose that becomes history, and stands even if it is cut short
    outlives_its_prompt: bool = False  # the answer stands at a replay, whatever would be asked by then
    notes: Sequence[list[str]] = ()  # for each of the turns: what its outcome is to say about it


@dataclass(frozen=True)
class Answer:
    text: str
    turn: Turn
    outcome: Outcome


def ask(journal: Journal, question: Question, accept: Callable[[Answer], T]) -> T:
    """`accept` reads an answer or raises `InvalidReply`. It runs again at each replay."""
    while True:
        journal.check()
        history = journal.attempts(question.step)
        last = history[-1] if history else None
        if last and last.status == "done":
            try:
                return accept(_answer_of(journal, question, last))
            except InvalidReply as problem:
                journal.write(RejectReply(key=journal.key(last.name, last.attempt), problem=str(problem)))
                continue
        # Asking for the open attempt again attaches to it, or shows that its seat has died.
        is_open = bool(last and last.status == "open")
        with journal.reader.snapshot() as db:
            resets = {} if is_open else rate_limited_providers(db, journal.run_id, time.time())
        turn, move = _choose(question, history, resets)
        if not is_open:
            _wait_until(journal, turn, move.not_before)
        if last and last.status == "lost":
            turn = _after_a_crash(turn)
        _take_turn(journal, question, len(history) + (not is_open), turn, move)


def _after_a_crash(turn: Turn) -> Turn:
    """Edits that no session remembers may be half made, so the seat starts again from its commit."""
    if not turn.place or (turn.session_file and turn.session_file.exists()):
        return turn
    return turn.model_copy(update={"place": turn.place.model_copy(update={"keeps_edits": False})})


def _input_hash(turn: Turn) -> str:
    prompt = hashlib.sha256(turn.text.encode(errors="surrogatepass"))  # far quicker than as JSON
    return fingerprint(turn.provider_name, turn.model, prompt.hexdigest())


def _choose(
    question: Question, history: Sequence[Attempt], resets: Mapping[str, float]
) -> tuple[Turn, RetryDecision]:
    reasons, is_at_a_limit, waits = [], False, []
    # If the last resort would be waited for, so is whichever provider comes back first.
    is_patient = question.turns[-1].agent.on_usage_limit == "wait"
    for turn in question.turns:
        input_hash, reset_at = _input_hash(turn), resets.get(turn.provider_name, 0)
        attempts = [attempt for attempt in history if attempt.input_hash == input_hash]
        move = next_retry(attempts, question.turns[-1].agent if is_patient else turn.agent)
        if move and not reset_at:
            return turn, move
        if move and is_patient:
            waits.append((turn, replace(move, not_before=max(move.not_before, reset_at))))
        failure = None if move else attempts[-1].failure
        is_at_a_limit |= bool(move or (failure and failure.kind == "usage_limit"))
        reasons.append(f"{turn.provider_name} is at its usage limit" if move else _reason(attempts[-1]))
        if move and turn.agent.on_usage_limit != "fallback":
            break
    if waits:
        return min(waits, key=lambda wait: wait[1].not_before)
    if is_at_a_limit:
        raise Halted("usage_limit", "; then ".join(reasons))
    raise SeatFailed(question.seat, question.step, "; then ".join(reasons))


def _reason(attempt: Attempt) -> str:
    who, why = f"{attempt.provider}: ", attempt.failure.message if attempt.failure else attempt.outcome
    return who + why.removeprefix(who)


def _wait_until(journal: Journal, turn: Turn, moment: float) -> None:
    """Never for a call that the budget would refuse, and other seats go on spending it."""
    if moment <= time.time():
        return
    prompt, when = reservation(turn), time.strftime("%a %X", time.localtime(moment))

    def require_a_budget() -> None:
        run = journal.run()
        with journal.reader.snapshot() as db:
            allowance(db, run, turn.provider_name, time.time(), prompt)

    require_a_budget()
    journal.note(f"asking {turn.provider_name} again at {when}")
    while (pause_s := moment - time.time()) > 0:
        journal.check(min(pause_s, LOOK_AGAIN_S))
        require_a_budget()


def _take_turn(journal: Journal, question: Question, number: int, turn: Turn, move: RetryDecision) -> None:
    input_hash = _input_hash(turn)  # a repair is an attempt at the same input
    notes = question.notes[question.turns.index(turn)] if question.notes else []
    if move.repair and move.repair.failure:
        with journal.reader.snapshot() as db:
            reply = clip(move.repair.reply_text(db), min(turn.context_chars // 4, 8000))
        appendix = _PROMPTS.parts("repair.md", reply=reply, problem=move.repair.failure.message)
        turn = turn.model_copy(update={"prompt": [*turn.prompt, *appendix]})
    job = Job(
        key=journal.key(question.step, number),
        epoch=journal.epoch,
        seat=question.seat,
        input_hash=input_hash,
        is_repair=move.repair is not None,
        may_pass_caps=question.closing and number == 1,
        keeps_cut_reply=question.is_remark,
        notes=notes,
        secrets=journal.redact.secrets,
        turn=turn,
    )
    reply = journal.call(
        seat_name(question.seat), TAKE_TURN, job.model_dump(mode="json"), timeout=SLOT_TIMEOUT_S
    )
    if (grant := Grant.model_validate(reply)).halted_by:
        raise Halted(grant.halted_by, grant.why)


def _answer_of(journal: Journal, question: Question, attempt: Attempt) -> Answer:
    with journal.reader.snapshot() as db:
        asked = [turn for turn in question.turns if _input_hash(turn) == attempt.input_hash]
        if asked or question.is_remark or question.outlives_its_prompt:
            turn = (asked or question.turns)[0]
            return Answer(attempt.reply_text(db), turn, Outcome.model_validate(attempt.result))
        difference = _difference(attempt, attempt.prompt_text(db), question.turns)
    raise InputChanged(
        f"cannot resume: step {attempt.name} has finished, and its input has changed since. {difference}\n"
        "Undo the change and resume, or start a new run"
    )


def _difference(attempt: Attempt, old_prompt: str, turns: Sequence[Turn]) -> str:
    turn = next((turn for turn in turns if turn.provider_name == attempt.provider), None)
    if turn is None:
        return f"Its provider was `{attempt.provider}` and is now `{turns[0].provider_name}`."
    if turn.model != attempt.model:
        return f"Its model was `{attempt.model or 'the default'}` and is now `{turn.model or 'the default'}`."
    lines = list(difflib.unified_diff(old_prompt.splitlines(), turn.text.splitlines(), n=0, lineterm=""))[2:]
    changed = [f"  {line[0]} {one_line(line[1:], 200)}" for line in lines if not line.startswith("@@")]
    return "\n".join(["Its prompt differs:", *changed[:10]])
