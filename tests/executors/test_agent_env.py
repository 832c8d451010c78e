"""An agent's shell has the environment of the tests. Here the agent is a script; see also `real_clis`."""

import re
import shutil
import sys

import pytest

from roundtable.sandbox.build_caches import build_caches
from tests.support.model import FIXED
from tests.support.sample_projects import python_with_venv
from tests.support.sandboxes import offer_bwrap

FIX = "sed -i 's/a - b/a + b/' calc.py"
PROMPTS_COMMAND = """sed -n 's/.*set up to run the tests: `\\([^`]*\\)`.*/\\1/p'"""


def seen_by_engineer(project, script, **provider):
    """Run a pipeline whose engineer is the script, and return what that printed."""
    project.seat_script("engineer", f"({script}) > seen.txt 2>&1; echo Done.")
    project.config["providers"]["engineer"] |= provider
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
        "TMUX": "/hidden-7",
        "PLAIN": "hidden-8",
        "CACHE_URL": "redis://:hidden-3@cache",
        "SENTRY_DSN": "https://hidden-4@sentry",
        "ODD_NAME": "ghp_" + "hidden5" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF",
        "DB_PASSWORD": "hidden-6-0123456789",
    }
    env = {"DB_PASSWORD": "${DB_PASSWORD}", "LOGIN": "me/${DB_PASSWORD}", "SECRET_KEY": "test"}
    project.set(env=env, test_command="P=${DB_PASSWORD} grep -q 'a + b' calc.py")

    seen = seen_by_engineer(
        project, f"{FIX}; env | sed 's/hidden/LEAKED/'; grep 'set up to run'", env={"PLAIN": ""}
    )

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


STAND_IN_FOR_CODEX = f"""#!/bin/sh
{FIX}; echo "$@" > seen.txt
. "$(echo "$@" | sed 's/.*ZDOTDIR="\\([^"]*\\).*/\\1/')/environment.sh"; env >> seen.txt
echo '{{"type": "item.completed", "item": {{"type": "agent_message", "text": "Done."}}}}'
echo '{{"type": "turn.completed"}}'
"""
NETWORK, CACHE, EXPORTED = "network_access=true", "--add-dir", "APP_MODE=exported"


@pytest.mark.parametrize(
    ("settings", "arguments", "given"),
    [
        ("", [], [NETWORK, CACHE, EXPORTED]),
        ("\ufeff[sandbox_workspace_write]\r\nnetwork_access = false", [], [CACHE, EXPORTED]),
        (
            'shell_environment_policy.inherit = "core"',
            ["-c", "sandbox_workspace_write.writable_roots=[]"],
            [NETWORK],
        ),
        ('shell_environment_policy.filters = {"app_*" = "exclude"}', ["--profile=strict"], []),
    ],
)
def test_codex_gets_what_the_tests_need_unless_its_settings_decide(project, settings, arguments, given):
    own = {".codex/config.toml": settings, ".codex/strict.config.toml": 'default_permissions = "mine"'}
    project.write(own | {".cache/uv/a": ""}, under=project.home)
    project.write({"codex": STAND_IN_FOR_CODEX}, under=project.bin)
    (project.bin / "codex").chmod(0o755)
    project.commit({"uv.lock": ""})
    project.env |= {"APP_MODE": "exported", "XDG_CACHE_HOME": str(project.home / ".cache")}
    project.set(env={"APP_SIZE": "declared"}, test_command="grep -q 'a + b' calc.py")
    project.config["providers"]["cli"] = {"type": "cli", "cli": "codex", "extra_args": arguments}
    project.config["agents"]["engineer"] = {"provider": "cli", "retries": 0}

    seen = project.git("show", f"{project.run()['branch']}:seen.txt")

    assert [each for each in (NETWORK, CACHE, EXPORTED) if each in seen] == given
    assert "APP_SIZE=declared" in seen


def test_only_the_caches_of_the_projects_own_tools_are_writable(project):
    folders = ".cache/go-build .cache/pre-commit go/pkg/mod .gradle/caches .gradle/init.d .m2/repository .npm"
    project.write({f"{folder}/a": "" for folder in folders.split()}, under=project.home)
    project.write({"services/api/go.mod": "", "build.gradle.kts": ""})
    found = build_caches(
        project.repo, {"HOME": str(project.home), "GOCACHE": str(project.home / ".cache/go-build")}
    )
    assert found == [project.home / name for name in (".cache/go-build", ".gradle/caches", "go/pkg/mod")]
