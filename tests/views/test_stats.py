"""`roundtable stats`, on the stores that real runs leave."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.model import Error
from tests.support.project import TESTS
from tests.support.team import APPROVE, REVISE, makes, replaces, task
from tests.workflows.acceptance.helpers import CHEAT, RIGHT, UNITTEST, VISIBLE, written
from tests.workflows.attempts.helpers import WRONG, by_model, calc, models, prefers
from tests.workflows.pipeline.follow_ups import all_met
from tests.workflows.review.helpers import (
    FIXED_MEAN,
    IMAGINED,
    MEAN,
    OPINION,
    PYTEST,
    by_reviewer,
    found,
    plant,
    review,
)

WITHOUT_A_TEST = replaces("test_calc.py", "def test_add():\n    assert add(2, 3) == 5\n", "")


def stats(project, *flags):
    return project.cli("stats", "--json", *flags).json


def by_name(rows, *keys):
    """Return some figures of each row, by the name of its model, or of its author and its reviewer."""
    return {
        row.get("model") or (row["author"]["model"], row["reviewer"]["model"]): tuple(
            row[key] for key in keys
        )
        for row in rows
    }


def record(rows):
    return by_name(rows, "tried", "landed", "first_try")


def change_store(project, script):
    with closing(sqlite3.connect(project.database)) as db:
        db.executescript(script)


def test_a_repository_without_runs_is_left_as_it_is(tasks):
    assert stats(tasks) == {"runs": 0, "authors": [], "reviewers": [], "pairs": []}
    assert "No tasks or reviews yet" in tasks.cli("stats").stderr
    assert not tasks.own.exists()


@pytest.mark.parametrize("since", ["30", "a week", "0", "-1d", "99999d"])
def test_a_bad_duration_is_named(tasks, since):
    assert "--since" in tasks.cli("stats", f"--since={since}", expect=2).stderr


def test_an_escalation_and_a_follow_up_are_credited_to_those_who_wrote_them(tasks, model):
    tasks.defaults["agents"]["engineer"] = tasks.agent("cheap", escalate=models("strong"))
    strong = [calc(), calc(WRONG, "more"), calc(note="more")]
    model.script("engineer", by_model(cheap=[calc(WRONG), calc(WRONG, "again")], strong=strong))
    model.script("validator", all_met)
    tasks.do("--quick")
    tasks.go_on("Say more")
    result = stats(tasks)
    assert record(result["authors"]) == {"cheap": (1, 0, 0), "strong": (2, 2, 1)}
    assert record(result["pairs"]) == {("strong", "checker"): (2, 2, 1)}
    assert by_name(result["authors"], "cost_per_landed_usd", "unpriced_calls")["strong"] == (None, 3)
    text = tasks.cli("stats").stdout
    assert "1/2  50%" in text
    assert "unknown" in text
    assert "$" not in text

    change_store(tasks, "UPDATE steps SET cost_usd = 0.5, ended_at = began_at + 10 WHERE seat IS NOT NULL")
    result, keys = stats(tasks), ("cost_per_landed_usd", "seconds_per_landed")
    assert by_name(result["authors"], *keys) == {"cheap": (None, None), "strong": pytest.approx((0.75, 15))}
    assert by_name(result["pairs"], *keys) == {("strong", "checker"): pytest.approx((1.25, 25))}

    change_store(
        tasks,
        f"""UPDATE steps SET began_at = began_at - 40 * 86400 WHERE name NOT GLOB '*+*';
            UPDATE steps SET cost_usd = NULL WHERE name GLOB 'fix-1+*';
            UPDATE steps SET provider = '{"long " * 30}' || char(27) || '[2J' WHERE seat = 'validator'""",
    )
    assert record(stats(tasks, "--since", "30d")["authors"]) == {"strong": (1, 1, 0)}
    text = tasks.cli("stats").stdout
    assert ">$0.50" in text
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80

    elsewhere = "--root", str(tasks.home)
    assert (stats(tasks, *elsewhere)["runs"], stats(tasks, *elsewhere, "--all")["runs"]) == (0, 1)


def test_attempts_and_a_fallback_are_credited_to_those_who_wrote_them(tasks, model):
    tasks.defaults["agents"]["engineer"] = tasks.agent("plain", attempts=models("wrong", "plain", "fancy"))
    replies = {"wrong": calc(WRONG), "plain": calc(), "fancy": calc(note="shiny"), "down": Error(503)}
    model.script("engineer", by_model(**replies))
    model.script("judge", prefers("shiny"))
    tasks.do("--quick")
    tasks.defaults["providers"]["spare"] = tasks.provider()
    tasks.defaults["agents"]["engineer"] = tasks.agent(
        "down", retries=0, fallback="spare", fallback_model="plain"
    )
    tasks.do("--quick")
    rows = stats(tasks)["authors"]
    assert {(each["provider"], each["model"]): (each["first_try"], each["passed_over"]) for each in rows} == {
        ("fake", "wrong"): (0, 0),
        ("fake", "plain"): (0, 1),
        ("fake", "fancy"): (1, 0),
        ("spare", "plain"): (1, 0),
    }


@pytest.mark.slow
def test_a_pipeline_s_refused_tests_count_though_the_next_change_mends_them(tasks, model):
    tasks.defaults["test_command"] = PYTEST
    model.script("engineer", WITHOUT_A_TEST, calc(**{"test_calc.py": TESTS}))
    tasks.do("--quick")
    assert by_name(stats(tasks)["authors"], "landed", "first_try", "changed_tests_refused") == {
        "writer": (1, 0, 1)
    }


@pytest.mark.long
def test_a_test_writer_is_no_author_and_its_failing_test_costs_the_first_try(tasks, model):
    tasks.commit(VISIBLE)
    tasks.defaults["test_command"] = UNITTEST
    tasks.defaults["agents"]["test_writer"] = tasks.agent("tester")
    model.script("test writer", written())
    model.script("engineer", CHEAT, RIGHT)
    model.script("validator", all_met)
    tasks.do()
    found = stats(tasks)
    assert record(found["authors"]) == {"writer": (1, 1, 0)}
    assert by_name(found["reviewers"], "reviewed") == {"checker": (1,)}


def test_a_halted_task_is_unfinished(tasks):
    tasks.do("--quick", "--max-calls", "1", expect=3)
    assert by_name(stats(tasks)["authors"], "tried", "landed", "unfinished") == {"writer": (1, 0, 1)}


def test_a_review_counts_for_its_reviewers(tasks, model):
    plant(tasks)
    model.script("reviewer", by_reviewer(ann=found(IMAGINED, OPINION), bob=found()))
    review(tasks, "--agents", "ann,bob")
    result = stats(tasks)
    assert (result["authors"], result["pairs"]) == ([], [])
    assert by_name(result["reviewers"], "reviewed", "findings") == {
        "ann": (1, {"confirmed": 0, "unverified": 1, "refuted": 1}),
        "bob": (1, {"confirmed": 0, "unverified": 0, "refuted": 0}),
    }


def test_a_team_s_tasks_count_one_by_one(team, model):
    team.config["test_command"] = PYTEST
    team.config["budget"] |= {"max_fix_rounds": 0}
    team.seat("reviewers", model="judge")
    team.plan(task("one", "file:stats.py"), task("two", "file:two.txt", after=[1]), task("three", after=[2]))
    team.implement(
        one=[makes(**{"stats.py": MEAN}), makes(**{"stats.py": FIXED_MEAN})], three=[WITHOUT_A_TEST]
    )
    model.script("reviewer", REVISE | found(OPINION), APPROVE)
    team.go(expect=1)
    result = stats(team)
    assert by_name(result["authors"], "tried", "landed", "first_try", "changed_tests_refused") == {
        "m": (3, 2, 1, 1)
    }
    assert record(result["pairs"]) == {("m", "judge"): (2, 2, 1)}
    assert [result[table][0]["findings"]["unverified"] for table in ("authors", "reviewers", "pairs")] == [
        1
    ] * 3
