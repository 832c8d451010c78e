"""`diff` and `merge`. Most tests start from a copy of one finished run."""

import shlex
import shutil
from contextlib import closing

import pytest

from roundtable.cli.changes import _coloured
from tests.support import filters
from tests.support.model import FIXED, FakeModel, writes
from tests.support.project import BROKEN
from tests.support.tasks import Tasks
from tests.support.team import task
from tests.workflows.pipeline.follow_ups import all_met, last_unmet

CHANGE = {"calc.py": FIXED, "docs/new.txt": "new\n"}


@pytest.fixture(scope="module")
def _finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with closing(FakeModel()) as model, closing(Tasks(folder, model, in_process=True)) as tasks:
        model.script("engineer", writes(**CHANGE))
        return tasks.repo, tasks.do("--quick").json


@pytest.fixture
def done(tasks, _finished):
    """A repository in which a run has fixed calc.py and added docs/new.txt, on the branch `done.branch`."""
    repo, result = _finished
    shutil.rmtree(tasks.repo)
    shutil.copytree(repo, tasks.repo)
    tasks.run_id, tasks.branch = result["run_id"], result["branch"]
    identify(tasks)
    return tasks


def identify(project):
    project.write({".gitconfig": "[user]\nname = Ann\nemail = ann@example.com\n"}, under=project.home)


def state(project):
    """Everything of the user's that a refused merge must leave as it is."""
    files = [path for path in project.repo.rglob("*") if not {".git", ".roundtable"} & set(path.parts)]
    return (
        project.git("status", "--long"),
        project.git("show-ref", "--head"),
        project.git("ls-files", "--stage"),
        {path: path.read_bytes() for path in files if path.is_file()},
    )


def refusal(project, *flags, expect=1):
    before = state(project)
    said = project.cli("merge", *flags, expect=expect).stderr
    assert state(project) == before
    return said


def shown(project, *flags):
    return [file["path"] for file in project.cli("diff", "--json", *flags)["files"]]


def on_branch(project, *commands):
    project.git("switch", "-q", project.branch)
    for command in commands:
        project.commit(command) if isinstance(command, dict) else project.git(*command.split())
    project.git("switch", "-q", "main")


def hook(project, name, script):
    project.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project.repo / ".git/hooks" / name).chmod(0o755)


