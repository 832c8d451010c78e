"""Patches that wait together are tested together, and land as one commit each."""

import contextlib
import json

import pytest

from roundtable.landing import lander
from tests.support.disks import SmallDisk, with_own_mounts
from tests.support.landing import (
    SlowTests,
    change,
    configure,
    diff,
    enqueue_together,
    land,
    outcomes,
    propose,
    queue_held,
    vote,
)
from tests.support.table import Refusal
from tests.support.team import task
from tests.support.waiting import until

BRANCH = "roundtable/table"
PAIR = "def one():\n    return 1\ndef two():\n    return 2\n"
SUITE = "test ! -e bad.txt && ! { test -e left.txt && test -e right.txt; }"


def serve(table, policy="", suite=SUITE, **keys):
    """Serve a table whose suite notes the text files of each tree that it runs on."""
    noting = f"echo *.txt | sed 's/[*]*.txt//g' >> {table.root}/runs"
    configure(table, policy, **{"test_command": f"{noting}; {suite}", "land": "branch"} | keys)
    table.serve()


def runs(table):
    return (table.root / "runs").read_text().splitlines()


def adding(table, *names, **more):
    return [propose(table, diff(f"{name}.txt", None, "x\n"), f"file:{name}.txt", **more) for name in names]


def landing_together(table, proposal_ids):
    enqueue_together(table, proposal_ids)
    return outcomes(table, proposal_ids)


def commits(table):
    """Return the files of each commit on the branch, oldest first."""
    return table.git("log", "--reverse", "--format=", "--name-only", f"main..{BRANCH}").split()


def events(table, type):
    return [json.loads(data) for (data,) in table.query(f"SELECT data FROM events WHERE type = '{type}'")]


def test_a_batch_lands_in_order_and_its_record_names_the_tested_tree(table):
    serve(table, "max_batch: 3")
    ids = adding(table, *"dbca")
    assert landing_together(table, ids) == ["landed"] * 4
    assert (runs(table), commits(table)) == (["", "b c d", "a b c d"], ["d.txt", "b.txt", "c.txt", "a.txt"])
    landed = [land(table, each) for each in ids]
    assert [each["commit_id"] for each in landed] == table.git(
        "rev-list", "--reverse", f"main..{BRANCH}"
    ).split()
    tree, tip = table.git("rev-parse", f"{BRANCH}~^{{tree}}", f"{BRANCH}^{{tree}}").split()
    expected = [(tree, ids[:3])] * 3 + [(tip, [])]
    assert [(each["tested_tree"], each["batch"]) for each in landed] == expected
    assert [
        (each["tested_tree"], each.get("batch", [])) for each in events(table, "patch.applied")
    ] == expected
    test_run = table.call("test.get_result", test_run_id=landed[1]["test_run_id"])["test_run"]
    assert (test_run["proposal_id"], test_run["tree"], test_run["batch"]) == (ids[1], tree, ids[:3])
    assert len(table.git("reflog", BRANCH).splitlines()) == 2  # it never pointed into the batch

    table.cli("rollback", landed[1]["id"])
    assert [name for name in table.git("ls-tree", "--name-only", BRANCH).split() if ".txt" in name] == [
        "a.txt",
        "c.txt",
        "d.txt",
    ]


def test_only_the_culprit_goes_back_and_the_later_of_two_that_fail_together(table):
    serve(table)
    ids = adding(table, "left", "a", "bad", "b", "right", "c")
    assert landing_together(table, ids) == [
        "landed",
        "landed",
        "tests_failed",
        "landed",
        "tests_failed",
        "landed",
    ]
    assert commits(table) == ["left.txt", "a.txt", "b.txt", "c.txt"]
    assert [each["suspects"] for each in events(table, "batch.split")] == [[ids[2]], [ids[4]]]
    assert runs(table).count("a left") == 1  # the bisection's run lets them land
    failed = table.query("SELECT proposal_id FROM test_runs WHERE status = 'failed'")
    assert failed == [(ids[2],), (ids[4],)]


def test_a_batch_waits_for_open_proposals_until_it_is_full(table, monkeypatch):
    for name in ("WAIT_SHARE", "MAX_WAIT_S"):
        monkeypatch.setattr(lander, name, 10**6)
    serve(table, "max_batch: 2")
    table.call("test.run")  # from this the queue knows how long the tests take
    first, second, last = adding(table, *"abc")
    land(table, first, wait=False)
    until(lambda: len(events(table, "job.taken")) == 2)
    assert land(table, second)["batch"] == [first, second]
    assert land(table, last)["batch"] == []  # with no other proposal open, it waits for none


