"""The page in a real browser."""

import contextlib

import pytest

from tests.reports.pages import SHOWN, multiply_calls, page_of
from tests.support.browser import Browser
from tests.support.waiting import until

pytestmark = pytest.mark.slow
LIGHT, DARK = "rgb(246, 247, 249)", "rgb(15, 18, 23)"
BACKGROUND = "getComputedStyle(document.body).backgroundColor"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("browser"))) as browser:
        yield browser


def saved(project, folder):
    (folder / "report.html").write_text(page_of(project).source)
    return folder / "report.html"


def is_in_sight_after_a_click_on(browser, bar):
    browser.click(f"{bar} rect")
    return until(
        lambda: browser.evaluate("""{
            const target = document.querySelector(":target"), top = target?.getBoundingClientRect().top;
            Boolean(target?.checkVisibility()) && 0 < top && top < innerHeight
        }""")
    )


@pytest.mark.parametrize("kind", ["pipeline", "debate", "team"])
def test_a_page_is_drawn_in_both_themes_and_obeys_no_agent(kind, request, browser, tmp_path):
    page = saved(request.getfixturevalue(kind), tmp_path)
    for scheme, background, width in (("light", LIGHT, 1200), ("dark", DARK, 400)):
        browser.open(page, scheme, size=(width, 900))
        browser.evaluate(OPEN_ALL)
        assert browser.evaluate(BACKGROUND) == background
        assert browser.evaluate(FITS)
        assert SHOWN in browser.evaluate("document.body.innerText")
        assert browser.evaluate("document.title").endswith("Roundtable")
        for drawn in (".bar rect", ".plot rect"):
            assert browser.evaluate(f"document.querySelector('{drawn}').getBoundingClientRect().width") > 0
        assert [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")] == [
            page.as_uri()
        ]
        assert not browser.heard("Log.entryAdded")


def test_the_theme_can_be_chosen_and_a_bar_opens_its_call(team, browser, tmp_path):
    browser.open(saved(team, tmp_path), "light")
    browser.click("label:has(#dark)")
    assert browser.evaluate(BACKGROUND) == DARK
    assert is_in_sight_after_a_click_on(browser, "[href='#call-2']")


def test_the_policy_would_stop_what_got_past_the_escaping(pipeline, browser, tmp_path):
    page = saved(pipeline, tmp_path)
    slipped = "<script>document.title = 'obeyed'</script><style>body { display: none }</style>"
    page.write_text(page.read_text().replace("<main>", f"<main>{slipped}"))
    browser.open(page)
    assert browser.evaluate("document.title !== 'obeyed' && document.body.checkVisibility()")


@pytest.mark.long
def test_thousands_of_calls_can_be_reached_from_the_timeline(project, browser, tmp_path):
    project.run()
    multiply_calls(project, 1000)
    browser.open(saved(project, tmp_path))
    assert browser.evaluate("document.querySelectorAll('#transcript .entry').length") == 5005
    assert browser.evaluate("document.body.scrollHeight") < 5000
    assert is_in_sight_after_a_click_on(browser, "[aria-label=engineer] .bar:last-of-type")
