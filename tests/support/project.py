"""`Project`: a home, a repository with a failing test and a project file, and the ways to run commands."""

import contextlib
import functools
import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import yaml

from roundtable.store.rpc import PEEK_AT_TURN, seat_name
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory
from roundtable_supervisor.system import PORTABLE, is_portable
from roundtable_supervisor.wire import SUPERVISOR, CallError
from tests.support.commands import RunningInProcess, RunningProcess
from tests.support.waiting import processes_with_home, until

COMMAND = (sys.executable, "-m", "roundtable")
KEY = "sk-test-0123456789abcdef"
ROLES = ("proposer", "critic", "reviser", "engineer", "validator", "synthesizer")
BROKEN = "def add(a, b):\n    return a - b\n"
TESTS = """from calc import add


def test_add():
    assert add(2, 3) == 5


def test_zero():
    assert add(2, 0) == 2
"""
QUICK_TEST = "grep -q 'a + b' calc.py"  # for tests that are not about pytest
TOOLS = (
    "git sh cat grep sleep setsid mv cp rm ln mkdir touch env yes head true false sed basename dirname uname"
)

_which = functools.cache(shutil.which)


class Project:
    """A folder with a home, a repository and a project file, in which a test runs commands as a user."""

    def __init__(self, root, model, *, in_process=False):
        """With `in_process`, commands and actors are threads of this process (see `in_process`)."""
        self.root, self.model, self.in_process = root, model, in_process
        self.home, self.repo, self.bin, self.file = (
            root / "home",
            root / "repo",
            root / "bin",
            root / "project.yaml",
        )
        self.cwd, self.folder = root, root / "runs/demo"
        self.database = self.folder / "roundtable.db"
        for folder in (self.home, self.bin, root / "logs"):
            folder.mkdir(parents=True)
        for tool in filter(_which, TOOLS.split()):  # our own PATH, with no agent CLI. macOS has no setsid
            (self.bin / tool).symlink_to(_which(tool))
        self.env = {
            "HOME": str(self.home),
            "PATH": str(self.bin),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "DOCKER_HOST": f"unix://{root}/stopped.sock",  # never the machine's own engine
            "FAKE_KEY": KEY,
        }
        if is_portable():
            self.env[PORTABLE] = "1"
        self.config = {
            "project": {
                "name": "demo",
                "objective": "Fix add in calc.py",
                "requirements": ["add(2, 3) is 5"],
                "repo": "repo",
                "test_command": QUICK_TEST,
            },
            "providers": {"fake": self.provider()},
            "agents": {role: {"provider": "fake", "model": "m", "retry_backoff_s": 0} for role in ROLES},
        }
        self.command = list(COMMAND)
        self._started, self._numbers = [], itertools.count()
        self.repo.mkdir()
        self.git("init", "-q", "-b", "main")
        self.commit({"calc.py": BROKEN, "test_calc.py": TESTS})

    def provider(self):
        """Return the settings of a provider that calls the fake model."""
        return {
            "type": "api",
            "sdk": "openai_compat",
            "base_url": f"{self.model.address}/v1",
            "api_key_env": "FAKE_KEY",
        }

    def set(self, **keys):
        """Set keys under `project` in the project file. None gives a key its default."""
        self.config["project"] |= keys

    def use_pytest(self):
        self.set(test_command=None)

    def seat_script(self, role, script, **agent):
        """Fill a role with a shell script, run as a generic CLI."""
        self.config["providers"][role] = {"type": "cli", "cli": "generic", "command": ["sh", "-c", script]}
        self.config["agents"][role] = {"provider": role, "retries": 0, **agent}

    def write(self, files, under=None):
        for name, text in files.items():
            path = (under or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def commit(self, files, under=None):
        self.write(files, under)
        self.git("add", "-A", cwd=under)
        self.git("commit", "-qm", "work", cwd=under)

    def git(self, *args, cwd=None):
        me = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")
        done = subprocess.run(["git", *me, *args], cwd=cwd or self.repo, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def changed_on(self, branch):
        """Return the paths that a branch has changed since main."""
        return self.git("diff", "--name-only", "main", branch).split("\n")[:-1]

    def save(self):
        """Write `config` to the project file."""
        self.file.write_text(yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))

    def launch(self, *args, stdin=None):
        """Start a command and return at once.

        Even in a project that is `in_process`, it gets a real process if the test gives it an input or has
        changed `command`, and so does the stdio bridge, whose event loop needs a main thread.
        """
        number = next(self._numbers)
        logs = [self.root / "logs" / f"{number}.{name}" for name in ("out", "err")]
        place = {"cwd": self.cwd, "env": self.env}
        needs_a_process = stdin is not None or self.command != list(COMMAND) or args[:2] == ("mcp", "stdio")
        if self.in_process and not needs_a_process:
            running = RunningInProcess(args, logs, **place)
        else:
            running = RunningProcess([*self.command, *args], logs, stdin=stdin or subprocess.DEVNULL, **place)
        self._started.append(running)
        return running

    def cli(self, *args, expect=0):
        """Run a command to its end, check its exit status, and return its `Result`."""
        return self.launch(*args).finish(expect)

    def start(self, *flags, save=True):
        """Start `roundtable run` on the project file, and return at once."""
        if save:
            self.save()
        return self.launch("run", self.file, "--json", *flags)

    def run(self, *flags, expect=0):
        """Run the pipeline to its end, and return the `Result`."""
        return self.start(*flags).finish(expect)

    def audit(self):
        return self.cli("audit", self.file, "--json").json

    def query(self, sql):
        """Return the rows of a query on the store."""
        with contextlib.closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def change(self, sql):
        """Run SQL on the store, behind the writer's back."""
        with contextlib.closing(sqlite3.connect(self.database)) as db:
            db.executescript(sql)

    def actors(self):
        """Return the supervisor's children by name, or nothing if no supervisor answers."""
        with Client(socket_directory("roundtable", self.database)) as client:
            try:
                return {child["name"]: child for child in client.call(SUPERVISOR, "children", timeout=1)}
            except CallError:
                return {}

    def peek(self, seat):
        """Return what a seat has said so far in its current call. The store must hold one run."""
        ((run_id,),) = self.query("SELECT id FROM runs")
        with Client(socket_directory("roundtable", self.database)) as client:
            return client.call(seat_name(seat), PEEK_AT_TURN, run_id)

    def pid_of(self, prefix):
        """Wait for an actor whose name starts with `prefix` to run, and return its process id."""
        assert not self.in_process, "an actor in process has no pid; mark the test `real_processes`"

        def running():
            actors = self.actors()
            return [
                actors[name]["pid"]
                for name in actors
                if name.startswith(prefix) and actors[name]["state"] == "running"
            ]

        return until(running, f"{prefix} to run")[0]

    def assert_nothing_is_left(self):
        until(lambda: not processes_with_home(self.home), "every process to end", timeout=20)

    def close(self):
        """End the commands that still run, and check that they leave no process."""
        for running in reversed(self._started):
            running.end()
        try:
            self.assert_nothing_is_left()
        finally:
            shutil.rmtree(socket_directory("roundtable", self.database), ignore_errors=True)


def stored_bytes(folder):
    """Return the contents of all that Roundtable itself wrote in a folder, leaving out the workspaces."""
    found = b""
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "workspace"]
        found += b"".join(Path(place, name).read_bytes() for name in files if Path(place, name).is_file())
    return found