@pytest.mark.slow
def test_a_patch_does_not_overtake_its_own_test_run(table):
    serve(table)
    ids = adding(table, *"ab")
    with queue_held(table):
        land(table, ids[0], wait=False)
        asked = table.call("test.run", proposal_id=ids[1], wait=False)["test_run"]["id"]
        land(table, ids[1], wait=False)
    assert outcomes(table, ids) == ["landed"] * 2
    assert table.call("test.get_result", test_run_id=asked)["test_run"]["status"] == "passed"


@pytest.mark.slow
def test_with_max_batch_1_each_patch_is_tested_alone(table):
    serve(table, "max_batch: 1")
    assert landing_together(table, adding(table, *"ab")) == ["landed"] * 2
    assert (runs(table), events(table, "batch.began")) == (["a", "a b"], [])


def test_a_suite_that_fails_once_sends_nothing_back(table):
    serve(table, suite=f"test ! -e b.txt || ! mkdir {table.root}/once")
    ids = adding(table, *"ab")
    assert landing_together(table, ids) == ["landed"] * 2
    assert [item["code"] for item in land(table, ids[1])["attention"]] == ["flaky"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pytest.ini", "[pytest]\n"),
        pytest.param("requirements.in", "x\n", marks=pytest.mark.slow),
        pytest.param(".gitattributes", "*.md text\n", marks=pytest.mark.long),
    ],
)
def test_a_patch_to_settings_or_dependencies_is_tested_alone_and_in_its_turn(table, path, text):
    serve(table, setup_command="true")
    ids = [
        *adding(table, *"ab"),
        propose(table, diff(path, None, text), f"file:{path}"),
        *adding(table, *"cd"),
    ]
    assert landing_together(table, ids) == ["landed"] * 5
    assert [each["proposal_ids"] for each in events(table, "batch.began")] == [ids[:2], ids[3:]]
    assert commits(table) == ["a.txt", "b.txt", path, "c.txt", "d.txt"]


@pytest.mark.parametrize("where", ["checkout", pytest.param("branch", marks=pytest.mark.slow)])
def test_patches_to_one_file_are_merged_in_turn(table, where):
    table.commit({"pair.py": PAIR})
    serve(table, land=where)
    ids = [
        propose(table, change(table, "pair.py", old, new), f"symbol:pair.py#{name}", agent=name)
        for name, old, new in [("one", "1", "10"), ("two", "2", "20"), ("one", "1", "11")]
    ]
    assert landing_together(table, ids) == ["landed", "landed", "merge_conflict"]

    def text():
        return (
            table.git("show", f"{BRANCH}:pair.py")
            if where == "branch"
            else (table.repo / "pair.py").read_text()
        )

    assert (text(), land(table, ids[0])["batch"]) == (PAIR.replace("1", "10").replace("2", "20"), ids[:2])
    table.cli("rollback", land(table, ids[0])["id"])
    assert text() == PAIR.replace("2", "20")


@pytest.mark.slow
def test_no_patch_is_written_through_a_neighbours_symlink(table):
    table.commit({"real/file": "x\n"})
    serve(table, land="checkout")
    link = "diff --git a/link b/link\nnew file mode 120000\n" + diff("link", None, "real\n")
    patches = [link + "\\ No newline at end of file\n", diff("link/new", None, "x\n")]
    ids = [propose(table, patch, "directory:.", agent="ann") for patch in patches]
    assert landing_together(table, ids) == ["landed", "forbidden_path"]
    assert not (table.repo / "real/new").exists()


@pytest.mark.parametrize(
    ("what", "expected", "last_run"),
    [
        ("withdraw", ["landed", "proposal_closed", "landed"], "a c"),
        pytest.param("veto", ["vetoed", "landed", "landed"], "b c", marks=pytest.mark.slow),
        pytest.param("revoke", ["landed", "unclaimed_change", "landed"], "a c", marks=pytest.mark.slow),
        pytest.param("commit", ["landed"] * 3, "a b c mine", marks=pytest.mark.slow),
    ],
)
def test_a_batch_is_tested_again_if_it_changes_during_its_tests(table, what, expected, last_run):
    slow = SlowTests(table)
    serve(table, suite=f"test ! -e c.txt || {{ {slow.command}; }}")
    enqueue_together(table, ids := adding(table, *"abc"))
    until(slow.have_begun)
    if what == "withdraw":
        table.call("patch.reject", proposal_id=ids[1], reason_md="No.")
    elif what == "veto":
        vote(table, ids[0], "cat", "veto")
    elif what == "revoke":
        claim = table.call("resource.get", resource_id="file:b.txt")["claims"][0]
        table.cli("claims", "revoke", "--claim", claim["id"])
    else:
        table.commit({"mine.txt": "x\n"})
    slow.let_go()
    assert (outcomes(table, ids), runs(table)[-1]) == (expected, last_run)
    assert land(table, ids[2])["tested_tree"] == table.git("rev-parse", f"{BRANCH}^{{tree}}").strip()


