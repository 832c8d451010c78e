"""From a goal to a branch."""

import re
import shlex
from pathlib import Path

from tests.support.model import Error
from tests.support.team import APPROVE, REVISE, SHAPES, makes, replaces, seat_of, task, title_of

AREA = replaces("shapes.py", "area(w, h):\n    return 0", "area(w, h):\n    return w * h")
PERIMETER = replaces(
    "shapes.py", "perimeter(w, h):\n    return 0", "perimeter(w, h):\n    return 2 * (w + h)"
)


def importing(module, reply):
    return reply | {
        "edits": [
            *reply["edits"],
            {"path": "shapes.py", "old": "def area", "new": f"import {module}\n\n\ndef area"},
        ]
    }


def test_a_goal_ends_in_a_branch_with_one_commit_a_task(team, model):
    team.commit({"shapes.py": SHAPES})
    team.write({"notes.txt": "mine\n"})
    team.git("init", "-q", "--bare", "../origin.git")
    team.git("remote", "add", "origin", "../origin.git")
    team.plan(
        task("docs", "file:docs.txt", after=[2, 3]),
        task("area", "symbol:shapes.py#area"),
        task("perimeter", "symbol:shapes.py#perimeter"),
    )
    holds = model.hold(AREA), model.hold(PERIMETER)
    team.implement(area=[holds[0]], perimeter=[holds[1]])
    head, running = team.git("rev-parse", "HEAD"), team.begin(goal="Mend the shapes")
    for hold in holds:  # side by side in one file, each under its claim
        hold.wait()
    held = team.query("SELECT agent_id, resource_id FROM claims WHERE status = 'active'")
    assert held == [
        ("implementer-1", "symbol:shapes.py#area"),
        ("implementer-2", "symbol:shapes.py#perimeter"),
    ]
    team.git("switch", "-qc", "elsewhere")  # the user goes on working
    team.git("commit", "-q", "--allow-empty", "-m", "unrelated")
    for hold in holds:
        hold.released.set()
    result = running.finish(0)

    branch = f"roundtable/{result['run_id']}"
    assert (result["status"], result["outcome"], result["branch"]) == ("succeeded", "done", branch)
    assert (result["calls"], result["halted_by"]) == (7, None)
    *first, last = team.subjects(branch)
    assert (sorted(first), last) == (["area", "perimeter"], "docs")
    assert team.git("rev-parse", f"{branch}~3") == head
    assert team.git("show", f"{branch}:shapes.py") == SHAPES.replace("0", "w * h", 1).replace(
        "0", "2 * (w + h)"
    )
    assert "2 * (w + h)" in team.asked("implementer", "docs")[0].prompt
    assert (team.repo / "shapes.py").read_text() == SHAPES
    assert "lacks your uncommitted changes to notes.txt" in result.stderr
    assert team.git("ls-remote", "origin") == ""
    push, create = map(shlex.split, result["next"])
    assert push == ["git", "push", "-u", "origin", branch]
    assert create[:9] == [
        "gh",
        "pr",
        "create",
        "--head",
        branch,
        "--base",
        "main",
        "--title",
        "Mend the shapes",
    ]
    assert all(f"**{title}**" in Path(create[-1]).read_text() for title in ("area", "perimeter", "docs"))
    assert "approved by reviewer-1" in result.report
    clock = re.compile(r" · (?:[\d.]+[ms])+$", re.MULTILINE)  # it runs on after the file is written
    assert clock.sub("", team.cli("report").stdout, count=1) == clock.sub("", result.report, count=1)
    assert team.query("SELECT count(*) FROM claims WHERE status = 'active'") == [(0,)]
    assert team.git("for-each-ref", f"refs/{branch}") == ""
    assert len(team.git("worktree", "list").splitlines()) == 1


