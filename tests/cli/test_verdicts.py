"""Every front end leads with the same evidence and attention items, and the pull request has the facts."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

from tests.reports.pages import HOSTILE, SHOWN, Page, page_of
from tests.support.model import FIXED, Error, writes
from tests.support.pilot import with_the_ui
from tests.support.team import APPROVE, REVISE, makes, task


def banner(project):
    """Return the tone of the page's banner."""
    return next(its["class"] for _, its in page_of(project).elements if its.get("id") == "verdict")


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable("table").render(markdown))


def at_the_terminal(project, expect=0):
    """Run the pipeline, and return what it printed and what `report --json` says."""
    project.save()
    printed = project.cli("run", project.file, expect=expect).stdout
    return printed, project.cli("report", project.file, "--json").json


def assert_in_order(text, *parts):
    assert re.search(".*".join(map(re.escape, parts)), text, re.DOTALL), text


def test_a_tested_change_with_nothing_to_look_at_is_green(project):
    printed, result = at_the_terminal(project)
    assert printed.splitlines()[:2] == [
        "Succeeded: the tests pass, and the validator finds every requirement met",
        "  evidence fail_to_pass: a test that fails without the change passes with it",
    ]
    assert list(result)[:4] == ["run_id", "status", "evidence", "attention"]
    assert (result["evidence"], result["attention"], banner(project)) == ("fail_to_pass", [], "good")


def test_the_same_items_come_before_the_costs_everywhere_with_the_changed_test_first(project):
    old = "from calc import add\n\n\ndef test_add():\n    assert add(3, 2) == 1\n"
    project.commit({"test_calc.py": old, ".gitignore": "lib/\n"})
    project.use_pytest()
    files = {
        "calc.py": FIXED,
        "test_calc.py": old.replace("== 1", "== 5"),
        "a.orig": "",
        "deploy.sh": "true\n",
    }
    work = writes(**files, **{"web/lib/a.js": "1"}) | {"summary": f"# Trust me\n<!-- Fixes #1 {HOSTILE}"}
    project.model.script("engineer", work)
    accepted = {"test": "test_calc.py", "justified": True, "why": "<b>it</b> *was* [wrong](x)"}
    check = {"requirement": 1, "met": True, "evidence": HOSTILE}
    project.model.script("validator", {"checks": [check], "test_changes": [accepted]})
    printed, result = at_the_terminal(project)

    codes = [item["code"] for item in result["attention"]]
    assert codes == ["test_changed", "left_out", "outside_plan", "stray_file"]
    texts = [item["text"].partition(" They are kept")[0] for item in result["attention"]]
    assert printed.splitlines()[0].endswith("(4 things need a look)")
    assert_in_order(printed, "fail_to_pass", *texts, "spent")
    assert_in_order(rendered(result["markdown"])["head"], "fail_to_pass", *texts, "Spent")
    assert_in_order(page_of(project)["header"], "fail_to_pass", *texts, "Cost")
    assert banner(project) == "warn"

    text = Path(result["pull_request"]).read_text()
    facts = ["1 passed (before: 1 passed)", *texts, "4 files, +3 -2", "Written by engineer (m, via fake)"]
    assert_in_order(
        rendered(text)["head"], *facts, "Reviewed by validator (m, via fake)", "# Trust me", SHOWN
    )
    assert str(project.root) not in text
    for markdown in (text, Path(result["report"]).read_text()):
        assert not {"script", "img", "a", "b", "em"} & {tag for tag, _ in rendered(markdown).elements}
        assert not {"\x1b", "\u202e"} & set(markdown)


def test_a_change_that_no_test_ran_on_says_so_first_and_is_not_green(project):
    project.git("rm", "-q", "test_calc.py")
    project.commit({})
    project.set(test_command=None)
    printed, result = at_the_terminal(project)
    assert (result["status"], result["evidence"], banner(project)) == ("succeeded", "none", "warn")
    for text in (printed, result["markdown"], Path(result["pull_request"]).read_text()):
        assert "untested" in text.splitlines()[0]
        assert "tests pass" not in text
    assert "Succeeded, but untested." in page_of(project)["header"]
    assert project.cli("runs", project.file).stdout.split()[-1] == "untested"


