"""Reviewing a change in the browser."""

import re

import pytest
from playwright.sync_api import expect

from roundtable.store.project_folder import ProjectFolder
from roundtable_supervisor.locks import is_locked
from tests.reports.pages import HOSTILE, LEAKED_TOKEN
from tests.support.model import FIXED, writes
from tests.support.project import TESTS
from tests.support.team import APPROVE, REVISE, makes, task
from tests.support.waiting import until
from tests.workflows.attempts.helpers import WRONG, by_model, calc, models
from tests.workflows.pipeline.follow_ups import all_met
from tests.workflows.review.helpers import MEAN, OPINION, REAL, found, plant, review

CART = "".join(f'func Item{number}() string {{\n\treturn "item {number}"\n}}\n\n' for number in range(30))
NEW_CART = CART.replace('"item 15"', '"item 15" + suffix')
ODD_NAME = "<img src=x>\u202e\n.txt"


def file_named(page, path):
    return page.locator(".file").filter(has=page.locator(".path", has_text=path))


def number(file, side, line):
    return file.locator(f"td.{side}").get_by_text(str(line), exact=True)


def follow(page, link, address):
    """Click a link, and wait until the next page's scripts have run."""
    page.get_by_role("link", name=re.compile(rf"^\s*{link}")).click()
    page.wait_for_url(address)


def write_comment(page, text):
    expect(page.get_by_label("Comment", exact=True).locator("visible=true")).to_be_focused()
    page.keyboard.insert_text(text)
    page.keyboard.press("Control+Enter")


@pytest.mark.slow
def test_comments_survive_a_reload_and_a_moved_branch_and_are_sent_as_one(tasks, model, browse, look):
    tasks.commit({"shop/cart.go": CART})
    model.script("engineer", writes(**{"calc.py": FIXED, "shop/cart.go": NEW_CART}))
    model.script("validator", all_met)
    run = tasks.do("--quick")
    page = browse(tasks)
    page.goto(page.site.run_path(run["run_id"]))
    follow(page, "Changes", "**/review")
    cart, sums = file_named(page, "cart.go"), file_named(page, "calc.py")
    expect(cart.locator("mark")).to_have_text(" + suffix")

    cart.get_by_label("Show the previous 20 lines").click()
    number(cart, "new", 41).click()
    number(cart, "new", 43).click(modifiers=["Shift"])
    write_comment(page, "Drop <b>this</b> one.")
    for key in ("j", "ArrowDown", "ArrowDown", "c"):  # the next file, and its removed line
        page.keyboard.press(key)
    page.keyboard.insert_text("Half a thought")
    look(page, "review")

    page.get_by_role("link", name="Side by side").click()
    expect(sums.locator(".split .comment")).to_contain_text("Half a thought")
    expect(cart.locator(".comment .text")).to_have_text("Drop <b>this</b> one.")  # on lines that were folded
    look(page, "review-split")

    model.script("engineer", calc(note="meanwhile"))
    tasks.go_on("Add a note.")
    expect(page.locator("#moved")).to_be_visible()
    page.get_by_role("button", name="Send comments").click()
    page.get_by_role("button", name="Send to the agents").click()
    expect(page.locator("#send .problem")).to_contain_text(f"{run['branch']} has moved")

    page.reload()
    page.locator(".menu summary").click()
    page.get_by_role("navigation", name="Commits").get_by_role("link").last.click()
    expect(page.locator("td.source.added")).to_have_text(["# meanwhile"])
    page.go_back()
    page.get_by_role("button", name="Send comments 2").click()
    look(page, "review-send")
    for _ in range(2):
        page.get_by_role("button", name="It still applies").first.click()
    model.script("engineer", calc(note="answered"))
    page.get_by_role("button", name="Send to the agents").dblclick()
    page.wait_for_url(f"**/{run['run_id']}")
    until(lambda: tasks.query("SELECT status FROM runs") == [("succeeded",)], "the follow-up to end")
    assert tasks.query("SELECT count(*) FROM follow_ups") == [(2,)]
    prompt = [each for each in model.requests if each.role == "engineer"][-1].prompt
    assert re.search(
        r"cart.go, lines 41 to 43.*Item10.*Drop <b>this.*removed line 2.*Half a", prompt, re.DOTALL
    )
    page.get_by_role("link", name="Changes", exact=True).click()
    expect(page.locator("#files")).to_contain_text("# answered")
    expect(page.locator(".comment")).to_have_count(0)


