"""Each job of the home page and of a run's actions, in a browser, against real runs."""

import pytest
from playwright.sync_api import expect

from tests.support.model import FIXED, writes
from tests.support.pull_requests import Pulls
from tests.support.team import task
from tests.support.waiting import until
from tests.workflows.pipeline.follow_ups import all_met, plan

pytestmark = pytest.mark.slow


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def send(page, name):
    """Press a button, and wait for the page that its action leads to."""
    with page.expect_navigation():
        press(page, name)


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("group", name="Actions").get_by_role("link", name=name, exact=True).click()


def has_status(page, status):
    expect(page.locator("#run-status")).to_have_text(status)


def test_from_the_first_task_by_way_of_its_plan_to_a_merge(tasks, model, browse, look):
    model.script("validator", all_met)
    page = browse(tasks)
    look(page, "home-empty")
    page.get_by_role("link", name="Start a task in repo").click()
    page.wait_for_url("**/new")
    page.get_by_label("Task", exact=True).fill("Fix add in calc.py")
    page.reload()
    expect(page.get_by_label("Task", exact=True)).to_have_value("Fix add in calc.py")
    page.get_by_label("Show me the plan").check()
    page.get_by_text("Agents, caps and tests").click()
    page.get_by_label("Cap on cost").fill("lots")
    press(page, "Start the task")
    expect(page.get_by_role("alert")).to_contain_text("The cap on cost: give a number")
    look(page, "new-task")
    page.get_by_label("Cap on cost").fill("")
    page.get_by_role("button", name="Start the task").dblclick()
    has_status(page, "waiting")
    assert len(tasks.query("SELECT id FROM runs")) == 1

    page.goto("/")
    page.locator("#needs-you").get_by_role("link", name="Fix add in calc.py").click()
    page.wait_for_url("**/plan")
    look(page, "plan")
    model.script("reviser", plan("Use the operator module."))
    page.get_by_label("Or ask for changes").fill("No arithmetic, please")
    send(page, "Send the comment")
    follow(page, "Review the plan")
    expect(page.locator("#plan")).to_contain_text("Use the operator module.")
    assert "No arithmetic, please" in model.prompts("reviser")[0]
    older = page.context.new_page()
    older.goto(page.url)
    page.get_by_role("link", name="Edit").click()
    page.wait_for_url("**/edit")
    editor = page.get_by_label("The plan, in Markdown")
    editor.fill(editor.input_value() + "9. Keep the name <b>add</b>\n")
    look(page, "edit-plan")
    send(page, "Save the plan")
    expect(page.locator("#plan")).to_contain_text("Keep the name <b>add</b>")
    press(older, "Approve and build")
    expect(older.get_by_role("alert").first).to_contain_text("its plan was edited")
    older.close()

    send(page, "Approve and build")
    has_status(page, "succeeded")
    assert "Keep the name" in next(each for each in model.requests if each.role == "engineer").prompt
    follow(page, "Merge")
    look(page, "merge")
    send(page, "Merge into main")
    expect(page.locator("#toasts")).to_contain_text("into main")
    assert (tasks.repo / "calc.py").read_text() == FIXED
    page.goto(f"{page.url}/review?commit=beef")
    expect(page.locator("#error")).to_have_text("this change has no commit beef")
    look(page, "error")


def test_say_cancel_resume_and_answer_by_keyboard_alone(tasks, model, browse, look):
    question = {"summary": "Should add take floats too?", "files": []}
    model.script("engineer", held := model.hold(), question, writes(**{"calc.py": FIXED}))
    model.script("validator", {"checks": [{"requirement": n, "met": True, "evidence": "ok"} for n in (1, 2)]})
    running = tasks.begin("--quick")
    page = browse(tasks)
    keys = page.keyboard
    expect(page.locator("#running")).to_contain_text("Fix add in calc.py")
    held.wait()
    keys.press("j")
    keys.press("Enter")

    def open_form(key, path):
        page.wait_for_url(lambda url: "/runs/" in url and url.count("/") == 5)
        expect(page.locator(f"#do-{path}")).to_be_visible()
        keys.press(key)
        page.wait_for_url(f"**/{path}")

    def type_in(label, text):
        expect(page.get_by_label(label)).to_be_focused()
        keys.type(text)
        keys.press("Control+Enter")

    open_form("s", "say")
    look(page, "say")
    type_in("Message", "Mind the sign")
    open_form("x", "cancel")
    look(page, "cancel")
    page.get_by_role("button", name="Cancel the run").press("Enter")
    has_status(page, "cancelled")
    running.finish()

    open_form("c", "continue")
    look(page, "resume")
    type_in("Anything to add", "")
    expect(page.locator("#do-continue")).to_have_text("Answer")
    has_status(page, "question")
    expect(page.locator("#verdict.warn")).to_contain_text("Needs your answer.")
    assert "Mind the sign" in model.requests[-1].prompt
    open_form("c", "continue")
    expect(page.locator("blockquote")).to_contain_text("Should add take floats too?")
    look(page, "answer")
    type_in("Your answer", "Yes, floats too")
    has_status(page, "succeeded")
    assert "Yes, floats too" in [each for each in model.requests if each.role == "engineer"][-1].prompt


