"""The tool `review`: an outside agent has its work reviewed."""

import json

import pytest

from roundtable.store.tokens import Bearer
from roundtable.tools import tools_for
from roundtable.tools.context import Caller
from roundtable.tools.declaration import SEATS
from tests.support.table import Refusal
from tests.workflows.review.helpers import MEAN, OPINION, REAL, found, statuses


def test_a_retry_is_free_until_the_code_changes_and_the_limits_hold(table, model):
    table.config["agent_runs"] = {"max_per_day": 2}
    table.use_a_token()
    table.serve()
    model.script("reviewer", found(OPINION))
    arguments = {"uncommitted": True, "agents": ["ann", "bob"]}
    with pytest.raises(Refusal, match="no branch or commit"):
        table.call("review", ref="nope")

    table.write({"stats.py": MEAN})
    first = table.call("review", **arguments)
    assert (statuses(first), first["findings"][0]["agents"]) == (
        [(OPINION["text"], "unverified")],
        ["ann", "bob"],
    )
    assert table.call("review", **arguments, wait_seconds=0)["run_id"] == first["run_id"]
    with pytest.raises(Refusal, match="only the user"):
        table.call("run.continue", run_id=first["run_id"])

    table.write({"stats.py": f"{MEAN}\n"})
    assert table.call("review", **arguments)["run_id"] != first["run_id"]
    table.write({"stats.py": f"{MEAN}\n\n"})
    with pytest.raises(Refusal, match="max_per_day"):
        table.call("review", **arguments)
    assert len(model.requests) == 4


def test_no_seat_is_offered_it():
    for role in (*SEATS, "debater"):
        seat = Caller(Bearer(run_id="r", agent_id="a", role=role))
        assert "review" not in [tool.name for tool in tools_for(seat)]


@pytest.mark.long
@pytest.mark.real_processes
def test_it_needs_no_supervisor_and_no_configuration(tasks, model):
    tasks.defaults["test_command"] = "python -m pytest -q"
    tasks.save()
    tasks.write({"stats.py": MEAN})
    model.script("reviewer", found(REAL))
    (file := tasks.root / "args.json").write_text(json.dumps({"uncommitted": True}))
    result = tasks.cli("mcp", "call", "--tool", "review", "--args-file", file)
    assert statuses(result) == [(REAL["text"], "confirmed")]
