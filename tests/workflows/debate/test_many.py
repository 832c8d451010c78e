"""Many debates at once, and crashes among them."""

import contextlib
import itertools
import os
import random
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.model import Error
from tests.support.table import round_of, speaker
from tests.support.waiting import until
from tests.workflows.debate.helpers import begin, debate, outcome, turns_of


def topic_of(request):
    return re.search(r"topic-\d+", request.prompt)[0]


def on_topic(request):
    ending = "summary" if speaker(request) == "observer" else f"{speaker(request)}-{round_of(request)}"
    return f"{topic_of(request)}-{ending}"


def test_a_provider_takes_its_limit_and_debates_take_turns(served):
    served.config["providers"]["fake"]["max_concurrent"] = 1
    served.config["providers"]["other"] = served.provider()
    served.config["agents"] |= {name: {"provider": "other", "model": name} for name in ("dan", "eve")}
    hold = served.model.hold("At last.")
    served.script(ann=[hold])
    sessions = [begin(served, "topic-0", rounds=2)]
    hold.wait()
    sessions += [begin(served, f"topic-{number}", rounds=2) for number in (1, 2)]
    opened = "SELECT count(*) FROM events WHERE type = 'debate.advanced' AND run_id IN ('{}', '{}')"
    until(lambda: served.query(opened.format(*sessions[1:])) == [(2,)], "both to be under way")
    assert debate(served, "topic-9", ["dan", "eve"])["status"] == "succeeded"  # another provider is not held
    assert served.speakers == ["ann", "dan", "eve", "observer"]
    hold.released.set()
    assert [outcome(served, session)["status"] for session in sessions] == ["succeeded"] * 3
    # The first asks again only once its held turn has ended, and so goes behind those that waited.
    assert sorted(map(topic_of, served.model.requests[4:6])) == ["topic-1", "topic-2"]
    calls = served.query("SELECT began_at, ended_at FROM steps WHERE provider = 'fake' ORDER BY rowid")[-15:]
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(calls))


def test_cancelling_frees_a_slot_and_a_place_in_the_queue(served):
    served.config["providers"]["fake"]["max_concurrent"] = 1
    hold = served.model.hold()
    served.script(ann=[hold])
    speaking = begin(served, "topic-0")
    hold.wait()
    waiting, last = begin(served, "topic-1"), begin(served, "topic-2")
    for session in (waiting, speaking):
        served.call("roundtable_cancel", sessionID=session)
    assert outcome(served, last)["status"] == "succeeded"
    assert list(map(topic_of, served.model.requests)) == ["topic-0", *["topic-2"] * 3]


def test_a_turn_takes_one_commit(table, monkeypatch):
    monkeypatch.setattr("roundtable.agents.seat.MAX_DEFERRAL_S", 600)  # or a slow machine would add commits
    table.debate("--rounds=3", agents="ann,bob,cat")
    # Each commit reads the clock once, for all its events.
    rows = table.query("SELECT at, type FROM events WHERE run_id IS NOT NULL ORDER BY id")
    commits = [[row[1] for row in same] for _, same in itertools.groupby(rows, lambda row: row[0])]
    first = next(at for at, types in enumerate(commits) if "step.began" in types)
    ended, began = ["step.ended", "debate.remark"], ["step.began"]
    within, across = ended + began, [*ended, "debate.advanced", *began]
    assert commits[first + 1 : first + 10] == [within, within, across] * 2 + [within, within, ended]


def test_storage_grows_with_the_turns_and_not_with_their_square(served):
    def stored():
        [(text,)], [(links,)] = map(
            served.query, ["SELECT total(length(body)) FROM texts", "SELECT count(*) FROM prompts"]
        )
        return text, links

    def at_length(request):
        return " ".join(f"{on_topic(request)}-{at}".replace("-", "") for at in range(100))

    served.config["debate"] = {"maxRounds": 50}
    served.script(ann=at_length, bob=at_length)
    before = stored()
    turns = outcome(served, debate(served, "topic-77", rounds=20)["sessionID"])["turns"]
    text, links = (now - then for now, then in zip(stored(), before, strict=True))
    assert len(turns) == 40
    assert text < 1.5 * sum(len(turn["text"]) for turn in turns)
    assert links < 15 * len(turns)


