"""Proposing and landing through a table's tools, as agents do."""

import contextlib
import difflib
import itertools

from tests.support.waiting import until

_numbers = itertools.count()


def diff(path, before, after):
    """Return a unified diff. None stands for a file that does not exist."""
    names = ("/dev/null" if before is None else f"a/{path}", "/dev/null" if after is None else f"b/{path}")
    return "".join(
        difflib.unified_diff((before or "").splitlines(True), (after or "").splitlines(True), *names)
    )


def change(table, path, old, new):
    """Return a patch that replaces text in a file as it is in the checkout."""
    text = (table.repo / path).read_text()
    assert old in text
    return diff(path, text, text.replace(old, new))


def propose(table, patch, *resources, agent=None, votes=1, call=None, run_id=None, **claim):
    """Create a task, claim the resources, propose the patch and vote for it. Return the proposal's id."""
    call, who = call or table.call, {} if call else {"agent_id": agent or f"dev-{next(_numbers)}"}
    task_id = call("task.create", title="A task", body_md="", run_id=run_id)["task"]["id"]
    call("task.update_status", task_id=task_id, status="in_progress", **who)
    if resources:
        call("resource.claim", resources=list(resources), task_id=task_id, **who, **claim)
    cover = {"task_id": task_id, "title": "A change", "summary_md": "It is needed."}
    proposal_id = call("proposal.create", patch=patch, **cover, **who)["proposal"]["id"]
    for number in range(votes):
        vote(table, proposal_id, f"reviewer-{number}")
    return proposal_id


def vote(table, proposal_id, agent, vote="approve", **more):
    return table.call(
        "vote.cast", proposal_id=proposal_id, agent_id=agent, vote=vote, reason_md="Read.", **more
    )


def land(table, proposal_id, **more):
    return table.call("patch.apply", proposal_id=proposal_id, **more)["transaction"]


def proposal(table, proposal_id):
    return table.call("proposal.get", proposal_id=proposal_id)["proposal"]


def failed_gates(table, proposal_id):
    """Return the names of the gates that a proposal does not pass."""
    return [each["gate"] for each in table.call("patch.validate", proposal_id=proposal_id)["failures"]]


def configure(table, policy="", **keys):
    """Save a table's policy and settings. Its tests pass unless `test_command` is given."""
    table.config |= {"test_command": "true"} | keys
    table.save()
    table.write({".roundtable/policy.yaml": policy})


class SlowTests:
    """A test command that keeps running until `let_go` is called."""

    def __init__(self, table):
        self._began, self._go = (table.root / f"{name}-{next(_numbers)}" for name in ("began", "go"))
        self.command = f"touch {self._began}; until [ -e {self._go} ]; do sleep 0.02; done"
        self.have_begun, self.let_go = self._began.exists, self._go.touch


@contextlib.contextmanager
def queue_held(table):
    """Keep a served table's merge queue busy, so that what joins it meanwhile waits together."""
    slow = SlowTests(table)
    table.call("test.run", command=slow.command, wait=False)
    until(slow.have_begun)
    try:
        yield
    finally:
        slow.let_go()


def enqueue_together(table, proposal_ids):
    with queue_held(table):
        for proposal_id in proposal_ids:
            land(table, proposal_id, wait=False)


def outcomes(table, proposal_ids):
    """Wait until the queue is empty. Return each proposal's last refusal code, or else "landed"."""
    until(
        lambda: not table.query("SELECT 1 FROM jobs WHERE status = 'waiting'"), "an empty queue", timeout=180
    )
    codes = dict(table.query("SELECT proposal_id, refusal_code FROM jobs ORDER BY number"))
    return [codes[each] or "landed" for each in proposal_ids]


def files_in(folder):
    """Return each file's bytes and whether it is executable, or a link's target, by its path."""
    return {
        str(path.relative_to(folder)): str(path.readlink())
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file())
        and not {".git", ".roundtable"} & set(path.relative_to(folder).parts)
    }
