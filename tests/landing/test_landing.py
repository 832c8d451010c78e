"""The merge queue: what lands, where, in what order, and what is left alone."""

import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bridge import Bridge
from tests.support.landing import SlowTests, change, configure, diff, files_in, land, propose
from tests.support.table import Refusal
from tests.support.waiting import until

PAIR = "class A:\n    def one(self): return 1\n    def two(self): return 2\n"


@pytest.fixture
def path(served, own):
    configure(served)
    served.write({own("pair.py"): PAIR})
    return own("pair.py")


@pytest.mark.parametrize("second_is_sent", ["before the first lands", "after"])
def test_neighbours_on_adjacent_lines_both_land(served, path, second_is_sent):
    patches = [change(served, path, f"return {n}", f"return {n}0") for n in (1, 2)]
    first = propose(served, patches[0], f"symbol:{path}#A.one")
    if second_is_sent == "after":
        land(served, first)
    second = propose(served, patches[1], f"symbol:{path}#A.two")
    with ThreadPoolExecutor() as pool:
        one, _ = pool.map(lambda each: land(served, each), [first, second])
    assert (served.repo / path).read_text() == PAIR.replace("1", "10").replace("2", "20")

    assert served.cli("rollback", one["id"]).stdout == f"{one['id']}\trolled_back\t{first}\n"
    assert (served.repo / path).read_text() == PAIR.replace("2", "20")
    assert served.call("task.get", task_id=one["task_id"])["task"]["status"] == "open"
    assert "already rolled back" in served.cli("rollback", one["id"], expect=1).stderr


def test_two_that_pass_alone_and_fail_together_do_not_both_land(served, path):
    configure(served, test_command=f"! (grep -q 10 {path} && grep -q 20 {path})")
    first, second = (
        propose(served, change(served, path, f"return {n}", f"return {n}0"), f"symbol:{path}#{name}")
        for n, name in ((1, "one"), (2, "two"))
    )
    assert [served.call("test.run", proposal_id=each)["test_run"]["status"] for each in (first, second)] == [
        "passed"
    ] * 2
    land(served, first)
    with pytest.raises(Refusal, match="tests fail"):
        land(served, second)
    assert (served.repo / path).read_text() == PAIR.replace("1", "10")


def test_an_lf_patch_for_a_crlf_file_keeps_its_line_ends_and_mode(served, path):
    patch = change(served, path, "return 1", "\n        return 10")
    served.write({path: PAIR.replace("\n", "\r\n")})
    (served.repo / path).chmod(0o640)
    land(served, propose(served, patch, f"symbol:{path}#one"))
    assert (served.repo / path).read_bytes().decode() == PAIR.replace(
        "return 1", "\n        return 10"
    ).replace("\n", "\r\n")
    assert stat.S_IMODE((served.repo / path).stat().st_mode) == 0o640


def test_the_first_in_the_queue_lands_first_even_if_its_author_has_gone(served, path, own):
    slow = SlowTests(served)
    configure(served, test_command=slow.command)
    seat = Bridge(served)
    first = propose(served, change(served, path, "1", "10"), f"file:{path}", call=seat.call, ttl_seconds=0.1)
    seat.call("patch.apply", proposal_id=first, wait=False)
    seat.end()
    until(slow.have_begun)
    with pytest.raises(Refusal, match="holds"):  # nor does its short TTL run out in the queue
        served.call("resource.claim", agent_id="bob", path=path, wait_seconds=0.3)
    later = [propose(served, diff(own(n), None, "new\n"), f"file:{own(n)}") for n in "abc"]
    for each in [*later, first]:
        land(served, each, wait=False)
    slow.let_go()
    land(served, later[-1])
    assert [each["proposal_id"] for each in served.call("table.watch", limit=4)["transactions"]] == [
        first,
        *later,
    ]
    assert served.call("resource.claim", agent_id="bob", path=path)


