"""The load. Each worker retries as a client should, and notes what it was told had been done."""

import threading
import time
import uuid
from collections import defaultdict

import httpx

from tests.support.landing import diff
from tests.support.table import ACCEPT, Refusal, content_of, result_of

PAIRS = 6  # of files, which every patch changes together
CLAIMABLE = ["directory:c", "directory:c/a", "file:c/a/1", "file:c/a/2", "file:c/b/1", "glob:c/*/1", "lock:x"]
TIMEOUT_S = 450


class Load:
    def __init__(self, table, hardships):
        self.table, self._hardships, self.is_over = table, hardships, threading.Event()
        self.summaries = []  # what each team's command printed
        self.acknowledged = defaultdict(list)  # ids, by what the store must show of them
        self._client = httpx.Client(trust_env=False, timeout=TIMEOUT_S)

    def call(self, tool, **arguments):
        """Call a tool so that it takes effect once, however often the request has to be sent."""
        arguments |= {} if tool == "roundtable_result" else {"request_id": uuid.uuid4().hex}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        message["params"] = {"name": tool, "arguments": arguments}
        give_up_at = time.monotonic() + TIMEOUT_S
        while True:
            began = time.monotonic()
            try:
                return content_of(result_of(self._client.post(self.table.url, json=message, headers=ACCEPT)))
            except Refusal as refusal:
                if not (refusal.code == "disk_full" and self._hardships.came_since(began, "full disk")):
                    raise
                time.sleep(0.2)
            except (httpx.TransportError, AssertionError, IndexError):  # no answer, or half of one
                assert time.monotonic() < give_up_at, f"{tool} had no answer in {TIMEOUT_S} s"
                time.sleep(0.2)

    def debate(self, name, chance):
        agents = chance.sample(["ann", "bob", "cat"], 2)
        asked = {"prompt": f"Topic {uuid.uuid4()}", "agents": agents, "rounds": 3, "wait": False}
        began = time.monotonic()
        debate = self.call("roundtable", **asked)
        self.acknowledged["debates"].append(run_id := debate["sessionID"])
        give_up_at = time.monotonic() + TIMEOUT_S
        while debate["status"] != "succeeded":
            assert time.monotonic() < give_up_at, f"{run_id} never ended"
            if debate["status"] not in ("running", "interrupted"):  # it has a caller, so it does not pause
                assert self._hardships.came_since(began, "outage", "full disk"), debate
                began = self._hardships.wait_until_over()
                self.table.launch("debate", "--resume", run_id).finish()
            debate = self.call("roundtable_result", sessionID=run_id, wait_seconds=5)

    def claim(self, name, chance):
        terms = {"claim_type": chance.choice(["write", "write", "exclusive", "read"]), "ttl_seconds": 5}
        wanted = chance.sample(CLAIMABLE, chance.randint(1, 2))
        try:
            claims = self.call("resource.claim", agent_id=name, resources=wanted, wait_seconds=2, **terms)[
                "claims"
            ]
        except Refusal:
            return
        self.acknowledged["claims"] += [claim["id"] for claim in claims]
        memory = self.call(
            "memory.record", agent_id=name, scope="soak", kind="note", title=name, body_md="Held."
        )
        self.acknowledged["memories"].append(memory["memory"]["id"])
        for claim in claims if chance.random() < 0.98 else ():  # the rest are left to lapse
            try:
                self.call("resource.release", agent_id=name, claim_id=claim["id"])
                self.acknowledged["releases"].append(claim["id"])
            except Refusal as refusal:
                if "expired" not in str(refusal):
                    raise

    def land(self, name, chance):
        """Land several patches at once, so that they are tested together. Now and then one is bad."""
        pairs = chance.sample(range(PAIRS), chance.randint(1, 3))
        proposals = [each for pair in pairs if (each := self._propose(name, pair, chance.random() < 0.15))]
        for about, _ in proposals:
            self.call("patch.apply", wait=False, **about)
        for about, is_bad in proposals:
            try:
                landed = self.call("patch.apply", **about)["transaction"]
            except Refusal as refusal:
                if not (is_bad and refusal.code == "tests_failed"):
                    raise
                task = self.call("patch.reject", reason_md="It is bad.", **about)["proposal"]["task_id"]
                self.call("task.update_status", task_id=task, status="cancelled")
            else:
                assert not is_bad, f"a bad patch has landed: {landed}"
                self.acknowledged["proposals"].append(about["proposal_id"])
                self.acknowledged["transactions"].append(landed["id"])

    def _propose(self, name, pair, is_bad):
        me = {"agent_id": f"{name}-{pair}"}
        paths = [f"pairs/{pair}.{side}" for side in "ab"]
        asked = {"title": f"pair {pair}", "body_md": "", "assigned_agent_id": me["agent_id"]}
        task = self.call("task.create", **asked)["task"]["id"]
        self.acknowledged["tasks"].append(task)
        try:
            self.call("resource.claim", resources=[f"file:{path}" for path in paths], task_id=task, **me)
        except Refusal:
            self.call("task.update_status", task_id=task, status="cancelled")
            return None
        count = int((self.table.repo / paths[0]).read_text())
        patch = "".join(diff(path, f"{count}\n", "bad\n" if is_bad else f"{count + 1}\n") for path in paths)
        proposal = self.call("proposal.create", task_id=task, title="Count", summary_md="", patch=patch, **me)
        about = {"proposal_id": proposal["proposal"]["id"]}
        vote = self.call("vote.cast", agent_id="voter", vote="approve", reason_md="", **about)
        self.acknowledged["votes"].append(vote["vote"]["id"])
        return about, is_bad

    def team(self, name, chance):
        run_id = f"team-{uuid.uuid4().hex[:8]}"
        for _ in range(20):
            has_begun = self.table.query(f"SELECT 1 FROM runs WHERE id = '{run_id}'")
            how = ["--resume"] if has_begun else ["--goal", run_id, "--auto"]
            began, flags = self._hardships.wait_until_over(), ["--headless", "--json", "--interval", "100ms"]
            if (result := self.table.launch("run", "--run", run_id, *flags, *how).finish()).status == 0:
                self.acknowledged["teams"].append(run_id)
                self.summaries.append(result.json)
                return
            was_killed = result.status < 0  # as the store's owner
            assert was_killed or self._could_not_begin(run_id, began), result.stderr[-2000:]
        raise AssertionError(f"{run_id} never ended")

    def _could_not_begin(self, run_id, since):
        """Return whether a hardship came before a run's first answer. Only a run that has had one pauses."""
        answers = f"SELECT 1 FROM steps WHERE run_id = '{run_id}' AND seat IS NOT NULL AND status = 'done'"
        return self._hardships.came_since(since, "outage", "full disk") and not self.table.query(answers)
