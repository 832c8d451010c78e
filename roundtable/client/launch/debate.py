"""Preparing a debate that is new, extended or resumed."""

from roundtable.client.launch import Launch
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.journal.records import Run
from roundtable.workflows.debate.commands import ResumeDebate
from roundtable.workflows.debate.lookup import named_debate
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.requests import DebateRequest


def prepare(root: Root, preflight: DebatePreflight, request: DebateRequest) -> Launch:
    """Return the launch of a new debate, or of an extension."""
    launch = Launch(*preflight.plan(request))
    root.create()
    return launch


def prepare_resume(root: Root, preflight: DebatePreflight, run_id: str) -> Launch | Run:
    """Return the launch that finishes a stopped debate, or its run if it has already concluded."""
    earlier = named_debate(root.folder, run_id)
    if earlier.run.status == "running":
        raise RoundtableError(f"{earlier.id} is still running")
    if earlier.run.status == "succeeded":
        return earlier.run
    earlier.run.require_not_pruned()
    spec = preflight.spec(earlier.id, earlier.params)
    root.create()
    return Launch(spec, ResumeDebate(run_id=spec.run_id, budget=spec.budget))