@pytest.mark.real_processes
@pytest.mark.slow
def test_start_picks_up_every_unfinished_debate_after_a_sigkill(table):
    holds = [table.model.hold() for _ in range(4)]
    table.script(ann=on_topic, bob=list(holds))
    server = table.serve()
    sessions = [begin(table, f"topic-{number}", blind=number == 1) for number in range(3)]
    in_a_terminal = table.launch("debate", "topic-3", "--agents", "ann,bob")
    for hold in holds:
        hold.wait()
    until(lambda: table.query("SELECT count(*) FROM remarks WHERE kind = 'turn'") == [(4,)], "ann's turns")
    table.call("roundtable_cancel", sessionID=sessions[2])
    for process in (server, in_a_terminal):
        process.send_signal(signal.SIGSTOP)  # or one would take over from the other
    for process in (server, in_a_terminal):
        process.kill()
        process.wait()
    table.assert_nothing_is_left()
    table.serve()
    results = {
        each["title"]: each for (run,) in table.query("SELECT id FROM runs") for each in [outcome(table, run)]
    }
    assert results.pop("topic-2")["status"] == "cancelled"
    assert [(each["status"], turns_of(each)) for each in results.values()] == [
        ("succeeded", [("ann", 1), ("bob", 1)])
    ] * 3
    assert Counter(table.speakers) == {"ann": 4, "bob": 7, "observer": 3}


@pytest.mark.real_processes
def test_a_restarted_runner_still_notes_what_happened_to_a_turn(served):
    hold = served.model.hold("Briefly.")
    served.script(ann="word " * 1000, bob=[Error(400, "prompt is too long"), hold])
    session = begin(served)
    hold.wait()
    runner = served.pid_of(f"run:{session}")
    os.kill(runner, signal.SIGSTOP)
    hold.released.set()
    done = f"SELECT 1 FROM steps WHERE run_id = '{session}' AND seat = 'bob' AND status = 'done'"
    until(lambda: served.query(done), "the seat to store its reply")
    os.kill(runner, signal.SIGKILL)
    assert "compacted" in "".join(outcome(served, session)["notes"])
    assert served.speakers == ["ann", "bob", "bob", "observer"]


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("seed", [1, 2])
def test_fifty_debates_finish_apart_while_actors_are_killed(table, seed):
    chance, permits, repeated = random.Random(seed), threading.Semaphore(0), []

    def when_let(request):
        step = (
            "summary@%" if speaker(request) == "observer" else f"round-{round_of(request)}-{speaker(request)}"
        )
        repeated.extend(
            table.query(
                f"""SELECT name FROM steps JOIN debates USING (run_id) WHERE status = 'done'
                    AND name LIKE '{step}' AND json_extract(agenda, '$.title') = '{topic_of(request)}'"""
            )
        )
        assert permits.acquire(timeout=200)
        return on_topic(request)

    def ask(number):
        """As a client does: the same call again, whenever the connection breaks."""
        asked = {"prompt": f"topic-{number}", "agents": ["ann", "bob"], "rounds": 2, "blind": number % 5 == 0}

        def answered():
            with contextlib.suppress(httpx.TransportError, IndexError, KeyError):
                return table.call("roundtable", request_id=f"chaos-{number}", **asked)
            return None

        return until(answered, f"debate {number}", timeout=240)

    def finished():
        return table.query("SELECT count(*) FROM steps WHERE status = 'done'")[0][0]

    def let_one_go():
        """Stay a few calls ahead of the store. On a slow machine, all would end before the last kill."""
        nonlocal released
        if released < table.query("SELECT count(*) FROM steps WHERE status != 'open'")[0][0] + 6:
            released += 1
            permits.release()

    released = 0
    table.script(ann=when_let, bob=when_let, observer=when_let)
    table.serve()
    victims = ["seat:ann", "seat:bob", "gateway", "storage", "run:", "run:"] * 3
    chance.shuffle(victims)
    with ThreadPoolExecutor(50) as clients:
        try:
            answers = [clients.submit(ask, number) for number in range(50)]
            until(lambda: len(set(map(topic_of, table.model.requests))) == 50, "all to be in flight", 180)
            for victim in victims:
                before = finished()
                until(lambda before=before: let_one_go() or finished() > before + chance.randrange(4))
                names = [name for name, actor in table.actors().items() if actor["state"] == "running"]
                name = chance.choice(sorted(name for name in names if name.startswith(victim)) or [victim])
                os.kill(pid := table.pid_of(name), signal.SIGKILL)
                until(lambda name=name, pid=pid: table.actors().get(name, {"pid": pid})["pid"] != pid)
            assert finished() < 250, "the kills came too late to matter"
        finally:
            permits.release(10_000)
        sessions = [answer.result()["sessionID"] for answer in answers]

    assert table.query("SELECT status, count(*) FROM runs GROUP BY 1") == [("succeeded", 50)]
    for number, session in enumerate(sessions):
        result = outcome(table, session)
        said = [f"topic-{number}-{name}-{round}" for round in (1, 2) for name in ("ann", "bob")]
        assert [turn["text"] for turn in result["turns"]] == said
        assert result["summary"].startswith(f"topic-{number}-summary")
    assert all(len(set(re.findall(r"topic-\d+", each.prompt))) == 1 for each in table.model.requests)
    assert (repeated, finished()) == ([], 250)
    lost = table.query("SELECT count(*) FROM steps WHERE status != 'done'")[0][0]
    assert 250 < len(table.model.requests) <= 250 + lost