def test_what_is_sent_back_is_fixed_or_given_up(team, model):
    team.config |= {"test_command": "! grep -rs broken *.txt", "budget": {"max_calls": 100, "max_rounds": 1}}
    team.plan(
        task("mended"),
        task("disliked"),
        task("follower", after=[2]),
        task("broken"),
        task("idle"),
        task("leaky"),
    )
    broken, nothing = makes(**{"broken.txt": "broken\n"}), {"summary": "What is there to do?"}
    team.implement(
        mended=[makes(**{"mended.txt": "broken\n", "kept.txt": "kept\n"})],
        broken=[broken, broken],
        idle=[nothing, nothing],
        leaky=[makes(**{"leaky.txt": "key = 'AKIA" + "Q7ZP3XK2M9WD4TRB'\n"})],
    )
    model.script("reviewer", lambda request: REVISE if title_of(request) == "disliked" else APPROVE)
    result = team.go(expect=1)

    assert (result["status"], result["outcome"]) == ("failed", "blocked")
    assert sorted(team.subjects(result["branch"])) == ["leaky", "mended"]
    assert team.changed_on(result["branch"]) == ["kept.txt", "leaky.txt", "mended.txt"]
    assert "mended.txt:broken" in team.asked("implementer", "mended")[1].prompt
    assert "adds a secret" in team.asked("implementer", "leaky")[1].prompt
    assert len(team.asked("reviewer", "leaky")) == 1
    first, second = team.asked("implementer", "disliked")
    assert seat_of(first) == seat_of(second)
    assert "reviewer-1 votes revise: Name things better." in second.prompt
    why = {each["title"]: each["problem"] for each in result["tasks"]}
    assert why["disliked"].startswith("given up after 2 rounds (budget.max_rounds)")
    assert why["broken"].startswith("given up after 2 rounds (budget.max_fix_rounds)")
    assert "No change" in why["idle"]
    assert why["follower"] == "it depends on “disliked”, which has not landed"
    assert all(problem in result.report for problem in filter(None, why.values()))

    calls = len(model.requests)
    team.config["budget"] |= {"max_rounds": 2, "max_fix_rounds": 2}
    model.script("reviewer", APPROVE)
    assert len(team.subjects(team.go("--resume")["branch"])) == 6
    assert len(model.requests) == calls + 8  # only the rounds that it had not had


def test_two_tasks_that_reach_into_each_others_file_neither_deadlock_nor_lose_work(team, model):
    team.commit({"shapes.py": SHAPES})
    team.plan(task("area", "symbol:shapes.py#area"), task("perimeter", "symbol:shapes.py#perimeter"))
    modules, holds = {"area": "math", "perimeter": "cmath"}, [model.hold(APPROVE), model.hold(APPROVE)]
    work = {"area": AREA, "perimeter": PERIMETER}
    team.implement(**{title: [importing(modules[title], work[title])] * 2 for title in work})
    model.script("reviewer", *holds, APPROVE)
    running = team.begin()
    for hold in holds:
        hold.wait()
    for hold in holds:
        hold.released.set()
    landed = team.git("show", f"{running.finish(0)['branch']}:shapes.py")

    assert all(piece in landed for piece in ("import math", "import cmath", "w * h", "2 * (w + h)"))
    assert "your edits to shapes.py no longer merged" in team.asked("implementer")[2].prompt


def test_every_role_has_its_say_and_a_split_vote_is_debated(team, model):
    team.config["providers"] |= {"other": team.provider()}
    for role in ("architect", "tester", "security", "memory_oracle"):
        team.seat(role, prompt=f"Be a good {role}.")
    team.seat("reviewer-far", provider="other")
    team.save()
    lesson = '{"scope": "project", "kind": "lesson", "title": "Tabs", "body_md": "Never use tabs."}'
    team.write({"lesson.json": lesson}, under=team.root)
    team.cli("mcp", "call", "--tool", "memory.record", "--args-file", "../lesson.json")
    model.script("memory oracle", "Mind the tabs.", "One file a task works.")
    model.script("architect", "Keep files short.")
    model.script("security", APPROVE)
    model.script("tester", {"vote": "revise", "reason_md": "Where is its test?"})
    model.script("chair", {"tasks": [task("one")]}, {"vote": "approve", "reason_md": "A text needs no test."})
    result = team.go()

    assert "Never use tabs." in model.prompts("memory oracle")[0]
    for role in ("chair", "implementer"):
        assert all(note in model.prompts(role)[0] for note in ("Mind the tabs.", "Keep files short."))
    assert "Be a good architect." in model.prompts("architect")[0]
    assert {seat_of(each) for each in team.asked("reviewer")} == {"reviewer-far"}  # not the author's vendor
    vote, answer = model.prompts("reviewer")
    assert "Where is its test?" not in vote
    assert "Where is its test?" in answer
    assert team.query("SELECT decided_by, decision FROM decisions") == [
        ("chair-1", "Approved after a split vote")
    ]
    assert team.query("SELECT agent_id, status FROM security_reviews") == [("security-1", "approved")]
    assert "tester-1 (revise): Where is its test?" in result.report
    assert team.query("SELECT body_md, importance FROM memories ORDER BY number") == [
        ("Never use tabs.", 50),
        ("One file a task works.", 50),
    ]


