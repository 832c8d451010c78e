"""The workspaces of a run share one set-up, and none can alter what another has."""

import json
import os
import py_compile
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from roundtable.checks.verdict import Trial
from roundtable.config import placement
from roundtable.config.schema import Tooling
from roundtable.core.errors import Interrupted, SetUpFailed
from roundtable.core.secrets import Redactor
from roundtable.executors import environment, shared_set_up, test_runner
from roundtable.executors.set_up import has_same_dependencies
from roundtable.executors.shared_set_up import only_installs
from roundtable.sandbox import sandbox_config
from roundtable.store.project_folder import ProjectFolder
from roundtable.workspace.relocation import NotRelocatable, find_references, relocate
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace
from tests.support.sandboxes import offer_bwrap

# Each run of it leaves another `id`, so two workspaces with the same one have shared a set-up.
INSTALL = (
    "mkdir -p node_modules/.bin && head -c 12 /dev/urandom | sed -n l > node_modules/id"
    ' && echo "cat $PWD/calc.py" > node_modules/.bin/show && ln -s "$PWD/calc.py" node_modules/linked'
)


class Run:
    """The workspaces of one run, which are made as they are named."""

    def __init__(self, project, kind="host", image=None, hosts=()):
        self.project, self.start, self.check = project, self._head(project), lambda: None
        self.shared = project.root / "run.shared"
        settings = placement.Sandbox(kind=kind, image=image, allow_hosts=list(hosts))
        self.sandbox = sandbox_config(settings, kind, project.env, ProjectFolder(project.root))
        self.keys = {"setup_command": INSTALL, "share_setup": kind == "host" or None, "test_command": "true"}

    @staticmethod
    def _head(project):
        return project.git("rev-parse", "HEAD").strip()

    def commit(self, files):
        self.project.commit(files)
        return self._head(self.project)

    def path(self, name):
        return self.project.root / "work" / name

    def runner(self, name, **options):
        env, notes = self.project.env, self.project.root / "notes" / name
        notes.mkdir(parents=True, exist_ok=True)
        source = locate(self.project.repo, env)
        workspace = Workspace(
            run_id=name,
            run_folder=notes,
            path=self.path(name),
            shared_folder=self.shared,
            source=source,
            env=env,
        )
        workspace.initialise()
        tooling = Tooling(**self.keys)
        setup = environment.TestSetup(tooling=tooling, copies=[], env=env, sandbox=self.sandbox, cluster=None)
        return test_runner.TestRunner(setup, workspace, Redactor({}), self.check, [self.start], **options)

    def ready(self, name, commit=None):
        """Set a workspace up, and return the id of the set-up that it has."""
        self.runner(name).ensure_set_up(commit or self.start)
        return (self.path(name) / "node_modules/id").read_text()

    def shell(self, name, command):
        result = self.runner(name).run_command(command, self.start, self.start)
        assert result.exit_status == 0, result.output
        return result.output


@pytest.fixture
def run(project):
    return Run(project)


@pytest.fixture(
    params=[
        "bubblewrap",
        pytest.param("podman", marks=pytest.mark.slow),
        pytest.param("docker", marks=pytest.mark.long),
    ]
)
def sandboxed(request, project):
    if request.param == "bubblewrap":
        offer_bwrap(project)
        return Run(project, "bubblewrap")
    engine = request.getfixturevalue(request.param)
    project.env |= engine.env
    return Run(project, "container", engine.debian())


def test_workspaces_that_start_together_share_one_set_up_and_run_their_own_code(run):
    names = ["seat-1", "seat-10", "seat-1.attempts/1/workspace"]
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(run.ready, names))) == 1
    for name in names:
        assert (run.path(name) / "node_modules/.bin/show").read_text() == f"cat {run.path(name)}/calc.py\n"
        assert (run.path(name) / "node_modules/linked").readlink() == run.path(name) / "calc.py"
        assert (run.path(name) / "node_modules/id").stat().st_nlink == 1


