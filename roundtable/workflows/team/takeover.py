"""Handing a task's unfinished work to its next attempt, when it is reopened or loses its implementer."""

from itertools import count, takewhile

from roundtable.journal.journal import Journal
from roundtable.journal.records import Attempt
from roundtable.providers.cli.sessions import copy_sessions
from roundtable.workflows.team import workspaces
from roundtable.workflows.team.assignments import Assignment
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workflows.team.step_names import attempt_name
from roundtable.workflows.team.worktree import RoundBase, TaskWorktree
from roundtable.workspace import unfinished


def take_over(
    spec: TeamSpec, journal: Journal, assignment: Assignment, worktree: TaskWorktree, base: RoundBase
) -> None:
    """Give the first round, at `base`, the work of the last attempt, if that one's implementer was cut off.

    The CLI's session goes on too if the seat is the same, since a session belongs to one folder.
    """
    earlier = attempt_name(assignment.id, assignment.attempt - 1)
    rounds = list(takewhile(lambda round: journal.attempts(f"{earlier}/implement-{round}"), count(1)))
    if not rounds:
        return
    last = journal.attempts(f"{earlier}/implement-{rounds[-1]}")[-1]
    if not last.seat or not _is_wanted(last, is_in_team=last.seat in spec.seats):
        return
    old = RoundBase.model_validate(journal.attempts(f"{earlier}/prepare-{rounds[-1]}")[-1].result)
    workspace = workspaces.seat_in(spec.workspace, last.seat)
    unfinished.save_after_crash(workspace, old.start, old.start)
    if edits := unfinished.latest(workspace, old.start, old.start):
        worktree.add_unfinished(base, worktree.change(old, edits))
        if last.seat == assignment.owner:
            copy_sessions(
                workspace,
                earlier,
                attempt_name(assignment.id, assignment.attempt),
                spec.seats[last.seat].templates,
            )


def _is_wanted(last: Attempt, *, is_in_team: bool) -> bool:
    """Return whether to go on from a call's edits. To reopen a task in mid-call is to start it over."""
    was_stopped = bool(last.failure and last.failure.kind == "stopped")
    return last.status != "done" and not (was_stopped and is_in_team)
