"""One client of the race: it claims, releases and takes tasks, and prints what it was told."""

import json
import random
import sys
import time
from pathlib import Path

from roundtable_supervisor.client import Client
from roundtable_supervisor.wire import CallError

# Each resource, with the pieces of text that it covers: the checker's own idea of overlap.
COVERS = {
    "symbol:src/a.py#A.f": {"a.f"},
    "symbol:src/a.py#A.g": {"a.g"},
    "symbol:src/a.py#A": {"a.f", "a.g"},
    "file:src/a.py": {"a.f", "a.g"},
    "file:src/b.py": {"b"},
    "file:src/c.go": {"c"},
    "glob:src/*.py": {"a.f", "a.g", "b"},
    "directory:src": {"a.f", "a.g", "b", "c"},
    "lock:db": {"db"},
    "lock:port": {"port"},
}


def race(directory, agent, stop, *tasks):
    draw, client, tasks = random.Random(agent), Client(Path(directory)), list(tasks)

    def tell(**news):
        print(json.dumps(news | {"agent": agent}), flush=True)

    def claim_and_release():
        type = draw.choice(["write", "write", "exclusive", "read"])
        wanted = [
            {"resource_id": each, "claim_type": type}
            for each in draw.sample(list(COVERS), draw.randint(1, 2))
        ]
        first = client.call(
            "claims",
            "claims.ask",
            {"agent_id": agent, "wanted": wanted, "wait_seconds": draw.choice([0, 60])},
        )
        granted = first["claims"]
        while not granted:
            granted = client.call("claims", "claims.listen", first["ticket"])
        since = time.monotonic()
        for claim in granted:
            time.sleep(draw.random() / 100)
            until = time.monotonic()
            client.call(
                "claims",
                "claims.end",
                {"claim_id": claim["id"], "status": "released", "actor": [agent, None]},
            )
            tell(claim=claim, since=since, until=until)

    while tasks or not Path(stop).exists():
        try:
            if tasks and draw.random() < 0.5:
                task_id = tasks.pop(0)
                taking = {
                    "task_id": task_id,
                    "status": "in_progress",
                    "assigned_agent_id": agent,
                    "run_id": None,
                    "actor": agent,
                }
                client.call("storage", "task.update", taking)
                tell(task=task_id)
            else:
                claim_and_release()
        except CallError as error:
            if not any(words in str(error) for words in ("was not granted", "belongs to racer")):
                raise


if __name__ == "__main__":
    race(*sys.argv[1:])
