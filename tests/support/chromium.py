"""Debian's Chromium under Playwright, for scripts that run outside pytest."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def signed_in_page(site, **options):
    """Yield a page that has signed in to a `Site`. `options` are those of its browser context."""
    program = shutil.which("chromium")
    assert program, "there is no chromium on the PATH; run scripts/install-screens"
    (home := site.project.root / "browser").mkdir(exist_ok=True)
    env = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, env=env) as browser,
    ):
        page = browser.new_page(base_url=site.origin, **options)
        page.goto(site.new_link())
        yield page
