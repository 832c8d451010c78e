"""A root whose store is filled through the real writer and commands, with no actors and no git."""

import uuid

from roundtable.config.root import Root
from roundtable.config.schema import Budget
from roundtable.core.secrets import Redactor
from roundtable.journal.history import named_run
from roundtable.journal.records import Usage
from roundtable.journal.run_commands import OpenRun
from roundtable.journal.step_commands import BeginStep, FinishStep, ModelCall, StepKey
from roundtable.landing.proposal_commands import ProposalMeta, Propose, Revision
from roundtable.landing.records import Change, Version
from roundtable.landing.review_commands import CastVote, RequestApproval
from roundtable.store import rpc
from roundtable.store.writer import Writer
from roundtable.table.claim_commands import TakeClaims
from roundtable.table.claim_queue import ClaimItem, ClaimRequest
from roundtable.table.claims import Holder
from roundtable.table.resources import Resource
from roundtable.table.tasks import CreateTask, UpdateTask
from roundtable.table.tick import OpenTableRun
from roundtable.views.store import Store

PATCH = "--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+fresh = 1\n"


class FilledStore:
    def __init__(self, path):
        self.env = {"HOME": str(path / "home")}
        self.root = Root.at(path, self.env)
        self.root.create()
        self.store, self._writer = Store.of(self.root), Writer(self.root.database)

    def close(self):
        self._writer.close()

    def write(self, command):
        def call(*_, **__):
            (reply,) = self._writer.commit([(uuid.uuid4().hex, command)])
            if isinstance(reply, Exception):
                raise reply
            return reply

        return rpc.write(call, Redactor({}), command)

    def run(self, run_id):
        return named_run(self.root.folder, run_id)

    def open_table_run(self, run_id="night", **options):
        self.write(OpenTableRun(run_id=run_id, goal="Ship it", resume=False, **options))
        return run_id

    def open_run(self, run_id, kind, facts=None, **caps):
        self.write(OpenRun(run_id=run_id, run_kind=kind, epoch="", budget=Budget(**caps), facts=facts or {}))
        return run_id

    def begin_step(self, run_id, name, seat=None):
        key = StepKey(run_id=run_id, name=name, attempt=1)
        call = seat and ModelCall(seat=seat, provider="fake", model="small", prompt=[f"Do {name}."])
        self.write(BeginStep(key=key, epoch="", input_hash="hash", call=call))
        return key

    def call(self, run_id, name, seat, reply="Done.", tokens=100, cost_usd=None, failure=None):
        usage = Usage(input_tokens=tokens - 10, output_tokens=10, cost_usd=cost_usd)
        self.write(
            FinishStep(key=self.begin_step(run_id, name, seat), reply=reply, usage=usage, failure=failure)
        )

    def task(self, title, run_id=None, depends_on=(), priority=0):
        details = {"body_md": "", "risk": "low", "assigned_agent_id": None, "actor": None}
        command = CreateTask(title=title, run_id=run_id, depends_on=depends_on, priority=priority, **details)
        return self.write(command)["id"]

    def set_status(self, task_id, status, owner=None):
        self.write(
            UpdateTask(task_id=task_id, status=status, assigned_agent_id=owner, run_id=None, actor=None)
        )

    def claim(self, agent_id, path, task_id=None):
        request = ClaimRequest(
            wishes=[ClaimItem(resource=Resource("file", path), claim_type="write")],
            agent_id=agent_id,
            session_id=None,
            task_id=task_id,
            run_id=None,
            rationale="",
            resume_policy="hold",
            ttl_seconds=900,
        )
        return self.write(TakeClaims(request=request, wait_seconds=0))["claims"][0]["id"]

    def propose(self, title, task_id=None):
        about = {"title": title, "summary_md": "", "risk": "low", "details": {}}
        meta = ProposalMeta(task_id=task_id or self.task(title), author=Holder("dev"), **about)
        change = Change(path="new.py", before=None, after=Version("100644", "0" * 40))
        revision = Revision(patch=PATCH, changes=[change], secrets=[])
        return self.write(Propose(meta=meta, branch=None, revision=revision))["id"]

    def vote(self, proposal_id, agent_id, vote):
        rest = {"revision": None, "session_id": None, "reason_md": "I read it.", "confidence": None}
        self.write(CastVote(proposal_id=proposal_id, agent_id=agent_id, vote=vote, **rest))

    def ask(self, subject, proposal_id=None):
        rest = {"reason_md": "It is risky.", "task_id": None, "requested_by": "dev"}
        return self.write(RequestApproval(subject=subject, proposal_id=proposal_id, **rest))["id"]