def test_an_edit_while_the_tests_run_is_kept_and_tested(served, path):
    slow = SlowTests(served)
    configure(served, test_command=f"{slow.command}; cat {path}")
    proposal_id = propose(served, change(served, path, "1", "10"), f"symbol:{path}#one")
    land(served, proposal_id, wait=False)
    until(slow.have_begun)
    served.write({path: PAIR.replace("2", "'mine'")})
    slow.let_go()
    tested = served.call("test.get_result", test_run_id=land(served, proposal_id)["test_run_id"])["test_run"]
    assert (
        tested["output"] == (served.repo / path).read_text() == PAIR.replace("1", "10").replace("2", "'mine'")
    )


def test_a_symlink_can_be_claimed_by_its_name_and_removed(served, path, own):
    (served.repo / (link := own("link"))).symlink_to(path)
    land(served, propose(served, f"diff --git a/{link} b/{link}\ndeleted file mode 120000\n", f"file:{link}"))
    assert (files_in(served.repo).get(link), (served.repo / path).read_text()) == (None, PAIR)


def test_a_rollback_that_would_undo_later_work_is_refused(served, path):
    transaction = land(served, propose(served, change(served, path, "1", "10"), f"file:{path}"))
    served.write({path: PAIR.replace("1", "11")})
    assert (
        f"what it changed in {path} has changed again"
        in served.cli("rollback", transaction["id"], expect=1).stderr
    )
    assert "there is no transaction" in served.cli("rollback", "tx-0", expect=1).stderr


BEFORE = {
    "moved.txt": "".join(f"{n}\n" for n in range(30)),
    "run.sh": "true\n",
    "image.bin": bytes(range(256)) * 8,
    "gone/deep/a.txt": "a\n",
    "was-a-file": "x\n",
    "was-a-folder/a": "y\n",
    "naïve name.txt": "old\n",
}


def a_patch_of_every_kind(table):
    """Made by git in a copy. Returns it, and that copy."""
    table.commit(BEFORE)
    copy = table.root / "copy"
    table.git("clone", "-q", table.repo, copy)
    (copy / "moved.txt").rename(copy / "arrived.txt")
    for name in ("gone", "was-a-folder"):
        shutil.rmtree(copy / name)
    (copy / "was-a-file").unlink()
    changed = {
        "image.bin": BEFORE["image.bin"] + b"\0",
        "new.bin": b"\0\1",
        "empty": "",
        "naïve name.txt": "new",
    }
    table.write(
        changed | {"arrived.txt": BEFORE["moved.txt"] + "30\n", "was-a-file/b": "b\n", "was-a-folder": "c\n"},
        under=copy,
    )
    (copy / "run.sh").chmod(0o755)
    (copy / "link").symlink_to("run.sh")
    table.git("add", "-A", cwd=copy)
    return table.git("diff", "--cached", "--binary", "-M", cwd=copy), copy


def test_every_kind_of_change_lands_in_the_checkout_and_rolls_back(table):
    patch, copy = a_patch_of_every_kind(table)
    users_own = {"calc.py": "# staged\n", "notes.txt": "untracked\n"}
    table.write(users_own)
    table.write(users_own, under=copy)
    table.git("add", "calc.py")
    configure(table, test_command="grep -q staged calc.py && ./run.sh && [ -f notes.txt -a ! -e gone ]")
    before, index, head = (
        files_in(table.repo),
        (table.repo / ".git/index").read_bytes(),
        table.git("rev-parse", "HEAD"),
    )
    table.serve()
    transaction = land(table, propose(table, patch, "directory:."))
    assert files_in(table.repo) == files_in(copy)
    assert not (table.repo / "gone").exists()
    table.stop()
    table.cli("rollback", transaction["id"])
    assert files_in(table.repo) == before
    assert ((table.repo / ".git/index").read_bytes(), table.git("rev-parse", "HEAD")) == (index, head)
    assert "removed" in table.cli("clean", "--all").stdout
    assert table.git("worktree", "list").count("\n") == 1