@pytest.mark.slow
def test_a_large_change_with_odd_files_and_findings(tasks, model, browse, look):
    tasks.commit({"old.md": CART, "dos.bat": "echo a\r\n", "run.sh": "true\n", "gone.txt": "bye\n"})
    plant(tasks)
    tasks.git("mv", "old.md", "new.md")
    tasks.git("rm", "-q", "gone.txt")
    (tasks.repo / "run.sh").chmod(0o755)
    tasks.commit(
        {f"z/{at:02}.rs": f"const AT: u8 = {at};\n" for at in range(30)}
        | {f"a/{ODD_NAME}": f"{HOSTILE}\n", "a/latin.c": b"// caf\xe9\n", "a/logo.png": b"\0\1"}
        | {"a/min.js": "x" * 2500 + "END\n", "dos.bat": "echo b\r\n", "stats.py": MEAN}
    )
    model.script("reviewer", found(REAL, OPINION | {"text": HOSTILE}))
    run_id = review(tasks, "--agents", "ann", expect=1)["run_id"]
    page = browse(tasks)
    page.goto(f"{page.site.run_path(run_id)}/review")
    lost = file_named(page, "latin.c").get_attribute("data-url")
    page.route(lambda url: url.endswith(lost), lambda route: route.abort())
    page.reload()
    expect(file_named(page, "latin.c")).to_contain_text("the server cannot be reached")
    look(page, "review-lost")
    page.unroute_all(behavior="wait")
    file_named(page, "latin.c").get_by_role("button", name="Try again").click()
    expect(page.locator(".path").first).to_have_text("a/<img src=x>\\u202e\\n.txt")
    expect(file_named(page, "latin.c")).to_contain_text("caf\\xe9")
    expect(file_named(page, "logo.png")).to_contain_text("This is a binary file")
    expect(page.locator("#tree a")).to_have_count(39)
    expect(file_named(page, "stats.py").locator(".loading")).to_be_attached()  # it is far from the screen
    file_named(page, "min.js").get_by_role("button", name="Show in full").click()
    expect(file_named(page, "min.js")).to_contain_text("xEND")
    look(page, "review-odd")

    page.locator("#to-look-at").get_by_role("link", name="stats.py").first.click()
    finding = page.locator("tr:has-text('sum(xs)') + .notes .finding")
    expect(finding).to_contain_text("mean rounds down")
    expect(finding).to_be_in_viewport()
    page.reload()
    expect(finding).to_be_in_viewport()
    expect(page.locator("main img, main script")).to_have_count(0)

    page.get_by_label("Filter files").fill("DOS")
    expect(page.locator(".file:visible .path")).to_have_text(["dos.bat"])
    file_named(page, "dos.bat").get_by_label("Viewed").check()
    page.reload()
    expect(page.locator("#progress")).to_have_text("1 of 39 viewed")


@pytest.mark.slow
def test_attempts_are_compared(tasks, model, browse, look):
    tasks.defaults["agents"]["engineer"] |= {"attempts": models("wrong", "right")}
    model.script("engineer", by_model(wrong=calc(WRONG), right=calc()))
    run_id = tasks.do("--quick")["run_id"]
    page = browse(tasks)
    page.goto(page.site.run_path(run_id))
    page.get_by_role("link", name="Attempts").click()
    expect(page.locator("#attempts > [aria-current]")).to_contain_text("chosen")
    page.get_by_role("link", name="Compare with attempt 2").click()
    expect(page.locator("#compared")).to_have_text("From attempt 1 to attempt 2")
    expect(page.locator("mark")).to_have_text(["*", "+"])
    look(page, "attempts")


