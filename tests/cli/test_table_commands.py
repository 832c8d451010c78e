"""Each command line of the table, both under `start` and with no supervisor."""

import json
import shlex
import shutil
import signal
import socket

import pytest

from roundtable_supervisor.locks import socket_directory
from tests.support.waiting import until


@pytest.fixture(params=["with start", "alone"])
def rows(request, table):
    """Runs a line from another folder, with --root, and gives the fields of each line that it prints."""
    if request.param == "with start":
        table.serve()
    table.cwd = table.home

    def rows(line, expect=0):
        result = table.cli(*shlex.split(line), "--root", table.repo, expect=expect)
        return result.stderr if expect else [each.split("\t") for each in result.stdout.splitlines()]

    return rows


def test_claims(table, rows):
    assert rows("claims list") == []
    whole = "--run r --id C1 --agent ann --task T --resource-type symbol --path calc.py --symbol add"
    more = "--claim-type exclusive --ttl 3600 --resume-policy release --rationale why"
    first = ["C1", "ann", "exclusive", "active", "symbol:calc.py#add"]
    assert rows(f"claims claim {whole} {more}") == [first]
    rows("claims claim --id C2 --agent bob --resource-id file:test_calc.py --base-hash beef")
    rows("claims claim --id C3 --agent bob --resource-id file:new.py --claim-type read --base-hash beef")
    rows("claims claim --id C4 --agent cat --resource-id lock:db")
    assert table.query("SELECT ttl_seconds, resume_policy FROM claims WHERE id = 'C4'") == [(900, "hold")]
    assert "ann holds symbol:calc.py#add (exclusive) for task T" in rows(
        "claims claim --agent bob --path calc.py", 1
    )
    assert "ann holds" in rows("claims check calc.py --agent bob", 1)
    assert rows("claims check calc.py --agent ann") == []
    assert rows("claims list --agent ann --resource symbol:./calc.py#add --status active") == [first]

    table.write({"calc.py": "# lines move\n" + (table.repo / "calc.py").read_text()})
    assert rows("claims reconcile --run label --actor me") == [["C2", "bob", "suspended"]]
    assert "belongs to ann" in rows("claims release --claim C1 --actor bob", 1)
    assert rows("claims revoke --run r --claim C2 --actor me --reason stuck")[0][3] == "revoked"
    assert rows("claims release --run r --claim C4 --actor cat --reason done")[0][3] == "released"
    ((lapse,),) = table.query("SELECT cast(expires_at AS INTEGER) + 1 FROM claims WHERE id = 'C3'")
    assert rows(f"claims expire --run label --at-unix {lapse}") == [["C3", "expired"]]
    assert [row[3] for row in rows("claims list")] == ["active", "revoked", "expired", "released"]
    assert [row[2:] for row in rows("watch --run label")[1:]] == [
        ["claim.suspended", "me", "-"],
        ["claim.expired", "system", "-"],
    ]


@pytest.mark.real_processes
@pytest.mark.parametrize("signum", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGTERM])
def test_a_wait_that_is_told_to_end_leaves_the_queue(table, rows, signum):
    rows("claims claim --id C --agent ann --path a")
    line = "claims claim --agent bob --path a --wait 600"
    waiter = table.launch(*line.split(), "--root", table.repo)
    # It knows its ticket once it has listened for a while, which ends with a write.
    until(lambda: table.query("SELECT 1 FROM commands WHERE reply = '[]'"))
    waiter.send_signal(signum)
    waiter.finish(130)
    rows("claims release --claim C --actor ann")
    assert rows("claims list --status active") == []


def test_sessions_and_resume(table, rows):
    assert rows("sessions") == []
    line = "--id S --agent dev --run r --adapter codex --cwd . --provider p --model m --mcp-socket s"
    assert rows(f"sessions register {line}")[0][:5] == ["S", "dev", "r", "codex", "active"]
    rows("claims claim --id C --agent dev --path calc.py --resume-policy release")
    beat = rows("sessions heartbeat --session S --status idle --external-session-id 'x 1'")[0]
    assert (beat[4], beat[6]) == ("idle", "codex resume 'x 1'")

    table.write(
        {
            "calc.py": "changed",
            "ask.json": json.dumps({"title": "Mend add", "body_md": "", "assigned_agent_id": "dev"}),
        }
    )
    rows(f"mcp call --tool task.create --args-file {table.repo}/ask.json")
    briefing = "\n".join(row[0] for row in rows("resume --agent dev"))
    for words in (
        "codex resume 'x 1'",
        "(open): Mend add",
        "is suspended",
        "task.created",
        "Read file:calc.py again",
    ):
        assert words in briefing
    assert rows("sessions end --session S")[0][4] == "ended"
    assert "Claim file:calc.py again" in rows("resume --session S")[-1][0]
    assert "has ended" in rows("sessions heartbeat --session S", 1)
    assert [row[4] for row in rows("sessions")] == ["ended"]