def test_it_lands_in_a_linked_worktree_that_git_checks_out_with_crlf(table):
    table.git("config", "core.autocrlf", "true")
    table.git("worktree", "add", "-q", "-b", "side", linked := table.root / "linked")
    main, table.repo, table.cwd = table.repo, linked, linked
    configure(table, test_command="grep -q 'a + b' calc.py")
    table.serve()
    land(table, propose(table, change(table, "calc.py", "a - b", "a + b"), "symbol:calc.py#add"))
    assert (linked / "calc.py").read_bytes() == b"def add(a, b):\r\n    return a + b\r\n"
    assert table.git("diff", "--numstat") == "1\t1\tcalc.py\n"
    assert "a - b" in (main / "calc.py").read_text()
    table.stop()


def test_it_lands_on_a_runs_branch_and_leaves_the_checkout(table):
    patch, copy = a_patch_of_every_kind(table)
    configure(table, land="branch", test_command="./run.sh")
    table.write({"calc.py": "# uncommitted\n"})
    table.cli("run", "--run", "r", "--headless")
    before = files_in(table.repo)
    table.serve()
    first = land(table, propose(table, patch, "directory:.", run_id="r"))
    assert table.git("rev-parse", "roundtable/r^{tree}") == table.git("write-tree", cwd=copy)
    assert (first["branch"], first["commit_id"]) == (
        "roundtable/r",
        table.git("rev-parse", "roundtable/r").strip(),
    )
    second = propose(table, diff("empty", "", "full\n"), "file:empty", run_id="r")
    table.git("worktree", "add", "-q", table.root / "look", "roundtable/r")
    with pytest.raises(Refusal, match="is checked out"):
        land(table, second)
    assert table.query("SELECT status FROM jobs ORDER BY number") == [("done",), ("waiting",)]
    assert table.call("test.run", command="true")["test_run"]["status"] == "passed"  # it is not held up
    table.git("worktree", "remove", table.root / "look")
    until(lambda: table.query("SELECT 1 FROM jobs WHERE status = 'waiting'") == [], "it to land by itself")
    table.cli("rollback", land(table, second)["id"])
    assert table.git("log", "--format=%s", "main..roundtable/r").splitlines() == [
        'Revert "A change"',
        "A change",
        "A change",
    ]
    assert table.git("rev-parse", "roundtable/r^{tree}") == table.git("write-tree", cwd=copy)
    assert files_in(table.repo) == before


def test_a_run_with_no_team_gets_its_landings_and_rollbacks_back(table):
    configure(table, land="branch", test_command="true")
    table.cli("run", "--run", "r", "--headless")
    table.serve()
    patches = [propose(table, diff(name, None, "x\n"), f"file:{name}", run_id="r") for name in "ab"]
    undone = land(table, patches[0])
    table.cli("rollback", undone["id"])
    table.git("branch", "-f", "roundtable/r", undone["commit_id"])
    land(table, patches[1])
    table.git("branch", "-D", "roundtable/r")
    table.git("gc", "-q", "--prune=now")
    table.call("task.update_status", task_id=undone["task_id"], status="cancelled")
    until(lambda: table.query("SELECT status FROM runs") == [("succeeded",)])
    assert table.git("diff", "--name-only", "main", "roundtable/r").split() == ["b"]


def test_tests_that_already_fail_block_nothing_and_set_up_runs_only_for_new_lock_files(table):
    failing = "from calc import add\ndef test_a(): assert False\ndef test_b(): assert False\n"
    table.commit({"test_calc.py": f"{failing}def test_zero(): assert add(2, 0) == 2\n", "uv.lock": "1\n"})
    table.config["setup_command"] = f"echo >> {table.root}/set-ups; echo 'MADE = 1' > made.py"
    table.write({"test_made.py": "def test_made(): import made\n"})
    table.serve()
    passing = land(table, propose(table, change(table, "calc.py", "a - b", "a + b"), "file:calc.py"))
    assert (
        table.call("test.get_result", test_run_id=passing["test_run_id"])["test_run"]["counts"]
        == "2 failed, 2 passed"
    )
    breaking = propose(table, change(table, "calc.py", "a + b", "a * b"), "file:calc.py")
    assert table.call("test.suggest", proposal_id=breaking)["test_files"] == ["test_calc.py"]
    with pytest.raises(Refusal, match=r"newly fail: test_calc::test_zero\. "):
        land(table, breaking)
    assert (table.root / "set-ups").read_text() == "\n"
    land(table, propose(table, change(table, "uv.lock", "1", "2"), "file:uv.lock"))
    assert (table.root / "set-ups").read_text() == "\n\n"
    assert not (table.repo / "made.py").exists()


