"""Choosing the commits that a follow-up starts from."""

from roundtable.core.text import listing
from roundtable.journal.journal import Journal
from roundtable.journal.records import all_attempts
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.results import PartStart
from roundtable.workflows.pipeline.user_input import UserInput, in_part
from roundtable.workspace import unfinished
from roundtable.workspace.branch import differences
from roundtable.workspace.git import display_path
from roundtable.workspace.workspace import Workspace

STEP = "follow-up"


def start_of_part(workspace: Workspace, journal: Journal, user: UserInput, first: PartStart) -> PartStart:
    """Return where the current part starts. `first` is the start of part 0.

    Until the engineer has answered, this follows the branch, on which the user may still be committing.
    """
    stored = [PartStart.model_validate(each.result) for each in journal.attempts(STEP) if each.result]
    earlier = [first, *(each for each in stored if each.part < user.part)][-1]
    tip = delivery.tip_of_branch(workspace)
    if stored and (last := stored[-1]).part == user.part:
        calls = journal.attempts(in_part("implement", user.part))
        if tip in (None, last.parent) or any(each.status in ("open", "done") for each in calls):
            return last

    def choose() -> PartStart:
        start = _start_after(workspace, journal, user, earlier, tip or earlier.parent)
        _hand_over_edits(workspace, journal, start)
        return start

    return journal.once(STEP, [user.part, len(stored)], PartStart, choose, shows_settings=False)


def _start_after(
    workspace: Workspace, journal: Journal, user: UserInput, earlier: PartStart, tip: str
) -> PartStart:
    """Return the start of the part that follows `earlier`, with the branch at `tip`.

    Work that was not accepted stays in the files, but not in the commit that they are judged against.
    Otherwise a test that it had weakened or broken would count as having been so all along.
    """
    git, keep = workspace.objects, workspace.keep
    if user.has_succeeded_at(earlier.part):
        return PartStart(id=keep(tip), part=user.part, parent=tip, files=tip)

    made = delivery.commits(journal, earlier.part)
    published = user.facts_before and user.facts_before.published  # the user may have amended or dropped it
    on_the_branch = (each for each in reversed(made) if each == published or git.is_ancestor(each, tip))
    ours = next(on_the_branch, earlier.parent)
    by_the_user = differences(git, ours, tip)
    base = tip
    if ours != earlier.id:
        base = git.commit(git.tree_with(earlier.id, by_the_user), earlier.id, "The user's commits")

    # The last change is on no branch if it held a secret, or the run was killed, or the branch was in use.
    unpublished = differences(git, ours, made[-1] if made else earlier.files)
    kept = {path: entry for path, entry in unpublished.items() if path not in by_the_user}
    files = git.commit(git.tree_with(tip, kept), tip, "Earlier work")
    dropped = listing(display_path(path) for path in unpublished if path not in kept)
    warning = f"you and the engineer have both changed {dropped}; the run goes on from your version"
    return PartStart(
        id=keep(base),
        part=user.part,
        parent=keep(tip),
        files=keep(files),
        warnings=[warning] if dropped else [],
    )


def _hand_over_edits(workspace: Workspace, journal: Journal, start: PartStart) -> None:
    """Let the new part's engineer go on from the edits of a turn that was cut off before their commit."""
    with journal.reader.snapshot() as db:
        steps = all_attempts(db, journal.run_id)
    turns_and_commits = [each for each in steps if each.seat == "engineer" or "work" in each.result]
    last, step = turns_and_commits[-1] if turns_and_commits else None, in_part("implement", start.part)
    if not (last and last.seat) or last.name == step:
        return
    if last.failure and last.result.get("commit"):  # its edits were refused
        return
    unfinished.save_after_crash(workspace, last.name, start.files)
    for since, edits in workspace.edit_log.turns_at(last.name)[-1:]:
        workspace.edit_log.add(step, since, edits)
