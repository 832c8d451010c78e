"""Asking a seat a question, with retries, one repair of an invalid reply, and a fallback provider."""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from roundtable.agents import continuation, replay
from roundtable.agents.messages import with_messages
from roundtable.agents.outages import Probe, next_probe
from roundtable.agents.question import Answer, Question, Request
from roundtable.agents.retry import RetryDecision, choose_request, reply_to_repair, with_room_to_think
from roundtable.agents.seat import Job, JobResult
from roundtable.core.disk import FrequentRoomCheck
from roundtable.core.errors import Halted, InvalidReply, SeatFailed
from roundtable.core.templates import Templates
from roundtable.core.text import clip
from roundtable.journal.budget import allowance, rate_limited_providers
from roundtable.journal.journal import Journal, fingerprint
from roundtable.journal.pauses import OutageWait
from roundtable.journal.records import Attempt, attempts_at
from roundtable.journal.step_commands import RejectReply
from roundtable.providers.stream import Outcome, reservation
from roundtable.providers.turn import Turn
from roundtable.store.rpc import SLOT_TIMEOUT_S, TAKE_TURN, seat_name
from roundtable_supervisor.clock import awake_time, settled_time

T = TypeVar("T")

BUDGET_CHECK_INTERVAL_S = 1.0
MAX_QUOTED_REPLY_CHARS = 8000
_PROMPTS = Templates(Path(__file__).with_name("prompts"))


