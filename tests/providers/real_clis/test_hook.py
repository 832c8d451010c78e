"""The real claude beside another agent in one checkout, with the snippets that `mcp config claude` prints."""

import json
import re

import pytest

from tests.providers.real_clis.harness import Harness
from tests.providers.real_clis.programs import call
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.real_processes]

CART = "class Cart:\n    def add(self):\n        return 1\n\n    def total(self):\n        return 2\n"
NOTES = "Bob is writing these.\n"
BOBS = ["symbol:cart.py#Cart.total", "file:notes.md"]


def test_it_edits_its_own_method_is_stopped_at_anothers_and_leaves_no_claim(table):
    harness = Harness("claude", table, table.model)
    hooks = table.cli("mcp", "config", "claude", "--hooks")
    table.write({re.search(r"Add this to (.+):", hooks.stderr)[1]: hooks.stdout})
    # The user has approved every edit, so only the hook can stop one.
    approved = json.dumps({"permissions": {"allow": ["Edit", "Write"]}})
    table.write({".claude/settings.json": approved}, under=table.home)
    table.commit({"cart.py": CART, "notes.md": NOTES})
    cart, notes = table.repo / "cart.py", table.repo / "notes.md"
    table.serve()
    table.call("resource.claim", agent_id="bob", task_id="T-2", resources=BOBS)
    while_it_ran = {}

    def holders():
        active = table.call("resource.claim_status", status="active")["claims"]
        return {claim["resource_id"]: claim["agent_id"] for claim in active}

    def edit_its_own(_):
        while_it_ran.update(holders())
        return call("Edit", file_path=str(cart), old_string="return 1", new_string="x = 1\n        return x")

    heard = harness.run(
        harness.call("resource_claim", resource_id="symbol:cart.py#Cart.add"),
        harness.program.read(cart),
        harness.program.read(notes),
        edit_its_own,
        call("Edit", file_path=str(cart), old_string="return 2", new_string="return 3"),
        harness.program.write(notes, "Mine now.\n"),
    )

    assert while_it_ran["symbol:cart.py#Cart.add"].startswith("claude-code-")
    assert cart.read_text() == CART.replace("return 1", "x = 1\n        return x")
    assert notes.read_text() == NOTES
    stopped = re.findall(r"Roundtable stopped this edit: (\S+) holds (\S+) \(write\) for task T-2", heard)
    assert stopped == [("bob", resource) for resource in BOBS]
    until(lambda: holders() == dict.fromkeys(BOBS, "bob"), "its claim to be released")
