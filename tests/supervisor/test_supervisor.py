import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import zmq

from roundtable_supervisor import wire
from roundtable_supervisor.batcher import MAX_CALLS, Batcher
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import is_locked, socket_directory, try_lock
from roundtable_supervisor.supervisor import Supervisor
from roundtable_supervisor.system import PORTABLE
from roundtable_supervisor.wire import CallError
from roundtable_supervisor.workers import Workers
from tests.supervisor.specimen import spec
from tests.support.waiting import alive, until

ROOT = str(Path(__file__).parents[2])


class Tree:
    def __init__(self, store):
        self.store, self.crashes = store, []
        self.directory = socket_directory("roundtable-test", store)
        self.supervisor = Supervisor(
            self.directory, try_lock(store), on_crash=self.crashes.append, ping_interval_s=0.05
        )
        self.client = Client(self.directory)
        self.call = self.client.call

    def start(self, *specs):
        self.call(wire.SUPERVISOR, "start_children", specs)

    def child(self, name="a"):
        return next(
            (child for child in self.call(wire.SUPERVISOR, "children") if child["name"] == name), None
        )

    def reaches(self, state, name="a"):
        return until(lambda: self.child(name)["state"] == state, f"{name} to be {state}")

    def provoke(self, kind, name="a"):
        """Send once, with no retry, so that the restarted actor is left alone."""
        self.reaches("running", name)
        socket = zmq.Context.instance().socket(zmq.DEALER)
        socket.reconnect_ivl = -1
        socket.connect(wire.address(self.directory, name))
        socket.send(wire.encode(wire.Call("once", float("inf"), kind, None)))
        socket.close(linger=10_000)


@pytest.fixture
def tree(tmp_path, monkeypatch, either_path):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    tree = Tree(tmp_path / "store")
    yield tree
    assert tree.supervisor.close(timeout=60)
    tree.client.close()


def stubborn_pids(call, pid_file):
    call("a", "run_stubborn", str(pid_file))
    until(pid_file.exists)
    return [int(pid) for pid in pid_file.read_text().split()]


def test_each_actor_answers_from_its_own_process(tree):
    tree.start(spec("a"), spec("b"))
    assert tree.call("a", "add", {"left": 2, "right": 3}) == 5
    assert len({tree.call("a", "pid"), tree.call("b", "pid"), os.getpid()}) == 3


def test_bad_requests_are_refused_and_the_actor_lives(tree):
    tree.start(spec())
    pid = tree.call("a", "pid")
    with pytest.raises(CallError, match="add: right: Input should be a valid integer") as refusal:
        tree.call("a", "add", {"left": 2, "right": "a-secret"})
    assert refusal.value.code == "bad_request"
    assert "a-secret" not in str(refusal.value)
    with pytest.raises(CallError, match="unknown kind"):
        tree.call("a", "divide")
    with pytest.raises(CallError, match="over the limit"):
        tree.call("a", "add", bytes(wire.MAX_MESSAGE_BYTES))
    with zmq.Context.instance().socket(zmq.DEALER) as raw:
        raw.connect(wire.address(tree.directory, "a"))
        raw.send(b"\xc1 not msgpack")
        assert wire.decode_reply(raw.recv()).error == "bad_request"
    assert tree.call("a", "pid") == pid


def test_a_call_in_flight_is_sent_again_with_the_same_id(tree, tmp_path):
    tree.start(spec())
    mark = tmp_path / "first-id"
    assert tree.call("a", "die_once", str(mark)) == mark.read_text()
    assert [crash.reason for crash in tree.crashes] == ["was killed by SIGKILL"]


def test_each_call_of_a_batch_has_its_own_answer(tree):
    tree.start(spec())
    parts = [("1", "add", {"left": 2, "right": 3}), ("2", "divide", None), ("3", "slow_echo", None)]
    answers = tree.call("a", wire.BATCH, parts)
    assert answers[0] == [None, 5]
    assert [error for error, _ in answers[1:]] == ["bad_request", wire.SEND_ALONE]
    assert tree.call("a", wire.BATCH, []) == []
    with pytest.raises(CallError, match="valid tuple"):
        tree.call("a", wire.BATCH, [1])


