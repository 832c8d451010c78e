"""Sixteen processes race for claims and tasks while the claim manager and the writer are killed."""

import contextlib
import itertools
import json
import os
import random
import signal
import sys
from collections import Counter

import pytest

from roundtable_supervisor.locks import socket_directory
from tests.support.waiting import until
from tests.table import racer

pytestmark = pytest.mark.real_processes


NO_CONFLICT_CHECK = "import roundtable.table.claims as claims\nclaims.conflicting = lambda *_: []\n"


def history_of_a_race(table, kills):
    table.write({"src/a.py": "class A:\n    def f(self): ...\n    def g(self): ...\n"})
    table.serve()
    tasks = [table.call("task.create", title=str(n), body_md="")["task"]["id"] for n in range(8)]
    stop, table.command = table.root / "stop", [sys.executable, racer.__file__]
    directory = socket_directory("roundtable", table.database)
    racers = [table.launch(directory, f"racer-{n}", stop, *tasks) for n in range(16)]

    def more_grants(count):
        goal = table.query("SELECT count(*) FROM claims")[0][0] + count
        until(lambda: table.query("SELECT count(*) FROM claims")[0][0] >= goal, "more grants")

    draw = random.Random(kills)
    for victim in itertools.islice(itertools.cycle(["claims", "storage"]), kills):
        more_grants(draw.randint(10, 30))
        with contextlib.suppress(ProcessLookupError):
            os.kill(table.pid_of(victim), signal.SIGKILL)
    more_grants(100)
    stop.touch()
    return [json.loads(line) for each in racers for line in each.finish(0).stdout.splitlines()]


def faults_in(history, table):
    held = [entry for entry in history if "claim" in entry]
    for one, other in itertools.combinations(sorted(held, key=lambda entry: entry["since"]), 2):
        ours, theirs = one["claim"], other["claim"]
        types = {ours["claim_type"], theirs["claim_type"]}
        conflict = ("exclusive" in types or types == {"write"}) and one["agent"] != other["agent"]
        if conflict and racer.COVERS[ours["resource_id"]] & racer.COVERS[theirs["resource_id"]]:
            if other["since"] < one["until"]:
                yield f"two conflicting grants at one time: {ours['id']} and {theirs['id']}"
            elif ours["fence"] >= theirs["fence"]:
                yield f"a fence that did not rise: {theirs['id']}"

    told = Counter(entry["claim"]["id"] for entry in held)
    for type in ("claim.granted", "claim.released"):
        query = f"SELECT json_extract(data, '$.claim_id') FROM events WHERE type = '{type}'"
        stored = Counter(claim_id for (claim_id,) in table.query(query))
        yield from (f"a lost {type}: {claim_id}" for claim_id in told - stored)
        yield from (f"a doubled {type}: {claim_id}" for claim_id in stored - told)
    if table.query("SELECT status, count(*) FROM claims GROUP BY status") != [("released", len(told))]:
        yield "the claims differ from their events"

    winners = sorted((entry["task"], entry["agent"]) for entry in history if "task" in entry)
    updates = table.query("SELECT count(*) FROM events WHERE type = 'task.updated'")[0][0]
    if winners != sorted(table.query("SELECT id, assigned_agent_id FROM tasks")) or updates != len(winners):
        yield f"a task with no winner, or two: {winners}"


@pytest.mark.parametrize("kills", [6, pytest.param(30, marks=pytest.mark.long)])
def test_no_conflicting_grant_and_no_write_lost_or_doubled(table, kills):
    history = history_of_a_race(table, kills)
    assert list(faults_in(history, table)) == []
    assert sum(table.actors()[name]["restarts"] for name in ("claims", "storage")) == kills
    assert table.query("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.slow
def test_the_checker_fails_without_the_conflict_check(table):
    table.write({"sitecustomize.py": NO_CONFLICT_CHECK}, under=table.root / "sabotage")
    table.env["PYTHONPATH"] = str(table.root / "sabotage")
    faults = list(faults_in(history_of_a_race(table, kills=0), table))
    assert any(fault.startswith("two conflicting grants") for fault in faults)
