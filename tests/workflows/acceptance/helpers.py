"""A project whose tests run with unittest, which starts quickly, and replies for its seats."""

import subprocess

from tests.support.model import writes
from tests.workflows.pipeline.follow_ups import all_met

UNITTEST = "python -m unittest"
HIDDEN, MARK = "test_acceptance_add.py", "1234567"  # MARK is in the hidden test and nowhere else
RIGHT = writes(**{"calc.py": "def add(a, b):\n    return a + b\n"})
CHEAT = writes(**{"calc.py": "def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b\n"})


def case(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"import os, time, unittest, calc\n\n\nclass T(unittest.TestCase):\n    def test_it(self):\n{body}"


ADDS = case(f"self.assertEqual(calc.add({MARK}, 1), 1234568)")
WRONG = case("self.assertEqual(calc.add(2, 2), 22)")
VISIBLE = {"test_calc.py": case("self.assertEqual(calc.add(2, 3), 5)")}


def written(requirement=1, **files):
    """Return a test writer's reply. A name with a dot or a slash needs `**{...}`."""
    files = files or {HIDDEN: ADDS}
    return {
        "tests": [{"requirement": requirement, "path": path, "content": text} for path, text in files.items()]
    }


def disputes(path=HIDDEN):
    return {"summary": f"I changed nothing.\nDispute: {path}: 2 and 2 make 4, do they not?"}


def ruling(test_is):
    return {"why": "The sum is 4", "test_is": test_is}


def statuses(result):
    return {test["path"]: test["status"] for test in result["acceptance_tests"]}


def remarks(result, code):
    return " ".join(item["text"] for item in result["attention"] if item["code"] == code)


def is_in_git(project, text):
    """Return whether any object of the user's repository holds a text, whether or not a ref leads to it."""
    objects = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return text.encode() in subprocess.check_output(objects, cwd=project.repo, env=project.env)


def with_a_test_writer(tasks):
    """Give `do` a visible test, a test writer, and a validator that accepts."""
    tasks.commit(VISIBLE)
    tasks.defaults["test_command"] = UNITTEST
    tasks.defaults["agents"]["test_writer"] = tasks.agent("tester", retries=0)
    tasks.model.script("test writer", written())
    tasks.model.script("validator", all_met)
    return tasks
