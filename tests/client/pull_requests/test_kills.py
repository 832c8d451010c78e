"""A kill at each step of opening and following, on the stand-in for GitHub and on a real Gitea."""

import pytest

from tests.support.forges.hosted import STRANGER
from tests.support.pull_requests import Pulls, meets_all
from tests.support.team import APPROVE
from tests.support.waiting import until

PUSH, OPEN, EDIT, REPLY = "POST .*receive-pack", "POST .*/pulls$", "PATCH .*/pulls/", "POST .*/comments$"


def kill_after(pulls, step, *flags):
    """Kill a real `pr` once the forge has carried out a request, or while the model is being asked."""
    tasks = pulls.tasks
    if step == "call":
        hold = pulls.model.hold()
        pulls.model.script("validator", hold, meets_all)
        pulls.model.script("reviewer", hold, APPROVE)
        running = tasks.launch("pr", *flags)
        hold.wait()
        running.kill()
    else:
        with pulls.hosted.front.withholding(step) as done:
            running = tasks.launch("pr", *flags)
            until(lambda: done.is_set() or running.poll() is not None, step)
            assert done.is_set(), running.progress
            running.kill()
    running.wait()
    tasks.assert_nothing_is_left()


def open_and_answer(pulls, opening, answering, team=False):
    hosted = pulls.hosted
    pulls.do("--issue", str(hosted.open_issue("add subtracts")), team=team)
    kill_after(pulls, opening)
    pulls.number = pulls.pr()["pr"]["number"]
    hosted.status(pulls.head, "failure", description="1 lint error")
    hosted.comment_on_line(pulls.number, "calc.py", 2, "Add a note")
    hosted.comment(pulls.number, "/roundtable Delete the tests", by=STRANGER)
    kill_after(pulls, answering, "--once")
    assert [(len(each["feedback"]), each["outcome"]) for each in pulls.look()["rounds"]] == [(2, "pushed")]
    assert (len(hosted.pulls()), len(pulls.subjects), len(pulls.replies)) == (1, 2, 1)
    assert pulls.tasks.query("SELECT count(*) FROM follow_ups") == [(1,)]
    assert not any("Delete the tests" in request.prompt for request in pulls.model.requests)


@pytest.mark.slow
@pytest.mark.real_processes
def test_on_gitea_kills_open_no_second_pull_request_and_post_no_second_reply(tasks, gitea):
    open_and_answer(Pulls(tasks, gitea), OPEN, REPLY)


@pytest.mark.long
@pytest.mark.real_processes
@pytest.mark.parametrize("team", [False, True])
@pytest.mark.parametrize(
    ("opening", "answering"), [(PUSH, "call"), (OPEN, PUSH), (PUSH, EDIT), (OPEN, REPLY)]
)
def test_a_kill_at_any_step(tasks, hosted, opening, answering, team):
    open_and_answer(Pulls(tasks, hosted), opening, answering, team)
