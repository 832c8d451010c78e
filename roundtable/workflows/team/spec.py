"""The input of a team's run."""

from typing import ClassVar

from pydantic import BaseModel

from roundtable.config.context_files import ContextFile
from roundtable.config.root import Root
from roundtable.config.root_schema import TableRole
from roundtable.executors.environment import TestSetup
from roundtable.journal.messages import Roster
from roundtable.providers.turn import Turn
from roundtable.providers.vendors import vendor_of
from roundtable.table.session_commands import Register
from roundtable.workflows.attempts.lineup import Lineup
from roundtable.workflows.table.spec import TableSpec
from roundtable.workspace.workspace import Workspace


class Seat(BaseModel):
    """One member of a team."""

    id: str
    role: TableRole
    persona: str  # the agent's own `prompt`
    vendor: str
    templates: list[Turn]  # requests without a prompt: for its provider, then for its fallback
    lineup: Lineup = Lineup()  # an implementer's other models
    workspace: Workspace
    session: Register  # the command that registers its session at the table

    @property
    def has_files(self) -> bool:
        """Whether it works in a worktree. A seat in answer mode sees files only in its prompt."""
        return any(template.mode != "answer" for template in self.templates)

    def on(self, templates: list[Turn]) -> "Seat":
        """Return this seat with one of the models of its `lineup`."""
        return self.model_copy(update={"templates": templates, "vendor": vendor_of(templates[0])})


class TeamSpec(TableSpec):
    kind: ClassVar[str] = "team"

    root: Root
    goal: str
    auto: bool  # the chair plans, and the run ends when it can go no further
    branch: str | None  # None: patches land in the checkout
    seats: dict[str, Seat]
    workspace: Workspace  # it has no files, and only holds the run's commits
    test_setup: TestSetup
    context_files: list[ContextFile] = []
    confirm_plan: bool = False  # no task is created until the user has accepted the chair's plan
    include_uncommitted: bool = False  # the branch starts from the checkout's files, and not from HEAD
    start_commit: str | None = None  # in place of HEAD

    @property
    def templates(self) -> dict[str, list[Turn]]:
        return {seat.id: seat.templates + seat.lineup.turns for seat in self.seats.values()}

    @property
    def roster(self) -> Roster:
        """The chair is an author and a judge, since it plans the tasks and may vote on them."""
        seats = self.seats.values()
        return Roster(
            seats=list(self.seats),
            authors=[seat.id for seat in seats if seat.role in ("chair", "implementer")],
            judges=[seat.id for seat in seats if seat.role != "implementer"],
        )

    @property
    def table_root(self) -> Root:
        return self.root

    def reviewers_for(self, author: str, needed: int) -> tuple[list[Seat], list[Seat]]:
        """Return the reviewers to ask first, and those to ask only if approvals are still lacking.

        Reviewers from another vendor than the author's go first, and others are added until there are
        `needed`. If none is from another vendor, all go first.
        """
        vendor = self.seats[author].vendor
        ranked = sorted(self.seats_for("reviewer"), key=lambda seat: seat.vendor == vendor)
        from_other_vendors = sum(seat.vendor != vendor for seat in ranked)
        count = max(from_other_vendors, needed) if from_other_vendors else len(ranked)
        return ranked[:count], ranked[count:]

    def seats_for(self, role: TableRole) -> list[Seat]:
        return [seat for seat in self.seats.values() if seat.role == role]

    def parallel_calls_with(self, seat: Seat) -> int:
        """Return how many calls the team usually makes at once while this seat is being asked."""
        if seat.role == "chair":
            return 1
        judges = len(self.seats_for("reviewer")) + len(self.seats_for("security"))
        authors = sum(len(each.lineup.attempts) or 1 for each in self.seats_for("implementer"))
        return max(authors, 1 if seat.role == "implementer" else judges)
