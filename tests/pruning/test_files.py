"""What a prune does to folders and refs that have been changed, moved or copied, and when it is cut short."""

import shutil
from pathlib import Path

import pytest

from roundtable.client.pruning.run_files import RunFiles
from roundtable.core.errors import Interrupted
from roundtable.workspace.turn_edits import CUT_OFF_EDITS
from tests.pruning.helpers import assert_refused, ids, private_refs, prune, reasons, workspaces
from tests.support.model import writes
from tests.workflows.attempts.helpers import WRONG


def fail(tasks):
    """Make a run that has failed, and so still has refs."""
    tasks.model.script("engineer", writes(**{"calc.py": WRONG}))
    result = tasks.do("--quick", expect=1)
    assert private_refs(tasks)
    return result


def precious_folder(project):
    project.write({"precious/implementer-1/file": "mine"}, under=project.root)
    return project.root / "precious"


def test_links_are_not_followed_and_edits_by_hand_are_saved(tasks):
    result, precious = tasks.do("--quick"), precious_folder(tasks)
    workspace = Path(result["workspace"])
    tasks.write({"notes.txt": "by hand\n", "locked/deep/file": "x"}, under=workspace)
    (workspace / "link").symlink_to(precious)
    (workspace / "locked").chmod(0o555)
    workspace.with_name(f"{workspace.name}.home").symlink_to(precious)
    (tasks.folder / result["run_id"] / "set-aside").symlink_to(precious)

    (saved,) = prune(tasks)["saved"]

    assert (precious / "implementer-1/file").read_text() == "mine"
    assert workspaces(tasks) == []
    assert ids(prune(tasks)) == []
    assert tasks.git("show", f"{saved}:notes.txt") == "by hand\n"


@pytest.mark.slow
def test_a_stash_of_the_users_and_edits_that_the_first_release_saved_are_kept(tasks):
    result = tasks.do("--quick")
    workspace, refs = Path(result["workspace"]), f"refs/roundtable/{result['run_id']}"
    for number, subject in enumerate(["Unfinished edits", CUT_OFF_EDITS], start=1):
        commit = tasks.git("commit-tree", "HEAD^{tree}", "-m", subject).strip()
        tasks.git("update-ref", f"{refs}/recovered-{number}", commit)
    tasks.write({"calc.py": "stashed\n"}, under=workspace)
    tasks.git("-C", str(workspace), "stash")
    tasks.write({"calc.py": "edited\n"}, under=workspace)

    earlier, edited, stashes = prune(tasks)["saved"]

    assert private_refs(tasks) == [earlier, edited] == [f"{refs}/recovered-1", f"{refs}/recovered-3"]
    assert tasks.git(f"--git-dir={stashes}/git-1", "show", "stash:calc.py") == "stashed\n"
    assert ids(prune(tasks)) == []


@pytest.mark.slow
def test_a_teams_workspace_that_is_a_link_is_only_unlinked(team, model):
    model.script("reviewer", {"vote": "veto", "reason_md": "No."})
    team.go(expect=1)
    workspace, precious = workspaces(team)[0], precious_folder(team)
    shutil.rmtree(workspace)
    workspace.symlink_to(precious)
    assert ids(prune(team))
    assert (workspaces(team), (precious / "implementer-1/file").exists()) == ([], True)


@pytest.mark.parametrize("key", ["path", "shared_folder"])
def test_a_recorded_path_that_is_not_ours_is_left_alone(tasks, key):
    tasks.do("--quick")
    precious = precious_folder(tasks)
    tasks.change(f"UPDATE runs SET facts = json_set(facts, '$.workspace.{key}', '{precious}')")
    assert ids(prune(tasks))
    assert (precious / "implementer-1/file").exists()


def test_a_copy_of_the_repository_prunes_only_itself_and_a_moved_one_all_of_its_own(tasks):
    run_id = fail(tasks)["run_id"]
    original, refs, files = tasks.repo, private_refs(tasks), workspaces(tasks)
    tasks.repo = tasks.cwd = shutil.copytree(
        original, tasks.root / "copy", ignore=shutil.ignore_patterns("*.sock")
    )
    assert ids(prune(tasks)) == [run_id]
    assert (private_refs(tasks), workspaces(tasks)) == ([], files)

    tasks.repo = tasks.cwd = original.rename(tasks.root / "moved")
    assert private_refs(tasks) == refs
    tasks.write({"notes.txt": "by hand\n"}, under=files[0])
    (saved,) = prune(tasks)["saved"]
    assert (private_refs(tasks), workspaces(tasks)) == ([saved], [])
    assert tasks.git("show", f"{saved}:notes.txt") == "by hand\n"


def test_a_workspace_whose_repository_is_gone_is_left_for_the_user_to_delete(project):
    result = project.run()
    shutil.rmtree(project.repo)
    assert "its repository is gone" in reasons(prune(project))[result["run_id"]]
    shutil.rmtree(result["workspace"])
    assert ids(prune(project)) == [result["run_id"]]


@pytest.mark.slow
def test_a_workspace_that_has_moved_with_its_store_is_left_too(project):
    run_id = project.run()["run_id"]
    project.change("UPDATE runs SET facts = replace(facts, '/runs/', '/old/')")
    assert "it has been moved" in reasons(prune(project))[run_id]


@pytest.mark.slow
def test_a_run_on_a_plain_folder_keeps_the_repository_that_has_its_branch(project):
    shutil.rmtree(project.repo / ".git")
    project.run()
    diff = project.cli("diff").stdout
    assert ids(prune(project))
    assert project.cli("diff").stdout == diff != ""


def test_a_prune_that_was_cut_short_is_finished_by_the_next(tasks, monkeypatch):
    run_id = fail(tasks)["run_id"]

    def stop(_):
        raise Interrupted("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(RunFiles, "remove", stop)
        assert "is not fully pruned" in prune(tasks, expect=1).stderr
    assert_refused(tasks, "continue")
    assert ids(prune(tasks, age="30d")) == [run_id]
    assert private_refs(tasks) == workspaces(tasks) == []


@pytest.mark.slow
def test_a_locked_ref_is_reported_and_the_other_runs_are_pruned(tasks):
    first, second = (fail(tasks)["run_id"] for _ in range(2))
    ref = next(each for each in private_refs(tasks) if first in each)
    (lock := tasks.repo / ".git" / f"{ref}.lock").touch()
    result = prune(tasks, expect=1)
    assert (ids(result), first in result.stderr) == ([second], True)
    lock.unlink()
    assert ids(prune(tasks)) == [first]