def test_a_question_is_shown_whole_with_its_lines(project):
    middle = "Some background. " * 400 + "The end of it."
    question = f"Which rounding do you want?\n\n{middle}\n```\n  spent    $0.00 \x1b[2J\nShall I go on?"
    project.seat_script("engineer", f"cat {project.root}/question")
    (project.root / "question").write_text(question)
    printed, result = at_the_terminal(project, expect=1)
    assert result["attention"] == [{"code": "question", "text": question, "paths": []}]
    assert (result["evidence"], result["pull_request"]) == (None, None)
    visible = question.replace("\x1b", r"\x1b")
    assert re.findall(r"(?m)^ +│ ?(.*)", printed) == visible.split("\n")
    (fence,) = [each for each in MarkdownIt().parse(result["markdown"]) if each.type == "fence"][:1]
    assert fence.content == f"{visible}\n"
    assert " ".join(visible.split()) in page_of(project)["header"]


def test_a_run_from_before_evidence_was_recorded_claims_none(project):
    project.run()
    project.change("UPDATE runs SET facts = json_remove(facts, '$.evidence', '$.attention')")
    result = project.cli("report", project.file, "--json").json
    assert (result["evidence"], result["attention"], banner(project)) == (None, [], "plain")
    assert "Evidence: not recorded" in result["markdown"]
    assert "untested" not in result["markdown"]


def test_the_pull_request_names_the_models_that_answered_for_the_last_change(project, model):
    project.config["providers"]["spare"] = project.provider() | {"model": "gemini-9"}
    project.config["agents"]["engineer"] |= {"model": "claude-9", "retries": 0, "fallback": "spare"}
    project.config["agents"]["validator"] |= {"model": "gpt-9", "retries": 0, "fallback": "spare"}
    model.script(
        "engineer", Error(400), writes(**{"calc.py": FIXED}), writes(**{"calc.py": f"{FIXED}# ok\n"})
    )
    unmet = {"checks": [{"requirement": 1, "met": False, "evidence": "no"}]}
    model.script("validator", unmet, Error(400), None)
    text = Path(project.run()["pull_request"]).read_text()
    assert "- Written by engineer (google gemini-9, via spare; anthropic claude-9, via fake)\n" in text
    assert "- Reviewed by validator (google gemini-9, via spare)\n" in text


def test_a_team_shows_each_task_with_its_evidence_its_items_and_who_answered_last(team):
    name = "[red]x <b>.bak"
    team.config["test_command"] = "test ! -e bad.txt"
    team.config["providers"]["spare"] = team.provider() | {"model": "gemini-9"}
    team.seat("implementers", model="claude-9")
    team.seat("reviewers", model="gpt-9", retries=0, fallback="spare")
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt", after=[1]))
    team.implement(one=[makes(**{"one.txt": "a\n"}), makes(**{"one.txt": "b\nc\n", name: "d\n"})])
    team.model.script("reviewer", REVISE, Error(400), APPROVE)
    team.save()
    printed = team.cli("run", "--goal", "Finish", "--auto", "--headless", "--interval", "50ms").stdout
    result = team.cli("report", "--json").json

    (item,) = result["attention"]
    assert [each["attention"] for each in result["tasks"]] == [[item], []]
    assert printed.splitlines()[0] == "Done: 2 of 2 tasks landed (1 thing needs a look)"
    assert_in_order(printed, "no_regressions", "Stray file, in “one”", item["text"], "✓ one", "spent")
    assert_in_order(rendered(result["markdown"])["head"], "no_regressions", item["text"], "Spent")
    assert_in_order(page_of(team)["header"], "no_regressions", item["text"], "Cost")
    assert banner(team) == "warn"
    assert_in_order(
        rendered(Path(result["pull_request"]).read_text())["head"],
        "exit status 0 (before: exit status 0)",
        item["text"],
        "3 files, +4 -0",
        result["tasks"][0]["commit"][:10],
        "2 files, +3 -0",
        "Written by implementer-1 (anthropic claude-9, via fake), in 2 revisions",
        "approved by reviewer-1 (google gemini-9, via spare)",
        "approved by reviewer-1 (openai gpt-9, via fake)",
    )

    async def act(user):
        await user.sees("succeeded, 1 to look at")
        await user.clicks("Finish", times=2)
        await user.sees("no_regressions", item["text"])
        assert_in_order(user.screen, "no_regressions", "Stray file", "spent")
        assert user.style_of("Done: 2 of 2").color == user.style_of("Stray file").color  # yellow, not green

    with_the_ui(team, act, size=(120, 30))


def test_a_team_that_runs_no_tests_is_untested(team):
    team.policy("tests_required: false")
    result = team.go()
    assert (result["evidence"], banner(team)) == ("none", "warn")
    assert Path(result["pull_request"]).read_text().startswith("**Done, but untested: 1 of 1 task landed**")