def test_a_copied_virtual_environment_imports_its_own_workspace_and_satisfies_uv(run):
    install = """
import json, pathlib, sysconfig
site, here = pathlib.Path(sysconfig.get_path("purelib")), pathlib.Path.cwd()
(site / "app.pth").write_text(str(here / "src"))
(site / "app.dist-info").mkdir()
(site / "app.dist-info/direct_url.json").write_text(json.dumps({"url": here.as_uri()}))
(site / "app.dist-info/uv_cache.json").write_text('{"timestamp": null, "directories": {"src": 1}}')
"""
    run.start = run.commit({"src/app.py": "", "pyproject.toml": "", "install.py": install})
    run.keys["setup_command"] += (
        f"; {sys.executable} -m venv --without-pip .venv; .venv/bin/python install.py"
    )
    assert run.ready("one") == run.ready("two")
    script = "import app, sys; print(app.__file__, sys.prefix)"
    assert run.shell("two", f". .venv/bin/activate; PYTHONPATH= python -c '{script}'") == "src/app.py .venv\n"
    stamps = json.loads(next(run.path("two").rglob("uv_cache.json")).read_text())
    assert tuple(stamps["timestamp"].values()) == divmod(
        (run.path("two") / "pyproject.toml").stat().st_ctime_ns, 10**9
    )
    assert stamps["directories"] == {"src": (run.path("two") / "src").stat().st_ino}


def test_a_seat_that_tampers_with_its_packages_and_caches_reaches_nobody_else(sandboxed):
    run, cache = sandboxed, "$HOME/go/pkg/mod"
    run.keys["setup_command"] += f" && mkdir -p {cache} && echo fetched > {cache}/module"
    first = run.ready("first")
    for name in ("first", "second"):  # the workspace in which set-up ran, and one with a copy
        assert run.ready(name) == first
        run.shell(
            name, f"echo bad >> node_modules/id; echo bad >> {cache}/module; test ! -e {run.shared}/lock"
        )
    assert run.ready("gate") == first
    assert run.shell("gate", f"cat {cache}/module; sh node_modules/.bin/show").startswith("fetched\ndef add")


def test_a_set_up_of_unlanded_work_reads_the_caches_and_shares_nothing(sandboxed):
    run, cache = sandboxed, "$HOME/.cache/uv"
    run.keys["setup_command"] += (
        f" && mkdir -p {cache} && cat uv.lock >> {cache}/log && cp {cache}/log node_modules"
    )
    run.start, unlanded = run.commit({"uv.lock": "start\n"}), run.commit({"uv.lock": "unlanded\n"})
    run.ready("gate")
    assert run.ready("author", unlanded) != run.ready("gate", unlanded)
    assert (run.path("gate") / "node_modules/log").read_text() == "start\nunlanded\n"


def test_the_baseline_alone_fills_the_build_caches(project):
    offer_bwrap(project)
    (project.home / "go/pkg/mod").mkdir(parents=True)  # so a variable leads Go out of the sandbox's home
    run = Run(project, "bubblewrap", hosts=["localhost:9"])
    run.keys |= {"setup_command": None, "test_command": "echo built >> $GOMODCACHE/log; cat $GOMODCACHE/log"}
    patched, gate = run.commit({"new": ""}), run.runner("gate")
    runs = [gate.run_trial(Trial("change", at), run.start) for at in (run.start, patched, run.start, patched)]
    assert [each.output.count("built") for each in runs] == [1, 2, 2, 2]
    assert not any((project.home / "go/pkg/mod").iterdir())


def test_unlanded_work_that_set_up_does_not_read_gets_a_copy_and_is_never_copied(run):
    unlanded = run.commit({"other.py": ""})
    assert run.ready("early", unlanded) != run.ready("gate") == run.ready("late", unlanded)


def test_a_lock_file_that_lands_is_set_up_once_more_and_only_the_newest_are_kept(run):
    ids = set()
    for version in "123":
        run.start = run.commit({"uv.lock": version})
        ids |= {run.ready("one"), run.ready("two")}
    assert len(ids) == 3
    assert len(list(run.shared.glob("set-ups/*"))) == 2


def test_a_copy_has_what_set_up_did_to_tracked_files_submodules_and_git(run, project):
    project.git("clone", "-q", project.repo, project.root / "library")
    project.commit({".gitignore": "built\n"}, under=project.root / "library")
    project.git("submodule", "add", "-q", project.root / "library", "library")
    run.start = run.commit({"gone": ""})
    run.keys["setup_command"] += (
        '; rm gone; pwd > new; touch library/built; git config core.hooksPath "$PWD/h"'
    )
    assert run.ready("one") == run.ready("two")
    prepared = run.runner("two").ensure_set_up(run.start)
    assert project.git("diff", "--name-status", run.start, prepared) == "D\tgone\nA\tnew\n"
    assert project.git("show", f"{prepared}:new") == f"{run.path('two')}\n"
    assert run.shell("two", "test -e library/built && git config core.hooksPath") == "h\n"


