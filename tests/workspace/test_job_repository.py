"""Jobs have git's usual commands in a git folder of their own, and cannot reach the user's with them."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace
from tests.support.model import FIXED
from tests.support.project import BROKEN
from tests.support.waiting import until

FIX = "sed -i 's/a - b/a + b/' calc.py"
INHERITED = {"GIT_DIR": "", "GIT_INDEX_FILE": "index", "GIT_CONFIG": "config"}
MEDDLE = """git stash; git stash pop; git stash clear; git config core.hooksPath .husky; git config a.b c
    echo 'exit 1' > "$(git rev-parse --git-common-dir)/hooks/pre-push"; git branch -f mine; git branch -D side
    git tag -f mine; git tag -d v1; git notes add -f -m note; git push origin HEAD:refs/heads/pushed
    git worktree add -q --detach "$HOME/worktree-$$"; git gc -q --prune=now"""


def git_folder(folder):
    """Return the files of a git folder, without the objects and the refs that a run may add."""
    return {
        name: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
        and not re.match(r"objects/|(logs/)?refs/(heads/)?roundtable/", name := str(path.relative_to(folder)))
    }


def add_history(project):
    """Give the repository a tag, a branch, a stash, and a remote that leads back to itself."""
    project.git("tag", "-a", "-m", "one", "v1")
    project.git("branch", "side")
    project.git("remote", "add", "origin", str(project.repo))
    project.write({"calc.py": "the user's unfinished work"})
    project.git("stash", "-q")


def add_submodule(project):
    library = project.root / "library"
    library.mkdir()
    project.git("init", "-q", cwd=library)
    project.commit({"lib.txt": "old\n"}, under=library)
    project.git("submodule", "add", "-q", str(library), "library")
    project.commit({})


class Job:
    """A workspace of the project's repository, in which a test runs shell commands as a job would."""

    def __init__(self, project, checkout=None, path=None):
        self.project, notes = project, project.root / "notes"
        notes.mkdir()
        source = locate(checkout or project.repo, project.env)
        self.workspace = Workspace(
            run_id="r", run_folder=notes, path=path or notes / "workspace", source=source, env=project.env
        )
        self.start = self.workspace.checkout.commit_id("HEAD")
        self.workspace.initialise()
        assert self.workspace.create(self.start) == []
        self.workspace.mark_ready(True)

    def shell(self, script):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=self.workspace.path, env=self.project.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def run(self, script):
        with self.workspace.at(self.start):
            return self.shell(script)

    def edit(self, script):
        """Return the paths that a turn has changed, and the warnings about it."""
        with self.workspace.at(self.start, editing=True) as tree:
            self.shell(script)
            warnings = self.workspace.edits.recover_job_commits(tree)
            commit = self.workspace.edits.commit(tree)
        return self.workspace.objects.text("diff", "--name-only", self.start, commit).split(), warnings


def test_set_up_the_engineer_and_the_tests_leave_the_users_git_folder_as_it_was(project):
    add_history(project)
    before = git_folder(project.repo / ".git")
    project.env |= {name: str(project.repo / ".git" / file) for name, file in INHERITED.items()}
    project.set(setup_command=f"{MEDDLE}; true", test_command=f"{MEDDLE}; grep -q 'a + b' calc.py")
    project.seat_script("engineer", f"{MEDDLE}; {FIX}; git commit -qam mine; echo Done")
    branch = project.run()["branch"]
    assert git_folder(project.repo / ".git") == before
    assert project.changed_on(branch) == ["calc.py"]
    assert project.git("show", f"{branch}:calc.py") == FIXED


def test_nor_do_a_teams_seats_and_the_merge_queues_tests(team):
    add_history(team)
    before = git_folder(team.repo / ".git")
    team.config |= {"setup_command": f"{MEDDLE}; true", "test_command": f"{MEDDLE}; true"}
    team.seat_program("implementers", "sh", "-c", f"{MEDDLE}; {FIX}; git stash; echo Done")
    assert team.git("show", f"{team.go()['branch']}:calc.py") == FIXED
    assert git_folder(team.repo / ".git") == before


def test_a_job_sees_the_history_and_what_set_up_configured_but_nothing_of_an_earlier_job(project):
    add_history(project)
    project.commit({"hooks/pre-commit": "#!/bin/sh\necho hook ran > hook.log\n"})
    (project.repo / "hooks/pre-commit").chmod(0o755)
    project.commit({})
    job = Job(project)
    job.run("git config core.hooksPath hooks; git tag -a -m two from-set-up HEAD^")
    job.workspace.mark_set_up(job.start)
    job.run(f"git config core.hooksPath none; git branch earlier; {FIX}; git stash; git merge side")

    assert job.run("git status --short; git stash list; git branch --list earlier") == ""
    assert re.fullmatch(r"from-set-up-1-\w+\nv1\n", job.run("git describe; git describe side"))
    assert job.run("git blame -s calc.py; git rev-list --count main").endswith("return a - b\n3\n")
    assert (
        job.run("git commit -q --allow-empty -m x; git gc -q; git fsck --no-dangling; cat hook.log")
        == "hook ran\n"
    )