def test_runs_table_and_watch(table, rows):
    assert "no table run to resume" in rows("run --resume --headless", 1)
    assert rows("run --run one --goal 'First goal' --headless") == [["RUN", "one", "active", "First goal"]]
    pace = "--interval 1ms --retry-backoff 1ms --max-consecutive-errors 2 --max-iterations 3"
    second = next(row for row in rows(f"run {pace}") if row[0] == "RUN")
    assert rows("run --resume --headless") == [second]
    assert table.query("SELECT json_extract(data, '$.cycles') FROM events WHERE type = 'run.adjourned'") == [
        (1,),
        (3,),
        (1,),
    ]
    assert "another goal" in rows("run --run one --goal Other --headless", 1)

    table.write({"ask.json": json.dumps({"title": "Tab\there", "body_md": "", "run_id": "one"})})
    task_id = json.loads(
        "".join(row[0] for row in rows(f"mcp call --tool task_create --args-file {table.repo}/ask.json"))
    )["task"]["id"]
    table.write({"ask.json": json.dumps({"task_id": task_id, "status": "blocked"})})
    rows(f"mcp call --tool task.update_status --args-file {table.repo}/ask.json")
    assert rows("table") == [
        ["RUN", "one", "active", "First goal"],
        second,
        ["COUNTS", "agents=3", "tasks=1", "claims=0", "proposals=0", "transactions=0", "memory=0"],
    ]
    watched = rows("watch --run one --limit 2 --interval 0")
    assert watched[:2] == [
        ["WATCH", "run=one", "active_agents=3", "open_tasks=1", "active_claims=0", "suspended_claims=0"],
        ["BLOCKED", task_id, "Tab here"],
    ]
    assert [(row[0], row[2], row[4]) for row in watched[2:]] == [
        ("EVENT", "task.created", task_id),
        ("EVENT", "task.updated", task_id),
    ]


def test_init_symbols_and_inspect(table, rows):
    assert "Initialized" in rows("init")[-1][0]
    assert rows("symbols --path calc.py") == [["function", "add", "calc.py", "1", "2"]]
    assert ["resource.claim"] in rows("mcp inspect --write")


def test_a_claim_that_is_past_its_time_is_listed_until_it_is_expired(table):
    table.cli("claims", "claim", "--agent", "ann", "--path", "a")
    table.change("UPDATE claims SET expires_at = 1")
    assert "\tactive\t" in table.cli("claims", "list").stdout
    table.cli("claims", "check", "a", "--agent", "bob")
    assert table.cli("claims", "expire").stdout.endswith("\texpired\n")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("sessions list", "No such command"),
        ("sessions --json end --session s", "put the options after `end`"),
        ("claims list stray --root .", "unexpected extra argument"),
        ("claims list --status held", "'active'"),
        ("claims claim --path a", "--agent"),
        ("claims claim --agent a", "name a resource"),
        ("claims claim --agent a --path a --ttl 0", "--ttl"),
        ("claims release --claim c", "--actor"),
        ("claims expire --at-unix soon", "--at-unix"),
        ("watch --interval 2", "with a unit"),
        (f"sessions register --stale-after {'999999999999h' * 30}", "at most 3660d"),
        (f"run --max-consecutive-errors {2**64}", "--max-consecutive-errors"),
        ("resume", "either --session or --agent"),
        ("run --goal Fix the bug", "unexpected extra argument"),
        ("run --goal Fix it", "takes no FILE (it)"),
        ("run --run ../up", "--run names a folder"),
    ],
)
def test_wrong_usage_changes_nothing(table, line, advice):
    assert advice in table.cli(*line.split(), expect=2).stderr
    assert not table.database.exists()


def test_a_command_in_the_wrong_folder_begins_no_second_table(table):
    table.cwd = table.repo / "sub"
    (table.cwd / ".roundtable").mkdir(parents=True)  # as a debate there leaves it
    assert (
        f"add --root {table.repo}"
        in table.cli("claims", "claim", "--agent", "a", "--path", "a", expect=2).stderr
    )
    table.write({"sub/ask.json": json.dumps({"agent_id": "a", "path": "a"})})
    table.cli("mcp", "call", "--tool", "resource_claim", "--args-file", "ask.json", expect=2)
    assert not any((table.cwd / ".roundtable").iterdir())
    shutil.rmtree(table.own)
    table.cwd = table.repo
    assert "roundtable init" in table.cli("table", expect=2).stderr


@pytest.mark.parametrize("name", ["roundtable.db", "roundtable.db-owner"])
def test_start_does_not_go_on_with_a_store_that_was_deleted(table, name):
    server = table.serve()
    table.call("resource.claim", agent_id="ann", path="a")
    (table.own / name).unlink()
    assert "was deleted or replaced" in server.finish(1).stderr


@pytest.mark.real_processes
def test_start_goes_on_when_its_sockets_are_removed(table):
    table.serve()
    sockets = socket_directory("roundtable", table.database)
    before = set(sockets.iterdir())
    # It is renamed first, since a file could come back while the others are being removed.
    shutil.rmtree(sockets.rename(sockets.with_suffix(".removed")))

    assert "file:a" in table.cli("claims", "claim", "--agent", "ann", "--path", "a").stdout
    until(lambda: set(sockets.iterdir()) == before, "every socket to be back")
    assert sockets.stat().st_mode & 0o777 == 0o700
    with socket.socket(socket.AF_UNIX) as seat:
        until(lambda: seat.connect_ex(str(sockets / "seats.sock")) == 0, "the gateway to listen")
        seat.sendall(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert seat.recv(8) == b"HTTP/1.1"
    assert not (table.own / "crashes.log").exists()
