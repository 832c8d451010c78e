import asyncio

from textual.app import App

from roundtable.tui.content import Span
from roundtable.tui.pager import Pager


def lines(count):
    return [Span(f"line {number}") for number in range(count)]


def test_it_follows_the_end_before_any_redraw_until_it_is_scrolled_away():
    async def session():
        async with App().run_test() as pilot:
            await pilot.app.mount(pager := Pager(follows=True))
            await pilot.pause()
            for count in (100, 200):
                await pager.show(lines(count))
                assert pager.scroll_y == pager.vertical_scrollbar.position == count - pager.size.height
            await pilot.pause()
            pager.focus()
            await pilot.press("g")
            await pilot.wait_for_scheduled_animations()
            await pager.show(lines(300))
            await pilot.pause()
            assert pager.scroll_y == 0

    asyncio.run(session())
