"""Each kind of run shows the same after a prune, says that it was pruned, and cannot be reopened."""

import json

import pytest

from tests.pruning.helpers import NOTE, assert_prunes, assert_refused, ids, prune
from tests.support.pilot import with_the_ui
from tests.support.pull_requests import Pulls
from tests.support.table import Refusal
from tests.support.team import task
from tests.support.web import Site
from tests.workflows.attempts.helpers import WRONG, by_model, calc, models
from tests.workflows.review.helpers import OPINION, found, plant, review


def test_a_pipeline_of_a_project_file(project):
    result = project.run()
    run_id, report = result["run_id"], result.report
    entry = assert_prunes(project, run_id)

    assert (entry["prompts"], entry["workspaces"][0]) == (result["calls"], result["workspace"])
    assert result.report == report
    assert [path.name for path in (project.folder / run_id).glob("*/")] in ([], ["empty"])
    assert project.cli("runs").stdout.splitlines()[1].endswith("pruned")
    audit = project.cli("audit")
    assert NOTE.search(audit.stderr)
    assert audit.stdout.count("--- prompt (pruned)") == result["calls"]
    assert_refused(project, "continue", "Also subtract")
    assert_refused(project, "continue")
    assert_refused(project, "say", "--run", run_id, "Also subtract")
    assert project.cli("merge", "--root", "repo", "--json")["how"] == "fast_forward"


@pytest.mark.slow
def test_a_failed_task_with_attempts_in_the_terminal_and_the_browser(tasks, model):
    tasks.defaults["agents"]["engineer"] = {"attempts": models("one", "two"), "retries": 0}
    model.script("engineer", by_model(one=calc(WRONG, "one"), two=calc(WRONG, "two")))
    run_id = tasks.do("--quick", expect=1)["run_id"]

    entry = assert_prunes(tasks, run_id)

    assert {ref.split("/")[1] for ref in entry["refs"]} == {"roundtable", "roundtable-attempts"}
    assert_refused(tasks, "continue")
    assert_refused(tasks, "run", "--resume")
    (arguments := tasks.root / "arguments.json").write_text(json.dumps({"run_id": run_id}))
    assert "has been pruned" in tasks.cli("mcp", "call", "--tool", "run.get", "--args-file", arguments).stdout
    tasks.git("gc", "-q", "--prune=now")
    with Site(tasks) as site:
        for tab in ("", "/activity", "/activity/1", "/events", "/review", "/attempts"):
            page = site.get(site.run_path(run_id) + tab).text
            assert NOTE.search(page)
            assert 'id="do-continue"' not in page
        assert "The prompt has been pruned." in site.get(site.run_path(run_id) + "/activity/1").text
    with_the_ui(tasks, lambda user: user.sees("This run was pruned"), size=(120, 50), run=run_id)


def test_a_team_whose_landing_is_rolled_back_afterwards(team):
    team.plan(task("one", "file:one.txt"), task("two", "file:two.txt"))
    result = team.go()
    run_id = result["run_id"]
    assert_prunes(team, run_id)

    assert_refused(team, "continue", "One more")
    assert_refused(team, "run", "--resume", "--run", run_id)
    ((transaction,),) = team.query("SELECT id FROM transactions ORDER BY number LIMIT 1")
    assert team.cli("rollback", transaction, "--json")["status"] == "rolled_back"
    assert len(team.changed_on(result["branch"])) == 1
    assert team.query("SELECT status FROM runs") == [("succeeded",)]


@pytest.mark.slow
def test_a_failed_team_loses_its_seats_workspaces(team, model):
    model.script("reviewer", {"vote": "veto", "reason_md": "Not like this."})
    entry = assert_prunes(team, team.go(expect=1)["run_id"])
    assert entry["workspaces"]
    assert entry["refs"]


def test_a_debate_keeps_its_transcript(table):
    table.debate("--rounds", "2")
    ((run_id,),) = table.query("SELECT id FROM runs")
    assert_prunes(table, run_id)
    assert "bob-says-2" in table.cli("report").stdout
    assert_refused(table, "debate", "And now?", "--extend", run_id)


@pytest.mark.slow
def test_a_review_whose_commits_git_has_collected(tasks, model):
    plant(tasks)
    model.script("reviewer", found(OPINION))
    run_id = review(tasks, "--test-command", "true")["run_id"]
    assert_prunes(tasks, run_id)
    assert_refused(tasks, "continue", "Rename it", "--run", run_id)

    tasks.git("switch", "-q", "main")
    tasks.git("branch", "-qD", "feature")
    tasks.git("reflog", "expire", "--expire=now", "--all")
    tasks.git("gc", "-q", "--prune=now")
    assert OPINION["text"] in tasks.cli("report", "--html").stdout
    with Site(tasks) as site:
        assert "has been pruned" in site.get(site.run_path(run_id) + "/review", expect=404).text


def test_a_table_run_beside_a_running_start(table):
    table.cli("run", "--goal", "Tidy up", "--run", "tidy", "--headless")
    table.serve()
    table.call("task.create", title="Sweep", body_md="All of it", run_id="tidy")
    ((source,),) = table.query("SELECT id FROM events WHERE type = 'task.created'")
    table.call(
        "memory.record", scope="repo", kind="lesson", title="Dust", body_md="x", source_event_id=source
    )
    table.cli("cancel", "--run", "tidy")
    ((cursor,),) = table.query("SELECT max(id) FROM events")

    assert_prunes(table, "tidy")

    new = table.call("table.watch", after_event_id=cursor)["events"]
    assert "run.pruned" in [event["type"] for event in new]
    assert table.query(f"SELECT type FROM events WHERE id = {source}") == [("task.created",)]
    with pytest.raises(Refusal) as refusal:
        table.call("task.create", title="More", body_md="x", run_id="tidy")
    assert refusal.value.code == "run_pruned"
    table.stop()


@pytest.mark.slow
def test_a_pull_request_holds_its_run_while_it_is_open(tasks, github):
    pulls = Pulls(tasks, github)
    pulls.do()
    assert ids(prune(tasks)) == [pulls.run_id]
    assert tasks.cli("pr", "--json")["pr"]["number"]
    assert_refused(tasks, "pr", "--once")

    pulls.model.script("engineer", None)
    pulls.do("--pr")
    (kept,) = prune(tasks)["kept"]
    assert f"pull request {pulls.number} was open" in kept["reason"]
    pulls.hosted.merge(pulls.number)
    pulls.look(expect=None)
    assert ids(prune(tasks)) == [pulls.run_id]
    assert pulls.pr("--run", pulls.run_id, expect=None)["pr"]["number"] == pulls.number
