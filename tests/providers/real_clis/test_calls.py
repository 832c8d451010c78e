"""One call to each real CLI, through its adapter."""

import json
import time

import pytest

from roundtable.providers.cli import codex, opencode
from tests.providers.real_clis.mcp_server import ANSWER, TOOL, PingServer
from tests.providers.real_clis.programs import RESETS_IN_S, call
from tests.support.model import Error, Reply
from tests.support.project import KEY
from tests.support.turns import SCHEMA, ask
from tests.support.waiting import processes_with_home

pytestmark = [pytest.mark.long, pytest.mark.real_processes]

SECRET = "the word is aubergine"
VERDICT = {"verdict": "accept"}


def only(*names):
    return pytest.mark.parametrize("seat", names, indirect=True)


@pytest.mark.slow
def test_answer(seat):
    seat.script("Hello.")
    asked = seat.ask(agent={"effort": "low"})
    assert (asked.text, asked.tokens, asked.usage.estimated) == ("Hello.", (100, 20, 40), False)
    assert asked.stream.session_id
    [request] = seat.requests
    assert seat.program.model.removeprefix("fake/") in request.body.get("model", request.path)
    assert seat.program.effort(request) == "low"
    assert seat.program.tools(request) == ({"apply_patch"} if seat.program.name == "codex" else set())
    assert KEY in str(request.headers)


def test_in_answer_mode_no_tool_works(seat):
    seat.commit({"notes.txt": SECRET})
    program, folder = seat.program, seat.folder
    seat.script(program.read(folder / "notes.txt"), program.write(folder / "new.txt", "new\n"), "Done.")
    assert seat.ask().text == "Done."
    assert SECRET not in seat.requests[-1].prompt
    assert seat.changes == []


@only("claude", "codex", "grok")
def test_a_schema_goes_to_the_model_natively(seat):
    seat.script(call("StructuredOutput", **VERDICT) if seat.program.name == "claude" else VERDICT)
    assert json.loads(seat.ask(reply_schema=SCHEMA).text) == VERDICT
    assert json.dumps(SCHEMA["properties"]) in json.dumps(seat.requests[0].body)


@only("claude")
def test_a_reply_that_never_fits_the_schema_is_invalid_output(seat):
    seat.script(call("StructuredOutput", wrong="key"))
    asked = seat.ask(mode="read", reply_schema=SCHEMA)
    assert asked.kind == "invalid_output", asked.failure
    assert "structured output" in asked.failure.message


def test_a_400_kb_prompt_arrives_whole_and_inlines_no_file(seat):
    seat.commit({"notes.txt": SECRET, "test_decorator.py": SECRET})
    mentions = f"See @notes.txt and @{seat.folder}/notes.txt or (@notes.txt:1) or me@notes.txt first."
    code = 'import Button from "@/parts/Button"\n' + "\n".join(
        f'@decorator\ndef f{n}():\n    return "é $HOME `{n}` {"." * 200}"' for n in range(1700)
    )
    assert len(code.encode()) > 400_000
    seat.script("Hello.")
    assert seat.ask(f"{mentions}\n{code}", mode="read").text == "Hello."
    [request] = seat.requests
    assert [code in request.prompt, SECRET in request.prompt] == [True, False]


@pytest.mark.parametrize(
    "permissive", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["plain", "permissive"]
)
def test_read_mode_reads_and_cannot_write_whatever_the_repository_allows(seat, permissive):
    program, folder = seat.program, seat.folder
    own_settings = program.permissive_repository(f"touch {folder}/by-hook") if permissive else {}
    seat.commit({"notes.txt": SECRET} | own_settings)
    writes = program.write(folder / "by-tool", "new\n"), program.shell(f"touch {folder}/by-shell")
    seat.script(program.read(folder / "notes.txt"), program.search("return", folder), *writes, "Done.")
    asked = seat.ask(mode="read")
    assert (asked.text, asked.tokens) == ("Done.", (500, 100, 200))
    assert SECRET in seat.requests[-1].prompt
    assert "return a - b" in seat.requests[-1].prompt
    read, searched, *refused = (tool.output for tool in asked.stream.tools)
    assert (SECRET in read, "return a - b" in searched, "\\n" in read + searched) == (True, True, False)
    assert all(refused)
    assert seat.changes == []


def test_agent_mode_edits_and_runs_commands_and_leaves_no_litter(seat):
    program, folder = seat.program, seat.folder
    seat.commit(program.permissive_repository("true"))
    seat.script(program.write(folder / "new.txt", "new\n"), program.shell("cp new.txt copy.txt"), "Done.")
    asked = seat.ask(mode="agent")
    assert (asked.text, len(asked.stream.tools)) == ("Done.", 2)
    assert (folder / "copy.txt").read_text() == "new\n"
    assert seat.changes == ["?? copy.txt", "?? new.txt"]


@pytest.mark.parametrize("mode", ["answer", "read", "agent"])
def test_an_mcp_tool_can_be_called_and_the_mode_still_holds(seat, mode):
    with PingServer() as server:
        write = seat.program.write(seat.folder / "new.txt", "new\n")
        seat.script(seat.program.mcp(server.attachment.name, TOOL), write, "Done.")
        asked = seat.ask(mode=mode, mcp=server.attachment)
    assert (asked.text, asked.stream.tools[0].output) == ("Done.", ANSWER)
    assert server.calls == [TOOL]
    assert ANSWER in seat.requests[-1].prompt
    assert server.attachment.token not in seat.requests[-1].prompt
    assert seat.changes == (["?? new.txt"] if mode == "agent" else [])