def test_batched_calls_outlive_a_crash_and_a_call_that_is_slow_or_too_large(tree, tmp_path):
    tree.start(spec())
    calls = {str(number): ("add", {"left": number, "right": 1}) for number in range(2 * MAX_CALLS)}
    calls |= {"fatal": ("die_once", str(tmp_path / "mark")), "slow": ("slow_echo", "hello")}
    calls |= {"large": ("add", bytes(wire.MAX_MESSAGE_BYTES)), "last": ("add", {"left": 0, "right": 0})}
    batcher, replies = Batcher(tree.client, "a", 60, Workers().run), []
    for call_id, call in calls.items():
        batcher.send(call_id, *call, replies.append)
    until(lambda: len(replies) == len(calls))
    expected = {str(number): number + 1 for number in range(2 * MAX_CALLS)}
    expected |= {"fatal": "fatal", "slow": "hello", "large": "too_large", "last": 0}
    assert {reply.id: reply.error or reply.body for reply in replies} == expected
    assert (tmp_path / "mark").read_text() == "fatal"


def test_no_call_is_lost_while_the_actor_is_killed_again_and_again(tree):
    tree.start(spec(max_restarts=100, max_backoff_s=0.01))
    killing = True

    def keep_adding(left):
        right = 0
        while killing or not right:
            right += 1
            assert tree.call("a", "add", {"left": left, "right": right}) == left + right

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_adding, left) for left in range(4)]
        try:
            for kills in range(1, 11):
                os.kill(tree.call("a", "pid"), signal.SIGKILL)
                until(lambda kills=kills: len(tree.crashes) == kills)
        finally:
            killing = False
    assert [caller.exception() for caller in callers] == [None] * 4


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("raise", "raised ValueError: from a handler"),
        ("raise_in_background", "raised ZeroDivisionError: division by zero"),
    ],
)
def test_an_exception_crashes_only_that_actor(tree, kind, reason):
    tree.start(spec("a"), spec("b"))
    first, sibling = tree.call("a", "pid"), tree.call("b", "pid")
    tree.provoke(kind)
    (crash,) = until(lambda: tree.crashes)
    assert (crash.child, crash.pid, crash.reason, crash.restarts) == ("a", first, reason, 1)
    assert "specimen.py" in crash.traceback
    assert tree.call("a", "pid") != first
    assert tree.call("b", "pid") == sibling


@pytest.mark.parametrize("how", ["handler", "SIGSTOP"])
def test_a_hung_actor_is_replaced(tree, how):
    tree.start(spec(hang_after_s=3))
    tree.reaches("running")
    pid = tree.call("a", "pid")
    if how == "handler":
        tree.provoke("hang")
    else:
        os.kill(pid, signal.SIGSTOP)
    assert until(lambda: tree.crashes)[0].reason.startswith("hung")
    assert tree.call("a", "pid") != pid


def test_a_child_that_cannot_start_fails_at_its_restart_limit(tree):
    tree.start({**spec(max_restarts=2), "actor": "no_such_module:Actor"})
    tree.reaches("failed")
    assert [crash.restart_in_s for crash in tree.crashes] == [0.01, 0.02, None]
    assert "No module named 'no_such_module'" in tree.child()["last_crash"]["reason"]


def test_a_child_that_gives_up_is_not_restarted(tree):
    tree.start(spec())
    tree.provoke("give_up")
    tree.reaches("failed")
    assert [crash.reason for crash in tree.crashes] == ["gave up: the disk is full"]
    assert tree.crashes[0].give_up_message == "the disk is full"


def test_a_transient_child_that_finishes_is_left_alone(tree):
    tree.start(spec(restart="transient"))
    tree.provoke("finish")
    tree.reaches("finished")
    assert tree.crashes == []


def test_a_full_mailbox_says_busy_and_still_answers_pings(tree, tmp_path):
    tree.start(spec(mailbox_size=2))
    count = tmp_path / "held"
    with zmq.Context.instance().socket(zmq.DEALER) as raw:
        raw.connect(wire.address(tree.directory, "a"))
        for number in range(3):
            raw.send(wire.encode(wire.Call(str(number), float("inf"), "hold", str(count))))
        assert wire.decode_reply(raw.recv())[:2] == ("2", "busy")
    assert tree.call("a", wire.PING) is None
    assert count.read_text() == "2"


def test_a_request_past_its_deadline_is_not_acted_on(tree, tmp_path):
    tree.start(spec())
    with zmq.Context.instance().socket(zmq.DEALER) as raw:
        raw.connect(wire.address(tree.directory, "a"))
        raw.send(wire.encode(wire.Call("late", 0.0, "hold", str(tmp_path / "held"))))
        assert wire.decode_reply(raw.recv()).error == "timeout"
    assert not (tmp_path / "held").exists()


