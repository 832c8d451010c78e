"""`continue` on a team: additions, answers to questions, and what the seats are told of earlier work."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.model import FIXED
from tests.support.team import APPROVE, REVISE, makes, task, title_of
from tests.workflows.pipeline.follow_ups import commit_on

QUESTION = "Should it be red or blue?"


def ids_by_title(request):
    """Return the ids of the unfinished tasks that the chair is shown."""
    return {
        title: task_id for task_id, title in re.findall(r"^- (task-\w+), .+?: (.+)$", request.prompt, re.M)
    }


def test_an_addition_is_planned_alone_and_lands_on_the_users_commits(team, model):
    team.implement(one=[makes(**{"one.py": "def first():\n    pass\n"}) | {"summary": "Wrote first()."}])
    team.write({".git/info/exclude": ".roundtable\n"})
    first = team.go()
    branch = first["branch"]
    commit_on(team, branch, {"mine.txt": "by hand\n"})
    team.plan(task("two", "symbol:one.py#first"))  # which the checkout does not have
    result = team.go_on("Also {{ make }} two")

    assert (result["run_id"], result["branch"], result["outcome"]) == (first["run_id"], branch, "done")
    assert team.subjects(branch)[::2] == ["one", "two"]
    assert team.changed_on(branch) == ["mine.txt", "one.py", "two.txt"]
    assert model.roles == ["chair", "implementer", "reviewer"] * 2
    for request in model.requests[3:]:
        assert "## Requirement 2\nAlso {{ make }} two\n" in request.prompt
        assert "Do one." not in request.prompt
    for request in model.requests[3:5]:
        assert "- one: Wrote first().\n" in request.prompt
        assert "by hand" in request.prompt
    assert result["additions"] == ["Also {{ make }} two"]
    assert all("make }} two" in text for text in (result.report, Path(result["pull_request"]).read_text()))
    assert re.findall(r"## Task \d: (.+)", team.cli("plan").stdout) == ["one", "two"]
    assert "has already succeeded" in team.go_on().stderr

    team.git("branch", "-D", branch)
    assert f"the branch {branch} is gone" in team.go_on("And three", expect=2).stderr
    assert len(team.query("SELECT 1 FROM follow_ups")) == 1


def test_after_a_failure_a_task_gets_new_rounds_or_is_replaced(team, model):
    def replan(request, *cancelled):
        ids = ids_by_title(request)
        new = task("new") | {"after": [ids["disliked"]]}
        return {"tasks": [new], "cancel": [ids[title] for title in cancelled]}

    def review(request):
        return APPROVE if "Use short names" in request.prompt and title_of(request) != "hopeless" else REVISE

    team.config["budget"]["max_rounds"] = 0
    team.plan(task("disliked"), task("hopeless"), task("behind", after=[2]))
    model.script("reviewer", review)
    team.go(expect=1)
    team.implement(disliked=[makes(**{"disliked.txt": "short\n"})])
    model.script("chair", lambda it: replan(it, "hopeless"), lambda it: replan(it, "hopeless", "behind"))
    result = team.go_on("Use short names, and drop the rest")

    assert team.subjects(result["branch"]) == ["disliked", "new"]
    assert [team.statuses()[title] for title in ("hopeless", "behind")] == ["cancelled"] * 2
    assert "Name things better" in model.prompts("chair")[1]
    assert "Do hopeless." not in model.prompts("chair")[1]
    assert "cancel both, or neither" in model.prompts("chair")[2]
    assert len(team.asked("implementer", "hopeless")) == 1
    told = team.asked("implementer", "disliked")[1].prompt.partition("# The user's message")[2]
    assert "Use short names" in told


def test_an_implementers_question_is_answered_with_no_new_plan(team, model):
    team.implement(one=[QUESTION, QUESTION])
    asked = team.go(expect=1)
    assert f'roundtable continue "ANSWER" --run {asked["run_id"]}' in asked["next"]
    assert team.go_on(expect=1)["calls"] == asked["calls"]
    result = team.go_on("Blue")
    assert (result["outcome"], result["attention"]) == ("done", [])
    assert model.roles == ["chair", *["implementer"] * 3, "reviewer"]
    assert all(QUESTION in each.prompt and "\nBlue\n" in each.prompt for each in model.requests[3:])


@pytest.mark.slow
def test_a_question_asked_with_a_tool_is_answered_and_not_approved(team):
    team.env["ROUNDTABLE_MCP_TOKEN"] = "the-operators-token"
    team.seat_program("implementers", sys.executable, Path(__file__).with_name("seat.py"))
    team.plan(task("ask"))
    team.go(expect=1)
    branch = team.go_on("No colour at all")["branch"]
    assert team.changed_on(branch) == ["begun.txt", "tried.json"]
    assert "They have answered it: No colour at all" in team.git("show", f"{branch}:tried.json")
    assert team.query("SELECT status FROM approvals") == [("answered",)]


def test_an_answer_does_not_approve_a_patch(team, model):
    team.policy("high_risk_paths: [one.txt]")
    team.go(expect=1)
    model.script("chair", {"tasks": []})
    assert team.go_on("Yes, go ahead", expect=1)["branch"] is None
    assert team.query("SELECT status FROM approvals") == [("requested",)]


@pytest.mark.parametrize("cause", ["abstention", pytest.param("denial", marks=pytest.mark.slow)])
def test_a_patch_that_is_stuck_goes_back_to_its_author_with_the_text(team, model, cause):
    if cause == "denial":
        team.policy("high_risk_paths: [one.txt]")
    else:
        model.script("reviewer", APPROVE | {"vote": "abstain"})
    team.go(expect=1)
    for (approval,) in team.query("SELECT id FROM approvals"):
        team.cli("deny", approval)
    team.policy("")
    model.script("reviewer", APPROVE)
    model.script("chair", {"tasks": []})
    team.implement(one=[makes(**{"one.txt": "better\n"})])
    branch = team.go_on("Make it better")["branch"]
    assert "Make it better" in team.asked("implementer")[-1].prompt
    assert team.git("show", f"{branch}:one.txt") == "better\n"


def test_a_committed_configuration_needs_no_trust_while_it_is_the_one_that_started_the_run(team):
    team.save()
    team.git("add", "-f", ".roundtable/config.yaml")
    team.go()
    team.plan(task("two", "file:two.txt"))
    team.go_on("Add two")
    assert "--trust" in team.cli("do", "Something else", expect=2).stderr
    team.config["test_command"] = "true && true"
    team.save()
    assert "--trust" in team.go_on("Add three", expect=2).stderr


@pytest.mark.long
def test_after_the_user_has_amended_the_branch_the_advice_works_and_the_text_is_kept(team):
    branch = (first := team.go())["branch"]
    landed = first["tasks"][0]["commit"]
    team.git("switch", "-q", branch)
    team.write({"one.txt": "amended\n"})
    team.git("commit", "-q", "--amend", "--no-edit", "one.txt")
    team.git("switch", "-q", "main")
    team.plan(task("two", "file:two.txt"))
    assert f"git merge {landed}` (with `-s ours`" in team.go_on("Add two", expect=2).stderr
    team.git("switch", "-q", branch)
    team.git("merge", "-q", "--no-edit", "-s", "ours", landed)
    team.git("switch", "-q", "main")
    team.go_on()
    assert team.changed_on(branch) == ["one.txt", "two.txt"]
    assert team.git("show", f"{branch}:one.txt") == "amended\n"


def test_the_chairs_questions_are_answered(team, model):
    model.script("chair", QUESTION, {"tasks": [task("one")]}, "Is that not done?", {"tasks": []})
    assert team.go(expect=1)["attention"][0]["code"] == "question"
    assert team.go_on("Blue")["attention"] == []
    assert QUESTION in model.prompts("chair")[1]
    assert "Is that not done?" in team.go_on("Make one", expect=1)["attention"][0]["text"]
    result = team.go_on("So it is")
    assert (result["outcome"], result["attention"], result["calls"]) == ("done", [], 6)


def test_a_raised_cap_repeats_no_call_and_adds_no_text_twice(tasks, model):
    model.script("chair", {"tasks": [task("one")]}, {"tasks": [task("two")]})
    model.script("implementer", makes(**{"calc.py": FIXED}), makes(**{"two.txt": "2\n"}))
    model.script("reviewer", APPROVE)
    tasks.write({"notes.txt": "Mind the gap.\n"})
    run_id = tasks.do("--team", "--sandbox", "host", "--max-calls", "3", "--context", "notes.txt")["run_id"]
    (tasks.repo / "notes.txt").unlink()
    halted = tasks.go_on("Add two", expect=3)
    assert halted["next"][-1] == f"roundtable continue --run {run_id} --max-calls N"
    tasks.go_on("Add two", "--max-calls", "5", expect=3)
    assert tasks.go_on("--max-calls", "6")["additions"] == ["Add two"]
    assert model.roles == ["chair", "implementer", "reviewer"] * 2
    assert all("Mind the gap." in request.prompt for request in model.requests)


def test_the_chair_and_implementers_see_the_tests_that_fail_now(team, model):
    report = """if [ -e fix.* ]; then fault=; else fault='<failure/>'; echo wrong 'sum'; fi
        echo "<testsuite><testcase name='adds'>$fault</testcase><testcase name='fine'/></testsuite>" >out.xml
        [ -z "$fault" ]"""
    team.config |= {"test_command": report, "test_report": "out.xml", "test_gate": "no_new_failures"}
    team.plan(task("fix"), task("later", after=[1]))
    team.go()
    chair, fix, later = model.prompts("chair") + model.prompts("implementer")
    assert all(re.search(r"^Failing: .*adds$", each, re.M) and "wrong sum" in each for each in (chair, fix))
    assert "Failing:" not in later
    assert ": 2 passed" in later.partition("# Tests with that work")[2]


def test_without_a_chair_the_text_is_a_task(team, model):
    del team.config["agents"]["chair"]
    team.save()
    running = team.launch("run", "--run", "mine", "--interval", "50ms")
    team.wait_for_the_run()
    team.cli("cancel", "--run", "mine")
    running.wait()
    assert team.go_on("notes\nWrite them down.")["outcome"] == "done"
    assert (team.repo / "notes.txt").exists()
    assert "Write them down." in model.prompts("implementer")[0]
