"""One soak: the load and the chaos side by side, and then the checks."""

import contextlib
import random
import signal
import socket
import threading
import time
import traceback
from dataclasses import dataclass, field

from tests.soak import history
from tests.soak.chaos import Chaos
from tests.soak.hardships import Hardships
from tests.soak.moods import MoodyModel
from tests.soak.user import FILES, User
from tests.soak.workers import PAIRS, Load
from tests.support.sandboxes import offer_bwrap
from tests.support.table import AGENTS
from tests.support.team import Team
from tests.support.waiting import processes_with_home, until

WORKERS = {"debate": 2, "claim": 3, "land": 2, "team": 1}
CALM_SHARE = 0.45  # of the time, at its end, in which the elders are not killed
PAUSES = "SELECT json_extract(data, '$.code'), count(*) FROM events WHERE type = 'run.paused' GROUP BY 1"
BATCHES = """SELECT sum(type = 'batch.began'), sum(type = 'batch.split'),
                    sum(type = 'patch.applied' AND json_type(data, '$.batch') IS NOT NULL) FROM events"""
# Its sleeper would outlive it, but for its guardian. Its `git stash pop` must not find the user's stash.
IMPLEMENTER = """part=$(sed -n 's/^# Your task: //p'); setsid sleep 1000 >/dev/null 2>&1 &
                 git stash -q; git stash pop -q; mkdir -p team; echo work >> team/$part; echo Done."""


@dataclass
class Outcome:
    figures: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def soak(place, disk, seconds, seed, sandbox="host", podman=None):
    outcome = Outcome()
    with (
        contextlib.closing(MoodyModel(seed)) as model,
        contextlib.closing(Team(place, model)) as table,
        disk.holding(table.repo),
    ):
        _configure(table, sandbox, podman)
        hardships = Hardships(table, disk, random.Random(seed), seconds)
        load, user, chaos = Load(table, hardships), User(table, hardships), Chaos(table, random.Random(seed))
        _run(table, load, user, chaos, hardships, seconds, seed, outcome.faults)
        with contextlib.suppress(AssertionError):
            until(
                lambda: not processes_with_home(table.home) and not (podman and podman.containers()),
                timeout=20,
            )
        outcome.faults += [f"{each} is left" for each in processes_with_home(table.home)]
        outcome.faults += [
            f"the container {each} is left" for each in (podman.containers() if podman else ())
        ]
        grants = table.query("SELECT id, type, data FROM events WHERE type LIKE 'claim.%' ORDER BY id")
        outcome.faults += [
            *history.no_acknowledged_write_is_lost_or_doubled(table, load.acknowledged),
            *history.no_grant_conflicts(grants),
            *history.no_finished_call_is_repeated(table, model.asked),
            *history.no_patch_is_half_landed(table, load.acknowledged["teams"]),
            *history.every_batch_landed_whole(table),
            *history.no_task_is_blocked(table),
            *history.every_landed_task_is_on_its_branch(table, load.summaries),
            *user.faults(),
            *(f"it grows: {words}" for words, is_flat in chaos.growth() if not is_flat),
        ]
        crashes = (table.folder / "crashes.log").read_text() if chaos.blows else ""
        outcome.faults += history.no_actor_has_crashed(crashes)
        outcome.figures = [
            f"{seconds / 60:g} minutes, seed {seed}, sandbox {sandbox}",
            "Acknowledged: " + ", ".join(f"{len(ids):,} {kind}" for kind, ids in load.acknowledged.items()),
            "Batches: {} begun, {} split, {} patches landed in one".format(*table.query(BATCHES)[0]),
            f"Model requests: {len(model.asked):,}, of which {model.failures:,} were made to fail",
            *(_blows(chaos, how) for how in ("kills", "stops")),
            "Hardships: " + ", ".join(hardships.figures()),
            "Pauses: " + (", ".join(f"{code} {count}" for code, count in table.query(PAUSES)) or "none"),
            "The user: " + ", ".join(f"{habit.replace('_', ' ')} {n}" for habit, n in user.done.items()),
            *(words for words, _ in chaos.growth()),
        ]
    return outcome


def _configure(table, sandbox, podman):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    table.commit({f"pairs/{pair}.{side}": "0\n" for pair in range(PAIRS) for side in "ab"} | FILES)
    patient = {"retries": 30, "timeout_s": 120}
    for name in (*AGENTS, "chair", "reviewers"):
        table.seat(name, **patient)
    table.seat_program("implementers", "sh", "-c", IMPLEMENTER, count=3, **patient)
    table.config |= {
        "mcp": {"http_address": address},
        "test_command": "sleep 0.3; ! grep -qs bad pairs/*",  # long enough for patches to queue up
        "budget": {"max_calls": 1000, "max_rounds": 30},
        "sandbox": {"kind": sandbox} | ({"image": podman.debian()} if podman else {}),
    }
    table.env |= podman.env if podman else {}
    if sandbox == "bubblewrap":
        offer_bwrap(table)
    table.serve()


def _run(table, load, user, chaos, hardships, seconds, seed, faults):
    def work(act, name):
        chance = random.Random(f"{seed} {name}")
        try:
            while not load.is_over.wait(chance.uniform(0.05, 0.3)):
                act(name, chance)
        except Exception:
            faults.append(f"{name} failed: {traceback.format_exc(limit=-3)}")

    def keep_it_served():
        nonlocal launched_at
        if (status := table.server.poll()) is not None:
            could_not_start = "socket at" not in table.server.output and hardships.came_since(
                launched_at, "full disk"
            )
            if status != -signal.SIGKILL and not could_not_start:
                faults.append(f"`start` ended with status {status}: {table.server.progress[-1000:]}")
            launched_at, table.server = time.monotonic(), table.launch("start")

    jobs = [(getattr(load, kind), f"{kind}-{n}") for kind, count in WORKERS.items() for n in range(count)]
    jobs += [(user.act, "user"), (lambda *_: hardships.bring(load.is_over), "hardships")]
    workers = [threading.Thread(target=work, args=each, daemon=True) for each in jobs]
    for worker in workers:
        worker.start()
    chance, launched_at = random.Random(seed), time.monotonic()
    ends_at = launched_at + seconds
    while (left := ends_at - time.monotonic()) > 0 and not faults:
        time.sleep(chance.uniform(1, 4))
        with hardships.nothing_is_frozen:
            if is_calm := left < seconds * CALM_SHARE:
                chaos.sample()
            chaos.strike(spare_long_lived=is_calm)
            time.sleep(0.1)
            keep_it_served()
    load.is_over.set()
    until(
        lambda: keep_it_served() or not any(each.is_alive() for each in workers),
        "the load to end",
        timeout=600,
    )
    until(lambda: "socket at" in table.server.output, "`start` to serve")
    table.stop()


def _blows(chaos, how):
    counts = {name: count for (kind, name), count in sorted(chaos.blows.items()) if kind == how}
    return f"{sum(counts.values())} {how}: " + ", ".join(f"{name} {count}" for name, count in counts.items())
