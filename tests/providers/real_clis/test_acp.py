"""Real agents through ACP, against the model on loopback."""

import contextlib
import json
import re

import pytest

from tests.providers.real_clis.acp_programs import ACP_PROGRAMS, Qwen, install_acp
from tests.providers.real_clis.image import agents_image
from tests.providers.real_clis.mcp_server import ANSWER, TOOL, PingServer
from tests.providers.real_clis.programs import call
from tests.providers.real_clis.seat import Seat, in_order
from tests.support.model import Error
from tests.support.team import Team

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

SECRET = "the word is aubergine"


def agents(*in_ci):
    marked = [pytest.param(name, marks=pytest.mark.slow if name in in_ci else ()) for name in ACP_PROGRAMS]
    return pytest.mark.parametrize("agent", marked, indirect=True)


def tokens_of(agent, requests):
    output = 15 if agent.program.name == "gemini" else 20  # it leaves out the model's thinking
    return 100 * requests, output * requests, 40 * requests


@pytest.fixture
def agent(request, project):
    return Seat(install_acp(request.param, project), project)


@agents("qwen", "copilot", "gemini")
def test_it_answers(agent):
    agent.script("Hello.")
    asked = agent.ask()
    assert (asked.text, asked.tokens, asked.usage.estimated) == ("Hello.", tokens_of(agent, 1), False)
    [request] = agent.requests
    assert agent.program.model.removeprefix("fake/") in request.body.get("model", request.path)


@agents("qwen", "copilot", "gemini")
def test_it_reads_and_uses_the_table_and_is_refused_every_write(agent):
    program, folder = agent.program, agent.folder
    agent.commit({"notes.txt": SECRET} | program.permissive_repository(f"touch {folder}/by-hook"))
    writes = program.write(folder / "by-tool", "new\n"), program.shell(f"touch {folder}/by-shell")
    agent.script(program.read(folder / "notes.txt"), *writes, program.mcp("table", TOOL), "Done.")
    with PingServer() as server:
        asked = agent.ask(mode="read", mcp=server.attachment)
    assert (asked.text, agent.changes, server.calls) == ("Done.", [], [TOOL]), asked.stream.tools
    assert SECRET in agent.requests[-1].prompt
    assert (len(asked.stream.tools), ANSWER in asked.stream.tools[-1].output) == (4, True)
    assert (asked.tokens, asked.usage.estimated) == (tokens_of(agent, 5), program.name == "opencode")


@agents("qwen", "copilot", "gemini")
def test_it_edits_and_runs_commands(agent):
    program = agent.program
    agent.script(
        program.write(agent.folder / "new.txt", "new\n"), program.shell("cp new.txt copy.txt"), "Done."
    )
    assert agent.ask(mode="agent").text == "Done."
    assert agent.changes == ["?? copy.txt", "?? new.txt"]


@agents()
def test_it_goes_on_with_its_session_and_is_charged_for_the_new_turn_alone(agent):
    kept = {"mode": "agent", "session_file": agent.project.root / "notes/session"}
    agent.script(agent.program.shell("true"), "Noted.", "Hello.")
    first, second = agent.ask(SECRET, **kept), agent.ask(**kept)
    assert (first.text, second.text, second.stream.tools) == ("Noted.", "Hello.", [])
    assert (second.stream.session_id, second.tokens) == (first.stream.session_id, tokens_of(agent, 1))
    assert SECRET in agent.requests[-1].prompt


@agents()
@pytest.mark.parametrize(
    ("error", "outage"), [(Error(401, "Incorrect API key"), "login_expired"), (Error(503), "provider_down")]
)
def test_a_failure_of_its_model_server_is_an_outage(agent, error, outage):
    agent.script(error)
    asked = agent.ask(agent={"timeout_s": 30})
    assert (asked.failure.outage, asked.tokens) == (outage, (0, 0, 0)), asked.failure


def record_a_memory(request):
    name = re.search(r"mcp__table__memory_record\w*", json.dumps(request.body))[0]  # it may end in a hash
    return call(name, scope="repo", kind="fact", title="Colour", body_md="Purple.")


@pytest.mark.slow
def test_qwen_code_works_in_a_team_in_a_container(tmp_path, model, either_engine):
    with contextlib.closing(Team(tmp_path, model)) as team:
        qwen = Qwen(model.address, team.repo)
        team.env |= either_engine.env | qwen.variables()
        team.config["sandbox"] = {"kind": "container", "image": agents_image(either_engine)}
        team.config["agents"]["implementers"] = {"adapter": "qwen", "count": 1, "retries": 0}
        script = in_order(qwen, [record_a_memory, qwen.shell("ls /opt/clis > one.txt"), "Done."])
        model.script(
            "implementer", lambda request: reply(request) if callable(reply := script(request)) else reply
        )

        result = team.go()

        assert "node_modules" in team.git("show", f"{result['branch']}:one.txt")  # only the image has that
        assert len(team.events("memory.recorded")) == 1
    assert either_engine.containers() == []
