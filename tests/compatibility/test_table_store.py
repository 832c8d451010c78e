"""Today's code reads and goes on with the claims, sessions, memory, tasks and proposals of a release."""

import pytest

from tests.compatibility.outputs import changed_values
from tests.compatibility.releases import running_code_from
from tests.compatibility.stores import ReleasedStore, new_project, store_is_not_written
from tests.support import landing
from tests.support.model import FIXED
from tests.support.table import Refusal, Table

pytestmark = pytest.mark.slow

DAY_S = 86400  # so that nothing expires between the making of the store and a test
MEMORY = {"scope": "project", "kind": "fact", "body_md": "Seen in calc.py."}


@pytest.fixture(scope="module")
def store(release, tmp_path_factory):
    with new_project(Table, tmp_path_factory) as table:
        landing.configure(table, land="checkout")
        with running_code_from(release, table):
            table.serve()
            ids = work_at(table)
            results = ids | {"tools": read_with_tools(table, ids)}
            table.stop()
        commands = ["table", "watch --after 0", "claims list", "sessions", "approvals"]
        yield ReleasedStore(table, release, results, commands)


@pytest.fixture
def table(store):
    return store.restore()


def work_at(table):
    """Leave a session, claims, a memory, a decision, a question, and a task with an approved proposal."""
    session = "--id ann-session --agent ann --run night --adapter claude --cwd . --stale-after 24h"
    table.cli("sessions", "register", *session.split())
    patch = landing.change(table, "calc.py", "a - b", "a + b")
    symbol = {"resource_id": "symbol:calc.py#add"}
    proposal_id = landing.propose(table, patch, symbol, agent="ann", ttl_seconds=DAY_S)
    task_id = landing.proposal(table, proposal_id)["task_id"]
    claim = table.call("resource.claim", resource_id="glob:docs/*.md", agent_id="bob", ttl_seconds=DAY_S)
    table.call("memory.record", title="Addition is broken", agent_id="ann", **MEMORY)
    table.call("decision.record", decision="Keep add", rationale_md="It is used.", decided_by="ann")
    table.call(
        "human.request_approval", subject="May I rename add?", reason_md="It is vague.", agent_id="bob"
    )
    return {"proposal_id": proposal_id, "task_id": task_id, "claim_id": claim["claim"]["id"]}


def read_with_tools(table, ids):
    calls = {
        "decision.list": {},
        "memory.query": {"query": "addition"},
        "proposal.get": {"proposal_id": ids["proposal_id"]},
        "proposal.list": {},
        "resource.claim_status": {},
        "resource.get": {"resource_id": "file:calc.py"},
        "table.get_state": {},
        "task.list": {},
        "vote.list": {"proposal_id": ids["proposal_id"]},
    }
    return {tool: table.call(tool, **arguments) for tool, arguments in calls.items()}


def test_the_table_is_read_as_before(store, table):
    with store_is_not_written(table):
        store.assert_reads_the_same()
        assert "bob" in table.cli("claims", "check", "docs/a.md", "--agent", "cat", expect=1).stderr


def test_work_at_the_table_goes_on(store, table):
    old = store.results
    table.serve()
    assert not changed_values(old["tools"], read_with_tools(table, old))

    bobs = {"claim_id": old["claim_id"], "agent_id": "bob"}
    assert table.call("resource.renew", **bobs)["claim"]["status"] == "active"
    with pytest.raises(Refusal, match="bob"):
        table.call("resource.claim", resource_id="file:docs/a.md", agent_id="cat")
    table.call("resource.release", **bobs)
    assert table.call("resource.claim", resource_id="file:docs/a.md", agent_id="cat")["claim"]

    table.call("memory.record", title="Addition is tested", agent_id="cat", **MEMORY)
    found = table.call("memory.query", query="addition")["memories"]
    assert sorted(memory["title"] for memory in found) == ["Addition is broken", "Addition is tested"]

    briefing = table.cli("resume", "--session", "ann-session").stdout
    assert "symbol:calc.py#add" in briefing
    assert landing.land(table, old["proposal_id"])["status"] == "applied"
    assert (table.repo / "calc.py").read_text() == FIXED
    assert table.call("task.get", task_id=old["task_id"])["task"]["status"] == "done"
    table.stop()


def test_a_daemon_of_the_release_is_refused_at_once_and_works_after_a_restart(release, tmp_path_factory):
    claim = ("claims", "claim", "--agent", "ann", "--path", "calc.py")
    with new_project(Table, tmp_path_factory) as table:
        with running_code_from(release, table):
            table.serve()
            source = table.env.pop("PYTHONPATH")
            debate = ("debate", "Tabs?", "--agents", "ann,bob")
            for command in (claim, debate, ("run", "--goal", "Tidy up", "--headless")):
                assert "restart the supervisor" in table.cli(*command, expect=1).stderr
            assert "storage" in table.cli("ps").stdout
            table.env["PYTHONPATH"] = source
            table.stop()
        assert "file:calc.py" in table.cli(*claim).stdout
