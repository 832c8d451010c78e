"""An agent's shell has the environment of the tests. Here the agent is a script; see also `real_clis`."""

import re
import shutil
import sys

import pytest

from tests.support.model import FIXED
from tests.support.sample_projects import python_with_venv
from tests.support.sandboxes import offer_bwrap

FIX = "sed -i 's/a - b/a + b/' calc.py"
PROMPTS_COMMAND = """sed -n 's/.*set up to run the tests: `\\([^`]*\\)`.*/\\1/p'"""


def seen_by_engineer(project, script):
    """Run a pipeline whose engineer is the script, and return what that printed."""
    project.seat_script("engineer", f"({script}) > seen.txt 2>&1; echo Done.")
    return project.git("show", f"{project.run()['branch']}:seen.txt")


@pytest.mark.parametrize("sandbox", ["host", "bubblewrap"])
def test_every_way_to_start_python_gets_the_venv_and_the_workspaces_code(project, sandbox):
    fix = python_with_venv(project)
    offer_bwrap(project)
    project.config["sandbox"] = {"kind": sandbox}
    check = "import calc, only_in_venv; print(calc.add(2, 3))"
    project.commit({"check.py": check})
    project.set(test_command="PYTHONPATH=tests python check.py | grep 5", python="repo/.venv/bin/python")
    ways = [
        "python3 check.py",
        "/bin/bash -lc 'python check.py' 2>/dev/null",
        f'sh -c "$({PROMPTS_COMMAND})"',
    ]

    seen = seen_by_engineer(project, "; ".join([fix, *ways, "pytest -q -p no:cacheprovider"]))

    assert seen.startswith("5\n5\n5\n")
    assert "2 passed" in seen


def test_a_teams_implementer_has_the_interpreter_and_the_variables(team):
    team.config |= {"test_command": "python -c pass", "env": {"COLOUR": "blue"}}
    show = "import os, sys; print(sys.prefix, os.environ['COLOUR'], os.environ['CI'])"
    team.seat_program("implementers", "sh", "-c", f'python -c "{show}" > seen.txt')
    assert team.git("show", f"{team.go()['branch']}:seen.txt") == f"{sys.prefix} blue true\n"


def test_no_secret_of_the_tests_reaches_the_agent(project):
    project.env |= {
        "APP_MODE": "ordinary",
        "DEPLOY_TOKEN": "hidden-1",
        "SSH_AUTH_SOCK": "/hidden-2",
        "CACHE_URL": "redis://:hidden-3@cache",
        "SENTRY_DSN": "https://hidden-4@sentry",
        "ODD_NAME": "ghp_" + "hidden5" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF",
        "DB_PASSWORD": "hidden-6-0123456789",
    }
    env = {"DB_PASSWORD": "${DB_PASSWORD}", "LOGIN": "me/${DB_PASSWORD}", "SECRET_KEY": "test"}
    project.set(env=env, test_command="P=${DB_PASSWORD} grep -q 'a + b' calc.py")

    seen = seen_by_engineer(project, f"{FIX}; env | sed 's/hidden/LEAKED/'; grep 'set up to run'")

    assert "LEAKED" not in seen
    assert {"APP_MODE=ordinary", "SECRET_KEY=test"} <= set(seen.splitlines())
    assert "`P=${DB_PASSWORD} grep -q 'a + b' calc.py`" in seen
    assert "a secret (DB_PASSWORD, LOGIN)" in seen


@pytest.mark.parametrize("first_line", ["#!/usr/bin/env python3", f"#! {sys.executable} -u"])
def test_the_projects_variables_do_not_replace_or_break_the_cli(project, first_line):
    script = f"import colorsys, os\nopen('calc.py', 'w').write({FIXED!r})\n"
    script += (
        "open('seen.txt', 'w').write(os.environ['PYTHONPATH'] + os.environ.get('OPENAI_BASE_URL', ''))\n"
    )
    project.write({"agent": f"{first_line}\n{script}print('Done.')"}, under=project.bin)
    (project.bin / "agent").chmod(0o755)
    (project.bin / "python3").symlink_to(sys.executable)
    (own := project.root / "own").mkdir()
    project.write({"colorsys.py": "raise SystemExit(9)"}, under=own)
    for name in ("agent", "python3"):
        (own / name).symlink_to(shutil.which("false"))
    project.set(env={"PATH": f"{own}:{project.bin}", "PYTHONPATH": str(own), "OPENAI_BASE_URL": "mock"})
    project.config["providers"]["cli"] = {"type": "cli", "cli": "generic", "command": ["agent"]}
    project.config["agents"]["engineer"] = {"provider": "cli", "retries": 0}

    seen = project.git("show", f"{project.run()['branch']}:seen.txt")

    assert re.fullmatch(f".*import_guard:{own}", seen)
