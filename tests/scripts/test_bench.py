"""Each row of the bench that needs no peers works. Nothing here depends on speed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.benchmarks import claims, diffs, landings, large, prompts, runtime, set_ups, web

pytestmark = pytest.mark.long

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "row",
    [
        row
        for module in (claims, runtime, diffs, landings, large, prompts, set_ups, web)
        for row in module.ROWS
    ],
)
def test_a_row_gives_its_lines_of_the_table(row, tmp_path):
    """`scripts/bench` is this command, after an install that would change the tests' own environment."""
    command = [sys.executable, "-m", "scripts.benchmarks", "--quick", row]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    done = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    heading, rule, *lines = done.stdout.splitlines()
    assert f"{heading}\n{rule}\n" in (CHECKOUT / "docs/performance.md").read_text()  # where --write puts it
    assert lines
    assert all(line.count("|") == heading.count("|") for line in lines)
