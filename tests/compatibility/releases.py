"""The released versions of Roundtable, and the means to run a test's commands on another copy of the code."""

import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import processes_with_home

# The commit of each release, by the format of the stores that it writes. After adding a line, record the
# release's interface with `python -m tests.compatibility.interface`.
RELEASES = {1: "8190e6b"}

REPOSITORY = Path(__file__).parents[2]
SOURCE_FOLDERS = ("roundtable", "actors", "supervisor")
NEW_SENTENCE = "This sentence was added by a later version."
_PRINT_PACKAGE_FILES = """
from importlib.util import find_spec
for package in ("roundtable", "roundtable_actors", "roundtable_supervisor"):
    print(find_spec(package).origin)
"""


def extract(commit, folder):
    """Write the source code of a commit into an empty folder, and return the folder."""
    git = subprocess.run(["git", "archive", commit, *SOURCE_FOLDERS], cwd=REPOSITORY, capture_output=True)
    assert git.returncode == 0, f"these tests need the full git history: {git.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=git.stdout, check=True)
    return folder


def copy_with_reworded_prompts(folder):
    """Copy today's source code into a folder, with `NEW_SENTENCE` added to every Markdown template."""
    for name in SOURCE_FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    for template in (folder / "roundtable").rglob("*.md"):
        # A template that extends another prints nothing outside its blocks, so each block gets it too.
        text = re.sub(r"(?m)^(?=\{% endblock)", f"{NEW_SENTENCE}\n", template.read_text())
        template.write_text(f"{text}{NEW_SENTENCE}\n")
    return folder


@contextlib.contextmanager
def running_code_from(source, project):
    """Make the project's commands run the code in `source`, on this interpreter and its dependencies."""
    project.env["PYTHONPATH"] = f"{source}:{source / 'actors'}:{source / 'supervisor'}"
    try:
        yield
        project.assert_nothing_is_left()  # or a later command could be served by this code's actors
    finally:
        del project.env["PYTHONPATH"]


def assert_processes_import_from(source, project):
    """Check that a running command, its fork server and its actors all find their code in `source`."""
    processes = processes_with_home(project.home)
    assert len(processes) > 2, "expected at least a command, a fork server and an actor"
    for environment in {frozenset(process.environ().items()) for process in processes}:
        command = [sys.executable, "-Pc", _PRINT_PACKAGE_FILES]
        files = subprocess.check_output(command, env=dict(environment), text=True).splitlines()
        assert [Path(file).is_relative_to(source) for file in files] == [True] * 3, files
