"""`--verbose` logs what the command and its actors do, on stderr only."""

import os
import re
import signal

import pytest

from tests.support.model import Error
from tests.support.project import KEY, QUICK_TEST

pytestmark = pytest.mark.real_processes  # the log belongs to a process


def logged(result):
    return "\n".join(re.findall(r"^\d{4}-\d\d-\d\dT[\d:.]+[+-][\d:]+ (\[.*)$", result.stderr, re.MULTILINE))


@pytest.mark.slow
def test_a_run_logs_its_steps_retries_programs_and_restarts_but_no_secret(project, model):
    project.set(test_command=f"{QUICK_TEST} # ${{FAKE_KEY}}")
    hold = model.hold()
    model.script("proposer", Error(503), None)
    model.script("critic", hold, None)
    run = project.start("--verbose")
    hold.wait()
    os.kill(project.pid_of("seat:critic"), signal.SIGKILL)
    result = run.finish(0)

    assert result["status"] == "succeeded"
    for line in (
        r"\[command\] roundtable \d",
        r"\[storage\] step.ended name='propose' attempt=1 status='failed'.*503",
        r"\[storage\] step.began name='propose' attempt=2 seat='proposer' provider='fake'",
        r"\[run:\S+\] running `grep .*\[redacted:FAKE_KEY\]`",
        r"\[run:\S+\] `grep .*`: exit status 1",
        r"\[run:\S+\] git \S+ in .*: exit status 0",
        r"\[supervisor\] seat:critic \(pid \d+\) was killed by SIGKILL",
        r"\[supervisor\] restarted seat:critic",
        r"\[storage\] run.ended status='succeeded'",
    ):
        assert re.search(line, logged(result)), line
    assert KEY not in result.stderr


def test_it_goes_before_or_after_a_command_and_leaves_stdout_alone(table):
    plain = table.cli("claims", "list", "--json")
    assert not plain.stderr
    for words in ("--verbose claims list", "claims --verbose list --verbose"):
        result = table.cli(*words.split(), "--json")
        assert result.stdout == plain.stdout
        assert logged(result).count("[command] roundtable ") == 1


@pytest.mark.slow
def test_a_command_hears_the_actors_of_a_daemon_that_is_not_verbose(table):
    table.serve()
    assert "[storage] step.began" in logged(table.debate("--verbose"))
    assert not logged(table.stop())
