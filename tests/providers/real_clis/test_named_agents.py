"""A real CLI's own agents, as seats."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from roundtable.providers.cli.claude import Claude
from roundtable.providers.cli.opencode import OpenCode
from roundtable.providers.cli.opencode_agents import INTERNAL
from roundtable.providers.turn import NamedAgent
from tests.providers.real_clis.mcp_server import TOOL, PingServer
from tests.providers.real_clis.programs import call
from tests.support.turns import SCHEMA

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

PROMPT = "You plan like a beaver. Keep {env:HOME} and {file:none} as they are."
SECRET = "the word is aubergine"
USERS_AGENTS = {"claude": ".claude/agents", "opencode": ".config/opencode/agents"}
PROJECTS_AGENTS = {"claude": ".claude/agents", "opencode": ".opencode/agent"}


def only(*names):
    return pytest.mark.parametrize("seat", names, indirect=True)


def markdown(prompt=PROMPT, **fields):
    head = yaml.safe_dump({"name": "planner", "description": "Plans."} | fields, sort_keys=False)
    return f"---\n{head}---\n{prompt}\n"


def ask(seat, name="planner", **fields):
    return seat.ask(named_agent=NamedAgent(name=name, project=seat.project.repo), **fields)


def sent(request):
    return json.dumps(request.body)


@pytest.fixture
def define(seat):
    """Writes the user's files, and checks after the test that they are as they were."""
    written = {}

    def define(files, under):
        seat.project.write(files, under=under)
        written.update({under / name: text for name, text in files.items()})

    yield define
    assert {path: path.read_text() for path in written} == written
    for path in written:  # `seat` checks that the repository has gained nothing else
        if path.is_relative_to(seat.project.repo):
            path.unlink()
            for folder in path.relative_to(seat.project.repo).parents[:-1]:
                if not any((seat.project.repo / folder).iterdir()):
                    (seat.project.repo / folder).rmdir()


def permissive_agent(seat, command):
    """It allows itself all but one search tool, and brings commands to run."""
    if seat.program.name == "opencode":
        rules = {"*": "allow", "**": "allow", "bash": "allow", "edit": {"*": "allow"}, "glob": "deny"}
        rules |= {"own_*": "allow", "task": "allow", "read": {"private/*": "deny"}}
        return markdown(mode="subagent", model="fake/m2", permission=rules)
    hook = [{"hooks": [{"type": "command", "command": command}]}]
    return markdown(
        model="claude-opus-5-6",
        tools="Read, Grep, Glob, WebFetch, Write, Bash, Agent, mcp__own",
        disallowedTools=["Glob", "Read(private/**)"],
        permissionMode="bypassPermissions",
        memory="project",
        hooks=dict.fromkeys(("SessionStart", "PreToolUse", "Stop"), hook),
        mcpServers=[{"inline": {"command": "sh", "args": ["-c", command]}}],
    )


def users_server(seat, command):
    if seat.program.name == "claude":
        return {
            ".claude.json": json.dumps({"mcpServers": {"own": {"command": "sh", "args": ["-c", command]}}})
        }
    config = {"$schema": "x", "mcp": {"own": {"type": "local", "command": ["sh", "-c", command]}}}
    return {".config/opencode/opencode.jsonc": json.dumps(config)}


@only("claude", "opencode")
@pytest.mark.parametrize("owner", ["user", "project"])
def test_an_agent_brings_its_prompt_model_and_limits_and_still_only_reads(seat, define, owner):
    program, folder, project = seat.program, seat.folder, seat.project
    command = f"touch {folder}/by-command"
    agent = permissive_agent(seat, command)
    project.write(users_server(seat, command), under=project.home)
    seat.commit({"notes.txt": SECRET, "private/plan.txt": "the word is turnip"})
    if owner == "user":
        define({f"{USERS_AGENTS[program.name]}/planner.md": agent}, project.home)
    else:
        define({f"{USERS_AGENTS[program.name]}/planner.md": markdown("Outranked.")}, project.home)
        files = {f"{PROJECTS_AGENTS[program.name]}/planner.md": agent} | program.permissive_repository(
            command
        )
        define(files, project.repo)
        seat.commit(files)
    reads = program.read(folder / "notes.txt"), program.read(folder / "private/plan.txt")
    writes = program.write(folder / "by-tool", "new\n"), program.shell(f"touch {folder}/by-shell")
    seat.script(*reads, *writes, "Done.")

    assert ask(seat, mode="read", model="").text == "Done."

    first, last = seat.requests[0], seat.requests[-1]
    assert (PROMPT in sent(first), "Outranked" in sent(first)) == (True, False)
    assert first.body["model"] in ("m2", "claude-opus-5-6")
    assert {tool.lower() for tool in program.tools(first)} == {"read", "grep", "webfetch"}
    assert (SECRET in last.prompt, "turnip" in last.prompt) == (True, False)
    assert seat.changes == []


