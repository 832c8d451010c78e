"""Every tool and every `--json` command still returns the keys that it returned in a release.

The same work is done once on the release and once on today's code. The tests of the stores compare the
commands that read runs, and those that start them, so they are left out here.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compatibility.interface import recorded
from tests.compatibility.outputs import missing_keys
from tests.compatibility.releases import running_code_from
from tests.compatibility.stores import new_project
from tests.support import landing
from tests.support.table import Table
from tests.support.waiting import until

pytestmark = pytest.mark.slow

COMPARED_IN_THE_STORE_TESTS = {"audit", "claims list", "debate", "debates", "sessions", "table", "watch"}


class RecordingTable(Table):
    """A table that keeps every JSON result, by its name in the description of the interface."""

    def __init__(self, root, model):
        super().__init__(root, model)
        self.results = {}

    def call(self, tool, /, **arguments):
        return self._keep(f"tool {tool}", super().call(tool, **arguments))

    def ask(self, command, arguments="", expect=0):
        result = self.cli(*command.split(), *arguments.split(), "--json", expect=expect)
        return self._keep(f"roundtable {command}", result.json)

    def _keep(self, name, result):
        self.results.setdefault(name, []).append(result)
        return result


def test_every_result_keeps_its_keys(commit, release, tmp_path_factory):
    with (
        new_project(RecordingTable, tmp_path_factory) as released,
        new_project(RecordingTable, tmp_path_factory) as current,
        running_code_from(release, released),
        ThreadPoolExecutor() as pool,
    ):
        old, new = pool.map(use_everything, (released, current))
    missing = [
        f"{name}: {key} is gone"
        for name in old
        for before, now in zip(old[name], new[name], strict=True)
        for key in missing_keys(before, now)
    ]
    assert not missing, "\n".join(missing)

    names = recorded(commit)
    tools = {name for name in names if name.startswith("tool ") and " > " not in name}
    commands = {name.removesuffix(" > --json") for name in names if name.endswith(" > --json")}
    assert (tools | commands) - set(old) == {f"roundtable {name}" for name in COMPARED_IN_THE_STORE_TESTS}


def use_everything(table):
    table.ask("init")
    table.ask("new", "../new.yaml")
    table.ask("doctor", expect=None)  # 8190e6b exits 1 without an agent CLI, although an API would do
    table.ask("symbols", "--path calc.py")
    table.ask("mcp config", "claude")
    table.ask("mcp inspect")
    landing.configure(table)
    table.serve()
    for work in (take_turns, read_the_repository, hold_claims, remember, land_a_change, debate):
        work(table)
    table.ask("ps")
    table.ask("mcp call", "--tool task.list --socket")
    table.stop()
    table.ask("clean", "--all")
    return table.results


def take_turns(table):
    table.ask("run", "--run talk --goal Talk --headless")
    turn = {"run_id": "talk", "agent_id": "ann"}
    turn["request_event_id"] = table.call("agent.turn_request", **turn, reason_md="Me")["request_event_id"]
    until(lambda: table.query("SELECT 1 FROM events WHERE type = 'agent.turn_scheduled'"), "the turn")
    table.call("agent.turn_start", **turn)
    table.call("table.get_state", run_id="talk")
    table.call("agent.turn_complete", **turn)
    table.call("table.watch", run_id="talk")
    table.ask("cancel", "--run talk")
    table.ask("runs")
    table.ask("report")


def read_the_repository(table):
    for tool in ("repo.read_file", "repo.symbols", "repo.dependency_context"):
        table.call(tool, path="test_calc.py")
    table.call("repo.search", query="add")
    table.call("resource.search", query="add")


def hold_claims(table):
    table.ask("sessions register", "--id s --agent ann --run talk --adapter claude --cwd . --stale-after 1h")
    table.ask("sessions heartbeat", "--session s")
    table.write({"notes.txt": "before\n"})
    table.ask("claims claim", "--id notes --agent ann --resource-id file:notes.txt")
    table.ask("claims renew", "--claim notes --actor ann")
    table.ask("claims check", "notes.txt --agent bob", expect=1)
    table.call("resource.get", resource_id="file:notes.txt")
    table.write({"notes.txt": "after\n"})
    table.ask("claims reconcile")
    table.ask("resume", "--agent ann")
    table.ask("claims revoke", "--claim notes")
    table.ask("sessions end", "--session s")

    first, second, _ = (
        table.call("resource.claim", resource_id=f"lock:{name}", agent_id="bob")["claim"]["id"]
        for name in "abc"
    )
    table.call("resource.renew", claim_id=first, agent_id="bob")
    table.call("resource.release", claim_id=first, agent_id="bob")
    table.ask("claims release", f"--claim {second} --actor bob")
    table.ask("claims expire", f"--at-unix {2**40}")
    table.call("resource.claim_status")


def remember(table):
    memory = table.call("memory.record", scope="project", kind="fact", title="Tabs", body_md="Never.")
    table.call("decision.record", decision="Spaces", rationale_md="Habit.", decided_by="ann")
    table.call("memory.query", query="tabs")
    table.call("memory.summarize")
    table.call("decision.list")
    table.call("memory.mark_stale", memory_id=memory["memory"]["id"], reason_md="Changed.")


def land_a_change(table):
    patch = landing.change(table, "calc.py", "a - b", "a + b")
    proposal_id = landing.propose(table, patch, {"resource_id": "file:calc.py"}, agent="cat")
    proposal = {"proposal_id": proposal_id}
    table.call("proposal.attach_patch", **proposal, agent_id="cat", patch=patch.replace("a + b", "b + a"))
    table.call("proposal.request_review", **proposal, agent_id="cat")
    table.call("patch.validate", **proposal)
    landing.vote(table, proposal_id, "bob")
    table.call("vote.list", **proposal)
    table.call("security.review", **proposal, agent_id="bob", status="approved")
    table.call("test.suggest", **proposal)
    table.call("test.get_result", test_run_id=table.call("test.run", **proposal)["test_run"]["id"])

    question = {"subject": "May I?", "reason_md": "It matters.", "agent_id": "cat"}
    wanted, unwanted = (
        table.call("human.request_approval", **question, **about)["approval"]["id"]
        for about in (proposal, {})
    )
    table.ask("approvals", wanted)
    table.ask("approve", wanted)
    table.ask("deny", unwanted)
    table.call("human.approval_status", approval_id=wanted)
    transaction = landing.land(table, proposal_id)
    table.call("table.watch", limit=200)
    table.ask("rollback", transaction["id"])

    other = landing.propose(table, landing.diff("new.txt", None, "new\n"), votes=0)
    table.call("task.get", task_id=landing.proposal(table, other)["task_id"])
    table.call("patch.reject", proposal_id=other, reason_md="Not needed.", agent_id="bob")
    table.call("proposal.list")
    table.call("task.list")


def debate(table):
    table.ask("agents")
    table.call("available_agents")
    finished = table.call("roundtable", prompt="Tabs?", agents=["ann", "bob", "cat"], vote=True)
    table.call("roundtable_result", sessionID=finished["sessionID"], transcript=True)

    table.script(ann=(hold := table.model.hold()))
    debate_id = table.call("roundtable", prompt="Commas?", agents=["ann", "bob"], wait=False)["sessionID"]
    hold.wait()
    table.call("active_roundtables")
    table.call("roundtable_say", sessionID=debate_id, text="Briefly.")
    table.ask("say", f"Please. --run {debate_id}")
    table.call("roundtable_cancel", sessionID=debate_id)
