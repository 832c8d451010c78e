"""The portable path's way to follow a tree: what joins it, what does not, and how it ends."""

import contextlib
import os
import signal
import subprocess

import psutil
import pytest

from roundtable_supervisor.process_tree import ProcessTree
from roundtable_supervisor.system import with_new_mark
from tests.support.waiting import alive

SLEEPER = "sh -c 'echo $$; exec sleep 600'"


@pytest.fixture
def start():
    """Start a script that prints a process id and waits for stdin to close. Return it, a tree and the id."""
    started = []

    def start(script):
        env, mark = with_new_mark({"PATH": os.defpath})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        leader = subprocess.Popen(["sh", "-c", f"{script}\nread _"], env=env, start_new_session=True, **pipes)
        pid = int(leader.stdout.readline())
        started.append((leader, psutil.Process(pid)))
        return leader, ProcessTree(leader.pid, mark), pid

    yield start
    for leader, process in started:
        with leader, contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.mark.parametrize(
    ("script", "is_seen_early"),
    [
        pytest.param(f"setsid {SLEEPER} &", False, id="by its environment"),
        pytest.param(f"env -i {SLEEPER} &", False, id="by its session"),
        pytest.param(f"env -i setsid {SLEEPER} &", True, id="by the parent that it had"),
    ],
)
def test_an_orphan_is_found_and_another_tree_is_left_alone(start, script, is_seen_early):
    leader, tree, orphan = start(script)
    other_leader, _, other = start(script)
    if is_seen_early:
        tree.look()
    leader.stdin.close()
    leader.wait()
    tree.end(grace_s=60)
    assert not alive(orphan)
    assert alive(other)
    assert other_leader.poll() is None


def test_a_process_has_the_grace_period_to_clean_up(start, tmp_path):
    clean_up = f"trap 'trap \"\" TERM; sleep 0.2; : >{tmp_path}/clean; exit' TERM"
    leader, tree, _ = start(f"{clean_up}; echo $$; while :; do sleep 0.01; done")
    tree.end(grace_s=60)
    assert leader.wait() >= 0
    assert (tmp_path / "clean").exists()


def test_a_process_that_ignores_sigterm_is_killed(start):
    leader, tree, _ = start("trap '' TERM; echo $$")
    tree.end(grace_s=0.05)
    assert leader.wait() == -signal.SIGKILL
