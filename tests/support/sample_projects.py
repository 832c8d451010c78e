"""Projects whose tests pass only in the right environment: Python with a venv, and JavaScript with pnpm."""

import io
import json
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from tests.support import toolchains
from tests.support.project import BROKEN

PYTHON_TESTS = """import os, socket, sys
from calc import add
from only_in_venv import FIVE


def test_add():
    assert add(2, 3) == FIVE


def test_surroundings():
    socket.create_server(("127.0.0.1", 0)).close()
    assert (os.environ["GREETING"], os.environ["CI"]) == ("it's $5", "true")
"""
NODE_TESTS = """const assert = require("node:assert"), test = require("node:test");
test("add", () => assert.equal(require("./calc.js")(2, 3), require("five")));
test("surroundings", () => assert.equal(process.env.GREETING, "it's $5"));
"""


def python_with_venv(project):
    """Make a project in `src` layout, with an editable install in the checkout's venv. Return its fix."""
    project.git("rm", "-q", "calc.py", "test_calc.py")
    files = {"src/calc/__init__.py": BROKEN, "tests/test_calc.py": PYTHON_TESTS}
    project.commit(files | {"pyproject.toml": '[project]\nname = "calc"\n', ".gitignore": ".venv\n"})
    venv = project.repo / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    installed = {
        "calc.pth": f"{project.repo}/src\n",
        "only_in_venv.py": "FIVE = 5\n",
    }
    project.write(installed, under=packages)
    ours = Path(sysconfig.get_path("purelib"))
    shutil.copy(ours / "py.py", packages)
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(ours / name, packages / name)
    script = f"#!{venv}/bin/python\nimport sys, pytest\nsys.exit(pytest.console_main())\n"
    project.write({"bin/pytest": script}, under=venv)
    (venv / "bin/pytest").chmod(0o755)
    _detect(project)
    return "sed -i 's/a - b/a + b/' src/calc/__init__.py"


def javascript_with_pnpm(project):
    """Make a project with one dependency, which set-up installs. Return its fix."""
    toolchains.use(project, "pnpm")
    project.git("rm", "-q", "calc.py", "test_calc.py")
    manifest = {"scripts": {"test": "node --test"}, "dependencies": {"five": "file:five.tgz"}}
    files = {
        "package.json": json.dumps(manifest),
        "pnpm-workspace.yaml": "packages: []\n",
        "five.tgz": _package({"package.json": '{"name": "five"}', "index.js": "module.exports = 5\n"}),
        "calc.js": "module.exports = (a, b) => a - b\n",
        "calc.test.js": NODE_TESTS,
        ".gitignore": "node_modules\n",
    }
    project.commit(files)
    _detect(project)
    return "sed -i 's/a - b/a + b/' calc.js"


def _detect(project):
    settings = project.config.get("project", project.config)
    settings.pop("test_command", None)
    settings["env"] = {"GREETING": "it's $5", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def _package(files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()
