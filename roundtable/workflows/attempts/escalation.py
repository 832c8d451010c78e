"""Handing a piece of work to the next model under `escalate`, after the one before it has failed."""

from roundtable.core.text import clip
from roundtable.journal.journal import Journal
from roundtable.providers.turn import Turn
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.attempts.records import HANDOVER_STEP, Handover
from roundtable.workflows.attempts.workspaces import keep_as_ref
from roundtable.workspace.branch import changed_files
from roundtable.workspace.workspace import Workspace

MAX_PROBLEM_CHARS = 2000


class Escalation:
    """Knows how far a piece of work has escalated.

    Each handover is stored, so a replay makes it in the same round, and never asks the failed model again.
    """

    def __init__(self, journal: Journal, lineup: Lineup, workspace: Workspace, *ref_names: str) -> None:
        self._journal, self._models = journal, lineup.escalate
        self._workspace, self._ref_names = workspace, ref_names
        self.level = 0  # how many handovers there have been
        self.last: Handover | None = None

    @property
    def has_next(self) -> bool:
        return self.level < len(self._models)

    @property
    def templates(self) -> list[Turn] | None:
        """The requests of the model that has taken over, or None if none has."""
        return self._models[self.level - 1] if self.level else None

    def catch_up(self, round: int, part: int = 0) -> bool:
        """Follow the handovers that have been made by this round. Return whether there was a new one."""
        level = self.level
        while self.has_next and (made := self._journal.stored(self._next_step, Handover)):
            if (made.part, made.round) > (part, round):
                break
            self.level, self.last = self.level + 1, made
        return self.level > level

    def hand_over(self, round: int, problem: str, change: tuple[str, str] | None, part: int = 0) -> None:
        """Record that the next model works from this round on, which `catch_up` then follows.

        `change` is the base and the commit of the failed work, which is kept as a ref.
        """

        def record() -> Handover:
            turn, name = self._models[self.level][0], f"before-escalation-{self.level + 1}"
            files = changed_files(self._workspace.objects, *change) if change else []
            ref = (
                keep_as_ref(self._workspace, change[1], *self._ref_names, name) if change and files else None
            )
            return Handover(
                provider=turn.provider_name,
                model=turn.model,
                part=part,
                round=round,
                problem=clip(problem, MAX_PROBLEM_CHARS),
                ref=ref,
                files=files,
                base=change[0] if change else "",
            )

        self._journal.once(self._next_step, None, Handover, record, shows_settings=False)

    @property
    def _next_step(self) -> str:
        return HANDOVER_STEP.format(self.level + 1)
