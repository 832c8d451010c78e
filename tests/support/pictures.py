"""The README's pictures: one team run on the scripted model, seen in the UI, its report and the web page."""

import base64
import contextlib
import re
import sys
import tempfile
from pathlib import Path

from tests.support.browser import Browser
from tests.support.chromium import signed_in_page
from tests.support.model import FakeModel
from tests.support.pilot import with_the_ui
from tests.support.scene import GOAL, set_the_scene, wait_for_the_middle
from tests.support.team import Team
from tests.support.web import Site

THINK_S = 5
SMALL = {"format": "webp", "quality": 92}
TERMINAL, WIDTH, SCALE = (120, 22), 1100, 1.5


def the_ui_in_mid_run(team, holds):
    """Return the UI's screen as an HTML page, and then give the approval that waits in it."""
    screens = []

    async def act(user):
        await user.sees("approve?", "implement: Test the export", "landed", "Approve")
        assert str(team.root) not in user.screen
        screens.append(user.app.export_screenshot(title="roundtable ui"))
        await user.press("a", "enter")
        await user.sees("It is approved.")

    wait_for_the_middle(team, holds)
    with_the_ui(team, act, size=TERMINAL)
    offline = re.sub(r"@font-face \{.*?\}", "", screens[0], flags=re.DOTALL)
    style = "body { margin: 0 } svg { display: block } text { font-family: DejaVu Sans Mono !important }"
    return f'<!doctype html><meta charset="utf-8"><style>{style}</style>{offline}'


def the_review(team, run_id, pictures):
    """Take pictures of the run's change on the web page, with the draft of a comment."""
    screen = {"width": WIDTH, "height": 760}
    with Site(team) as site, signed_in_page(site, viewport=screen) as page:
        page.goto(f"{site.run_path(run_id)}/review")
        page.get_by_label("Filter files").fill(".py")
        page.locator(".file", has_text="auth.py").first.get_by_label("Viewed").check()
        page.locator("tr", has_text="rows.writerows").locator("td.new").click()
        page.keyboard.insert_text("Good catch. Put an apostrophe before such a payee, and test it.")
        page.keyboard.press("Control+Enter")
        page.mouse.move(0, 0)
        page.evaluate("document.activeElement.blur()")
        top = page.evaluate("scrollTo(0, document.querySelector('.tabs').offsetTop - 48), scrollY")
        clip = {"x": 0, "y": top, "scale": SCALE, **screen}
        devtools = page.context.new_cdp_session(page)  # Playwright's own screenshots cannot be WebP
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            shot = devtools.send("Page.captureScreenshot", SMALL | {"clip": clip})
            (pictures / f"review-{scheme}.webp").write_bytes(base64.b64decode(shot["data"]))


def make(pictures, scratch):
    pictures.mkdir(parents=True, exist_ok=True)
    ui, report = scratch / "ui.html", scratch / "report.html"
    with contextlib.closing(FakeModel()) as model, contextlib.closing(Team(scratch / "team", model)) as team:
        holds = set_the_scene(team, THINK_S)
        run = team.begin(goal=GOAL)
        ui.write_text(the_ui_in_mid_run(team, holds))
        for hold in holds:
            hold.released.set()
        run_id = run.finish(0)["run_id"]
        team.cli("report", "--html", "--output", report)
        the_review(team, run_id, pictures)

    with contextlib.closing(Browser(scratch)) as browser:
        browser.open(ui, size=(WIDTH, 900), scale=SCALE)
        (pictures / "ui.webp").write_bytes(browser.picture(**SMALL))
        for scheme in ("light", "dark"):
            browser.open(report, scheme, size=(WIDTH, 900), scale=SCALE)
            (pictures / f"report-{scheme}.webp").write_bytes(browser.picture("#spend", margin=16, **SMALL))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]), Path(scratch))
