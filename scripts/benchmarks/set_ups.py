"""Benchmarks of a shared set-up: a real `pnpm install` or `uv sync`, for a team's gate and four seats."""

import itertools
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from roundtable.config.root import Root
from roundtable.executors.test_runner import TestRunner
from roundtable.landing.repository import ProjectContext
from roundtable.workflows.team import workspaces
from roundtable.workspace.workspace import Workspace
from scripts.benchmarks.measuring import Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.replay import mirror
from tests.support import toolchains
from tests.support.sandboxes import offer_bwrap
from tests.support.table import Table

DOWNLOADS = Path(__file__).parents[2] / ".tools/set-up-bench"
SEATS = 4
UV = "uv==0.14.0"
NODE_PACKAGES = {"eslint": "9.28.0", "express": "5.1.0", "typescript": "5.8.3", "vitest": "3.2.4"}
PYTHON_PACKAGES = [
    "fastapi==0.115.12",
    "httpx==0.28.1",
    "pandas==2.2.3",
    "pytest==8.3.5",
    "sqlalchemy==2.0.41",
]
PYPROJECT = """[project]
name = "app"
version = "1"
requires-python = "=={}.{}.*"
dependencies = {}

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.uv]
environments = ["sys_platform == 'linux'"]
"""


def with_pnpm(trial: Trial) -> Iterator[Result]:
    """Measure a team's set-up in a JavaScript project, against one workspace's."""
    packages = {"ms": "2.1.3"} if trial.is_quick else NODE_PACKAGES
    manifest, folder = json.dumps({"name": "app", "dependencies": packages}), _downloads("pnpm", trial)
    with root_at(trial.scratch) as table:
        toolchains.use(table, "pnpm")
        lock = mirror.fill_for_pnpm(folder, manifest, table.bin / "pnpm")
        with mirror.serving(folder) as address:
            table.commit(
                {"package.json": manifest, "pnpm-lock.yaml": lock, ".npmrc": f"registry={address}\n"}
            )
            yield _compare(trial, table, "pnpm install", address)


def with_uv(trial: Trial) -> Iterator[Result]:
    """Measure a team's set-up in a Python project, against one workspace's."""
    packages, folder = ["idna==3.10"] if trial.is_quick else PYTHON_PACKAGES, _downloads("uv", trial)
    mirror.fill_for_pip(folder, *packages, "hatchling", "editables")
    if not (uv := DOWNLOADS / UV / "bin/uv").exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", uv.parents[1], UV], check=True
        )
    with root_at(trial.scratch) as table, mirror.serving(folder) as address:
        (table.bin / "uv").symlink_to(uv.resolve())
        variables = {
            "UV_DEFAULT_INDEX": f"{address}/simple",
            "UV_PYTHON": str(Path(sys.executable).resolve()),
        }
        table.config["env"] = variables
        table.write({"pyproject.toml": PYPROJECT.format(*sys.version_info[:2], packages)})
        subprocess.run([uv, "lock", "-q"], cwd=table.repo, env=table.env | variables, check=True)
        table.commit({"src/app/__init__.py": ""})
        yield _compare(trial, table, "uv sync", address)


def _downloads(tool: str, trial: Trial) -> Path:
    (folder := DOWNLOADS / f"{tool}{'-quick' * trial.is_quick}").mkdir(parents=True, exist_ok=True)
    return folder


def _compare(trial: Trial, table: Table, command: str, address: str) -> Result:
    offer_bwrap(table)
    sandbox = {"kind": "bubblewrap", "allow_hosts": [address.removeprefix("http://")]}
    table.config |= {"sandbox": sandbox, "setup_command": command, "test_command": "true"}
    table.save()
    project, runs = ProjectContext(Root.at(table.repo, table.env), table.env), itertools.count()
    sides = {
        "team": partial(_seconds_until_ready, project, runs, SEATS),
        "one": partial(_seconds_until_ready, project, runs, 0),
    }
    team, one = interleaved(sides, 1 if trial.is_quick else 3, "s").values()
    work = f"The gate and {SEATS} sandboxed implementers are ready, with `{command}`"
    return Result(work, team, ("one set-up that is not shared", one), at_most=1.5)


def _seconds_until_ready(project: ProjectContext, runs: Iterator[int], seats: int) -> float:
    """Set up a new run's workspaces in a team's order: first the gate, and then all the seats at once."""
    run = workspaces.for_run(project, f"run-{next(runs)}")
    gate, *others = everyone = [workspaces.seat_in(run, f"seat-{number}") for number in range(1 + seats)]
    setup, start = project.environment.test_setup, project.workspace.checkout.text("rev-parse", "HEAD")
    setup.tooling = setup.tooling.model_copy(update={"share_setup": None if seats else False})
    for workspace in everyone:
        workspace.run_folder.mkdir(parents=True)
        workspace.initialise()

    def set_up(workspace: Workspace) -> None:
        TestRunner(setup, workspace, project.redact, lambda: None, [start]).ensure_set_up(start)

    began = time.perf_counter()
    set_up(gate)
    with ThreadPoolExecutor(SEATS) as pool:
        list(pool.map(set_up, others))
    # The workspaces stay until the end: ext4 may be slow to make files just after many were deleted.
    return time.perf_counter() - began


ROWS: dict[str, Row] = {"set-up-pnpm": with_pnpm, "set-up-uv": with_uv}
