"""People's own sessions in one checkout: a bridge each, and the hook that guards their edits."""

import json
import os
import signal
import sys

import pytest

from tests.support.bridge import Bridge
from tests.support.table import Refusal
from tests.support.waiting import until

CART = "class Cart:\n    def add(self):\n        return 1\n\n    def total(self):\n        return 2\n"
# Starts a bridge, and runs each line of a FIFO as a hook, as a harness does both.
HARNESS = """
import json, subprocess, sys
requests, hook, *bridge = sys.argv[1:]
child = subprocess.Popen(bridge)
while True:
    with open(requests) as fifo:
        event = fifo.read()
    done = subprocess.run(hook, shell=True, input=event, text=True, capture_output=True)
    with open(requests + ".reply", "w") as fifo:
        json.dump([done.returncode, done.stderr], fifo)
"""


def test_each_bridge_is_its_own_agent_until_it_ends(served, own):
    one, other = Bridge(served), Bridge(served)
    me = one.call("table.get_state")["agent_id"]
    assert me.startswith("claude-code-")
    assert one.call("resource.claim", path=own("a"), resume_policy="hold")["claim"]["agent_id"] == me
    named = one.call("resource.claim", path=own("b"), agent_id="claude")["claim"]
    task_id = one.call("task.create", title="Mine", body_md="")["task"]["id"]
    one.call("task.update_status", task_id=task_id, status="in_progress")
    for tool, arguments in [
        ("resource.claim", {"path": own("a")}),
        ("resource.claim", {"path": own("b"), "agent_id": "claude"}),  # one name, and still two agents
        ("resource.release", {"claim_id": named["id"], "agent_id": "claude"}),
        ("task.update_status", {"task_id": task_id, "status": "done"}),
    ]:
        with pytest.raises(Refusal, match=r"holds|belongs to"):
            other.call(tool, **arguments)

    one.end()
    assert (
        len(other.call("resource.claim", resources=[{"path": own("a")}, {"path": own("b")}])["claims"]) == 2
    )
    assert (
        other.call("task.update_status", task_id=task_id, status="in_progress")["task"]["assigned_agent_id"]
        != me
    )
    other.end()


def test_of_two_bridges_that_give_one_name_one_has_the_task_until_it_ends(served):
    one, other = Bridge(served), Bridge(served)
    task_id = one.call("task.create", title="Mine", body_md="")["task"]["id"]
    taking = {"task_id": task_id, "status": "in_progress", "agent_id": "claude"}
    one.call("task.update_status", **taking)
    with pytest.raises(Refusal, match="belongs to session claude-code-"):
        other.call("task.update_status", **taking)
    one.end()
    assert other.call("task.get", task_id=task_id)["task"]["status"] == "open"
    other.call("task.update_status", **taking)
    other.end()


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_a_bridge_that_is_asked_to_end_releases_all_as_at_the_end_of_its_input(served, own, signum):
    bridge = Bridge(served)
    me = bridge.call("resource.claim", path=own("a"), resume_policy="hold")["claim"]["agent_id"]
    bridge.process.send_signal(signum)
    bridge.process.finish(130)
    bridge.process.stdin.close()
    assert served.call("resource.claim_status", agent_id=me)["claims"][0]["status"] == "released"


@pytest.mark.real_processes
def test_a_killed_holder_gives_way_by_its_policy_or_its_ttl(served, own):
    holder = Bridge(served)
    holder.call("resource.claim", path=own("released"))
    holder.call("resource.claim", path=own("brief"), resume_policy="hold", ttl_seconds=0.5)
    holder.call("resource.claim", path=own("held"), resume_policy="hold")
    os.kill(served.pid_of("gateway"), signal.SIGKILL)  # the session outlives that
    seen = served.query("SELECT max(last_seen_at) FROM sessions")
    until(lambda: served.query("SELECT max(last_seen_at) FROM sessions") > seen)
    assert len(holder.call("resource.get", resource_id=f"glob:{own('*')}")["claims"]) == 3

    holder.process.kill()
    assert served.call(
        "resource.claim",
        agent_id="next",
        wait_seconds=60,
        resources=[{"path": own("released")}, {"path": own("brief")}],
    )
    with pytest.raises(Refusal, match="holds"):
        served.call("resource.claim", agent_id="next", path=own("held"))


