"""Watching runs of each kind, their stats and their processes, in a browser."""

import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from roundtable.journal import pauses
from tests.reports.pages import HOSTILE, SHOWN
from tests.support.model import Error, Reply
from tests.support.team import APPROVE, its_own_file, makes, task
from tests.workflows.acceptance.helpers import HIDDEN, RIGHT, case, with_a_test_writer
from tests.workflows.team.test_outages import Outage

pytestmark = pytest.mark.slow
OPINION = """## Tabs

They let **each reader** choose, as [this page](https://example.invalid/tabs) says.

| Style | Bytes |
|---|--:|
| tab | 1 |

![a picture](https://example.invalid/x.png) <img src=https://example.invalid/y.png>
"""


def open_tab(page, name):
    page.get_by_role("navigation", name="This run").get_by_role("link", name=name).click()


def test_a_team_from_its_first_words_through_an_outage_to_its_verdict(team, model, browse, look, monkeypatch):
    monkeypatch.setattr(pauses, "MIN_BACKOFF_S", 0.05)
    second = task("second", "file:second.txt", after=[1]) | {"body_md": f"Be **brief**. {HOSTILE}"}
    team.plan(task("first", "file:first.txt"), second)
    words = json.dumps(makes(**{"first.txt": "x\n"}) | {"summary": "Early <b>words</b> " + "so on " * 20})
    outage = Outage(Error(503, "<b>down</b> for repairs"), its_own_file)
    model.script("implementer", Reply(words, halfway=(speaking := model.hold())), outage)
    model.script("reviewer", reviewing := model.hold(APPROVE), APPROVE)
    running = team.begin()
    page = browse(team)
    page.get_by_role("link", name="Finish the project").click()

    expect(page.locator("#now")).to_contain_text("Early <b>words</b>")
    expect(page.locator("#column-in_progress")).to_contain_text("#1 first")
    expect(page.locator("#column-open")).to_contain_text(re.compile(r"#2 second\s+Waits for #1"))
    look(page, "team-live")
    speaking.released.set()
    expect(page.locator("#column-in_review")).to_contain_text("first")
    expect(page.locator("#queue")).to_contain_text("first")

    reviewing.released.set()
    expect(page.locator("#overview .callout")).to_contain_text("<b>down</b> for repairs")
    look(page, "team-paused")
    outage.end_after_probes(team, 0)
    running.finish(0)
    expect(page.locator("#verdict")).to_contain_text("2 of 2 tasks landed")
    expect(page.locator("#now article, #queue, #overview .callout")).to_have_count(0)

    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#description strong")).to_have_text("brief")
    expect(page.locator("#description")).to_contain_text(SHOWN)
    expect(page.locator("#history")).to_contain_text("It does its task.")
    page.locator("#needs").get_by_role("link", name="first").click()
    expect(page.locator("#dependents")).to_contain_text("second")

    open_tab(page, "Events")
    page.wait_for_url("**/events")
    page.get_by_label("Search events").fill("run.paused")
    page.wait_for_url("**/events?q=run.paused")
    for _ in range(2):
        expect(page.locator(".event").first).to_contain_text("for repairs")
        expect(page.locator(".event", has_not_text="run.paused")).to_have_count(0)
        page.reload()
    look(page, "events-search")


def test_a_pipeline_with_its_evidence_its_calls_and_the_stats(tasks, model, browse, look):
    with_a_test_writer(tasks)
    stray = {"path": "notes.orig", "content": case("pass")}
    model.script("engineer", RIGHT | {"files": [*RIGHT["files"], stray]})
    page = browse(tasks)
    page.get_by_role("link", name="Stats").click()
    expect(page.locator("#stats")).to_contain_text("No tasks or reviews yet")
    look(page, "stats-empty")
    page.goto(page.site.run_path(tasks.do("--max-calls", "20")["run_id"]))

    expect(page.locator("#verdict")).to_contain_text("a test that fails without the change passes with it")
    expect(page.locator("#attention")).to_contain_text("notes.orig")
    assert page.locator("#attention").bounding_box()["y"] < page.locator("#caps").bounding_box()["y"]
    expect(page.locator("#caps")).to_contain_text(f"{len(model.requests)} of 20")
    expect(page.locator("#caps")).to_contain_text(f"No price is known for {len(model.requests)} calls")
    expect(page.locator("#acceptance li")).to_contain_text([re.compile(f"passed.*Fix add.*{HIDDEN}", re.S)])
    look(page, "pipeline")

    open_tab(page, "Activity")
    page.get_by_role("group", name="engineer").locator("a rect").click()
    expect(page.locator("#calls details[open]")).to_contain_text("return a + b")
    look(page, "activity")
    page.locator("#calls details[open]").get_by_role("link", name="in full").click()
    page.get_by_text("Prompt", exact=True).click()
    expect(page.locator("#prompt")).to_contain_text("You are the engineer")
    look(page, "call")
    page.go_back()
    page.get_by_role("navigation", name="Seats").get_by_role("link", name="validator").click()
    expect(page.locator("#calls summary .seat")).to_have_text(["validator"])

    page.get_by_role("link", name="Stats").click()
    page.get_by_role("link", name="7 days").click()
    page.wait_for_url("**/stats?days=7")
    expect(page.get_by_role("figure").first).to_contain_text("1 of 1")
    row = page.get_by_role("table", name="Authors").get_by_role("row").nth(1)
    expect(row).to_contain_text("writer")
    assert row.get_by_role("cell").all_inner_texts()[:4] == ["1", "1", "1", "unknown"]
    look(page, "stats")


@pytest.mark.real_processes
def test_a_debate_as_it_is_spoken_and_the_processes_behind_it(table, model, browse, look):
    speaking = model.hold()
    table.script(ann=[OPINION], bob=[Reply("Spaces look *the same* " + "everywhere " * 5, halfway=speaking)])
    page = browse(table)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    running = table.launch("debate", "Tabs or spaces?", "--agents", "ann,bob,cat", "--rounds", "1", "--vote")
    page.get_by_role("link", name="Tabs or spaces?").click()
    expect(page.locator("#transcript strong")).to_have_text("each reader")
    expect(page.locator("#transcript")).to_contain_text("<img src=https://example.invalid/y.png>")
    expect(page.locator("#now em")).to_have_text("the same")
    look(page, "debate-live")

    page.get_by_role("link", name="Processes").click()
    actor = page.get_by_role("listitem").filter(has_text="seat:cat")
    expect(actor).to_contain_text(f"pid {(pid := table.pid_of('seat:cat'))}")
    os.kill(pid, signal.SIGKILL)
    expect(actor).to_contain_text(re.compile(r"running\s+1 restart"))
    look(page, "processes")

    page.go_back()
    speaking.released.set()
    running.finish(0)
    expect(page.locator("#summary")).to_contain_text("They agree.")
    expect(page.locator("#evidence")).to_contain_text("It came first.")
    expect(page.locator("#transcript em")).to_have_text("the same")
    expect(page.locator("#now article")).to_have_count(0)
    look(page, "debate")
    assert all(url.startswith(page.site.origin) for url in fetched)
