"""What a seat's token means at the table."""

import pytest

from roundtable.store.tokens import digest
from tests.support.table import Refusal

TOKEN = "rts_of_a_reviewer"


def test_a_token_fixes_who_calls_and_which_tools_it_sees(served):
    served.cli("run", "--run", "r", "--headless")
    served.change(f"INSERT INTO tokens VALUES ('{digest(TOKEN)}', 'r', 'reviewer-1', 'reviewer')")
    seen = {tool["name"] for tool in served.rpc("tools/list", token=TOKEN)["tools"]}
    assert {"vote.cast", "resource.claim", "repo.read_file"} <= seen
    assert seen.isdisjoint({"proposal.create", "patch.apply", "roundtable"})

    claim = served.call("resource.claim", token=TOKEN, path="a")["claim"]
    assert (claim["agent_id"], claim["run_id"]) == ("reviewer-1", "r")
    assert "return a - b" in served.call("repo.read_file", token=TOKEN, path="calc.py")["file"]["content"]
    for tool, arguments, words in [
        ("resource.claim", {"token": TOKEN, "agent_id": "bob", "path": "b"}, "cannot act as bob"),
        ("patch.apply", {"token": TOKEN, "proposal_id": "p"}, "a reviewer may not use"),
        ("test.run", {"token": TOKEN, "command": "true"}, "only the project's test command"),
        ("resource.release", {"agent_id": "reviewer-1", "claim_id": claim["id"]}, "a seat at work"),
    ]:
        with pytest.raises(Refusal, match=words):
            served.call(tool, **arguments)

    served.cli("cancel", "--run", "r")
    assert served.post("tools/list", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 401
    assert served.call("resource.release", agent_id="reviewer-1", claim_id=claim["id"])
