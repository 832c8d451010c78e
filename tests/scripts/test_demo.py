"""The demo from end to end, on the real embedded model, which is downloaded on first use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
# Enough to install packages and download the model.
PASSED_ON = re.compile(
    r"PATH|HOME|LANG|XDG_CACHE_HOME|(PIP|HF_HUB)_\w+|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
)
SECRET = re.compile("KEY|TOKEN|PASSWORD|SECRET")


def run(*argv, cwd, status=0):
    env = {
        name: value
        for name, value in os.environ.items()
        if PASSED_ON.fullmatch(name) and not SECRET.search(name)
    }
    ended = subprocess.run(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1500
    )
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout


def test_the_demo_leaves_a_branch_whose_tests_pass(tmp_path):
    run("git", "clone", "--quiet", CHECKOUT, "clone", cwd=tmp_path)  # so it has only what it installs
    run(tmp_path / "clone/scripts/demo", tmp_path / "demo", cwd=tmp_path)

    repo, run_tests = tmp_path / "demo" / "repo", (sys.executable, "-B", "-m", "pytest", "-q")
    assert "2 failed" in run(*run_tests, cwd=repo, status=1)
    [branch] = run("git", "branch", "--no-merged", "main", "--format=%(refname:short)", cwd=repo).split()
    assert run("git", "diff", "--name-only", "main", branch, cwd=repo).split() == ["temperature.py"]
    run("git", "checkout", "--quiet", branch, cwd=repo)
    assert "2 passed" in run(*run_tests, cwd=repo)
