"""The clocks that leave out a sleep or a freeze, and a call that outlasts one."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from roundtable_supervisor import clock, wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.mailbox import Mailbox
from roundtable_supervisor.workers import Workers
from tests.support.clocks import move_wall_clock  # noqa: F401
from tests.support.waiting import until

# Stops itself, and then says how long that took on its clock. The child of a fork needs its own ticks.
STOPWATCH = """
import os, signal, time
from roundtable_supervisor.clock import awake_time
awake_time()
if os.fork():
    os.wait()
else:
    began = awake_time()
    print(os.getpid(), flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    print(awake_time() - began, flush=True)
    while awake_time() < began + 2:
        time.sleep(0.05)
"""


@pytest.mark.slow
def test_a_freeze_is_not_counted_and_the_clock_goes_on_afterwards():
    with subprocess.Popen([sys.executable, "-c", STOPWATCH], stdout=subprocess.PIPE, text=True) as program:
        pid = int(program.stdout.readline())
        time.sleep(3)
        os.kill(pid, signal.SIGCONT)
        assert float(program.stdout.readline()) < 2
        assert program.wait(60) == 0


def test_settled_time_holds_back_after_a_sleep_but_follows_a_clock_that_is_set_back(move_wall_clock):  # noqa: F811
    before = clock.settled_time()
    move_wall_clock(9 * 3600)
    assert clock.settled_time() == pytest.approx(before, abs=60)
    move_wall_clock(-10 * 3600)
    assert clock.settled_time() == pytest.approx(before - 3600, abs=60)


def test_a_call_whose_deadline_passed_in_a_freeze_is_sent_again(tmp_path_factory):
    directory, replies = tmp_path_factory.mktemp("s"), []
    with contextlib.closing(Mailbox(wire.address(directory, "a"), 8)) as mailbox, Client(directory) as client:
        Workers().run(lambda: replies.append(client.call("a", "ask")))
        first = until(lambda: next(mailbox.arrived(), None))
        first.fail("timeout", "the deadline passed before the request was read")
        second = until(lambda: next(mailbox.arrived(), None))
        second.reply("answered")
        assert (second.id, until(lambda: replies)) == (first.id, ["answered"])
