"""Making the commit that the user gets, and the branch that holds it."""

from roundtable.core.errors import RoundtableError
from roundtable.core.text import clip, listing, one_line
from roundtable.forges.posts import for_a_commit
from roundtable.journal.journal import Journal
from roundtable.patches.secrets import secret_values
from roundtable.workflows.pipeline.results import Change, PartStart
from roundtable.workflows.pipeline.secret_scan import secrets_added
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace import branch
from roundtable.workspace.workspace import Workspace

STEP = "commit"


def branch_name(run_id: str) -> str:
    return f"{branch.PREFIX}/{run_id}"


def tip_of_branch(workspace: Workspace) -> str | None:
    return workspace.objects.commit_id(f"refs/heads/{branch_name(workspace.run_id)}")


def commit_change(
    spec: PipelineSpec, start: PartStart, prepared: str, work: str, title: str, summary: str
) -> Change:
    """Make one commit on the part's parent that holds the engineer's changes without those of set-up.

    `prepared` is the start after set-up, and `work` is the engineer's commit on top of it.
    """
    git, keep = spec.workspace.objects, spec.workspace.keep
    subject = one_line(title, 72)
    for secret in secret_values(summary):  # an earlier round's summary may quote one that was removed since
        summary = summary.replace(secret, "[redacted]")
    body = for_a_commit(clip(summary.replace(f"{spec.workspace.path}/", ""), 4000))
    message = spec.redact(f"{subject}\n\n{body}\n\nRoundtable-Run: {spec.run_id}\n")
    tree = git.tree_with(start.id, branch.differences(git, prepared, work))
    commit = git.commit(tree, start.parent, message)
    files = branch.changed_files(git, start.parent, commit)
    by_set_up = branch.changed_files(git, start.id, prepared)
    both = sorted({file.path for file in files} & {file.path for file in by_set_up})
    warning = f"set-up changed these files too, and the branch holds its changes: {listing(both)}"
    warnings, note = [warning] if both else [], branch.diffstat(files)
    return Change(id=keep(commit), part=start.part, work=keep(work), note=note, warnings=warnings)


def commits(journal: Journal, part: int) -> list[str]:
    """Return the commits that one part of the run has made, oldest first. Each replaces the one before."""
    results = (attempt.result for attempt in journal.attempts(STEP))
    return [result["id"] for result in results if result and result.get("part", 0) == part]


def publish(spec: PipelineSpec, journal: Journal, start: PartStart) -> str | None:
    """Put the part's latest commit on the run's branch and return it, or return None if nothing changed.

    The commit is taken from the journal, so a replay that was cut short never moves the branch back.
    """
    made = commits(journal, start.part)
    if not made or made[-1] == start.parent:
        return None
    if secrets_added(spec, start.parent, made[-1]):
        key = "secrets_allowed_in in .roundtable/policy.yaml" if spec.task else "project.secrets_allowed_in"
        raise RoundtableError(
            f"the change holds a secret, so it was put on no branch; it is commit {made[-1][:10]}. "
            f"If the secret is a test fixture, add its path to {key} and resume"
        )
    branch.publish(spec.workspace.objects, branch_name(spec.run_id), made[-1], ours=made)
    return made[-1]