def test_a_fast_forward_needs_no_identity_and_a_second_merge_does_nothing(done):
    (done.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    done.write({"notes.txt": "untracked, and not in the way\n", "src/x": ""})
    hook(done, "post-merge", "echo installing")
    done.cwd = done.repo / "src"
    merged = done.cli("merge", "--json")
    assert (merged["how"], merged["into"], merged.stderr) == ("fast_forward", "main", "installing\n")
    assert merged["commit"] == done.git("rev-parse", done.branch).strip()
    assert (done.repo / "calc.py").read_text() == FIXED
    assert "already merged" in done.cli("merge").stdout


def test_the_diff_stays_the_same_when_main_moves_on_and_takes_the_run(done):
    patch = done.cli("diff").stdout
    done.commit({"mine.txt": "mine\n"})
    assert done.cli("diff").stdout == patch
    assert done.cli("merge", "--json")["how"] == "merge_commit"
    assert done.git("log", "-1", "--format=%an %s") == f"Ann Merge branch '{done.branch}'\n"
    assert done.cli("diff").stdout == patch
    done.git("branch", "-d", done.branch)
    assert done.cli("diff").stdout == patch
    assert "already merged" in done.cli("merge").stdout


@pytest.mark.parametrize("update", ["merge -q --no-edit main", "rebase -q main"])
def test_the_diff_has_the_users_commits_on_the_branch_but_not_what_came_from_main(done, update):
    done.commit({"mine.txt": "mine\n"})
    on_branch(done, update, {"extra.txt": "extra\n"})
    assert shown(done) == ["calc.py", "docs/new.txt", "extra.txt"]


def test_a_piped_diff_applies_byte_for_byte(done):
    odd = {"image.bin": b"\0\xff\x01", "dos é.txt": b"a\r\nb\xe9", "esc.txt": b"\x1b[2J\n"}
    on_branch(done, odd, "mv test_calc.py test_add.py", "commit -qm Rename")
    done.git("config", "diff.noprefix", "true")
    (running := done.launch("diff")).wait(timeout=60)
    done.git("apply", "--index", running.logs[0])
    done.git("commit", "-qm", "Applied")
    assert done.git("diff", "main", done.branch) == ""
    assert done.cli("merge", "--json")["how"] == "already_merged"


def test_a_diff_for_a_terminal_shows_control_characters_as_text():
    text = _coloured("diff --git a/x b/x\n+++ b/x\n@@ -0,0 +1 @@\n+\x1b]0;title\x07\r\u202e\x9b\n")
    assert text.splitlines()[-1] == "\x1b[32m+\\x1b]0;title\\x07\\x0d\\u202e\\x9b\x1b[0m"


def conflicting(project):
    project.commit({"calc.py": BROKEN.replace("a - b", "b - a")})


def stopped_in(*command):
    def arrange(project):
        conflicting(project)
        with pytest.raises(AssertionError):
            project.git(*command, project.branch)

    return arrange


def failing_hook(name, script):
    def arrange(project):
        project.commit({"mine.txt": "mine\n"})
        hook(project, name, f"{script}; echo lint failed; exit 1")

    return arrange


def without_identity(project):
    project.commit({"mine.txt": "mine\n"})
    (project.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")


def only_fast_forwards(project):
    project.commit({"mine.txt": "mine\n"})
    project.git("config", "merge.ff", "only")


REFUSALS = {
    "conflict": (conflicting, "conflicts with main in calc.py"),
    "edit": (lambda it: it.write({"test_calc.py": "#\n"}), "uncommitted edits to test_calc.py"),
    "untracked": (lambda it: it.write({"docs/new.txt": "mine"}), "untracked files: docs/new.txt"),
    "ignored": (lambda it: it.write({"docs": "mine", ".git/info/exclude": "docs"}), "untracked files: docs,"),
    "folder": (lambda it: it.write({"docs/new.txt/a": "mine"}), "untracked files: docs/new.txt/a"),
    "detached": (lambda it: it.git("switch", "-q", "--detach"), "HEAD is detached"),
    "own branch": (lambda it: it.git("switch", "-q", it.branch), "own branch"),
    "merging": (stopped_in("merge"), "git merge --abort"),
    "rebasing": (stopped_in("rebase"), "git rebase --abort"),
    "deleted": (lambda it: it.git("branch", "-D", it.branch), "bring it back with `git branch"),
    "hook": (failing_hook("commit-msg", "true"), "│ lint failed"),
    "formatter": (failing_hook("pre-merge-commit", "echo >> calc.py"), "│ lint failed"),
    "identity": (without_identity, "user.email"),
    "ff only": (only_fast_forwards, "fast-forward"),
    "locked": (lambda it: it.write({".git/index.lock": ""}), "index.lock"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_merge_that_cannot_be_finished_changes_nothing(done, case):
    arrange, says = REFUSALS[case]
    arrange(done)
    assert says in refusal(done, "--force")


def test_a_linked_worktree_is_merged_into_and_another_repository_is_not(done):
    done.cli("runs")
    done.git("worktree", "add", "-q", "-b", "side", linked := done.root / "linked")
    assert done.cli("merge", "--root", linked, "--json")["into"] == "side"
    assert (done.repo / "calc.py").read_text() == BROKEN
    done.git("init", "-q", other := done.root / "other")
    assert f"--root {done.repo}" in refusal(done, "--run", done.run_id, "--root", other, expect=2)


def test_uncommitted_work_that_a_run_started_from_stays_out_of_the_history(tasks):
    identify(tasks)
    tasks.write({"calc.py": BROKEN.replace("a - b", "a * b"), "private.txt": "mine\n"})
    tasks.do("--quick", "--include-uncommitted")
    assert shown(tasks) == ["calc.py"]
    assert "the run started from them, so commit them" in refusal(tasks)
    tasks.git("commit", "-qam", "Mine")
    assert "work in private.txt that main lacks" in refusal(tasks)
    assert tasks.cli("merge", "--force", "--json")["how"] == "cherry_pick"
    assert (tasks.repo / "calc.py").read_text() == FIXED
    assert tasks.git("log", "--format=%s").splitlines() == ["Fix add in calc.py", "Mine", "work"]
    assert tasks.git("status", "--short") == "?? private.txt\n"
    tasks.commit({"calc.py": "# rewritten\n"})
    assert "already merged" in tasks.cli("merge").stdout


def test_a_follow_up_is_merged_after_its_run(tasks, model):
    identify(tasks)
    tasks.do("--quick")
    tasks.commit({"mine.txt": "mine\n"})
    tasks.cli("merge")
    model.script("engineer", writes(**{"more.txt": "more\n"}))
    model.script("validator", all_met)
    tasks.cli("continue", "Add more.txt")
    assert shown(tasks) == ["calc.py", "more.txt"]
    assert tasks.cli("merge", "--json")["how"] == "merge_commit"
    assert (tasks.repo / "more.txt").exists()


def test_a_cherry_pick_that_conflicts_is_undone(done):
    on_branch(done, {"extra.txt": "theirs\n"})
    done.git("commit", "-q", "--amend", "-m", "Amended")
    assert "shares no history" in refusal(done)
    done.git("reset", "-q", "--hard", f"{done.branch}~2")
    done.commit({"first.txt": "1\n"})
    on_branch(done, "rebase -q main")
    done.git("commit", "-q", "--amend", "-m", "Amended")
    done.commit({"extra.txt": "mine\n"})
    assert "run `git cherry-pick -x " in refusal(done)


def test_a_failed_run_needs_force_and_a_run_with_no_branch_is_passed_over(project, model):
    model.script("engineer", writes(**{"calc.py": "# still wrong\n"}))
    failed = project.run(expect=1)["run_id"]
    project.config["autonomy"] = 1
    planned = project.run()["run_id"]
    assert "no change on a branch" in project.cli("diff", "--run", planned, expect=2).stderr
    assert "! Failed: " in refusal(project)
    assert project.cli("merge", "--force", "--json")["run_id"] == failed  # from outside the repository
    assert (project.repo / "calc.py").read_text() == "# still wrong\n"


def test_a_run_that_has_succeeded_is_merged_with_what_needs_a_look(tasks, model):
    model.script("engineer", writes(**{"calc.py": FIXED, "debug.log.bak": "x\n"}))
    tasks.do("--quick")
    merged = tasks.cli("merge", "--json")
    assert (merged["how"], merged.stderr) == ("fast_forward", f"! {merged['to_look_at'][0]}\n")
    assert merged.stderr.startswith("! Stray file: ")


def test_a_follow_up_that_adds_nothing_leaves_the_accepted_work_easy_to_merge(tasks, model):
    tasks.defaults["budget"] = {"max_fix_rounds": 0}
    model.script("engineer", None, {"summary": "It does that already.", "files": []})
    tasks.do("--quick")
    assert "roundtable merge --run" in tasks.cli("continue", "Add numbers", expect=1).stdout
    assert "! The last follow-up has added nothing" in tasks.cli("merge").stderr
    assert (tasks.repo / "calc.py").read_text() == FIXED

    model.script("engineer", writes(**{"more.txt": "more\n"}))
    model.script("validator", last_unmet)
    tasks.go_on("Add more.txt", expect=1)
    assert "! Failed: " in refusal(tasks)


def test_a_teams_follow_up_that_lands_nothing_is_no_reason_to_ask(team, model):
    team.go()
    model.script("chair", {"tasks": [], "question": "Which file?"})
    team.go_on("Add more", expect=None)
    assert "! The last follow-up has added nothing" in team.cli("merge").stderr


@pytest.mark.long
def test_a_merge_checks_out_the_contents_of_lfs_files(tasks, model):
    identify(tasks)
    filters.use_lfs(tasks)
    model.script("engineer", writes(**{"calc.py": FIXED, "vault/a.txt": filters.NEW_SECRET}))
    tasks.do("--quick")
    tasks.commit({"vault/mine.txt": filters.SECRET})
    assert tasks.cli("merge", "--json")["how"] == "merge_commit"
    assert (tasks.repo / "vault/a.txt").read_text() == filters.NEW_SECRET
    assert tasks.git("status", "--porcelain") == ""
    filters.assert_no_plain_text(tasks)


@pytest.mark.slow
def test_from_a_subfolder_of_a_linked_worktree_with_spaces_in_its_path(tasks):
    tasks.commit({"src/a.txt": "a\n"})
    tasks.git("worktree", "add", "-q", "-b", "side", linked := tasks.root / "Ann's copy")
    tasks.cwd = linked / "src"
    tasks.save()
    assert "--root" not in tasks.cli("do", "Fix add", "--quick").stdout
    assert tasks.cli("merge", "--json")["into"] == "side"
    assert [(each / "calc.py").read_text() for each in (linked, tasks.repo)] == [FIXED, BROKEN]
    assert tasks.git("status", "--porcelain", cwd=linked) == ""


def test_a_plain_folder_gets_the_change_as_a_patch(project):
    shutil.rmtree(project.repo / ".git")
    project.run()
    assert "| git apply" in project.cli("merge", expect=2).stderr
    project.write({"patch": project.cli("diff").stdout}, under=project.root)
    project.git("apply", project.root / "patch")
    assert (project.repo / "calc.py").read_text() == FIXED


def test_the_commands_at_the_end_of_a_run_work_as_printed(project):
    project.save()
    printed = project.cli("run", project.file).stdout
    diff, merge, more = (shlex.split(line)[1:] for line in printed.split(" next ")[1].strip().splitlines())
    assert "continue" in more
    assert "+    return a + b" in project.cli(*diff).stdout
    assert "into main" in project.cli(*merge).stdout


def test_a_team_is_merged_once_it_has_ended(team, model):
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.implement(two=[hold := model.hold(writes(**{"two.txt": "2\n"}))])
    running = team.begin()
    hold.wait()
    assert shown(team) == ["one.txt"]
    assert "still going" in team.cli("merge", "--force", expect=1).stderr
    hold.released.set()
    running.finish(0)
    assert team.cli("merge", "--json")["how"] == "fast_forward"
    assert shown(team) == ["one.txt", "two.txt"]