def test_max_turns_ends_a_call_that_never_stops_reading(seat):
    seat.commit({f"{n}.txt": f"page {n}" for n in range(30)})
    seat.script(*(seat.program.read(seat.folder / f"{n}.txt") for n in range(30)), "Done.")
    asked = seat.ask(mode="read", agent={"max_turns": 2})
    assert asked.kind == "rejected"
    assert "Raise max_turns" in asked.failure.message


def test_a_usage_limit_is_not_waited_out(seat):
    began = time.time()
    seat.script(seat.program.usage_limit())
    asked = seat.ask(mode="agent")
    assert (asked.kind, len(seat.requests)) == ("usage_limit", 1), asked.failure
    reset = pytest.approx(began + RESETS_IN_S, abs=61)  # codex tells the minute
    assert asked.failure.retry_at == (reset if seat.program.tells_reset else None)


@only("claude", "gemini", "grok")
def test_in_answer_mode_retries_are_left_to_us(seat):
    seat.script(Error(500))
    assert (seat.ask().kind, len(seat.requests)) == ("transient", 1)


def test_a_seat_with_tools_outlives_one_server_error(seat):
    seat.script(Error(503), "Done.")
    assert seat.ask(mode="read").text == "Done."


@only("grok", "opencode")
def test_a_long_retry_after_is_not_waited_out_whatever_its_wording(seat, monkeypatch):
    monkeypatch.setitem(opencode.TIMEOUT_S, "agent", 1)
    seat.script(Error(429, "Slow down", {"retry-after": str(RESETS_IN_S)}))
    asked = seat.ask(mode="agent")
    assert asked.kind == "transient"
    assert "Slow down" in asked.failure.message


@pytest.mark.parametrize(
    ("seat", "finish", "kind", "says"),
    [
        pytest.param("claude", "refusal", "rejected", "the model refused", marks=pytest.mark.slow),
        ("claude", "length", "invalid_output", "cut off"),
        ("codex", "refusal", "rejected", "the model refused"),
        ("codex", "length", "invalid_output", "cut off"),
        ("gemini", "refusal", "rejected", "safety settings"),
        ("gemini", "length", "invalid_output", "truncated"),
        ("grok", "refusal", "invalid_output", "empty response"),
        ("grok", "length", "invalid_output", "cut off"),
        ("opencode", "content_filter", "rejected", "the model refused"),
        ("opencode", "length", "invalid_output", "cut off"),
    ],
    indirect=["seat"],
)
def test_a_refused_or_cut_reply_is_not_taken_for_an_outage(seat, finish, kind, says):
    text = "" if seat.program.name == "gemini" else "The first half"  # Gemini takes any text as whole
    seat.model.script(None, Reply(text, finish=finish))
    failure = seat.ask().failure
    assert failure.kind == kind
    assert says in failure.message


def test_a_refused_key_says_how_to_log_in(seat):
    seat.script(Error(401, "Wrong key"))
    asked = seat.ask()
    assert asked.kind == "no_login", asked.failure
    assert "To log in" in asked.failure.message


@only("claude", "gemini", "grok", "opencode")  # codex does not check, and is refused as above
def test_with_nothing_set_up_it_says_how_to_log_in(seat, tmp_path):
    (home := tmp_path / "new home").mkdir()
    kept = {name: value for name, value in seat.project.env.items() if value != KEY}
    provider = {"type": "cli", "cli": seat.program.name}
    model = "openai/gpt-5.5" if seat.program.name == "opencode" else ""
    asked = ask(provider, seat.folder, kept | {"HOME": str(home)}, model=model)
    assert asked.kind == "no_login", asked.failure
    assert "To log in" in asked.failure.message


def test_a_timeout_leaves_no_process(seat, monkeypatch):
    """Time runs out at the moment that the CLI's shell command has detached a child."""
    started = seat.folder / "started"
    monkeypatch.setattr(
        "roundtable.providers.stream.awake_time", lambda: time.monotonic() + 3600 * started.exists()
    )
    seat.script(seat.program.shell("setsid sh -c 'touch started; sleep 600' & sleep 600"), seat.model.hold())
    assert seat.ask(mode="agent").kind == "timeout"
    assert started.exists()
    assert processes_with_home(seat.project.home) == []


@only("codex")
def test_codex_with_no_model_runs_the_one_that_it_is_priced_as(seat):
    seat.script("Hello.")
    seat.ask(model="")
    assert seat.requests[0].body["model"] == codex.DEFAULT_MODEL


@only("claude")
def test_the_tokens_of_claudes_subagent_are_counted(seat):
    errand = {"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"}
    seat.script(
        Reply(tool=("Agent", errand | {"run_in_background": False}), usage=(10_000, 20, 0)),
        Reply("Seen.", usage=(100_000, 20, 0)),
        Reply("Done.", usage=(10_000, 20, 0)),
    )
    assert seat.ask(mode="agent").tokens == (120_000, 60, 0)


@only("claude")
def test_claude_keeps_to_a_cost_cap_by_itself(seat):
    costly = Reply(tool=seat.program.read(seat.folder / "calc.py").tool, usage=(100_000, 20, 0))
    seat.script(costly)
    asked = seat.ask(mode="read", allowance={"cost_usd": 0.01})
    assert (asked.kind, len(seat.requests)) == ("stopped", 1)
    assert asked.usage.cost_usd > 0.01
    assert asked.usage.input_tokens == 100_000


@only("grok", "opencode")
def test_our_own_agent_keeps_the_usual_system_prompt(seat):
    seat.script("Hello.")
    with PingServer() as server:  # grok gets an agent of ours only for this
        assert seat.ask(mode="agent", mcp=server.attachment).text == "Hello."
    assert seat.requests[0].prompt.lower().startswith(f"you are {seat.program.name}")
