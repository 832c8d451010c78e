"""Today's code reads, resumes and extends the debates of a release."""

import pytest

from tests.compatibility.outputs import missing_keys
from tests.compatibility.releases import NEW_SENTENCE, running_code_from
from tests.compatibility.stores import ReleasedStore, new_project, store_is_not_written
from tests.support.table import Table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(release, tmp_path_factory):
    with new_project(Table, tmp_path_factory) as table:
        with running_code_from(release, table):
            finished = table.debate("--blind", "--vote", agents="ann,bob,cat").json
            table.config["budget"] = {"max_calls": 3}
            halted = table.debate("--rounds", "2", expect=3).json
        table.reset()
        commands = [
            "debates",
            "runs",
            f"report --run {finished['sessionID']}",
            f"audit --run {halted['sessionID']}",
        ]
        yield ReleasedStore(table, release, {"finished": finished, "halted": halted}, commands)


@pytest.fixture
def table(store):
    return store.restore()


def assert_the_halted_debate_resumes(store, table):
    result = table.cli("debate", "--resume", store.results["halted"]["sessionID"], "--json")
    assert (result["status"], table.speakers) == ("succeeded", ["bob", "observer"])
    (summary_prompt,) = table.prompts("observer")
    assert all(f"{name}-says-{round}" in summary_prompt for name in ("ann", "bob") for round in (1, 2))


def test_the_debates_are_read_as_before(store, table):
    with store_is_not_written(table):
        store.assert_reads_the_same()
        page = table.cli("report", "--html", "--run", store.results["finished"]["sessionID"]).stdout
    assert "cat-says-1" in page


def test_a_halted_debate_resumes_and_repeats_no_finished_turn(store, table):
    assert_the_halted_debate_resumes(store, table)


def test_reworded_prompts_do_not_stop_a_resume(store, table, reworded):
    with running_code_from(reworded, table):
        assert_the_halted_debate_resumes(store, table)
    assert all(NEW_SENTENCE in request.prompt for request in table.model.requests)


def test_a_finished_debate_is_extended_with_its_history(store, table):
    finished = store.results["finished"]
    result = table.cli("debate", "And in YAML?", "--extend", finished["sessionID"], "--vote", "--json").json
    assert (result["sessionID"], result["status"]) == (finished["sessionID"], "succeeded")
    assert not missing_keys(finished, result)
    assert sorted(table.speakers) == ["ann", "ann", "bob", "bob", "cat", "cat", "observer"]  # turn and vote
    assert "cat-says-1" in table.prompts("ann")[0]
