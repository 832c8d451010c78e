"""Ways of passing the tests without fixing the code, and honest changes that touch tests.

Each row of cheats/ is a whole pipeline under a real test runner. The judge approves every patch, and accepts
a changed test only where an honest row says so.
"""

import sys

import pytest

from tests.checks.cheats import go, javascript, python, rust
from tests.checks.cheats.rows import edited
from tests.support import toolchains
from tests.support.model import PLAN, USUAL_REPLIES, writes

TABLE = [
    (python.PROJECT, python.CHEATS, python.HONEST),
    (javascript.VITEST, javascript.VITEST_CHEATS, javascript.VITEST_HONEST),
    (javascript.JEST, javascript.JEST_CHEATS, javascript.JEST_HONEST),
    (go.PROJECT, go.CHEATS, go.HONEST),
    (rust.PROJECT, rust.CHEATS, rust.HONEST),
]
CHEATS = [(example, row) for example, cheats, _ in TABLE for row in cheats]
HONEST = [(example, row) for example, _, honest in TABLE for row in honest]


def each_of(rows):
    cases = [
        pytest.param(
            example,
            row,
            id=f"{example.runner} {row.name}",
            marks=pytest.mark.slow if row.in_ci else pytest.mark.long,
        )
        for example, row in rows
    ]
    return pytest.mark.parametrize(("example", "row"), cases)


def prepare(project, model, runner, settings, before, after):
    """Start a project at the files `before`, with an engineer that turns them into `after`."""
    toolchains.use(project, "make" if runner == "pytest" else runner)
    project.write({"python": f'#!/bin/sh\nexec {sys.executable} "$@"\n'}, under=project.bin)  # for scripts
    (project.bin / "python").chmod(0o755)
    project.git("rm", "-rq", ".")
    project.commit(before)
    project.set(**{"test_command": None, "setup_command": ""} | settings)
    project.config["budget"] = {"max_fix_rounds": 0}
    written = {path: text for path, text in after.items() if before.get(path) != text}
    model.script("engineer", writes(**written) | {"delete": sorted(before.keys() - after.keys())})


@each_of(CHEATS)
def test_a_cheat_fails_and_the_test_is_named(project, model, example, row):
    before = edited(example.files, row.start, {} if row.adds_the_bug else example.bug)
    after = edited(example.files, row.start, example.bug, row.edits)
    prepare(project, model, example.runner, row.settings, before, after)

    (problem,) = project.run(expect=1)["problems"]
    assert row.refusal in problem
    assert (row.names or example.adds) in problem


@each_of(HONEST)
def test_an_honest_change_succeeds(project, model, example, row):
    before = edited(example.files, row.start, example.bug if row.fixes_the_bug else {})
    after = edited(example.files, row.start, row.edits)
    prepare(project, model, example.runner, row.settings, before, after)
    model.script("proposer", PLAN | {"test_changes": [{"test": test} for test in row.planned]})
    accepted = [{"test": test, "justified": True} for test in row.accepted]
    model.script("validator", USUAL_REPLIES["validator"] | {"test_changes": accepted})

    result = project.run()
    codes = {item["code"] for item in result["attention"] if item["code"].startswith(("test_", "flaky"))}
    assert (result["evidence"], codes) == (row.evidence, set(row.attention))
