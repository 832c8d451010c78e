"""Tasks whose work overlaps: lines added to one file, and a task that another has already done."""

import pytest

from tests.support.team import APPROVE, REVISE, makes, task, title_of


@pytest.mark.parametrize(
    ("land", "count", "start"),
    [
        pytest.param("branch", 5, "# News\n", marks=pytest.mark.long),
        ("branch", 2, "# News\n"),
        pytest.param("branch", 2, "", marks=pytest.mark.long),
        pytest.param("checkout", 2, "# News\r\n", marks=pytest.mark.slow),
    ],
)
def test_tasks_that_each_add_a_line_to_a_union_file_land_at_the_first_try(team, model, land, count, start):
    team.commit({"docs/.gitattributes": "NEWS merge=union\n"} | ({"docs/NEWS": start} if start else {}))
    team.config["land"] = land
    team.seat("implementers", count=count)
    titles = [f"entry{number}" for number in range(count)]
    team.plan(*map(task, titles))
    holds = {title: model.hold(makes(**{"docs/NEWS": f"{start}{title}\n"})) for title in titles}
    model.script("implementer", lambda request: holds[title_of(request)])
    command = team.begin()
    for hold in holds.values():  # so that all start from the same file
        hold.wait()
    for hold in holds.values():
        hold.released.set()
    branch = command.finish(0)["branch"]

    news = team.git("show", f"{branch}:docs/NEWS") if branch else (team.repo / "docs/NEWS").read_text()
    assert sorted(news.splitlines()) == [*start.splitlines(), *titles]
    assert len(team.asked("implementer")) == count


ALREADY_DONE = {"summary": "Task one has already made two.txt."}


@pytest.fixture
def chain(team):
    """A team with three tasks, each of which needs the one before."""
    team.plan(task("one"), task("two", "file:two.txt", after=[1]), task("three", after=[2]))
    return team


def test_a_task_that_another_has_done_is_confirmed_and_what_needs_it_goes_on(chain):
    chain.implement(one=[makes(**{"one.txt": "1\n", "two.txt": "made early\n"})], two=[ALREADY_DONE])
    result = chain.go()

    assert chain.subjects(result["branch"]) == ["one", "three"]
    (asked,) = chain.asked("reviewer", "two")
    assert all(text in asked.prompt for text in (ALREADY_DONE["summary"], "made early"))
    (two,) = (each for each in result["tasks"] if each["title"] == "two")
    assert (two["status"], two["commit"], two["evidence"]) == ("done", None, None)
    (item,) = two["attention"]
    assert item["code"] == "already_done"
    assert "reviewer-1 confirmed" in item["text"]
    assert item in result["attention"]
    assert "no patch and no evidence of its own" in result.report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ballot", "told"),
    [
        (REVISE, REVISE["reason_md"]),
        pytest.param({"vote": "abstain", "reason_md": ""}, "Too few reviewers", marks=pytest.mark.long),
    ],
)
def test_a_task_that_no_reviewer_finds_done_goes_back_to_its_author(chain, model, ballot, told):
    chain.implement(two=[ALREADY_DONE])
    model.script("reviewer", APPROVE, ballot, APPROVE)
    result = chain.go()
    assert told in chain.asked("implementer", "two")[1].prompt
    assert chain.subjects(result["branch"]) == ["one", "two", "three"]
    assert "already_done" not in [item["code"] for item in result["attention"]]


@pytest.mark.slow
def test_a_task_is_not_taken_for_done_while_nothing_has_landed(team):
    team.implement(one=[ALREADY_DONE] * 2)
    assert team.go(expect=1)["outcome"] == "blocked"
    assert not team.asked("reviewer")
