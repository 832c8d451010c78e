"""The `roundtable` command, with the real CLIs on its PATH."""

import json

import pytest

from tests.providers.real_clis.programs import PINS, PROGRAMS, call, install, put_on_path
from tests.providers.real_clis.seat import in_order
from tests.support.model import ACCEPT, FIXED, USUAL_REPLIES
from tests.support.project import KEY

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


@pytest.mark.slow
def test_a_pipeline_of_all_five_lands_a_tested_change(project, model):
    claude, codex, gemini, grok, opencode = programs = [install(name, project) for name in PROGRAMS]
    seats = {  # a role's CLI, its mode, and what its model says
        "proposer": (gemini, "answer", [None]),
        "critic": (claude, "read", [claude.read("calc.py"), call("StructuredOutput", **ACCEPT)]),
        "engineer": (opencode, "agent", [opencode.write("calc.py", FIXED), {"summary": "Fixed add."}]),
        "validator": (codex, "read", [codex.read("calc.py"), None]),
        "synthesizer": (grok, "answer", [None]),
    }
    project.config["providers"] = {program.name: program.provider() for program in programs}
    project.config["agents"] = {}
    for role, (program, mode, replies) in seats.items():
        project.config["agents"][role] = {"provider": program.name, "mode": mode, "retries": 0}
        model.script(role, in_order(program, replies))
    project.use_pytest()

    result = project.run()

    assert project.changed_on(result["branch"]) == ["calc.py"]
    assert project.git("show", f"{result['branch']}:calc.py") == FIXED
    assert "2 passed" in result.report
    assert USUAL_REPLIES["synthesizer"]["summary"] in result.report
    assert "return a - b" in model.prompts("critic")[-1].removeprefix(model.prompts("critic")[0])
    assert project.git("status", "--porcelain", "--ignored") == ""
    assert not (project.repo / ".git/opencode").exists()


def test_doctor_tells_each_version_and_login(project, model):
    def examined():
        checks = project.cli("doctor", "--json", expect=None)["checks"]
        return {check["name"]: check for check in checks if check["name"] in PROGRAMS}

    for name in PROGRAMS:
        put_on_path(name, project)
    found = examined()
    assert {name: found[name]["version"] for name in found} == dict(PINS)
    assert {name: found[name]["logged_in"] for name in found} == dict.fromkeys(PROGRAMS, False) | {
        "opencode": None
    }

    claude = {"accessToken": KEY, "refreshToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
    logins = {
        ".claude/.credentials.json": {"claudeAiOauth": claude},
        ".codex/auth.json": {"OPENAI_API_KEY": KEY},
        ".gemini/oauth_creds.json": {"access_token": KEY},
        ".grok/auth.json": {},
        ".local/share/opencode/auth.json": {"openai": {"type": "api", "key": KEY}},
    }
    project.write({name: json.dumps(login) for name, login in logins.items()}, under=project.home)
    assert {name: check["logged_in"] for name, check in examined().items()} == dict.fromkeys(PROGRAMS, True)
    assert model.requests == []
