"""The fixtures `serve`, which starts `roundtable web`, and `browse`, which opens it in Debian's Chromium."""

import asyncio
import contextlib
import os
from pathlib import Path

import pytest

from tests.support.web import Site

WAIT_MS = 1000 * int(os.environ.get("WAIT_S", 120))
SCREENS = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}


@pytest.fixture
def serve():
    """A function that serves a project's page, and returns the `Site`. Ask for it after the project."""
    with contextlib.ExitStack() as stack:
        yield lambda project, *flags, **options: stack.enter_context(Site(project, *flags, **options))


@pytest.fixture(scope="session")
def _chromium(tmp_path_factory):
    """One browser for each test process, and the event loop through which Playwright drives it."""
    from playwright.sync_api import expect, sync_playwright

    from tests.support.chromium import launch

    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        browser = launch(playwright, tmp_path_factory.mktemp("browser"), timeout=WAIT_MS)
        loop = asyncio.get_running_loop()
        yield browser, loop
        asyncio._set_running_loop(loop)
        browser.close()


@pytest.fixture
def browse(_chromium, serve):
    """A function that serves a project, signs in, and returns Playwright's page. `page.site` is the `Site`.

    The test fails if a script throws, or if the page breaks its own content security policy.
    """
    (browser, loop), faults, contexts = _chromium, [], []
    asyncio._set_running_loop(loop)

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def open_page(project):
        site = serve(project)
        # An animation is drawn without a GPU, for as long as the test waits.
        context = browser.new_context(base_url=site.origin, viewport=SCREENS["wide"], reduced_motion="reduce")
        contexts.append(context)
        context.set_default_timeout(WAIT_MS)
        context.on("weberror", lambda failure: faults.append(str(failure.error)))
        context.on("console", note)
        page = context.new_page()
        page.goto(site.new_link())
        page.site = site
        return page

    try:
        yield open_page
        for context in contexts:
            context.close()
    finally:
        asyncio._set_running_loop(None)  # Playwright leaves it set, and other tests call `asyncio.run`
    assert not faults


@pytest.fixture
def look():
    """A function that checks that a page fits both widths. If $SCREENSHOTS names a folder, it also saves
    NAME-{wide,phone}-{light,dark}.png there."""

    def look_at(page, name):
        page.wait_for_load_state()  # or its scripts might start at the phone's width
        for screen, size in reversed(SCREENS.items()):
            page.set_viewport_size(size)
            for theme in ("dark", "light") if os.environ.get("SCREENSHOTS") else ():
                page.evaluate("scrollTo(0, 0)")
                page.emulate_media(color_scheme=theme)
                file = Path(os.environ["SCREENSHOTS"], f"{name}-{screen}-{theme}.png")
                page.screenshot(path=file, full_page=True, caret="initial")
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], (name, screen)

    return look_at