def test_a_team_from_a_cloned_configuration_and_a_roll_back(team, browse, look):
    team.plan(task("one", "file:one.txt"))
    team.config["sandbox"] = {"kind": "host"}
    team.save()
    team.commit({})
    page = browse(team)
    page.goto("/new/team")
    page.get_by_label("Goal").fill("Finish the project")
    look(page, "new-team")
    press(page, "Start the team")
    expect(page.get_by_role("dialog")).to_contain_text("test_command")
    look(page, "trust")
    press(page, "Cancel")
    assert not team.database.exists()
    press(page, "Start the team")
    send(page, "Trust it")
    has_status(page, "succeeded")

    follow(page, "Roll back")
    look(page, "roll-back")
    press(page, "Roll back one")
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(page.locator("#toasts")).to_contain_text("Rolled back: one")
    assert team.query("SELECT status FROM transactions") == [("rolled_back",)]


def test_a_debate_and_approvals_under_start(table, browse, look):
    table.serve()
    page = browse(table)
    page.goto("/new/debate")
    page.get_by_label("Question").fill("Tabs or spaces?")
    look(page, "new-debate")
    send(page, "Start the debate")
    has_status(page, "succeeded")
    follow(page, "Continue")
    page.get_by_label("What they are to debate next").fill("And how wide?")
    look(page, "extend-debate")
    send(page, "Continue")
    expect(page.locator("#toasts")).to_contain_text("The debate goes on.")
    until(lambda: any("And how wide?" in each.prompt for each in table.model.requests))

    page.goto("/")
    for subject, button in (("Drop the old table", "Deny"), ("Add a dependency", "Approve")):
        table.call("human.request_approval", subject=subject, reason_md="It is **risky**.")
        expect(page).to_have_title("(1) Runs · Roundtable")
        page.get_by_role("link", name=subject).click()
        page.wait_for_url("**/approvals/**")
        page.get_by_label("A reason").fill(f"I {button}")
        page.keyboard.press("Control+Enter")  # which must not choose for the user
        look(page, "approval")
        send(page, button)
        expect(page).to_have_title("Runs · Roundtable")
    assert table.query("SELECT status, note FROM approvals") == [
        ("denied", "I Deny"),
        ("approved", "I Approve"),
    ]


def test_a_review_of_uncommitted_work_and_a_comment_on_it(tasks, model, browse, look):
    model.script("reviewer", {"findings": []})
    page = browse(tasks)
    page.goto("/new/review")
    press(page, "Start the review")
    expect(page.get_by_role("alert")).to_contain_text("name an older commit under “Compare with”")
    look(page, "new-review")
    tasks.write({"calc.py": FIXED})
    page.get_by_label("Include uncommitted").check()
    send(page, "Start the review")
    has_status(page, "reviewed")
    assert "a + b" in model.requests[0].prompt

    model.script("engineer", writes(**{"calc.py": f'"""Sums."""\n{FIXED}'}))
    model.script("validator", all_met)
    page.goto(f"{page.url}/review")
    page.locator("td.new").get_by_text("2", exact=True).click()
    page.get_by_label("Comment", exact=True).fill("Say what this file is for.")
    page.get_by_role("button", name="Send comments 1").click()
    send(page, "Send to the agents")
    has_status(page, "succeeded")
    assert page.url.endswith("-fix")
    assert "a + b\n\nSay what this file is for." in model.prompts("engineer")[0]


def test_a_pull_request_that_changes_ci_is_opened_after_a_second_look(tasks, model, github, browse, look):
    pulls = Pulls(tasks, github)
    model.script("engineer", writes(**{"calc.py": FIXED, ".github/workflows/ci.yml": "on: push\n"}))
    pulls.do()
    page = browse(tasks)
    page.goto(page.site.run_path(pulls.run_id))
    follow(page, "Open a pull request")
    look(page, "pull-request")
    press(page, "Push and open it")
    expect(page.get_by_role("dialog")).to_contain_text("on: push")
    assert pulls.branch not in github.branches()
    send(page, "Push it")
    expect(page.locator("#pull-request")).to_contain_text("Pull request 1")
    assert pulls.head == tasks.git("rev-parse", pulls.branch).strip()
