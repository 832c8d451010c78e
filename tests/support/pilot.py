"""Driving the UI through Textual's pilot, and reading its screen as a user would."""

import asyncio
import time

from textual.events import Key

from roundtable.config.root import Root
from roundtable.tui.opening import app_for


class User:
    """A user of the UI, who presses keys, clicks and waits for text to show."""

    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.replace("\N{NO-BREAK SPACE}", " ") for strip in self.strips]

    @property
    def screen(self):
        return "\n".join(self.lines)

    async def until(self, condition, what):
        give_up_at = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < give_up_at, f"waited for {what}:\n{self.screen}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts), texts)

    async def misses(self, text):
        """Wait until the text is no longer on the screen."""
        await self.until(lambda: text not in self.screen, f"{text} to go")

    async def types(self, text, *keys):
        for character in text:  # with no pause between them, as a quick typist
            self.app.post_message(Key({" ": "space", "/": "slash"}.get(character, character), character))
        await self.press(*keys)

    async def presses_at_once(self, *keys):
        """Send keys all at once, as they arrive over a slow connection."""
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))
        await self.pilot.pause()

    async def clicks(self, text, times=1):
        """Click the last place on the screen that shows the text."""
        await self.sees(text)
        y = max(y for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(self.lines[y].rindex(text) + 1, y), times=times)

    def style_of(self, text):
        return next(each.style for strip in self.strips for each in strip if text in each.text)


def with_the_ui(table, act, size=(80, 24), run=None, root=None):
    """Open the UI with no terminal, as `ui --root ROOT --run RUN` would, and run `await act(user)`."""

    async def session():
        app = app_for(Root.at(root or table.repo, table.env), table.env, run)
        async with app.run_test(size=size, notifications=True) as pilot:
            await act(User(pilot))

    asyncio.run(session())