@pytest.mark.slow
def test_a_patch_is_sent_back_from_its_diff_and_then_approved(team, model, browse, look):
    team.policy("high_risk_paths: [one.txt]")
    team.implement(one=[makes(**{"one.txt": f"keep\n{word}\n"}) for word in ("bad", "vague", "clear")])
    objection = {"findings": [{"path": "one.txt", "line": 1, "text": "Why keep it?"}]}
    model.script("reviewer", REVISE | objection, APPROVE)
    run_id = team.go(expect=1)["run_id"]
    page = browse(team)
    page.goto(f"{page.site.run_path(run_id)}/review")
    look(page, "review-empty")
    follow(page, "Waits for your approval", "**/proposals/*/*")
    expect(page.locator(".finding")).to_contain_text("since revised")
    asked = "SELECT 1 FROM approvals WHERE status = 'requested' AND revision = 3"
    number(page, "new", 2).click()
    write_comment(page, "Be clear.")
    look(page, "proposal")
    page.get_by_role("button", name="Request changes").click()
    page.get_by_role("button", name="Deny, and send these").click()
    expect(page.locator("#toasts")).to_contain_text("Denied. The run goes on.")
    until(lambda: team.query(f"{asked} AND (SELECT status FROM runs) = 'failed'"), "the team to ask again")
    until(lambda: not is_locked(ProjectFolder(team.folder, team.database).run_lock(run_id)), "it to stop")
    assert "+ vague\n\nBe clear." in team.asked("implementer")[-1].prompt
    ((approval,),) = team.query("SELECT id FROM approvals WHERE status = 'requested'")
    late = {"approval": approval, "version": 2, "comments": [], "summary": "Too vague."}
    assert "at revision 3 now" in page.site.act("request_changes", run=run_id, **late, expect=409)["error"]
    page.reload()
    follow(page, "Waits for your approval", "**/proposals/*/*")
    expect(page.locator(".added .source")).to_have_text(["keep", "clear"])
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#run-status")).to_have_text("succeeded")

    team.plan(task("two", "file:one.txt"))
    follow(page, "Changes", "**/review")
    number(page, "new", 1).click()
    write_comment(page, "Drop this.")
    page.get_by_role("button", name="Send comments").click()
    page.get_by_role("button", name="Send to the agents").click()
    page.wait_for_url(f"**/{run_id}")
    until(lambda: team.query("SELECT status FROM runs") == [("succeeded",)], "the follow-up to end")
    assert "+ keep\n\nDrop this." in team.asked("chair")[-1].prompt


def test_a_changed_test_is_marked_and_what_names_nothing_is_explained(project, model, serve):
    project.set(test_command=None, allow_test_changes=["*"])
    one_test_less = TESTS.partition("\n\n\ndef test_zero")[0] + "\n"
    model.script("engineer", writes(**{"calc.py": FIXED, "test_calc.py": one_test_less}))
    run_id = project.run()["run_id"]
    site = serve(project)
    path = site.run_path(run_id)
    plain, marked = re.findall(
        r'<span class="title">.*?</summary>', site.get(f"{path}/review").text, re.DOTALL
    )
    assert ("Changed test" in plain, "Changed test" in marked) == (False, True)
    for address, status, why in [
        ("review?commit=beef", 404, "this change has no commit beef"),
        ("review?part=beef", 404, "this change has no such file"),
        ("review?pin=HEAD..--all", 400, "is not a pair of commits"),
        ("review?show=all", 400, "such as new10-30"),
        ("attempts?attempt=1.1", 404, "no change from an attempt 1.1"),
        ("attempts", 200, "No attempts to compare"),
    ]:
        assert why in site.get(f"{path}/{address}", status).text
    assert "there is no proposal P-9" in site.get(f"/proposals/{path.split('/')[2]}/P-9", 404).text
    refusal = site.act("send_comments", run=run_id, version="x", comments="[{", expect=400)
    assert refusal["error"].startswith("comments: Invalid JSON")


def test_a_change_that_was_kept_off_the_branch_can_be_read(tasks, model, serve):
    model.script("engineer", writes(**{"calc.py": f"{FIXED}TOKEN = '{LEAKED_TOKEN}'\n"}))
    run = tasks.do("--quick", expect=1)
    site = serve(tasks)
    text = site.get(f"{site.run_path(run['run_id'])}/review").text
    assert "on no branch" in text
    assert "Send comments" not in text
