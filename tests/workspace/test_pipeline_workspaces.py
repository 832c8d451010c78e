import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.model import FIXED, writes
from tests.support.project import BROKEN, TESTS

FIX = "sed -i 's/a - b/a + b/' calc.py"


@pytest.mark.slow
def test_eight_runs_at_once_on_one_repository(project, model):
    project.save()
    files = [project.file] * 5  # five share a store, and so a supervisor
    for name in ("x", "y", "z"):
        files.append(project.root / f"{name}.yaml")
        files[-1].write_text(project.file.read_text().replace("name: demo", f"name: {name}"))
    results = [run.finish(0) for run in [project.launch("run", file, "--json") for file in files]]
    branches = project.git("branch", "--format=%(refname:short)").split()
    assert sorted(branches) == sorted(["main", *(result["branch"] for result in results)])
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert len(model.requests) == 8 * 5
    assert not any("lock" in result.stderr for result in results)


def test_uncommitted_files_are_named_when_left_out_and_can_be_included(project, model):
    project.write({"helper.py": "", "test_calc.py": TESTS + "import helper\n"})
    status = project.git("status", "--porcelain")
    assert "lacks your uncommitted changes to test_calc.py, helper.py" in project.run().stderr

    project.set(include_uncommitted=True)
    branch = project.run()["branch"]
    assert project.changed_on(f"{branch}^") == ["helper.py", "test_calc.py"]
    assert project.git("diff", "--name-only", f"{branch}^", branch) == "calc.py\n"
    assert project.git("status", "--porcelain") == status


def test_no_change_is_a_failure(project, model):
    project.set(test_command="true")
    model.script("engineer", writes(**{"calc.py": BROKEN}))
    result = project.run(expect=1)
    assert "no change" in result.stderr
    assert (result["branch"], project.git("branch")) == (None, "* main\n")


def test_an_emptied_workspace_is_shown_and_is_no_success(project):
    project.set(test_command="true")
    project.seat_script("engineer", "rm -rf ./* .git; echo All done")
    result = project.run(expect=1)
    assert "deleted every file" in result.stderr
    assert "| `test_calc.py` | deleted |" in result.report
    assert (project.repo / "calc.py").read_text() == BROKEN


def test_a_crashed_engineers_file_can_be_recovered_after_clean(project):
    project.seat_script("engineer", "echo precious > notes.txt; kill -9 $$")
    result = project.run(expect=1)
    project.cli("clean", project.file)
    assert not Path(result["workspace"]).exists()
    ref = f"refs/roundtable/{result['run_id']}/recovered-1"
    assert ref in result.report
    project.git("gc", "-q", "--prune=now")
    assert project.git("show", f"{ref}:notes.txt") == "precious\n"


def test_hostile_git_settings_and_a_submodule(project):
    library = project.root / "library"
    library.mkdir()
    project.git("init", "-q", cwd=library)
    project.commit({"lib.txt": "from the submodule"}, under=library)
    project.git("submodule", "add", "-q", str(library), "vendor/library")
    project.commit({})
    shutil.rmtree(library)  # so that it has to come from the checkout
    hooks = [
        project.repo / ".git/hooks" / name
        for name in ("post-checkout", "pre-commit", "reference-transaction")
    ]
    for hook in hooks:
        project.write({hook: "#!/bin/sh\nexit 1\n"})
        hook.chmod(0o755)
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "user.useConfigOnly", "true")
    settings = (project.repo / ".git/config").read_text()
    project.set(test_command="grep -q submodule vendor/library/lib.txt && grep -q 'a + b' calc.py")

    branch = project.run()["branch"]

    assert (project.repo / ".git/config").read_text() == settings
    assert project.changed_on(branch) == ["calc.py"]
    project.git("-c", "core.hooksPath=/dev/null", "switch", branch)
    assert (project.repo / "calc.py").read_text() == FIXED


def test_edits_inside_a_submodule_are_not_tested_since_the_branch_cannot_hold_them(project):
    library = project.root / "library"
    library.mkdir()
    project.git("init", "-q", cwd=library)
    project.commit({"lib.txt": "old"}, under=library)
    project.git("submodule", "add", "-q", "../library", "library")
    project.commit({})
    project.git("submodule", "deinit", "-q", "library")  # so that it has to come from its address
    project.set(test_command="grep -q old library/lib.txt")
    project.seat_script("engineer", f"{FIX}; echo new > library/lib.txt")
    assert "edits inside a submodule cannot be kept: library" in project.run().stderr


