"""The hook that stops Claude Code's edit of what another agent holds. It only reads the store."""

import json
import sys
import time
from pathlib import Path

from roundtable.cli.common import environment, say
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.paths import OutsideTheRoot, path_from_root
from roundtable.table.claims import Claim
from roundtable.table.edit_guard import held_by_others, session_beside_us, touched_by
from roundtable.table.resources import Resource

ALLOW, WARN, BLOCK = 0, 1, 2  # as Claude Code reads a hook's exit status
AGENT_VARIABLE = "ROUNDTABLE_AGENT"


def judge_an_edit(path: Path) -> int:
    """A fault of ours is shown to the user, and does not lock them out of their own files."""
    try:
        held = _in_the_way(path)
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


def _in_the_way(root_path: Path) -> list[Claim]:
    env = environment()
    match json.loads(sys.stdin.buffer.read()):
        case {"tool_input": ({"file_path": str(name)} | {"notebook_path": str(name)}) as edit} as event:
            file = Path(str(event.get("cwd") or "."), name).absolute()
        case _:
            return []
    root = Root.at(root_path, env)
    resource = Resource("file", path_from_root(root.path, str(file)))
    with root.reader.snapshot(or_empty=True) as db:
        session, agent = session_beside_us(db), env.get(AGENT_VARIABLE)

        def is_ours(claim: Claim) -> bool:
            return claim.agent_id in (agent, session) or bool(session and claim.session_id == session)

        held = held_by_others(db, time.time(), resource, is_ours)
    return touched_by(edit, root.path / resource.path, held)
