import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual.events import Paste

from roundtable.tui.content import Span, wrapped
from roundtable.tui.data_source import DataSource
from tests.support.landing import configure, diff, propose
from tests.support.model import Reply
from tests.support.pilot import with_the_ui
from tests.support.project import KEY

HOSTILE = "[red]x[/] [@click=app.quit]y \x1b]0;z\x07 \u202e<b>\u200b\U000e0041"
SHOWN = r"[red]x[/] [@click=app.quit]y \x1b]0;z\x07 \u202e<b>\u200b\U000e0041"


@given(st.text(), st.integers(2, 30), st.sampled_from(["plain", "diff"]))
def test_wrapped_text_fits_and_holds_nothing_that_a_terminal_obeys(text, width, tone):
    for line, _ in wrapped(Span(text, tone), width):
        assert cell_len(line) <= width
        assert not any(ord(each) < 0x20 or 0x7F <= ord(each) < 0xA0 or each == "\u202e" for each in line)


@given(st.text("ab 漢\n"), st.integers(2, 30))
def test_wrapping_loses_nothing_but_white_space(text, width):
    assert "".join("".join(line.split()) for line, _ in wrapped(Span(text), width)) == "".join(text.split())


def test_an_agents_text_stays_text_and_its_keys_stay_hidden(served):
    served.script(
        ann=HOSTILE, bob=Reply(f"the key {KEY} and again {KEY}".ljust(104), halfway=served.model.hold())
    )
    served.call("task.create", title=HOSTILE, body_md=HOSTILE)
    served.call("human.request_approval", subject=HOSTILE, reason_md=HOSTILE)
    debate = served.call("roundtable", prompt="Q", agents=["ann", "bob"], wait=False)["sessionID"]
    key = served.env.pop("FAKE_KEY")  # as in a terminal that does not have it

    async def act(user):
        await user.sees("the key [redacted:FAKE_KEY]")
        assert KEY[:8] not in user.screen
        await user.press("g")
        await user.sees(SHOWN)
        for keys in (["1"], ["a"], ["escape", "2"], ["enter"]):
            await user.press(*keys)
            await user.sees(SHOWN)
            assert "\x1b" not in user.screen
        await user.press("slash")
        user.app.post_message(Paste(HOSTILE))
        await user.sees(f"/{SHOWN}")

    try:
        with_the_ui(served, act, size=(120, 30), run=debate)
    finally:
        served.env["FAKE_KEY"] = key
        served.call("roundtable_cancel", sessionID=debate)


@pytest.mark.slow
def test_a_huge_reply_and_a_long_log_are_read_once_and_a_quiet_table_not_at_all(table, monkeypatch):
    debate = table.debate()["sessionID"]
    table.change(
        """UPDATE texts SET body = replace(hex(zeroblob(500000)), '00', 'five MB ok') || ' THE END'
           WHERE body = 'They agree.';
           WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < 100000)
           INSERT INTO events (at, type, data)
           SELECT 0, 'run.note', json_object('text', 'note ' || n || '.') FROM each;
           INSERT INTO tasks (id, title, body_md, status, priority, risk, created_at, updated_at)
           SELECT id, 'task ' || id, '', 'open', 0, 'low', 0, 0 FROM events WHERE id <= 3000"""
    )
    monkeypatch.setenv("NO_COLOR", "1")
    waits, wait = [], DataSource.next_update
    monkeypatch.setattr(DataSource, "next_update", lambda *given: waits.append(1) or wait(*given))

    async def act(user):
        await user.sees("THE END")
        assert len(user.app.pane.pager.lines) > 5_000_000 // 80
        await user.press("2")
        await user.sees("Tasks (1,000 of 3,000)")
        await user.press("G")
        await user.sees("task 3000")
        await user.press("6")
        await user.sees("Events (5,000)", "note 100000.")
        assert user.style_of("note 100000.").reverse  # the cursor needs no colour
        await user.types("fnote 1234.", "enter")
        await user.sees("Events (10)", "note 1234.")  # from beyond those that were shown
        looks, source, enough = [], user.app.pane.loader, len(waits) + 2
        user.app.pane.loader = lambda *given: looks.append(1) or source(*given)
        await user.until(lambda: len(waits) > enough, "two waits for news")
        assert not looks

    with_the_ui(table, act, run=debate)


@pytest.mark.real_processes
@pytest.mark.slow
def test_it_shows_restarts_and_reconnects(table):
    table.serve()

    async def act(user):
        await user.press("5")
        await user.sees("roundtable start", "└─ gateway")
        os.kill(table.pid_of("claims"), signal.SIGKILL)
        await user.sees("1  was killed")
        table.server.kill()
        table.server.wait()
        await user.sees("○ offline", "No supervisor is running")
        table.serve()
        await user.sees("● live", "└─ gateway")
        await user.press("1")
        table.call("resource.claim", agent_id="late", resource_id="file:late.py")
        await user.sees("late.py")

    with_the_ui(table, act)


def test_with_no_terminal_it_says_what_to_use(served):
    assert "watch --follow" in served.cli("ui", expect=2).stderr


def test_what_cannot_be_read_is_named_for_as_long_as_it_is_so(table):
    table.serve()
    configure(table)
    propose(table, diff("new.py", None, "fresh = 1\n"), "file:new.py", agent="dev")
    table.stop()
    table.write({".roundtable/policy.yaml": "[", ".roundtable/config.yaml": "agents: 3"})
    table.change("INSERT INTO events (at, type, data) VALUES (0, 'run.note', '{')")
    [(version,)] = table.query("PRAGMA user_version")

    async def act(user):
        await user.sees("config.yaml", "A change")
        table.save()
        await user.press("1")
        await user.misses("config.yaml")
        await user.clicks("A change", times=2)
        await user.sees("✗ policy", "+fresh = 1")
        await user.press("6")
        await user.sees("JSONDecodeError")
        await user.press("1")
        table.change("PRAGMA user_version = 999")
        await user.sees("newer Roundtable")
        table.change(f"PRAGMA user_version = {version}")
        await user.misses("newer Roundtable")
        table.database.unlink()
        await user.misses("A change")

    with_the_ui(table, act, size=(160, 30))
