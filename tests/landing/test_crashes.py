"""The integrator is killed at each step of a landing, and of a rollback."""

import itertools

import pytest

from tests.support.landing import configure, diff, files_in, land, outcomes, proposal, propose, queue_held
from tests.support.table import Refusal
from tests.support.waiting import until

pytestmark = pytest.mark.real_processes


# Runs in every actor. The integrator's steps are its writes to the store, its moves of a branch, and its
# changes to the checkout. It dies just before, or just after, the one that the file `fuse` counts down to.
FUSE = """
import os, pathlib, signal, sys

def step():
    fuse = pathlib.Path(os.environ["HOME"], "fuse")
    if fuse.exists():
        fuse.write_text(str(left := int(fuse.read_text()) - 1))
        if left < 0:
            fuse.rename(fuse.with_name("blown"))
            while fuse.with_name("linger").exists():
                pass
            os.kill(os.getpid(), signal.SIGKILL)

def counted(owner, name):
    work = getattr(owner, name)
    def around(*args, **options):
        step()
        result = work(*args, **options)
        step()
        return result
    setattr(owner, name, around)

if any(word.startswith("roundtable_supervisor.") for word in sys.orig_argv):
    from roundtable.landing import integrator, targets
    counted(integrator.Integrator, "_write")
    counted(targets, "_move")
    counted(targets, "publish")
    counted(targets.Branch, "_commit")
"""
PAIR = "def one():\n    return 1\ndef two():\n    return 2\n"


@pytest.fixture
def fused(table):
    table.write({"sitecustomize.py": FUSE}, under=table.root / "fuse")
    table.env["PYTHONPATH"] = str(table.root / "fuse")
    return table


def three_changes(table, name):
    table.commit({f"{name}/changed.py": PAIR, f"{name}/deleted": "old\n"})
    changed = diff(f"{name}/changed.py", PAIR, PAIR.replace("1", "10"))
    return changed + diff(f"{name}/deleted", "old\n", None) + diff(f"{name}/new", None, "new\n")


OLD = {"changed.py": PAIR, "deleted": "old\n"}
NEW = {"changed.py": PAIR.replace("1", "10"), "new": "new\n"}


@pytest.mark.slow
@pytest.mark.parametrize("where", ["checkout", pytest.param("branch", marks=pytest.mark.long)])
def test_killed_at_each_step(fused, where):
    table, fuse = fused, fused.home / "fuse"
    configure(table, land=where)
    patches = [three_changes(table, f"n{n}") for n in range(18)]
    table.serve()

    def tree(name):
        if where == "checkout":
            return {path: data.decode() for path, (data, _) in files_in(table.repo / name).items()}
        paths = table.git("ls-tree", "--name-only", f"roundtable/table:{name}").split()
        return {path: table.git("show", f"roundtable/table:{name}/{path}") for path in paths}

    transactions = []
    for steps in itertools.count():
        proposal_id = propose(table, patches[steps], f"directory:n{steps}")
        fuse.write_text(str(steps))
        transactions.append(transaction := land(table, proposal_id))
        survived = fuse.exists()
        fuse.unlink(missing_ok=True)
        assert (tree(f"n{steps}"), transaction["status"]) == (NEW, "applied")
        assert table.call("task.get", task_id=transaction["task_id"])["task"]["status"] == "done"
        if survived:
            break
    assert steps >= 12
    assert table.query("SELECT count(*) FROM transactions") == [(len(transactions),)]
    assert table.query("SELECT count(*) FROM events WHERE type = 'patch.applied'") == [(len(transactions),)]
    if where == "branch":
        assert table.git("rev-list", "--count", "main..roundtable/table").strip() == str(len(transactions))

    table.stop()  # or it would soon have crashed too often to be restarted
    table.serve()
    for steps, transaction in enumerate(transactions):
        fuse.write_text(str(steps))
        assert table.cli("rollback", transaction["id"], "--json")["status"] == "rolled_back"
        assert tree(f"n{steps}") == OLD
        if fuse.exists():
            break
    assert steps >= 6
    assert table.query("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("where", "fuses"),
    [
        pytest.param("branch", [13, 17], marks=pytest.mark.slow),  # between its commits, and after the move
        pytest.param("branch", range(20), marks=pytest.mark.long),
        pytest.param("checkout", range(18), marks=pytest.mark.long),
    ],
)
def test_a_batch_is_killed_at_each_step(fused, where, fuses):
    table = fused
    configure(table, land=where)
    table.commit({f"n{steps}.py": PAIR for steps in fuses})
    for number, steps in enumerate(fuses):
        if number % 8 == 0:  # or it would have crashed too often to be restarted
            table.stop() if number else None
            table.serve()
        path, new = f"n{steps}.py", f"new{steps}"
        patches = [
            diff(path, PAIR, PAIR.replace("1", "10")),
            diff(path, PAIR, PAIR.replace("2", "20")) + diff(new, None, "new\n"),
        ]
        ids = [propose(table, patch, f"file:{path}", f"file:{new}", agent="ann") for patch in patches]
        with queue_held(table):
            for proposal_id in ids:
                land(table, proposal_id, wait=False)
            table.write({"fuse": str(steps + 2)}, under=table.home)  # the queue first records its test run
        assert outcomes(table, ids) == ["landed"] * 2
        until((table.home / "blown").exists)
        (table.home / "blown").unlink()
        landed, both = [land(table, each) for each in ids], PAIR.replace("1", "10").replace("2", "20")
        if where == "checkout":
            assert [(table.repo / each).read_text() for each in (path, new)] == [both, "new\n"]
            continue
        assert table.git("show", f"roundtable/table:{path}") == both
        commits = table.git("rev-list", "--reverse", "main..roundtable/table").split()
        assert commits[2 * number :] == [each["commit_id"] for each in landed]
        tested = {tree for (tree,) in table.query("SELECT result ->> 'tree' FROM test_runs")}
        assert set(table.git("reflog", "--format=%T", "roundtable/table").split()) <= tested


@pytest.mark.parametrize(
    ("edit", "outcome"),
    [(("2", "'mine'"), "applied"), pytest.param(("new", "mine"), "pending", marks=pytest.mark.slow)],
)
def test_the_user_edits_a_half_landed_tree_while_everything_is_down(fused, edit, outcome):
    table = fused
    configure(table, "tests_required: false")
    patch = three_changes(table, "n")
    table.serve()
    proposal_id = propose(table, patch, "directory:n", agent="ann")
    table.write({"fuse": "7", "linger": ""}, under=table.home)  # once the first file has been replaced
    land(table, proposal_id, wait=False)
    until((table.home / "blown").exists)
    claim = table.call("resource.claim_status", agent_id="ann")["claims"][0]["id"]
    with pytest.raises(Refusal, match="pinned"):
        table.call("resource.release", claim_id=claim, agent_id="ann")
    table.server.kill()
    table.assert_nothing_is_left()
    assert {path: data.decode() for path, (data, _) in files_in(table.repo / "n").items()} == {
        "changed.py": NEW["changed.py"]
    }

    users = {"changed.py": NEW["changed.py"].replace(*edit)} if outcome == "applied" else {"new": "mine\n"}
    table.write(users, under=table.repo / "n")
    table.serve()
    until(lambda: not proposal(table, proposal_id)["queued"])
    now = {path: data.decode() for path, (data, _) in files_in(table.repo / "n").items()}
    assert now == (NEW if outcome == "applied" else OLD) | users
    assert proposal(table, proposal_id)["status"] == outcome
    assert len(table.call("table.watch")["transactions"]) == (outcome == "applied")
