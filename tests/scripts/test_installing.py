"""Installed as a user would, away from the checkout, the main job runs."""

import os
import re
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.model import writes
from tests.support.table import Table
from tests.support.web import Site

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]
CHECKOUT = Path(__file__).parents[2]
FOR_PIP = re.compile(r"PATH|HOME|(PIP|UV)_\w+|SSL_CERT_\w+|REQUESTS_CA_BUNDLE|(?i:\w+_PROXY)")


def sh(*argv, cwd):
    env = {name: value for name, value in os.environ.items() if FOR_PIP.fullmatch(name)}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*")}


def read_the_web_page(project, run_id):
    """Load a run's diff with its scripts and style sheets, and the first event of the stream."""
    with Site(project) as site:
        page = site.get(f"{site.run_path(run_id)}/review").text
        files = re.findall(r'"(/static/.*?)"', page)
        assert "calc.py" in page
        assert {Path(file).suffix for file in files if site.get(file).content} == {".css", ".js", ".svg"}
        with site.http.stream("GET", "/events") as events:
            assert any(line.startswith("data: {") for line in events.iter_lines())


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_beside_pypis_supervisor(project, origin):
    root, programs = project.root, project.root / "venv/bin"
    sh(sys.executable, "-m", "venv", "venv", cwd=root)
    if origin == "wheel":
        sh(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT, cwd=root)  # by way of the sdist
    package = next(root.glob("dist/*.whl")) if origin == "wheel" else f"git+{CHECKOUT.as_uri()}"
    # Compiling modules that the run never imports would be most of this test's time.
    flags = ("-q", "--no-compile", "-c", CHECKOUT / "constraints.txt")
    sh(programs / "pip", "install", *flags, package, "supervisor", cwd=root)
    assert sh(programs / "supervisord", "--version", cwd=root)

    project.command = [programs / "roundtable"]
    project.use_pytest()
    result = project.run()
    assert "After: 2 passed" in result.report
    (installed,) = root.glob("venv/lib/*/site-packages/roundtable")
    for folder in ("web/static", "web/templates", "reports/html/templates"):
        assert files_in(installed / folder) == files_in(CHECKOUT / "roundtable" / folder)
    read_the_web_page(project, result["run_id"])
    project.config["providers"]["fake"] = {"type": "local"}
    assert "`local` extra" in project.run(expect=2).stderr


def test_with_the_lowest_version_of_every_dependency(project, table_beside, model):
    root, programs = project.root, project.root / "venv/bin"
    sh(sys.executable, "-m", "pip", "install", "-q", "--target", "installer", "uv>=0.8", cwd=root)
    uv = root / "installer/bin/uv"
    sh(uv, "venv", "-q", "--python", sys.executable, "venv", cwd=root)
    # As requirements of their own, or uv would take them for indirect ones. Each must have a wheel.
    lowest = ("--resolution", "lowest-direct", "--only-binary", ":all:", "-r", CHECKOUT / "pyproject.toml")
    sh(uv, "pip", "install", "-q", "--python", programs / "python", *lowest, cwd=root)
    sh(uv, "pip", "install", "-q", "--python", programs / "python", "--no-deps", CHECKOUT, cwd=root)

    installed = sh(uv, "pip", "freeze", "--python", programs / "python", cwd=root)
    versions = dict(re.findall(r"(.+)==(.+)", installed))
    for text in tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]:
        required = Requirement(text)
        (bound,) = (each.version for each in required.specifier if each.operator != "<")
        assert Version(versions[required.name]) == Version(bound), f"{text} cannot be had at its bound"

    project.command = table_beside.command = [programs / "roundtable"]
    project.use_pytest()
    for role, sdk in {"proposer": "anthropic", "critic": "gemini", "engineer": "ollama"}.items():
        project.config["providers"][sdk] = project.provider() | {"sdk": sdk, "base_url": model.address}
        project.config["agents"][role]["provider"] = sdk
    result = project.run()
    assert "After: 2 passed" in result.report
    read_the_web_page(project, result["run_id"])
    assert "Share a checkout" in project.cli("--help").stdout  # which imports every command
    assert "<html" in project.cli("report", project.file, "--html").stdout

    table_beside.serve()
    assert table_beside.call("repo.symbols", path="calc.py")["symbols"][0]["name"] == "add"
    table_beside.stop()


@pytest.fixture
def table_beside(tmp_path, model):
    with closing(Table(tmp_path / "table", model)) as table:
        yield table


@pytest.mark.long
def test_a_bug_put_into_a_real_project_is_fixed(project, model):
    """cachetools has a src layout. Installed as editable, the checkout's bug is in the tests' reach."""
    root = project.root
    sh(sys.executable, "-m", "venv", "venv", cwd=root)
    pip = root / "venv/bin/pip"
    sh(pip, "download", "-q", "--no-deps", "--no-binary", "cachetools", "cachetools==5.5.2", cwd=root)
    sh("tar", "xzf", "cachetools-5.5.2.tar.gz", "--no-same-owner", cwd=root)
    project.repo = root / "cachetools-5.5.2"
    source = project.repo / "src/cachetools/__init__.py"
    right = "    def __update(self, key):\n        try:\n            self.__order.move_to_end(key)\n"
    wrong = right.replace("move_to_end(key)", "move_to_end(key, False)")
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    project.git("init", "-q", "-b", "main")
    project.commit({})
    sh(pip, "install", "-q", "pytest", "--editable", project.repo, cwd=root)
    project.set(
        repo=project.repo.name,
        python="venv/bin/python",
        test_command=None,
        objective="LRUCache evicts the wrong item. Make it evict the least recently used one.",
    )
    edit = {"path": "src/cachetools/__init__.py", "old": wrong, "new": right}
    fix = {"summary": "Move a used key to the end.", "delete": ["NOTES.txt"], "edits": [edit]}
    model.script("engineer", writes(**{"NOTES.txt": "This first try must fail the tests."}), fix)

    result = project.run()

    assert "class LRUCache" in model.prompts("engineer")[0]
    assert "Left out, and not shown to you" in model.prompts("engineer")[0]
    assert re.search(r"Before: \d+ failed, \d+ passed\n- After: \d{3} passed", result.report)
    assert project.changed_on(result["branch"]) == ["src/cachetools/__init__.py"]
    assert right in project.git("show", f"{result['branch']}:src/cachetools/__init__.py")
