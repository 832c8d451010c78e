"""Debates through the official client, over HTTP and through the bridge, in both protocol modes."""

import asyncio
import json

import pytest
from mcp import MCPError

from tests.support.waiting import until

WAYS = pytest.mark.parametrize(
    "way",
    [{"mode": mode, "bridge": bridge} for bridge in (None, []) for mode in ("auto", "legacy")],
    ids=["http-auto", "http-legacy", "bridge-auto", "bridge-legacy"],
)


@WAYS
def test_a_debate_with_progress_and_an_extension(served, way):
    progress = []

    async def note(step, total, message):
        progress.append((step, message))

    async def work(client):
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert {"roundtable", "roundtable_result", "available_agents", "active_roundtables"} <= set(names)
        agents = await client.call_tool("available_agents", {})
        assert agents.content[0].text == "Available agents: ann, bob, cat"
        asked = {"prompt": "Tabs or spaces?", "agents": ["ann", "bob"], "rounds": 2}
        first = await client.call_tool("roundtable", asked, progress_callback=note)
        assert json.loads(first.content[0].text) == first.structured_content
        more = {"prompt": "And YAML?", "sessionID": first.structured_content["sessionID"]}
        return first.structured_content, (await client.call_tool("roundtable", more)).structured_content

    first, second = served.with_client(work, **way)
    assert first["summary"] == "They agree."
    assert (second["sessionID"], second["round"]) == (first["sessionID"], 3)
    assert served.speakers == ["ann", "bob", "ann", "bob", "observer", "ann", "bob", "observer"]
    assert "bob, round 2: bob-says-2" in [message for _, message in progress]
    assert [step for step, _ in progress] == sorted({step for step, _ in progress})


@WAYS
@pytest.mark.parametrize("calls_again", ["while it runs", "after it has ended"])
def test_a_client_that_times_out_and_calls_again_gets_the_same_debate(served, way, calls_again):
    hold = served.model.hold("Slowly.")
    served.script(bob=[hold])
    asked = {"prompt": f"Patience, {way} {calls_again}", "agents": ["ann", "bob"]}

    async def work(client):
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("roundtable", asked, read_timeout_seconds=0.5)
        await asyncio.to_thread(hold.wait)
        if calls_again == "after it has ended":
            hold.released.set()
            await asyncio.to_thread(until, lambda: not served.call("active_roundtables")["roundtables"])

        async def release(*_):
            hold.released.set()

        return (await client.call_tool("roundtable", asked, progress_callback=release)).structured_content

    assert served.with_client(work, **way)["summary"] == "They agree."
    assert served.speakers == ["ann", "bob", "observer"]


def test_the_same_call_after_its_result_is_a_new_debate(served):
    ids = {served.call("roundtable", prompt="Again?", agents=["ann", "bob"])["sessionID"] for _ in range(2)}
    assert len(ids) == 2


def test_a_request_id_always_names_the_same_debate(served):
    asked = {"prompt": "Once?", "agents": ["ann", "bob"], "request_id": "once"}
    assert served.call("roundtable", **asked) == served.call("roundtable", **asked)
    assert served.speakers == ["ann", "bob", "observer"]


def test_not_waiting_then_steering_then_collecting(served):
    hold = served.model.hold("Tabs.")
    served.script(ann=[hold])
    begun = served.call("roundtable", prompt="Steer me", agents=["ann", "bob"], rounds=2, wait=False)
    session = begun["sessionID"]
    hold.wait()
    assert (begun["status"], begun["summary"]) == ("running", "")
    assert served.call("active_roundtables")["text"] == (
        f"Active roundtables:\n- #{session} · ann→bob (R1/2) · debating"
    )
    assert served.call("roundtable_result", sessionID=session, wait_seconds=0.05)["status"] == "running"
    for _ in range(2):
        served.call("roundtable_say", sessionID=session, text="Mind Makefiles.", request_id="hint")
    hold.released.set()
    result = served.call("roundtable_result", sessionID=f"#{session}", wait_seconds=100, transcript=True)
    assert (result["status"], len(result["turns"])) == ("succeeded", 4)
    assert served.prompts("bob")[0].count("Mind Makefiles.") == 1
    assert served.call("active_roundtables")["text"] == "No active roundtables."
