"""The addresses of stores and runs in the page."""

import hashlib
import re
from urllib.parse import quote

from roundtable.store.project_folder import ProjectFolder
from roundtable.views.approvals import ApprovalView

RUN_ROUTE = "/runs/{store}/{run}"


def store_key(folder: ProjectFolder) -> str:
    """Return a store's name in an address: that of its repository or project, and a hash of its path."""
    name = folder.path.parents[1].name if folder.named_database else folder.path.name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return f"{readable or 'runs'}-{hashlib.sha256(bytes(folder.database)).hexdigest()[:6]}"


def run_url(folder: ProjectFolder, run_id: str) -> str:
    return RUN_ROUTE.format(store=store_key(folder), run=quote(run_id, safe=""))


def proposal_url(folder: ProjectFolder, proposal_id: str) -> str:
    return f"/proposals/{store_key(folder)}/{quote(proposal_id, safe='')}"


def approval_url(folder: ProjectFolder, approval: ApprovalView) -> str:
    """Return the address at which an approval is answered: for a patch, that of its diff."""
    if approval.proposal_id:
        return proposal_url(folder, approval.proposal_id)
    return f"/approvals/{store_key(folder)}/{quote(approval.id, safe='')}"
