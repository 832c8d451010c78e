"""What a run's pages hold, read without a browser."""

import re

from hypothesis import given
from hypothesis import strategies as st

from roundtable.views.paging import Window
from tests.reports.pages import HOSTILE, SHOWN, Page, multiply_calls
from tests.support.acp import acp_provider, reads
from tests.support.pull_requests import Pulls
from tests.support.team import task
from tests.support.waiting import until
from tests.workflows.acceptance.helpers import HIDDEN, RIGHT, UNITTEST, VISIBLE, written
from tests.workflows.review.helpers import OPINION, found, plant, review


def read(site, path):
    return Page(site.get(path).text)


@given(st.integers(0, 40), st.integers(1, 7))
def test_pages_cover_a_list_in_both_directions(count, size):
    pages = [Window.ending_at(0, count, size)]
    while pages[0].start:
        pages.insert(0, Window.ending_at(pages[0].start, count, size))
    assert [item for page in pages for item in range(page.start, page.stop)] == list(range(count))
    assert [Window.ending_at(page.next_stop, count, size) for page in pages[:-1]] == pages[1:]


def test_a_review_shows_its_findings_and_a_long_run_is_paged(tasks, model, serve):
    plant(tasks)
    model.script("reviewer", found(OPINION | {"text": HOSTILE}))
    run_id = review(tasks, "--agents", "ann")["run_id"]
    site = serve(tasks)
    url = site.run_path(run_id)
    overview = read(site, url)
    assert "1 finding: 1 unverified" in overview.source
    assert SHOWN in overview["findings"]
    assert not overview.values("src", "img")

    multiply_calls(tasks, 119)
    numbers, address = [], f"{url}/activity"
    while address:
        page = read(site, address)
        numbers.append([int(it[5:]) for it in page.values("id") if it.startswith("call-")])
        address = next((its["href"] for _, its in page.elements if its.get("rel") == "prev"), None)
    assert numbers == [list(range(120, 70, -1)), list(range(70, 20, -1)), list(range(20, 0, -1))]
    assert "Call 120 of 120" in site.get(f"{url}/activity/120").text

    for path in ("activity/0", "activity/121", "tasks/nothing"):
        site.get(f"{url}/{path}", expect=404)
    for path in (f"{url}/activity/x", f"{url}/activity?to=-1", f"{url}/events?before=x", "/stats?days=2"):
        assert "in the address must be" in site.get(path, expect=400).text
    site.get("/stats/charts?repository=nothing", expect=404)
    assert "This seat has made no call" in site.get(f"{url}/activity?seat=nobody").text
    assert "Nothing is running" in site.get("/processes").text


def test_tool_calls_show_while_the_agent_works_and_their_output_afterwards(table, model, serve):
    table.config["providers"]["acp"] = acp_provider(model)
    table.config["agents"]["ann"] = {"provider": "acp", "mode": "read"}
    model.script(None, reads("calc.py"), held := model.hold("It subtracts."), "So it does.")
    site = serve(table)
    running = table.launch("debate", "Is add right?", "--agents", "ann,bob", "--rounds", "1")
    held.wait()
    url = site.run_path(table.query("SELECT id FROM runs")[0][0])
    until(lambda: re.search(r'class="tool"><b>read</b>.*calc\.py', site.get(f"{url}/now").text))

    held.released.set()
    running.finish(0)
    assert "data-every" not in site.get(f"{url}/now").text
    assert "return a - b" in read(site, f"{url}/activity/1")["tools"]


def test_a_team_shows_each_requirement_with_its_test(team, model, serve):
    team.commit(VISIBLE)
    team.config |= {"test_command": UNITTEST, "allow_broken_baseline": True}
    team.seat("test_writer")
    team.plan(task("add", "file:calc.py"))
    team.implement(add=[RIGHT])
    model.script("test writer", written())
    result = team.go()
    site = serve(team)
    url = site.run_path(result["run_id"])
    overview = read(site, url)
    assert "Shown by a test" in overview["column-done"]
    assert f"passed 1. Finish the project {HIDDEN} failed before" in overview["evidence"]
    assert HIDDEN in read(site, f"{url}/tasks/{result['tasks'][0]['id']}")["evidence"]


def test_a_table_with_no_team_has_a_board_and_pages_its_events(table, serve):
    table.serve()
    table.cli("run", "--run", run_id := "tidy", "--goal", "Tidy up", "--headless")
    site = serve(table)
    url = site.run_path(run_id)
    assert "There are no tasks yet" in read(site, url)["board"]
    assert "Roundtable has called no model" in site.get(f"{url}/activity").text

    for number in range(101):
        table.call("task.create", title=f"job {number}", body_md="Do it.", run_id=run_id)
    board = read(site, url)["column-open"]
    assert (board.count(" job "), "Show all 101" in board) == (8, True)
    assert "Tasks 2 to 101 of 101" in site.get(f"{url}/tasks?status=open").text
    newest = site.get(f"{url}/events?q=task.created").text
    earlier = site.get(re.search(r'id="earlier".*?href="(.*?)"', newest)[1].replace("&amp;", "&")).text
    assert (len(re.findall(r"job \d+", newest)), re.findall(r"job \d+", earlier)) == (100, ["job 0"])


def test_a_pull_request_is_shown_with_its_rounds(tasks, github, serve):
    pulls = Pulls(tasks, github)
    pulls.do("--pr")
    github.comment(pulls.number, "/roundtable Add a note")
    pulls.look()
    site = serve(tasks)
    shown = read(site, site.run_path(pulls.run_id))["pull-request-rounds"]
    assert f"open #{pulls.number} at {pulls.head[:10]}" in shown
    assert "pushed Round 1 answers" in shown
