import json
import shutil

import pytest

from roundtable.sandbox import SandboxConfig
from tests.support import toolchains

# Neither sandbox has Go, so a script prints what `go test -json` would.
EVENT = json.dumps({"Action": "pass", "Package": "m", "Test": "TestA"})
FILES = {
    "test_a.py": "def test_it(): pass\n",
    "sub/test_a.py": "def test_it(): assert False\n",
    "go.mod": "module m\n",
    "tools/go": f"#!/bin/sh\necho '{EVENT}'\n",
    "a.test.js": "",
}
GO = "command -p chmod +x tools/go; PATH=tools:$PATH go test ./..."


@pytest.fixture
def bubblewrap():
    return SandboxConfig(kind="bubblewrap", bwrap=shutil.which("bwrap"))


def test_a_report_that_links_out_of_the_workspace_is_neither_read_nor_deleted(project, suite, bubblewrap):
    project.write({"private/a.xml": '<testsuite><testcase name="private"/></testsuite>'}, project.root)
    run = suite(f"ln -s {project.root}/private out", {"a": ""}, sandbox=bubblewrap, test_report="out")
    assert (run.exit_status, run.outcomes) == (0, None)
    assert (project.root / "private/a.xml").exists()


@pytest.mark.slow
def test_hooks_work_in_bubblewrap(project, suite, bubblewrap):
    toolchains.use(project, "jest")
    run = suite(f"python -m pytest -q test_a.py; node --test; {GO}", FILES, sandbox=bubblewrap)
    assert run.named("passed") == {"test_a::test_it", "a.test.js::(file)", "m::TestA"}


@pytest.mark.slow
def test_hooks_work_with_a_containers_own_python_and_path(suite, either_engine):
    sandbox = SandboxConfig(kind="container", engine=either_engine.address, image=either_engine.debian())
    command = f"{GO} && python3 -m pytest -q test_a.py && cd sub && python3 -m pytest -q"
    run = suite(command, FILES, sandbox=sandbox)
    assert run.outcomes == {
        "m::TestA": "passed",
        "test_a::test_it": "passed",
        "sub/test_a::test_it": "failed",
    }
