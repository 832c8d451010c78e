"""Making a commit again, with the user's own hooks or signing."""

import shlex

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.core.text import one_line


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
        tree.git.run("update-ref", "--no-deref", "HEAD", base)
        # The hooks and the signing key are the user's, and no sandbox has them.
        result = shell.on_the_host().run(command, tree, tooling.test_timeout_s, git.with_identity().env)
        made = tree.git.commit_id("HEAD")
    if result.exit_status != 0 or not made:
        problem = f"failed ({one_line(result.output) or result.headline})"
    elif git.tree_id(made) != git.tree_id(plain):
        problem = "changed files after they were tested"
    else:
        return made, []
    return plain, [f"your git hooks or signing {problem}; the branch has a plain commit"]
