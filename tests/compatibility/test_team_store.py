"""Today's code reads and resumes a team's run that a release halted, and starts another beside it."""

import pytest

from tests.compatibility.outputs import missing_keys
from tests.compatibility.releases import NEW_SENTENCE, running_code_from
from tests.compatibility.stores import ReleasedStore, new_project, store_is_not_written
from tests.support.team import Team, task, title_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(release, tmp_path_factory):
    """The first task has landed, the second is written and waits for its review, the third is not begun."""
    with new_project(Team, tmp_path_factory) as team:
        team.plan(
            task("one", "file:one.txt"),
            task("two", "file:two.txt", after=[1]),
            task("three", "file:three.txt", after=[2]),
        )
        team.config["budget"] = {"max_calls": 4}
        with running_code_from(release, team):
            halted = team.go("--run", "old", expect=3).json
        assert team.statuses() == {"one": "done", "two": "in_review", "three": "open"}
        team.config["budget"] = {"max_calls": 100}
        commands = ["runs", "report", "audit", "table", "watch --after 0", "claims list", "sessions"]
        yield ReleasedStore(team, release, {"halted": halted}, commands)


@pytest.fixture
def team(store):
    return store.restore()


def assert_the_run_resumes(team):
    result = team.go("--resume")
    calls = [(request.role, title_of(request)) for request in team.model.requests]
    assert calls == [("reviewer", "two"), ("implementer", "three"), ("reviewer", "three")]
    assert team.subjects(result["branch"]) == ["one", "two", "three"]


def test_the_run_is_read_as_before(store, team):
    with store_is_not_written(team):
        store.assert_reads_the_same()
        page = team.cli("report", "--html").stdout
        (author,) = team.cli("stats", "--json").json["authors"]
    assert (author["tried"], author["first_try"], author["unfinished"]) == (2, 1, 1)
    assert "one.txt" in page


def test_the_run_resumes_and_repeats_no_finished_call(team):
    assert_the_run_resumes(team)


def test_reworded_prompts_do_not_stop_a_resume(team, reworded):
    with running_code_from(reworded, team):
        assert_the_run_resumes(team)
    assert all(NEW_SENTENCE in request.prompt for request in team.model.requests)


def test_a_new_run_joins_the_old_one(store, team):
    team.config["budget"] = {"max_calls": 4}
    team.plan(task("four", "file:four.txt"), task("five", "file:five.txt", after=[1]))
    result = team.go("--run", "new", expect=3).json
    assert not missing_keys(store.results["halted"], result)
    assert [team.subjects(f"roundtable/{run}") for run in ("old", "new")] == [["one"], ["four"]]
