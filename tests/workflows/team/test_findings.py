"""Findings in a team's votes: their tests are run on the patch, and decide how the vote counts."""

import signal

import pytest

from roundtable.checks.findings import CheckedFinding, Finding
from roundtable.checks.model_tests import TestCheck as Check
from roundtable.config.root import Root
from roundtable.views.proposals import latest_proposal_of
from roundtable.views.store import Store
from roundtable.workflows.team.findings import weigh
from roundtable.workflows.team.replies import Ballot
from tests.support.team import APPROVE, REVISE, makes, seat_of, task
from tests.support.waiting import until
from tests.workflows.review.helpers import (
    FIXED_MEAN,
    IMAGINED,
    MEAN,
    OPINION,
    PYTEST,
    REAL,
    finding,
    found,
    statuses,
)

BUGGY, FIXED = makes(**{"stats.py": MEAN}), makes(**{"stats.py": FIXED_MEAN})
UNLOADABLE = finding(REAL["text"], "assert (")


@pytest.fixture
def team(team):
    team.commit({"test_calc.py": "def test_nothing():\n    assert True\n"})
    team.config["test_command"] = PYTEST
    team.plan(task("one", "file:stats.py"))
    team.implement(one=[BUGGY, FIXED])
    return team


@pytest.mark.parametrize(
    ("vote", "outcomes", "is_of_security", "counts_as"),
    [
        ("approve", ["failed"], False, "revise"),
        ("abstain", ["passed", "raised"], True, "revise"),
        ("veto", ["failed"], False, "veto"),
        ("revise", ["passed", "passed"], False, "approve_with_notes"),
        ("reject", ["passed"], False, "approve_with_notes"),
        ("veto", ["passed"], False, "veto"),
        ("revise", ["passed"], True, "revise"),
        ("abstain", ["passed"], False, "abstain"),
        ("revise", ["passed", None], False, "revise"),
        ("revise", ["passed", "flaky"], False, "revise"),
        ("revise", [], False, "revise"),
        ("approve", ["hung", None], False, "approve"),
    ],
)
def test_how_a_vote_counts(vote, outcomes, is_of_security, counts_as):
    findings = [CheckedFinding.of(Finding(text="Wrong."), "ann") for _ in outcomes]
    for each, outcome in zip(findings, outcomes, strict=True):
        each.check = outcome and Check(outcome=outcome, reason="")
    ballot = Ballot(vote=vote, reason_md="Why.")
    assert weigh(ballot, findings, is_of_security=is_of_security).vote == counts_as


@pytest.mark.parametrize(
    ("said", "texts"), [(None, []), ("", []), ("Slow.", ["Slow."]), (["A", {"text": "B"}], ["A", "B"])]
)
def test_findings_in_plain_words_are_no_invalid_reply(said, texts):
    assert [each.text for each in Ballot(**APPROVE, findings=said).findings] == texts


def test_a_confirmed_finding_sends_the_patch_back_though_all_approve(team):
    team.seat("reviewers", count=2)
    replies = [APPROVE | found(UNLOADABLE), found(REAL)]
    team.model.script(
        "reviewer", lambda it: replies.pop(0) if replies and seat_of(it) == "reviewer-1" else APPROVE
    )
    result = team.go()

    assert team.git("show", f"{result['branch']}:stats.py").strip() == FIXED_MEAN.strip()
    assert "test_mean.py" not in team.git("ls-tree", "--name-only", result["branch"])
    prompts = [each.prompt for each in team.asked("reviewer")]
    assert len(prompts) == 5  # two votes on each revision, and the mending; no debate
    assert "should come with a test" in prompts[0]
    assert sum("could not be loaded" in each for each in prompts) == 1
    assert REAL["test"]["content"] in team.asked("implementer")[1].prompt
    (only,) = result["tasks"][0]["findings"]
    assert (only["status"], only["revision"], only["agents"]) == ("confirmed", 1, ["reviewer-1"])
    assert result["attention"] == []
    assert "#### Confirmed: `stats.py:2`" in team.cli("report").stdout
    assert "stats.mean([1, 2]) == 1.5" in team.cli("report", "--html").stdout
    details = latest_proposal_of(Store.of(Root.at(team.repo, {})), result["tasks"][0]["id"])
    assert [each.status for each in details.findings[0].findings] == ["confirmed"]


def test_an_objection_blocks_until_all_of_it_is_refuted(team):
    team.model.script("reviewer", REVISE | found(IMAGINED, OPINION), REVISE | found(IMAGINED))
    result = team.go()
    assert team.model.roles[1:] == ["implementer", "reviewer"] * 2
    assert [status for _, status in statuses(result["tasks"][0])] == ["unverified", "refuted", "refuted"]
    assert "It voted revise, but its own tests pass." in team.cli("report").stdout


@pytest.mark.slow
def test_a_confirmed_test_that_still_fails_is_shown_to_the_reviewers_and_the_user(team):
    weakened = {REAL["test"]["path"]: REAL["test"]["content"].replace("== 1.5", ">= 1")}
    team.implement(one=[BUGGY, makes(**weakened)])
    team.model.script("reviewer", REVISE | found(REAL), APPROVE)
    result = team.go()
    assert "earlier findings that still fail" in team.asked("reviewer")[1].prompt
    assert [each["code"] for each in result["attention"]] == ["open_objection"]


@pytest.mark.long
def test_a_finding_that_is_confirmed_in_a_debate_sends_the_patch_back(team):
    team.seat("reviewers", count=3)
    replies = [REVISE | found(OPINION), REVISE | found(REAL)]
    team.model.script(
        "reviewer", lambda it: replies.pop(0) if replies and seat_of(it) == "reviewer-1" else APPROVE
    )
    assert (REAL["text"], "confirmed") in statuses(team.go()["tasks"][0])
    assert REAL["test"]["content"] in team.asked("implementer")[1].prompt


def test_a_policy_without_tests_runs_none(team):
    team.policy("tests_required: false\n")
    team.model.script("reviewer", APPROVE | found(REAL))
    assert statuses(team.go()["tasks"][0]) == [(REAL["text"], "unverified")]
    assert "should come with a test" not in team.asked("reviewer")[0].prompt


@pytest.mark.slow
@pytest.mark.real_processes
def test_a_kill_during_a_mended_test_repeats_no_call(team):
    reached, gate = team.root / "reached", team.root / "gate"
    lines = [
        f"import os, time; open({str(reached)!r}, 'w')",
        f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)",
        "assert stats.mean([1, 2]) == 1.5",
    ]
    waiting = finding(REAL["text"], "\n    ".join(lines))
    team.model.script("reviewer", APPROVE | found(UNLOADABLE), found(waiting), APPROVE)
    running = team.begin()
    until(reached.exists, "the mended test")
    running.send_signal(signal.SIGKILL)
    running.wait()
    team.assert_nothing_is_left()
    gate.touch()

    result = team.go("--resume")
    assert statuses(result["tasks"][0]) == [(REAL["text"], "confirmed")]
    assert team.model.roles == ["chair", "implementer", "reviewer", "reviewer", "implementer", "reviewer"]
