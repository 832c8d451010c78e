"""Each real CLI in a container: its tools, the table, and a session that outlasts a kill."""

import itertools
import json
import socket
import time

import pytest

from roundtable.providers.cli.logins import login_folder
from tests.providers.real_clis.image import agents_image
from tests.providers.real_clis.mcp_server import ANSWER, TOOL, PingServer
from tests.providers.real_clis.programs import PINS, call, in_ci
from tests.providers.real_clis.seat import in_order
from tests.support.model import Reply

pytestmark = [pytest.mark.long, pytest.mark.real_processes]


def lasting(seat):
    home = seat.project.root / "seat.home"
    if seat.program.name == "grok":  # only a file can tell it of our model
        seat.project.write(seat.program.configuration(), under=home)
    return {"home": home, "session_file": seat.project.root / "notes/session"}


def once_connected(program, script):
    """Grok does not wait for its servers, so its model searches until they are there."""
    tries = itertools.count()

    def reply(request):
        if program.name != "grok" or program.is_side_call(request) or '"status": "ready"' in request.prompt:
            return script(request)
        return call("search_tool", query=f"{TOOL} {next(tries)}")

    return reply


@pytest.mark.parametrize("boxed", in_ci("codex"), indirect=True)
def test_it_edits_calls_the_table_and_after_a_kill_goes_on_with_its_session(boxed, monkeypatch):
    program, folder, kept = boxed.program, boxed.folder, lasting(boxed)
    hold = boxed.model.hold()
    with PingServer(boxed.project.root / "table.sock") as server:
        fields = {"mode": "agent", "mcp": server.attachment, **kept}
        boxed.script(program.write(folder / "new.txt", "new\n"), program.shell("cp new.txt copy.txt"), hold)
        with monkeypatch.context() as patch:
            patch.setattr(
                "roundtable.providers.stream.awake_time",
                lambda: time.monotonic() + 3600 * hold.reached.is_set(),
            )
            killed = boxed.ask("The word is aubergine.", **fields)
        assert killed.kind == "timeout", killed.failure
        assert json.loads(kept["session_file"].read_text())["id"] == killed.stream.session_id
        assert boxed.changes == ["?? copy.txt", "?? new.txt"]

        boxed.model.script(
            None, once_connected(program, in_order(program, [program.mcp("table", TOOL), "Done."]))
        )
        resumed = boxed.ask("Go on.", **fields)
    assert (resumed.text, resumed.stream.session_id) == ("Done.", killed.stream.session_id)
    assert (server.calls, resumed.stream.tools[-1].output) == ([TOOL], ANSWER)
    assert "aubergine" in boxed.requests[-1].prompt


def through_the_proxy(seat, monkeypatch):
    """Give the model a name that only the proxy, which runs in this process, can resolve."""
    resolve, program = socket.getaddrinfo, seat.program
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **keys: resolve(host.replace("model.test", "127.0.0.1"), *rest, **keys),
    )
    program.address = program.address.replace("127.0.0.1", "model.test")
    seat.project.env |= program.variables()
    seat.provider = program.sandboxed_provider()


def test_a_reader_behind_the_proxy_whose_session_is_unknown_begins_anew_and_cannot_write(boxed, monkeypatch):
    through_the_proxy(boxed, monkeypatch)
    program, folder, kept = boxed.program, boxed.folder, lasting(boxed)
    lost = {"cli": program.name, "folder": str(folder), "id": "11111111-1111-4111-8111-111111111111"}
    boxed.project.write({"notes/session": json.dumps(lost)}, under=boxed.project.root)
    boxed.script(program.read(folder / "calc.py"), program.write(folder / "new.txt", "new\n"), "Done.")
    asked = boxed.ask(mode="read", **kept)
    assert (asked.text, asked.tokens, boxed.changes) == ("Done.", (300, 60, 120), [])
    assert "return a - b" in boxed.requests[-1].prompt
    assert boxed.requests[-1].headers["host"].startswith("model.test")
    assert json.loads(kept["session_file"].read_text())["id"] == asked.stream.session_id != lost["id"]


def test_on_the_host_a_resumed_turn_is_charged_for_itself_alone(seat):
    seat.script(Reply("Noted.", usage=(100_000, 20, 40)), "Hello.")
    first = seat.ask("The word is aubergine.", mode="read", **lasting(seat))
    # The cap is below what the session has cost so far, and far above this turn.
    second = seat.ask(mode="read", allowance={"cost_usd": 0.1}, **lasting(seat))
    assert (second.text, second.tokens) == ("Hello.", (100, 20, 40))
    assert second.stream.session_id == first.stream.session_id
    assert "aubergine" in seat.requests[-1].prompt
    if seat.program.name == "claude":
        assert 0 < second.usage.cost_usd < 0.01 < 0.1 < first.usage.cost_usd


def test_doctor_looks_from_inside_the_container(table, podman):
    table.env |= podman.env | {"CLAUDE_CODE_OAUTH_TOKEN": "a-token-0123456789"}
    table.write({".grok/auth.json": "{}"}, under=table.home)
    table.write(
        {"auth.json": json.dumps({"OPENAI_API_KEY": "sk-0123"})}, under=login_folder("codex", table.env)
    )
    seated = ("claude", "codex", "grok", "agy")
    agents = {f"implementer-{number}": {"adapter": name} for number, name in enumerate(seated, 1)}
    table.config |= {"sandbox": {"image": agents_image(podman)}, "agents": agents}

    def examined():
        table.save()
        return {check["name"]: check for check in table.cli("doctor", "--json", expect=1)["checks"]}

    found = examined()
    assert [found[name]["status"] for name in ("sandbox", "tests")] == ["ok", "ok"]
    assert [found[name]["logged_in"] for name in seated] == [True, True, False, None]
    assert all(found[name]["version"] == dict(PINS)[name] for name in seated[:3])
    assert "roundtable login grok" in found["grok"]["fix"]
    assert "has no `agy`" in found["agy"]["detail"]

    table.config |= {"test_command": "cargo test", "agents": {"chair": {"provider": "fake"}}}
    assert "`cargo` is not installed in" in examined()["tests"]["detail"]
    table.config["sandbox"] = {}
    assert "has no image" in examined()["sandbox"]["detail"]
    assert (table.model.requests, podman.containers()) == ([], [])
