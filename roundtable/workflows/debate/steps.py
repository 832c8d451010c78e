"""A debate's steps: who is asked what, and what goes into the transcript."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from roundtable.core.errors import Halted, RoundtableError
from roundtable.journal.journal import Journal, keyed_step
from roundtable.workflows.debate.agent_calls import DebateCalls, NoAnswer
from roundtable.workflows.debate.commands import AddRemark, Advance
from roundtable.workflows.debate.loops import only_repeats
from roundtable.workflows.debate.prompt_builder import PromptSpec
from roundtable.workflows.debate.records import Message, Phase, transcript
from roundtable.workflows.debate.spec import DebateSpec
from roundtable.workflows.debate.transcript import SKIPPED, Transcript, turn_key
from roundtable.workflows.debate.voting import MIN_ANSWERS, read_ballot, shown_to


class DebateSteps:
    def __init__(self, spec: DebateSpec, journal: Journal, speakers: DebateCalls) -> None:
        self._spec, self._agenda, self._journal, self._speakers = spec, spec.agenda, journal, speakers
        self.minutes = Transcript(spec.agenda)
        self._catch_up()

    def open_round(self, round: int) -> None:
        self._advance(round, "debating")

    def hear(self, agent: str, round: int) -> None:
        if self.minutes.has_had_its_turn(agent, round):
            return
        still_to_speak = self._agenda.agents[self._agenda.agents.index(agent) :]
        earlier_tries = {turn_key(each, round) + SKIPPED for each in still_to_speak}
        history = [remark for remark in self.minutes.history() if remark.key not in earlier_tries]
        self._record(self._turn(agent, round, history))

    def hear_all_at_once(self, round: int) -> None:
        unheard = [each for each in self.minutes.history() if each.round != round or each.agent is None]
        waiting = [agent for agent in self._agenda.agents if not self.minutes.has_had_its_turn(agent, round)]
        self._at_once([partial(self._turn, agent, round, unheard) for agent in waiting])

    def require_a_speaker(self, round: int) -> None:
        if not self.minutes.of("turn", round):
            reasons = "".join(  # a reason starts with its provider, whose name is often the agent's
                f"\n  {each.agent}: {each.text.removeprefix(f'{each.agent}: ')}"
                for each in self.minutes.of("skipped", round)
            )
            raise RoundtableError(f"no agent answered in round {round}:{reasons}")

    def is_going_in_circles(self, round: int) -> bool:
        """Never while the user has just spoken: the speakers may not all have heard it."""
        key, minutes = f"impasse-{round}", self.minutes
        if minutes.has(key) or minutes.last_round > round:  # decided before a restart
            return minutes.has(key)
        earlier, latest = ([turn.text for turn in minutes.of("turn", at)] for at in (round - 1, round))
        threshold = self._spec.settings.loopSimilarityThreshold
        if minutes.of("interjection", round) or not only_repeats(earlier, latest, threshold):
            return False
        self._notice(
            key, f"Loop detected: round {round} only repeated earlier turns, so the debate ends here."
        )
        return True

    def hold_vote(self) -> None:
        answers, part = self.minutes.final_answers, self._agenda.part
        if len(answers) < MIN_ANSWERS:
            self._notice(f"no-vote-{part}", f"There was no vote: it needs {MIN_ANSWERS} final answers.")
            return
        self._advance(self.minutes.last_round, "voting")
        steps = {voter: f"vote-{part}-{voter}" for voter in answers}
        waiting = [voter for voter, step in steps.items() if not self.minutes.has(step)]
        self._at_once([partial(self._ballot, voter, steps[voter], answers) for voter in waiting])

    def summarise(self) -> str:
        """Another transcript makes another step, so a resumed debate gets a summary of its own."""
        agenda, minutes = self._agenda, self.minutes
        self._advance(minutes.last_round, "consolidating")
        said = sum(remark.kind != "summary" for remark in minutes.remarks)
        step = keyed_step("summary", agenda.part, said)
        instructions = agenda.observer_prompt or self._spec.settings.defaultObserverPrompt
        values = {"instructions": instructions, "tally": minutes.tally}
        brief = PromptSpec("observer", agenda.observer, self.minutes.history(), values)
        try:
            reply = self._speakers.observe(step, brief, list(minutes.final_answers))
        except NoAnswer as failure:
            raise RoundtableError(f"the observer gave no summary. {failure}") from None
        self._record(reply.remark(step, "summary", minutes.last_round, agenda.observer))
        return reply.text

    def _turn(self, agent: str, round: int, history: Sequence[Message]) -> Message:
        step = turn_key(agent, round)
        values = {"round": round, "is_first": not any(remark.kind == "turn" for remark in history)}
        try:
            reply = self._speakers.speak(step, PromptSpec("debater", agent, history, values))
        except NoAnswer as failure:
            return Message(key=step + SKIPPED, kind="skipped", round=round, agent=agent, text=str(failure))
        return reply.remark(step, "turn", round, agent)

    def _ballot(self, voter: str, step: str, answers: dict[str, str]) -> Message:
        shown, round = shown_to(voter, list(answers)), self.minutes.last_round
        users_words = [remark for remark in self.minutes.remarks if remark.kind in ("topic", "interjection")]
        papers = [  # a turn with no agent is headed by its number
            Message(key=f"{step}-{number}", kind="turn", round=number, text=answers[agent])
            for number, agent in enumerate(shown, start=1)
        ]
        try:
            reply = self._speakers.vote(step, PromptSpec("voter", voter, users_words + papers), len(shown))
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
        """They are recorded in speaking order. One that a cap refuses does not cost the others theirs."""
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
        self._record(Message(key=key, kind="notice", round=self.minutes.last_round, text=text))

    def _record(self, remark: Message) -> None:
        self._journal.write(AddRemark(run_id=self._spec.run_id, epoch=self._journal.epoch, remark=remark))
        self._catch_up()

    def _advance(self, round: int, phase: Phase) -> None:
        run_id, epoch = self._spec.run_id, self._journal.epoch
        self._journal.write(Advance(run_id=run_id, epoch=epoch, round=round, phase=phase))
        self._catch_up()

    def _catch_up(self) -> None:
        with self._journal.reader.snapshot() as db:
            self.minutes.extend(transcript(db, self._spec.run_id, len(self.minutes.remarks)))