@pytest.mark.slow
def test_each_target_has_its_own_batches(table):
    serve(table)
    on_branch = adding(table, *"ab")
    table.config["land"] = "checkout"
    table.save()
    in_checkout = adding(table, *"cd")
    assert landing_together(table, [on_branch[0], *in_checkout, on_branch[1]]) == ["landed"] * 4
    assert [each["proposal_ids"] for each in events(table, "batch.began")] == [on_branch, in_checkout]
    assert commits(table) == ["a.txt", "b.txt"]


@pytest.mark.slow
def test_an_outage_holds_a_batch_and_splits_nothing(table):
    slow = SlowTests(table)
    table.git("branch", BRANCH)
    serve(table, suite=f"test ! -e b.txt || {{ {slow.command}; }}")
    enqueue_together(table, ids := adding(table, *"ab"))
    until(slow.have_begun)
    (lock := table.repo / f".git/refs/heads/{BRANCH}.lock").touch()
    slow.let_go()
    until(lambda: events(table, "landing.postponed"))
    assert commits(table) == []
    lock.unlink()
    assert outcomes(table, ids) == ["landed"] * 2
    assert (commits(table), events(table, "batch.split")) == (["a.txt", "b.txt"], [])


@pytest.mark.long
@pytest.mark.real_processes
@with_own_mounts
def test_a_batch_that_fails_for_a_full_disk_is_not_bisected(table):
    disk, slow = SmallDisk(table.root / "small"), SlowTests(table)
    table.env["TMPDIR"] = str(disk.folder)
    serve(table, suite=f"test ! -e b.txt || {{ {slow.command}; echo x > {disk.folder}/written; }}")
    enqueue_together(table, ids := adding(table, *"ab"))
    until(slow.have_begun)
    disk.fill()
    slow.let_go()
    with pytest.raises(Refusal, match="is full"):
        land(table, ids[1])
    disk.mend()
    assert outcomes(table, ids) == ["landed"] * 2
    assert (runs(table), events(table, "batch.split")) == (["", "a b", "a b"], [])


@pytest.mark.slow
def test_under_pytest_each_patch_has_its_own_evidence_and_changed_tests(table):
    configure(table, "protect_tests: true", test_command="python -m pytest -q")
    table.serve()
    new_test = "def test_new():\n    import new\n"
    patches = [
        diff("notes.md", None, "x\n"),
        change(table, "calc.py", "a - b", "a + b"),
        diff("new.py", None, "x = 1\n") + diff("test_new.py", None, new_test),
        change(table, "test_calc.py", "def test_zero", "@__import__('pytest').mark.skip\ndef test_zero"),
    ]
    ids = [propose(table, patch, "directory:.", agent="ann") for patch in patches]
    assert landing_together(table, ids) == ["landed"] * 3 + ["tests_changed"]
    landed = [land(table, each) for each in ids[:3]]
    assert [each["evidence"] for each in landed] == ["no_regressions", "fail_to_pass", "fail_to_pass"]
    assert [each["batch"] for each in landed] == [ids[:3]] * 3


def test_a_team_reports_the_batch_of_each_task(team):
    team.config["agents"]["implementers"]["count"] = 3
    team.serve()
    with contextlib.ExitStack() as stack:

        def plan(request):  # by now the queue has tested the start
            stack.enter_context(queue_held(team))
            return {"tasks": [task(name, f"file:{name}.txt") for name in "abc"]}

        team.model.script("chair", plan)
        running = team.begin()
        team.wait_for_the_run()
        until(lambda: len(team.events("patch.queued")) == 3, timeout=120)
    summary = running.finish(0).json
    tree, ids = (
        team.git("rev-parse", f"{summary['branch']}^{{tree}}").strip(),
        [t["id"] for t in summary["tasks"]],
    )
    assert [(each["tested_tree"], each["batch"]) for each in summary["tasks"]] == [(tree, ids)] * 3
    report = team.cli("report").stdout
    assert report.count(f"tested in a batch of 3, as tree {tree[:10]}") == 3


def test_max_batch_must_be_a_whole_number_from_1(table):
    serve(table)
    (proposal_id,) = adding(table, "a")
    for value in ("0", "-1", "2.5", "true", "many", "[2]", 2**64):
        table.write({".roundtable/policy.yaml": f"max_batch: {value}"})
        with pytest.raises(Refusal, match=r"policy.yaml:1.*max_batch"):
            land(table, proposal_id)
