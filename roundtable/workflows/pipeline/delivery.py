"""Making the commit that the user gets, and the branch that holds it."""

from roundtable.core.errors import RoundtableError
from roundtable.core.text import clip, listing, one_line
from roundtable.journal.journal import Journal
from roundtable.patches.secrets import secret_values
from roundtable.workflows.pipeline.results import Change
from roundtable.workflows.pipeline.secret_scan import secrets_added
from roundtable.workflows.pipeline.spec import PipelineSpec
from roundtable.workspace import branch

STEP = "commit"


def commit_change(spec: PipelineSpec, base: str, prepared: str, work: str, summary: str) -> Change:
    """Make one commit on `base` that holds the engineer's changes without those of set-up.

    `prepared` is the commit after set-up, and `work` is the engineer's commit on top of it.
    """
    git, keep = spec.workspace.objects, spec.workspace.keep
    subject = one_line(spec.config.project.objective, 72)
    for secret in secret_values(summary):  # an earlier round's summary may quote one that was removed since
        summary = summary.replace(secret, "[redacted]")
    message = spec.redact(f"{subject}\n\n{clip(summary, 4000)}\n\nRoundtable-Run: {spec.run_id}\n")
    commit = branch.copy_changes(git, prepared, work, base, message)
    files = branch.changed_files(git, base, commit)
    both = {file.path for file in files} & {file.path for file in branch.changed_files(git, base, prepared)}
    warning = f"set-up changed these files too, and the branch holds its changes: {listing(sorted(both))}"
    return Change(
        id=keep(commit), work=keep(work), note=branch.diffstat(files), warnings=[warning] if both else []
    )


def publish(spec: PipelineSpec, journal: Journal, base: str) -> str | None:
    """Point the run's branch at its latest commit, and return the branch's name, or None if nothing changed.

    The commit is taken from the journal, so a replay that was cut short never moves the branch back.
    """
    made = [attempt.result["id"] for attempt in journal.attempts(STEP) if attempt.result]
    if not made or made[-1] == base:
        return None
    if secrets_added(spec, base, made[-1]):
        key = "secrets_allowed_in in .roundtable/policy.yaml" if spec.task else "project.secrets_allowed_in"
        raise RoundtableError(
            f"the change holds a secret, so it was put on no branch; it is commit {made[-1][:10]}. "
            f"If the secret is a test fixture, add its path to {key} and resume"
        )
    name = f"{branch.PREFIX}/{spec.run_id}"
    branch.publish(spec.workspace.objects, name, made[-1], ours=made)
    return name
