"""The tools of claims, through the gateway."""

import hashlib
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundtable.table.claim_manager import QUICK_BYTES
from tests.support.table import Refusal
from tests.support.waiting import until

CART = "class Cart:\n    def add(self):\n        return 1\n\n    def total(self):\n        return 2\n"


def claim(table, agent, resource_id, **more):
    return table.call("resource.claim", agent_id=agent, resource_id=resource_id, **more)["claim"]


def waiting(table):
    return table.query("SELECT count(*) FROM waiters WHERE refusal IS NULL")[0][0]


def test_two_agents_hold_two_methods_of_one_class(served, own):
    served.write({(path := own("cart.py")): CART})
    add = claim(served, "ann", f"symbol:{path}#Cart.add", task_id="T-7")
    served.call("resource_claim", agent_id="bob", resource_type="symbol", path=path, symbol="Cart.total")
    for wider in (f"symbol:{path}#Cart", f"file:./{path}", "glob:*cart.py"):
        with pytest.raises(
            Refusal, match=f"ann holds .*#Cart.add .* task T-7.* expires at {add['expires_at']}"
        ):
            claim(served, "cat", wider)

    served.write({path: "import os\n\n\n" + CART.replace("return 2", "return 3")})
    moved = served.call("resource.get", resource_id=f"symbol:{path}#add")
    assert (moved["resource"]["start_line"], moved["resource"]["current_hash"]) == (5, add["base_hash"])
    assert moved["claims"] == [add]
    found = served.call("resource.search", query=path)["resources"]
    assert {each["id"] for each in found} == {add["resource_id"], f"symbol:{path}#Cart.total", f"file:{path}"}


def test_a_suspended_claim_comes_back_with_a_new_hash_and_fence(served, own):
    served.write({(path := own("notes")): "one"})
    first = claim(served, own("ann"), f"file:{path}")
    mine = {"claim_id": first["id"], "agent_id": own("ann")}
    served.write({path: "two"})
    assert served.cli("claims", "reconcile", "--agent", own("ann"), "--json")[0]["status"] == "suspended"
    with pytest.raises(Refusal, match="renew with the base_hash"):
        served.call("resource.renew", **mine)
    now = served.call("resource.get", resource_id=f"file:{path}")["resource"]["current_hash"]
    other = claim(served, "bob", f"file:{path}")
    with pytest.raises(Refusal, match="stays suspended: bob holds"):
        served.call("resource.renew", **mine, base_hash=now)
    served.call("resource.release", claim_id=other["id"], agent_id="bob")
    back = served.call("resource.renew", **mine, base_hash=now)["claim"]
    assert (back["status"], back["fence"] > other["fence"]) == ("active", True)


def test_of_two_who_claim_a_file_that_does_not_exist_one_wins(served, own):
    def wins(agent):
        try:
            return bool(claim(served, agent, f"file:{own('new.py')}"))
        except Refusal:
            return False

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(wins, ["ann", "bob"])) == [False, True]


@pytest.mark.parametrize("wait_seconds", [0, 1])
@pytest.mark.parametrize("size", [QUICK_BYTES, QUICK_BYTES + 1])
def test_a_claim_and_its_retry_are_the_same_with_or_without_a_thread(served, own, size, wait_seconds):
    served.write({(path := own("data")): "x" * size})
    first = claim(served, "ann", f"file:{path}", request_id="1", wait_seconds=wait_seconds)
    assert first["base_hash"] == hashlib.sha256(b"x" * size).hexdigest()
    assert claim(served, "ann", f"file:{path}", request_id="1", wait_seconds=1 - wait_seconds) == first
    with pytest.raises(Refusal, match=f"ann holds file:{path}"):
        claim(served, "bob", f"file:{path}")


def test_a_retry_that_asks_for_no_wait_gets_the_claim_that_was_waited_for(served, own):
    held, wanted = claim(served, "ann", f"file:{own('busy')}"), (served, "bob", f"file:{own('busy')}")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(claim, *wanted, request_id="1", wait_seconds=100)
        until(lambda: waiting(served))
        served.call("resource.release", claim_id=held["id"], agent_id="ann")
        assert first.result() == claim(*wanted, request_id="1")