@pytest.mark.parametrize(
    "more", ['printf "\\0$PWD" > node_modules/addon', "ln -s ../../one node_modules/out", "touch .pnp.cjs"]
)
def test_what_would_not_work_elsewhere_is_not_copied(run, more):
    run.keys["setup_command"] += f"; {more}"
    assert run.ready("one") != run.ready("two")
    assert not list(run.shared.glob("set-ups/*/files"))


@pytest.mark.parametrize("share", [None, False])
def test_on_the_host_an_unknown_command_runs_in_each_workspace(run, share):
    run.keys["share_setup"] = share
    assert run.ready("one") != run.ready("two")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("(cd web && (npm ci || npm install)) && (uv sync --group test)", True),
        ("pnpm install --no-frozen-lockfile", True),
        ("python3 -m venv .venv && .venv/bin/python -m pip install -q -e '.[test]' pytest", True),
        ("yarn --frozen-lockfile", True),
        ("yarn && yarn db:create", False),
        ("poetry install", False),
        ("pip install -e .", False),
        ("uv sync --active", False),
        ("npm install -g x", False),
        ("cd .. && npm ci", False),
        ("npm ci && npm run build", False),
    ],
)
def test_which_commands_only_install_into_the_project(command, expected):
    assert only_installs(Tooling(setup_command=command), {}) is expected
    assert not only_installs(Tooling(setup_command=command), {"UV_PROJECT_ENVIRONMENT": "/venv"})


def test_a_failed_set_up_is_not_kept(run, project):
    run.keys["setup_command"] += f"; test -e {project.root}/mended"
    with pytest.raises(SetUpFailed):
        run.ready("one")
    failed = (run.path("one") / "node_modules/id").read_text()
    (project.root / "mended").touch()
    assert failed != run.ready("two") == run.ready("one")


@pytest.mark.parametrize("failing", ["one", "two"])
@pytest.mark.parametrize("error", [OSError("No space left on device"), Interrupted("stopped")])
def test_half_a_copy_is_never_used(run, monkeypatch, failing, error):
    def copy_half(original, copy, *_):
        (copy / "node_modules").mkdir()
        raise error

    if failing == "two":
        run.ready("one")
    with monkeypatch.context() as patch:
        patch.setattr(shared_set_up, "copy_contents", copy_half)
        if isinstance(error, OSError):
            run.ready(failing)
        else:
            with pytest.raises(Interrupted):
                run.ready(failing)
    for name in ("two", "one"):
        run.ready(name)
        assert (run.path(name) / "node_modules/linked").readlink() == run.path(name) / "calc.py"


def test_what_a_crash_has_left_is_removed_and_a_deleted_folder_is_made_again(run):
    (left := run.shared / "scratch/old/made/files").mkdir(parents=True)
    first = run.ready("one")
    assert not left.exists()
    shutil.rmtree(run.shared)
    assert first != run.ready("two") == run.ready("three")


def test_a_new_start_is_set_up_again(run):
    def id_at(start):
        run.runner("one").set_up(start)
        return (run.path("one") / "node_modules/id").read_text()

    later = run.commit({"other.py": ""})
    assert id_at(run.start) == id_at(run.start) != id_at(later)


@pytest.mark.parametrize(
    ("command", "path", "is_input"),
    [
        ("script/bootstrap", "script/bootstrap", True),
        ("make deps", "Makefile", True),
        ("npm ci", "Makefile", False),
        ("npm ci", "web/.npmrc", True),
        ("npm ci", "patches/ms+2.1.3.patch", True),
        ("npm ci", "tests/example.patch", False),
    ],
)
def test_which_files_are_inputs_of_set_up(run, command, path, is_input):
    git, changed = run.runner("one").shell.workspace.objects, run.commit({path: "new"})
    assert has_same_dependencies(Tooling(setup_command=command), git, run.start, changed) is not is_input


def test_a_removal_that_is_cut_short_leaves_no_half_of_a_set_up_to_copy(run, monkeypatch):
    def remove_half(folder):
        next(folder.rglob("id")).unlink()
        raise KeyboardInterrupt

    first = run.ready("one")
    with monkeypatch.context() as patch:
        patch.setattr("roundtable.workspace.workspace.remove_tree", remove_half)
        with pytest.raises(KeyboardInterrupt):
            run.runner("one").shell.workspace.remove_shared_folder()
    assert run.ready("two") != first


