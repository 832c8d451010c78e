"""The hook that stops Claude Code from editing what another agent has claimed. It only reads the store."""

import json
import sys
from pathlib import Path

from roundtable.cli.options import environment
from roundtable.cli.output import say
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.paths import OutsideTheRoot, path_from_root
from roundtable.core.spelling import ignores_case
from roundtable.table.claims import Claim
from roundtable.table.edit_guard import touched_by
from roundtable.table.resources import Resource
from roundtable.views.claims import claims_against_harness
from roundtable.views.store import Store

ALLOW, WARN, BLOCK = 0, 1, 2  # as Claude Code reads a hook's exit status
AGENT_VARIABLE = "ROUNDTABLE_AGENT"


def check_edit(path: Path) -> int:
    """Check the edit on stdin against the claims of the root at `path`, and return the hook's exit status.

    If the check itself fails, the user is warned and the edit goes ahead, so nobody is locked out of a file.
    """
    try:
        held = _blocking_claims(path)
    except OutsideTheRoot:
        return ALLOW
    except (RoundtableError, OSError, ValueError) as error:
        say(f"Roundtable could not check this edit against the claims: {error}")
        return WARN
    if not held:
        return ALLOW
    say(
        f"Roundtable stopped this edit: {'; '.join(map(str, held[:5]))}. Do not make it in another way. Wait "
        "with the resource.claim tool and its wait_seconds, or work on something else."
    )
    return BLOCK


def _blocking_claims(root_path: Path) -> list[Claim]:
    env = environment()
    match json.loads(sys.stdin.buffer.read()):
        case {"tool_input": ({"file_path": str(name)} | {"notebook_path": str(name)}) as edit} as event:
            file = Path(str(event.get("cwd") or "."), name).absolute()
        case _:
            return []
    root = Root.at(root_path, env)
    resource = Resource("file", path_from_root(root.path, str(file)), any_case=ignores_case(root.path))
    held = claims_against_harness(Store.of(root), resource, env.get(AGENT_VARIABLE))
    return touched_by(edit, root.path / resource.path, held)
