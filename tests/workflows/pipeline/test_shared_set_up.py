"""A pipeline's attempts and acceptance tests share one set-up."""

from tests.support.model import writes
from tests.workflows.acceptance.helpers import with_a_test_writer
from tests.workflows.pipeline.follow_ups import all_met


def counted_installs(tasks):
    """Make the set-up a stand-in for npm, and return the file to which each run of it adds a line."""
    installs = tasks.root / "installs"
    tasks.write({"npm": f"#!/bin/sh\nmkdir node_modules; echo once >> {installs}"}, under=tasks.bin)
    (tasks.bin / "npm").chmod(0o755)
    tasks.defaults["setup_command"] = "npm ci"
    return installs


def test_attempts_copy_the_first_set_up_and_a_further_requirement_has_its_own(tasks, model):
    installs = counted_installs(tasks)
    tasks.defaults["test_command"] = f"test -d node_modules && {tasks.defaults['test_command']}"
    model.script("validator", all_met)
    tasks.do("--quick", "--attempts", "2")
    assert installs.read_text() == "once\n"
    assert not list(tasks.root.rglob("*.shared/**/node_modules"))
    model.script("engineer", writes(**{"sub.py": "def sub(a, b):\n    return a - b\n"}))
    tasks.go_on("Add sub")
    assert installs.read_text() == "once\n" * 2
    assert list(tasks.root.rglob("*.shared"))
    tasks.cli("clean")
    assert not list(tasks.root.rglob("*.shared"))


def test_acceptance_tests_get_a_copy(tasks):
    installs = counted_installs(with_a_test_writer(tasks))
    tasks.do()
    assert tasks.query("SELECT 1 FROM steps WHERE name LIKE '%acceptance-before%'")
    assert installs.read_text() == "once\n"
