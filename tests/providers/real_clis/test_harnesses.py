"""Each real CLI asks for a debate, through the very snippet that `roundtable mcp config` prints."""

import contextlib
import re

import pytest

from roundtable.tools import TOOLS
from tests.providers.real_clis.harness import Harness
from tests.providers.real_clis.programs import PROGRAMS, in_ci
from tests.support.dialects import strings
from tests.support.model import FakeModel
from tests.support.project import KEY
from tests.support.waiting import until

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

ASKED = {"prompt": "Tabs or spaces?", "agents": ["ann", "bob"]}
SHORT_S = 6  # enough to connect, and less than the time between two reports of progress


@pytest.fixture(params=PROGRAMS)
def harness(request, table):
    with contextlib.closing(FakeModel()) as its_model:
        yield Harness(request.param, table, its_model)


@pytest.mark.parametrize("harness", in_ci("codex"), indirect=True)
def test_it_starts_a_supervisor_gets_the_summary_and_leaves_nothing_running(harness, table):
    table.env["OPENAI_API_KEY"] = KEY  # Codex and Gemini pass on only the keys that the snippet names
    table.config["providers"]["fake"]["api_key_env"] = "OPENAI_API_KEY"
    table.save()

    heard = harness.run(harness.call("roundtable", **ASKED))

    assert "They agree." in heard
    assert table.speakers == ["ann", "bob", "observer"]
    assert table.model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    shown = strings(harness.requests[-1].body).replace("\\", "")
    for tool in TOOLS.values():  # a harness drops a tool in silence if it dislikes its name or its schema
        descriptions = [each.get("description", "") for each in tool.schema.get("properties", {}).values()]
        for words in [tool.description, *descriptions]:
            assert words.partition("\n")[0][:60] in shown, tool.name
    table.assert_nothing_is_left()
    assert (table.folder / "start.log").read_text().endswith("stopped\n")


@pytest.mark.parametrize("harness", ["codex", "gemini", "grok", "opencode"], indirect=True)
def test_the_snippets_timeout_is_obeyed_and_calling_again_gets_the_same_debate(harness, table):
    """Claude's snippet sets none."""
    in_seconds = re.sub(r"(?<=tool_timeout_sec = )\d+", str(SHORT_S), harness.snippet)
    table.write({harness.file: re.sub(r'(?<="timeout": )\d+', str(SHORT_S * 1000), in_seconds)})
    hold = table.model.hold("Slowly.")
    table.script(bob=[hold])
    table.serve()

    def after_it_has_ended(_):
        hold.wait()
        hold.released.set()
        until(lambda: not table.call("active_roundtables")["roundtables"], "the debate to end")
        return harness.call("roundtable", **ASKED)

    heard = harness.run(harness.call("roundtable", **ASKED), after_it_has_ended)

    assert ("They agree." in harness.requests[-2].prompt, "They agree." in heard) == (False, True)
    assert table.speakers == ["ann", "bob", "observer"]