def test_the_branch_holds_only_the_engineers_change(project):
    project.commit({"deps.lock": "old\n", ".gitignore": "!.env\n"})
    project.write({".env": "A=1\n"})
    project.git("branch", "users-own")
    project.set(
        copy_files=[".env"],
        setup_command="echo new > deps.lock; echo x > generated.txt; mkdir env; touch env/pyvenv.cfg",
        test_command="touch litter; grep -q new deps.lock && cat generated.txt .env env/pyvenv.cfg",
    )
    caches = "mkdir __pycache__ .pytest_cache; touch __pycache__/a.pyc .pytest_cache/b"
    commits = "git add -Af; git -c user.name=a -c user.email=a@b commit -qm mine"
    project.seat_script("engineer", f"{FIX}; {caches}; {commits}; git symbolic-ref HEAD refs/heads/users-own")
    assert project.changed_on(project.run()["branch"]) == ["calc.py"]
    assert project.git("rev-parse", "users-own") == project.git("rev-parse", "main")


def test_base_ref_goes_on_from_an_earlier_runs_branch(project, model):
    first = project.run()["branch"]
    project.set(base_ref=first)
    model.script("engineer", writes(**{"NOTES.md": "add adds\n"}))
    assert project.changed_on(project.run()["branch"]) == ["NOTES.md", "calc.py"]


@pytest.mark.parametrize("kind", ["plain folder", "greenfield"])
def test_a_project_without_git_gets_a_repository_that_outlives_clean(project, kind):
    shutil.rmtree(project.repo / ".git")
    project.set(repo=None if kind == "greenfield" else "repo")
    project.save()
    clone = next(it for it in project.cli("run", "project.yaml").stdout.splitlines() if "git clone" in it)
    project.cli("clean", project.file)
    subprocess.run(clone, shell=True, cwd=project.root, env=project.env, check=True)
    files = sorted(path.name for path in (project.root / "demo-result").glob("*.py"))
    assert files == (["calc.py"] if kind == "greenfield" else ["calc.py", "test_calc.py"])
    assert sorted(path.name for path in project.repo.iterdir()) == ["calc.py", "test_calc.py"]
    assert (project.repo / "calc.py").read_text() == BROKEN


def test_a_folder_of_a_larger_repository(project, model):
    project.commit({"services/api/calc.py": BROKEN})
    project.set(repo="repo/services/api")
    assert project.changed_on(project.run()["branch"]) == ["services/api/calc.py"]
    assert "test_calc.py" not in model.prompts("engineer")[0]


def test_runs_inside_the_repository_hide_from_git_and_keep_workspaces_outside(project):
    project.file = project.repo / "project.yaml"
    project.set(repo=".")
    result = project.run()
    assert Path(result["report"]).is_relative_to(project.repo / "runs/demo")
    assert Path(result["workspace"]).is_relative_to(project.home / ".local/state/roundtable")
    assert project.git("status", "--porcelain") == "?? project.yaml\n"


def test_spaces_accents_and_a_tilde_in_paths(project):
    project.repo = project.repo.rename(project.home / "mon dépôt [1]")
    project.config["runs_dir"] = "~/mes exécutions #1?"
    project.set(repo="~/mon dépôt [1]", name=2024)
    project.use_pytest()
    assert "After: 2 passed" in project.run().report


def test_clean_keeps_branches_reports_unfinished_runs_and_the_users_own_edits(project):
    done = project.run()
    Path(done["workspace"], "calc.py").write_text("my own edit")
    project.config["budget"] = {"max_calls": 3}
    halted = project.run(expect=3)

    cleaned = project.cli("clean", project.file, "--json")

    assert cleaned["removed"] == [done["workspace"]]
    assert project.git("show", f"{cleaned['saved'][0]}:calc.py") == "my own edit"
    assert project.changed_on(done["branch"]) == ["calc.py"]
    assert "succeeded" in done.report
    assert project.cli("clean", project.file, "--all", "--json")["removed"] == [halted["workspace"]]
    assert len(project.git("worktree", "list").splitlines()) == 1
    del project.config["budget"]
    assert project.run("--resume")["run_id"] == halted["run_id"]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"setup_command": "echo no network; exit 7"}, "setup_command failed (exit status 7):\nno network"),
        ({"test_command": "no-such-runner -q"}, "test_command cannot start"),
        ({"test_command": "python -m no_such_runner"}, "No module named no_such_runner"),
        ({"test_command": "python -m pytest --no-such-flag"}, "unrecognized arguments"),
    ],
)
def test_a_broken_set_up_exits_2_before_any_call_and_can_be_fixed(project, model, keys, says):
    working = dict(project.config["project"])
    project.set(**keys)
    assert says in project.run(expect=2).stderr
    assert (model.requests, project.git("branch")) == ([], "* main\n")
    project.config["project"] = working
    project.run("--resume")


