"""A real CLI runs the project's tests from its own shell, and sees what Roundtable sees."""

import itertools
import re
from collections import Counter

import pytest

from tests.providers.real_clis.image import agents_image, contained
from tests.providers.real_clis.programs import PROGRAMS, install
from tests.support.project import KEY
from tests.support.sample_projects import javascript_with_pnpm, python_with_venv
from tests.support.sandboxes import offer_bwrap

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

PROJECTS = {"venv": python_with_venv, "pnpm": javascript_with_pnpm}
IN_CI = {
    ("claude", "venv", "host"),
    ("codex", "pnpm", "host"),
    ("codex", "venv", "bubblewrap"),
    ("claude", "pnpm", "bubblewrap"),
}
CASES = [
    pytest.param(*case, marks=pytest.mark.slow if case in IN_CI else ())
    for case in itertools.product(PROGRAMS, PROJECTS, ("host", "bubblewrap"))
]
COUNTS = re.compile(r"\d (?:failed|passed)|(?:fail|pass) [1-9]")  # as pytest and Node.js print them
EXPECTED = {"venv": [{"1 failed", "1 passed"}, {"2 passed"}], "pnpm": [{"fail 1", "pass 1"}, {"pass 2"}]}
PROFILE = "export PATH=/usr/bin:/bin\nalias python=false\n"


def run_engineer(project, program, provider, fix):
    """Have the CLI run the prompt's command before and after a fix. Return the counts that it saw."""
    steps, sent = iter(["{}", f"{fix}; env; {{}}"]), []

    def reply(request):
        if program.is_side_call(request):
            return "A title"
        sent.append(Counter(COUNTS.findall(str(request.body))))
        command = re.search(r"set up to run the tests: `(.+?)`", request.prompt)[1]
        step = next(steps, None)
        return program.shell(step.format(command)) if step else "Fixed add."

    if program.name == "grok" and project.config["sandbox"]["kind"] != "host":
        # Only a file in its home can tell it of our model, and a sandbox does not show the user's.
        project.write({"grok-home/config.toml": program.configuration()[".grok/config.toml"]})
        project.commit(
            {".gitignore": (project.repo / ".gitignore").read_text() + "grok-home/*\n!config.toml\n"}
        )
        provider |= {"env": {"GROK_HOME": "grok-home"}}
    project.model.script("engineer", reply)
    project.config["providers"]["cli"] = provider
    project.config["agents"]["engineer"] = {"provider": "cli", "retries": 0}
    result = project.run()
    assert len(project.changed_on(result["branch"])) == 1
    assert "1 failed, 1 passed" in result.report
    assert "2 passed" in result.report
    assert not any(f"API_KEY={KEY}" in str(request.body) for request in project.model.requests)
    return [set(new - old) for old, new in itertools.pairwise(sent[:3])]


@pytest.mark.parametrize(("name", "language", "sandbox"), CASES)
def test_the_agent_sees_the_test_fail_and_then_pass(project, name, language, sandbox):
    program, fix = install(name, project), PROJECTS[language](project)
    project.write(dict.fromkeys((".bashrc", ".bash_profile"), PROFILE), under=project.home)
    project.env["SHELL"] = "/bin/bash"
    project.config["sandbox"] = {"kind": sandbox}
    offer_bwrap(project)
    # These are meant for the project's tests, and would break the CLI.
    project.config["project"]["env"] |= dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), "nonsense")
    provider = program.provider() if sandbox == "host" else program.sandboxed_provider()

    seen = run_engineer(project, program, provider, fix)

    assert seen == EXPECTED[language]


@pytest.mark.parametrize("name", PROGRAMS)
def test_in_a_container_it_uses_the_environment_that_set_up_made(project, podman, name):
    program, fix = contained(name, project, podman), python_with_venv(project)
    project.config["sandbox"] = {"kind": "container", "image": agents_image(podman)}
    project.set(
        setup_command="python3 -m venv --without-pip --system-site-packages .venv && "
        "echo FIVE = 5 > $(echo .venv/lib/*/site-packages)/only_in_venv.py"
    )

    seen = run_engineer(project, program, program.sandboxed_provider(), fix)

    assert seen == EXPECTED["venv"]
