"""Debian's Chromium under Playwright."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright


def launch(playwright, home, **options):
    """Start Chromium's headless shell, which takes less than half of the CPU time of the whole browser."""
    program = shutil.which("chromium-headless-shell")
    assert program, "there is no chromium-headless-shell on the PATH; run scripts/install-screens"
    env = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}
    return playwright.chromium.launch(executable_path=program, env=env, **options)


@contextlib.contextmanager
def signed_in_page(site, **options):
    """Yield a page that has signed in to a `Site`, outside pytest. `options` are those of its context."""
    (home := site.project.root / "browser").mkdir(exist_ok=True)
    with sync_playwright() as playwright, launch(playwright, home) as browser:
        page = browser.new_page(base_url=site.origin, **options)
        page.goto(site.new_link())
        yield page