@pytest.mark.parametrize("always", [False, True])
def test_the_gate_restores_packages_that_a_patchs_tests_have_altered(run, always):
    hide = "cp -p node_modules/id time; sed 's/./!/' time > node_modules/id; touch -r time node_modules/id"
    run.keys["test_command"] = (
        f"cat node_modules/id; test -e bad || {str(always).lower()} && {{ {hide}; }}; true"
    )
    harmless, bad = run.commit({"good": ""}), run.commit({"bad": ""})
    gate = run.runner("gate", is_gate=True)
    seen = [gate.run_trial(Trial("change", at), run.start).output for at in (run.start, bad, harmless)]
    assert (seen[2] == seen[0]) is not always
    shutil.rmtree(run.shared)  # a later run watches again
    last_id = (run.path("gate") / "node_modules/id").read_text()
    assert (gate.run_trial(Trial("change", run.start), run.start).output == last_id) is not always


@pytest.mark.parametrize("folder", ["node_modules", "web/vendor/library"])
def test_the_gate_notices_two_files_that_were_installed_and_altered_together(run, folder):
    run.start = run.commit({".gitignore": "vendor\n"})
    link = f"ln -f {folder}/a {folder}/b"  # so that both have the very same times
    run.keys["setup_command"] = f"mkdir -p {folder}; echo good > {folder}/a; {link}"
    run.keys["share_setup"] = None  # a copy would have no link
    run.keys["test_command"] = f"cat {folder}/b; test ! -e bad || echo bad > {folder}/a"
    harmless, bad = run.commit({"good": ""}), run.commit({"bad": ""})
    gate = run.runner("gate", is_gate=True)
    seen = [gate.run_trial(Trial("change", at), run.start).output for at in (bad, harmless)]
    assert seen == ["good\n"] * 2


@pytest.mark.parametrize("at_the_start", ["good", "broken"])
def test_the_gate_runs_a_patchs_install_script_only_if_the_starts_fails(run, at_the_start):
    run.start = run.commit({"hook": at_the_start})
    run.keys["setup_command"] = "mkdir node_modules; cp hoo* node_modules/made; ! grep broken hoo*"
    run.keys["test_command"] = "cat node_modules/made"
    tested = run.runner("gate", is_gate=True).run_trial(
        Trial("change", run.commit({"hook": "patched"})), run.start
    )
    assert tested.output == ("good" if at_the_start == "good" else "patched")


def test_a_relocated_module_is_not_run_from_its_old_bytecode(tmp_path):
    (finder := tmp_path / "finder.py").write_text(f"print('{tmp_path}/seat-1')")
    installed = finder.stat().st_mtime_ns
    py_compile.compile(finder, tmp_path / f"__pycache__/finder.{sys.implementation.cache_tag}.pyc")
    relocate(tmp_path, ["finder.py"], tmp_path / "seat-1", tmp_path / "seat-2")
    os.utime(finder, ns=(installed, installed))  # as if it were copied within the same second
    printed = subprocess.check_output([sys.executable, "-Sc", "import finder"], cwd=tmp_path, env={})
    assert printed.decode() == f"{tmp_path}/seat-2\n"


@pytest.mark.parametrize("seed", range(10))
def test_relocation_changes_the_workspaces_path_and_no_other(tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "files"
    start = chance.choice(["/state", "/My Projects/é"]) + "-0123abcd/20260101"
    origin, destination = Path(start, "seat-1"), Path(start, chance.choice(["s", "seat-12", "seat-1/deeper"]))
    pieces = ["{0}/src\n", '"{0}"', "{0}:", "{1}0/x ", "{1}.home ", "{1}-b ", "text ", "x" * 2**20 + " "]
    texts = ["".join(chance.choices(pieces, k=5)) for _ in range(4)]
    top.mkdir()
    for number, text in enumerate(texts):
        (top / str(number)).write_text(text.format(origin, origin) + json.dumps(str(origin)))
        (top / str(number)).chmod(0o555)
    relocate(top, find_references(top, origin), origin, destination)
    for number, text in enumerate(texts):
        assert (top / str(number)).read_text() == text.format(destination, origin) + json.dumps(
            str(destination)
        )
        assert os.access(top / str(number), os.X_OK)


@pytest.mark.parametrize("name", ["a b", "x" * 250])
def test_a_script_is_not_relocated_to_a_path_that_would_break_it(tmp_path, name):
    (tmp_path / "script").write_text(f"#!{tmp_path}/one/python\n")
    with pytest.raises(NotRelocatable):
        relocate(tmp_path, ["script"], tmp_path / "one", tmp_path / name)