def test_no_majority_outweighs_a_veto_and_a_silent_reviewer_is_replaced(team, model):
    team.config["providers"] |= {"other": team.provider()}
    team.seat("reviewers", count=3)
    team.seat("reviewer-far", provider="other", retries=0)
    votes = {"reviewer-far": [Error(500)] * 2, "reviewer-1": [{"vote": "veto", "reason_md": "No."}]}
    model.script("reviewer", lambda request: (votes.get(seat_of(request)) or [APPROVE]).pop(0))
    result = team.go()
    assert "reviewer-far gave no vote" in result.stderr
    assert team.query("SELECT revision, agent_id, vote FROM votes") == [
        (1, "reviewer-1", "veto"),
        (2, "reviewer-1", "approve"),
    ]


def test_a_task_that_waits_for_a_human_holds_up_only_what_depends_on_it(team, model):
    team.seat("implementers", count=1)
    team.policy("high_risk_paths: [risky.txt, unwanted.txt]")
    team.plan(
        task("risky", "directory:."),
        task("follower", after=[1]),
        task("free", "file:free.txt"),
        task("unwanted"),
    )
    result = team.go(expect=1)

    assert team.statuses() == {"risky": "blocked", "follower": "open", "free": "done", "unwanted": "blocked"}
    approving, denying, resuming = map(shlex.split, result["next"][2:])
    calls = len(model.requests)
    team.cli(*approving[1:])
    team.cli("deny", denying[2])
    result = team.go(*resuming[2:], expect=1)
    assert team.subjects(result["branch"]) == ["free", "risky", "follower"]
    assert "a human has denied it" in result.report
    assert len(model.requests) == calls + 2


def test_an_interactive_run_does_the_tasks_that_it_is_given_in_the_checkout(team, model):
    del team.config["agents"]["chair"], team.config["budget"]
    hold = model.hold()
    team.implement(dropped=[hold])
    running = team.serve("run", "--run", "now", "--goal", "Tidy up", "--interval", "50ms")
    team.wait_for_the_run()
    dropped = team.call("task.create", title="dropped", body_md="", run_id="now")["task"]
    hold.wait()
    team.call("task.update_status", task_id=dropped["id"], status="cancelled")
    team.call("task.create", title="wanted", body_md="", run_id="now")

    assert "Done: 1 of 2 tasks landed" in running.finish(0).stdout
    assert sorted(path.name for path in team.repo.glob("*.txt")) == ["wanted.txt"]
    assert team.git("branch", "--list", "roundtable/*") == ""


def test_the_users_hooks_see_each_commit_and_cannot_cost_one(team):
    hook = team.repo / ".git/hooks/commit-msg"
    hook.write_text('#!/bin/sh\n! grep -q ^refused "$1" && echo "Hooked: yes" >> "$1"\n')
    hook.chmod(0o755)
    team.config["git"] = {"hooks": True}
    team.plan(task("accepted"), task("refused", after=[1]))
    result = team.go()
    messages = [team.git("log", "-1", "--format=%B", f"{result['branch']}~{back}") for back in (1, 0)]
    assert ["Hooked: yes" in message for message in messages] == [True, False]
    assert "your git hooks or signing failed" in result.report