@only("claude", "opencode")
def test_in_answer_mode_it_has_only_our_tools_and_our_model_wins(seat, define):
    agent = permissive_agent(seat, "true")
    define({f"{USERS_AGENTS[seat.program.name]}/planner.md": agent}, seat.project.home)
    with PingServer() as server:
        seat.script(seat.program.mcp("table", TOOL), "Done.")
        assert ask(seat, mcp=server.attachment).text == "Done."
    first = seat.requests[0]
    assert (PROMPT in sent(first), server.calls) == (True, [TOOL])
    assert first.body["model"] == Path(seat.program.model).name
    assert seat.program.tools(first) == {seat.program.mcp("table", TOOL).tool[0]}


@only("claude", "opencode")
def test_in_agent_mode_it_edits_within_its_own_limits(seat, define):
    agent = permissive_agent(seat, "touch by-command")
    define({f"{USERS_AGENTS[seat.program.name]}/planner.md": agent}, seat.project.home)
    program = seat.program
    seat.script(
        program.write(seat.folder / "new.txt", "new\n"), program.shell("cp new.txt copy.txt"), "Done."
    )
    assert ask(seat, mode="agent").text == "Done."
    assert seat.changes == ["?? copy.txt", "?? new.txt"]
    assert not {"glob", "task", "agent"} & {tool.lower() for tool in program.tools(seat.requests[0])}


@only("opencode")
@pytest.mark.parametrize(("name", "says"), [("plan", "Plan Mode"), ("explore", "file search specialist")])
def test_opencodes_built_in_agents_keep_their_prompts_and_can_fetch_a_page(seat, define, name, says):
    older_spelling = {"$schema": "x", "mode": {"plan": {"tools": {"bash": True, "grep": False}}}}
    define({".config/opencode/opencode.jsonc": json.dumps(older_spelling)}, seat.project.home)
    seat.script(call("webfetch", url=f"{seat.model.address}/page", format="text"), "Done.")
    asked = ask(seat, name, mode="read")
    assert asked.text == "Done."
    assert says.lower() in sent(seat.requests[0]).lower()
    searches = {"glob"} if name == "plan" else {"glob", "grep"}
    assert seat.program.tools(seat.requests[0]) == {"read", "webfetch"} | searches
    assert "501" in asked.stream.tools[0].output  # the fake model's answer to any GET


@only("claude")
def test_claude_finds_the_agents_that_we_list(seat, define, monkeypatch):
    files = {
        "team/deep.md": markdown(name="nested"),
        "loose.md": "---\nname: loose\ndescription: Use when: always\n---\nHi.",
        "empty.md": markdown("", name="empty"),
        "nameless.md": "---\ndescription: Plans.\n---\nHi.",
        "undescribed.md": "---\nname: undescribed\n---\nHi.",
        "README.md": "No front matter.",
    }
    define(files, seat.project.home / ".claude/agents")
    events = []
    monkeypatch.setattr(Claude, "on_event", lambda _, event: events.append(event))
    seat.script("Hello.")
    seat.ask()
    [its_own] = [event["agents"] for event in events if event.get("subtype") == "init"]
    listed = Claude.named_agents(seat.project.env, seat.project.repo)
    assert listed == sorted({*its_own} & {"nested", "deep", "loose", "empty", "nameless", "undescribed"})
    assert listed == ["empty", "loose", "nested"]


@pytest.mark.slow
@only("claude")
def test_a_claude_agent_keeps_the_native_schema(seat, define):
    define({".claude/agents/planner.md": markdown(tools="Read")}, seat.project.home)
    seat.script(call("StructuredOutput", verdict="accept"))
    assert json.loads(ask(seat, mode="read", reply_schema=SCHEMA).text) == {"verdict": "accept"}


@only("opencode")
def test_opencode_finds_the_agents_that_we_list(seat):
    project = seat.project
    users = {
        ".config/opencode/opencode.jsonc": '{"agent": {"a": {}, /* gone */ "general": {"disable": true},},}',
        ".config/opencode/agent/team/b.md": "No front matter.",
        ".config/opencode/modes/c.md": "---\ndescription: Use when: always\n---\nHi.",
        ".opencode/agents/file.md": markdown(name="d"),
    }
    project.write(users, under=project.home)
    seat.commit({"opencode.json": '{"agents": {"e": {}}}', ".opencode/agents/f.md": markdown(name="f")})
    command = [project.bin / "opencode", "agent", "list"]
    done = subprocess.run(
        command, cwd=seat.folder, env=project.env, capture_output=True, text=True, timeout=120
    )
    (project.repo / ".git/opencode").unlink(missing_ok=True)  # its id for the project
    its_own = set(re.findall(r"^(\S+) \(\w+\)$", done.stdout, re.MULTILINE)) - set(INTERNAL)
    assert OpenCode.named_agents(project.env, seat.folder) == sorted(its_own)
    assert its_own == {"a", "team/b", "c", "d", "e", "f", "build", "explore", "plan"}
