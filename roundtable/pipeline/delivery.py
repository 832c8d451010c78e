"""The commit that the user gets, and the branch that holds it."""

from roundtable.checks.shell import Shell
from roundtable.journal.journal import Journal
from roundtable.pipeline.preparation import Commit
from roundtable.pipeline.spec import RunSpec
from roundtable.text import clip, listing, one_line
from roundtable.workspace import branch

STEP = "commit"


class Change(Commit):
    work: str  # the same change, on top of what set-up changed


def commit_change(spec: RunSpec, base: str, prepared: str, work: str, summary: str) -> Change:
    git, keep = spec.workspace.objects, spec.workspace.keep
    subject = one_line(spec.config.project.objective, 72)
    message = spec.redact(f"{subject}\n\n{clip(summary, 4000)}\n\nRoundtable-Run: {spec.run_id}\n")
    commit = branch.transplant(git, prepared, work, base, message)
    files = branch.changed_files(git, base, commit)
    both = {file.path for file in files} & {file.path for file in branch.changed_files(git, base, prepared)}
    warning = f"set-up changed these files too, and the branch holds its changes: {listing(sorted(both))}"
    return Change(
        id=keep(commit), work=keep(work), note=branch.tally(files), warnings=[warning] if both else []
    )


def commit_as_the_user(spec: RunSpec, shell: Shell, base: str, plain: str) -> Commit:
    """With their hooks or signing. If those fail, the plain commit stands."""
    project, git = spec.config.project, spec.workspace.objects
    hooks = "" if project.git.hooks else "-c core.hooksPath=/dev/null"
    command = f"git {hooks} commit --quiet {'-S' if project.git.sign else '--no-gpg-sign'} -C {plain}"
    with spec.workspace.at(plain) as tree:
        tree.git.run("update-ref", "--no-deref", "HEAD", base)
        result = shell.run(command, tree, project.test_timeout_s, git.with_identity().env)
        made = tree.git.commit_id("HEAD")
    if result.exit_status != 0 or not made:
        problem = f"failed ({one_line(result.output) or result.headline})"
    elif git.tree_id(made) != git.tree_id(plain):
        problem = "changed files after they were tested"
    else:
        return Commit(id=spec.workspace.keep(made))
    return Commit(id=plain, warnings=[f"your git hooks or signing {problem}; the branch has a plain commit"])


def publish(spec: RunSpec, journal: Journal, base: str) -> str | None:
    """By the journal, so that a replay which was cut short never moves the branch back."""
    made = [attempt.result["id"] for attempt in journal.attempts(STEP) if attempt.result]
    if not made or made[-1] == base:
        return None
    name = f"{branch.PREFIX}/{spec.run_id}"
    branch.publish(spec.workspace.objects, name, made[-1], ours=made)
    return name
