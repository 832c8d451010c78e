"""Making a workspace ready for tests, from nothing."""

from roundtable.checks.shell import Shell
from roundtable.config.schema import Tooling
from roundtable.errors import ConfigError
from roundtable.text import clip, listing
from roundtable.workspace.copies import copy_in


def set_up(tooling: Tooling, shell: Shell, copies: list[str], base: str) -> tuple[str, list[str]]:
    """The base with whatever set-up changed, and warnings."""
    workspace = shell.workspace
    warnings = workspace.create(base)
    if tracked := sorted(workspace.objects.entries(base).keys() & copies):
        warnings.append(f"git tracks these copy_files, so they stay as committed: {listing(tracked)}")
    for name in copies:
        copy_in(workspace, name)
    with workspace.at(base) as tree:
        if tooling.setup_command:
            result = shell.run(tooling.setup_command, tree, tooling.setup_timeout_s)
            if result.exit_status != 0:
                output = clip(result.output, 3000)
                raise ConfigError(f"setup_command failed ({result.headline}):\n{output}".strip())
        prepared = workspace.keep(tree.snapshot("Set-up"))
    workspace.mark_ready(True)
    return prepared, warnings