@pytest.mark.parametrize(
    ("hook", "warning"),
    [
        ("echo Hooked: yes >> $1", None),
        ("echo no thanks; exit 1", "failed (no thanks)"),
    ],
)
def test_the_users_hooks_run_when_asked_for_and_the_work_is_kept_either_way(project, hook, warning):
    project.write({".git/hooks/commit-msg": f"#!/bin/sh\n{hook}\n"})
    (project.repo / ".git/hooks/commit-msg").chmod(0o755)
    project.set(git={"hooks": True})
    result = project.run()
    assert project.changed_on(result["branch"]) == ["calc.py"]
    assert ("Hooked: yes" in project.git("log", "-1", result["branch"])) == (warning is None)
    assert (warning or "") in result.stderr


def test_signing_is_used_when_asked_for(project):
    signer = project.bin / "signer"
    signer.write_text("#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo SIGNATURE\n")
    signer.chmod(0o755)
    project.git("config", "gpg.program", str(signer))
    project.set(git={"sign": True})
    assert "gpgsig SIGNATURE" in project.git("cat-file", "commit", project.run()["branch"])


def test_a_resume_never_moves_a_branch_that_the_user_has_built_on(project, model):
    model.script("engineer", writes(**{"calc.py": "wrong"}), None)
    project.config["budget"] = {"max_fix_rounds": 0}
    branch = project.run(expect=1)["branch"]
    project.git("switch", "-q", branch)
    project.commit({"mine.txt": "mine"})
    del project.config["budget"]
    assert "so it was left alone" in project.run("--resume", expect=1).stderr
    assert project.git("show", f"{branch}:mine.txt") == "mine"


@pytest.mark.parametrize("setup", [None, "mkdir lib; touch lib/helper.py.lock"])
def test_tests_cannot_lean_on_an_ignored_file_that_the_branch_would_lack(project, setup):
    project.commit({".gitignore": "lib/\n"})
    project.set(test_command="cat lib/helper.py", setup_command=setup)
    project.seat_script("engineer", f"{FIX}; mkdir -p lib; echo precious > lib/helper.py")
    result = project.run(expect=1)
    assert "git ignores these new files" in result.stderr
    assert (project.folder / result["run_id"] / "set-aside/lib/helper.py").read_text() == "precious\n"


def test_a_sparse_checkouts_missing_files_are_not_deletions(project):
    project.commit({"near/a": "a", "far/b": "b"})
    project.git("sparse-checkout", "set", "near")
    project.write({"near/new": "new"})
    project.set(include_uncommitted=True)
    assert project.changed_on(project.run()["branch"]) == ["calc.py", "near/new"]


def test_a_plain_folders_ignored_files_and_dotenv_are_named_not_committed(project):
    shutil.rmtree(project.repo / ".git")
    project.write({".gitignore": "data/\n", "data/big.csv": "", ".env": "A=1", "__pycache__/a.pyc": ""})
    assert "ignored files were not copied: .env, data/." in project.run().stderr


def test_a_new_file_passes_through_gits_filters(project, model):
    project.git("config", "filter.shout.clean", "sed s/quiet/LOUD/")
    project.commit({".gitattributes": "*.txt filter=shout\n"})
    model.script("engineer", writes(**{"calc.py": FIXED, "new.txt": "quiet\n"}))
    assert project.git("show", f"{project.run()['branch']}:new.txt") == "LOUD\n"


def test_git_settings_in_the_environment_are_not_taken_for_keys(project):
    project.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "From CI"}
    project.env["EMAIL"] = "ci@example.com"
    assert project.git("log", "-1", "--format=%an", project.run()["branch"]) == "From CI\n"


def test_files_in_a_nested_repository_reach_the_branch(project):
    project.seat_script("engineer", f"{FIX}; git init -q lib; git init -q lib/inner; touch lib/a lib/inner/b")
    assert project.changed_on(project.run()["branch"]) == ["calc.py", "lib/a", "lib/inner/b"]


def test_files_that_are_one_where_case_is_ignored_do_not_get_each_others_contents(project, monkeypatch):
    """The engineer does to them what such a file system would. On exFAT, FUSE's caches hide that from git."""
    monkeypatch.setattr("roundtable.core.spelling.ignores_case", lambda at: at.is_relative_to(project.folder))
    project.commit({"README": "one\n", "readme": "another\n", "Docs/a": "a\n", "docs/b": "b\n"})
    script = f"cp readme README; cp docs/b Docs/b; printf '{FIXED}' > calc.py; echo Done."
    project.seat_script("engineer", script)
    result = project.run()
    assert project.changed_on(result["branch"]) == ["calc.py"]
    assert "one file for names such as README and readme" in result.stderr
