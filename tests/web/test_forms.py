"""What the home page lists, and the actions that must be refused or done only once, over plain HTTP."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from roundtable.views.home import PAGE_SIZE
from tests.support.model import FIXED, writes
from tests.support.table import Table, speaker
from tests.support.waiting import until


def rows(site, query="", section="runs"):
    """Return the id of each run that the home page lists, in all or in one section."""
    text = site.get(f"/{query}").text.partition(f'id="{section}"')[2]
    return re.findall(
        r'id="row/runs/[^/]+/([^"]+)"', text if section == "runs" else text.partition("</section")[0]
    )


def fields_of(site, path):
    """Return the hidden fields of a page's form."""
    return dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', site.get(path).text))


def test_home_lists_every_repository_with_what_waits_first(tasks, model, serve):
    waiting = tasks.do("--confirm-plan", expect=4)["run_id"]
    halted = tasks.do("--max-calls", "1", expect=3)["run_id"]
    model.script("engineer", {"summary": "Floats too?", "files": []}, writes(**{"calc.py": FIXED}))
    asked = tasks.do("--quick", expect=1)["run_id"]
    done = tasks.do("--quick", task="Größe of add")["run_id"]
    tasks.change(f"""
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < {PAGE_SIZE})
        INSERT INTO runs (id, kind, status, sitting, budget, facts, created_at, updated_at)
        SELECT 'copy' || n, kind, status, sitting, budget, facts, created_at + n / 1e3, updated_at
        FROM runs, numbers WHERE id = '{done}' ORDER BY n""")
    with closing(Table(tasks.root / "other", model, in_process=True)) as other:
        other.env["XDG_STATE_HOME"] = str(tasks.home / ".local/state")
        other.cli("debate", "Tabs?", "--agents", "ann,bob")
        ((debate,),) = other.query("SELECT id FROM runs")
    site = serve(tasks)

    assert rows(site, section="needs-you") == [asked, halted, waiting]
    assert rows(site, section="recent")[:2] == [debate, f"copy{PAGE_SIZE}"]
    assert rows(site, "?page=2") == ["copy1", done, asked, halted, waiting]
    assert rows(site, "?q=TABS+debate") == [debate]
    assert rows(site, "?q=GRÖSSE&page=2") == [done]
    assert rows(site, "?q=%25") == []

    tasks.change("UPDATE runs SET updated_at = 0")
    assert rows(site, section="needs-you") == [waiting]
    for file in other.own.glob("*.db*"):
        file.unlink()
    other.database.write_text("not a database" * 100)
    assert "A repository is left out" in site.get("/").text
    assert rows(site, section="needs-you") == [waiting]


def test_an_action_that_is_sent_twice_is_done_once(tasks, model, serve):
    model.script("engineer", held := model.hold())
    running, site = tasks.begin("--quick"), serve(tasks)
    held.wait()
    ((run_id,),) = tasks.query("SELECT id FROM runs")

    def say(_):
        return site.act("say", run=run_id, text="Mind\r\nthe sign", key="the-same-key")

    with ThreadPoolExecutor(3) as pool:
        answers = [*pool.map(say, range(3)), say(None)]
    assert answers == [answers[0]] * 4
    assert tasks.query("SELECT body FROM messages JOIN texts ON texts.id = text") == [("Mind\nthe sign",)]

    cancel = fields_of(site, f"{site.run_path(run_id)}/cancel")
    held.released.set()
    running.finish(0)
    assert "it is now succeeded" in site.act("cancel", **cancel, expect=409)["error"]


def test_a_merge_is_of_the_commit_and_into_the_branch_that_were_shown(tasks, model, serve):
    model.script("engineer", writes(**{"calc.py": FIXED}))
    run, site = tasks.do("--quick"), serve(tasks)
    path = f"{site.run_path(run['run_id'])}/merge"
    shown = fields_of(site, path)
    tasks.git("switch", "-q", run["branch"])
    tasks.commit({"late.txt": "late\n"})
    tasks.git("switch", "-qc", "other", "main")
    assert "other has been checked out" in site.act("merge", **shown, expect=409)["error"]
    tasks.git("switch", "-q", "main")
    assert "has moved" in site.act("merge", **shown, expect=409)["error"]

    tasks.change("UPDATE runs SET status = 'failed'")
    shown = fields_of(site, path)
    question = site.act("merge", **shown, force="yes")["confirm"]
    assert not (tasks.repo / "late.txt").exists()
    assert "into main" in site.act("merge", **shown, **question["fields"])["done"]["message"]
    assert (tasks.repo / "late.txt").exists()


def test_trust_covers_only_the_configuration_that_was_shown(tasks, serve):
    tasks.configure(test_command="true")
    tasks.commit({})
    site, form = serve(tasks), {"repository": ".", "text": "Fix add", "agents": "nobody"}
    consent = site.act("start-task", **form)["confirm"]["fields"]
    tasks.configure(test_command="false")
    question = site.act("start-task", **form, **consent)["confirm"]
    assert "false" in question["details"]
    assert "confirm" in site.act("start-debate", repository=".", prompt="Tabs?")
    assert "no agent is named" in site.act("start-task", **form, **question["fields"], expect=400)["error"]


def test_a_stopped_debate_is_resumed(table, model, serve):
    table.script(bob=[held := model.hold()])
    running, site = table.launch("debate", "Tabs?", "--agents", "ann,bob"), serve(table)
    held.wait()
    ((run_id,),) = table.query("SELECT id FROM runs")
    site.act("cancel", run=run_id)
    running.finish()
    site.act("resume-debate", **fields_of(site, f"{site.run_path(run_id)}/continue"))
    until(lambda: table.query("SELECT status FROM runs") == [("succeeded",)])
    assert list(map(speaker, model.requests)) == ["ann", "bob", "bob", "observer"]


def test_approving_resumes_the_team_that_stopped_for_it(team, serve):
    team.policy("high_risk_paths: [one.txt]")
    run_id = team.go(expect=1)["run_id"]
    ((approval,),) = team.query("SELECT id FROM approvals")
    site = serve(team)
    assert rows(site, section="needs-you") == []  # its approval stands for it
    assert "Waits for your approval" in site.get(site.run_path(run_id)).text
    assert site.act("approve", run=run_id, approval=approval)["done"]["message"].startswith(
        "Approved. The run"
    )
    until(lambda: team.query("SELECT status FROM runs") == [("succeeded",)])