def test_a_job_neither_runs_nor_replaces_the_users_global_hooks(project):
    project.write({"hooks/pre-commit": "#!/bin/sh\nexit 1\n"}, under=project.home)
    (project.home / "hooks/pre-commit").chmod(0o755)
    project.git("config", "--global", "core.hooksPath", "~/hooks")
    install = 'touch "$(git rev-parse --git-path hooks)/pre-push"'
    assert Job(project).run(f"{install}; git commit -q --allow-empty -m x && echo done") == "done\n"
    assert not (project.home / "hooks/pre-push").exists()


NEW = "echo new > new.txt"
COMMIT = "git add -A; git commit -qm mine"


@pytest.mark.parametrize(
    ("script", "is_taken_from_git"),
    [
        (f"git switch -qc fix; {FIX}; {COMMIT}; {NEW}", False),
        (f"{FIX}; {NEW}; {COMMIT}; git commit -q --amend -m better; rm -rf .git; git init -q", False),
        (f"{FIX}; {NEW}; git stash -q", True),
        (f"{FIX}; {NEW}; git stash -qu; git gc -q", True),
        (f"{FIX}; {NEW}; {COMMIT}; git switch -q main", True),
        (f"git switch -qc fix; {NEW}; {COMMIT}; {FIX}; git stash -q; git switch -q main", True),
        (f"git worktree add -qb fix $HOME/other; cd $HOME/other; {FIX}; {NEW}; {COMMIT}", True),
    ],
)
def test_edits_are_found_wherever_git_has_put_them(project, script, is_taken_from_git):
    changed, warnings = Job(project).edit(script)
    assert changed == ["calc.py", "new.txt"]
    assert ["were taken from there" in warning for warning in warnings] == [True] * is_taken_from_git


def test_a_stash_beside_other_edits_and_a_worktree_inside_are_set_aside(project):
    job = Job(project)
    changed, (worktree, stash) = job.edit(
        f"echo first try >> test_calc.py; git stash -q; {FIX}; git worktree add -q --detach old; touch old/x"
    )
    assert changed == ["calc.py"]
    job.workspace.remove()
    assert Path(worktree.partition(" was moved to ")[2], "x").exists()
    command = re.search("`(.+)`", stash)[1]
    assert b"first try" in subprocess.check_output(command, shell=True, cwd=project.root, env=project.env)


def test_the_stash_of_a_killed_turn_is_saved(project):
    job = Job(project)
    with job.workspace.at(job.start, editing=True):
        job.shell(f"{FIX}; git stash -q")
    job.workspace.remove()
    assert project.git("for-each-ref", "--format=%(refname)", "refs/roundtable").split() == [
        saved := "refs/roundtable/r/recovered-1"
    ]
    assert project.git("show", f"{saved}:calc.py") == FIXED


def test_roundtable_runs_nothing_that_a_job_has_configured_even_in_a_submodule(project):
    add_submodule(project)
    job, before, trap = Job(project), git_folder(project.repo / ".git"), project.root / "sprung"
    traps = f"""git config core.fsmonitor 'touch {trap}'; git config filter.t.clean 'touch {trap}; cat'
        git config filter.t.smudge 'touch {trap}; cat'; echo '* filter=t' > .git/info/attributes
        for hook in reference-transaction post-index-change; do ln -s $HOME/hook .git/hooks/$hook; done"""
    project.write({"hook": f"#!/bin/sh\ntouch {trap}\n"}, under=project.home)
    (project.home / "hook").chmod(0o755)
    inside = f"cd library; git log; git branch x; git push origin x || true; echo new > lib.txt; {traps}"

    changed, _ = job.edit(f"{FIX}; git stash -q; git submodule update --init; {traps}; {inside}")

    assert changed == ["calc.py"]
    assert job.run("cat library/lib.txt; git status --short; git -C library branch --list x") == "old\n"
    assert not trap.exists()
    assert git_folder(project.repo / ".git") == before


@pytest.mark.slow
@pytest.mark.parametrize(("name", "start"), [("lfs", "lfs install --local"), ("git-crypt", "crypt init")])
def test_a_jobs_git_has_the_users_filters(project, name, start):
    for tool in ("git-lfs", "git-crypt"):
        (project.bin / tool).symlink_to(shutil.which(tool))
    project.git(*start.split())
    project.commit({".gitattributes": f"*.bin filter={name} -text\n", "a.bin": "one\n"})
    job, before = Job(project), git_folder(project.repo / ".git")

    seen = job.run("echo two > a.bin; git stash -q; cat a.bin; git stash pop -q; cat a.bin")
    assert seen == "one\ntwo\n"
    assert git_folder(project.repo / ".git") == before
    assert job.edit("echo three > a.bin; git stash -q")[0] == ["a.bin"]
    assert (job.workspace.path / "a.bin").read_text() == "three\n"


