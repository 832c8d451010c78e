"""Finding a CLI's own agents in files, and what of them is handed to the CLI."""

import json
import os

import pytest

from roundtable.providers.cli.claude import Claude
from roundtable.providers.cli.opencode import OpenCode
from roundtable.providers.cli.opencode_agents import Configuration
from roundtable.providers.failures import ProviderError
from roundtable.providers.turn import NamedAgent
from tests.support.turns import ask

BUILT_IN = ["build", "explore", "general", "plan"]


@pytest.fixture
def write(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    return write


@pytest.fixture
def env(tmp_path):
    return {"HOME": str(tmp_path / "home"), "PATH": os.defpath}


def agent(name, more=""):
    return f"---\nname: {name}\ndescription: Use when: asked\n{more}---\nBe {name}.\n"


def own(names):
    return [name for name in names if name not in BUILT_IN]


def test_claudes_agents_are_the_users_and_those_up_to_the_repositorys_root(write, env, tmp_path):
    write(
        {
            "home/.claude/agents/file.md": agent("users"),
            "elsewhere/agents/moved.md": agent("moved"),
            "repo/.claude/agents/team/a.md": "\ufeff" + agent("roots").replace("\n", "\r\n"),
            "repo/app/.claude/agents/a.md": agent("apps"),
            "repo/.claude/agents/README.md": "Not an agent.",
            ".claude/agents/a.md": agent("above"),
        }
    )
    assert Claude.named_agents(env, tmp_path / "repo/app") == ["apps", "roots", "users"]
    moved = env | {"CLAUDE_CONFIG_DIR": str(tmp_path / "elsewhere")}
    assert Claude.named_agents(moved, tmp_path / "repo") == ["moved", "roots"]


def test_opencodes_agents_come_from_every_layer(write, env, tmp_path):
    write(
        {
            "xdg/opencode/opencode.jsonc": '{// note\n"agent": {"a": {"prompt": "http://x/*,}"},},}',
            "xdg/opencode/agents/team/b.md": "Only a prompt.",
            "custom.json": {"agent": {"c": {"mode": "subagent"}, "title": {"model": "p/m"}}},
            "custom/agent/d.md": agent("d"),
            "repo/opencode.json": {"mode": {"e": {}}, "agents": {"f": {"system": "Hi."}}},
            "repo/.opencode/agent/file.md": agent("g"),
        }
    )
    env |= {
        "XDG_CONFIG_HOME": str(tmp_path / "xdg"),
        "OPENCODE_CONFIG": str(tmp_path / "custom.json"),
        "OPENCODE_CONFIG_DIR": str(tmp_path / "custom"),
        "OPENCODE_CONFIG_CONTENT": '{"agent": {"h": {}}}',
    }
    assert OpenCode.named_agents(env, tmp_path / "repo") == sorted([*"acdefgh", "team/b", *BUILT_IN])


def test_the_last_layer_says_whether_an_opencode_agent_is_disabled(write, env, tmp_path):
    off = {"disable": True}
    write(
        {
            "home/.config/opencode/opencode.json": {"agent": {"build": off, "back": off, "gone": {}}},
            "repo/opencode.json": {"agent": {"back": {"disable": False}, "gone": off}},
        }
    )
    assert OpenCode.named_agents(env, tmp_path / "repo") == ["back", "explore", "general", "plan"]


@pytest.mark.parametrize(("cli", "folder"), [(Claude, ".claude/agents"), (OpenCode, ".opencode/agents")])
def test_broken_and_odd_files_are_passed_over(write, env, tmp_path, cli, folder):
    merges = "".join(f"m{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(60))
    odd = {
        "good": agent("good", "tools: {a: [1]}\nmodel: [1]\neffort: {}\npermission: 3\n"),
        "binary": b"\x80\x81\xff",
        "huge": agent("huge") + "x" * 2**20,
        "unclosed": agent("unclosed", "tools: [\n"),
        "date": agent("date", "when: 2026-13-45\n"),
        "deep": agent("deep", f"a: {'[' * 2000}\n"),
        "merges": agent("merges", f"m0: &m0 {{a: 1}}\n{merges}z: !unknown 1\n"),
        "--flag": agent("--flag"),
        "{env:HOME}": agent("'{env:HOME}'"),
    }
    write({f"repo/{folder}/{name}.md": text for name, text in odd.items()})
    write({"repo/opencode.json": "[" * 100_000, "repo/opencode.jsonc": {"agent": {"a": 1}, "mode": []}})
    agents = tmp_path / "repo" / folder
    os.mkfifo(agents / "pipe.md")
    (agents / "dangling.md").symlink_to("nowhere")
    (agents / "loop").symlink_to(".")
    assert own(cli.named_agents(env | {"OPENCODE_CONFIG_CONTENT": "{"}, tmp_path / "repo")) == ["good"]
    assert own(cli.named_agents(env, tmp_path / "absent")) == []


@pytest.mark.parametrize(
    ("cli", "says"),
    [("claude", "Use one of: planner"), ("opencode", "build, explore"), ("codex", "leave out")],
)
def test_an_unknown_name_is_rejected_before_the_cli_starts(write, env, tmp_path, cli, says):
    write({"home/.claude/agents/a.md": agent("planner"), "program": "#!/bin/sh\ntouch started\n"})
    (tmp_path / "program").chmod(0o755)
    provider = {"type": "cli", "cli": cli, "binary": str(tmp_path / "program")}
    asked = ask(provider, tmp_path, env, named_agent=NamedAgent(name="planer", project=tmp_path / "repo"))
    assert (asked.kind, (tmp_path / "started").exists()) == ("rejected", False)
    assert "no agent named `planer`" in asked.failure.message
    assert says in asked.failure.message


def test_an_opencode_agents_rules_follow_the_users_and_nobody_is_asked(write, env, tmp_path):
    rules = {"read": {"docs/*": "ask", "{env:KEY}": "deny"}, "web*": "ask", "websearch": "allow"}
    write(
        {
            "home/.config/opencode/opencode.json": {"permission": {"grep": "ask", "glob": "deny"}},
            "repo/opencode.json": {"agent": {"a": {"tools": {"bash": True}, "permission": rules}}},
        }
    )
    permission = Configuration(env, tmp_path / "repo").permission("a", "read")
    reading = permission.pop("read")
    assert [reading[each] for each in ("*", "*.env", "docs/*", "?env:KEY}")] == ["allow", *["deny"] * 3]
    expected = {"grep": "allow", "glob": "deny", "webfetch": "deny", "websearch": "allow"}
    assert permission == {tool: {"*": action} for tool, action in expected.items()}


def test_a_projects_prompt_includes_only_the_repositorys_files(write, env, tmp_path):
    agents = {"a": {"prompt": "Say {file:./prompts/a.txt}!"}, "b": {"prompt": "{file:../private.txt}"}}
    write({"repo/opencode.json": {"agent": agents}, "repo/prompts/a.txt": "hi\n", "private.txt": "mine"})
    configuration = Configuration(env, tmp_path / "repo")
    assert configuration.project_prompt("a") == "Say hi!"
    with pytest.raises(ProviderError, match="no text file in the repository"):
        configuration.project_prompt("b")
