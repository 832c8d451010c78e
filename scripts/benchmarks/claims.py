"""Benchmarks of taking and listing claims, and of watching events."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import urlsplit

from roundtable.store.database import open_for_writing
from roundtable.store.events import TaskUpdated, emit
from roundtable.store.rpc import CLAIMS
from roundtable.table import rpc
from roundtable_supervisor import wire
from roundtable_supervisor.client import Client
from roundtable_supervisor.locks import socket_directory
from scripts.benchmarks.clients import file_numbered, rate_over_mcp, rate_over_zeromq
from scripts.benchmarks.measuring import Result, Row, Trial, interleaved
from scripts.benchmarks.roots import root_at
from tests.support.table import Table

CLIENTS = 16


def over_mcp(trial: Trial) -> Iterator[Result]:
    """Measure claims a second over MCP, against a tool that does nothing."""
    seconds, rounds = (0.2, 1) if trial.is_quick else (1.5, 7)
    with (
        root_at(trial.scratch) as table,
        socket.create_server(("127.0.0.1", 0)) as listener,
        _bare("no_op_tool", str(listener.fileno()), pass_fds=(listener.fileno(),)),
    ):
        table.serve()
        ports = {"ours": urlsplit(table.url).port, "bare": listener.getsockname()[1]}
        sides = {name: partial(rate_over_mcp, port, CLIENTS, seconds) for name, port in ports.items()}
        rates = interleaved(sides, rounds, "a second")
    work = f"Durable claims over MCP, {CLIENTS} clients"
    yield Result(work, rates["ours"], ("a no-op tool on the same SDK", rates["bare"]), at_least=0.5)


def over_zeromq(trial: Trial) -> Iterator[Result]:
    """Measure claims a second over ZeroMQ, against a minimal relay and writer."""
    seconds, rounds = (0.2, 1) if trial.is_quick else (1.5, 7)
    with (
        root_at(trial.scratch) as table,
        tempfile.TemporaryDirectory(dir="/tmp") as short,  # a socket's path holds about 100 bytes
        _bare("relay", bare := f"ipc://{short}/bare"),
        _bare("writer", bare, str(trial.scratch / "bare.db")),
    ):
        table.serve()
        addresses = {"ours": _claim_manager(table), "bare": bare}
        sides = {name: partial(rate_over_zeromq, each, CLIENTS, seconds) for name, each in addresses.items()}
        rates = interleaved(sides, rounds, "a second")
    work = f"Durable claims over ZeroMQ, {CLIENTS} clients"
    yield Result(work, rates["ours"], ("a bare two-hop group-commit loop", rates["bare"]), at_least=0.33)


def with_many_held(trial: Trial) -> Iterator[Result]:
    """Measure the time of one claim when many are held, against when few are."""

    def one_claim(client: Client) -> float:
        asked = {"agent_id": "ann", "wanted": [{"resource_id": f"file:{file_numbered(most)}"}]}
        began = time.perf_counter()
        (claim,) = client.call(CLAIMS, rpc.TAKE, asked)["claims"]
        taken = time.perf_counter() - began
        ending = {"claim_id": claim["id"], "status": "released", "actor": ["ann", None]}
        client.call(CLAIMS, rpc.END, ending)
        return taken * 1000

    most, sides = 1000 if trial.is_quick else 100_000, {}
    with contextlib.ExitStack() as stack:
        for held in (most, 100):
            table = stack.enter_context(root_at(trial.scratch / str(held)))
            table.serve()
            _hold(table, held)
            client = stack.enter_context(Client(socket_directory("roundtable", table.database)))
            sides[str(held)] = partial(one_claim, client)
        many, few = interleaved(sides, 5 if trial.is_quick else 300, "ms").values()
    yield Result(f"A claim with {most:,} held", many, ("with 100", few), at_most=1.5)


def watch(trial: Trial) -> Iterator[Result]:
    """Measure `table.watch` on a store with many events, against one with few.

    The tool is timed instead of the `watch` command, whose start-up would hide any difference.
    """
    most, sides = 10_000 if trial.is_quick else 1_000_000, {}
    with contextlib.ExitStack() as stack:
        for events in (most, 1000):
            table = stack.enter_context(root_at(trial.scratch / str(events)))
            with contextlib.closing(open_for_writing(table.database)) as db, db:
                db.execute("BEGIN")
                for number in range(events):
                    event = TaskUpdated(
                        run_id=f"run-{number % 10}",
                        actor_id="ann",
                        task_id="T-1",
                        status="open",
                        assigned_agent_id=None,
                    )
                    emit(db, time.time(), event)
            table.serve()
            sides[str(events)] = partial(
                _milliseconds, partial(_call_watch, stack.enter_context(table.line_socket()))
            )
        many, few = interleaved(sides, 5 if trial.is_quick else 300, "ms").values()
    yield Result(f"`watch` with {most:,} events", many, ("with 1,000", few), at_most=1.5)


def listing(trial: Trial) -> Iterator[Result]:
    """Measure `claims list`, against a Python that only imports the same libraries."""
    imports = "import click, zmq, msgpack"
    with root_at(trial.scratch) as table:
        table.serve()
        _hold(table, 100)
        run = partial(subprocess.run, cwd=table.repo, env=table.env, check=True, capture_output=True)
        commands = {"ours": [*table.command, "claims", "list"], "bare": [sys.executable, "-c", imports]}
        sides = {name: partial(_milliseconds, partial(run, each)) for name, each in commands.items()}
        times = interleaved(sides, 2 if trial.is_quick else 31, "ms")
    work = "`claims list` against a running supervisor"
    yield Result(work, times["ours"], (f'`python -c "{imports}"`', times["bare"]), at_most=1.5)


@contextlib.contextmanager
def _bare(*arguments: str, pass_fds: tuple[int, ...] = ()) -> Iterator[None]:
    command = [sys.executable, "-m", "scripts.benchmarks.bare", *arguments]
    with subprocess.Popen(command, pass_fds=pass_fds) as program:
        try:
            yield
        finally:
            program.kill()


def _claim_manager(table: Table) -> str:
    return wire.address(socket_directory("roundtable", table.database), CLAIMS)


def _hold(table: Table, count: int) -> None:
    with Client(socket_directory("roundtable", table.database)) as client:
        for first in range(0, count, 100):
            wanted = [{"resource_id": f"file:{file_numbered(each)}"} for each in range(first, first + 100)]
            asked = {"agent_id": f"holder-{first}", "wanted": wanted, "ttl_seconds": 86400}
            client.call(CLAIMS, rpc.TAKE, asked)


def _call_watch(ask: Callable[[object], dict[str, object]]) -> None:
    reply = ask({"tool": "table.watch", "args": {}})
    assert reply["ok"], reply


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


ROWS: dict[str, Row] = {
    "claims-mcp": over_mcp,
    "claims-zeromq": over_zeromq,
    "claims-held": with_many_held,
    "watch": watch,
    "claims-list": listing,
}