class AgentClient:
    """Makes a run's model calls.

    Every attempt goes through the journal, so a finished one is never repeated.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._disk = FrequentRoomCheck(journal.reader.path.parent)

    def ask(self, question: Question, accept: Callable[[Answer], T]) -> T:
        """Ask a seat, and return `accept(answer)`. A finished step's answer is read from the journal.

        `accept` raises `InvalidReply` to have the reply repaired. It runs again whenever the run is replayed.
        Raises `SeatFailed` when no provider gives a usable answer, and `Halted` at a cap. An unattended run
        first waits out an outage.
        """
        journal = self._journal
        requests = [self._request(question, template) for template in question.templates]
        with OutageWait(journal) as wait:
            while True:
                journal.check()
                attempts = journal.attempts(question.step)
                if attempts and attempts[-1].status == "done":
                    answer = self._stored_answer(question, requests, attempts[-1])
                elif unstored := self._attempt(question, requests, attempts, wait):
                    answer = unstored
                else:
                    continue
                wait.end_pause()
                try:
                    return accept(answer)
                except InvalidReply as problem:
                    last = journal.attempts(question.step)[-1]
                    journal.write(RejectReply(key=journal.key(last.name, last.attempt), problem=str(problem)))

    def _request(self, question: Question, template: Turn) -> Request:
        """Build the prompt for one provider, redact it, and return the request with a hash of its input."""
        prompt, redact = question.build_prompt(template), self._journal.redact.everywhere
        turn = template.model_copy(
            update={
                "prompt": redact(prompt.parts),
                "cache_points": list(prompt.cache_points),
                "reply_schema": None if template.mode == "agent" else prompt.reply_schema,
                "place": None if template.mode == "answer" else prompt.place,
                "session_file": prompt.session_file if template.mode == "agent" else None,
            }
        )
        digest = hashlib.sha256(turn.text.encode(errors="surrogatepass"))  # far quicker than as JSON
        input_hash = fingerprint(turn.provider_name, turn.model, digest.hexdigest())
        return Request(turn, input_hash, prompt.notes, redact(prompt.settings), prompt.place)

    def _stored_answer(self, question: Question, requests: Sequence[Request], attempt: Attempt) -> Answer:
        with self._journal.reader.snapshot() as db:
            request = replay.request_answered_by(db, attempt, question, requests, self._journal.used_results)
            outcome = continuation.outcome_of(attempts_at(db, self._journal.run_id, attempt.name))
            return Answer(attempt.reply_text(db), request.turn, outcome)

    def _attempt(
        self, question: Question, requests: Sequence[Request], attempts: Sequence[Attempt], wait: OutageWait
    ) -> Answer | None:
        """Have the seat make the next attempt, and return None when its result is in the journal.

        If the question defers storing, a good reply is returned instead.
        """
        journal, status = self._journal, attempts[-1].status if attempts else None
        # Asking for an open attempt again attaches to it, or shows that its seat has died.
        is_open = status == "open"
        request, decision = self._choose(question, requests, attempts, wait)
        if not is_open:
            self._wait_until(decision.not_before, request.turn)
        run = journal.run()
        if not is_open:
            if run.pauses:
                wait.while_the_machine_is_down()
            self._disk.require_room()  # pay for no reply that could not be stored
        turn = with_room_to_think(request, attempts)
        turn = turn if is_open else continuation.continued(turn, request.place, attempts, journal.redact)
        turn, delivery = with_messages(turn, question, attempts, journal)
        number = len(attempts) + (not is_open)
        is_first_try = all(each.status == "interrupted" for each in attempts[: number - 1])
        job = Job(
            key=journal.key(question.step, number),
            epoch=journal.epoch,
            seat=question.seat,
            input_hash=request.input_hash,  # a repair counts as an attempt at the same input
            settings=replay.hashes_of(request.settings),
            is_repair=decision.repair is not None,
            probes=wait.outage,
            max_wait_for_disk_s=journal.max_wait_for_disk_in(run),
            may_pass_caps=question.may_pass_caps and is_first_try,
            keeps_cut_reply=question.keeps_cut_reply,
            parallel_calls=question.parallel_calls,
            notes=request.notes,
            delivery=delivery,
            secrets=journal.redact.secrets,
            deferred=list(journal.deferred.values()),
            defers_storing=question.defers_storing,
            turn=self._with_repair_request(turn, decision),
        )
        reply = journal.call(
            seat_name(job.seat), TAKE_TURN, job.model_dump(mode="json"), timeout=SLOT_TIMEOUT_S
        )
        result = JobResult.model_validate(reply)
        journal.forget(result.committed)
        if result.halted_by:
            raise Halted(result.halted_by, result.why)
        if not (finish := result.finish):
            return None
        journal.deferred[finish.request_id] = finish
        return Answer(finish.body["reply"], request.turn, Outcome.model_validate(finish.body["result"]))

    def _choose(
        self, question: Question, requests: Sequence[Request], attempts: Sequence[Attempt], wait: OutageWait
    ) -> tuple[Request, RetryDecision]:
        """Return the request for the next attempt, and how to ask it. In an outage, pause before that."""
        journal, is_open = self._journal, bool(attempts) and attempts[-1].status == "open"
        with journal.reader.snapshot() as db:
            resets = {} if is_open else rate_limited_providers(db, journal.run_id, time.time())
        try:
            request, decision = choose_request(question, requests, attempts, resets)
        except SeatFailed:
            if not (probe := self._probe(question, requests, attempts)):
                raise
        else:
            # An outage of the seat's own provider may end long before its fallback's usage limit does.
            is_at_a_limit = request.turn.provider_name in resets
            if not (is_at_a_limit and (probe := self._probe(question, requests[:1], attempts))):
                wait.end_pause()
                return request, decision
        if not is_open:
            wait.until_next_try(probe.outage, probe.not_before)
        own_attempts = [each for each in attempts if each.input_hash == probe.request.input_hash]
        return probe.request, RetryDecision(repair=reply_to_repair(own_attempts))

    def _probe(
        self, question: Question, requests: Sequence[Request], attempts: Sequence[Attempt]
    ) -> Probe | None:
        run = self._journal.run()
        with self._journal.reader.snapshot() as db:
            return next_probe(db, run, requests, attempts) if question.is_worth_a_pause else None

    def _with_repair_request(self, turn: Turn, decision: RetryDecision) -> Turn:
        """Add the invalid reply and its problem to the prompt, if this attempt is a repair."""
        if not (decision.repair and decision.repair.failure):
            return turn
        with self._journal.reader.snapshot() as db:
            reply = clip(decision.repair.reply_text(db), min(turn.context_chars // 4, MAX_QUOTED_REPLY_CHARS))
        repair = _PROMPTS.parts("repair.md", reply=reply, problem=decision.repair.failure.message)
        # There is only one repair, so it gives up the cache points for the schema that they would keep out.
        cache_points = [] if turn.reply_schema else turn.cache_points
        return turn.model_copy(update={"prompt": [*turn.prompt, *repair], "cache_points": cache_points})

    def _wait_until(self, moment: float, turn: Turn) -> None:
        """Wait for the time of a retry.

        Raises `Halted` as soon as the budget would refuse the call anyway.
        """
        if moment <= time.time():
            return
        journal, prompt_usage = self._journal, reservation(turn)

        def require_budget() -> None:
            run = journal.run()
            with journal.reader.snapshot() as db:
                allowance(db, run, turn.provider_name, settled_time(), prompt_usage)

        journal.flush()  # the budget must count what the last call really used
        require_budget()
        journal.note(f"asking {turn.provider_name} again at {time.strftime('%a %X', time.localtime(moment))}")
        awake_until = awake_time() + moment - time.time()  # in case the wall clock is set back
        while (pause_s := min(moment - time.time(), awake_until - awake_time())) > 0:
            journal.check(min(pause_s, BUDGET_CHECK_INTERVAL_S))
            require_budget()  # other seats go on spending