def test_the_registry_notices_silence(served, own):
    served.call("resource.claim", agent_id=own("dev"), path=own("a"), resume_policy="release")
    line = f"sessions register --id {own('s')} --agent {own('dev')} --run r --adapter mine --cwd ."
    served.cli(*line.split(), "--stale-after", "10ms")
    until(lambda: served.call("resource.claim_status", agent_id=own("dev"), status="released")["claims"])
    assert f"{own('s')}\t{own('dev')}\tr\tmine\tstale" in served.cli("sessions").stdout
    first, second = (served.cli("sessions", "heartbeat", "--session", own("s")).stderr for _ in range(2))
    assert (f"no longer hold file:{own('a')} (its session went stale)" in first, second) == (True, "")


def test_a_bridge_whose_session_was_lost_is_told_once_at_its_next_call(served, own):
    bridge = Bridge(served)
    me = bridge.call("resource.claim", resources=[{"path": own("a")}, {"path": own("b")}])["claims"][0]
    served.cli("sessions", "end", "--session", me["session_id"], "--status", "lost")
    told = bridge.call("resource.claim", path=own("b"))
    assert [claim["path"] for claim in told["lost_claims"]] == [own("a")]
    assert f"no longer hold file:{own('a')} (its session ended)" in told["warning"]
    until(lambda: "lost_claims" not in bridge.call("table.get_state"))
    bridge.end()


def test_a_refusal_tells_of_a_lost_claim_too_and_only_to_its_holder(served, own):
    claim = served.call("resource.claim", agent_id=own("dev"), path=own("a"))["claim"]
    served.cli("claims", "revoke", "--claim", claim["id"], "--reason", "it is urgent")
    assert "warning" not in served.call("resource.claim", agent_id=own("next"), path=own("a"))
    with pytest.raises(Refusal, match=r"holds[\s\S]*no longer hold \S+ \(it is urgent\)"):
        served.call("resource.claim", agent_id=own("dev"), path=own("a"))


def test_the_hook_stops_only_what_would_touch_anothers_claim(served, own):
    served.write({(path := own("cart.py")): CART})
    hook = served.cli("mcp", "config", "claude", "--hooks")["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    fifo, replies = served.root / "hook", served.root / "hook.reply"
    os.mkfifo(fifo)
    os.mkfifo(replies)
    command, served.command = served.command, [sys.executable, "-c", HARNESS, fifo, hook, *served.command]
    ours = Bridge(served)
    served.command = command

    def edit(name, **change):
        fifo.write_text(json.dumps({"cwd": str(served.repo), "tool_input": {"file_path": name, **change}}))
        return json.loads(replies.read_text())

    ours.call("resource.claim", path=path, symbol="Cart.add")
    served.call(
        "resource.claim",
        agent_id="bob",
        task_id="T-2",
        resources=[f"symbol:{path}#Cart.total", f"directory:{own('api')}"],
    )
    assert edit(path, old_string="return 1", new_string="x = 1\n        return x") == [0, ""]
    assert edit(str(served.home / "notes"), content="") == [0, ""]
    status, why = edit(str(served.repo / path), old_string="return", new_string="yield", replace_all=True)
    assert (status, "bob holds" in why, "T-2" in why) == (2, True, True)
    assert edit(path, content="")[0] == edit(f"{own('api')}/new.py", content="")[0] == 2
    fifo.write_text("not JSON")
    assert json.loads(replies.read_text())[0] == 1
    ours.process.stdin.close()
    ours.process.kill()