def test_work_that_cannot_be_checked_out_is_set_aside_and_deletes_no_file(project):
    project.git("config", "filter.picky.clean", "cat")
    project.git("config", "filter.picky.smudge", "sed '/a + b/q1'")
    project.git("config", "filter.picky.required", "true")
    project.commit({".gitattributes": "calc.py filter=picky\n"})
    changed, (warning,) = Job(project).edit(f"{FIX}; git stash -q")
    assert (changed, "holds edits that are not in the change" in warning) == ([], True)


def test_git_finds_no_repository_above_a_workspace(project):
    job = Job(project, path=project.repo / "state/workspace")
    assert job.run("git -C .. log || echo none; rm -rf .git; git log || echo none") == "none\nnone\n"
    assert job.run("git status --short") == project.git("status", "--short") == ""


def test_the_users_gc_takes_nothing_that_is_checked_out(project):
    job = Job(project)
    job.start = project.git("commit-tree", "-m", "on no branch", "HEAD^{tree}").strip()
    gc = f"git -C {project.repo} gc -q --prune=now"
    assert job.edit(f"{FIX}; git stash -q; {gc}; git stash pop; git log") == (["calc.py"], [])


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_finished_runs_workspace_is_cleaned_after_gc_has_taken_its_commits(project, is_edited):
    project.set(setup_command="echo made > by-set-up")
    workspace = Path(project.run()["workspace"])
    project.git("gc", "-q", "--prune=now")
    if is_edited:
        (workspace / "calc.py").write_text("my own edit")
    saved = project.cli("clean", project.file, "--json")["saved"]
    assert [project.git("show", f"{ref}:calc.py") for ref in saved] == ["my own edit"] * is_edited
    assert not workspace.exists()


@pytest.mark.parametrize("kind", ["shallow clone", "partial clone", "linked worktree", "shared clone"])
def test_other_kinds_of_checkout(project, kind):
    project.commit({"calc.py": f"# Adds.\n{BROKEN}"})
    project.git("config", "uploadpack.allowFilter", "true")
    checkout, url = project.root / "checkout", project.repo.as_uri()
    how = {
        "shallow clone": ("clone", "-q", "--depth=1", url),
        "partial clone": ("clone", "-q", "--filter=blob:none", url),
        "linked worktree": ("worktree", "add", "-q"),
        "shared clone": ("clone", "-q", "--shared", str(project.repo)),
    }
    project.git(*how[kind], str(checkout))
    repository = locate(checkout, project.env).repository
    before, job = git_folder(repository), Job(project, checkout)
    history = job.run("git log -p; git blame calc.py; git gc -q")
    assert history.count("\nAuthor: ") == (1 if kind == "shallow clone" else 2)
    assert job.edit(f"{FIX}; git stash -q; git stash pop; git commit -qam mine") == (["calc.py"], [])
    assert git_folder(repository) == before


def test_a_hook_of_the_users_that_stashes_does_not_reach_their_stash(project):
    add_history(project)
    project.write(
        {".git/hooks/pre-commit": "#!/bin/sh\ngit stash clear; git config hooks.word > $HOME/word\n"}
    )
    (project.repo / ".git/hooks/pre-commit").chmod(0o755)
    project.write({"work.config": "[hooks]\nword = found\n"}, under=project.home)
    project.git("config", "--global", f"includeIf.gitdir:{project.repo}/.path", "work.config")
    project.set(git={"hooks": True})
    before = git_folder(project.repo / ".git")
    assert "hooks or signing" not in project.run().stderr
    assert (project.home / "word").read_text() == "found\n"
    assert git_folder(project.repo / ".git") == before


@pytest.mark.parametrize("is_used_again", [True, False])
def test_a_linked_worktree_of_an_earlier_release_is_taken_over_with_its_edits(project, is_used_again):
    job = Job(project)
    workspace = job.workspace
    for folder in (workspace.path, workspace.run_folder / "git"):
        shutil.rmtree(folder)
    project.git("worktree", "add", "-q", "--detach", str(workspace.path))
    (workspace.run_folder / "editing").write_text(job.start)
    job.shell(f"{FIX}; touch .env")

    assert workspace.is_ready
    if is_used_again:
        assert job.run("cat .env calc.py; git rev-parse --git-common-dir") == f"{BROKEN}.git\n"
    else:
        workspace.remove()
    assert project.git("show", "refs/roundtable/r/recovered-1:calc.py") == FIXED
    assert not (project.repo / ".git/worktrees").exists()


def test_an_edit_that_keeps_a_files_size_and_time_is_found_whatever_the_users_git_trusts(project):
    for name, value in {"ignoreStat": "true", "trustCtime": "false", "checkStat": "minimal"}.items():
        project.git("config", f"core.{name}", value)
    workspace = (job := Job(project)).workspace
    with workspace.at(job.start) as tree:
        os.utime(file := workspace.path / "calc.py", (1, 1))
        tree.git.run("update-index", "--really-refresh")
        until(lambda: time.time() > int(file.stat().st_ctime) + 1.1)  # git compares whole seconds
        file.write_text(FIXED)
        os.utime(file, (1, 1))
        assert tree.may_have_changed(tree.untracked())
        assert project.git("show", f"{tree.snapshot('Edits')}:calc.py") == FIXED
