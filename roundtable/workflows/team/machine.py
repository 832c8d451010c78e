"""The check that nothing on this machine would fail every task of a team."""

from roundtable.core.disk import require_room, temporary_folder
from roundtable.sandbox import require_sandbox
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workspace.branch import PREFIX
from roundtable.workspace.branch_use import require_movable
from roundtable.workspace.ref_locks import lock_problem, locked_refs_under


def require_disks_and_branch(spec: TeamSpec) -> None:
    """Raise an outage if work could not be stored or landed now. It is cheap enough for every round."""
    workspace = spec.workspace
    state = [spec.root.database.parent, workspace.run_folder, workspace.path]
    require_room([*state, workspace.repository, temporary_folder(workspace.env)])
    if spec.branch:
        require_movable(workspace.objects, spec.branch)


def require_mended(spec: TeamSpec) -> None:
    """Raise for as long as any cause of a pause is left: a disk, the branch, a lock or the engine."""
    require_disks_and_branch(spec)
    repository = spec.workspace.repository
    folders = (f"refs/{PREFIX}/{spec.workspace.run_id}", f"refs/{PREFIX}/table")
    refs = [ref for folder in folders for ref in locked_refs_under(repository, folder)]
    if problem := lock_problem(repository, [f"refs/heads/{spec.branch}", *refs], packed_too=True):
        raise problem
    if spec.test_setup.sandbox.kind == "container" and not spec.test_setup.cluster:
        require_sandbox(spec.test_setup.sandbox)
