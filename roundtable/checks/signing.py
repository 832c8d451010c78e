"""Making a commit again, with the user's own hooks or signing."""

import shlex

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.text import one_line
from roundtable.workspace import job_commits


def commit_as_the_user(tooling: Tooling, shell: Shell, base: str, plain: str) -> tuple[str, list[str]]:
    """Repeat the commit `plain` with the user's hooks or signing. Return the commit and any warnings.

    If the hooks or the signing fail, or change the tested files, the plain commit is returned.
    """
    workspace, git = shell.workspace, shell.workspace.objects
    hooks = "" if tooling.git.hooks else "-c core.hooksPath=/dev/null"
    signing = "-S" if tooling.git.sign else "--no-gpg-sign"
    # Run git at the workspace's top, since a subfolder could be made to look like a repository of its own.
    command = f"git -C {shlex.quote(str(workspace.path))} {hooks} commit --quiet {signing} -C {plain}"
    with workspace.at(plain) as tree:
        job = workspace.stage_for_the_user(base)
        # The hooks and the signing key are the user's, and no sandbox has them.
        result = shell.on_the_host().run(command, tree, tooling.test_timeout_s, git.with_identity().env)
        made = job_commits.head_commit(job, tree.git) if result.exit_status == 0 else None
    if not made:
        problem = f"failed ({one_line(result.output) or result.headline})"
    elif not made.startswith(f"tree {git.tree_id(plain)}\nparent {base}\n".encode()):
        problem = "changed files after they were tested"
    else:
        return git.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=made), []
    return plain, [f"your git hooks or signing {problem}; the branch has a plain commit"]
