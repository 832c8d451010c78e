"""What must hold afterwards. Each check yields its faults, and uses none of the product's rules."""

import fnmatch
import itertools
import json
import re

from tests.soak.moods import PARTS
from tests.soak.workers import PAIRS

_MUST_SHOW = {
    "debates": "SELECT id FROM runs WHERE status = 'succeeded'",
    "teams": "SELECT id FROM runs WHERE status = 'succeeded'",
    "claims": "SELECT id FROM claims",
    "releases": "SELECT id FROM claims WHERE status = 'released'",
    "memories": "SELECT id FROM memories",
    "tasks": "SELECT id FROM tasks",
    "proposals": "SELECT id FROM proposals WHERE status = 'applied'",
    "votes": "SELECT id FROM votes",
    "transactions": "SELECT id FROM transactions WHERE status = 'applied'",
}
_CLASHES = [{"write"}, {"exclusive"}, {"exclusive", "write"}, {"exclusive", "read"}]
_FILES = ["c/a/1", "c/a/2", "c/b/1"]


def no_acknowledged_write_is_lost_or_doubled(table, acknowledged):
    for kind, query in _MUST_SHOW.items():
        if not acknowledged[kind]:
            yield f"no {kind} were acknowledged, so the soak shows nothing of them"
        if lost := set(acknowledged[kind]) - {each for (each,) in table.query(query)}:
            yield f"{kind} that were acknowledged are not in the store as such: {sorted(lost)[:5]}"
    for kind, rows in (
        ("memories", "memories"),
        ("debates", "debates"),
        ("tasks", "tasks WHERE run_id IS NULL"),
    ):
        if (stored := table.query(f"SELECT count(*) FROM {rows}")[0][0]) != len(acknowledged[kind]):
            yield f"{len(acknowledged[kind])} {kind} were asked for, and {stored} are stored"
    if (verdict := table.query("PRAGMA integrity_check")) != [("ok",)]:
        yield f"SQLite finds the store damaged: {verdict[:3]}"


def no_grant_conflicts(events):
    held = {}
    for event_id, type, text in events:
        claim = json.loads(text)
        if type == "claim.granted":
            for other in held.values():
                clashes = {claim["claim_type"], other["claim_type"]} in _CLASHES
                if clashes and other["agent_id"] != claim["agent_id"] and _covered(claim) & _covered(other):
                    yield f"event {event_id} grants {claim} against {other}"
            held[claim["claim_id"]] = claim
        elif type in ("claim.released", "claim.expired", "claim.revoked", "claim.suspended"):
            held.pop(claim["claim_id"], None)


def _covered(claim):
    type, _, path = claim["resource_id"].partition(":")
    pattern = {"directory": f"{path}/*", "glob": path}.get(type)
    return set(fnmatch.filter(_FILES, pattern)) if pattern else {path}


def no_finished_call_is_repeated(table, asked):
    """Check, in the store and at the model, that no call was made again after its reply was stored."""
    last_asked = {digest: place for place, digest in enumerate(asked)}
    for name, reply in table.query(
        "SELECT name, body FROM steps JOIN texts ON id = reply WHERE status = 'done'"
    ):
        for place in map(int, re.findall(r"mark-(\d+)", reply)):
            if last_asked[asked[place]] != place:
                yield f"the model was asked for {name} again, after its reply was stored"
    for run_id, name in table.query(
        """SELECT done.run_id, done.name FROM steps AS done JOIN steps AS later USING (run_id, name)
           WHERE done.status = 'done' AND done.seat IS NOT NULL AND later.attempt > done.attempt"""
    ):
        yield f"{name} of {run_id} has an attempt after the one that finished"
    if len(asked) > (counted := table.query("SELECT count(*) FROM steps WHERE provider = 'fake'")[0][0]):
        yield f"the model had {len(asked)} requests, and the budget knows of {counted}"


def no_patch_is_half_landed(table, teams):
    if unfinished := table.query("SELECT id, status FROM transactions WHERE status != 'applied'"):
        yield f"transactions are unfinished: {unfinished}"
    for pair, side in itertools.product(range(PAIRS), "ab"):
        landed = "SELECT count(*) FROM transactions JOIN tasks ON tasks.id = task_id"
        ((count,),) = table.query(f"{landed} WHERE title = 'pair {pair}'")
        if (text := (table.repo / f"pairs/{pair}.{side}").read_text()) != f"{count}\n":
            yield f"pairs/{pair}.{side} holds {text!r} after {count} landings"
    for branch in (f"roundtable/{run_id}" for run_id in teams):
        if not table.git("branch", "--list", branch):
            continue  # the check of landed tasks reports this
        base = f"{branch}~{len(PARTS)}"  # the user's commit, or even an earlier team's
        subjects = sorted(table.git("log", "--format=%s", f"{base}..{branch}").splitlines())
        files = table.git("diff", "--name-only", base, branch).splitlines()
        if subjects != PARTS or files != [f"team/{part}" for part in PARTS]:
            yield f"{branch} ends with the commits {subjects}, which change {files}"


def every_batch_landed_whole(table):
    """A batch's patches land in a row, and on a branch the last of them makes the tree that was tested."""
    rows = table.query("SELECT proposal_id, commit_id, verdict FROM transactions ORDER BY number")
    order, batches = [row[0] for row in rows], 0
    for place, (proposal_id, commit, verdict) in enumerate(rows):
        verdict = json.loads(verdict)
        batch = verdict["batch"] or [proposal_id]
        batches += len(batch) > 1
        first = place - batch.index(proposal_id)
        if order[first : first + len(batch)] != batch:
            yield f"{proposal_id} was tested in the batch {batch}, which did not land as one"
        is_last = commit and proposal_id == batch[-1]
        if is_last and table.git("rev-parse", f"{commit}^{{tree}}").strip() != verdict["tested_tree"]:
            yield f"the batch that ends with {commit} has left a tree that was not tested"
    if not batches:
        yield "no patches landed together, so the soak shows nothing of batches"


def no_actor_has_crashed(crash_log):
    """An actor may give up for a full disk, and its command then says so. Any other exception is a bug."""
    for entry in re.split(r"\n(?=\d{4}-\d\d-\d\d )", crash_log):
        headline = entry.partition("\n")[0]
        if "Traceback" in entry and not re.search(r"gave up: .*\bdisk\b.* full", headline):
            yield f"an actor crashed by itself; see crashes.log: {headline}"


def no_task_is_blocked(table):
    """Every task of the soak can be done, so one that was ever blocked was blocked by the environment."""
    for run_id, text in table.query("SELECT run_id, data FROM events WHERE type = 'task.set_aside'"):
        yield f"the environment blocked a task of {run_id}: {json.loads(text)['reason']}"


def every_landed_task_is_on_its_branch(table, summaries):
    for summary in summaries:
        branch = summary["branch"]
        commits = table.git("rev-list", "--ignore-missing", f"refs/heads/{branch}").split()
        for task in summary["tasks"]:
            if task["status"] != "done" or task["commit"] not in commits:
                yield f"{branch} lacks {task['title']}, reported as {task['status']} in {task['commit']}"
