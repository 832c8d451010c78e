"""The header names, paths and limits that the gateway and its own clients share."""

import hashlib
from pathlib import Path

MAX_BODY_BYTES = 4 * 2**20
TOO_LARGE = f"the request is over the limit of {MAX_BODY_BYTES // 2**20} MiB; send less in one call"
ROOT_HEADER = "roundtable-root"  # lets a gateway refuse a request meant for another project
CALL_HEADER = "roundtable-call"  # the same each time that one call is sent
SESSION_HEADER = "roundtable-session"  # the id of a bridge's session
KEY_HEADER = "roundtable-key"  # holds `Root.bridges_key`, which shows that a bridge is the user's
NAMES_HEADER = "roundtable-names"  # with `plain`, tool names are listed with underscores in place of dots
SESSION_PATH = "/session"


def root_digest(root: Path) -> str:
    """Return the hash that identifies a project in the ROOT_HEADER."""
    return hashlib.sha256(bytes(root)).hexdigest()[:32]
