"""A kill at any step of a review repeats no finished call."""

import pytest

from tests.support.waiting import until
from tests.workflows.pipeline.test_follow_up_crashes import PROGRESS, kill
from tests.workflows.review.helpers import IMAGINED, OPINION, REAL, finding, found, plant, statuses

pytestmark = pytest.mark.real_processes

TYPO = finding(REAL["text"], "assert stats.maen([1, 2]) == 1.5")


def assert_each_call_finished_once(tasks, steps):
    attempts = tasks.query("SELECT name, status FROM steps WHERE seat IS NOT NULL")
    assert sorted(name.partition("@")[0] for name, status in attempts if status == "done") == steps
    assert len(tasks.model.requests) <= len(attempts)


@pytest.mark.slow
def test_a_kill_while_one_reviewer_is_still_reading(tasks, model):
    plant(tasks)
    tasks.save()
    model.script("reviewer", found(OPINION), held := model.hold(), found(OPINION))
    running = tasks.launch("review", "--agents", "ann,bob")
    held.wait()
    until(lambda: tasks.query(PROGRESS) == [(1,)], "the first reply")
    kill(tasks, running, "command")
    assert tasks.go_on()["findings"][0]["agents"] == ["ann", "bob"]
    assert len(model.requests) == 3


@pytest.mark.long
@pytest.mark.parametrize("victim", ["command", "run:", "storage"])
def test_a_kill_after_every_step(tasks, model, victim):
    plant(tasks)
    tasks.save()
    first = model.hold(found(IMAGINED))

    def reply(request):
        if request.body["model"] == "ann":
            return first
        return found(REAL if "Mend these tests" in request.prompt else TYPO)

    model.script("reviewer", reply)
    running = tasks.launch("review", "--agents", "ann,bob", "--json")
    first.wait()
    # Two reviews, two tests, the mending and the mended test. The run on the base is the last step.
    for done in range(1, 7):
        running = running or tasks.launch("continue", "--json")
        until(lambda done=done: tasks.query(PROGRESS)[0][0] >= done, f"step {done}")
        if tasks.query(PROGRESS)[0][0] < 7:
            running = kill(tasks, running, victim)
        first.released.set()
    result = (running or tasks.launch("continue", "--json")).finish(1)
    assert statuses(result) == [(REAL["text"], "confirmed"), (IMAGINED["text"], "refuted")]
    assert_each_call_finished_once(tasks, ["mend", "review", "review"])
