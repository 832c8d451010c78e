"""What the gateway and its own clients agree on."""

import hashlib
from pathlib import Path

MAX_BODY_BYTES = 4 * 2**20
ROOT_HEADER = "roundtable-root"  # so that a port which has changed hands leads to no other project
CALL_HEADER = "roundtable-call"  # the same each time that one call is sent
SESSION_HEADER = "roundtable-session"  # a bridge's identity
NAMES_HEADER = "roundtable-names"  # with `plain`, tools are listed with _ for .
SESSION_PATH = "/session"


def mark_of(root: Path) -> str:
    return hashlib.sha256(bytes(root)).hexdigest()[:32]
