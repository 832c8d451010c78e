"""The steps of a debate: who is asked what, and what is added to the transcript."""

import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from roundtable.core.errors import Halted, RoundtableError
from roundtable.journal.budget import exceeded_caps
from roundtable.journal.journal import Journal, keyed_step
from roundtable.workflows.debate.agent_calls import DebateCalls, NoAnswer
from roundtable.workflows.debate.commands import AddMessage, Advance
from roundtable.workflows.debate.loops import only_repeats
from roundtable.workflows.debate.prompt_builder import PromptSpec
from roundtable.workflows.debate.records import Message, Phase, has_pending_messages, transcript
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.transcript import SKIPPED, Transcript, turn_key
from roundtable.workflows.debate.voting import MIN_ANSWERS, read_ballot, shown_to


class DebateSteps:
    """Does each step of a debate, unless the transcript shows that it has been done."""

    def __init__(self, spec: DebateSpec, journal: Journal, calls: DebateCalls) -> None:
        self._spec, self._params, self._journal, self._calls = spec, spec.params, journal, calls
        self.transcript = Transcript(spec.params)
        self._messages_read = 0  # the transcript can also hold a turn whose write is deferred
        self._read_new_messages()

    def open_round(self, round: int) -> None:
        self._defer(Advance(**self._journal.ids, round=round, phase="debating"))

    def ask(self, agent: str, round: int) -> None:
        """Give an agent its turn. An agent that fails is recorded as skipped.

        The reply, its message and the start of the next turn are stored in one commit.
        """
        if self.transcript.has_had_its_turn(agent, round):
            return
        still_to_speak = self._params.agents[self._params.agents.index(agent) :]
        earlier_tries = {turn_key(each, round) + SKIPPED for each in still_to_speak}
        history = [message for message in self.transcript.history() if message.key not in earlier_tries]
        message = self._turn(agent, round, history)
        self._defer(AddMessage(**self._journal.ids, message=message))
        self.transcript.extend([message])

    def ask_all_at_once(self, round: int) -> None:
        """Give every agent its turn at the same time, so that none sees another's answer."""
        history = [each for each in self.transcript.history() if each.round != round or each.agent is None]
        waiting = [
            agent for agent in self._params.agents if not self.transcript.has_had_its_turn(agent, round)
        ]
        self._at_once([partial(self._turn, agent, round, history, len(waiting)) for agent in waiting])

    def require_an_answer(self, round: int) -> None:
        """End the debate with an error if every agent was skipped in this round."""
        if not self.transcript.of("turn", round):
            reasons = "".join(  # a reason starts with its provider, whose name is often the agent's
                f"\n  {each.agent}: {each.text.removeprefix(f'{each.agent}: ')}"
                for each in self.transcript.of("skipped", round)
            )
            raise RoundtableError(f"no agent answered in round {round}:{reasons}")

    def is_repeating(self, round: int) -> bool:
        """Return whether this round only repeated earlier turns, and if so add a notice.

        A round in which the user spoke never counts, since not every speaker may have seen those words yet.
        """
        key, transcript = f"impasse-{round}", self.transcript
        if transcript.has(key) or transcript.last_round > round:  # decided before a restart
            return transcript.has(key)
        earlier, latest = ([turn.text for turn in transcript.of("turn", at)] for at in (round - 1, round))
        threshold = self._spec.settings.loopSimilarityThreshold
        if transcript.of("interjection", round) or not only_repeats(earlier, latest, threshold):
            return False
        self._notice(
            key, f"Loop detected: round {round} only repeated earlier turns, so the debate ends here."
        )
        return True

    def hold_vote(self) -> None:
        """Have each agent rank the others' final answers."""
        answers, part = self.transcript.final_answers, self._params.part
        if len(answers) < MIN_ANSWERS:
            self._notice(f"no-vote-{part}", f"There was no vote: it needs {MIN_ANSWERS} final answers.")
            return
        self._advance(self.transcript.last_round, "voting")
        steps = {voter: f"vote-{part}-{voter}" for voter in answers}
        waiting = [voter for voter, step in steps.items() if not self.transcript.has(step)]
        self._at_once(
            [partial(self._ballot, voter, steps[voter], answers, len(waiting)) for voter in waiting]
        )

    def require_within_budget(self) -> None:
        """Halt the debate if its last calls used more than was left, as a provider may report too late."""
        self._journal.flush()
        run = self._journal.run()
        with self._journal.reader.snapshot() as db:
            exceeded = exceeded_caps(db, run, without="summary@*")  # the observer may pass a cap
        if exceeded:
            raise exceeded[0]

    def summarise(self) -> str:
        """Return the observer's summary. A resumed debate that has grown since gets a new one."""
        params, transcript = self._params, self.transcript
        self._advance(transcript.last_round, "consolidating")
        count = sum(message.kind != "summary" for message in transcript.messages)
        step = keyed_step("summary", params.part, count)
        instructions = params.observer_prompt or self._spec.settings.defaultObserverPrompt
        values = {"instructions": instructions, "tally": transcript.tally}
        prompt_spec = PromptSpec("observer", params.observer, self.transcript.history(), values)
        try:
            reply = self._calls.observe(step, prompt_spec, list(transcript.final_answers))
        except NoAnswer as failure:
            raise RoundtableError(f"the observer gave no summary. {failure}") from None
        self._record(reply.as_message(step, "summary", transcript.last_round, params.observer))
        return reply.text

    def _turn(self, agent: str, round: int, history: Sequence[Message], parallel_calls: int = 1) -> Message:
        step = turn_key(agent, round)
        values = {"round": round, "is_first": not any(message.kind == "turn" for message in history)}
        try:
            reply = self._calls.speak(step, PromptSpec("debater", agent, history, values), parallel_calls)
        except NoAnswer as failure:
            return Message(key=step + SKIPPED, kind="skipped", round=round, agent=agent, text=str(failure))
        return reply.as_message(step, "turn", round, agent)

    def _ballot(self, voter: str, step: str, answers: dict[str, str], parallel_calls: int) -> Message:
        shown, round = shown_to(voter, list(answers)), self.transcript.last_round
        from_the_user = [
            message for message in self.transcript.messages if message.kind in ("topic", "interjection")
        ]
        candidates = [  # a turn with no agent is headed by its number
            Message(key=f"{step}-{number}", kind="turn", round=number, text=answers[agent])
            for number, agent in enumerate(shown, start=1)
        ]
        prompt_spec = PromptSpec("voter", voter, from_the_user + candidates)
        try:
            reply = self._calls.vote(step, prompt_spec, len(shown), parallel_calls)
        except NoAnswer as failure:
            return Message(key=step, kind="skipped", round=round, agent=voter, text=f"no ballot: {failure}")
        ballot = read_ballot(reply.text, len(shown))
        ranking = [shown[number - 1] for number in ballot.ranking]
        return Message(
            key=step,
            kind="ballot",
            round=round,
            agent=voter,
            text=ballot.reason,
            ranking=ranking,
            notes=reply.notes,
        )

    def _at_once(self, steps: Sequence[Callable[[], Message]]) -> None:
        """Run steps side by side, and record their messages in speaking order.

        If a cap halts one, the others are still recorded first.
        """
        halt = None
        with ThreadPoolExecutor(len(steps) or 1) as pool:
            for future in [pool.submit(step) for step in steps]:
                try:
                    self._record(future.result())
                except Halted as error:
                    halt = halt or error
        if halt:
            raise halt

    def _notice(self, key: str, text: str) -> None:
        self._record(Message(key=key, kind="notice", round=self.transcript.last_round, text=text))

    def _record(self, message: Message) -> None:
        self._journal.write(AddMessage(**self._journal.ids, message=message))
        self._read_new_messages()

    def _advance(self, round: int, phase: Phase) -> None:
        self._journal.write(Advance(**self._journal.ids, round=round, phase=phase))
        self._read_new_messages()

    def _defer(self, command: AddMessage | Advance) -> None:
        """Put a write off, unless it would bring an interjection into the transcript for the next speaker."""
        self._journal.defer(command)
        with self._journal.reader.snapshot() as db:
            self._read_from(db)
            is_urgent = has_pending_messages(db, self._spec.run_id)
        if is_urgent:
            self._journal.flush()
            self._read_new_messages()

    def _read_new_messages(self) -> None:
        with self._journal.reader.snapshot() as db:
            self._read_from(db)

    def _read_from(self, db: sqlite3.Connection) -> None:
        new = transcript(db, self._spec.run_id, self._messages_read)
        self._messages_read += len(new)
        self.transcript.extend(new)
