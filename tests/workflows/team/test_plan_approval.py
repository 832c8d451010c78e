"""With `confirm_plan`, a team builds nothing until the user has accepted its tasks."""

import json
import random
import sys

import pytest

from roundtable.core.errors import RoundtableError
from roundtable.workflows.team.plan_text import as_text, from_text
from roundtable.workflows.team.replies import Plan, validate_plan
from tests.support.team import task
from tests.workflows.pipeline.test_plan_approval import Terminal, set_editor


def test_a_plan_is_edited_revised_and_built_and_so_is_an_addition(team, model):
    team.config["confirm_plan"] = True
    team.seat("architect")
    model.script("architect", "Keep it flat.")
    team.plan(task("one"), task("unwanted"), task("three", after=[1]))
    waiting = team.go(expect=4)
    assert (waiting["status"], waiting["tasks"], waiting["problems"]) == ("waiting", [], [])
    assert [each["title"] for each in waiting["plan"]["tasks"]] == ["one", "unwanted", "three"]
    shown = team.cli("run", "--resume", "--headless", expect=4).stdout
    assert shown.startswith("Waiting: the plan has 3 tasks")
    assert "2. unwanted" in shown
    assert "Do unwanted." in waiting.report

    set_editor(team, """sed -i '/unwanted/d; s/After: 1/After: 2/' "$1" """)
    assert "the plan has no task 2" in team.cli("plan", "--edit", expect=2).stderr
    set_editor(team, """sed -i 's/After: 2/After: 1/; s/Do three/Do it my way/' "$1" """)
    team.cli("plan", "--edit")
    model.script("chair", "Which name?")
    asked = team.go_on("Rename the first", expect=4)
    assert "Which name?" in asked["attention"][0]["text"]
    assert [each["title"] for each in asked["plan"]["tasks"]] == ["one", "three"]
    team.plan(task("first"), task("three", after=[1]))
    assert team.go_on("Call it first", expect=4)["attention"] == []
    wanted = ("Do it my way", "Rename the first", "Which name?", "Call it first")
    assert all(text in model.prompts("chair")[2] for text in wanted)
    assert model.roles == ["architect", "chair", "chair", "chair"]

    set_editor(team, """printf '\\n## mine\\n- After: 2\\nBy hand.' >> "$1" """)
    team.cli("plan", "--edit")
    branch = team.go_on()["branch"]
    assert team.subjects(branch) == ["first", "three", "mine"]
    assert all(text in model.prompts("implementer")[2] for text in ("By hand.", "Keep it flat."))

    team.plan(task("more"))
    assert [each["title"] for each in team.go_on("One more", expect=4)["plan"]["tasks"]] == ["more"]
    assert "more" not in team.statuses()
    assert team.go_on()["plan"] is None
    assert team.subjects(branch)[3:] == ["more"]
    assert model.roles.count("chair") == 4


@pytest.mark.slow
def test_no_seat_can_add_a_task_to_an_accepted_plan(team):
    script = """if 1:
        import json, os, urllib.request
        call = {"name": "task.create", "arguments": {"title": "extra", "body_md": "More."}}
        message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        headers["authorization"] = "Bearer " + os.environ["ROUNDTABLE_MCP_TOKEN"]
        request = urllib.request.Request(os.environ["ROUNDTABLE_MCP_URL"], message, headers)
        open("reply.txt", "wb").write(urllib.request.urlopen(request).read())
        print("Tried.")"""
    team.config["confirm_plan"] = True
    team.seat_program("implementers", sys.executable, "-c", script)
    team.go(expect=4)
    assert "only tasks that the user has accepted" in team.git("show", f"{team.go_on()['branch']}:reply.txt")
    assert team.statuses() == {"one": "done"}


@pytest.mark.long
@pytest.mark.real_processes
def test_at_a_terminal_the_user_comments_and_accepts(team, model):
    team.config["confirm_plan"] = True
    model.script("chair", {"tasks": [task("one")]}, {"tasks": [task("two")]})
    team.save()
    terminal = Terminal(team, "run", "--goal", "Count", "--auto", "--json")
    terminal.answer("[a]ccept", "c")
    terminal.answer("What should change", "Start at two")
    terminal.answer("[a]ccept", "a")
    assert team.subjects(terminal.finish(0)["branch"]) == ["two"]
    assert "## Task 1: two" in terminal.screen


def test_any_plan_reads_back_as_it_was_written(tmp_path):
    chance = random.Random(3)
    lines = [
        "",
        "plain",
        "## Task 1: x",
        "##",
        "### deeper",
        "- After: 9",
        "\\- Changes: a",
        "# Plan",
        "```",
        "  é",
    ]
    resources = ["file:a b.py", "glob:src/{a,b}/*.py", "directory:docs", "lock:db"]
    for _ in range(100):
        tasks = [
            {
                "title": chance.choice(["Task 7: odd", "# hash", "Plain"]),
                "body_md": "\n".join(chance.choices(lines, k=chance.randrange(6))).strip(),
                "resources": chance.sample(resources, chance.randrange(3)),
                "depends_on": chance.sample(range(1, number), chance.randrange(number)),
                "test_changes": [{"test": "t.py::a[x: 1]", "why": chance.choice(["", "old: `f`"])}][
                    : number % 2
                ],
            }
            for number in range(1, chance.randint(2, 5))
        ]
        plan = validate_plan(Plan(tasks=tasks), tmp_path)
        as_notepad_saves = "\ufeff" + as_text(plan).replace("\n", "\r\n").rstrip()
        for text in (as_text(plan), as_notepad_saves):
            assert validate_plan(from_text(text), tmp_path) == plan, json.dumps(tasks)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# Plan\n", "the plan has no tasks"),
        ("Be quick.\n## a", "line 1 belongs to no task"),
        ("## a\n## Task 2:", "line 2: the task has no title"),
        ("## Task 1: a\n## Task 1: b", "line 2: there is already a task 1"),
        ("## Task 1: a\n- After: b", "line 2: the plan has no task b"),
        ("## Task 1: a\n- After: 1", "in a cycle"),
        ("## a\n- After: task-1", "task-1, which is unknown"),
        ("## a\n- Changes: calc.py", "`calc.py` is not a resource id"),
        ("## a\n- Changes: file:../out", "unknown resource"),
        ("## a\n- Changes test: test_add", "line 2 names no test"),
        ("- Cancel: task-1\n## a", "task-1 is no unfinished task"),
        ("## a\n- Cancel: task-1", "put it before the first task"),
    ],
)
def test_an_edit_that_cannot_be_used_says_why(tmp_path, text, problem):
    with pytest.raises(RoundtableError, match=problem):
        validate_plan(from_text(text), tmp_path)
