"""Choosing the commits that a follow-up starts from, which keep those that the user adds to the branch."""

from roundtable.core.errors import GitError
from roundtable.core.text import listing
from roundtable.journal.journal import Journal
from roundtable.journal.records import all_attempts
from roundtable.patches.apply import Edit
from roundtable.patches.merge import Conflict, merged
from roundtable.workflows.pipeline import delivery
from roundtable.workflows.pipeline.results import PartStart
from roundtable.workflows.pipeline.user_input import UserInput, in_part
from roundtable.workspace import unfinished
from roundtable.workspace.branch import differences
from roundtable.workspace.branch_use import use_of
from roundtable.workspace.git import SUBMODULE, Entry, File, Git, display_path
from roundtable.workspace.workspace import Workspace

STEP = "follow-up"


def start_of_part(workspace: Workspace, journal: Journal, user: UserInput, first: PartStart) -> PartStart:
    """Return where the current part starts. `first` is the start of part 0.

    Until the engineer has answered, this follows the branch, on which the user may still be committing.
    """
    stored = [each for each in _stored(journal) if each.part < user.part or not each.rebases]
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


def start_on_users_commits(
    workspace: Workspace, journal: Journal, user: UserInput, start: PartStart, change: str
) -> PartStart | None:
    """Return where to make `change` again, or None if the user has not committed on the branch meanwhile."""
    if stored := next((each for each in _stored(journal) if each.rebases == change), None):
        return stored
    git, name = workspace.objects, delivery.branch_name(workspace.run_id)
    tip, made = delivery.tip_of_branch(workspace), delivery.commits(journal, start.part)
    if not tip or tip in made or git.is_ancestor(tip, made[-1]) or git.is_ancestor(made[-1], tip):
        return None
    again = f"roundtable continue --run {workspace.run_id}"
    if use := use_of(git, name):  # they may commit more
        raise GitError(use.cause, fix=f"{use.fix}, and run `{again}`", code=use.code)

    def choose() -> PartStart:
        moved, conflicts = _moved_to(workspace, journal, user, start, tip)
        if conflicts:
            raise GitError(
                f"your commits on {name} conflict with the engineer's change in {listing(conflicts)}",
                fix=f'run `{again} "Make your change again on top of my commits"`',
            )
        return moved.model_copy(update={"part": start.part, "rebases": change})

    return journal.once(STEP, [change, tip], PartStart, choose, shows_settings=False)


def _stored(journal: Journal) -> list[PartStart]:
    return [PartStart.model_validate(each.result) for each in journal.attempts(STEP) if each.result]


def _start_after(
    workspace: Workspace, journal: Journal, user: UserInput, earlier: PartStart, tip: str
) -> PartStart:
    """Return the start of the part that follows `earlier`, with the branch at `tip`."""
    if user.has_succeeded_at(earlier.part):
        return PartStart(id=workspace.keep(tip), part=user.part, parent=tip, files=tip)
    start, conflicts = _moved_to(workspace, journal, user, earlier, tip)
    warning = (
        f"you and the engineer have both changed {listing(conflicts)}; the run goes on from your version"
    )
    return start.model_copy(update={"warnings": [warning] if conflicts else []})


def _moved_to(
    workspace: Workspace, journal: Journal, user: UserInput, earlier: PartStart, tip: str
) -> tuple[PartStart, list[str]]:
    """Return a start at `tip` that has the work done since `earlier`, and the paths left out as conflicts.

    That work stays in the files, but not in the commit that they are judged against. Otherwise a test that
    it had weakened or broken would count as having been so all along.
    """
    git, keep = workspace.objects, workspace.keep
    made = delivery.commits(journal, earlier.part)
    published = user.facts_before and user.facts_before.published  # the user may have amended or dropped it
    on_the_branch = (each for each in reversed(made) if each == published or git.is_ancestor(each, tip))
    ours = next(on_the_branch, earlier.parent)
    by_the_user = differences(git, ours, tip)
    base = tip
    if ours != earlier.id:
        base = git.commit(git.tree_with(earlier.id, by_the_user), earlier.id, "The user's commits")

    # The last change is on no branch if it held a secret, or the run was killed, or the branch was in use.
    last = made[-1] if made else earlier.files
    unpublished, conflicts = differences(git, ours, last), []
    for path in sorted(unpublished.keys() & by_the_user.keys()):
        try:
            unpublished[path] = _merged_entry(git, path, ours, last, tip)
        except Conflict:
            del unpublished[path]
            conflicts.append(display_path(path))
    files = git.commit(git.tree_with(tip, unpublished), tip, "Earlier work")
    return PartStart(id=keep(base), part=user.part, parent=keep(tip), files=keep(files)), conflicts


def _merged_entry(git: Git, path: str, *commits: str) -> Entry | None:
    """Merge one path, given the common commit and those of the two sides. Raises `Conflict`."""
    entries = [git.entries(commit, [path]).get(path) for commit in commits]
    if any(entry and entry.mode == SUBMODULE for entry in entries):
        raise Conflict(path, 1, "the submodule has changed")
    before, after, now = (entry and File(entry.mode, *git.blobs([entry.object_id])) for entry in entries)
    file = merged(path, Edit(before, after), now, git.env)
    return file and Entry(file.mode, git.write_blobs([file.data])[0])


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
    for since, edits in workspace.edits.log.turns_at(last.name)[-1:]:
        workspace.edits.log.add(step, since, edits)
