"""The views of runs, their steps, their spend and their seats."""

import time

import pytest

from roundtable.journal.records import Failure
from roundtable.journal.run_commands import StopRun
from roundtable.views import runs, spend, steps
from roundtable.views.seats import Calling, HoldingTask, RateLimited, seat_views
from roundtable.views.teams import team_view


def test_gauges_measure_a_run_against_each_cap(project, store):
    project.open_run("r", "pipeline", max_calls=4, max_cost_usd=1)
    project.call("r", "plan", "ann", tokens=100, cost_usd=0.5)
    project.call("r", "build", "bob", tokens=300, cost_usd=2)
    gauges = {gauge.measure: gauge for gauge in spend.run_spend(store, project.run("r")).gauges}
    assert (gauges["calls"].used, gauges["calls"].share) == (2, 0.5)
    assert (gauges["cost"].used, gauges["cost"].share) == (2.5, 1)
    assert (gauges["tokens"].used, gauges["tokens"].cap, gauges["tokens"].share) == (400, None, 0)


def test_only_a_running_run_goes_on_using_time(project, store):
    def seconds_added_by_an_hour():
        now = spend.run_spend(store, project.run("night"))
        return now.gauges_at(time.time() + 3600)[-1].used - now.gauges[-1].used

    project.open_table_run()
    assert seconds_added_by_an_hour() == pytest.approx(3600, abs=60)
    project.write(StopRun(run_id="night", status="cancelled", problem="it was cancelled"))
    assert seconds_added_by_an_hour() == 0


def test_spend_is_split_by_seat_in_the_order_of_first_calls(project, store):
    project.open_table_run()
    for name, seat in (("one", "bob"), ("two", "ann"), ("three", "bob")):
        project.call("night", name, seat)
    bob, ann = spend.seat_spends(store, "night")
    assert (bob.seat, bob.total.calls, bob.input_tokens, bob.output_tokens) == ("bob", 2, 180, 20)
    assert (ann.seat, ann.models) == ("ann", [("fake", "small")])


def test_a_run_whose_command_has_died_is_interrupted_but_a_table_run_stays_active(project, store):
    project.open_run("r", "pipeline")
    project.open_table_run()
    assert [(run.id, run.status) for run in runs.recent_runs(store)] == [
        ("night", "running"),
        ("r", "interrupted"),
    ]
    assert runs.run_summary(store, project.run("night")).status == "active"
    assert runs.runs_with_ids(store, ["missing"]) == []


def test_a_teams_step_is_titled_by_its_task(project, store):
    task = project.task("Add export", project.open_table_run())
    project.call("night", f"{task}/review-2", "ann", reply="Fine.")
    project.begin_step("night", f"{task}/implement-1", "bob")
    done, in_flight = steps.run_steps(store, "night")
    assert (done.title, steps.reply_text(store, done)) == ("review (round 2): Add export", "Fine.")
    assert in_flight.title == "implement: Add export"
    assert steps.open_calls(store) == steps.recent_calls(store, "bob", 5) == [in_flight]
    assert steps.open_calls(store, "another") == []


def test_a_team_says_why_each_task_has_not_landed(project, store):
    project.open_table_run(team="auto", branch="work")
    first = project.task("First", "night")
    project.task("Second", "night", depends_on=[first])
    project.set_status(project.task("Third", "night"), "done")
    project.write(StopRun(run_id="night", status="interrupted", problem="it was stopped"))
    result = team_view(store, project.run("night")).result
    assert [(task.title, task.problem) for task in result.tasks] == [
        ("Third", ""),
        ("First", "it has not been begun"),
        ("Second", "it depends on “First”, which has not landed"),
    ]
    summary = runs.run_summary(store, project.run("night")).as_json()
    assert (summary["kind"], summary["branch"]) == ("table", None)
    assert summary["next"] == ["roundtable run --resume --run night"]


def test_each_seat_is_shown_with_what_it_is_doing(project, store):
    project.open_table_run()
    project.begin_step("night", "plan", "chair")
    project.call("night", "read", "ann", failure=Failure(kind="usage_limit", message="no more today"))
    project.set_status(project.task("Add export", "night"), "in_progress", owner="guest")

    def activities(is_live):
        configured = {"idle": "other", "ann": "fake"}
        seats = seat_views(store, [project.run("night")], configured, is_live=is_live)
        return [(seat.name, seat.activity and type(seat.activity)) for seat in seats]

    assert activities(True) == [
        ("ann", RateLimited),
        ("chair", Calling),
        ("guest", HoldingTask),
        ("idle", None),
    ]
    assert activities(False) == [("ann", None), ("chair", None), ("guest", HoldingTask), ("idle", None)]
