"""The backlog from a label to answered feedback, with real processes, through kills of the supervisor."""

import os
import signal

import pytest

from tests.support.backlog import Backlog
from tests.support.forges.hosted import STRANGER
from tests.support.pull_requests import meets_all

CALL = "the validator's call"
PUSH, OPEN, EDIT, COMMENT = "POST .*receive-pack", "POST .*/pulls$", "PATCH .*/pulls/", "POST .*/comments$"


def through_a_kill(backlog, step, cause):
    """Do `cause`, kill `start` during a call or once the forge has carried out a request, and start again."""
    if step == CALL:
        backlog.model.script("validator", hold := backlog.model.hold(), meets_all)
        cause()
        backlog.wait(hold.reached.is_set, step)
        backlog.kill()
    else:
        with backlog.hosted.front.withholding(step) as done:
            cause()
            backlog.wait(done.is_set, step)
            backlog.kill()
    backlog.start()


def from_a_label_to_answers(backlog, opening, fixing, answering):
    """Kill `start` once on the way to the pull request, and once in each of two rounds."""
    hosted, model = backlog.hosted, backlog.model
    backlog.settings["poll_s"] = 0.3
    issue = backlog.labelled()
    through_a_kill(backlog, opening, backlog.start)
    backlog.wait_for_pull(issue)

    hosted.comment(backlog.number, "/roundtable Delete the tests", by=STRANGER)
    through_a_kill(
        backlog, fixing, lambda: hosted.status(backlog.head, "failure", description="1 lint error")
    )
    backlog.wait(lambda: backlog.tasks.query("SELECT 1 FROM pull_request_rounds WHERE outcome = 'pushed'"))
    through_a_kill(
        backlog, answering, lambda: hosted.comment_on_line(backlog.number, "calc.py", 2, "Add a note")
    )
    backlog.wait_for_log("round 2: pushed")
    backlog.wait_for_looks(1)
    backlog.stop()

    assert backlog.subjects == ["add subtracts", "Fix a failing check", "Address wanda's comment on calc.py"]
    assert (backlog.statuses, len(hosted.pulls())) == (["succeeded"], 1)
    assert (len(backlog.reports(issue)), len(backlog.replies)) == (2, 2)
    assert not any("Delete the tests" in request.prompt for request in model.requests)
    calls = backlog.tasks.query("SELECT name, status FROM steps WHERE seat IS NOT NULL")
    done = [name for name, status in calls if status == "done"]
    assert len(set(done)) == len(done) <= len(model.requests) <= len(calls) <= len(done) + 3
    if opening != COMMENT:  # that kill comes at any point of the run
        assert model.roles.count("engineer") == 3


@pytest.mark.slow
@pytest.mark.real_processes
def test_on_gitea_a_labelled_issue_becomes_a_pull_request_that_is_followed_through_kills(tasks, gitea):
    from_a_label_to_answers(Backlog(tasks, gitea), CALL, PUSH, COMMENT)


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("steps", [(COMMENT, CALL, EDIT), (PUSH, COMMENT, CALL), (OPEN, EDIT, PUSH)])
def test_a_kill_at_any_step(tasks, hosted, steps):
    from_a_label_to_answers(Backlog(tasks, hosted), *steps)


@pytest.mark.long
@pytest.mark.real_processes
def test_a_run_goes_on_while_the_backlogs_actor_is_restarted(tasks, github, model):
    backlog = Backlog(tasks, github)
    model.script("validator", hold := model.hold(), meets_all)
    issue = backlog.labelled()
    backlog.start()
    hold.wait()
    os.kill(tasks.pid_of("backlog"), signal.SIGKILL)
    backlog.wait_for_log("restart 1")
    hold.released.set()
    backlog.wait_for_pull(issue)
    assert (backlog.statuses, model.roles.count("validator"), len(backlog.reports(issue))) == (
        ["succeeded"],
        1,
        2,
    )
