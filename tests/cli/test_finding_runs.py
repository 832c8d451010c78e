"""Finding a run from its repository or by its id, whichever store holds it."""

import shutil

import pytest

from roundtable.config.root import Root
from roundtable.views.locate import find_run
from tests.cli.test_completion import add_runs, offers


def ids(project, *words):
    return [run["run_id"] for run in project.cli("runs", *words, "--json").json]


def index_of(project):
    return project.home / ".local/state/roundtable/stores"


def other_repository(project, name="other"):
    (folder := project.root / name).mkdir()
    project.git("init", "-q", cwd=folder)
    return folder


def test_a_project_files_run_is_found_from_anywhere_in_its_repository_and_by_its_id(project):
    project.commit({"src/deep/notes.txt": "x\n"})
    project.git("worktree", "add", "-q", project.root / "linked")
    result = project.run().json
    run_id, elsewhere = result["run_id"], other_repository(project, "repo/nested")

    for folder in (".", "repo", "repo/src/deep", "linked"):
        project.cwd = project.root / folder
        assert project.cli("runs", "--json").json == [result]
    assert project.cli("report", "--json")["run_id"] == run_id
    assert "Fix add in calc.py" in project.cli("runs").stdout
    assert offers(project, "roundtable merge --run ")[0].startswith(run_id)

    project.cwd = elsewhere
    assert ids(project) == []
    assert project.cli("runs", "--all", "--json").json == [result | {"root": str(project.repo)}]
    assert project.cli("audit", "--run", run_id, "--json").json == project.audit()
    assert offers(project, "roundtable report --run 2")[0].startswith(run_id)
    found = find_run(Root.at(elsewhere, project.env), project.env, run_id)
    assert (found.project_file, found.root.path) == (project.file, project.repo)

    assert project.cli("clean", "--json")["removed"] == []
    project.cwd = project.repo / "src"
    assert project.cli("clean", "--json")["removed"] == [result["workspace"]]


def test_a_run_is_resumed_and_cancelled_without_its_file(project, model):
    project.config["budget"] = {"max_calls": 1}
    run_id = project.run(expect=3)["run_id"]
    del project.config["budget"]
    project.save()
    model.script("validator", hold := model.hold("It is never sent."))
    project.cwd = project.repo
    assert "is a pipeline" in project.cli("run", "--resume", "--headless", expect=2).stderr

    running = project.launch("run", "--resume", "--json")
    hold.wait()
    assert project.cli("cancel", "--run", run_id).stdout == f"Cancelled {run_id}.\n"
    running.wait(timeout=30)  # it does not wait for the call
    ended = running.finish(130)
    assert (ended["run_id"], ended["status"], ended["problems"]) == (
        run_id,
        "cancelled",
        ["it was cancelled"],
    )
    assert project.changed_on(ended["branch"]) == ["calc.py"]
    assert "already ended" in project.cli("cancel", "--run", run_id, expect=1).stderr


def test_a_teams_run_is_resumed_from_a_subfolder(team):
    team.config["budget"] = {"max_calls": 1}
    run_id = team.go(expect=3)["run_id"]
    team.config["budget"] = {"max_calls": 100}
    team.cwd = team.repo / "docs"
    team.cwd.mkdir()
    assert team.go("--resume", "--run", run_id)["outcome"] == "done"
    assert not any(team.cwd.iterdir())


def test_an_index_that_cannot_be_written_harms_no_run(project):
    project.write({".local/state/roundtable/stores": "not a folder"}, under=project.home)
    run_id = project.run()["run_id"]
    assert ids(project) == [run_id]  # its store is in the default place
    assert "cannot write in" in project.cli("runs", "--rebuild", expect=1).stderr


def test_a_lost_index_is_rebuilt_from_the_stores(project):
    project.config["runs_dir"] = "kept/apart"
    run_id = project.run()["run_id"]
    add_runs(other_repository(project) / ".roundtable/roundtable.db", "nightly")
    for repair in (["runs", project.file], ["runs", "--rebuild", "--root", project.root]):
        shutil.rmtree(index_of(project))
        assert ids(project, "--root", project.repo) == []
        project.cli(*repair)
        assert ids(project, "--root", project.repo) == [run_id]
    assert ids(project, "--all") == [run_id, "nightly"]


@pytest.mark.parametrize(
    "junk", [b"", b"\xff", b"[1]", b"{}", b'{"folder": 1, "place": 2}', b"[" * 10**5], ids=len
)
def test_a_damaged_entry_is_ignored(table, junk):
    add_runs(table.database, "nightly")
    table.write({"junk.json": junk}, under=index_of(table))
    assert ids(table, "--all") == ids(table, "--rebuild") == ["nightly"]
    assert not (index_of(table) / "junk.json").exists()


def test_stores_that_are_gone_or_damaged_are_left_out(table):
    add_runs(table.database, "ours")
    for name in ("gone", "damaged"):
        add_runs(other_repository(table, name) / ".roundtable/roundtable.db", name)
        table.cli("runs", "--root", table.root / name)
    shutil.rmtree(table.root / "gone")
    (table.root / "damaged/.roundtable/roundtable.db").write_text("not a database")
    listed = table.cli("runs", "--all", "--json")
    assert [run["run_id"] for run in listed.json] == ["ours"]
    assert "a store is left out" in listed.stderr
    assert "a store is left out" in table.cli("report", "--run", "damaged", expect=2).stderr


def test_an_id_that_several_repositories_use_means_the_nearest(table):
    for name in ("one", "two"):
        add_runs(other_repository(table, name) / ".roundtable/roundtable.db", "nightly")
        table.cli("runs", "--root", table.root / name)
    assert f"--root {table.root / 'two'}" in table.cli("cancel", "--run", "nightly", expect=2).stderr
    add_runs(table.database, "nightly")
    table.cli("cancel", "--run", "nightly")
    statuses = {run["root"]: run["status"] for run in table.cli("runs", "--all", "--json").json}
    assert [root for root, status in statuses.items() if status == "cancelled"] == [str(table.repo)]


def test_a_store_that_came_with_a_clone_is_not_taken_up(table):
    add_runs(table.repo / "runs/demo/roundtable.db", "theirs")
    table.commit({"runs/demo/owner.lock": ""})
    assert ids(table) == ids(table, "--rebuild") == []
