import contextlib
import os
import resource
import subprocess
from pathlib import Path

import pytest

from roundtable_supervisor.programs import run_program
from tests.supervisor.specimen import run_stubborn
from tests.support.waiting import alive

pytestmark = pytest.mark.usefixtures("either_path")


def run(*argv, stdin=b""):
    out, err = bytearray(), bytearray()
    status = run_program(
        argv,
        cwd=Path("/"),
        env={"PATH": os.defpath},
        stdin=stdin,
        on_stdout=out.extend,
        on_stderr=err.extend,
        check=lambda: None,
    )
    return status, bytes(out), bytes(err)


def test_megabytes_pass_both_ways_without_deadlock():
    data = os.urandom(3_000_000)
    assert run("cat", stdin=data) == (0, data, b"")


def test_a_program_may_ignore_its_input():
    assert run("sh", "-c", "echo no >&2; exit 3", stdin=bytes(3_000_000)) == (3, b"", b"no\n")


def test_statuses_are_those_of_a_shell():
    assert run("no-such-program") == (127, b"", b"no-such-program: No such file or directory\n")
    assert run("/etc/passwd")[0] == 126
    assert run("sh", "-c", "kill -9 $$")[0] == 137


def test_a_daemon_left_behind_is_ended():
    status, pid, _ = run("sh", "-c", "setsid sleep 600 & echo $!")
    assert status == 0
    assert not alive(int(pid))


def test_a_failed_check_ends_the_tree_and_nothing_else(tmp_path):
    pid_file = tmp_path / "pids"

    def check():
        if pid_file.exists():
            raise TimeoutError

    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            with pytest.raises(TimeoutError):
                run_stubborn(pid_file, check)
            assert [alive(int(pid)) for pid in pid_file.read_text().split()] == [False, False]
            assert alive(bystander.pid)
        finally:
            bystander.kill()


def test_a_caller_may_have_more_descriptors_than_select_can_take():
    _, hard = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert run("sh", "-c", "echo yes") == (0, b"yes\n", b"")