def test_a_call_to_nobody_times_out(tree):
    with pytest.raises(CallError, match="nobody did not answer pid"):
        tree.call("nobody", "pid", timeout=0.05)


def test_children_stop_in_reverse_order_and_a_slow_one_is_killed(tree, tmp_path):
    log = tmp_path / "stops"
    tree.start(*(spec(name, args={"name": name, "stop_log": str(log)}) for name in "abc"))
    tree.start(spec("slow", args={"slow_to_stop": True}, shutdown_grace_s=0.1))
    pids = [tree.call(name, "pid") for name in ("a", "b", "c", "slow")]
    assert tree.supervisor.close(timeout=60)
    assert log.read_text().split() == ["c", "b", "a"]
    assert not any(map(alive, pids))
    assert not is_locked(tree.store)
    assert not tree.directory.exists()


def test_a_child_with_a_lock_keeps_the_supervisor_until_the_lock_is_released(tree, tmp_path):
    lock = try_lock(tmp_path / "lock")
    tree.start(spec("a"), spec("b", while_locked=str(tmp_path / "lock")))
    assert not tree.supervisor.close(when_idle=True, timeout=0)
    pid = tree.call("b", "pid")
    os.close(lock)
    assert tree.supervisor.close(when_idle=True, timeout=60)
    assert not alive(pid)


@pytest.mark.parametrize("victim", ["actor", "guardian", "fork server"])
def test_an_outside_program_ends_with_whatever_was_above_it(tree, tmp_path, victim):
    tree.start(spec())
    pids = stubborn_pids(tree.call, tmp_path / "pids")
    guardian, actor, fork_server = psutil.Process(pids[0]).parents()[:3]
    {"actor": actor, "guardian": guardian, "fork server": fork_server}[victim].kill()
    until(lambda: not any(map(alive, pids)), "the program's tree to end")
    assert tree.call("a", "add", {"left": 1, "right": 1}) == 2


def test_only_the_portable_path_starts_an_actor_as_a_new_program(tree, either_path):
    tree.start(spec(args={"name": "x" * 500_000}))  # more than a pipe takes
    actor = psutil.Process(tree.call("a", "pid"))
    assert (actor.cmdline() != actor.parent().cmdline()) == (either_path == "portable")


def test_a_stopped_actor_ends_with_the_fork_server(tree):
    tree.start(spec())
    actor = psutil.Process(tree.call("a", "pid"))
    actor.suspend()
    actor.parent().kill()
    until(lambda: not alive(actor.pid))
    assert tree.call("a", "pid") != actor.pid


def test_nothing_outlives_a_supervisor_that_is_killed_with_its_fork_server(tmp_path, either_path):
    store = tmp_path / "store"
    env = {"PYTHONPATH": ROOT, PORTABLE: os.environ[PORTABLE]}
    directory = socket_directory("roundtable-test", store)
    with (
        subprocess.Popen([sys.executable, "-m", "tests.supervisor.specimen", store], env=env) as owner,
        Client(directory) as client,
    ):
        try:
            stubborn_pids(client.call, tmp_path / "pids")
            client.call("b", "pid")
            descendants = psutil.Process(owner.pid).children(recursive=True)
            os.kill(owner.pid, signal.SIGSTOP)  # or it would start another fork server
            until(lambda: psutil.Process(owner.pid).status() == psutil.STATUS_STOPPED)
            descendants[0].kill()
        finally:
            owner.kill()
    until(lambda: not any(alive(process.pid) for process in descendants))
    until(lambda: not is_locked(store))
    shutil.rmtree(directory)


def test_nothing_outlives_a_killed_supervisor_and_the_lock_outlasts_everything(tmp_path, either_path):
    store = tmp_path / "store"
    env = {"PYTHONPATH": ROOT, PORTABLE: os.environ[PORTABLE]}
    directory = socket_directory("roundtable-test", store)
    with (
        subprocess.Popen([sys.executable, "-m", "tests.supervisor.specimen", store], env=env) as owner,
        Client(directory) as client,
    ):
        try:
            stubborn_pids(client.call, tmp_path / "pids")
            os.kill(client.call("b", "pid"), signal.SIGSTOP)
            descendants = [process.pid for process in psutil.Process(owner.pid).children(recursive=True)]
            assert len(descendants) == 6  # fork server, two actors, guardian, program and its child
            assert try_lock(store) is None
        finally:
            owner.kill()
    until(lambda: not is_locked(store))
    assert not any(map(alive, descendants[1:]))
    until(lambda: not alive(descendants[0]))
    shutil.rmtree(directory)
