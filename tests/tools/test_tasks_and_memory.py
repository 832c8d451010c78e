"""Tasks, turns, runs, decisions and memory, through the gateway."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.project import KEY
from tests.support.table import Refusal
from tests.support.waiting import until


def task(table, title="Do it", **more):
    return table.call("task.create", title=title, body_md="All of it.", **more)["task"]["id"]


def set_status(table, task_id, status, **more):
    return table.call("task.update_status", task_id=task_id, status=status, **more)["task"]


def events(table, run_id, type):
    found = table.call("table.watch", run_id=run_id, after_event_id=0, limit=200)["events"]
    return [event for event in found if event["type"] == type]


def test_of_three_who_race_for_a_task_one_wins(served):
    task_id = task(served)

    def take(agent):
        try:
            return set_status(served, task_id, "in_progress", assigned_agent_id=agent)["assigned_agent_id"]
        except Refusal as refusal:
            return str(refusal)

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(take, ["x", "y", "z"]))
    owner = served.call("task.get", task_id=task_id)["task"]["assigned_agent_id"]
    assert (outcomes.count(owner), sum(f"belongs to {owner}" in each for each in outcomes)) == (1, 2)
    with pytest.raises(Refusal, match="belongs to"):
        set_status(served, task_id, "done", agent_id="w")
    assert set_status(served, task_id, "open")["assigned_agent_id"] is None


def test_priority_dependencies_and_claims_that_end_with_their_task(served, own):
    mine = {"assigned_agent_id": own("ann")}
    first, urgent = task(served, **mine), task(served, priority=5, **mine)
    last = task(served, depends_on=[first], **mine)
    start = served.call("task.list", limit=2, **mine)
    rest = served.call("task.list", cursor=start["next_cursor"], **mine)
    assert [each["id"] for each in start["tasks"] + rest["tasks"]] == [urgent, first, last]
    with pytest.raises(Refusal, match=f"depends on {first}"):
        set_status(served, last, "in_progress")
    with pytest.raises(Refusal, match="there is no task nothing"):
        task(served, depends_on=[first, "nothing"], **mine)
    served.call("resource.claim", agent_id=own("ann"), path=own("a"), task_id=first)
    set_status(served, first, "done")
    assert served.call("resource.claim_status", agent_id=own("ann"))["claims"][0]["status"] == "released"
    assert set_status(served, last, "in_progress")["waiting_for"] == []
    assert len(served.call("task.list", **mine)["tasks"]) == 3


def test_start_ticks_every_run_and_turns_go_first_come_first_served(served):
    for run_id in ("left", "right"):
        served.cli("run", "--run", run_id, "--goal", "Talk", "--headless")
    turns = {
        (run_id, agent): {"run_id": run_id, "agent_id": agent}
        for run_id, agent in [("left", "bob"), ("left", "ann"), ("right", "cat")]
    }
    for turn in turns.values():
        turn["request_event_id"] = served.call("agent.turn_request", **turn, reason_md="Me")[
            "request_event_id"
        ]
    until(
        lambda: (
            events(served, "left", "agent.turn_scheduled") and events(served, "right", "agent.turn_scheduled")
        )
    )
    assert {"run:left", "run:right", "storage", "claims", "sessions", "gateway"} <= set(served.actors())
    with pytest.raises(Refusal, match="not scheduled yet"):
        served.call("agent.turn_start", **turns["left", "ann"])
    with pytest.raises(Refusal, match="belongs to bob"):
        served.call("agent.turn_start", **turns["left", "bob"] | {"agent_id": "ann"})
    served.call("agent.turn_start", **turns["left", "bob"])
    served.call("agent.turn_complete", **turns["left", "bob"])
    cursor = events(served, "left", "agent.turn_completed")[0]["id"]
    scheduled = served.call("table.watch", run_id="left", after_event_id=cursor, wait_seconds=60)["events"][0]
    assert (scheduled["type"], scheduled["actor_id"]) == ("agent.turn_scheduled", "ann")
    assert [turn["agent_id"] for turn in served.call("table.get_state", run_id="left")["turns"]] == ["ann"]

    assert "Cancelled right" in served.cli("cancel", "--run", "right").stdout
    with pytest.raises(Refusal, match="run right has ended"):
        task(served, run_id="right")
    until(lambda: "run:right" not in served.actors())


def test_an_interactive_run_serves_mcp_until_its_tasks_are_done(table):
    table.config["turn_timeout_s"] = 0.2
    run = table.serve("run", "--run", "r", "--goal", "Ship", "--interval", "20ms")
    until(lambda: "r: started" in run.output)
    assert "`roundtable run`" in table.cli("start", expect=1).stderr
    only = task(table, run_id="r")
    for agent in ("ann", "bob"):
        table.call("agent.turn_request", run_id="r", agent_id=agent, reason_md="")
    until(lambda: len(events(table, "r", "agent.turn_timed_out")) == 2)
    set_status(table, only, "done")
    assert "RUN\tr\tsucceeded\tShip" in run.finish(0).stdout
    assert f"task.created Do it ({only})" in run.output
    assert f"| {only} | done |" in table.cli("report", "--run", "r").stdout


def test_a_run_fails_after_its_errors_in_a_row(table):
    table.cli("run", "--run", "r", "--headless")
    table.change(
        """INSERT INTO turns VALUES (1, 'r', 'ann', '', 'requested', 0);
           CREATE TRIGGER fault BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'a fault'); END"""
    )
    flags = "--max-iterations 9 --max-consecutive-errors 3 --retry-backoff 1ms --interval 1h"
    failed = table.cli("run", "--resume", "--headless", *flags.split(), "--json", expect=1)
    assert (failed["status"], failed["problems"]) == (
        "failed",
        ["3 cycles in a row failed: table.tick: a fault"],
    )


def test_follow_skips_no_event_and_repeats_none(served):
    task(served)
    watch = served.launch("watch", "--follow", "--limit", "1", "--interval", "300ms")
    until(lambda: "EVENT" in watch.output)
    locks = [f"lock:burst-{n}" for n in range(200)]
    for agent in "xyz":  # more than a page between two looks
        served.call("resource.claim", agent_id=agent, claim_type="read", resources=locks)
    last = task(served)
    until(lambda: last in watch.output)
    watch.send_signal(signal.SIGINT)
    ids = [
        int(line.split("\t")[1]) for line in watch.finish(0).stdout.splitlines() if line.startswith("EVENT")
    ]
    assert ids == list(range(ids[0], ids[-1] + 1))
    assert len(ids) > 600
    sizes = [len(served.call("table.watch", limit=limit)["events"]) for limit in (0, -1, 3, 999)]
    assert sizes == [10, 10, 3, 200]


def test_memory_is_searched_by_its_words(served):
    def remember(title, body, **more):
        fields = {"scope": "project", "kind": "fact", "title": title, "body_md": body} | more
        return served.call("memory.record", **fields)["memory"]["id"]

    def found(query, **more):
        return [each["id"] for each in served.call("memory.query", query=query, **more)["memories"]]

    retries = remember("Retries need backoff", f"The café API throttles. {KEY}", importance=90)
    cache = remember("Cache keys", "Retrying clears them; see cache.py", kind="pitfall", scope="T-1")
    chinese = remember("缓存", "数据库连接会超时")
    assert found("retry") == [retries, cache]
    assert found("retry cafe") == found("throttled unheard-of") == [retries]
    assert (
        found("retry", kind="pitfall") == found("retry", limit=1, cursor="1") == found("cache.py") == [cache]
    )
    assert found("连接") == [chinese]
    assert found('" NEAR( * -') == found("") == []

    served.call("memory.mark_stale", memory_id=retries, reason_md="Mended.")
    assert (found("backoff"), found("backoff", include_stale=True)) == ([], [retries])
    decision = served.call(
        "decision.record", decision="No cache", rationale_md="Rare.", decided_by="ann", task_id="T-1"
    )
    assert served.call("decision.list", task_id="T-1")["decisions"] == [decision["decision"]]
    digest = served.call("memory.summarize", task_id="T-1")
    assert (digest["memory_ids"], "No cache" in digest["summary"]) == ([cache], True)
    assert KEY not in json.dumps(served.query("SELECT * FROM memories"))


@pytest.mark.parametrize("first", [{"agent_id": "ann"}, {}])
def test_a_caller_with_no_name_does_not_win_a_task_that_is_taken(served, first):
    task_id = task(served)
    set_status(served, task_id, "in_progress", **first)
    with pytest.raises(Refusal, match="Take another"):
        set_status(served, task_id, "in_progress")