def test_claims_that_arrive_together_each_get_their_own_answer(served, own):
    def ask(number):
        try:
            return claim(served, f"agent-{number}", f"file:{own('new')}{number // 2}")
        except Refusal:
            return None

    with ThreadPoolExecutor(16) as pool:
        granted = {number: each for number, each in enumerate(pool.map(ask, range(32))) if each}
    assert [number // 2 for number in granted] == list(range(16))
    for number, each in granted.items():
        assert (each["agent_id"], each["path"]) == (f"agent-{number}", f"{own('new')}{number // 2}")


@pytest.mark.real_processes
def test_a_waiter_keeps_its_place_across_crashes_and_starts_from_the_new_text(served, own):
    served.write({(path := own("busy")): "before"})
    held = claim(served, "ann", f"file:{path}")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(claim, served, "bob", f"file:{path}", wait_seconds=100, ttl_seconds=0.5)
        until(lambda: waiting(served) == 1)
        second = pool.submit(claim, served, "cat", f"file:{path}", wait_seconds=100)
        until(lambda: waiting(served) == 2)
        for actor in ("claims", "storage"):
            os.kill(served.pid_of(actor), signal.SIGKILL)
        served.write({path: "after"})
        served.call("resource.release", claim_id=held["id"], agent_id="ann")
        assert (
            held["fence"] < first.result()["fence"] < second.result()["fence"]
        )  # once bob's TTL has run out
    now = served.call("resource.get", resource_id=f"file:{path}")["resource"]["current_hash"]
    assert second.result()["base_hash"] == now != held["base_hash"]


def test_a_wait_ends_at_its_deadline_or_when_its_caller_goes(served, own):
    claim(served, "ann", f"lock:{own('db')}")
    with pytest.raises(Refusal, match="ann holds"):
        claim(served, "bob", f"lock:{own('db')}", wait_seconds=0.1)
    asked = {"agent_id": "bob", "resource_id": f"lock:{own('db')}", "wait_seconds": 1000}
    with socket.create_connection(("127.0.0.1", int(served.url.split(":")[2].split("/")[0]))) as line:
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "resource.claim", "arguments": asked},
        }
        head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\naccept: */*"
        line.sendall(f"{head}\r\ncontent-length: {len(json.dumps(call))}\r\n\r\n{json.dumps(call)}".encode())
        until(lambda: waiting(served))
    until(lambda: not waiting(served))


def test_the_claim_manager_expires_leases(served, own):
    claim(served, own("ann"), f"lock:{own('short')}", ttl_seconds=0.1)
    until(lambda: served.call("resource.claim_status", agent_id=own("ann"), status="expired")["claims"])


def test_a_retry_acts_once_and_lists_are_paged(served, own):
    asked = {"resources": [f"lock:{own('a')}", {"path": own("b"), "claim_type": "read"}, f"lock:{own('c')}"]}
    first, again = (
        served.call("resource.claim", agent_id=own("ann"), request_id="1", **asked) for _ in range(2)
    )
    assert first == again
    assert [each["claim_type"] for each in first["claims"]] == ["write", "read", "write"]
    with pytest.raises(Refusal, match="not granted"):
        served.call("resource.claim", agent_id="bob", request_id="1", **asked)
    start = served.call("resource.claim_status", agent_id=own("ann"), limit=2)
    rest = served.call("resource.claim_status", agent_id=own("ann"), limit=2, cursor=start["next_cursor"])
    assert (start["claims"] + rest["claims"], rest["next_cursor"]) == (first["claims"], None)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("resource.claim", {"resource_id": "file:a"}, "agent_id is missing"),
        ("resource.claim", {"agent_id": "a"}, "name a resource"),
        ("resource.claim", {"agent_id": "a\nb", "path": "a"}, "on one line"),
        ("resource.claim", {"agent_id": "a", "path": "../a"}, "outside the root"),
        ("resource.claim", {"agent_id": "a", "path": "a", "ttl_seconds": 0}, "ttl_seconds"),
        ("resource.claim", {"agent_id": "a", "path": "a", "claim_type": "mine"}, "'exclusive'"),
        ("resource.claim", {"agent_id": "a", "path": "a", "resources": ["file:b"]}, "not both"),
        ("resource.claim", {"agent_id": "a", "resources": ["file:b", 7]}, "resources.1: expected an object"),
        (
            "resource.claim",
            {"agent_id": "a", "resources": ["file:b", "symbol:calc.py#ad"]},
            "nearest are: add",
        ),
        ("resource.claim", {"agent_id": "a", "resource_id": f"glob:{'{,*}' * 5}{'*?' * 110}"}, "spelled out"),
        ("resource.release", {"agent_id": "a", "claim_id": "nothing"}, "there is no claim nothing"),
        ("resource.claim_status", {"cursor": "nothing"}, "not a cursor"),
    ],
)
def test_bad_input_changes_nothing(served, tool, arguments, words):
    with pytest.raises(Refusal, match=words):
        served.call(tool, **arguments)
    assert not served.call("resource.claim_status", agent_id="a")["claims"]


def test_a_slip_in_a_held_files_name_is_not_granted_as_a_new_file(served, own):
    served.write({(path := own("held.py")): "def add():\n    pass\n"})
    claim(served, "ann", f"file:{path}")
    for spelling in (f"file: {path}", f"file:{path} ", f"glob: {own('h*')}", f"symbol: {path}#add"):
        with pytest.raises(Refusal, match="ann holds"):
            claim(served, "bob", spelling)
    for part in ("#add", ":1", ":1-2"):
        with pytest.raises(Refusal, match=f"write file:{path}, or symbol:{path}#NAME"):
            claim(served, "bob", f"file:{path}{part}")
