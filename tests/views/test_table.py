"""The views of tasks, claims, events and ids, and what holds for all views."""

import json

import pytest
from pydantic_core import to_jsonable_python

from roundtable.config.policy import Policy
from roundtable.store.project_folder import ProjectFolder
from roundtable.table.resources import Resource
from roundtable.views import claims, events, table, tasks
from roundtable.views.event_search import search_events
from roundtable.views.evidence import task_evidence
from roundtable.views.gates import gate_states
from roundtable.views.ids import IdsOf, ids_starting_with
from roundtable.views.overview import overview
from roundtable.views.proposals import proposal_details
from roundtable.views.steps import run_progress
from roundtable.views.store import Store
from roundtable.views.teams import team_view


def test_unfinished_tasks_come_first_and_know_what_they_wait_for(project, store):
    done, needed = project.task("Done"), project.task("Needed")
    project.set_status(done, "done")
    last = project.task("Last", depends_on=[done, needed])
    listed = [(task.title, task.unmet_needs) for task in tasks.recent_tasks(store)]
    assert listed == [("Needed", 0), ("Last", 1), ("Done", 0)]
    assert [task.id for task in tasks.dependencies(store, last)] == [done, needed]


def test_a_claim_stops_only_other_agents(project, store):
    claim, resource = project.claim("ann", "a.py"), Resource("file", "a.py")
    project.claim("bob", "b.py")
    assert [each.id for each in claims.claims_against_agent(store, resource, "bob")] == [claim]
    assert claims.claims_against_agent(store, resource, "ann") == []
    in_brief = claims.ClaimView.of(claims.named_claim(store, claim))
    assert claims.listed_claims(store, claims.ClaimFilter(agent_id="ann")) == [in_brief]


def test_a_search_matches_every_word_and_then_reads_only_what_is_new(project, store):
    project.claim("ann", "é.py", project.task("Add export"))
    project.claim("bob", "é2.py")
    found = search_events(store, "CLAIM é ann")
    ((actor, details),) = [(event.actor, event.details) for event in found.events]
    assert (actor, details[:3]) == ("ann", ["file:é.py", "write", "Add export"])
    project.task("Another")
    assert [event.type for event in search_events(store, "", found.cursor).events] == ["task.created"]


def test_the_state_names_the_lists_that_it_has_cut(project, store, monkeypatch):
    monkeypatch.setattr(table, "MAX_LISTED", 2)
    for title in "abc":
        project.task(title)
    state = table.table_state(store, ["ann"], None)
    assert ([task["title"] for task in state["tasks"]], state["cut"]) == (["a", "b"], ["tasks"])
    assert state["counts"]["tasks"] == 3


def test_ids_are_offered_newest_first(project, store):
    first, second = project.task("First"), project.task("Second")
    assert [each.id for each in ids_starting_with(store, IdsOf.UNFINISHED_TASKS, "task-")] == [second, first]


@pytest.mark.parametrize("among", IdsOf, ids=lambda among: among.name)
def test_every_set_of_ids_can_be_read(project, store, among):
    project.propose("A change", project.task("Add export", project.open_table_run()))
    assert all(each.description for each in ids_starting_with(store, among, ""))


def test_a_missing_store_reads_as_empty_and_is_not_made(tmp_path):
    store = Store(ProjectFolder(tmp_path / "runs"))
    assert overview(store, {}, is_live=False).runs == events.new_events(store, 0).events == []
    assert not list(tmp_path.iterdir())


def test_views_inside_one_snapshot_see_one_moment(project, store):
    project.task("Before")
    with store.snapshot():
        before = tasks.recent_tasks(store)
        project.task("After")
        assert tasks.recent_tasks(store) == before
    assert len(tasks.recent_tasks(store)) == 2


def test_views_can_be_sent_as_json(project, store):
    task = project.task("Add export", project.open_table_run(team="auto"))
    proposal, claim = project.propose("A change", task), project.claim("dev", "new.py", task)
    project.ask("May it land?", proposal)
    project.begin_step("night", "plan", "chair")
    team = team_view(store, project.run("night"))
    views = {
        "overview": overview(store, {}, is_live=True),
        "team": team,
        "evidence": task_evidence(store, team.result),
        "progress": run_progress(store, project.run("night")),
        "proposal": proposal_details(store, proposal),
        "gates": gate_states(store, proposal, Policy()),
        "claim": claims.named_claim(store, claim),
        "events": search_events(store, ""),
        "state": table.table_state(store, [], None),
    }
    sent = json.loads(json.dumps(to_jsonable_python(views)))
    assert sent["overview"]["seats"][0]["activity"]["kind"] == "calling"
    assert sent["team"]["result"]["not_landed"][0]["title"] == "Add export"
