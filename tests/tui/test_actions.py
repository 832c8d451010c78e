"""Each action, by key and by mouse, at 80x24."""

import pytest

from tests.support.landing import configure, diff, propose
from tests.support.model import Reply
from tests.support.pilot import with_the_ui
from tests.support.waiting import until


def status_of(table, kind, id):
    return table.query(f"SELECT status FROM {kind} WHERE id = '{id}'")[0][0]


def test_what_waits_is_shown_with_its_diff_and_is_approved_or_denied(served):
    configure(served)
    proposal_id = propose(served, diff("new.py", None, "fresh = 1\n"), "file:new.py", agent="dev")

    async def act(user):
        await user.sees("Waiting for you", "Nothing.", "● live", "pending", "A change")
        first, second = (
            served.call("human.request_approval", subject=subject, reason_md="It is risky.", **more)[
                "approval"
            ]
            for subject, more in (("May it land?", {"proposal_id": proposal_id}), ("May I go on?", {}))
        )
        await user.sees("Waiting for you (2)", "needs you", "! 2 ● live")
        await user.clicks("approve?  May it land?", times=2)
        await user.sees("It is risky.", "✓ claims", "✗ human approval", "reviewer-0: approve. Read.")
        await user.sees("security review: not needed")
        await user.press("G")
        await user.sees("+fresh = 1")
        assert user.style_of("+fresh = 1").color != user.style_of("+++ b/new.py").color
        await user.types("afine", "enter")
        await user.until(lambda: status_of(served, "approvals", first["id"]) == "approved", "the approval")
        await user.misses("Approve this?")
        await user.press("escape")
        await user.sees("Waiting for you (1)")
        await user.clicks("A change")
        await user.misses("Deny")  # which would seem to be about this proposal
        await user.clicks("approve?")
        await user.clicks("Deny")
        await user.sees("Deny this?", "May I go on?", "asks: It is risky.")
        await user.clicks("Deny")
        await user.sees("Nothing.")
        assert status_of(served, "approvals", second["id"]) == "denied"

    with_the_ui(served, act)
    assert served.query("SELECT note FROM approvals WHERE status = 'approved'") == [("fine",)]


def test_a_claim_is_revoked_and_a_task_is_added_cancelled_and_opened_again(served):
    claim = served.call("resource.claim", agent_id="hoarder", resource_id="file:hoard.py")["claim"]

    async def act(user):
        await user.clicks("hoard.py")
        await user.press("r", "escape")
        await user.press("r")
        await user.sees("hoarder's claim on file:hoard.py")
        assert status_of(served, "claims", claim["id"]) == "active"
        await user.press("enter")
        await user.misses("hoard.py")

        await user.clicks("2 Tasks")
        await user.press("t", "tab")
        await user.types("first", "ctrl+j", "2", "enter")
        await user.sees("title: it is empty", "first")  # and what was typed is still there
        await user.press("shift+tab")
        await user.types("Write docs", "enter")
        await user.misses("Add a task")
        await user.clicks("Write docs")
        for key, status in (("c", "cancelled"), ("o", "open")):
            await user.press(key, "enter")
            await user.until(
                lambda status=status: f"{status} Write docs" in " ".join(user.screen.split()), status
            )
            await user.misses("this task")

    with_the_ui(served, act)
    assert status_of(served, "claims", claim["id"]) == "revoked"
    assert served.query("SELECT body_md FROM tasks WHERE title = 'Write docs'") == [("first\n2",)]


def test_a_debate_is_started_followed_interjected_in_extended_and_cancelled(served):
    bobs_turn = served.model.hold("Bob disagrees.")
    served.script(bob=[bobs_turn], ann=[None, Reply("and so on " * 6, halfway=served.model.hold())])

    async def act(user):
        await user.press("n")
        await user.sees("Available agents: ann, bob, cat")
        await user.types("Tabs", "enter")
        await user.sees("A debate has begun")
        await user.clicks("#ses_")
        await user.sees("Debate: Tabs", "ann-says-1")
        await user.until(bobs_turn.reached.is_set, "bob's turn")
        await user.types("iMind the linter", "enter")
        await user.sees("Your interjection, for the next speaker")
        bobs_turn.released.set()
        await user.sees("Bob disagrees.", "They agree.", "succeeded", "e Extend")
        await user.misses("A debate has begun")

        await user.types("eAnd width", "enter")
        await user.misses("Extend the debate")
        await user.types("/roundtables", "enter")
        await user.sees("debating 2/2")
        await user.press("enter")
        await user.sees("and so on and so on")  # in mid-turn
        await user.press("c", "enter")
        await user.sees("it was cancelled")

    with_the_ui(served, act)
    assert "Mind the linter" in served.prompts("observer")[0]


@pytest.mark.parametrize("navigation", ["auto", "none"])
def test_navigation(served, navigation):
    served.config["debate"] = {"navigation": navigation}
    served.save()
    served.script(bob=[bobs_turn := served.model.hold("Done.")])

    async def act(user):
        await user.sees("Seats (")
        served.call("roundtable", prompt=f"On {navigation}", agents=["ann", "bob"], wait=False)
        await user.sees("Debate: On auto" if navigation == "auto" else "debating 1/1")
        assert "A debate has begun" not in user.screen
        bobs_turn.released.set()
        await user.sees("Waiting for you", ": succeeded")

    with_the_ui(served, act)


def test_the_keys_and_a_wrong_command(served):
    async def act(user):
        await user.press("question_mark")
        await user.sees("/roundtables", "Leave. No run stops")
        await user.press("escape")
        await user.types("/nope")
        await user.presses_at_once("enter", "enter", "enter")
        await user.sees("There is no command /nope")
        await user.press("q")
        assert user.app._exit

    with_the_ui(served, act)
    assert served.server.poll() is None


@pytest.mark.slow
def test_with_no_supervisor_a_debate_outlasts_the_ui(table):
    table.script(bob=[bobs_turn := table.model.hold("Done.")])

    async def act(user):
        await user.sees("○ offline")
        await user.types("nTabs", "enter")
        await user.sees("● live", "debating 1/1")

    with_the_ui(table, act)
    bobs_turn.wait()
    bobs_turn.released.set()
    until(lambda: table.query("SELECT 1 FROM runs WHERE status = 'succeeded'"), "the debate to end")


def test_keys_that_come_at_once_take_effect_in_their_order(table):
    table.serve()
    for title in ("first", "second", "third"):
        table.call("task.create", title=title, body_md="Do it.")

    async def act(user):
        await user.press("2")
        await user.sees("third")
        await user.presses_at_once("j", "enter", "enter", "escape", "j", "c", "enter")
        await user.sees("Cancelled", "Tasks (3)")
        await user.presses_at_once("t", "A", "tab", "B", "enter")
        await user.sees("Tasks (4)")

    with_the_ui(table, act)
    assert table.query("SELECT title FROM tasks WHERE status = 'cancelled'") == [("third",)]
    assert table.query("SELECT body_md FROM tasks WHERE title = 'A'") == [("B",)]
