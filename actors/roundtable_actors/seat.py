"""The actor of one agent, which makes that agent's model calls for any run."""

import threading
from dataclasses import dataclass, field

from roundtable.agents.seat import Job, JobResult, store_in_time, take_turn
from roundtable.agents.steering import Inbox
from roundtable.core.errors import RoundtableError
from roundtable.core.secrets import Redactor
from roundtable.journal.message_commands import Interruption
from roundtable.providers.live import live_text
from roundtable.providers.stream import Stream
from roundtable.store.rpc import CANCEL_TURNS, INTERRUPT_TURN, PEEK_AT_TURN, TAKE_TURN
from roundtable_actors.calls import answer, call_through
from roundtable_supervisor.actor import Actor
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Request


@dataclass
class _InFlight:
    """A call that is under way, and the requests that wait for it."""

    run_id: str
    redact: Redactor
    inbox: Inbox
    waiting: list[Request] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)
    interrupted: threading.Event = field(default_factory=threading.Event)
    stream: Stream | None = None  # None while the call waits for one of its provider's slots
    result: JobResult | None = None  # set while the reply is with the runner, and may not be stored yet

    def begin(self, stream: Stream) -> None:
        self.stream, stream.interrupted, stream.take_steering = stream, self.interrupted, self.inbox.take

    def answer_all(self, outcome: object) -> None:
        while self.waiting:
            answer(self.waiting.pop(), outcome)


class Seat(Actor):
    """Makes model calls, several at once, each on its own thread."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._turns: dict[str, _InFlight] = {}
        self._changed = threading.Condition()

    def on_request(self, request: Request) -> None:
        with self._changed:
            if request.kind == TAKE_TURN:
                self._take(request.parse(Job), request)
            elif request.kind == PEEK_AT_TURN:
                request.reply(self._partial_reply(request.parse(str)))
            elif request.kind == CANCEL_TURNS:
                for turn in self._turns.values():
                    if turn.run_id == request.parse(str):
                        turn.cancelled.set()
                request.reply()
            elif request.kind == INTERRUPT_TURN:
                interruption = request.parse(Interruption)
                if found := self._turns.get(interruption.key.model_dump_json()):
                    found.inbox.put(interruption.unread)
                    found.interrupted.set()
                request.reply(found is not None)
            else:
                super().on_request(request)

    def on_stop(self) -> None:
        with self._changed:
            for turn in self._turns.values():
                turn.cancelled.set()
            self._changed.wait_for(lambda: not self._turns)

    def _partial_reply(self, run_id: str) -> str:
        """Return the text so far of this run's model call, for a live display, or "" if there is no call.

        It is redacted here, since whoever watches may not know the run's API keys.
        """
        for turn in self._turns.values():
            if turn.run_id == run_id and turn.stream:
                return live_text(turn.stream, turn.redact)
        return ""

    def _take(self, job: Job, request: Request) -> None:
        """Start a model call, and answer `request` when it ends.

        A restarted runner asks for the same attempt again, and is attached to the call under way.
        """
        key = job.key.model_dump_json()
        if key not in self._turns:
            inbox = Inbox(job, call_through(self.client))
            self._turns[key] = turn = _InFlight(job.key.run_id, Redactor(job.secrets), inbox)
            self.workers.run(lambda: self._work(key, job, turn))
        if result := self._turns[key].result:
            request.reply(result.model_dump())
        else:
            self._turns[key].waiting.append(request)

    def _work(self, key: str, job: Job, turn: _InFlight) -> None:
        call = call_through(self.client)
        outcome: object
        try:
            result = take_turn(job, call, turn.cancelled, turn.begin)
        except RoundtableError as error:
            outcome = error
        else:
            outcome = result.model_dump()
            if result.finish:
                with self._changed:
                    turn.result, turn.stream = result, None
                    turn.answer_all(outcome)
                store_in_time(job, result.finish, call, turn.cancelled)
        with self._changed:
            self._turns.pop(key).answer_all(outcome)
            self._changed.notify_all()
