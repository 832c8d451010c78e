"""The page follows the stores: in many tabs, under the user's hands, and across restarts."""

import os
import signal

import pytest
from playwright.sync_api import expect

from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory
from roundtable_supervisor.wire import SUPERVISOR
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOSTILE = '<img src="/x" onerror="document.title=1"> **bold** ![a](/y)'


def ask(table, subject):
    table.call("human.request_approval", subject=subject, reason_md=HOSTILE)


def test_eight_tabs_follow_on_one_stream_and_keep_what_the_user_is_doing(table, browse, look):
    table.serve()
    table.cli("debate", "Tabs or spaces?", "--agents", "ann,bob")
    first = browse(table)
    tabs = [first.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto("/")
    first.close()  # it had the stream
    page = tabs[-1]
    page.keyboard.press("j")
    ask(table, HOSTILE)
    for tab in tabs:
        expect(tab.locator("#needs-you")).to_contain_text(HOSTILE)
    expect(page.get_by_role("link", name="Tabs or spaces?")).to_be_focused()
    look(page, "home")

    page.keyboard.press("/")
    page.keyboard.type("nothing")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_role("searchbox").fill("SPACES debate")
    page.locator("#recent").get_by_role("link").click()
    expect(page.locator("#run-status")).to_have_text("succeeded")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("SPACES debate")
    expect(page.locator("[data-row]")).to_have_count(1)

    page.goto("/")
    page.locator("#needs-you").get_by_role("link").click()
    page.wait_for_url("**/approvals/**")
    expect(page.locator("article strong")).to_have_text("bold")
    assert page.locator("img").count() == 0
    page.get_by_label("A reason").fill("Half a thought")
    table.cli("deny", table.query("SELECT id FROM approvals")[0][0])
    expect(page.locator("#approval")).to_contain_text("denied")
    expect(page.get_by_label("A reason")).to_be_focused()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("denied")
    expect(page.get_by_label("A reason")).to_have_value("Half a thought")


@pytest.mark.real_processes
def test_a_run_outlasts_the_server_and_the_page_catches_up(tasks, model, browse, look):
    model.script("engineer", held := model.hold())
    page = browse(tasks)
    page.goto("/new")
    page.get_by_label("Task", exact=True).fill("Fix add in calc.py")
    page.get_by_label("Quick").check()
    page.get_by_role("button", name="Start the task").click()
    expect(page.locator("#run-status")).to_have_text("running")
    page.wait_for_load_state()  # or the server might be killed before it has sent the page's scripts
    held.wait()

    own_folder = tasks.home / ".local/state/roundtable/web"
    with Client(socket_directory("roundtable", own_folder / "roundtable.db")) as client:
        os.kill(client.call(SUPERVISOR, "children")[0]["pid"], signal.SIGKILL)
        until(lambda: [each for each in client.call(SUPERVISOR, "children") if each["restarts"]])
    with page.site.stopped():
        expect(page.locator("#offline")).to_be_visible()
        held.released.set()
        until(lambda: tasks.query("SELECT status FROM runs") == [("succeeded",)])
    expect(page.locator("#run-status")).to_have_text("succeeded")
    expect(page.locator("#offline")).to_be_hidden()
    page.goto("/")
    page.get_by_role("button", name="Sign out").click()  # an action, so the secret has lasted too
    expect(page.get_by_text("Sign in from your terminal")).to_be_visible()
    look(page, "sign-in")