@pytest.mark.parametrize("where", ["no repository", "a subfolder"])
def test_it_lands_with_no_supervisor(table, where):
    if where == "no repository":
        shutil.rmtree(table.repo / ".git")
    else:
        shutil.move(table.repo / ".git", table.root / "top.git")
        (table.root / "top").mkdir()
        table.repo = table.cwd = table.repo.rename(table.root / "top/app")
        shutil.move(table.root / "top.git", table.root / "top/.git")
        table.commit({})
    configure(table, "approvals_required: 0", test_command="grep -q 'a + b' calc.py")
    patch = change(table, "calc.py", "a - b", "a + b")

    def call(tool, **arguments):
        table.write({"arguments.json": json.dumps(arguments)}, under=table.root)
        return table.cli("mcp", "call", "--tool", tool, "--args-file", table.root / "arguments.json").json

    table.call = call
    assert land(table, propose(table, patch, "symbol:calc.py#add", votes=0))["status"] == "applied"
    assert "a + b" in (table.repo / "calc.py").read_text()


def test_the_tests_see_a_patched_file_as_they_would_once_it_has_landed(table):
    table.commit({"run.sh": "cat dos.txt | sed 's/\\r/R/'\n", "dos.txt": "a\r\nb\r\n"})
    table.git("config", "core.fileMode", "false")
    table.git("update-index", "--chmod=+x", "run.sh")
    table.commit({".gitattributes": "* text=auto\n"})
    configure(table, test_command="./run.sh")
    table.serve()
    patch = change(table, "run.sh", "R", "CR") + diff("dos.txt", "a\nb\n", "a\nB\n")
    run_id = land(table, propose(table, patch, "directory:."))["test_run_id"]
    assert table.call("test.get_result", test_run_id=run_id)["test_run"]["output"] == "aCR\nBCR\n"


def test_a_test_run_that_nobody_waits_for_is_run(served, path):
    for _ in range(2):  # the first may find the queue still moving
        run_id = served.call("test.run", wait=False)["test_run"]["id"]
        until(
            lambda run_id=run_id: (
                served.call("test.get_result", test_run_id=run_id)["test_run"]["status"] == "passed"
            ),
            timeout=15,
        )


def test_proposals_and_landings_outlast_the_first_commit(table):
    shutil.rmtree(table.repo / ".git")
    table.git("init", "-q", "-b", "main")
    table.write({".gitignore": ".roundtable\n"})
    configure(table)
    table.serve()
    first = land(table, propose(table, change(table, "calc.py", "a - b", "a + b"), "file:calc.py"))
    second = propose(table, diff("new", None, "new\n"), "file:new")
    table.commit({})
    assert land(table, second)["status"] == "applied"
    table.cli("rollback", first["id"])
    assert "a - b" in (table.repo / "calc.py").read_text()


def test_the_workspace_follows_requirements_in_a_folder_and_copied_files(table):
    table.commit({".gitignore": "/local\n/made\n", "requirements/dev.txt": "1\n"})
    table.write({"local/deep/settings": "a\n"})
    configure(
        table,
        copy_files=["local"],
        setup_command="cp requirements/dev.txt made",
        test_command="cat made local/deep/settings",
    )
    table.serve()

    def seen(**about):
        return table.call("test.run", **about)["test_run"]["output"].split()

    assert seen() == ["1", "a"]
    table.write({"requirements/dev.txt": "2\n"})
    after_requirements = seen()
    table.write({"local/deep/settings": "b\n"})
    after_the_copy = seen()
    seen(proposal_id=propose(table, diff("local/deep/settings", "b\n", "c\n")))
    assert (after_requirements, after_the_copy, seen()) == (["2", "a"], ["2", "b"], ["2", "b"])
