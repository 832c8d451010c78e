"""Granting, waiting and lapsing, as the writer's transaction decides them."""

import contextlib
import random

import pytest

from roundtable.core.errors import Refused
from roundtable.table.claim_commands import Expire, Renew, Withdraw
from roundtable.table.resources import Resource
from roundtable.table.session_commands import EndSession, Heartbeat, Register

TYPES = ("write", "exclusive", "read", "review")


@pytest.mark.parametrize("held", TYPES)
@pytest.mark.parametrize("asked", TYPES)
def test_the_four_types(store, held, asked):
    store.take("ann", "a", type=held)
    conflicts = "exclusive" in (held, asked) or held == asked == "write"
    with pytest.raises(Refused, match="ann holds") if conflicts else contextlib.nullcontext():
        store.take("bob", "a", type=asked)
    store.release_all("bob")
    assert store.take("ann", "a", type=asked)["claims"]


def test_a_set_is_granted_whole_or_not_at_all(store):
    store.take("ann", "b")
    with pytest.raises(Refused):
        store.take("bob", "a", "b", "c")
    store.take("bob", "a", "b", "c", wait=60)
    assert store.held == {("ann", "b")}
    store.release_all("ann")
    assert store.held == {("bob", "a"), ("bob", "b"), ("bob", "c")}


def test_nobody_passes_a_waiter_but_those_it_waits_for(store):
    store.take("ann", "a", type="read")
    store.take("bob", "a", "b", type="exclusive", wait=60)
    with pytest.raises(Refused, match="bob is ahead of you"):
        store.take("cat", "a", type="read")
    store.take("cat", "b", wait=60)
    assert store.take("dan", "elsewhere")["claims"]
    assert store.take("ann", "b")["claims"]
    store.release_all("ann")
    assert store.held == {("bob", "a"), ("bob", "b"), ("dan", "elsewhere")}
    store.release_all("bob")
    assert ("cat", "b") in store.held


def test_large_sets_in_the_queue_are_not_compared_pair_by_pair(store, monkeypatch):
    for name in "xyz":
        store.take("ann", f"{name}/0")
        store.take(name, *(f"{name}/{number}" for number in range(200)), wait=60)
    compared, overlaps = [], Resource.overlaps
    monkeypatch.setattr(Resource, "overlaps", lambda *pair: compared.append(pair) or overlaps(*pair))
    assert store.take("bob", "elsewhere")["claims"]
    assert len(compared) < 100
    with pytest.raises(Refused, match="y is ahead of you"):
        store.take("bob", "a", Resource("glob", "y/?9"), "zz")


def test_a_wait_that_would_close_a_circle_is_refused(store):
    for agent in "xyz":
        store.take(agent, agent)
    store.take("x", "y", wait=60)
    store.take("y", "z", wait=60)
    with pytest.raises(Refused, match="deadlock"):
        store.take("z", "x", wait=60)


def test_a_waiter_who_times_out_or_leaves_holds_nobody_up(store):
    store.take("ann", "a")
    first, second = store.take("bob", "a", "b", wait=10), store.take("cat", "a", "b", wait=60)
    store.take("dan", "b", wait=60)
    store.now += 11
    store.apply(Expire())
    assert "ann holds file:a" in store.refusal(first)
    store.apply(Withdraw(ticket=second["ticket"]))
    assert store.held == {("ann", "a"), ("dan", "b")}


@pytest.mark.parametrize("seed", range(20))
def test_every_wait_ends_if_those_who_do_not_wait_let_go(store, seed):
    draw, agents = random.Random(seed), "pqrstu"
    for _ in range(60):
        if draw.random() < 0.2:
            store.release_all(draw.choice(agents))
        with contextlib.suppress(Refused):
            wanted = draw.sample("abcde", draw.randint(1, 2))
            store.take(draw.choice(agents), *wanted, type=draw.choice(TYPES), wait=draw.choice([0, 60, 60]))
    query = "SELECT json_extract(petition, '$.agent_id') FROM waiters WHERE refusal IS NULL"
    while waiting := [row[0] for row in store.db.execute(query)]:
        for agent in set(agents) - set(waiting):
            store.release_all(agent)
        assert len(store.db.execute(query).fetchall()) < len(waiting), waiting


def test_a_lapsed_claim_gives_way_and_fences_rise(store):
    first = store.take("ann", "a", ttl=10)["claims"][0]
    store.now += 9
    assert store.apply(Renew(claim_id=first["id"], actor=("ann", None)))["fence"] == first["fence"]
    store.now += 9
    with pytest.raises(Refused, match="expires at 1970-01-01T00:16:59Z"):
        store.take("bob", "a")
    store.now += 1
    with pytest.raises(Refused, match="has expired"):
        store.apply(Renew(claim_id=first["id"], actor=("ann", None)))
    assert store.take("bob", "a")["claims"][0]["fence"] > first["fence"]


def register(store, session, agent):
    store.apply(Register(id=session, agent_id=agent, adapter="codex", cwd="/", stale_after_s=30))


def test_a_silent_session_loses_only_what_its_policy_gives_up(store):
    register(store, "s", "ann")
    store.take("ann", "released", policy="release")
    store.take("ann", "held")
    store.now += 29
    store.apply(Heartbeat(id="s"))
    store.now += 29
    with pytest.raises(Refused):
        store.take("bob", "released")
    store.now += 1
    store.take("bob", "released")
    assert store.held == {("ann", "held"), ("bob", "released")}
    assert store.apply(Heartbeat(id="s"))["status"] == "active"


def test_an_agent_keeps_its_claims_while_any_of_its_sessions_lives(store):
    register(store, "old", "ann")
    register(store, "new", "ann")
    store.take("ann", "a", policy="release")
    store.apply(EndSession(id="old"))
    assert store.held
    store.apply(EndSession(id="new"))
    assert not store.held


def test_a_bridges_heartbeats_renew_its_claims_however_short_their_ttl(store):
    register(store, "s", "s")
    store.take("s", "a", ttl=1, session="s")
    for _ in range(5):
        store.now += 20
        assert store.apply(Expire()) == []
        store.apply(Heartbeat(id="s"))
    store.apply(EndSession(id="s", status="lost"))
    store.now += 1
    assert len(store.apply(Expire())) == 1


def test_a_session_that_ends_leaves_the_queue(store):
    register(store, "s", "s")
    store.take("ann", "a")
    store.take("s", "a", wait=60, session="s", policy="release")
    store.take("bob", "a", wait=60)
    store.apply(EndSession(id="s", status="lost"))
    store.release_all("ann")
    assert store.held == {("bob", "a")}
