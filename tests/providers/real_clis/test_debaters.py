"""Real CLIs as debaters, found on PATH by a Roundtable that has no configuration."""

import contextlib
import json
import shlex
import shutil

import pytest

from roundtable.workflows.debate.nesting import REFUSAL
from tests.providers.real_clis.harness import snippet_for
from tests.providers.real_clis.programs import PROGRAMS, install
from tests.providers.real_clis.seat import in_order
from tests.support.model import FakeModel
from tests.support.project import KEY

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

NESTED = {"prompt": "Ask again.", "agents": ["claude", "codex"]}


class Debaters:
    """Each has a model of its own, and chooses it by itself. Logins are in files, as no key is passed on."""

    def __init__(self, table, models):
        self.table, self.models = table, models
        self.programs = {name: install(name, table, model) for name, model in models.items()}
        shutil.rmtree(table.own)
        table.save = lambda: None  # and the default port is free, because the network is the test's own
        table.env["GEMINI_MODEL"] = self.programs["gemini"].model
        table.write({".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY})}, under=table.home)
        self.edit(".grok/config.toml", 'env_key = "XAI_API_KEY"', f'api_key = "{KEY}"')
        self.edit(".grok/config.toml", "[marketplace]", '[models]\ndefault = "m1"\n[marketplace]')
        self.edit(".config/opencode/opencode.json", '"provider"', '"model": "fake/m1", "provider"')

    def edit(self, name, old, new):
        path = self.table.home / name
        path.write_text(path.read_text().replace(old, new))

    def script(self, name, *replies):
        self.models[name].script(None, in_order(self.programs[name], replies))

    def requests(self, name):
        return [each for each in self.models[name].requests if not self.programs[name].is_side_call(each)]

    def prompt(self, name, having):
        """The first."""
        return next(request.prompt for request in self.requests(name) if having in request.prompt)


@pytest.fixture
def debaters(table):
    with contextlib.ExitStack() as stack:
        models = {name: stack.enter_context(contextlib.closing(FakeModel())) for name in PROGRAMS}
        yield Debaters(table, models)


def test_all_five_and_a_named_agent_read_uncommitted_work_and_see_each_others_tools(debaters, table):
    speakers = [*PROGRAMS, "planner"]
    table.write({f"{name}.txt": f"Only {name} reads this.\n" for name in speakers})
    table.write({".config/opencode/agents/planner.md": "You plan like a beaver."}, under=table.home)
    before = table.git("status", "--porcelain")
    for name, program in debaters.programs.items():
        replies = [program.read(f"{name}.txt"), f"{name}-has-spoken"]
        later = {"claude": ["They agree."], "opencode": [program.read("planner.txt"), "planner-has-spoken"]}
        debaters.script(name, *replies, *later.get(name, []))

    result = table.cli("debate", "Tabs or spaces?", "--agents", ",".join(speakers), "--json")

    assert (result["summary"], result["skipped"]) == ("They agree.", [])
    hearers = [*((name, f"You are {name},") for name in speakers[1:-1]), ("opencode", "You are planner,")]
    for speaker, hearer in zip(speakers, [*hearers, ("claude", "You are the observer")], strict=True):
        heard = debaters.prompt(*hearer)
        assert f"{speaker}-has-spoken" in heard
        assert f"Only {speaker} reads this." in heard
    assert "You plan like a beaver." in debaters.prompt("opencode", "You are planner,")
    assert table.git("status", "--porcelain") == before


def test_no_debater_opens_a_debate_through_its_seat_or_a_committed_snippet(debaters, table):
    table.commit(dict(snippet_for(name, table) for name in PROGRAMS))
    for name, program in debaters.programs.items():
        tries = [program.mcp(server, "roundtable", **NESTED) for server in ("table", "roundtable")]
        debaters.script(name, *tries, program.mcp("table", "active_roundtables"), f"{name}-has-spoken")
    table.serve()

    result = table.call("roundtable", prompt="Tabs or spaces?", agents=list(PROGRAMS))

    assert (result["status"], result["skipped"]) == ("succeeded", [])
    assert table.query("SELECT id FROM runs") == [(result["sessionID"],)]
    assert result["calls"] == len(PROGRAMS) + 1  # a refusal cost nobody a second try
    for name in PROGRAMS:  # so it was not for want of a connection
        answers = [request.prompt.count("Active roundtables:") for request in debaters.requests(name)]
        assert answers[3] > answers[2], name


def test_a_debater_is_refused_through_the_users_own_approved_snippet_and_at_the_shell(debaters, table):
    """Codex starts the user's servers even as a debater, and hides the debate's mark from them. A blind
    debate gives it no token either, so only the bridge's ancestors tell what it is."""
    approved = f'{snippet_for("codex", table)[1]}default_tools_approval_mode = "approve"\nrequired = true\n'
    debaters.edit(".codex/config.toml", "[model_providers.fake]", f"{approved}[model_providers.fake]")
    codex = debaters.programs["codex"]
    command = shlex.join([*table.command, "debate", "Again.", "--agents", "claude,codex"])
    debaters.script("codex", codex.mcp("roundtable", "roundtable", **NESTED), codex.shell(command), "Tabs.")
    debaters.script("claude", "Spaces.")
    table.serve()

    result = table.call("roundtable", prompt="Tabs or spaces?", agents=["claude", "codex"], blind=True)

    refusals = [request.prompt.count(REFUSAL) for request in debaters.requests("codex")]
    assert 0 == refusals[0] < refusals[1] < refusals[2]
    assert table.query("SELECT id FROM runs") == [(result["sessionID"],)]
